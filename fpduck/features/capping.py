"""Extreme readings are winsorised: their influence is capped, and their direction is kept."""

from dataclasses import dataclass, replace

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.scaling import StandardCells

ROOM = 1.5  # rows may lie this much further out than those of nearly all training cells
LEAST_CAP = 1e-3  # standard units: a feature that never varied can still show a direction


def nearly_highest(values: Array) -> Array:
    """Per column, the 99.9th percentile, and never the highest value, which may be wild. NaN counts as 0."""
    at = max(len(values) - 2 - len(values) // 1000, 0)
    return np.partition(np.ascontiguousarray(np.fmax(values, 0).T), at, axis=1)[:, at]


@dataclass(frozen=True)
class Caps:
    """Each is (d,), in standard units. They follow the training cells, so a heavy tail gets wide ones."""

    below: Array  # how far a row may lie from what its conditions lead one to expect
    above: Array
    widest_sd: Array  # of a cell
    usual_sd: Array

    @staticmethod
    def fit(cells: StandardCells, at: Array, centre: Array) -> "Caps":
        below, above, sd = (
            nearly_highest(a) for a in (centre - cells.low[at], cells.high[at] - centre, cells.sd[at])
        )
        # A one-sided feature, such as a count, may still depart the other way as far as it usually varies.
        least = np.maximum(sd, LEAST_CAP)
        usual = np.minimum(cells.sd[at], sd).mean(axis=0)
        return Caps(ROOM * np.maximum(below, least), ROOM * np.maximum(above, least), sd, usual)

    def apply(self, cells: StandardCells, centre: Array) -> StandardCells:
        # Whole rows of limits, since numpy is slow to repeat a short one along many cells.
        below, above, widest = (
            np.tile(a, (len(centre), 1)) for a in (self.below, self.above, self.widest_sd)
        )
        is_wild = (cells.low < centre - below) | (cells.high > centre + above) | (cells.sd > widest)
        if not len((wild := np.divmod(np.flatnonzero(is_wild), max(centre.shape[1], 1)))[0]):
            return cells
        floor, ceiling, usual = centre[wild] - below[wild], centre[wild] + above[wild], self.usual_sd[wild[1]]
        mean, sd = _lowered(
            cells.mean[wild], cells.sd[wild], cells.low[wild], cells.high[wild], ceiling, usual
        )
        low, high = np.minimum(cells.low[wild], ceiling), np.minimum(cells.high[wild], ceiling)
        mean, sd = _lowered(-mean, sd, -high, -low, -floor, usual)
        sd = np.minimum(sd, self.widest_sd[wild[1]])
        gain = cells.gain[wild] * np.where(sd < cells.sd[wild], sd / np.maximum(cells.sd[wild], 1e-300), 1)
        capped = {
            "mean": -mean,
            "sd": sd,
            "low": np.maximum(low, floor),
            "high": np.maximum(high, floor),
            "gain": gain,
        }
        whole: dict = {name: getattr(cells, name).copy() for name in capped}
        for name, values in capped.items():
            whole[name][wild] = values
        return replace(cells, **whole)


def _lowered(
    mean: Array, sd: Array, low: Array, high: Array, ceiling: Array, usual: Array
) -> tuple[Array, Array]:
    """The mean and sd of cells once their rows are brought down to the ceiling.

    The rows are gone, so a cell is taken for the two values that have its mean, variance and highest row.
    For a glitch, or a sentinel in several rows, that is nearly exact.
    """
    gap = np.maximum(high - mean, 1e-300)
    share = np.square(sd / np.hypot(sd, gap))  # of the rows, at the higher value
    rest = np.minimum(np.maximum(mean - sd * (sd / gap) - 1e-14 * np.abs(mean), low), ceiling)
    spread = np.hypot(np.sqrt(share * (1 - share)) * (ceiling - rest), usual)
    over = high > ceiling
    return np.where(over, rest + share * (ceiling - rest), mean), np.where(over, np.minimum(sd, spread), sd)
