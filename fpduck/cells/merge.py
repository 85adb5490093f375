"""Moments of unions of cells (Chan, Golub and LeVeque, 1979), with counts kept pair by pair."""

import numpy as np

from fpduck.cells.accumulate import resized
from fpduck.cells.kernels import permute
from fpduck.cells.moments import STATISTICS, Gaps, Moments
from fpduck.core.arrays import Array


def merge(parts: Moments, group: Array, groups: int) -> Moments:
    """One cell per group. `group` (c,) gives each part's, and every group must have a part."""
    if (group[1:] < group[:-1]).any():
        order = np.argsort(group, kind="stable")
        parts, group = parts.take(order), group[order]
    if len(group) == groups:
        return parts
    starts = np.searchsorted(group, np.arange(groups))

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts, axis=0)

    n, measured = total(parts.n), total(parts.measured)
    low, high = np.fmin.reduceat(parts.low, starts, axis=0), np.fmax.reduceat(parts.high, starts, axis=0)
    above = np.nan_to_num(parts.mean - low[group])
    rise = total(parts.measured * above) / np.maximum(measured, 1)
    gap = np.where(parts.measured > 0, above - rise[group], 0.0)
    i, j = np.triu_indices(gap.shape[1])
    moved = np.minimum(parts.measured[:, i], parts.measured[:, j]) * gap[:, i] * gap[:, j]
    at, old = parts.gaps.cell, parts.gaps
    moved[at] = (old.pairs[:, i, j] * gap[at][:, j] + old.sums[:, j, i]) * gap[at][:, i]
    moved[at] += old.sums[:, i, j] * gap[at][:, j]
    ragged = np.count_nonzero((measured > 0) & (measured < n[:, None]), axis=1) > 0
    gaps = _merged_gaps(parts, gap, group, ragged)
    return Moments(n, measured, low + rise, total(parts.scatter + moved), low, high, gaps)


def _merged_gaps(parts: Moments, gap: Array, group: Array, ragged: Array) -> Gaps:
    if not ragged.any():
        return Gaps.none(gap.shape[1])
    members, cells = np.flatnonzero(ragged[group]), np.flatnonzero(ragged)
    parts = parts.take(members)
    pairs = np.minimum(parts.measured[:, :, None], parts.measured[:, None, :])
    pairs[parts.gaps.cell] = parts.gaps.pairs
    sums = pairs * gap[members, :, None]
    sums[parts.gaps.cell] += parts.gaps.sums
    starts = np.searchsorted(group[members], cells)
    return Gaps(cells, np.add.reduceat(pairs, starts, axis=0), np.add.reduceat(sums, starts, axis=0))


def appended(old: Moments, new: Moments, order: Array) -> Moments:
    """The cells of both, in this order. The arrays of `old` are used up, which spares a copy of them."""

    def both(first: Array, second: Array, order: Array) -> Array:
        count = len(first)
        whole = resized(np.require(first, requirements=["C", "O", "W"]), count + len(second))
        whole[count:] = second
        permute(whole.reshape(len(whole), int(np.prod(whole.shape[1:]))), order)
        return whole

    ragged = np.argsort(order)[np.concatenate([old.gaps.cell, new.gaps.cell + len(old)])]
    by_cell = np.argsort(ragged)
    gaps = Gaps(
        ragged[by_cell],
        both(old.gaps.pairs, new.gaps.pairs, by_cell),
        both(old.gaps.sums, new.gaps.sums, by_cell),
    )
    return Moments(
        **{name: both(getattr(old, name), getattr(new, name), order) for name in STATISTICS}, gaps=gaps
    )
