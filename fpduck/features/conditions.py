"""What the conditions do to the features: an effect per level, and one per node of the hierarchy."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from fpduck.core.arrays import Array
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.scaling import StandardCells

SWEEPS = 3  # of backfitting; a fourth changes next to nothing
FLOOR = 1e-8  # no variance counts as less, in standard units


@dataclass(frozen=True)
class ConditionEffects:
    of_level: Array  # (levels, d)
    of_node: Array  # (nodes, d)
    variance: Array  # (d,) of the cells' means about their centres

    @staticmethod
    def fit(hierarchy: FactorHierarchy, cells: StandardCells, mean: Array, at: Array) -> "ConditionEffects":
        """From the cells `at`. `mean` (c, d) is NaN where it is to be left out."""
        nodes, steps = len(hierarchy.key), len(hierarchy.factor)
        slots = np.concatenate([cells.node.take(at, axis=1), cells.level.take(at, axis=1) + nodes])
        # The root, then the levels' effects by backfitting, then what is left for their combinations.
        order = [0, *list(range(steps + 1, len(slots))) * (SWEEPS if steps > 1 else 1), *range(2, steps + 1)]
        residual = mean.take(at, axis=0)
        effect = _fit_effects(residual, slots, np.array(order), nodes + hierarchy.levels)
        known = ~np.isnan(residual)
        residual[~known] = 0
        variance = np.einsum("cd,cd->d", residual, residual) / np.maximum(np.ones(len(at)) @ known, 1)
        return ConditionEffects(effect[nodes:], effect[:nodes], variance + FLOOR)

    def of(self, cells: StandardCells, at: Array) -> Array:
        """(len(at), d) the mean to expect of each cell, from its levels alone."""
        centre, each = np.zeros((len(at), len(self.variance))), np.arange(len(at))
        add_rows(centre, each, self.of_level, cells.level, at)
        add_rows(centre, each, self.of_node, cells.node, at)
        return centre


@njit(cache=True, nogil=True)
def add_rows(total: Array, owner: Array, rows: Array, slots: Array, at: Array) -> None:
    """Adds to each owner's total the rows that its cells name in `slots`; -1 names none."""
    for c in range(len(at)):
        for s in range(len(slots)):
            slot = slots[s, at[c]]
            if slot >= 0:
                for j in range(rows.shape[1]):
                    total[owner[c], j] += rows[slot, j]


@njit(cache=True, nogil=True, error_model="numpy")
def _fit_effects(residual: Array, slots: Array, order: Array, size: int) -> Array:
    """Random effects, shrunk by their one-way analysis of variance. Leaves the residuals in place."""
    cells, d = residual.shape
    effect, total, count = np.zeros((size, d)), np.zeros((size, d)), np.zeros((size, d))
    for s in order:
        slot, squares = slots[s], np.zeros(d)
        low, high = size, 0
        for c in range(cells):
            low, high = min(low, slot[c]), max(high, slot[c] + 1)
        for g in range(low, high):
            for j in range(d):
                total[g, j] = count[g, j] = 0.0
        for c in range(cells):
            g = slot[c]
            for j in range(d):
                value = residual[c, j] + effect[g, j]
                residual[c, j] = value
                known = value == value
                value = value if known else 0.0
                total[g, j] += value
                count[g, j] += 1.0 if known else 0.0
                squares[j] += value * value
        for j in range(d):
            explained, groups, seen = 0.0, 0.0, 0.0
            for g in range(low, high):
                if count[g, j] > 0:
                    explained += total[g, j] * total[g, j] / count[g, j]
                    groups += 1
                    seen += count[g, j]
            noise = (max(squares[j] - explained, 0.0) + squares[j] / max(seen, 1.0) ** 2) / max(
                seen - groups, 1.0
            )
            signal = (explained - groups * noise) / max(seen, 1.0) if seen > groups + 1 else 0.0
            prior = 1e-300 if s == 0 else (noise + 1e-20) / max(signal, 1e-40)
            for g in range(low, high):
                effect[g, j] = total[g, j] / (count[g, j] + prior)
        for c in range(cells):
            g = slot[c]
            for j in range(d):
                residual[c, j] -= effect[g, j]
    return effect
