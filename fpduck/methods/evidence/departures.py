"""How far each cell and bag lies from what its conditions lead one to expect. Nothing is capped here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from fpduck.core.arrays import Array, frozen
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
    sides: Array  # (bags, d, 2) the same, among the cells that lie below their centres, and above
    misfit: Array  # (bags,) their mean, to which no one wild value adds much


@dataclass(frozen=True)
class Departures:
    """(cells, d), in standard deviations of the regime."""

    of_mean: Array  # signed
    worst: Array  # of its mean, or of its standard deviation
    bulk: Array  # how far most of its rows lie from its centre, or from each other
    bags: BagDepartures

    @staticmethod
    def of(residuals: Residuals) -> "Departures":
        raw, batch, prints, at = residuals.bags.raw, residuals.batch, residuals.model.prints, residuals.at
        count, d = len(residuals.starts), raw.mean.shape[1]
        cells, bags = np.zeros((3, len(at), d)), np.zeros((9, count, d))
        own = at, residuals.owner, batch.regime, batch.weight, residuals.centre
        _depart(
            *own,
            raw.measured,
            raw.mean,
            raw.sd,
            raw.low,
            raw.high,
            frozen(prints.between_sd),
            prints.within_sd,
            cells,
            bags,
        )
        weighted, below, misfit, measured, total, squares, low, high, above = bags
        weight, enough = residuals.per_bag(batch.weight), measured >= FEWEST_ROWS
        sd = np.sqrt(np.maximum(squares - total**2 / measured, 0) / (measured - 1))
        whole = BagDepartures(
            rows=residuals.per_bag(raw.n[at]),
            noise=1 / weight,
            offset=weighted / weight[:, None],
            sd=np.where(enough, sd * (high > low), np.nan),
            extent=np.where(enough, high - low, 0),
            worst=np.maximum(below, above),
            sides=np.stack([below, above], axis=2),
            misfit=misfit.sum(axis=1) / (residuals.cell_counts * max(d, 1)),
        )
        return Departures(cells[0], cells[1], cells[2], whole)


@njit(cache=True, nogil=True, error_model="numpy")
def _depart(
    at: Array,
    owner: Array,
    regime: Array,
    weight: Array,
    centre: Array,
    measured: Array,
    mean: Array,
    sd: Array,
    low: Array,
    high: Array,
    between_sd: Array,
    within_sd: Array,
    cells: Array,
    bags: Array,
) -> None:
    """Fills in the cells' `Departures`, and the sums and extremes behind their bags'."""
    for row in range(len(at)):
        c, b, trust = at[row], owner[row], np.sqrt(weight[row])
        for j in range(centre.shape[1]):
            rows = measured[c, j]
            if rows == 0:
                continue
            residual, between, within = (
                mean[c, j] - centre[row, j],
                between_sd[regime[row], j],
                within_sd[regime[row], j],
            )
            of_mean, wide = residual * trust / between, 2 * (sd[c, j] / within - 1)
            worst = min(max(abs(of_mean), wide), LARGEST)
            # One wild row moves the mean by less than the sd, so it leaves this at 0 or below.
            bulk = (abs(residual) - sd[c, j]) * min(trust, 1.0) / between
            if wide > VERY_WIDE:
                above, below = high[c, j] - mean[c, j], mean[c, j] - low[c, j]
                # The mean of (high - x)(x - low) over the range, which sentinels at one end leave small.
                inner = (above * below - sd[c, j] * sd[c, j]) / (above + below) - 1e-12 * (above + below)
                bulk = max(bulk, inner / max(within, between))
            cells[0, row, j], cells[1, row, j], cells[2, row, j] = of_mean, worst, bulk
            is_first = bags[3, b, j] == 0
            bags[0, b, j] += weight[row] * residual
            side = 1 if residual < 0 else 8
            bags[side, b, j] = max(bags[side, b, j], worst)
            bags[2, b, j] += min(worst, 10.0)
            bags[3, b, j] += rows
            bags[4, b, j] += rows * residual
            bags[5, b, j] += rows * (residual * residual + sd[c, j] * sd[c, j])
            bags[6, b, j] = low[c, j] if is_first else min(bags[6, b, j], low[c, j])
            bags[7, b, j] = high[c, j] if is_first else max(bags[7, b, j], high[c, j])


def class_distances(residuals: Residuals, sums: Array) -> Array:
    """(bags, 2) the cells' mean squared distance from the nearest class, in location and in scatter."""
    d, dof = max(residuals.centre.shape[1], 1), residuals.per_bag(residuals.batch.dof)
    location = sums[GAP, 1].min(axis=1) / (residuals.cell_counts * d)
    return np.column_stack([location, (sums[SPREAD, 1].min(axis=1) + 1) / (dof * d + 1)])


def watched_trends(sequences: Sequences) -> Array:
    """(bags, WATCHED_TRENDS x d) of the residuals."""
    enough = sequences.trends.points >= FEWEST_POINTS
    return np.hstack([np.where(enough, summary.of(sequences.trends), np.nan) for summary in WATCHED_TRENDS])
