"""The compiled loops of the pass over the rows.

Sums are taken about each cell's first value, which keeps the digits that raw sums of squares lose.
"""

import numpy as np
from numba import njit

from fpduck.cells.lanes import LANES, if_below, load, prefetch, splat, store
from fpduck.core.arrays import Array
from fpduck.core.limits import LARGEST_VALUE

# A cell's state is its row count, these blocks of one number per feature, and then its products.
SHIFT, SUM, LOW, HIGH, MISSING, PRODUCTS = range(6)
# For each missing feature, over the rows that lack it: the others' sums, and the rows that lack them too.
LOST, BOTH = range(2)
BLOCK = 32  # rows of one cell that are added together
AHEAD = 24  # rows between asking memory for one and needing it
LARGEST_SQUARE = LARGEST_VALUE**2

# These allocate nothing, and counting references to their arrays would cost more than their work.
inlined = njit(nogil=True, _nrt=False, forceinline=True, error_model="numpy")  # type: ignore[call-overload]


@inlined
def _at(block: int, d: int, i: int) -> np.uint64:
    return np.uint64(1 + block * d + i)  # unsigned, so that no test for a negative index is compiled


@njit(cache=True, nogil=True)
def counting_sort(cell: Array, cells: int) -> tuple[Array, Array]:
    """The rows in the order of their cells, and where each cell's begin."""
    bounds = np.zeros(cells + 2, np.int32)
    for c in cell:
        bounds[c + 2] += 1
    for c in range(cells):
        bounds[c + 2] += bounds[c + 1]
    order = np.empty(len(cell), np.int32)
    for r in range(len(cell)):
        order[bounds[cell[r] + 1]] = r
        bounds[cell[r] + 1] += 1
    return order, bounds[:-1]


@njit(cache=True, nogil=True)
def add_rows(
    cell: Array, x: Array, weight: Array, first: int, state: Array, gap_slot: Array, gaps: Array, used: int
) -> tuple[int, int]:
    """Adds the rows of the cells from `first` on. Stops, at the cell that it returns, when `gaps` is full."""
    order, bounds = counting_sort(cell, len(state))
    d = x.shape[1]
    width = (d + LANES - 1) // LANES * LANES
    block, weighted, w = np.zeros((BLOCK, width)), np.zeros((BLOCK, width)), np.ones(BLOCK)
    found, tile, lacking = np.zeros((PRODUCTS, width)), np.empty((4, LANES)), np.empty(d, np.int64)
    for c in range(first, len(state)):
        if gap_slot[c] == 0 and used == len(gaps):
            return c, used
        for start in range(bounds[c], bounds[c + 1], BLOCK):
            m = min(BLOCK, bounds[c + 1] - start)
            _gather(x, weight, order, start, m, block, w)
            complete = _add_features(state, c, d, m, block, w, weighted, found)
            _add_products(state, c, d, m, block, weighted, tile)
            if not complete:
                if gap_slot[c] == 0:
                    used += 1
                    gap_slot[c] = used
                _add_gaps(gaps, gap_slot[c] - 1, x, order, start, m, weighted, w, lacking)
    return len(state), used


@inlined
def _gather(x: Array, weight: Array, order: Array, start: int, m: int, block: Array, w: Array) -> None:
    d, width = x.shape[1], block.shape[1]
    for r in range(m):
        row, later = order[start + r], order[min(start + r + AHEAD, len(order) - 1)]
        if len(weight):
            w[r] = weight[row]
        prefetch(x, later * d + d - 1)
        if row * d + width <= x.size:  # the lanes beyond the row are never used
            for i in range(0, d, LANES):
                prefetch(x, later * d + i)
                store(block, r * width + i, load(x, row * d + i))
        else:
            for i in range(d):
                block[r, i] = x[row, i]


@inlined
def _add_features(
    state: Array, c: int, d: int, m: int, block: Array, w: Array, weighted: Array, found: Array
) -> bool:
    """Adds each feature's own sums, and leaves the block shifted, with zeros for missing values."""
    for i in range(d):
        if state[c, _at(MISSING, d, i)] == state[c, 0]:
            state[c, _at(LOW, d, i)], state[c, _at(HIGH, d, i)] = np.inf, -np.inf
            for r in range(m):
                if block[r, i] ** 2 < LARGEST_SQUARE:
                    state[c, _at(SHIFT, d, i)] = block[r, i]
                    break
        found[SHIFT, i] = state[c, _at(SHIFT, d, i)]
    width, limit, zero = block.shape[1], splat(LARGEST_SQUARE), splat(0.0)
    for i in range(0, d, LANES):
        shift, low, high = load(found, SHIFT * width + i), splat(np.inf), splat(-np.inf)
        total = missing = zero
        for r in range(m):
            value, copies = load(block, r * width + i), splat(w[r])
            square = value * value
            y = if_below(square, limit, value - shift, zero)
            store(block, r * width + i, y)
            store(weighted, r * width + i, copies * y)
            total = total + copies * y
            missing = missing + if_below(square, limit, zero, copies)
            low = if_below(square, limit, if_below(value, low, value, low), low)
            high = if_below(square, limit, if_below(high, value, value, high), high)
        store(found, SUM * width + i, total)
        store(found, LOW * width + i, low)
        store(found, HIGH * width + i, high)
        store(found, MISSING * width + i, missing)
    complete = True
    for i in range(d):
        state[c, _at(SUM, d, i)] += found[SUM, i]
        state[c, _at(MISSING, d, i)] += found[MISSING, i]
        state[c, _at(LOW, d, i)] = min(found[LOW, i], state[c, _at(LOW, d, i)])
        state[c, _at(HIGH, d, i)] = max(found[HIGH, i], state[c, _at(HIGH, d, i)])
        complete &= found[MISSING, i] == 0
    rows = 0.0
    for r in range(m):
        rows += w[r]
    state[c, 0] += rows
    return complete


@inlined
def _add_products(state: Array, c: int, d: int, m: int, block: Array, weighted: Array, tile: Array) -> None:
    """In tiles of four features by eight, whose sums stay in registers."""
    for i in range(0, d, 4):
        for j in range(i // LANES * LANES, d, LANES):
            t0 = t1 = t2 = t3 = splat(0.0)
            for r in range(m):
                y = load(block, r * block.shape[1] + j)
                t0 = t0 + splat(weighted[r, np.uint64(i)]) * y
                t1 = t1 + splat(weighted[r, np.uint64(i + 1)]) * y
                t2 = t2 + splat(weighted[r, np.uint64(i + 2)]) * y
                t3 = t3 + splat(weighted[r, np.uint64(i + 3)]) * y
            store(tile, 0, t0)
            store(tile, LANES, t1)
            store(tile, 2 * LANES, t2)
            store(tile, 3 * LANES, t3)
            for a in range(i, min(i + 4, d)):
                line = a * d - a * (a + 1) // 2
                if a <= j and j + LANES <= d:
                    at = c * state.shape[1] + 1 + PRODUCTS * d + line + j
                    store(state, at, load(state, at) + load(tile, (a - i) * LANES))
                else:
                    for b in range(max(a, j), min(j + LANES, d)):
                        state[c, _at(PRODUCTS, d, line + b)] += tile[np.uint64(a - i), np.uint64(b - j)]


@inlined
def _add_gaps(
    gaps: Array, g: int, x: Array, order: Array, start: int, m: int, weighted: Array, w: Array, lacking: Array
) -> None:
    for r in range(m):
        count = 0
        for j in range(x.shape[1]):
            lacking[count] = j
            count += not x[order[start + r], j] ** 2 < LARGEST_SQUARE
        for at in range(count):
            for i in range(x.shape[1]):
                gaps[g, LOST, lacking[at], i] += weighted[r, i]
            for other in range(count):
                gaps[g, BOTH, lacking[at], lacking[other]] += w[r]


@njit(cache=True, nogil=True)
def finish(
    cells: Array, state: Array, gap_slot: Array, gaps: Array, n: Array, blocks: Array, scatter: Array
) -> tuple[Array, Array, Array]:
    """Moves each cell's sums from its shift to its mean."""
    d = blocks.shape[2]
    ragged, count = np.empty(len(cells), np.int64), 0
    for out in range(len(cells)):
        c = cells[out]
        if gap_slot[c] > 0:
            for i in range(d):
                if 0 < state[c, _at(MISSING, d, i)] < state[c, 0]:
                    ragged[count] = out
                    count += 1
                    break
    pairs, sums, offset = np.empty((count, d, d)), np.empty((count, d, d)), np.empty(d)
    seen = 0
    for out in range(len(cells)):
        c = cells[out]
        n[out] = state[c, 0]
        for i in range(d):
            measured = n[out] - state[c, _at(MISSING, d, i)]
            offset[i] = state[c, _at(SUM, d, i)] / measured if measured > 0 else 0.0
            known = 0.0 if measured > 0 else np.nan
            blocks[0, out, i] = measured
            blocks[1, out, i] = state[c, _at(SHIFT, d, i)] + offset[i] + known
            blocks[2, out, i] = state[c, _at(LOW, d, i)] + known
            blocks[3, out, i] = state[c, _at(HIGH, d, i)] + known
        partial = seen < count and ragged[seen] == out
        if partial:
            g = gap_slot[c] - 1
            for i in range(d):
                for j in range(d):
                    pairs[seen, i, j] = blocks[0, out, i] + blocks[0, out, j] - n[out] + gaps[g, BOTH, j, i]
                    shared = state[c, _at(SUM, d, i)] - gaps[g, LOST, j, i]
                    sums[seen, i, j] = shared - pairs[seen, i, j] * offset[i]
        at = 0
        for i in range(d):
            total = state[c, _at(SUM, d, i)]
            for j in range(i, d):
                excess = total * offset[j]
                if partial:
                    excess = pairs[seen, i, j] * offset[i] * offset[j]
                    excess += offset[j] * sums[seen, i, j] + offset[i] * sums[seen, j, i]
                value = state[c, _at(PRODUCTS, d, at)] - excess
                scatter[out, at] = max(value, 0.0) if i == j else value
                at += 1
        seen += partial
    return ragged[:count].copy(), pairs, sums
