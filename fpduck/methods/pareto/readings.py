"""A bag's last readings as a network's input."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data
from fpduck.core.arrays import Array, table, to_numpy
from fpduck.methods.fences import Fences

CLIP = 8.0  # standard deviations
RARE = 0.01  # of the training bags: too few to teach a network anything


def last_readings(data: Data, length: int) -> tuple[Array, Array]:
    """(b, length, d + 1) features and the time since the reading before, newest last; and which exist.

    Readings with no time come first, and those with the same time in the order of their values.
    """
    rows = data.rows
    assert rows is not None
    bag = data.bag[rows.cell]
    time = np.zeros(len(bag)) if rows.time is None else np.nan_to_num(rows.time, nan=-np.inf)
    order = np.lexsort((time, bag))
    if ((bag[order[1:]] == bag[order[:-1]]) & (time[order[1:]] == time[order[:-1]])).any():
        order = np.lexsort((*rows.x.T[::-1], time, bag))
    copies = np.minimum(rows.weight[order], length + 1)
    sizes = np.bincount(bag[order], copies, data.bags)
    back = np.arange(length + 1, 0, -1)
    exists = back <= sizes[:, None]
    row = order[np.searchsorted(np.cumsum(copies), np.cumsum(sizes)[:, None] - back, "right")]
    gap = np.diff(np.where(exists & np.isfinite(time[row]), time[row], np.nan), axis=1)
    values = np.dstack([rows.x[row[:, 1:]], gap])
    values[~exists[:, 1:]] = np.nan
    return values, exists[:, 1:]


def history(values: Array, exists: Array) -> Array:
    """(b, 2) how many last readings a bag has, and the share of them that their times put in order."""
    readings = exists.sum(axis=1)
    return np.column_stack([readings, (1 + (values[:, 1:, -1] > 0).sum(axis=1)) / readings])


def least_history(values: Array, exists: Array) -> pa.Table:
    """The `history` that nearly all of these bags reach."""
    readings, ordered = np.quantile(history(values, exists), [RARE], axis=0, method="lower").T
    return table({"readings": readings, "ordered": ordered})


def fenced(values: Array, fences: Fences) -> Array:
    """The last readings with each feature held within its fences, so that a wild value sets no scale."""
    return values.clip(np.append(fences.low, -np.inf), np.append(fences.high, np.inf))


@dataclass(frozen=True)
class Scaling:
    """asinh((value - centre) / step), standardised: near linear for ordinary values, and a logarithm for
    counters and other heavy tails. It does not depend on the units.
    """

    centre: Array  # (d + 1,) each
    step: Array
    mean: Array
    sd: Array  # infinite for an input that never varied, which is then always 0
    gappy: Array  # whether the input was ever missing: only then is the network told so

    @staticmethod
    def of(values: Array, exists: Array) -> "Scaling":
        columns = []
        for column in values[exists].T:
            known = column[~np.isnan(column)]
            centre = float(np.quantile(known, 0.5, method="lower")) if len(known) else 0.0
            departures = np.abs(known - centre)
            departures = departures[departures > 0]
            step = np.median(departures) if len(departures) else 1.0
            squashed = np.arcsinh((known - centre) / step)
            spread = (squashed.mean(), squashed.std()) if len(departures) else (0.0, np.inf)
            columns.append((centre, step, *spread, 0 < len(known) < len(column)))
        return Scaling(*np.array(columns, float).T)

    def inputs(self, values: Array, exists: Array) -> Array:
        """(b, length, channels): the scaled values, which are missing, and whether the step exists."""
        with np.errstate(over="ignore"):  # a wild value is clipped below
            scaled = (np.arcsinh((values - self.centre) / self.step) - self.mean) / self.sd
        missing = np.isnan(values[..., self.gappy > 0]) & exists[..., None]
        return np.dstack([np.nan_to_num(scaled).clip(-CLIP, CLIP), missing, exists]).astype(np.float32)

    def to_table(self) -> pa.Table:
        return table(vars(self))

    @staticmethod
    def from_table(stored: pa.Table) -> "Scaling":
        return Scaling(**{name: to_numpy(stored[name]) for name in stored.column_names})
