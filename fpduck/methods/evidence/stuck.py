"""A sensor that stands still under one level only, as one tag of a (unit, tag, value) table can."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.scaling import StandardCells

FEWEST_ROWS = 6  # fewer are often close together by chance
FEWEST_CELLS = 20  # of a level, to show how little it may vary
CELLS_PER_BAG = 0.9  # and as a tag has. Among many rarer levels, one often stands still by chance
MOST = 0.6  # of the level's rows: the rest may lie in cells too small to tell
NARROWER = 10.0  # times: how far below the narrowest training cell the limit lies


@dataclass(frozen=True)
class StuckLimits:
    sd: Array  # (levels + 1, d) 0 where the feature may stand still, and in the last row, for a new level

    @staticmethod
    def fit(cells: StandardCells, levels: int) -> "StuckLimits":
        sd, enough = np.zeros((levels + 1, cells.sd.shape[1])), cells.measured >= FEWEST_ROWS
        # What is left of a constant's sd is rounding.
        own = np.where(enough, cells.sd * (cells.high > cells.low), np.inf)[some := enough.any(axis=1)]
        fewest = max(FEWEST_CELLS, CELLS_PER_BAG * cells.bags)
        for level in cells.level[:, some] if len(own) >= fewest else ():
            order = np.argsort(level, kind="stable")
            names, starts = np.unique(level[order], return_index=True)
            often = np.add.reduceat(np.isfinite(own[order]), starts, dtype=np.int64) >= fewest
            sd[names] = np.where(often, np.minimum.reduceat(own[order], starts) / NARROWER, 0)
        return StuckLimits(sd)

    def cells(self, cells: StandardCells) -> tuple[Array, Array]:
        """The cells, and the feature of each, of the levels under which most of a bag's rows stand still.

        A level that fills its bag is left to the bag's own spread.
        """
        cell, feature = np.nonzero((cells.sd < self.sd.max(axis=0)) & (cells.measured >= FEWEST_ROWS))
        stuck = np.zeros(len(cell), bool)
        for level in cells.level if len(cell) else ():
            still = np.flatnonzero(cells.sd[cell, feature] < self.sd[level[cell], feature])
            for which, j in np.unique([level[cell[still]], feature[still]], axis=1).T:
                own = still[(level[cell[still]] == which) & (feature[still] == j)]
                bag, rows = cells.bag[cell[own]], cells.measured[:, j]
                of_level, of_rest = (
                    np.bincount(cells.bag, rows * at)[bag] for at in (level == which, level != which)
                )
                stuck[own] |= (np.bincount(bag, rows[cell[own]])[bag] > MOST * of_level) & (of_rest > 0)
        return cell[stuck], feature[stuck]
