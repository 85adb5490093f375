"""Levels that every training bag had and a new one lacks.

No NULL shows them, as when a tag stops arriving in a (unit, tag, value) table.
"""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.scaling import StandardCells

FEWEST_BAGS = 20  # fewer may all have a level by chance
CHANCE = 1e-4  # a bag so small that it would lack the level more often than this is not missing it


@dataclass(frozen=True)
class Absences:
    level: Array  # (e,) the levels that every training bag had
    step: Array  # (e,) their factors' steps in the hierarchy
    share: Array  # (e,) of the rows
    relevance: Array  # (e,) how much each tells of the outcome

    @staticmethod
    def fit(hierarchy: FactorHierarchy, data: Data, level: Array, relevance: Array) -> "Absences":
        """`level` is (f, c) for all the cells, and `relevance` (levels,)."""
        sizes, found = data.cell_sizes(), []
        for step, codes in enumerate(level if data.bags >= FEWEST_BAGS else ()):
            for common in np.flatnonzero(np.bincount(codes) >= data.bags):
                own = codes == common
                if not own.all() and np.count_nonzero(np.diff(data.bag[own])) + 1 == data.bags:
                    found.append((common, step, sizes @ own / sizes.sum()))
        levels, steps, share = np.array(found).reshape(-1, 3).T
        levels = levels.astype(np.int64)
        return Absences(levels, steps.astype(np.int64), share, relevance[levels])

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
