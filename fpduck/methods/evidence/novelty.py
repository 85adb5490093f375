"""What training never met: a new level of a factor that moves the readings, or a bag of another size."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.conditions import ConditionEffects
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.scaling import StandardCells

MOVES = 0.1  # the variance of a factor's effects, as a share of the cells' own, from which it counts
ROUTINE = 0.02  # the share of held-out cells with a new level from which the weights allow for them
ENOUGH_KNOWN = 0.2  # the share of a bag's rows that may speak for all


@dataclass(frozen=True)
class Novelty:
    decisive: Array  # (f,) bool, by the hierarchy's steps: a cell with a new level here says nothing reliable
    routine: Array  # (f,) bool: held-out cells often had a new level here, so the weights allow for that
    sizes: Array  # (2,) the fewest and the most rows that a bag like the training bags may have
    small: float  # the rows of the training bag at the 2nd percentile

    @staticmethod
    def fit(
        hierarchy: FactorHierarchy, levels: Array, centres: ConditionEffects, fold: Array, rows: Array
    ) -> "Novelty":
        """`levels` and `fold` are the cells', and `rows` holds every training bag's size."""
        (decisive, routine), folds = np.zeros((2, len(hierarchy.factor)), bool), fold.max() + 1
        for step, level in enumerate(levels):
            counts = np.bincount(level * folds + fold, minlength=hierarchy.levels * folds)
            in_folds = counts.reshape(-1, folds)
            share = in_folds.sum(axis=1) / len(level)
            moves = share @ np.square(centres.of_level - share @ centres.of_level) > MOVES * centres.variance
            routine[step] = share[np.count_nonzero(in_folds, axis=1) == 1].sum() >= ROUTINE
            decisive[step] = moves.any() and not routine[step]
        rows = np.sort(rows)
        # Each end is moved out by as much as it lies beyond the fourth bag from it.
        sizes = rows[[0, -1]] ** 2 / rows.take([3, len(rows) - 4], mode="clip")
        return Novelty(decisive, routine, sizes, float(rows[len(rows) // 50]))

    def usable(self, cells: StandardCells) -> Array:
        """(c,) bool: all but the cells of unknown conditions in bags that have enough other rows."""
        known = np.asarray((cells.level[self.decisive] >= 0).all(axis=0))
        if known.all():
            return known
        enough = np.bincount(cells.bag, cells.n * known) >= ENOUGH_KNOWN * cells.rows_per_bag()
        return known | ~enough[cells.bag]

    def new_share(self, cells: StandardCells) -> Array:
        """(bags,) of the rows, with a new level of a factor in which that is not routine."""
        new = (cells.level[~self.routine] < 0).any(axis=0)
        return np.bincount(cells.bag, cells.n * new) / cells.rows_per_bag()

    def odd_size(self, rows: Array) -> Array:
        """(bags,) bool: such a bag was gathered in another way, so its size says nothing of its class."""
        return (rows < self.sizes[0]) | (rows > self.sizes[1])

    def trust(self, rows: Array) -> Array:
        """(bags,) in the profile, whose learners cannot allow for a bag's size as the cells' terms do."""
        return np.minimum(rows / self.small, np.where(self.odd_size(rows), 0.5, 1.0))
