"""Trees as arrays: grown, asked for votes, and turned into tables and back."""

import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from fpduck.core.arrays import Array, table, to_numpy
from fpduck.core.codes import scramble
from fpduck.core.errors import ModelError
from fpduck.core.threads import parallel_map
from fpduck.methods.forest.kernels import LEAF, SHARE_UNITS, grow, vote, vote_with_gaps
from fpduck.methods.forest.sample import Sample, Voters
from fpduck.methods.protocol import Tables

THREAD_WALKS = 500_000  # rows times trees that are worth a thread


@dataclass(frozen=True)
class Trees:
    """Laid out as `kernels.grow` returns them."""

    roots: Array
    nodes: Array
    leaves: Array
    tests: Array  # per node, the level that goes left, or the highest value that does
    factors: int
    left_shares: Array  # per node; NaN where training had gaps in its attribute, and so gave them a side

    def vote(self, voters: Voters, votes: Array) -> None:
        layout, gaps = (self.roots, self.nodes, self.leaves, self.tests), np.isnan(voters.x)
        if gaps.any() and (unseen := gaps[:, self.never_missing].sum(axis=1) > 0).any():
            vote_with_gaps(*layout, self.left_shares, self.factors, tuple(voters.take(unseen)), votes)
            voters = voters.take(~unseen)
        vote(*layout, self.factors, tuple(voters), votes)

    @cached_property
    def never_missing(self) -> Array:
        """The attributes that are split on, and had no gap in training."""
        return np.unique(self.nodes[~np.isnan(self.left_shares), 0])

    def vote_on_threads(self, voters: Voters, votes: Array) -> None:
        """Each thread has a stretch of the bags to itself."""
        threads = min(os.cpu_count() or 1, len(voters.x) * len(self.roots) // THREAD_WALKS)
        if threads < 2:
            return self.vote(voters, votes)
        thread = voters.bag * threads // len(votes)
        shares = [voters.take(thread == own) for own in range(threads)]
        parallel_map(lambda share: self.vote(share, votes), shares, most=threads)


@dataclass(frozen=True)
class TreeGrower:
    """Grows the trees of one forest. Tree number i is the same whenever it is asked for."""

    sample: Sample
    attributes: Array  # those that may be split on, ascending
    pool: Array
    draws: int
    tries: int
    seed: int

    def grow(self, first: int, last: int) -> tuple[Trees, Array]:
        """Those trees, and the Gini gain of each of `attributes` in them."""
        sample, used = self.sample, self.attributes
        whole = len(used) == len(sample.codes)
        roots, nodes, leaves, gains, left_shares = grow(
            sample.codes if whole else sample.codes[used],
            sample.sizes[used],
            int((used < sample.factors).sum()),
            sample.label,
            self.pool,
            min(self.draws, len(self.pool)),
            self.tries,
            scramble(np.arange(first, last), self.seed),
        )
        split = nodes[:, 0] != LEAF
        nodes[split, 0] = used[nodes[split, 0]]
        tests = np.zeros(len(nodes))
        tests[split] = sample.values[nodes[split, 0], nodes[split, 1]]
        left_shares[~split | sample.has_gaps[nodes[:, 0]]] = np.nan
        return Trees(roots, nodes, leaves, tests, sample.factors, left_shares), gains


def to_tables(parts: list[Trees]) -> dict[str, pa.Table]:
    """A node's number is its row, and the right child follows the left. A leaf has attribute -1."""
    starts = np.cumsum([0, *(len(part.nodes) for part in parts)])[:-1]
    nodes = np.concatenate([part.nodes for part in parts])
    leaves = np.concatenate([part.leaves for part in parts])
    left = np.concatenate([part.nodes[:, 3] + start for part, start in zip(parts, starts)])
    return {
        "roots": table({"node": np.concatenate([part.roots + start for part, start in zip(parts, starts)])}),
        "nodes": table(
            {
                "attribute": nodes[:, 0],
                "test": np.concatenate([part.tests for part in parts]),
                "missing_left": nodes[:, 2] == 1,
                "left_child": np.where(nodes[:, 0] == LEAF, LEAF, left),
                "left_share": np.concatenate([part.left_shares for part in parts]),
            }
        ),
        "leaves": table(
            {
                "node": np.concatenate([part.leaves[:, 0] + start for part, start in zip(parts, starts)]),
                "class": leaves[:, 1],
                "share": leaves[:, 2] / SHARE_UNITS,
            }
        ),
    }


def from_tables(tables: Tables, factors: int, attributes: int, classes: int) -> Trees:
    attribute, test, missing_left, left = (
        to_numpy(tables["nodes"][name]) for name in ("attribute", "test", "missing_left", "left_child")
    )
    node, kind, share = (to_numpy(tables["leaves"][name]) for name in ("node", "class", "share"))
    roots = to_numpy(tables["roots"]["node"])
    number, split = np.arange(len(left)), attribute != LEAF
    # The compiled walk checks no bounds, and a model can come from a file.
    if not (
        ((roots >= 0) & (roots < len(left))).all()
        and ((attribute >= LEAF) & (attribute < attributes)).all()
        and ((left > number) & (left < len(left) - 1))[split].all()
        and ((kind >= 0) & (kind < classes)).all()
        and np.array_equal(np.unique(node), number[~split])
    ):
        raise ModelError("the model's trees are damaged. Fit it again, or go back with fp_restore.")
    first_leaf = np.zeros(len(left), np.int64)
    leaf_nodes, first = np.unique(node, return_index=True)
    first_leaf[leaf_nodes] = first
    nodes = np.column_stack([attribute, np.zeros_like(left), missing_left, np.where(split, left, first_leaf)])
    leaves = np.column_stack([node, kind, np.round(share * SHARE_UNITS)])
    shares = np.full(len(left), np.nan, np.float32)
    if "left_share" in tables["nodes"].column_names:  # format 1 lacks it
        shares[split] = to_numpy(tables["nodes"]["left_share"])[split]
    return Trees(
        roots.astype(np.int64), nodes.astype(np.int32), leaves.astype(np.int32), test.copy(), factors, shares
    )
