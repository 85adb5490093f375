"""An ensemble of decision trees over bytes, however it was grown: its scores, and their reasons."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from fpduck.core.arrays import Array, frozen


@dataclass(frozen=True)
class Trees:
    root: Array  # (trees,)
    split: Array  # (nodes, 3) int32: column, the highest byte that goes left, and the left child or 0
    value: Array  # (nodes, width) float32; a row's score is the mean over the leaves that it reaches

    @staticmethod
    def joined(parts: list["Trees"]) -> "Trees":
        starts = np.cumsum([0, *(len(part.split) for part in parts)])
        split = np.concatenate([part.split for part in parts])
        split[:, 2] += np.repeat(starts[:-1], np.diff(starts)).astype(np.int32) * (split[:, 2] > 0)
        root = np.concatenate([part.root + start for part, start in zip(parts, starts)])
        return Trees(root, split, np.concatenate([part.value for part in parts]))

    def scores(self, x: Array, barred: Array | None = None) -> Array:
        """(rows, width), for (columns, rows) bytes. `barred` (trees, rows) keeps a tree from a row."""
        barred = np.zeros((0, 0), bool) if barred is None else barred
        total = np.zeros((x.shape[1], self.value.shape[1]))
        _vote(frozen(x, np.uint8), *self._arrays(), frozen(barred, bool), total)
        return total / (np.maximum((~barred).sum(axis=0), 1)[:, None] if len(barred) else len(self.root))

    def support(self, x: Array, contrast: Array) -> Array:
        """(rows, columns) how far the splits on each column move `scores` · `contrast` (Saabas's rule)."""
        support = np.zeros(x.shape[::-1])
        _follow(frozen(x, np.uint8), *self._arrays(), frozen(contrast), support)
        return support / len(self.root)

    def is_valid(self, columns: int, width: int) -> bool:
        """The compiled loops check no bounds, and trees can come from a file."""
        nodes, (column, _, child) = len(self.split), self.split.T
        leads_on = (child == 0) | ((child > np.arange(nodes)) & (child < nodes - 1))
        inside = (column >= 0) & (column < columns) & leads_on
        rooted = len(self.root) > 0 and self.root.min() >= 0 and self.root.max() < nodes
        return bool(self.value.shape == (nodes, width) and rooted and inside.all())

    def _arrays(self) -> tuple[Array, Array, Array]:
        return frozen(self.root, np.int64), frozen(self.split, np.int32), frozen(self.value, np.float32)


@njit(cache=True, nogil=True)
def _vote(x: Array, root: Array, split: Array, value: Array, barred: Array, total: Array) -> None:
    """All rows take one step at a time, so that the processor overlaps them and never guesses a branch."""
    rows = x.shape[1]
    node, moving, voting = np.empty(rows, np.uint32), np.empty(rows, np.uint32), np.empty(rows, np.uint32)
    for tree in range(len(root)):
        voters = 0
        for b in range(rows):
            node[b], moving[voters], voting[voters] = root[tree], b, b
            voters += len(barred) == 0 or not barred[tree, b]
        count = voters * (split[root[tree], 2] > 0)
        while count:
            still = np.uint64(0)
            for q in range(count):
                b = moving[q]
                at = node[b]
                at = np.uint32(split[at, 2] + (x[np.uint32(split[at, 0]), b] > split[at, 1]))
                node[b], moving[still] = at, b
                still += np.uint64(split[at, 2] > 0)
            count = int(np.int64(still))
        for q in range(voters):
            for k in range(value.shape[1]):
                total[voting[q], k] += value[node[voting[q]], k]


@njit(cache=True, nogil=True)
def _follow(x: Array, root: Array, split: Array, value: Array, contrast: Array, support: Array) -> None:
    for start in root:
        for b in range(len(support)):
            at = start
            while split[at, 2]:
                child = split[at, 2] + (x[split[at, 0], b] > split[at, 1])
                for k in range(value.shape[1]):
                    support[b, split[at, 0]] += contrast[b, k] * (np.float64(value[child, k]) - value[at, k])
                at = child
