"""Readings that stopped long before a bag's end, as when a machine, a sensor or a tag falls silent."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.sequences import Sequences
from fpduck.methods.evidence.absences import FEWEST_BAGS, Absences

SILENT_SPAN = 0.25  # of a usual bag's span: a shorter wait is no silence, however punctual training was
ROOM = 1.5  # times the longest wait in training


@dataclass(frozen=True)
class Silences:
    """The limits, which are infinite where training had no time."""

    longest_wait: float  # from the last row to `as_of`
    longest_lag: Array  # as in `lags`

    @staticmethod
    def fit(sequences: Sequences | None, absences: Absences, features: int) -> "Silences":
        wait, lag = np.inf, np.full(features + len(absences.level), np.inf)
        if sequences and np.isfinite(span := sequences.series.span).any():
            least = SILENT_SPAN * float(np.nanmedian(span))
            if np.isfinite(sequences.wait).all():
                wait = max(ROOM * sequences.wait.max(), least)
            found = lags(sequences, absences)
            often = np.isfinite(found).sum(axis=0) >= FEWEST_BAGS
            lag[often] = np.maximum(ROOM * np.nanmax(found[:, often], axis=0), least)
        return Silences(wait, lag)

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
