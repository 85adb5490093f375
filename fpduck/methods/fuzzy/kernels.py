"""The compiled rule (Bouguelid, Sayed Mouchaweh and Billaudel, "New results on diagnosis by fuzzy pattern
recognition"): from a row's places among the bins to each class's possibility, and on to its bag's votes.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fpduck.core.arrays import Array

AGGREGATES = ("min", "product", "mean")
MIN, PRODUCT, MEAN = range(3)
NO_BIN, BEYOND = -1, -2  # a missing value; a training value outside the bounds
VOTE_UNITS = 720_720  # one row's vote: it splits exactly among up to 16 tied classes


class Rule(NamedTuple):
    starts: Array  # (attributes + 1,) each attribute's first slot
    factors: int
    counts: Array  # (slots, classes) rows
    outside: Array  # (attributes, classes) rows beyond the bounds
    possibility: Array  # (slots, classes) NaN where the class never measured the attribute
    class_rows: Array  # (classes,)
    aggregate: int
    joint: bool  # IFPM
    cells: Array  # (j, attributes + 1) sorted: the bins that occur together, and the class
    cell_rows: Array  # (j,)


@njit(cache=True, nogil=True, inline="always")
def _bin(place: float, size: int) -> int:
    return min(int(place), size - 1) if place >= 0 else NO_BIN


@njit(cache=True, nogil=True, inline="always")
def _neighbours(place: float, size: int) -> tuple[int, int, float]:
    """The bins whose centres lie on either side, and the second's share. Flat beyond the end centres."""
    centred = min(max(place - 0.5, 0.0), size - 1.0)
    below = int(centred)
    return below, below + (centred > below), centred - below


@njit(cache=True, nogil=True)
def count(places: Array, label: Array, weight: Array, starts: Array, counts: Array, outside: Array) -> Array:
    """Adds the rows to `counts` or `outside`, and returns their bins and class, as in `Rule.cells`."""
    cells = np.empty((len(places), places.shape[1] + 1), np.int32)
    for r in range(len(places)):
        for a in range(places.shape[1]):
            cells[r, a] = found = _bin(places[r, a], starts[a + 1] - starts[a])
            if found != NO_BIN:
                counts[starts[a] + found, label[r]] += weight[r]
            elif places[r, a] < 0:
                cells[r, a] = BEYOND
                outside[a, label[r]] += weight[r]
        cells[r, -1] = label[r]
    return cells


@njit(cache=True, nogil=True, error_model="numpy")
def _possibility(counts: Array, outside: Array, starts: Array, a: int, slot: int, k: int) -> float:
    """Dubois and Prade's transform: π = Σ_j min(p, p_j).

    The rows beyond the bounds are one more bin, or a class that lies there would be possible within them.
    """
    shared, total = min(counts[slot, k], outside[a, k]), outside[a, k]
    for other in range(starts[a], starts[a + 1]):
        shared += min(counts[slot, k], counts[other, k])
        total += counts[other, k]
    return shared / total


@njit(cache=True, nogil=True)
def possibilities(counts: Array, outside: Array, starts: Array) -> Array:
    table = np.empty_like(counts)
    for a in range(len(starts) - 1):
        for k in range(counts.shape[1]):
            last_count = -1.0
            # In order of count, since equal counts share a possibility: a factor may have very many levels.
            for slot in starts[a] + np.argsort(counts[starts[a] : starts[a + 1], k]):
                if counts[slot, k] != last_count:
                    last_count, value = counts[slot, k], _possibility(counts, outside, starts, a, slot, k)
                table[slot, k] = value
    return table


@njit(cache=True, nogil=True, inline="always")
def _first_from(cells: Array, low: int, high: int, wanted: Array, start: int, stop: int) -> int:
    """The first of these cells that does not sort before `wanted`, in the columns from start to stop."""
    while low < high:
        middle, a = (low + high) >> 1, start
        while a < stop - 1 and cells[middle, a] == wanted[a]:
            a += 1
        if cells[middle, a] < wanted[a]:
            low = middle + 1
        else:
            high = middle
    return low


@njit(cache=True, nogil=True)
def _support(cells: Array, cell_rows: Array, wanted: Array, stack: Array, supported: Array) -> None:
    """Marks the classes that have a training row in the wanted bins. NO_BIN is met by any bin."""
    attributes = len(wanted)
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(cells), 0
    waiting, lacking = 1, len(supported)
    while waiting and lacking:
        waiting -= 1
        low, high, a = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
        while a < attributes and low < high:
            stop, given = a + 1, wanted[a]
            if given == NO_BIN:
                wanted[a] = cells[low, a]
            while given != NO_BIN and stop < attributes and wanted[stop] != NO_BIN:
                stop += 1
            low = _first_from(cells, low, high, wanted, a, stop)
            wanted[stop - 1] += 1
            # With every bin fixed, only a cell per class can be left.
            limit = min(high, low + len(supported)) if stop == attributes else high
            end = _first_from(cells, low, limit, wanted, a, stop)
            wanted[stop - 1] -= 1
            if given == NO_BIN:
                stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = end, high, a
                waiting, wanted[a] = waiting + 1, NO_BIN
            high, a = end, stop
        for j in range(low, high):
            if cell_rows[j] > 0 and not supported[cells[j, attributes]]:
                supported[cells[j, attributes]] = True
                lacking -= 1


@njit(cache=True, nogil=True, error_model="numpy")
def class_possibilities(places: Array, rule: Rule, each: Array, combined: Array, final: Array) -> None:
    """Fills in the rows' possibilities: `combined` (n, classes) over the attributes, `final` as IFPM goes
    on to weigh them, and `each` (n, attributes, classes) unless that is empty.
    """
    starts, table, counts, class_rows = rule.starts, rule.possibility, rule.counts, rule.class_rows
    attributes, classes, total = places.shape[1], len(class_rows), class_rows.sum()
    used, supported = np.empty(classes), np.ones(classes, np.bool_)
    wanted, stack = np.empty(attributes, np.int32), np.empty((attributes + 1, 3), np.int64)
    for r in range(len(places)):
        for k in range(classes):
            combined[r, k], used[k] = rule.aggregate != MEAN, 0
        inside = True
        for a in range(attributes):
            place, wanted[a] = places[r, a], NO_BIN
            if np.isnan(place):
                continue
            below, above, share = _neighbours(place, starts[a + 1] - starts[a])
            below, above = starts[a] + below, starts[a] + above
            if a < rule.factors:
                seen = 0.0
                for k in range(classes):
                    seen += counts[below, k]
                if seen == 0:  # a new level says nothing
                    continue
            wanted[a], inside = _bin(place, starts[a + 1] - starts[a]), inside and place >= 0
            for k in range(classes):
                value = (table[below, k] + share * (table[above, k] - table[below, k])) * (place >= 0)
                if len(each):
                    each[r, a, k] = value
                if np.isnan(value):
                    continue
                used[k] += 1
                if rule.aggregate == MIN:
                    combined[r, k] = min(combined[r, k], value)
                elif rule.aggregate == PRODUCT:
                    combined[r, k] *= value
                else:
                    combined[r, k] += value
        if rule.joint:
            supported[:] = False
            if inside:
                _support(rule.cells, rule.cell_rows, wanted, stack, supported)
        for k in range(classes):
            if rule.aggregate == MEAN:
                combined[r, k] = combined[r, k] / used[k] if used[k] else 1.0
            weight = class_rows[k] / total if rule.joint else 1.0
            final[r, k] = combined[r, k] * weight if supported[k] and class_rows[k] > 0 else 0.0


@njit(cache=True, nogil=True)
def vote(final: Array, bag: Array, weight: Array, votes: Array, possibility: Array) -> None:
    """Each row votes for its most possible classes, and abstains if none is possible."""
    for r in range(len(final)):
        best, tied = 0.0, 0
        for k in range(final.shape[1]):
            best = max(best, final[r, k])
            possibility[bag[r], k] += weight[r] * final[r, k]
        if best > 0:
            for k in range(final.shape[1]):
                tied += final[r, k] >= best * (1 - 1e-12)
            for k in range(final.shape[1]):
                votes[bag[r], k] += weight[r] * (VOTE_UNITS // tied) * (final[r, k] >= best * (1 - 1e-12))


@njit(cache=True, nogil=True)
def _shift(rule: Rule, cells: Array, own: Array, weight: Array, first: int, last: int, sign: float) -> None:
    """Adds these rows to the rule's counts, or takes them out. `own` is each row's place in `rule.cells`."""
    attributes = cells.shape[1] - 1
    for r in range(first, last):
        k = cells[r, attributes]
        rule.class_rows[k] += sign * weight[r]
        for a in range(attributes):
            if cells[r, a] == BEYOND:
                rule.outside[a, k] += sign * weight[r]
            elif cells[r, a] != NO_BIN:
                rule.counts[rule.starts[a] + cells[r, a], k] += sign * weight[r]
        if rule.joint:
            rule.cell_rows[own[r]] += sign * weight[r]


@njit(cache=True, nogil=True)
def leave_out(places: Array, cells: Array, weight: Array, ends: Array, rule: Rule) -> Array:
    """(n, classes) final possibilities, with each row's group subtracted from the rule while it is judged.

    Rows come group by group, and `ends` says where each stops. `rule.possibility` is spoilt.
    """
    starts, table, classes = rule.starts, rule.possibility, len(rule.class_rows)
    whole, nothing = table.copy(), np.empty((0, 0, 0))
    combined, final = np.empty((len(places), classes)), np.empty((len(places), classes))
    fresh_for, touched = np.full(len(table), -1), np.full(classes, -1)
    own = np.empty(len(cells), np.int64)
    for r in range(len(cells)):
        own[r] = _first_from(rule.cells, 0, len(rule.cells), cells[r], 0, cells.shape[1])
    first = 0
    for last in ends:
        _shift(rule, cells, own, weight, first, last, -1.0)
        for r in range(first, last):
            touched[cells[r, -1]] = first
        # Only the bins that these rows read are worked out again, and only for the group's own classes.
        for r in range(first, last):
            for a in range(places.shape[1]):
                if not np.isnan(places[r, a]):
                    below, above, _ = _neighbours(places[r, a], starts[a + 1] - starts[a])
                    for slot in range(starts[a] + below, starts[a] + above + 1):
                        if fresh_for[slot] != first:
                            fresh_for[slot] = first
                            for k in range(classes):
                                table[slot, k] = whole[slot, k]
                                if touched[k] == first:
                                    table[slot, k] = _possibility(
                                        rule.counts, rule.outside, starts, a, slot, k
                                    )
        class_possibilities(places[first:last], rule, nothing, combined[first:last], final[first:last])
        _shift(rule, cells, own, weight, first, last, 1.0)
        first = last
    return final


@njit(cache=True, nogil=True)
def pack(cells: Array, firsts: Array, widths: Array) -> Array:
    """(words, n) integers that sort as the cells do. `firsts` is each word's first column, and the end."""
    packed = np.empty((len(firsts) - 1, len(cells)), np.int64)
    for r in range(len(cells)):
        for word in range(len(packed)):
            key = 0
            for a in range(firsts[word], firsts[word + 1]):
                key = key * widths[a] + cells[r, a] - BEYOND
            packed[word, r] = key
    return packed
