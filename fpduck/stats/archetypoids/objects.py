"""Rows and bags as points."""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.accumulate import moments_of
from fpduck.cells.data import Data
from fpduck.cells.merge import merge
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.stats.archetypoids.cloud import squares

MOST_DIMENSIONS = 128  # the search's cost grows with them; the rarer groups share one set of coordinates
MOST_VALUES = 2**24  # bags times dimensions: 128 MB
PRIOR_ROWS = 2.0  # what a bag's other groups count for in one cell


@dataclass(frozen=True)
class Objects:
    index: Array  # (n,) each object's place among the source's keys
    points: Array  # (n, dimensions) where distances are measured
    weight: Array  # (n,) copies
    values: Array  # (n, features) in the user's units, NaN where missing

    def trimmed(self, quantile: float) -> "Objects":
        """Less those whose squared Mahalanobis distance is past this quantile of the chi-square."""
        from scipy.special import chdtri

        centred = self.points - np.average(self.points, axis=0, weights=self.weight)
        variances, axes = np.linalg.eigh((centred.T * self.weight) @ centred / max(self.weight.sum() - 1, 1))
        real = variances > 1e-10 * variances[-1]
        distance = squares(centred @ axes[:, real] / np.sqrt(variances[real]))
        kept = distance <= chdtri(max(real.sum(), 1), 1 - quantile)
        return Objects(self.index[kept], self.points[kept], self.weight[kept], self.values[kept])


def of_rows(values: Array, weight: Array) -> Objects:
    """Standardised, with the divisor n - 1. A missing value stands at its feature's mean."""
    counted = ~np.isnan(values) * weight[:, None]
    count = counted.sum(axis=0)
    shifted = np.nan_to_num(values - np.fmin.reduce(values, axis=0))
    centred = (shifted - (counted * shifted).sum(axis=0) / np.maximum(count, 1)) * (counted > 0)
    sd = np.sqrt((counted * centred**2).sum(axis=0) / np.maximum(count - 1, 1))
    return Objects(np.arange(len(values)), centred / np.where(sd > 0, sd, 1), weight, values)


def of_bags(data: Data) -> Objects:
    """A bag's mean in each group, as a whitened offset from all the rows of that group.

    Each common group has its own coordinates, scaled by the root of its share of the rows. Where a bag has
    few rows or none, its offset over all its groups stands in, so that its mix of conditions does not count.
    """
    cells = data.moments
    if cells is None:
        assert data.rows is not None
        cells = moments_of(data.rows.cell, data.rows.x, data.rows.weight, len(data.bag))
    group, example = rank(list(data.codes.T), len(data.bag))
    groups, d = merge(cells, group, len(example)), cells.mean.shape[1]
    # A group that one bag has to itself compares it with nothing.
    shared = np.bincount(group) > 1
    rows, share = cells.n * shared[group], groups.n * shared / max(groups.n[shared].sum(), 1)
    own = min(MOST_DIMENSIONS, MOST_VALUES // data.bags) // d
    common = np.argsort(-share, kind="stable")[: min(own, shared.sum())]

    pooled = np.zeros((d, d))
    pooled[np.triu_indices(d)] = groups.scatter.sum(axis=0) / max((groups.n - 1).sum(), 1)
    pooled += np.triu(pooled, 1).T
    gap = np.nan_to_num(cells.mean - groups.mean[group])
    offset, members = gap @ _whitening(pooled), [np.flatnonzero(group == at) for at in common]
    for at, scatter, member in zip(common, groups.take(common).matrices(), members):
        offset[member] = gap[member] @ _whitening((scatter + d * pooled) / (groups.n[at] - 1 + d))

    overall = data.per_bag(rows[:, None] * offset) / np.maximum(data.per_bag(rows), 1)[:, None]
    blocks = []
    for at, member in zip(common, members):
        block, bag = overall.copy(), data.bag[member]
        block[bag] += (rows[member] / (rows[member] + PRIOR_ROWS))[:, None] * (offset[member] - overall[bag])
        blocks.append(block * np.sqrt(share[at]))
    if len(common) < shared.sum() or not blocks:
        blocks.append(overall * np.sqrt(max(1 - share[common].sum(), 0)))
    with np.errstate(invalid="ignore"):
        means = data.per_bag(np.nan_to_num(cells.mean) * cells.measured) / data.per_bag(cells.measured)
    points = np.hstack(blocks)
    return Objects(np.arange(data.bags), points - points.mean(axis=0), np.ones(data.bags), means)


def _whitening(covariance: Array) -> Array:
    """By the correlations' symmetric root, so that a coordinate means the same feature in every group."""
    sd = np.sqrt(np.diag(covariance))
    scale = 1 / np.where(sd > 0, sd, np.inf)
    variances, axes = np.linalg.eigh(covariance * scale * scale[:, None])
    return scale[:, None] * (axes / np.sqrt(np.maximum(variances, 1e-3))) @ axes.T
