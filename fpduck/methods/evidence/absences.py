"""Rows that every training bag had and a new one lacks: those of some level, or any recent ones.

No NULL shows them, as when a tag stops arriving in a (unit, tag, value) table, or a machine falls silent.
"""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.scaling import StandardCells
from fpduck.features.sequences import Sequences

FEWEST_BAGS = 20  # fewer may all have a level by chance
CHANCE = 1e-4  # a bag so small that it would lack the level more often than this is not missing it
SILENT_SPAN = 0.25  # of a usual bag's span: a shorter wait is no silence, however punctual training was


@dataclass(frozen=True)
class Absences:
    level: Array  # (e,) the levels that every training bag had
    step: Array  # (e,) their factors' steps in the hierarchy
    share: Array  # (e,) of the rows
    relevance: Array  # (e,) how much each tells of the outcome
    longest_wait: float  # since the last row; infinite where bags have no `as_of`

    @staticmethod
    def fit(
        hierarchy: FactorHierarchy, data: Data, level: Array, relevance: Array, sequences: Sequences | None
    ) -> "Absences":
        """`level` is (f, c) for all the cells, and `relevance` (levels,)."""
        sizes, found = data.cell_sizes(), []
        for step, codes in enumerate(level if data.bags >= FEWEST_BAGS else ()):
            for common in np.flatnonzero(np.bincount(codes) >= data.bags):
                own = codes == common
                if not own.all() and np.count_nonzero(np.diff(data.bag[own])) + 1 == data.bags:
                    found.append((common, step, sizes @ own / sizes.sum()))
        levels, steps, share = np.array(found).reshape(-1, 3).T
        wait = np.inf
        if sequences and np.isfinite(sequences.wait).all():
            wait = max(1.5 * sequences.wait.max(), SILENT_SPAN * float(np.median(sequences.series.span)))
        return Absences(
            levels.astype(np.int64), steps.astype(np.int64), share, relevance[levels.astype(np.int64)], wait
        )

    def of_levels(self, cells: StandardCells, rows: Array) -> Array:
        """(bags, e) bool. A factor that has a new level in a bag is not held against it."""
        absent = (1 - self.share) ** rows[:, None] < CHANCE
        for at, (level, step) in enumerate(zip(self.level, self.step)):
            absent[cells.bag[(cells.level[step] == level) | (cells.level[step] < 0)], at] = False
        return absent

    def lost(self, absent: Array) -> Array:
        """(bags,) how much less the best remaining level tells than the best one did, as a share."""
        lost = np.zeros(len(absent))
        for step in np.unique(self.step[absent.any(axis=0)]):
            relevance = (self.relevance + 1e-9) * (self.step == step)
            lost = np.maximum(lost, 1 - (relevance * ~absent).max(axis=1) / relevance.max())
        return lost

    def is_silent(self, sequences: Sequences) -> Array:
        """(bags,) bool: its last row is long past, or none has a time."""
        return ~(sequences.wait <= self.longest_wait) & np.isfinite(self.longest_wait)
