"""How far a bag lies from the training bags: for anomalies, and for withholding a verdict."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numba import njit

from fpduck.core.arrays import Array
from fpduck.methods.evidence.cells import ROUNDING
from fpduck.methods.evidence.centres import FLOOR
from fpduck.methods.evidence.kernels import GAP, SPREAD
from fpduck.methods.evidence.look import Look

MARGIN = 4.0  # the limits lie this many times further out than nearly all training bags
LEAST_LIMIT = 15.0  # standard deviations
NARROWEST = 1 / 15  # of a standard deviation: a bag's range must be less to count as collapsed
RANGE_ROWS = 4  # fewer rows are often close together by chance
DISTANCES = np.array([[False, True], [False, False], [False, True]])  # the terms that `signs` needs


@dataclass(frozen=True)
class Departures:
    """In standard deviations of the regime. Wild values are seen here."""

    whole: Array  # (c, d) how far the bulk of the cell's rows lies from its centre, or from each other
    worst: Array  # (c, d) how far its mean, or its standard deviation, lies from the usual
    extent: Array  # (bags, d) the range of the bag's rows; 0 if they are few

    @staticmethod
    def of(look: Look) -> "Departures":
        cells, batch, prints, m = look.cells, look.batch, look.prints, look.cells.moments
        own = batch.at, look.owner, batch.regime, batch.weight, look.centre, cells.raw_mean, cells.raw_sd
        in_users_units = m.measured, m.mean, m.low, m.high, cells.unit
        return Departures(*_depart(*own, *in_users_units, prints.between_sd, prints.within_sd))

    def misfit(self, look: Look) -> Array:
        """(bags,) the mean departure, to which no one wild value adds much."""
        return look.per_bag(np.minimum(self.worst, 10).sum(axis=1)) / (
            look.size * max(self.worst.shape[1], 1)
        )


class Seen(NamedTuple):
    """What a watch learns from: some held-out bags, and a sample of their cells."""

    whole: Array  # per cell
    label: Array  # per cell
    worst: Array
    extent: Array
    misfit: Array
    signs: Array

    @staticmethod
    def of(look: Look, sums: Array, sampled: Array, label: Array) -> "Seen":
        found = Departures.of(look)
        per_bag = np.maximum.reduceat(found.worst, look.starts), found.extent, found.misfit(look)
        return Seen(found.whole[sampled], label[sampled], *per_bag, signs(look, sums, found))


def signs(look: Look, sums: Array, departures: Departures) -> Array:
    """(bags, 4) logs of: the distance from the nearest class in location, and in spread; the feature that
    departs most in one cell; and the feature that departs most over all the cells together.
    """
    cells, batch = look.cells, look.batch
    d, dof = max(batch.residual.shape[1], 1), look.per_bag(cells.dof[batch.at])
    gap = sums[GAP, 1].min(axis=1) / (look.size * d)
    spread = (sums[SPREAD, 1].min(axis=1) + 1) / (dof * d + 1)
    worst = np.maximum.reduceat(departures.worst.max(axis=1, initial=0), look.starts)
    scores = batch.residual * np.sqrt(batch.weight)[:, None] / look.prints.between_sd[batch.regime]
    drift = np.abs(look.per_bag(scores)).max(axis=1, initial=0) / look.size
    return np.log(np.column_stack([gap, spread, worst, drift]) + 0.01)


@dataclass(frozen=True)
class Watch:
    """Is read off training bags that were held out."""

    far: Array  # (d,) the limit of `Departures.whole`
    odd: Array  # (d,) the limit of `Departures.worst`
    narrow: Array  # (d,) a smaller `Departures.extent` is of other units, unless it is 0
    misfit: float  # the limit of `Departures.misfit`, for bags of unknown levels
    usual: Array  # (4,) the signs' medians
    span: Array  # (4,) from there to their 95th percentiles
    scores: Array  # ascending

    @staticmethod
    def fit(seen: Seen, variance: Array) -> "Watch":
        # A rare class that lies far off is no fault, so each class's typical cell is within the limits too.
        order = np.argsort(seen.label, kind="stable")
        starts = np.flatnonzero(np.diff(seen.label[order], prepend=-1))
        logs = (
            np.add.reduceat(np.log1p(seen.whole)[order], starts) / np.diff(starts, append=len(order))[:, None]
        )
        typical = np.expm1(logs.max(axis=0))
        far, odd = (
            np.maximum(MARGIN * np.maximum(_top(values), typical), LEAST_LIMIT)
            for values in (seen.whole, seen.worst)
        )
        # A feature that never varied has no part in a verdict, so it cannot spoil one.
        far = np.where(variance > 2 * FLOOR, far, np.inf)
        misfit = max(float(_top(seen.misfit[:, None])[0]), 1.5 * float(np.median(seen.misfit)), 1.0)
        usual, high = np.quantile(seen.signs, [0.5, 0.95], axis=0)
        watch = Watch(far, odd, _narrow(seen.extent), misfit, usual, high - usual + 0.05, np.zeros(0))
        return replace(watch, scores=np.sort(watch.score(seen.signs)))

    def departures(self, look: Look) -> Departures:
        """A feature whose range has collapsed departs in all the bag's cells, and past every limit."""
        found = Departures.of(look)
        if (collapsed := (found.extent > 0) & (found.extent < self.narrow)).any():
            for values, limit in (found.whole, self.far), (found.worst, self.odd):
                np.maximum(values, 2 * limit, out=values, where=collapsed[look.owner])
        return found

    def score(self, signs: Array) -> Array:
        """0 is a typical bag; at 1, one sign is as high as in a twentieth of the training bags."""
        return ((signs - self.usual) / self.span).max(axis=1)

    def p_value(self, score: Array) -> Array:
        at_least = len(self.scores) - np.searchsorted(self.scores, score - 1e-9)
        return (at_least + 1) / (len(self.scores) + 1)

    def flags(self, look: Look) -> tuple[Array, Array]:
        """(bags,) unusual: a cell is past its limit; and withheld: most rows are, in one feature.

        Less is enough where most rows have a new level, since nothing then says what to expect of them.
        """
        found, cells = self.departures(look), look.cells
        far, odd = found.whole > self.far, found.worst > self.odd
        unusual, withheld = np.zeros((2, len(look.size)), bool)
        if far.any() or odd.any():
            rows = cells.moments.measured[look.batch.at]
            unusual = np.logical_or.reduceat((far | odd).any(axis=1), look.starts)
            withheld = look.per_bag(np.where(far, rows, -rows)).max(axis=1) > 0
        if cells.level.min(initial=0) < 0:
            strange = (
                look.per_bag(np.where(cells.level.min(axis=0) < 0, cells.n, -cells.n)[look.batch.at]) > 0
            )
            withheld |= strange & (found.misfit(look) > self.misfit)
        return unusual, withheld


def _narrow(extent: Array) -> Array:
    """As far below the narrowest bags as they are below the median one, in ratio.

    Among many features one is narrow by chance, so it is also below the narrowest of any feature.
    """
    median = np.array([np.median(own[own > 0]) if own.any() else 0.0 for own in extent.T])
    ratio = np.divide(extent, median, out=np.ones(extent.shape), where=extent > 0)
    own, of_any = -_top(-ratio), -_top(-ratio.min(axis=1, keepdims=True, initial=1))
    return np.minimum(median * np.minimum(own**2, of_any) / 2, NARROWEST)


def _top(values: Array) -> Array:
    """Per column, the 99.8th percentile, and never the highest value, which may be wild."""
    at = max(len(values) - 2 - len(values) // 500, 0)
    return np.partition(np.ascontiguousarray(values.T), at, axis=1)[:, at]


@njit(cache=True, nogil=True, error_model="numpy")
def _depart(
    at: Array,
    owner: Array,
    regime: Array,
    weight: Array,
    centre: Array,
    mean: Array,
    sd: Array,
    measured: Array,
    middle: Array,
    low: Array,
    high: Array,
    unit: Array,
    between_sd: Array,
    within_sd: Array,
) -> tuple[Array, Array, Array]:
    d = centre.shape[1]
    whole, worst, extent = np.zeros(centre.shape), np.zeros(centre.shape), np.zeros((owner[-1] + 1, d))
    rows, lowest, highest = np.zeros(d), np.full(d, np.inf), np.full(d, -np.inf)
    for row in range(len(at)):
        c, r, trust = at[row], regime[row], np.sqrt(weight[row])
        for j in range(d):
            gap = abs(mean[c, j] - centre[row, j])
            if gap == gap:
                # One wild row moves the mean by less than the standard deviation, so it leaves this at 0.
                bulk = gap - sd[c, j] if sd[c, j] < gap else 0.0
                whole[row, j] = min(bulk * min(trust, 1.0) / between_sd[r, j], 1e100)
                wide = 2 * (sd[c, j] / within_sd[r, j] - 1) if sd[c, j] < np.inf else np.inf
                worst[row, j] = min(max(gap * trust / between_sd[r, j], wide), 1e100)
                if wide > LEAST_LIMIT:
                    above, below = (high[c, j] - middle[c, j]) / unit[j], (middle[c, j] - low[c, j]) / unit[j]
                    # The mean of (high - x)(x - low) over the range, which sentinels at one end leave small.
                    inner = (above * below - sd[c, j] ** 2) / (above + below) - 1e-12 * (above + below)
                    if inner > 0:
                        whole[row, j] = max(whole[row, j], inner / max(within_sd[r, j], between_sd[r, j]))
                rows[j] += measured[c, j]
                lowest[j], highest[j] = min(lowest[j], low[c, j]), max(highest[j], high[c, j])
        if row + 1 == len(at) or owner[row + 1] != owner[row]:
            for j in range(d):
                reach = (highest[j] - lowest[j]) / unit[j]
                if rows[j] >= RANGE_ROWS and highest[j] - lowest[j] > ROUNDING * abs(highest[j]):
                    usual = within_sd[0, j] if within_sd[0, j] ** 2 > 3 * FLOOR else between_sd[0, j]
                    extent[owner[row], j] = min(reach / usual, 1e100)
                rows[j], lowest[j], highest[j] = 0.0, np.inf, -np.inf
    return whole, worst, extent
