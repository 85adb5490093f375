"""Sorts each bag's rows by time, and ties by cell and values, so that the source's order leaves no trace."""

import numpy as np
from numba import njit

from fpduck.cells.data import Rows
from fpduck.cells.kernels import by_cell, inlined
from fpduck.cells.lanes import prefetch
from fpduck.core.arrays import Array, frozen
from fpduck.core.limits import LARGEST_VALUE

AHEAD = 16  # rows between asking memory for one and needing it

Columns = tuple[Array, Array, Array, Array]  # the fields of `Rows`, as compiled code takes them


def empty_columns(rows: int, features: int) -> Columns:
    return np.empty(rows, np.int64), np.empty((rows, features)), np.empty(rows), np.empty(rows)


def by_bag(bag: Array, bags: int) -> tuple[Array, Array, Array]:
    """The rows whose `bag` is not -1, bag by bag; the bags that have any; and where each begins."""
    order, bounds = by_cell(bag, bags)
    present = np.flatnonzero(np.diff(bounds))
    return order, present, np.append(bounds[present], len(order)).astype(np.int64)


def in_order(rows: Rows, order: Array, starts: Array) -> tuple[Rows, Array]:
    """Some of the bags that `by_bag` gave, with equal rows merged, and where each now begins."""
    assert rows.time is not None
    order, starts = order[starts[0] : starts[-1]], starts - starts[0]
    given = frozen(rows.cell, np.int64), frozen(rows.x), frozen(rows.weight), frozen(rows.time)
    _arrange(order, starts, given, made := empty_columns(len(order), rows.x.shape[1]))
    if (kept := made[2] > 0).all():
        return Rows(*made), starts
    return Rows(*made).take(np.flatnonzero(kept)), np.append(0, np.cumsum(kept))[starts]


@inlined
def _compare_ties(cell: Array, x: Array, a: int, b: int) -> int:
    """Negative if row a goes first, and 0 if the rows are equal. A missing value goes last."""
    if cell[a] != cell[b]:
        return cell[a] - cell[b]
    for j in range(x.shape[1]):
        one = x[a, j] if abs(x[a, j]) < LARGEST_VALUE else np.inf
        other = x[b, j] if abs(x[b, j]) < LARGEST_VALUE else np.inf
        if one != other:
            return -1 if one < other else 1
    return 0


@inlined
def _merge_sort(keys: Array, rows: Array, n: int, cell: Array, x: Array) -> int:
    """Sorts the first n of `keys[0]` and `rows[0]`. Returns which of the two lines holds the result."""
    side, width = 0, 1
    while width < n:
        for begin in range(0, n, 2 * width):
            middle, end = min(begin + width, n), min(begin + 2 * width, n)
            a, b, out = begin, middle, begin
            if middle < end and keys[side, middle - 1] >= keys[side, middle]:
                while a < middle and b < end:
                    later = int(keys[side, a] > keys[side, b])
                    if keys[side, a] == keys[side, b]:
                        later = int(_compare_ties(cell, x, rows[side, a], rows[side, b]) > 0)
                    at = a + later * (b - a)  # no branch, which would be mispredicted half the time
                    keys[1 - side, out], rows[1 - side, out] = keys[side, at], rows[side, at]
                    a, b, out = a + 1 - later, b + later, out + 1
            for rest in range(out, end):
                at = a + rest - out if a + rest - out < middle else rest
                keys[1 - side, rest], rows[1 - side, rest] = keys[side, at], rows[side, at]
        side, width = 1 - side, 2 * width
    return side


@njit(cache=True, nogil=True)
def _arrange(order: Array, starts: Array, given: Columns, made: Columns) -> None:
    """Writes these bags' rows in order. Of equal rows the last gets all the weight, and the others 0."""
    (cell, x, weight, time), (new_cell, new_x, new_weight, new_time) = given, made
    longest, d = 0, x.shape[1]
    for b in range(len(starts) - 1):
        longest = max(longest, starts[b + 1] - starts[b])
    keys, rows = np.empty((2, longest)), np.empty((2, longest), np.int64)
    for b in range(len(starts) - 1):
        begin, n, is_sorted = starts[b], starts[b + 1] - starts[b], True
        for i in range(n):
            later = order[min(begin + i + AHEAD, len(order) - 1)]
            prefetch(time, later)
            prefetch(cell, later)
            prefetch(weight, later)
            prefetch(x, later * d)
            keys[0, i], rows[0, i] = time[order[begin + i]], order[begin + i]
            is_sorted &= i == 0 or keys[0, i - 1] < keys[0, i]
        side = 0 if is_sorted else _merge_sort(keys, rows, n, cell, x)
        for i in range(n):
            row, out = rows[side, i], begin + i
            new_cell[out], new_weight[out], new_time[out] = cell[row], weight[row], time[row] + 0.0
            for j in range(d):
                new_x[out, j] = x[row, j] + 0.0 if abs(x[row, j]) < LARGEST_VALUE else np.nan  # no -0.0
            if i and keys[side, i - 1] == time[row] and not _compare_ties(cell, x, rows[side, i - 1], row):
                new_weight[out] += new_weight[out - 1]
                new_weight[out - 1] = 0
