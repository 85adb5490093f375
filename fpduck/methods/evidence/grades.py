"""Each column of the profile as two bytes: its rank among the training bags, and its standard score.

What the learners see is then bounded, whatever the units, and untouched by rounding in the cells.
"""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np
from numba import njit

from fpduck.core.arrays import Array

KNOTS = 127
MIDDLE = 128  # the byte of the median, and of the mean
PER_SD = 32.0
CONSTANT = 1e-7  # a column with a smaller range, in standard units, holds only rounding
TIE = 1e-5  # of a column's standard deviation: closer values are equal


@dataclass(frozen=True)
class Grades:
    column: Array  # (p,) the profile's columns that vary
    knots: Array  # (p, KNOTS) quantiles
    mean: Array  # (p,) without the pull of the outer hundredths
    sd: Array  # (p,)
    missing: Array  # (p,) the rank of NaN: 0 if training had any, or else the middle

    @staticmethod
    def fit(profile: Array) -> "Grades":
        ordered = profile.T.copy()
        ordered[~np.isfinite(ordered)] = np.nan
        ordered.sort(axis=1)
        known = np.count_nonzero(ordered == ordered, axis=1)
        highest = ordered[np.arange(len(known)), known - 1]
        column = np.flatnonzero(highest - ordered[:, 0] > CONSTANT)
        ordered, known = ordered[column], known[column]
        rows, outer = np.arange(len(column)), (known + 89) // 100
        low, high = ordered[rows, outer], ordered[rows, known - 1 - outer]
        flat = high - low <= CONSTANT
        low, high = np.where(flat, ordered[:, 0], low), np.where(flat, highest[column], high)
        clipped = np.clip(ordered, low[:, None], high[:, None])
        places = (2 * np.arange(KNOTS) + 1) * known[:, None] // (2 * KNOTS)
        missing = np.where(known < len(profile), 0, MIDDLE)
        knots = np.take_along_axis(ordered, places, axis=1)
        with np.errstate(over="ignore"):
            return Grades(column, knots, np.nanmean(clipped, axis=1), np.nanstd(clipped, axis=1), missing)

    def of(self, profile: Array) -> Array:
        """(2, p, bags) the ranks, and then the standard scores."""
        return _grade(profile, self.column, self.knots, self.mean, self.sd, self.missing)


def as_numbers(grades: Array, way: int, columns: int, kind: type = np.float64) -> Array:
    """(bags, columns) normal scores of the ranks (way 0), or the standard scores (1); 0 where missing."""
    return _numbers()[way].astype(kind).take(np.ascontiguousarray(grades[way, :columns].T))


@cache
def _numbers() -> Array:
    normal = [0.0, *(NormalDist().inv_cdf(rank / 256) for rank in range(1, 256))]
    return np.array([normal, (np.arange(256) - MIDDLE) / PER_SD])


@njit(cache=True, nogil=True, error_model="numpy")
def _grade(profile: Array, column: Array, knots: Array, mean: Array, sd: Array, missing: Array) -> Array:
    p, bags = len(column), len(profile)
    grades = np.zeros((2, p, bags), np.uint8)
    for block in range(0, bags, 128):  # whose rows stay in the cache
        for j in range(p):
            tie, per_unit = TIE * sd[j], PER_SD / sd[j]
            for b in range(block, min(block + 128, bags)):
                value = profile[b, column[j]]
                below = up_to = np.uint64(0)
                for step in (64, 32, 16, 8, 4, 2, 1):
                    below += np.uint64(step * (knots[j, below + np.uint64(step - 1)] < value - tie))
                    up_to += np.uint64(step * (knots[j, up_to + np.uint64(step - 1)] <= value + tie))
                # Not 0.5, which whole numbers would land on exactly.
                score = min(max((value - mean[j]) * per_unit + MIDDLE + 0.4871, 0.0), 255.0)
                grades[0, j, b] = np.int64(below + up_to) + 1 if value == value else missing[j]
                grades[1, j, b] = int(score) if value == value else MIDDLE
    return grades
