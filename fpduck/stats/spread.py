"""What the statistics and the pictures share: covariances, redundant features, and seeded samples."""

from typing import Any

import numpy as np

from fpduck.cells.moments import Moments
from fpduck.core.arrays import Array

REDUNDANT = 1e-10  # the share of its variance that a feature must add to those before it


def covariances(moments: Moments) -> Array:
    """(c, d, d), each entry from the rows that have both features; 0 where fewer than two do."""
    pairs = np.minimum(moments.measured[:, :, None], moments.measured[:, None, :])
    pairs[moments.gaps.cell] = moments.gaps.pairs
    return np.where(pairs > 1, moments.matrices() / np.maximum(pairs - 1, 1), 0.0)


def correlation(covariance: Array) -> Array:
    """A constant feature correlates with nothing, itself included."""
    sd = np.sqrt(np.diag(covariance))
    sd = np.where(sd > 0, sd, np.inf)
    return covariance / sd / sd[:, None]


def independent(covariance: Array) -> Array:
    """(d,) a mask of the features that are neither constant nor a linear function of earlier ones."""
    left, kept = correlation(covariance), np.zeros(len(covariance), bool)
    for at in range(len(left)):
        if left[at, at] > REDUNDANT:
            kept[at] = True
            left[at:, at:] -= np.outer(left[at:, at], left[at, at:] / left[at, at])
    return kept


def inverse_root(matrix: Array) -> Array:
    """The symmetric W with W @ matrix @ W = I."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors / np.sqrt(values) @ vectors.T


def drawn(x: Array, weight: Array, size: int, seed: int = 0) -> Array:
    """Up to `size` positions of rows, without replacement, where a row stands for `weight` copies.

    The rows are first lined up by their values, so their order, their units and the way that copies are
    spelt out make no difference to the values drawn.
    """
    place = np.zeros(len(x))  # along a direction that is unlikely to make two different rows tie
    for values, slope in zip(x.T, 1 + np.random.default_rng(0).random(len(x.T))):
        values = np.ascontiguousarray(values)
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        place += slope * np.fmax((values - low) / (high - low if high > low else 1.0), -1.0)  # NaN gives -1
    order = np.argsort(place)
    total = int(weight.sum())
    copies = np.random.default_rng(seed).choice(total, min(size, total), replace=False)
    return order[np.searchsorted(np.cumsum(weight[order]), copies, side="right")]


def members(group: Array, groups: int) -> list[Array]:
    """The positions that belong to each group."""
    ends = np.cumsum(np.bincount(group, minlength=groups))
    narrow = group.astype(np.min_scalar_type(groups))  # numpy sorts small integers in linear time
    return np.split(np.argsort(narrow, kind="stable"), ends)[:-1]


def wilson(share: Any, count: Any) -> tuple[Array, Array]:
    """The 95% interval of a share of `count` trials (Wilson, 1927)."""
    pull = 1.96**2 / count
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return np.minimum((centre - half) / (1 + pull), share), np.maximum((centre + half) / (1 + pull), share)


def wild(low: Array, high: Array) -> Array:
    """(n, d) where a cell's extremes, or a row's value, lie ten times the usual range beyond that range."""
    far = np.zeros(low.shape, bool)
    for at in range(low.shape[1]):
        known = ~np.isnan(low[:, at])
        if known.sum() >= 5:
            bottom = np.quantile(low[known, at], 0.05, method="higher")
            top = np.quantile(high[known, at], 0.95, method="lower")
            margin = 10 * (top - bottom) if top > bottom else np.inf
            far[:, at] = (low[:, at] < bottom - margin) | (high[:, at] > top + margin)
    return far
