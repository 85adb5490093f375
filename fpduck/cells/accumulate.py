"""Rows to moments, a batch at a time. The running sums become the moments in place, with no copy."""

import numpy as np

from fpduck.cells.kernels import (
    HIGH,
    LOW,
    MISSING,
    PRODUCTS,
    SHIFT,
    add_gaps,
    add_rows,
    by_cell,
    finish,
    permute,
)
from fpduck.cells.moments import Gaps, Moments
from fpduck.core.arrays import Array, frozen
from fpduck.core.limits import require_memory
from fpduck.core.threads import MAX_THREADS, parallel_map

PARALLEL_VALUES = 2**18  # fewer are not worth starting threads for


class Accumulator:
    def __init__(self, features: int) -> None:
        self.features = features
        self.n = np.zeros(0)
        self.sums = [np.zeros((0, features)) for _ in range(PRODUCTS)]
        self.sums.append(np.zeros((0, features * (features + 1) // 2)))
        self.gap_slot = np.zeros(0, np.int64)  # one more than the cell's place in `gaps`
        self.gaps = np.zeros((0, 2, features, features))

    def size(self, cells: int) -> int:
        """Bytes for that many cells, without their gaps."""
        return 8 * cells * (2 + sum(part.shape[1] for part in self.sums))

    def require_memory(self, cells: int, ragged: int = 0) -> None:
        size = self.size(cells) + 16 * max(ragged, len(self.gaps)) * self.features**2
        what = f"{cells:,} cells of {self.features} features"
        require_memory(size, what, "Use fewer features or factors, or larger bags.")

    def add(
        self, cell: Array, cells: int, x: Array, weight: Array | None, sizes: Array | None = None
    ) -> None:
        """Adds rows (n, d) to the cells (n,), all below `cells`, or -1 for none. No weight is one copy.

        The last rows may come with the cells' final `sizes`. Then they have all cores to themselves.
        """
        self._resize(cells := max(cells, len(self.n)))
        (order, bounds), lacks = by_cell(cell, cells), np.zeros(cells, bool)
        rows = frozen(x), frozen(np.zeros(0) if weight is None else weight)

        def add_part(at: int) -> None:
            part = slice(at * cells // MAX_THREADS, (at + 1) * cells // MAX_THREADS)
            sums = tuple(values[part] for values in self.sums)
            add_rows(order, bounds[part.start :], *rows, self.n[part], sums, lacks[part])

        parallel_map(add_part, range(MAX_THREADS), worthwhile=sizes is not None and x.size > PARALLEL_VALUES)
        if len(ragged := np.flatnonzero(lacks if sizes is None else lacks & (sizes > 1))):
            new = ragged[self.gap_slot[ragged] == 0]
            self.gap_slot[new] = len(self.gaps) + 1 + np.arange(len(new))
            self.require_memory(cells, len(self.gaps) + len(new))
            self.gaps = resized(self.gaps, len(self.gaps) + len(new))
            add_gaps(order, bounds, *rows, ragged, self.sums[SHIFT], self.gap_slot, self.gaps)

    def select(self, cells: Array, count: int) -> None:
        """Keeps these of `count` cells, in this order."""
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
    accumulator.add(cell, cells, x, weight, np.bincount(cell, minlength=cells))
    return accumulator.finish(cells)


def resized(array: Array, length: int) -> Array:
    """With zeros for new rows. It changes in place, which spares a copy, so no view of it may be in use."""
    if array.size == 0:
        return np.zeros((length, *array.shape[1:]), array.dtype)
    array.resize((length, *array.shape[1:]), refcheck=False)
    return array
