"""From cells to what can be compared like for like: scaled, capped, and less their conditions' effects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.capping import Caps, nearly_highest
from fpduck.features.conditions import ConditionEffects
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.scaling import FAR, StandardCells

RESIDUAL_CAP = 8.0001  # standard deviations; the last digit keeps counts from landing exactly on it
TRIMMING_GAIN = 0.9501  # of the mean absolute residual: what trimming must get it down to
SURVEY_CELLS = 20_000  # enough to read quantiles off


class Adjusted(NamedTuple):
    """Some whole bags."""

    raw: StandardCells
    cells: StandardCells  # capped
    centre: Array  # (c, d) the mean that each cell's levels lead one to expect
    location: Array  # (c, d) the cell's mean, trimmed where tails are heavy


@dataclass(frozen=True)
class Adjuster:
    effects: ConditionEffects
    caps: Caps
    trimmed: Array  # (d,) bool: its tails are so heavy that a cell's mean leaves out its two extreme rows
    residual_range: Array  # (2, d) a cell's mean that lies further from its centre counts as lying there

    @staticmethod
    def fit(hierarchy: FactorHierarchy, raw: StandardCells, at: Array) -> tuple["Adjuster", Array]:
        """From the cells `at`, in a random order. Also gives the (c, d) means with NaN for wild ones."""
        few, every, at = at[:SURVEY_CELLS], np.arange(len(raw.n)), np.sort(at)
        tame = np.where(np.abs(raw.mean) + raw.sd <= FAR, raw.mean, np.nan)
        effects = ConditionEffects.fit(hierarchy, raw, tame, at)
        centre = effects.of(raw, every)
        # A value can be wild for its conditions though not for the whole table.
        distance = np.abs(tame - centre)
        wild = distance > RESIDUAL_CAP * _robust_sd(distance[few], effects.variance)
        tame[wild] = np.nan
        trimmed = _heavy_tailed(raw, few, tame[few] - centre[few])
        if wild.any() or trimmed.any():
            tame[:, trimmed] += _trimming(raw, every)[:, trimmed]
            effects = ConditionEffects.fit(hierarchy, raw, tame, at)
            centre = effects.of(raw, every)
        residual, limit = raw.mean[few] - centre[few], RESIDUAL_CAP * np.sqrt(effects.variance)
        # Two standard deviations at least, or a small table's range would flatten ordinary cells.
        low, high = (np.clip(nearly_highest(side), limit / 4, limit) for side in (-residual, residual))
        return Adjuster(effects, Caps.fit(raw, few, centre[few]), trimmed, np.array([-low, high])), tame

    def of(self, raw: StandardCells) -> Adjusted:
        every = np.arange(len(raw.n))
        centre = self.effects.of(raw, every)
        cells = self.caps.apply(raw, centre)
        location = cells.mean + _trimming(cells, every) * self.trimmed if self.trimmed.any() else cells.mean
        return Adjusted(raw, cells, centre, location)


def _robust_sd(distance: Array, variance: Array) -> Array:
    """(d,) from the 90th percentile, and not far below the plain one, for features that are mostly still."""
    ordered = np.sort(distance.T, axis=1)
    known = np.count_nonzero(ordered == ordered, axis=1)
    return np.fmax(ordered[np.arange(len(known)), (known - 1) * 9 // 10] / 1.645, np.sqrt(variance) / 4)


def _trimming(cells: StandardCells, at: Array) -> Array:
    """(len(at), d) how far each mean moves without the cell's lowest and highest row."""
    rows, mean = cells.measured[at], cells.mean[at]
    return np.where(rows > 2, (mean - cells.low[at] + (mean - cells.high[at])) / np.maximum(rows - 2, 1), 0)


def _heavy_tailed(cells: StandardCells, at: Array, residual: Array) -> Array:
    """(d,) bool: the features whose cells lie clearly closer to their centres once they are trimmed."""
    plain, trimmed = (np.nansum(np.abs(gap), axis=0) for gap in (residual, residual + _trimming(cells, at)))
    # Where a feature often stands still, as a count of faults does, its extremes are all that it has to say.
    several = cells.measured[at] > 2
    still = (several & (cells.low[at] == cells.high[at])).sum(axis=0)
    return (trimmed < TRIMMING_GAIN * plain) & (20 * still < several.sum(axis=0))
