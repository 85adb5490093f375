"""A numeric target in standard units, and back."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.learners.outcome import Outcome

BANDS, BAND_ROWS = 5, 12  # bands of similar values stand in for classes, where each has rows enough
CROWDED = 0.15  # an end is a bound where a tenth of the values lie within this share of the range from it
EXTRAPOLATION = 0.5  # of the range: how far past an end that is no bound a prediction may go
GRAIN = 2.0**-24  # standard values are rounded to this, so that the target's unit leaves no trace in them


@dataclass(frozen=True)
class TargetScale:
    origin: float
    unit: float
    low: float  # of a prediction, in standard units: the end itself where values crowd there, as at a cap
    high: float
    extremes: Array  # (2,) those two in the user's units
    band_mean: Array  # (bands,) in standard units, about their own mean

    @staticmethod
    def fit(target: Array) -> tuple["TargetScale", Outcome]:
        """A value over twice as far out as nearly all the others counts as the furthest of those."""
        ordered, outer = np.sort(target), (1 + len(target) // 1000) * (len(target) > 10)
        middle, low, high = np.median(ordered), ordered[outer], ordered[-1 - outer]
        reach = np.array([middle - low, high - middle]) + (high - low) / 4
        tame = (
            np.select([target < low - reach[0], target > high + reach[1]], [low, high], target)
            if high > low
            else target
        )
        origin, unit = float(middle + (tame - middle).mean()), float((tame - middle).std()) or 1.0
        value = np.rint((tame - origin) / unit / GRAIN) * GRAIN
        bands = int(np.clip(len(value) // BAND_ROWS, 2, BANDS))
        edges = np.quantile(value, np.arange(1, bands) / bands, method="lower")
        edges = edges if edges[0] < value.max() else np.nextafter(edges, -np.inf)
        label = np.unique(np.searchsorted(edges, value), return_inverse=True)[1]
        band_mean = np.bincount(label, value) / np.bincount(label)
        least, near_low, near_high, most = np.quantile(value, [0, 0.1, 0.9, 1])
        room, beyond = CROWDED * (near_high - near_low), EXTRAPOLATION * (most - least)
        tails = (
            near_low - least > room and not _is_abrupt(value),
            most - near_high > room and not _is_abrupt(-value),
        )
        margin = beyond * np.array([-1.0, 1.0]) * tails
        low, high = margin + np.array([least, most])
        extremes = margin * unit + np.array([tame.min(), tame.max()])
        scale = TargetScale(origin, unit, low, high, extremes, band_mean - band_mean.mean())
        return scale, Outcome(label, len(band_mean), value)

    def bounded(self, value: Array) -> Array:
        return np.clip(value, self.low, self.high)

    def in_users_units(self, value: Array) -> Array:
        """A bound comes back as it was given, whatever the rounding."""
        return np.select(
            [value <= self.low, value >= self.high], self.extremes, self.origin + self.unit * value
        )


def _is_abrupt(value: Array) -> bool:
    """Whether the values stay as dense right up to their lowest, as days left do; a tail would thin out."""
    ordered, few = np.sort(value), max(len(value) // 100, 5)
    return len(value) > 3 * few and bool(ordered[few] - ordered[0] <= ordered[3 * few] - ordered[few])
