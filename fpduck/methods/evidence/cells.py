"""Cells in standard units, with their wild features turned into missing ones."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from fpduck.cells.data import Data
from fpduck.cells.moments import STATISTICS, Gaps, Moments
from fpduck.core.arrays import Array, frozen
from fpduck.methods.evidence.ladder import Ladder

FENCE = 10.00001  # wild, in 90th percentiles of the cells; not a whole number, which counts would tie with
SHAPE_CAP = 50.0  # a cell's shape counts as at most this many rows
LEAST_UNIT = 1e-140  # so that one over its square is finite
ROUNDING = 1e-13  # of a feature's size: smaller differences are the arithmetic's


@dataclass(frozen=True)
class Cells:
    """A run of whole bags."""

    bags: int
    bag: Array  # (c,) from 0
    level: Array  # (f, c) see `Ladder.locate`
    node: Array  # (f + 1, c)
    moments: Moments  # in the user's units
    unit: Array  # (d,) the standard unit, in those
    mean: Array  # (c, d) NaN where missing or wild
    raw_mean: Array  # (c, d) wild or not
    raw_sd: Array  # (c, d)
    dof: Array  # (c,) the rows that the scatter counts as
    gain: Array  # (c, d) what scales the moments' scatter to standard units and to `dof`; 0 where wild
    filled: Array  # (c, d) the share of `dof` that each feature has

    @property
    def n(self) -> Array:
        return self.moments.n

    def trimming(self, at: Array | slice) -> Array:
        """(len(at), d) how far each mean moves without the cell's lowest and highest row."""
        m = self.moments
        rows, mean = m.measured[at], m.mean[at]
        return np.where(
            rows > 2, (mean - m.low[at] + (mean - m.high[at])) / np.maximum(rows - 2, 1) / self.unit, 0
        )


@dataclass(frozen=True)
class Units:
    """Per feature: its origin and unit, and the fence around a cell's standard deviation, in that unit."""

    origin: Array
    unit: Array
    sd_limit: Array
    trimmed: Array  # bool: its tails are so heavy that a cell's mean leaves out the lowest and highest row

    @staticmethod
    def of(moments: Moments, at: Array) -> "Units":
        mean = moments.mean[at].T.copy()
        d = len(mean)
        diagonal = np.cumsum(np.arange(d + 1, 1, -1)) - d - 1
        sd = np.sqrt(moments.scatter[at[:, None], diagonal] / np.maximum(moments.measured[at], 1)).T.copy()
        found = np.empty((3, d))
        for j in range(d):
            origin = _quantile(mean[j], 0.5, 0.0)
            reach, noise = np.abs(mean[j] - origin) + sd[j], ROUNDING * abs(origin)
            unit = max(_quantile(reach[reach > noise], 0.9, abs(origin) or 1.0), LEAST_UNIT)
            found[:, j] = origin, unit, FENCE * _quantile(sd[j, sd[j] > noise], 0.9, unit) / unit
        return Units(found[0], found[1], found[2], np.zeros(d, bool))

    def cells(self, ladder: Ladder, data: Data, run: slice | Array = slice(None)) -> Cells:
        """`run` is of cells, and has some of each bag from its first to its last."""
        assert data.moments is not None
        parts = {name: frozen(np.ascontiguousarray(getattr(data.moments, name)[run])) for name in STATISTICS}
        m = Moments(**parts, gaps=Gaps.none(0))
        bag = data.bag[run].astype(np.int64) - data.bag[run][0]
        standard = _standardise(m.n, m.measured, m.mean, m.scatter, self.origin, self.unit, self.sd_limit)
        cells = Cells(int(bag[-1]) + 1, bag, *ladder.locate(data.codes[run]), m, self.unit, *standard)
        if self.trimmed.any():
            cells.mean[:, self.trimmed] += cells.trimming(slice(None))[:, self.trimmed]
        return cells


def _quantile(values: Array, share: float, otherwise: float) -> float:
    values = values[np.isfinite(values)]
    if not len(values):
        return otherwise
    at = int(share * (len(values) - 1))
    return float(np.partition(values, at)[at])


@njit(cache=True, nogil=True, error_model="numpy")
def _standardise(
    n: Array, measured: Array, mean: Array, scatter: Array, origin: Array, unit: Array, sd_limit: Array
) -> tuple[Array, Array, Array, Array, Array, Array]:
    cells, d = mean.shape
    tame, raw, sd = np.empty((cells, d)), np.empty((cells, d)), np.empty((cells, d))
    dof, gain, filled = np.empty(cells), np.empty((cells, d)), np.empty((cells, d))
    for c in range(cells):
        rows = n[c] - 1
        dof[c] = rows * SHAPE_CAP / (rows + SHAPE_CAP)
        damping = np.sqrt(SHAPE_CAP / (rows + SHAPE_CAP))
        at = 0
        for i in range(d):
            raw[c, i] = (mean[c, i] - origin[i]) / unit[i]
            sd[c, i] = np.sqrt(max(scatter[c, at], 0.0) / max(measured[c, i], 1.0)) / unit[i]
            at += d - i
            sound = abs(raw[c, i]) + sd[c, i] <= FENCE and sd[c, i] <= sd_limit[i]
            tame[c, i] = raw[c, i] if sound else np.nan
            gain[c, i] = damping / unit[i] if sound else 0.0
            filled[c, i] = (1.0 if rows == 0 else (measured[c, i] - 1) / rows) if sound else 0.0
    return tame, raw, sd, dof, gain, filled
