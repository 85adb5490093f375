"""Rows to moments, a batch at a time."""

import numpy as np

from fpduck.cells.kernels import PRODUCTS, add_rows, finish
from fpduck.cells.moments import Gaps, Moments
from fpduck.core.arrays import Array, frozen

BATCH_ROWS = 2**19


class Accumulator:
    def __init__(self, features: int) -> None:
        self.features = features
        self.state = np.zeros((0, 1 + PRODUCTS * features + features * (features + 1) // 2))
        self.gap_slot = np.zeros(0, np.int64)  # one more than the cell's place in `gaps`
        self.gaps = np.zeros((0, 2, features, features))
        self.gaps_used = 0

    def size(self, cells: int) -> int:
        """Bytes of state for that many cells, if as many of them have gaps as so far."""
        ragged = self.gaps_used / max(len(self.state), 1)
        return int(8 * cells * (self.state.shape[1] + ragged * 2 * self.features**2))

    def add(self, cell: Array, cells: int, x: Array, weight: Array | None) -> None:
        """Adds rows (n, d) to the cells (n,), all below `cells`. With no weights, each row is one copy."""
        self.reserve(cells)
        for start in range(0, len(cell), BATCH_ROWS):
            part, done = slice(start, start + BATCH_ROWS), 0
            values, weights = frozen(x[part]), frozen(np.zeros(0) if weight is None else weight[part])
            while done < cells:
                self.gaps = _grown(self.gaps, self.gaps_used + 1)
                done, self.gaps_used = add_rows(
                    cell[part],
                    values,
                    weights,
                    done,
                    self.state[:cells],
                    self.gap_slot,
                    self.gaps,
                    self.gaps_used,
                )

    def reserve(self, cells: int) -> None:
        self.state, self.gap_slot = _grown(self.state, cells), _grown(self.gap_slot, cells)

    def rows(self, cells: Array) -> Array:
        self.reserve(int(cells.max(initial=-1)) + 1)
        return self.state[cells, 0]

    def moments(self, cells: Array) -> Moments:
        """Of these cells, in this order."""
        self.reserve(int(cells.max(initial=-1)) + 1)
        c, d = len(cells), self.features
        n, blocks, scatter = np.empty(c), np.empty((4, c, d)), np.empty((c, d * (d + 1) // 2))
        ragged, pairs, sums = finish(cells, self.state, self.gap_slot, self.gaps, n, blocks, scatter)
        measured, mean, low, high = blocks
        return Moments(n, measured, mean, scatter, low, high, Gaps(ragged, pairs, sums))


def moments_of(cell: Array, x: Array, weight: Array | None, cells: int) -> Moments:
    """Moments of rows that are in memory."""
    accumulator = Accumulator(x.shape[1])
    accumulator.add(np.array(cell, np.int64), cells, x, weight)
    return accumulator.moments(np.arange(cells))


def _grown(array: Array, length: int) -> Array:
    if length <= len(array):
        return array
    larger = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
