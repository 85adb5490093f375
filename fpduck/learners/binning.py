"""Columns as ranks and as standard scores.

What a learner then sees is bounded, free of units, and untouched by rounding in the columns.
"""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np
from numba import njit

from fpduck.core.arrays import Array, frozen

KNOTS = 127  # so that a rank, with ties halved, fits a byte
MIDDLE = 128  # the byte of the median, and of the mean
BYTES_PER_SD = 32  # a byte then spans four standard deviations each way
STEPS_PER_SD = 1024  # of the finer scores, for learners that draw lines through them
WIDEST = 4 * STEPS_PER_SD - 1
CONSTANT = 1e-7  # a column in standard units with a smaller range holds only rounding
TIE = 1e-5  # of a column's standard deviation: closer values are equal


@dataclass(frozen=True)
class Binned:
    """Each is (columns, rows)."""

    rank: Array  # uint8
    step: Array  # int16 standard scores, in STEPS_PER_SD

    def __getitem__(self, rows: Array) -> "Binned":
        return Binned(self.rank.take(rows, axis=1), self.step.take(rows, axis=1))

    def score_bytes(self, columns: Array) -> Array:
        return (self.step[columns] // (STEPS_PER_SD // BYTES_PER_SD) + MIDDLE).astype(np.uint8)

    def standard_scores(self, columns: Array, kind: type = np.float64) -> Array:
        """(rows, columns), 0 where missing."""
        return np.multiply(np.ascontiguousarray(self.step[columns].T), kind(1 / STEPS_PER_SD), dtype=kind)

    def normal_scores(self, columns: Array, kind: type = np.float64) -> Array:
        """(rows, columns) the ranks as quantiles of a normal distribution, 0 where missing."""
        return _normal_quantiles().astype(kind).take(np.ascontiguousarray(self.rank[columns].T))


@cache
def _normal_quantiles() -> Array:
    return np.array([0.0, *(NormalDist().inv_cdf(rank / 256) for rank in range(1, 256))])


@dataclass(frozen=True)
class QuantileBinner:
    column: Array  # (p,) those that vary
    knots: Array  # (p, KNOTS) quantiles
    mean: Array  # (p,) without the pull of the outer hundredths
    sd: Array  # (p,)
    lowest: Array  # (p,) a value further out than all of training counts as the furthest there
    highest: Array  # (p,)
    missing: Array  # (p,) the rank of NaN: 0 if training had any, or else the middle

    @staticmethod
    def fit(x: Array) -> "QuantileBinner":
        """`x` is (columns, rows), with NaN for what is missing."""
        ordered = np.sort(x, axis=1)
        known = x.shape[1] - np.isnan(ordered).sum(axis=1)
        lowest, highest = ordered[:, 0], ordered[np.arange(len(known)), known - 1]
        column = np.flatnonzero(highest - lowest > CONSTANT)
        ordered, known, lowest, highest = (values[column] for values in (ordered, known, lowest, highest))
        each, outer = np.arange(len(column)), (known + 89) // 100  # a hundredth, and one from 11 rows up
        low, high = ordered[each, outer], ordered[each, known - 1 - outer]
        flat = high - low <= CONSTANT
        knots = _knots(ordered, known[:, None])
        np.clip(
            ordered, np.where(flat, lowest, low)[:, None], np.where(flat, highest, high)[:, None], ordered
        )
        absent = np.isnan(ordered)
        ordered[absent] = 0
        mean = ordered.sum(axis=1) / known
        ordered -= mean[:, None]
        ordered[absent] = 0
        sd = np.sqrt(np.einsum("pn,pn->p", ordered, ordered) / known)
        return QuantileBinner(
            column, knots, mean, sd, lowest, highest, np.where(known < x.shape[1], 0, MIDDLE)
        )

    def of(self, x: Array) -> Binned:
        shape, x = (len(self.column), x.shape[1]), x[self.column]
        rank, step = np.zeros(shape, np.uint8), np.empty(shape, np.int16)
        missing = frozen(self.missing, np.int64)
        scales = frozen(np.array([self.mean, self.sd, self.lowest, self.highest]))
        _bin(frozen(x), frozen(self.knots), scales, missing, rank, step)
        return Binned(rank, step)


def _knots(ordered: Array, known: Array) -> Array:
    """Quantiles, as if no value filled over two thirds of a column. A counter's tail then has knots too."""
    median = np.take_along_axis(ordered, known // 2, axis=1)
    start, stop = ((ordered < median + gap).sum(axis=1, keepdims=True) for gap in (-CONSTANT, CONSTANT))
    kept = np.minimum(stop - start, np.maximum(2 * (known - stop + start), 1))
    skipped = stop - start - kept
    places = (2 * np.arange(KNOTS) + 1) * (known - skipped) // (2 * KNOTS)
    return np.take_along_axis(ordered, places + skipped * (places >= start + kept), axis=1)


@njit(cache=True, nogil=True, error_model="numpy")
def _bin(x: Array, knots: Array, scales: Array, missing: Array, rank: Array, step: Array) -> None:
    for j in range(len(x)):
        values, mean, sd, lowest, highest = x[j], scales[0, j], scales[1, j], scales[2, j], scales[3, j]
        for b in range(len(values)):
            # Not 0.5, on which whole numbers would land exactly.
            score = (min(max(values[b], lowest), highest) - mean) * (STEPS_PER_SD / sd) + 0.4871
            step[j, b] = np.int16(np.floor(min(max(score, -WIDEST), WIDEST))) if values[b] == values[b] else 0
        for b in range(len(values)):
            value, below, up_to = min(max(values[b], lowest), highest), np.uint64(0), np.uint64(0)
            for leap in (64, 32, 16, 8, 4, 2, 1):  # a binary search with no branch to mispredict
                below += np.uint64(leap * (knots[j, below + np.uint64(leap - 1)] < value - TIE * sd))
                up_to += np.uint64(leap * (knots[j, up_to + np.uint64(leap - 1)] <= value + TIE * sd))
            rank[j, b] = np.int64(below + up_to) + 1 if values[b] == values[b] else missing[j]
