"""Thins long bags: cuts each into stretches of time, and averages each cell's rows within a stretch.

Cells are never mixed, since their values may differ in level, in scale and in trend, as a (unit, tag, value)
table's do. So the more cells interleave, the longer the stretches. Rows that tie in time are never parted.
"""

import numpy as np
from numba import njit

from fpduck.cells.data import Rows
from fpduck.cells.kernels import inlined
from fpduck.cells.ordering import Columns, empty_columns, in_order
from fpduck.core.arrays import Array

FEWEST_STRETCHES = 32  # that still show a shape. Where these hold too many cells, the cells take turns.


def thinned(rows: Rows, starts: Array, cap: int) -> tuple[Rows, Array]:
    """At most `cap` rows of each bag, in order as the given ones are, and where each bag now begins."""
    assert rows.time is not None
    made = empty_columns(np.minimum(np.diff(starts), cap).sum(), rows.x.shape[1])
    starts = _thin(starts, cap, min(cap, FEWEST_STRETCHES), (rows.cell, rows.x, rows.weight, rows.time), made)
    return in_order(Rows(*made), np.arange(starts[-1], dtype=np.int32), starts)


@inlined
def _cut(time: Array, begin: int, end: int, wanted: int, cuts: Array) -> int:
    """Bounds of up to `wanted` stretches with about equally many rows. Returns how many there are."""
    count, cuts[0] = 0, begin
    for k in range(1, wanted + 1):
        at = max(begin + k * (end - begin) // wanted, cuts[count])
        while begin < at < end and time[at] == time[at - 1]:
            at += 1
        if at > cuts[count]:
            count += 1
            cuts[count] = at
    return count


@inlined
def _mark(cell: Array, begin: int, end: int, first: int, seen: Array, mark: int) -> int:
    """Marks the cells of these rows in `seen`, and counts them."""
    count = 0
    for r in range(begin, end):
        count += seen[cell[r] - first] != mark
        seen[cell[r] - first] = mark
    return count


@njit(cache=True, nogil=True, error_model="numpy")
def _thin(starts: Array, cap: int, fewest: int, given: Columns, made: Columns) -> Array:
    """Returns where each bag begins among the rows that it has made."""
    (cell, x, weight, time), (new_cell, new_x, new_weight, new_time) = given, made
    d, out, new_starts = x.shape[1], 0, starts.copy()
    cuts, sums, counts = np.empty(cap + 1, np.int64), np.empty((cap, d + 1)), np.empty((cap, d))
    for b in range(len(starts) - 1):
        begin, end, new_starts[b] = starts[b], starts[b + 1], out
        if end - begin <= cap:
            for r in range(begin, end):
                new_cell[out], new_weight[out], new_time[out] = cell[r], weight[r], time[r]
                for j in range(d):
                    new_x[out, j] = x[r, j]
                out += 1
            continue
        first = last = cell[begin]
        for r in range(begin, end):
            first, last = min(first, cell[r]), max(last, cell[r])
        cells = last - first + 1
        seen, line = np.zeros(cells, np.int64), np.zeros(cells, np.int64)
        # As many stretches as fit, with a line for each cell in each.
        wanted, mark, turn = cap, 0, 0
        while True:
            stretches, lines = _cut(time, begin, end, wanted, cuts), 0
            for s in range(stretches):
                mark += 1
                lines += _mark(cell, cuts[s], cuts[s + 1], first, seen, mark)
            if lines <= cap or wanted == fewest:
                break
            wanted = max(fewest, min(stretches * cap // lines, wanted * 15 // 16))
        room = cap if lines <= cap else cap // stretches
        for s in range(stretches):
            mark += 1
            if _mark(cell, cuts[s], cuts[s + 1], first, seen, mark) > room:
                chosen = 0  # only the next cells in turn keep their mark
                for step in range(turn, turn + cells):
                    if seen[step % cells] == mark and chosen < room:
                        chosen, turn = chosen + 1, (step + 1) % cells
                    else:
                        seen[step % cells] = 0
            # Sums are about a line's first values, so that a constant stays exactly that.
            count, total, used = 0, 0.0, 0.0
            for r in range(cuts[s], cuts[s + 1]):
                c = cell[r] - first
                total += weight[r]
                if seen[c] == mark:
                    seen[c], line[c], at = -mark, count, out + count
                    new_cell[at], new_weight[at], new_time[at], sums[count, d] = cell[r], 0, time[r], 0
                    for j in range(d):
                        new_x[at, j], sums[count, j], counts[count, j] = np.nan, 0, 0
                    count += 1
                if seen[c] == -mark:
                    i, w = line[c], weight[r]
                    used += w
                    new_weight[out + i] += w
                    sums[i, d] += w * (time[r] - new_time[out + i])
                    for j in range(d):
                        if x[r, j] == x[r, j]:
                            if counts[i, j] == 0:
                                new_x[out + i, j] = x[r, j]
                            sums[i, j] += w * (x[r, j] - new_x[out + i, j])
                            counts[i, j] += w
            for i in range(count):
                new_time[out] += sums[i, d] / new_weight[out]
                new_weight[out] *= total / used
                for j in range(d):
                    new_x[out, j] += sums[i, j] / counts[i, j]
                out += 1
    new_starts[-1] = out
    return new_starts
