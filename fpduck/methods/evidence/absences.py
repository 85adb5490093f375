"""Levels that every training bag had and a new one lacks.

No NULL shows them, as when a tag stops arriving in a (unit, tag, value) table.
"""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.features.scaling import StandardCells

FEWEST_BAGS = 20  # fewer may all have a level by chance
CHANCE = 1e-4  # a bag so small that it would lack the level more often than this is not missing it
STEADY = 0.25  # of the variance that chance would give a level's count: with less, it is read on a schedule


@dataclass(frozen=True)
class Absences:
    level: Array  # (e,) the levels that every training bag had
    step: Array  # (e,) their factors' steps in the hierarchy
    share: Array  # (e,) of the rows
    fewest_rows: Array  # (e,) a smaller bag may lack it by chance
    relevance: Array  # (e,) how much each tells of the outcome

    @staticmethod
    def fit(data: Data, level: Array) -> "Absences":
        """`level` is (f, c) for all the cells. No level has any relevance yet."""
        sizes, found = data.cell_sizes(), []
        rows = np.bincount(data.bag, sizes)
        for step, codes in enumerate(level if data.bags >= FEWEST_BAGS else ()):
            for common in np.flatnonzero(np.bincount(codes) >= data.bags):
                own = np.flatnonzero(codes == common)
                if (
                    len(own) < len(codes)
                    and (count := np.bincount(data.bag[own], sizes[own], data.bags)).all()
                ):
                    share = count.sum() / rows.sum()
                    is_steady = np.square(count - share * rows).sum() < STEADY * count.sum() * (1 - share)
                    usual = (rows - count).min() / 2 if is_steady else np.inf
                    found.append((common, step, share, min(np.log(CHANCE) / np.log1p(-share), usual)))
        levels, steps, share, fewest = np.array(found).reshape(-1, 4).T
        return Absences(levels.astype(np.int64), steps.astype(np.int64), share, fewest, 0 * share)

    def of_levels(self, cells: StandardCells, rows: Array) -> Array:
        """(bags, e) bool. A factor that has a new level in a bag is not held against it."""
        absent = rows[:, None] > self.fewest_rows
        for at, (level, step) in enumerate(zip(self.level, self.step)):
            absent[cells.bag[(cells.level[step] == level) | (cells.level[step] < 0)], at] = False
        return absent

    def quantities(self, cells: StandardCells, at: Array) -> list[Array]:
        """Masks of the cells `at`: the whole, and for a lone feature each level, which may be a tag."""
        tags = zip(self.level, self.step) if cells.mean.shape[1] == 1 else ()
        return [np.ones(len(at), bool), *(cells.level[step, at] == level for level, step in tags)]

    def lost(self, absent: Array) -> Array:
        """(bags,) how much less the best remaining level tells than the best one did, as a share."""
        lost = np.zeros(len(absent))
        for step in np.unique(self.step[absent.any(axis=0)]):
            relevance = (self.relevance + 1e-9) * (self.step == step)
            lost = np.maximum(lost, 1 - (relevance * ~absent).max(axis=1) / relevance.max())
        return lost
