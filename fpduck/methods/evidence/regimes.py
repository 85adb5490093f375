"""Regimes: the nodes of the hierarchy that have cells enough for covariances of their own."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.scaling import StandardCells

MAX_REGIMES = 64  # each costs a matrix per class, and the rarer ones add little
REGIME_BUDGET = 100_000  # regimes x classes x features squared
MIN_CELLS = 6  # fewer would be shrunk to their parent anyway


@dataclass(frozen=True)
class Regimes:
    of_node: Array  # (nodes,) the regime of the node, or of its nearest ancestor that is one
    parent: Array  # (regimes,) parents come first
    depth: Array  # (regimes,)

    @staticmethod
    def choose(hierarchy: FactorHierarchy, node: Array, classes: int, d: int) -> "Regimes":
        size = np.bincount(node.ravel(), minlength=len(hierarchy.key))
        most = np.clip(REGIME_BUDGET // max(classes * d**2, 1), 1, MAX_REGIMES)
        largest = np.argsort(-size, kind="stable")[:most]
        nodes = np.sort(largest[(size[largest] >= MIN_CELLS) | (largest == 0)])
        of_node, above = np.full(len(size), -1), hierarchy.parent
        of_node[nodes] = np.arange(len(nodes))
        parent, depth = of_node[np.maximum(above[nodes], 0)], np.zeros(len(nodes), np.int64)
        for _ in hierarchy.factor:
            of_node = np.where(of_node >= 0, of_node, of_node[above])
            depth[1:] = depth[parent[1:]] + 1
        return Regimes(of_node, parent, depth)

    def of(self, cells: StandardCells, at: Array) -> Array:
        return self.of_node[cells.node.take(at, axis=1).max(axis=0)]

    def pooled(self, sums: Array) -> Array:
        """Each regime's sums with those of the regimes below it."""
        sums = sums.copy()
        for regime in range(len(sums) - 1, 0, -1):
            sums[self.parent[regime]] += sums[regime]
        return sums

    def shrunk(self, sums: Array, count: Array, start: Array, root_prior: float, prior: float) -> Array:
        """Averages of pooled sums, each with `prior` counts of its parent's; the root's parent is `start`."""
        count = count.reshape(count.shape + (1,) * (sums.ndim - count.ndim))
        found = np.empty_like(sums)
        found[0] = (sums[0] + root_prior * start) / (count[0] + root_prior)
        for depth in range(1, self.depth.max() + 1):
            at = self.depth == depth
            found[at] = (sums[at] + prior * found[self.parent[at]]) / (count[at] + prior)
        return found
