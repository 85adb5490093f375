"""Cells pooled by owner and levels. The owner is a class in training, and a bag in scoring."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fpduck.cells.accumulate import moments_of
from fpduck.cells.data import Data, Rows
from fpduck.cells.merge import merge
from fpduck.cells.moments import Moments
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.core.threads import parallel_map
from fpduck.methods.paper import geometry

Factors = tuple[int, ...]  # positions in the vocabulary
SLICE_WORK = 2e7  # multiplications: about ten milliseconds, which repays a thread
MOST_SLICES = 64  # several per core, so that uneven ones even out


@dataclass(frozen=True)
class CellRows:
    """The complete rows of a source, and where each cell's are."""

    rows: Rows
    order: Array  # (n,) positions of the rows, cell after cell
    starts: Array  # (cells + 1,) into `order`


@dataclass(frozen=True)
class Groups:
    owner: Array  # (g,)
    codes: Array  # (g, factors) 0 for a factor that is not in use
    moments: Moments
    source: CellRows
    cell: Array  # (m,) the source's cells that are in some group
    group: Array  # (m,) and the group of each

    @staticmethod
    def of_bags(data: Data) -> "Groups":
        """One group for each cell that has a complete row."""
        rows, cells = data.rows, len(data.bag)
        assert rows is not None
        if np.isnan(rows.x.sum()):
            rows = rows.take(np.flatnonzero(~np.isnan(rows.x).any(axis=1)))
        # One layout, so that each kernel is compiled once.
        cell = np.require(rows.cell, np.int64, ["C", "W"])
        rows = Rows(cell, np.require(rows.x, float, ["C", "W"]), np.require(rows.weight, float, ["C", "W"]))
        starts = np.concatenate([[0], np.cumsum(np.bincount(cell, minlength=cells))])
        source = CellRows(rows, geometry.order_by_cell(cell, starts), starts)
        moments = moments_of(cell, rows.x, rows.weight, cells)
        return Groups(data.bag, data.codes, moments, source, np.arange(cells), np.arange(cells)).take(
            moments.n > 0
        )

    def take(self, kept: Array) -> "Groups":
        """The groups where this (g,) mask is true."""
        if kept.all():
            return self
        at, member = np.flatnonzero(kept), kept[self.group]
        group = (np.cumsum(kept) - 1)[self.group[member]]
        return Groups(
            self.owner[at], self.codes[at], self.moments.take(at), self.source, self.cell[member], group
        )

    def regrouped(self, new_owner: Array) -> "Groups":
        """Pooled by each owner's new owner, such as a bag's class. A negative one leaves the groups out."""
        return replace(self, owner=new_owner[self.owner]).take(new_owner[self.owner] >= 0)._pooled()

    def acceptable(self, factors: Factors) -> "Groups":
        """The acceptable groups that these factors make."""
        codes = self.codes * np.isin(np.arange(self.codes.shape[1]), factors)
        number, _ = rank([self.owner, *codes.T], len(codes))
        large = np.bincount(number, self.moments.n)[number] > self.moments.mean.shape[1]
        pooled = replace(self, codes=codes).take(large)._pooled()
        return pooled.take(geometry.acceptable(pooled.moments))

    def distances(self, group: Array, shape: Array, mean: Array, whitener: Array) -> Array:
        """(pairs, 2) the mean distance of `group[p]`'s rows under `shape[p]`, and its mean square."""
        member, pair = matches(self.group, group)
        cell, rows = self.cell[member], self.source.rows
        layout = (rows.x, rows.weight, self.source.order, self.source.starts)
        sums = in_slices(
            lambda part: geometry.distance_sums(*layout, cell[part], shape[pair[part]], mean, whitener),
            len(pair),
            work=np.diff(self.source.starts)[cell].sum() * mean.shape[1] ** 2,
        )
        totals = np.column_stack([np.bincount(pair, column, len(group)) for column in sums.T])
        return totals / self.moments.n[group, None]

    def axes(self, count: int) -> Array:
        covariance = geometry.covariances(self.moments)
        return in_slices(
            lambda part: geometry.principal_axes(covariance[part], count),
            len(covariance),
            200 * covariance.size,  # LAPACK's cost per entry, on small matrices
        )

    def _pooled(self) -> "Groups":
        """Groups of one owner and the same levels become one."""
        number, one = rank([self.owner, *self.codes.T], len(self.owner))
        moments = merge(self.moments, number, len(one))
        return Groups(self.owner[one], self.codes[one], moments, self.source, self.cell, number[self.group])


def matches(left: Array, right: Array) -> tuple[Array, Array]:
    """The positions (i, j) of every pair with left[i] == right[j], in that order."""
    order = np.argsort(right, kind="stable")
    low, high = np.searchsorted(right[order], left), np.searchsorted(right[order], left, "right")
    i = np.repeat(np.arange(len(left)), high - low)
    return i, order[np.arange(len(i)) + (high - np.cumsum(high - low))[i]]


def in_slices(function: Callable[[slice], Array], length: int, work: float) -> Array:
    """The results for consecutive slices, joined. `work`, in multiplications, says if threads would pay."""
    slices = int(min(work // SLICE_WORK, length, MOST_SLICES))
    if slices < 2:
        return function(slice(None))
    bounds = np.linspace(0, length, slices + 1).astype(int)
    return np.concatenate(parallel_map(function, map(slice, bounds[:-1], bounds[1:]), most=MOST_SLICES))
