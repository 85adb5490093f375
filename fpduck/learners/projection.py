"""Trees that also see blends of like columns.

A tree splits on one column at a time, so it cannot average the noise out of many sensors that tell one
story. Each group of like columns therefore gets a few blends: its principal components, and the ridge
regression of the outcome on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.learners.binning import BYTES_PER_SD, MIDDLE
from fpduck.learners.outcome import Outcome
from fpduck.learners.trees import Trees

COMPONENTS = 2  # principal ones per group
MOST_SUPERVISED = 3  # per group, with many classes
RIDGE = 0.1  # per row, on standard scores: firm, since the trees see these blends on the same rows
FEWEST_COLUMNS = 3  # in a group; trees can combine two by themselves


@dataclass(frozen=True)
class Projection:
    """Its input is (2p, rows) bytes: p ranks, and then the same columns as standard scores."""

    loading: Array  # (p, blends) float32

    @staticmethod
    def fit(x: Array, outcome: Outcome, group: Array) -> "Projection":
        z, response = _standard(x).astype(np.float32), outcome.response - outcome.response.mean(axis=0)
        z -= z.mean(axis=1, keepdims=True)
        pull, loadings = z @ response.astype(np.float32) / len(outcome), [np.zeros((len(z), 0))]
        for number in np.flatnonzero(np.bincount(group + 1)[1:] >= FEWEST_COLUMNS):
            own = z[group == number]
            covariance = (own @ own.T).astype(float) / len(outcome)
            slopes = np.linalg.solve(covariance + RIDGE * np.eye(len(own)), pull[group == number])
            strongest = np.linalg.eigh(slopes.T @ covariance @ slopes)[1][
                :, -np.clip(outcome.width - 1, 1, MOST_SUPERVISED) :
            ]
            axes = np.hstack([slopes @ strongest, np.linalg.eigh(covariance)[1][:, -COMPONENTS:]])
            axes *= np.where(axes.sum(axis=0) < 0, -1, 1) / np.sqrt(
                (axes * (covariance @ axes)).sum(axis=0) + 1e-9
            )
            loadings.append(np.zeros((len(z), axes.shape[1])))
            loadings[-1][group == number] = axes
        return Projection(np.hstack(loadings).astype(np.float32))

    def of(self, x: Array) -> Array:
        """(p + blends, rows) bytes: the ranks, and then the blends."""
        blends = self.loading.T.astype(float) @ _standard(x) * BYTES_PER_SD + (MIDDLE + 0.4871)
        return np.vstack([x[: len(self.loading)], blends.clip(0, 255).astype(np.uint8)])


@dataclass(frozen=True)
class ProjectedTrees:
    projection: Projection
    trees: Trees

    @staticmethod
    def mean_of(models: Sequence["ProjectedTrees"]) -> "ProjectedTrees":
        """Only the blends that some tree splits on are kept."""
        parts: list[Trees] = []
        loadings: list[Array] = []
        for model in models:
            loading, split = model.projection.loading, model.trees.split.copy()
            blend = split[:, 0] >= len(loading)
            used, place = np.unique(split[blend, 0], return_inverse=True)
            split[blend, 0] = len(loading) + sum(own.shape[1] for own in loadings) + place
            loadings.append(loading[:, used - len(loading)])
            share = len(model.trees.root) * len(models) / sum(len(other.trees.root) for other in models)
            parts.append(Trees(model.trees.root, split, model.trees.value / np.float32(share)))
        return ProjectedTrees(Projection(np.hstack(loadings)), Trees.joined(parts))

    def scores(self, x: Array) -> Array:
        return self.trees.scores(self.projection.of(x))

    def support(self, x: Array, contrast: Array) -> Array:
        """(rows, p). A blend's support is shared among its columns by the size of their parts in it."""
        own, of_blends = np.hsplit(self.trees.support(self.projection.of(x), contrast), [len(x) // 2])
        size, loading = np.abs(_standard(x).T) + 1e-3, np.abs(self.projection.loading.astype(float))
        return own + size * (of_blends / np.maximum(size @ loading, 1e-300) @ loading.T)


def _standard(x: Array) -> Array:
    return (x[len(x) // 2 :] - float(MIDDLE)) / BYTES_PER_SD
