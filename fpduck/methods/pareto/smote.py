"""Balanced examples by SMOTE (Chawla, Bowyer, Hall and Kegelmeyer, 2002)."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from fpduck.core.arrays import Array
from fpduck.methods.pareto.network import Inputs

NEIGHBOURS = 5
MOST_PARENTS = 4_000  # per class, since the search for neighbours is quadratic
MOST_SYNTHETIC = 200_000


@dataclass(frozen=True)
class Examples:
    """Each lies on the line between two bags of one class. A real bag is both ends."""

    start: Array
    end: Array
    along: Array

    def inputs(self, bags: Inputs, at: Array) -> Inputs:
        start, end, along = bags.take(self.start[at]), bags.take(self.end[at]), self.along[at]
        return Inputs(*(a + along.reshape(-1, *[1] * (a.ndim - 1)) * (b - a) for a, b in zip(start, end)))


def balanced(inputs: Inputs, label: Array, bags: Array, random: np.random.Generator) -> Examples:
    """The bags at these positions, and synthetic ones that bring each class up to the largest."""
    sizes = np.bincount(label[bags])
    lacking = (sizes.max() - sizes) * (sizes > 0)
    lacking = (lacking * min(1.0, max(MOST_SYNTHETIC, len(bags)) / max(lacking.sum(), 1))).astype(int)
    starts, ends = [bags], [bags]
    for k in np.flatnonzero(lacking):
        parents = random.permutation(bags[label[bags] == k])[:MOST_PARENTS]
        near = np.zeros((1, 1), int)
        if len(parents) > 1:
            flat = np.hstack([part.reshape(len(parents), -1) for part in inputs.take(parents)])
            # A tree's distances are exact, so that ties fall the same way on any number of threads.
            finder = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(parents) - 1), algorithm="ball_tree")
            near = finder.fit(flat).kneighbors(return_distance=False)
        parent = np.arange(lacking[k]) % len(parents)
        starts.append(parents[parent])
        ends.append(parents[near[parent, random.integers(near.shape[1], size=len(parent))]])
    start = np.concatenate(starts)
    return Examples(start, np.concatenate(ends), random.random(len(start), np.float32))
