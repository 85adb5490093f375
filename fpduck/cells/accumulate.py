"""Rows to moments, a batch at a time. The running sums become the moments in place, with no copy."""

import numpy as np

from fpduck.cells.kernels import HIGH, LOW, MISSING, PRODUCTS, SHIFT, add_rows, by_cell, finish, permute
from fpduck.cells.moments import Gaps, Moments
from fpduck.core.arrays import Array, frozen


class Accumulator:
    def __init__(self, features: int) -> None:
        self.features = features
        self.n = np.zeros(0)
        self.sums = [np.zeros((0, features)) for _ in range(PRODUCTS)]
        self.sums.append(np.zeros((0, features * (features + 1) // 2)))
        self.gap_slot = np.zeros(0, np.int64)  # one more than the cell's place in `gaps`
        self.gaps = np.zeros((0, 2, features, features))
        self.gaps_used = 0

    def size(self, cells: int) -> int:
        """Bytes for that many cells, if as many of them have gaps as so far."""
        ragged = self.gaps_used / max(len(self.n), 1)
        return int(8 * cells * (2 + sum(part.shape[1] for part in self.sums) + ragged * 2 * self.features**2))

    def add(self, cell: Array, cells: int, x: Array, weight: Array | None) -> None:
        """Adds rows (n, d) to the cells (n,), all below `cells`, or -1 for none. No weight is one copy."""
        self._resize(max(cells, len(self.n)))
        rows = *by_cell(cell, len(self.n)), frozen(x), frozen(np.zeros(0) if weight is None else weight)
        done = 0
        while done < len(self.n):
            if self.gaps_used == len(self.gaps):
                self.gaps = resized(self.gaps, self.gaps_used * 5 // 4 + 8)
            done, self.gaps_used = add_rows(
                *rows, done, self.n, tuple(self.sums), self.gap_slot, self.gaps, self.gaps_used
            )

    def select(self, cells: Array, count: int) -> None:
        """Keeps these of `count` cells, in this order."""
        if len(self.n) == 0:
            return
        self._resize(count)
        order = np.concatenate([cells, np.flatnonzero(np.bincount(cells, minlength=count) == 0)])
        self.n, self.gap_slot = self.n[order], self.gap_slot[order]
        for part in self.sums:
            permute(part, order)
        self._resize(len(cells))

    def finish(self, cells: int) -> Moments:
        """Takes no more rows after this."""
        self._resize(cells)
        gaps = Gaps(*finish(self.n, tuple(self.sums), self.gap_slot, self.gaps))
        low, high = self.sums[LOW], self.sums[HIGH]
        return Moments(self.n, self.sums[MISSING], self.sums[SHIFT], self.sums[PRODUCTS], low, high, gaps)

    def _resize(self, cells: int) -> None:
        self.n, self.gap_slot = resized(self.n, cells), resized(self.gap_slot, cells)
        self.sums = [resized(part, cells) for part in self.sums]


def moments_of(cell: Array, x: Array, weight: Array | None, cells: int) -> Moments:
    """Moments of rows that are in memory."""
    accumulator = Accumulator(x.shape[1])
    accumulator.add(cell, cells, x, weight)
    return accumulator.finish(cells)


def resized(array: Array, length: int) -> Array:
    """With zeros for new rows. It changes in place, which spares a copy, so no view of it may be in use."""
    if array.size == 0:
        return np.zeros((length, *array.shape[1:]), array.dtype)
    array.resize((length, *array.shape[1:]), refcheck=False)
    return array
