"""The profile: each bag as a whole, in one row of statistics that are pooled from its cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from fpduck.core.arrays import Array
from fpduck.methods.evidence.cells import Cells, Units
from fpduck.methods.evidence.ladder import Ladder
from fpduck.methods.evidence.look import Look

MAX_SHARES = 200  # levels that get a share of the rows
MAX_PIVOTED = 200  # levels x features that get a mean
COMMON = 0.2  # the share of bags that a level needs for that
MAX_CORRELATED = 20  # with more features, their pairs would swamp the other columns
TINY = 1e-14  # a smaller variance is rounding

# The kinds of column. Those before SIZE have one column per feature.
MEAN, RESIDUAL, SD, RESIDUAL_SD, CELL_SD, LOWEST, HIGHEST, MEASURED = range(8)
SIZE, CORRELATION, SHARE, CONCENTRATION, LEVEL_MEAN, CONTRAST = range(8, 14)


class Columns(NamedTuple):
    kind: Array
    feature: Array  # or -1
    other: Array  # a correlation's second feature; a level; a concentration's factor; or -1


@dataclass(frozen=True)
class Profile:
    shared: Array  # the levels that have a share
    pivoted: Array  # the levels that have means: the first of `shared`
    levels: int

    @staticmethod
    def choose(ladder: Ladder, cells: Cells, at: Array) -> "Profile":
        pairs = np.sort(cells.level.take(at, axis=1) * cells.bags + cells.bag[at], axis=None)
        bags = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // cells.bags, minlength=ladder.levels)
        commonest = np.argsort(-bags, kind="stable")[:MAX_SHARES]
        shared = commonest[bags[commonest] >= 3]
        common = shared[bags[shared] >= COMMON * np.count_nonzero(np.bincount(cells.bag[at]))]
        return Profile(shared, common[: MAX_PIVOTED // max(cells.mean.shape[1], 1)], ladder.levels)

    def columns(self, ladder: Ladder, d: int) -> Columns:
        each, none = np.arange(d), np.array([-1])
        first, second = np.triu_indices(d if d <= MAX_CORRELATED else 0, 1)
        pivots = np.tile(each, len(self.pivoted)), np.repeat(self.pivoted, d)
        blocks = [(kind, each, none) for kind in range(SIZE)]
        blocks += [(SIZE, none, np.full(3, -1)), (CORRELATION, first, second), (SHARE, none, self.shared)]
        blocks += [(CONCENTRATION, none, np.append(ladder.factor, -1))]
        blocks += [(LEVEL_MEAN, *pivots), (CONTRAST, *pivots)]
        return Columns(*np.hstack([np.stack(np.broadcast_arrays(*block)) for block in blocks]))

    def of(self, units: Units, look: Look, sizeless: Array | None = None) -> Array:
        """(bags, columns), NaN where a bag lacks the rows for a statistic. Only extremes see stray values.

        The bags in the mask `sizeless` have NaN for their sizes too.
        """
        cells = look.cells
        m, d, starts = cells.moments, cells.mean.shape[1], np.append(look.starts, len(look.owner))
        inputs = look.batch.at, starts, m.n, look.trusted(), cells.raw_mean, look.centre
        pairs = d * (d - 1) // 2 if d <= MAX_CORRELATED else 0
        whole = _pool(*inputs, cells.raw_sd, m.low, m.high, m.scatter, units.origin, units.unit, pairs)
        if sizeless is not None:
            whole[sizeless, SIZE * d : SIZE * d + 3] = np.nan
        place = np.full(self.levels + 1, -1)
        place[self.shared] = np.arange(len(self.shared))
        shares, means = _pivot(*inputs, cells.level, place, len(self.shared), len(self.pivoted))
        contrasts = means - whole[:, None, RESIDUAL * d : (RESIDUAL + 1) * d]
        return np.hstack([whole, shares, means.reshape(len(whole), -1), contrasts.reshape(len(whole), -1)])


@njit(cache=True, nogil=True, error_model="numpy")
def _pool(
    at: Array,
    starts: Array,
    n: Array,
    measured: Array,
    mean: Array,
    centre: Array,
    sd: Array,
    low: Array,
    high: Array,
    scatter: Array,
    origin: Array,
    unit: Array,
    pairs: int,
) -> Array:
    """The kinds up to CORRELATION."""
    d = mean.shape[1]
    out, squares = np.zeros((len(starts) - 1, SIZE * d + 3 + pairs)), np.zeros(d)
    for b in range(len(out)):
        first, last = starts[b], starts[b + 1]
        for j in range(d):
            rows = cells = total = residual = plain = 0.0
            lowest, highest = np.inf, -np.inf
            for row in range(first, last):
                c = at[row]
                if measured[row, j] > 0:
                    rows += measured[row, j]
                    cells += 1
                    total += measured[row, j] * mean[c, j]
                    residual += measured[row, j] * (mean[c, j] - centre[row, j])
                    plain += mean[c, j] - centre[row, j]
                if low[c, j] == low[c, j]:
                    lowest, highest = min(lowest, low[c, j]), max(highest, high[c, j])
            total, residual, plain = total / rows, residual / rows, plain / cells
            about_mean = about_residual = of_cells = 0.0
            for row in range(first, last):
                c = at[row]
                if measured[row, j] > 0:
                    gap, inside = mean[c, j] - centre[row, j], sd[c, j] * sd[c, j]
                    about_mean += measured[row, j] * (inside + (mean[c, j] - total) * (mean[c, j] - total))
                    about_residual += measured[row, j] * (inside + (gap - residual) * (gap - residual))
                    of_cells += (gap - plain) * (gap - plain)
            squares[j] = about_residual if about_residual > TINY * rows else np.nan
            out[b, MEAN * d + j], out[b, RESIDUAL * d + j] = total, residual
            out[b, SD * d + j] = np.sqrt(about_mean / (rows - 1)) if rows > 1 else np.nan
            out[b, RESIDUAL_SD * d + j] = np.sqrt(about_residual / (rows - 1)) if rows > 1 else np.nan
            out[b, CELL_SD * d + j] = np.sqrt(of_cells / (cells - 1)) if cells > 1 else np.nan
            out[b, LOWEST * d + j] = (lowest - origin[j]) / unit[j] if lowest <= highest else np.nan
            out[b, HIGHEST * d + j] = (highest - origin[j]) / unit[j] if lowest <= highest else np.nan
            out[b, MEASURED * d + j] = rows
        rows = 0.0
        for row in range(first, last):
            rows += n[at[row]]
        for j in range(d):
            out[b, MEASURED * d + j] /= rows
        q, p = SIZE * d, 0
        out[b, q], out[b, q + 1], out[b, q + 2] = rows, last - first, rows / (last - first)
        q += 3
        for i in range(d if pairs else 0):
            for j in range(i + 1, d):
                inside = across = 0.0
                for row in range(first, last):
                    c = at[row]
                    both = min(measured[row, i], measured[row, j])
                    if both > 0:
                        inside += scatter[c, p + j - i]
                        gap = mean[c, i] - centre[row, i] - out[b, RESIDUAL * d + i]
                        across += both * gap * (mean[c, j] - centre[row, j] - out[b, RESIDUAL * d + j])
                out[b, q] = (inside / unit[i] / unit[j] + across) / np.sqrt(squares[i] * squares[j])
                q += 1
            p += d - i
    return out


@njit(cache=True, nogil=True, error_model="numpy")
def _pivot(
    at: Array,
    starts: Array,
    n: Array,
    measured: Array,
    mean: Array,
    centre: Array,
    level: Array,
    place: Array,
    shared: int,
    pivoted: int,
) -> tuple[Array, Array]:
    """SHARE and CONCENTRATION (the sum of squared shares); and LEVEL_MEAN, of the residuals."""
    bags, d, steps = len(starts) - 1, mean.shape[1], len(level)
    shares, means = np.zeros((bags, shared + steps + 1)), np.zeros((bags, pivoted, d))
    share, count = np.zeros(len(place)), np.zeros((pivoted, d))  # new levels meet in the last share
    for b in range(bags):
        first, last, rows = starts[b], starts[b + 1], 0.0
        for row in range(first, last):
            rows += n[at[row]]
        for row in range(first, last):
            shares[b, -1] += (n[at[row]] / rows) * (n[at[row]] / rows)
        for step in range(steps):
            for row in range(first, last):
                c = at[row]
                share[level[step, c]] += n[c] / rows
                slot = place[level[step, c]]
                for j in range(d if 0 <= slot < pivoted else 0):
                    if measured[row, j] > 0:
                        means[b, slot, j] += measured[row, j] * (mean[c, j] - centre[row, j])
                        count[slot, j] += measured[row, j]
            for row in range(first, last):
                which = level[step, at[row]]
                if place[which] >= 0:
                    shares[b, place[which]] += share[which]
                shares[b, shared + step] += share[which] * share[which]
                share[which] = 0.0
        for slot in range(pivoted):
            for j in range(d):
                means[b, slot, j] /= count[slot, j]
                count[slot, j] = 0.0
    return shares, means
