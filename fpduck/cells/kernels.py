"""The compiled loops of the pass over the rows.

Sums are taken about each cell's first value, which keeps the digits that raw sums of squares lose.
"""

import numpy as np
from numba import njit

from fpduck.cells.lanes import LANES, if_below, load, prefetch, splat, store
from fpduck.core.arrays import Array, frozen
from fpduck.core.limits import LARGEST_VALUE

# The running sums: these arrays of one number per cell and feature, and then one per pair of features.
SHIFT, SUM, LOW, HIGH, MISSING, PRODUCTS = range(6)
# For each missing feature, over the rows that lack it: the others' sums, and the rows that lack them too.
LOST, BOTH = range(2)
BLOCK = 32  # rows of one cell that are added together
AHEAD = 24  # rows between asking memory for one and needing it
CELLS_AHEAD = 2  # likewise
LARGEST_SQUARE = LARGEST_VALUE**2

# These allocate nothing, and counting references to their arrays would cost more than their work.
inlined = njit(nogil=True, _nrt=False, forceinline=True, error_model="numpy")  # type: ignore[call-overload]


Sums = tuple[Array, ...]


def by_cell(cell: Array, cells: int) -> tuple[Array, Array]:
    """The rows in the order of their cells, and where each cell's begin. Those of cell -1 come before."""
    return _counting_sort(frozen(cell, np.int64), cells)


@njit(cache=True, nogil=True)
def _counting_sort(cell: Array, cells: int) -> tuple[Array, Array]:
    bounds = np.zeros(cells + 3, np.int32)
    for c in cell:
        bounds[c + 3] += 1
    for c in range(cells + 1):
        bounds[c + 2] += bounds[c + 1]
    order = np.empty(len(cell), np.int32)
    for r in range(len(cell)):
        order[bounds[cell[r] + 2]] = r
        bounds[cell[r] + 2] += 1
    return order, bounds[1:-1]


@njit(cache=True, nogil=True)
def permute(values: Array, order: Array) -> None:
    """`values[:] = values[order]` with no copy, cycle by cycle."""
    is_placed = np.zeros(len(order), np.bool_)
    for start in range(len(order)):
        at = start
        while not is_placed[at]:
            is_placed[at], source = True, order[at]
            for j in range(values.shape[1] if source != start else 0):
                values[at, j], values[source, j] = values[source, j], values[at, j]
            at = source


@njit(cache=True, nogil=True)
def add_rows(
    order: Array, bounds: Array, x: Array, weight: Array, n: Array, state: Sums, lacks: Array
) -> None:
    """Adds each cell's rows, as `by_cell` gives them. Marks the cells where some value is missing."""
    d = x.shape[1]
    width = (d + LANES - 1) // LANES * LANES
    block, weighted, w = np.zeros((BLOCK, width)), np.zeros((BLOCK, width)), np.ones(BLOCK)
    found, tile = np.zeros((PRODUCTS, width)), np.empty((4, LANES))
    for c in range(len(n)):
        if (
            c + CELLS_AHEAD < len(n) and bounds[c + 1] - bounds[c] >= LANES
        ):  # smaller cells are no work to overlap
            for sums in state:
                for i in range(0, sums.shape[1], LANES):
                    prefetch(sums, (c + CELLS_AHEAD) * sums.shape[1] + i)
        for start in range(bounds[c], bounds[c + 1], BLOCK):
            m = min(BLOCK, bounds[c + 1] - start)
            _gather(x, weight, order, start, m, block, w)
            if m == 1 and n[c] == 0:
                lacks[c] |= not _start_cell(n, state, c, d, block, w)
            else:
                lacks[c] |= not _add_features(n, state, c, d, m, block, w, weighted, found)
                _add_products(state[PRODUCTS], c, d, m, block, weighted, tile)


@inlined
def _start_cell(n: Array, state: Sums, c: int, d: int, block: Array, w: Array) -> bool:
    """A first row is the shift and adds to no sum. In many tables most cells have no other."""
    n[c], complete = w[0], True
    for i in range(d):
        if block[0, i] ** 2 < LARGEST_SQUARE:
            state[SHIFT][c, i] = state[LOW][c, i] = state[HIGH][c, i] = block[0, i]
        else:
            state[MISSING][c, i], complete = w[0], False
    return complete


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
    n: Array, state: Sums, c: int, d: int, m: int, block: Array, w: Array, weighted: Array, found: Array
) -> bool:
    """Adds each feature's own sums, and leaves the block shifted, with zeros for missing values."""
    for i in range(d):
        if state[MISSING][c, i] == n[c]:
            state[LOW][c, i], state[HIGH][c, i] = np.inf, -np.inf
            for r in range(m):
                if block[r, i] ** 2 < LARGEST_SQUARE:
                    state[SHIFT][c, i] = block[r, i]
                    break
        found[SHIFT, i] = state[SHIFT][c, i]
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
        state[SUM][c, i] += found[SUM, i]
        state[MISSING][c, i] += found[MISSING, i]
        state[LOW][c, i] = min(found[LOW, i], state[LOW][c, i])
        state[HIGH][c, i] = max(found[HIGH, i], state[HIGH][c, i])
        complete &= found[MISSING, i] == 0
    rows = 0.0
    for r in range(m):
        rows += w[r]
    n[c] += rows
    return complete


@inlined
def _add_products(
    products: Array, c: int, d: int, m: int, block: Array, weighted: Array, tile: Array
) -> None:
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
                    at = c * products.shape[1] + line + j
                    store(products, at, load(products, at) + load(tile, (a - i) * LANES))
                else:
                    for b in range(max(a, j), min(j + LANES, d)):
                        products[c, np.uint64(line + b)] += tile[np.uint64(a - i), np.uint64(b - j)]


@njit(cache=True, nogil=True)
def add_gaps(
    order: Array,
    bounds: Array,
    x: Array,
    weight: Array,
    cells: Array,
    shift: Array,
    gap_slot: Array,
    gaps: Array,
) -> None:
    """For these cells, adds what the rows that lack a feature hold of the others."""
    d = x.shape[1]
    lacking, shifted = np.empty(d, np.int64), np.empty(d)
    for c in cells:
        g = gap_slot[c] - 1
        for r in range(bounds[c], bounds[c + 1]):
            row, count = order[r], 0
            prefetch(x, order[min(r + AHEAD, len(order) - 1)] * d)
            copies = weight[row] if len(weight) else 1.0
            for j in range(d):
                is_measured = x[row, j] ** 2 < LARGEST_SQUARE
                lacking[count], shifted[j] = j, copies * (x[row, j] - shift[c, j]) if is_measured else 0.0
                count += not is_measured
            for at in range(count):
                for i in range(d):
                    gaps[g, LOST, lacking[at], i] += shifted[i]
                for other in range(count):
                    gaps[g, BOTH, lacking[at], lacking[other]] += copies


@njit(cache=True, nogil=True, error_model="numpy")
def finish(n: Array, state: Sums, gap_slot: Array, gaps: Array) -> tuple[Array, Array, Array]:
    """Turns SHIFT into the mean, MISSING into the rows measured, and PRODUCTS into the scatter.

    Returns the fields of `Gaps`.
    """
    mean, total, low, high, measured, scatter = state
    d = mean.shape[1]
    ragged, count = np.empty(len(n), np.int64), 0
    for c in range(len(n)):
        for i in range(d if gap_slot[c] > 0 else 0):
            if 0 < measured[c, i] < n[c]:
                ragged[count] = c
                count += 1
                break
    pairs, sums, offset = np.empty((count, d, d)), np.empty((count, d, d)), np.empty(d)
    seen = 0
    for c in range(len(n)):
        for i in range(d):
            measured[c, i] = n[c] - measured[c, i]
            offset[i] = total[c, i] / measured[c, i] if measured[c, i] > 1 else 0.0
            mean[c, i] += offset[i]
            if measured[c, i] == 0:
                mean[c, i] = low[c, i] = high[c, i] = np.nan
        partial = seen < count and ragged[seen] == c
        if partial:
            g = gap_slot[c] - 1
            for i in range(d):
                for j in range(d):
                    pairs[seen, i, j] = measured[c, i] + measured[c, j] - n[c] + gaps[g, BOTH, j, i]
                    sums[seen, i, j] = total[c, i] - gaps[g, LOST, j, i] - pairs[seen, i, j] * offset[i]
        line = 0
        for i in range(d if n[c] > 1 else 0):  # one row has no scatter
            for j in range(i, d):
                excess = total[c, i] * offset[j]
                if partial:
                    excess = pairs[seen, i, j] * offset[i] * offset[j]
                    excess += offset[j] * sums[seen, i, j] + offset[i] * sums[seen, j, i]
                scatter[c, np.uint64(line + j)] -= excess
            scatter[c, line + i] = max(scatter[c, line + i], 0.0)
            line += d - i - 1
        seen += partial
    return ragged[:count].copy(), pairs, sums
