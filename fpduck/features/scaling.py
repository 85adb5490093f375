"""Cells in standard units, so that nothing downstream depends on a feature's unit, or on a level's."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from fpduck.cells.data import Data
from fpduck.cells.moments import Moments
from fpduck.core.arrays import Array, frozen
from fpduck.features.hierarchy import FactorHierarchy

LEAST_UNIT = 1e-140  # so that one over its square is finite
LARGEST = 1e100  # standard units, so that squares are finite
ROUNDING = 1e-13  # of a feature's size: smaller differences are the arithmetic's
# A feature gets a scale per level where one scale would crush some level's variation: the levels' spreads
# differ by more than SPREAD_RATIO, or the levels lie further apart than LEVEL_DISTANCE times their spreads.
SPREAD_RATIO, LEVEL_DISTANCE = 5.0, 1000.0
FAR = 10.00001  # units; further cells are wild. Not a whole number, with which counts would tie
LEVEL_CELLS = 5  # fewer do not show a level's spread
SURVEY_CELLS = 3000  # enough to see whether the levels differ in scale


@dataclass(frozen=True)
class StandardCells:
    """The cells of some whole bags. Statistics are (c, d), and NaN where a feature was not measured."""

    place: Array  # (c,) in the data
    bag: Array  # (c,) numbered from 0
    level: Array  # (f, c) see `FactorHierarchy.locate`
    node: Array  # (f + 1, c)
    n: Array  # (c,)
    measured: Array
    mean: Array
    sd: Array  # about the mean, dividing by the count
    low: Array
    high: Array
    scatter: Array  # of all the data's cells, in the user's units: too large to copy
    gain: Array  # (c, d) what scales that scatter to `sd`; 0 where not measured
    origin: Array  # (c, d), or (1, d) where all cells share it
    unit: Array

    @property
    def bags(self) -> int:
        return int(self.bag[-1]) + 1

    def rows_per_bag(self) -> Array:
        return np.bincount(self.bag, self.n)


@dataclass(frozen=True)
class Scaler:
    by: Array  # (d,) the step of the hierarchy whose levels each have their own scale, or -1
    origin: Array  # (levels + 1, d), or (1, d) if no feature needs that. The last row is for all levels
    unit: Array

    @staticmethod
    def fit(hierarchy: FactorHierarchy, data: Data, place: Array) -> "Scaler":
        """From the cells at `place`, which come in a random order."""
        assert data.moments is not None
        zero = np.zeros((1, data.moments.mean.shape[1]))
        mean, sd = (
            np.ascontiguousarray(a.T) for a in _standardised(data.moments, place, zero, zero + 1)[1:3]
        )
        origin, unit, _ = _scales(mean, sd, np.zeros(len(place), np.int64), 1)
        unit = np.where(unit > 0, unit, np.where(origin != 0, np.abs(origin), 1.0)).clip(LEAST_UNIT)
        level, few = hierarchy.locate(data.codes[place])[0], slice(SURVEY_CELLS)
        need = [_need(mean[:, few], sd[:, few], codes[few], origin, unit) for codes in level]
        by = np.argmax([np.ones(len(mean)), *need], axis=0) - 1
        if (by >= 0).any():
            origin, unit = (np.repeat(a, hierarchy.levels + 1, axis=0) for a in (origin, unit))
        for step in np.unique(by[by >= 0]):
            j = by == step
            own_origin, own_unit, count = _scales(mean[j], sd[j], level[step], len(origin))
            origin[:, j] = np.where(count > 0, own_origin, origin[:, j])
            unit[:, j] = np.where(own_unit > 0, own_unit.clip(LEAST_UNIT), unit[:, j])
        return Scaler(by, origin, unit)

    def cells(self, hierarchy: FactorHierarchy, data: Data, place: Array) -> StandardCells:
        """`place` ascends."""
        assert data.moments is not None
        m, (level, node) = data.moments, hierarchy.locate(data.codes.take(place, axis=0))
        origin, unit = self.origin, self.unit
        if len(origin) > 1:
            row = np.where(self.by >= 0, level[self.by].T, -1)
            origin, unit = (np.take_along_axis(a, row, axis=0) for a in (origin, unit))
        measured, mean, sd, low, high, gain = _standardised(m, place, origin, unit)
        return StandardCells(
            place=place,
            bag=np.cumsum(np.diff(data.bag[place], prepend=-1) > 0) - 1,
            level=level,
            node=node,
            n=m.n[place],
            measured=measured,
            mean=mean,
            sd=sd,
            low=low,
            high=high,
            scatter=m.scatter,
            gain=gain,
            origin=origin,
            unit=unit,
        )


def _standardised(m: Moments, place: Array, origin: Array, unit: Array) -> Array:
    """(6, c, d): `measured`, `mean`, `sd`, `low`, `high` and `gain`."""
    found = np.empty((6, len(place), m.mean.shape[1]))
    measured, mean, scatter, low, high, origin, unit = map(
        frozen, (m.measured, m.mean, m.scatter, m.low, m.high, origin, unit)
    )
    _standardise(frozen(place, np.int64), measured, mean, scatter, low, high, origin, unit, found)
    return found


@njit(cache=True, nogil=True, error_model="numpy")
def _standardise(
    place: Array,
    measured: Array,
    mean: Array,
    scatter: Array,
    low: Array,
    high: Array,
    origin: Array,
    unit: Array,
    found: Array,
) -> None:
    d = mean.shape[1]
    for row in range(len(place)):
        c, own, diagonal = place[row], row if len(unit) > 1 else 0, 0
        for j in range(d):
            gain = 1 / unit[own, j]
            found[0, row, j], found[5, row, j] = measured[c, j], gain if measured[c, j] > 0 else 0.0
            found[2, row, j] = min(np.sqrt(scatter[c, diagonal] / max(measured[c, j], 1.0)) * gain, LARGEST)
            for at, value in (1, mean[c, j]), (3, low[c, j]), (4, high[c, j]):
                value = (value - origin[own, j]) * gain
                found[at, row, j] = LARGEST if value > LARGEST else -LARGEST if value < -LARGEST else value
            diagonal += d - j


def _scales(mean: Array, sd: Array, level: Array, levels: int) -> tuple[Array, Array, Array]:
    """(levels, d) from (d, c): the median, the 90th percentile of how far cells reach, and their count."""
    origin, count = _quantiles(mean, level, levels, 0.5)
    centre = origin[:, level]
    reach = np.abs(mean - centre) + sd
    unit, _ = _quantiles(np.where(reach > ROUNDING * np.abs(centre), reach, np.nan), level, levels, 0.9)
    return origin.T, unit.T, count.T


def _quantiles(values: Array, level: Array, levels: int, share: float) -> tuple[Array, Array]:
    """(d, levels) a quantile of each level's (d, c) values, or 0 where all are NaN; and their count."""
    order, (found, count) = np.argsort(level, kind="stable"), np.zeros((2, len(values), levels))
    for cells in np.split(order, np.flatnonzero(np.diff(level[order])) + 1):
        ordered = np.sort(values.take(cells, axis=1), axis=1)
        count[:, level[cells[0]]] = known = len(cells) - np.isnan(ordered).sum(axis=1)
        found[:, level[cells[0]]] = ordered[np.arange(len(values)), (share * (known - 1)).astype(int)]
    return np.where(count > 0, found, 0.0), count


def _need(mean: Array, sd: Array, level: Array, origin: Array, unit: Array) -> Array:
    """(d,) above 1 where this factor's levels need scales of their own."""
    common = np.bincount(level)[level] >= LEVEL_CELLS
    if not common.any():
        return np.zeros(len(mean))
    mean, sd, (names, level) = mean[:, common], sd[:, common], np.unique(level[common], return_inverse=True)
    centre, count = _quantiles(mean, level, len(names), 0.5)
    # The median reach is 0 for a count that mostly stands still, and that says nothing of its unit.
    spread, _ = _quantiles(np.abs(mean - centre[:, level]) + sd, level, len(names), 0.5)
    shows = (count >= LEVEL_CELLS) & (spread > ROUNDING * np.abs(centre))
    luck = np.exp(3 / np.sqrt(np.maximum(count, 1)))  # about three standard errors of such a median
    widest = np.where(shows, spread / luck, 0).max(axis=1)
    narrowest = np.where(shows, spread * luck, np.inf).min(axis=1)
    apart = np.where(shows, np.abs(centre - origin.T), 0).max(axis=1)
    return np.max(
        [widest / narrowest / SPREAD_RATIO, apart / narrowest / LEVEL_DISTANCE, apart / unit[0] / FAR], axis=0
    )
