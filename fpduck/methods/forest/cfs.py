"""Attribute selection by Hall's CFS ("Correlation-based feature selection for machine learning", 1999)."""

import heapq
from functools import cache

import numpy as np

from fpduck.core.arrays import Array
from fpduck.methods.forest.kernels import MISSING
from fpduck.stats.counts import entropy

PATIENCE = 5  # expansions in a row that find nothing better


def select(codes: Array, factors: int, label: Array) -> Array:
    """The attributes of the best merit that a forward best-first search finds; all, if none has merit."""
    columns = np.array(
        [
            np.unique(column if a < factors else discretise(column, label), return_inverse=True)[1]
            for a, column in enumerate(codes)
        ]
    )
    relevance = symmetrical_uncertainty(columns, label)
    redundancy = cache(lambda a: symmetrical_uncertainty(columns, columns[a]))

    best: tuple[int, ...] = ()
    best_merit, stale = 0.0, 0
    frontier, seen = [(0.0, best)], {best}
    while frontier and stale < PATIENCE:
        _, subset = heapq.heappop(frontier)
        shared = sum((redundancy(a) for a in subset), np.zeros(len(columns)))
        members = list(subset)
        # k·r_cf / √(k + k(k − 1)·r_ff) for the subset with each attribute added; `shared` holds the k.
        merit = (relevance[members].sum() + relevance) / np.sqrt(shared[members].sum() + 1 + 2 * shared)
        stale += 1
        for a in np.flatnonzero(relevance > 0).tolist():
            if a not in subset and (grown := tuple(sorted((*subset, a)))) not in seen:
                seen.add(grown)
                heapq.heappush(frontier, (-merit[a], grown))
                if merit[a] > best_merit + 1e-9:
                    best, best_merit, stale = grown, merit[a], 0
    return np.array(best) if best else np.arange(len(codes))


def symmetrical_uncertainty(columns: Array, other: Array) -> Array:
    """2·I(column; other) / (H(column) + H(other)) for each column; 0 between two constants."""
    apart = _entropies(columns) + _entropies(other[None])
    together = _entropies(columns * (other.max() + 1) + other)
    shared = np.where(apart - together > 1e-12, apart - together, 0.0)
    return 2 * shared / np.maximum(apart, 1e-12)


def _entropies(columns: Array) -> Array:
    span = columns.max() + 1
    values, counts = np.unique(columns + span * np.arange(len(columns))[:, None], return_counts=True)
    shares = counts / columns.shape[1]
    return np.bincount(values // span, -shares * np.log(shares), len(columns))


def discretise(column: Array, label: Array) -> Array:
    """Intervals by Fayyad and Irani's description-length rule (1993). Missing values are one more."""
    measured = column != MISSING
    values, rank = np.unique(column[measured], return_inverse=True)
    counts = np.zeros((len(values), label.max() + 1))
    np.add.at(counts, (rank, label[measured]), 1)
    return np.where(measured, 1 + np.searchsorted(values[_cuts(counts)], column, "right"), 0)


def _cuts(counts: Array) -> list[int]:
    """The rows of a (values, classes) table that each start a new interval."""
    if len(counts) < 2:
        return []
    total = counts.sum(axis=0)
    below = np.cumsum(counts, axis=0)[:-1]
    cost = _information(below) + _information(total - below)
    cut, n = int(cost.argmin()), total.sum()
    whole, left, right = total, below[cut], total - below[cut]
    kinds = np.count_nonzero(whole)
    overhead = np.log(n - 1) + kinds * np.log(3) + np.log1p(-2 * 3.0**-kinds) - kinds * entropy(whole)
    overhead += np.count_nonzero(left) * entropy(left) + np.count_nonzero(right) * entropy(right)
    if n * entropy(whole) - cost[cut] <= overhead:
        return []
    return [*_cuts(counts[: cut + 1]), cut + 1, *(cut + 1 + later for later in _cuts(counts[cut + 1 :]))]


def _information(counts: Array) -> Array:
    """Each row's size times its entropy."""
    return -(counts * np.log(np.maximum(counts, 1) / counts.sum(axis=1, keepdims=True))).sum(axis=1)
