"""The mergeable statistics of cells."""

from dataclasses import dataclass, fields

import numpy as np

from fpduck.core.arrays import Array


@dataclass(frozen=True)
class Gaps:
    """What an exact merge needs of the cells in which some feature is only partly measured."""

    cell: Array  # (r,) ascending
    pairs: Array  # (r, d, d) rows that have both features
    sums: Array  # (r, d, d) sum of feature i about its mean, over the rows that also have j

    @staticmethod
    def none(features: int) -> "Gaps":
        return Gaps(np.zeros(0, np.int64), *np.zeros((2, 0, features, features)))


@dataclass(frozen=True)
class Moments:
    """One entry per cell. Counts include multiplicities. A missing value adds no scatter."""

    n: Array  # (c,) rows, as floats
    measured: Array  # (c, d) rows that have each feature
    mean: Array  # (c, d) NaN where the cell never measured the feature; so are `low` and `high`
    scatter: Array  # (c, d(d+1)/2) sums of products about the mean, in the order of np.triu_indices(d)
    low: Array  # (c, d)
    high: Array  # (c, d)
    gaps: Gaps

    def __len__(self) -> int:
        return len(self.n)

    @property
    def squares(self) -> Array:
        """(c, d) the scatter's diagonal."""
        i, j = np.triu_indices(self.mean.shape[1])
        return self.scatter[:, i == j]

    def matrices(self) -> Array:
        """(c, d, d) the scatter in full."""
        d = self.mean.shape[1]
        i, j = np.triu_indices(d)
        position = np.empty((d, d), np.int64)
        position[i, j] = position[j, i] = np.arange(len(i))
        return self.scatter[:, position]

    def take(self, cells: Array) -> "Moments":
        """The cells at these positions, in this order."""
        slot = self.gap_slots()[cells]
        ragged = np.flatnonzero(slot >= 0)
        gaps = Gaps(ragged, self.gaps.pairs[slot[ragged]], self.gaps.sums[slot[ragged]])
        return Moments(**{name: getattr(self, name).take(cells, axis=0) for name in STATISTICS}, gaps=gaps)

    def of_features(self, kept: Array) -> "Moments":
        """`kept` is ascending."""
        i, j = np.triu_indices(self.mean.shape[1])
        scatter = self.scatter.compress(np.isin(i, kept) & np.isin(j, kept), axis=1)
        measured, mean, low, high = (
            v.take(kept, axis=1) for v in (self.measured, self.mean, self.low, self.high)
        )
        ragged = np.count_nonzero(measured % self.n[:, None], axis=1)[self.gaps.cell] > 0
        pairs, sums = (
            v[ragged].take(kept, axis=1).take(kept, axis=2) for v in (self.gaps.pairs, self.gaps.sums)
        )
        return Moments(self.n, measured, mean, scatter, low, high, Gaps(self.gaps.cell[ragged], pairs, sums))

    def gap_slots(self) -> Array:
        """(c,) each cell's place in `gaps`, or -1."""
        slot = np.full(len(self), -1)
        slot[self.gaps.cell] = np.arange(len(self.gaps.cell))
        return slot


STATISTICS = [field.name for field in fields(Moments) if field.name != "gaps"]
