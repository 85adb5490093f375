"""Missing readings of a kind that training hardly had. No learner knows them, so they are no evidence."""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array

ENOUGH_BAGS = 5  # with a kind of gap, for the weights to have allowed for it


@dataclass(frozen=True)
class GapCounts:
    """(d,) the training bags that lack each feature."""

    in_a_cell: Array
    throughout: Array

    @staticmethod
    def fit(data: Data) -> "GapCounts":
        lacking = data.measured() == 0
        if not lacking.any():
            return GapCounts(*np.zeros((2, lacking.shape[1]), np.int64))
        cells = data.per_bag(lacking)
        return GapCounts((cells > 0).sum(axis=0), (cells == np.bincount(data.bag)[:, None]).sum(axis=0))

    def unfamiliar(self, measured: Array, bag: Array) -> Array:
        """(c, d) bool, for the cells of some bags that are numbered from 0."""
        found = np.zeros(measured.shape, bool)
        for j in np.flatnonzero(self.throughout < ENOUGH_BAGS) if not measured.all() else ():
            found[:, j] = lacking = measured[:, j] == 0
            if self.in_a_cell[j] >= ENOUGH_BAGS and lacking.any():
                found[:, j] = (np.bincount(bag, ~lacking) == 0)[bag]
        return found
