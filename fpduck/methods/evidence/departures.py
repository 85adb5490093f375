"""How far each cell and bag lies from what its conditions lead one to expect. Nothing is capped here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.pooled import Pooled, pool
from fpduck.features.scaling import LARGEST
from fpduck.features.sequences import Sequences
from fpduck.features.trends import TRENDS
from fpduck.methods.evidence.kernels import GAP, SPREAD
from fpduck.methods.evidence.residuals import Residuals

FEWEST_ROWS = 4  # fewer are often close together by chance
FEWEST_POINTS = 6  # fewer show any trend by chance
VERY_WIDE = 15.0  # a cell that departs this far in spread is looked at for a change of units
DISTANCES = np.array([[False, True], [False, False], [False, True]])  # the terms behind `class_distances`
WATCHED_TRENDS = [s for s in TRENDS if s.name in ("slope", "autocorrelation", "largest_rise", "largest_fall")]


class BagDepartures(NamedTuple):
    """Each is (bags, d) unless it says otherwise."""

    rows: Array  # (bags,)
    noise: Array  # (bags,) the variance of `offset`, as a multiple of a usual cell's
    offset: Array  # the mean residual
    sd: Array  # of the rows' residuals; 0 for a stuck sensor, and NaN where they are few
    extent: Array  # the range of the rows; 0 where they are few
    worst: Array  # the largest of the cells' `Departures.worst`
    misfit: Array  # (bags,) their mean, to which no one wild value adds much


@dataclass(frozen=True)
class Departures:
    """(cells, d), in standard deviations of the regime."""

    of_mean: Array
    worst: Array  # of its mean, or of its standard deviation
    bulk: Array  # how far most of its rows lie from its centre, or from each other
    bags: BagDepartures

    @staticmethod
    def of(residuals: Residuals) -> "Departures":
        raw, batch, prints, starts = (
            residuals.bags.raw,
            residuals.batch,
            residuals.model.prints,
            residuals.starts,
        )
        measured, mean, sd, low, high = (
            a if len(a) == len(residuals.at) else a.take(residuals.at, axis=0)
            for a in (raw.measured, raw.mean, raw.sd, raw.low, raw.high)
        )
        between, within = (a.take(batch.regime, axis=0) for a in (prints.between_sd, prints.within_sd))
        residual, trust = np.where(measured > 0, mean - residuals.centre, 0), np.sqrt(batch.weight)[:, None]
        gap, wide = np.abs(residual), 2 * (sd / within - 1)
        of_mean = gap * trust / between
        worst = np.minimum(np.maximum(of_mean, wide), LARGEST)
        # One wild row moves the mean by less than the standard deviation, so it leaves this at 0 or below.
        bulk = (gap - sd) * np.minimum(trust, 1) / between
        if (spread := wide > VERY_WIDE).any():
            above, below = (high - mean)[spread], (mean - low)[spread]
            # The mean of (high - x)(x - low) over the range, which sentinels at one end leave small.
            inner = (above * below - sd[spread] ** 2) / (above + below) - 1e-12 * (above + below)
            bulk[spread] = np.fmax(bulk[spread], inner / np.maximum(within, between)[spread])
        pooled = pool(
            residuals.owner,
            len(starts),
            Pooled(raw.n[residuals.at], measured, residual, measured * sd**2, low, high),
        )
        weight, enough = residuals.per_bag(batch.weight), pooled.measured >= FEWEST_ROWS
        sd = np.sqrt(pooled.squares / np.maximum(pooled.measured - 1, 1))
        bags = BagDepartures(
            rows=residuals.per_bag(raw.n[residuals.at]),
            noise=1 / weight,
            offset=residuals.per_bag(residual * batch.weight[:, None]) / weight[:, None],
            sd=np.where(enough, sd * (pooled.high > pooled.low), np.nan),
            extent=np.where(enough, pooled.high - pooled.low, 0),
            worst=np.maximum.reduceat(worst, starts),
            misfit=residuals.per_bag(np.minimum(worst, 10) @ np.ones(worst.shape[1]))
            / (residuals.cell_counts * max(worst.shape[1], 1)),
        )
        return Departures(of_mean, worst, bulk, bags)


def class_distances(residuals: Residuals, sums: Array) -> Array:
    """(bags, 2) the cells' mean squared distance from the nearest class, in location and in scatter."""
    d, dof = max(residuals.centre.shape[1], 1), residuals.per_bag(residuals.batch.dof)
    location = sums[GAP, 1].min(axis=1) / (residuals.cell_counts * d)
    return np.column_stack([location, (sums[SPREAD, 1].min(axis=1) + 1) / (dof * d + 1)])


def watched_trends(sequences: Sequences) -> Array:
    """(bags, WATCHED_TRENDS x d) of the residuals."""
    enough = sequences.trends.points >= FEWEST_POINTS
    return np.hstack([np.where(enough, summary.of(sequences.trends), np.nan) for summary in WATCHED_TRENDS])
