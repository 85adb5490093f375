"""Readings that stopped long before a bag's end, or grew sparse, as when a sensor or a tag falls silent."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.sequences import Sequences
from fpduck.methods.evidence.absences import FEWEST_BAGS, Absences

SILENT_SPAN = 0.25  # of a usual bag's span: a shorter wait is no silence, however punctual training was
SPARSE = 0.6  # of the least share of a bag's rows that had a feature in training
ROOM = 1.5  # times the longest wait in training


@dataclass(frozen=True)
class Silences:
    """The limits, which are infinite where training had no time."""

    longest_wait: float  # from the last row to `as_of`
    longest_lag: Array  # as in `lags`
    least_share: Array  # (d,) of the rows that have each feature; 0 where training had no time

    @staticmethod
    def fit(sequences: Sequences | None, absences: Absences, features: int) -> "Silences":
        wait, lag = np.inf, np.full(features + len(absences.level), np.inf)
        share = np.zeros(features)
        if sequences and np.isfinite(span := sequences.series.span).any():
            least = SILENT_SPAN * float(np.nanmedian(span))
            if np.isfinite(sequences.wait).all():
                wait = max(ROOM * sequences.wait.max(), least)
            found = lags(sequences, absences)
            often = np.isfinite(found).sum(axis=0) >= FEWEST_BAGS
            lag[often] = np.maximum(ROOM * np.nanmax(found[:, often], axis=0), least)
            share[often[:features]] = SPARSE * _shares(sequences).min(axis=0)[often[:features]]
        return Silences(wait, lag, share)

    def stale(self, sequences: Sequences, lag: Array) -> Array:
        """bool, as `lags`: it has stopped, or has too few readings to show its course."""
        found, share = lag > self.longest_lag, _shares(sequences)
        found[:, : share.shape[1]] |= (share > 0) & (share < self.least_share)
        return found

    def of_bags(self, sequences: Sequences) -> Array:
        """(bags,) bool: its last row is long past, or none has a time."""
        return ~(sequences.wait <= self.longest_wait) & np.isfinite(self.longest_wait)


def lags(sequences: Sequences, absences: Absences) -> Array:
    """(bags, d + expected levels) from the last reading of each to the bag's last row; NaN if it has none."""
    series, cells = sequences.series, sequences.bags.cells
    of_cell, of_level = np.full(len(cells.bag), np.nan), np.full((len(absences.level), cells.bags), np.nan)
    if len(absences.level):
        of_cell[series.cell] = series.time  # the rows ascend in time, and the last one written stays
    for latest, level, step in zip(of_level, absences.level, absences.step):
        own = np.flatnonzero(cells.level[step] == level)
        np.fmax.at(latest, cells.bag[own], of_cell[own])
    return -sequences.wait[:, None] - np.hstack([sequences.raw_trends.last_time, of_level.T])


def _shares(sequences: Sequences) -> Array:
    """(bags, d) of the rows that have each feature."""
    cells = sequences.bags.cells
    starts = np.searchsorted(cells.bag, np.arange(cells.bags))
    return np.add.reduceat(cells.measured, starts, axis=0) / cells.rows_per_bag()[:, None]
