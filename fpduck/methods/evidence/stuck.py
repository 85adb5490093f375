"""A sensor that stands still under one level only, as one tag of a (unit, tag, value) table can."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.scaling import StandardCells

FEWEST_ROWS = 6  # fewer are often close together by chance
FEWEST_CELLS = 20  # of a level, to show how little it may vary
NARROWER = 10.0  # times: how far below the narrowest training cell the limit lies


@dataclass(frozen=True)
class StuckLimits:
    sd: Array  # (levels + 1, d) 0 where the feature may stand still, and in the last row, for a new level

    @staticmethod
    def fit(cells: StandardCells, levels: int) -> "StuckLimits":
        sd, enough = np.zeros((levels + 1, cells.sd.shape[1])), cells.measured >= FEWEST_ROWS
        # What is left of a constant's sd is rounding.
        own = np.where(enough, cells.sd * (cells.high > cells.low), np.inf)[some := enough.any(axis=1)]
        for level in cells.level[:, some] if some.any() else ():
            order = np.argsort(level, kind="stable")
            names, starts = np.unique(level[order], return_index=True)
            often = np.add.reduceat(np.isfinite(own[order]), starts, dtype=np.int64) >= FEWEST_CELLS
            sd[names] = np.where(often, np.minimum.reduceat(own[order], starts) / NARROWER, 0)
        return StuckLimits(sd)

    def cells(self, cells: StandardCells) -> tuple[Array, Array]:
        """The cells that stand still, and the feature of each."""
        cell, feature = np.nonzero((cells.sd < self.sd.max(axis=0)) & (cells.measured >= FEWEST_ROWS))
        limit = self.sd[cells.level[:, cell], feature].max(axis=0, initial=0)
        return cell[stuck := cells.sd[cell, feature] < limit], feature[stuck]
