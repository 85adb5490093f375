"""Summaries of each feature that need no order, pooled from a bag's cells. A new one is one function here."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fpduck.core.arrays import Array, frozen
from fpduck.features.summary import Summaries


class Pooled(NamedTuple):
    """Each is (bags, d). `pool` also takes some of a bag's cells, such as those of one level."""

    rows: Array
    measured: Array
    mean: Array
    squares: Array  # about the mean
    low: Array
    high: Array


POOLED: Summaries[Pooled] = Summaries()


@POOLED.add("reading")
def mean(of: Pooled) -> Array:
    """The mean."""
    return of.mean


@POOLED.add("difference")
def sd(of: Pooled) -> Array:
    """The sample's standard deviation."""
    return np.where(of.measured > 1, np.sqrt(of.squares / (of.measured - 1)), np.nan)


@POOLED.add("reading")
def min(of: Pooled) -> Array:
    """The lowest value."""
    return of.low


@POOLED.add("reading")
def max(of: Pooled) -> Array:
    """The highest value."""
    return of.high


@POOLED.add("ratio")
def measured_share(of: Pooled) -> Array:
    """The share of rows that have a value."""
    return of.measured / of.rows


def pool(owner: Array, owners: int, cells: Pooled) -> Pooled:
    """Merges cells, whose `rows` is (c,), into their owners (Chan, Golub and LeVeque, 1979). -1 has none."""
    found = np.zeros((len(Pooled._fields), owners, cells.mean.shape[1]))
    rows, measured, means, squares, low, high = map(frozen, cells)
    _pool(frozen(owner, np.int64), rows, measured, means, squares, low, high, found)
    return Pooled(*found)


@njit(cache=True, nogil=True, error_model="numpy")
def _pool(
    owner: Array,
    n: Array,
    measured: Array,
    means: Array,
    squares: Array,
    low: Array,
    high: Array,
    found: Array,
) -> None:
    for c in range(len(owner)):
        b = owner[c]
        for j in range(means.shape[1] if b >= 0 else 0):
            found[0, b, j] += n[c]
            if measured[c, j] > 0:
                before, gap = found[1, b, j], means[c, j] - found[2, b, j]
                share = measured[c, j] / (before + measured[c, j])
                found[1, b, j] += measured[c, j]
                found[2, b, j] += gap * share
                found[3, b, j] += squares[c, j] + before * share * gap * gap
                if before == 0 or low[c, j] < found[4, b, j]:
                    found[4, b, j] = low[c, j]
                if before == 0 or high[c, j] > found[5, b, j]:
                    found[5, b, j] = high[c, j]
    for b in range(found.shape[1]):
        for j in range(means.shape[1]):
            if found[1, b, j] == 0:
                found[2, b, j] = found[4, b, j] = found[5, b, j] = np.nan
