"""Rank tests of many columns at once. Ranks need no units, and a wild value moves them by one place."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array


def within(values: Array, group: Array) -> tuple[Array, Array]:
    """Among the rows of its own group: each value's rank, from -1/2 to 1/2, and their median. NaN stays."""
    places, medians = np.full((2, values.shape[1], len(values)), np.nan)
    for column, place, median in zip(values.T, places, medians):
        known = np.flatnonzero(~np.isnan(column))
        distinct, code = np.unique(column[known], return_inverse=True)
        if len(distinct) < 2:
            place[known], median[known] = 0.0, column[known]
            continue
        _, tie, ties = np.unique(group[known] * len(distinct) + code, return_inverse=True, return_counts=True)
        sizes = np.bincount(group[known])
        size, start = sizes[group[known]], (np.cumsum(sizes) - sizes)[group[known]]
        place[known] = ((np.cumsum(ties) - ties / 2)[tie] - start) / size - 0.5
        value = np.empty(len(ties))
        value[tie] = column[known]
        median[known] = np.repeat(value, ties)[start + size // 2]
    return places.T, medians.T


@dataclass(frozen=True)
class RankTest:
    z: Array  # (classes, columns) each class against the others (Mann and Whitney)
    h: Array  # (columns,) all classes together (Kruskal and Wallis), and its degrees of freedom
    freedom: Array
    rows: Array


def rank_test(values: Array, label: Array, classes: int) -> RankTest:
    places = within(values, np.zeros(len(values), np.int64))[0]
    counts, sums = np.zeros((2, classes, values.shape[1]))
    np.add.at(counts, label, ~np.isnan(places) * 1.0)
    np.add.at(sums, label, places := np.nan_to_num(places))
    rows, squares = counts.sum(axis=0), (places**2).sum(axis=0)
    variance = squares * counts * (rows - counts) / np.maximum(rows * (rows - 1), 1)
    z = sums / np.sqrt(np.where(variance > 0, variance, np.inf))
    h = (z**2 * (rows - counts)).sum(axis=0) / np.maximum(rows, 1)
    varies = squares > 0
    return RankTest(z, h, varies * ((counts > 0).sum(axis=0) - 1), np.where(varies, rows, 1))
