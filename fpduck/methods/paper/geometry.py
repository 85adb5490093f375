"""The shape of a group of rows, and distances from it, for the method and the public functions."""

import numpy as np
from numba import njit

from fpduck.cells.moments import Moments
from fpduck.core.arrays import Array

# A covariance counts as singular when its features' variance inflation factors add up to more than this.
# Rounding leaves exactly collinear features at about 1e14 or more.
MAX_INFLATION = 1e11
BLOCK = 128  # rows whose distances are worked out side by side


def covariances(moments: Moments) -> Array:
    return moments.matrices() / (moments.n - 1)[:, None, None]


def acceptable(moments: Moments) -> Array:
    """(c,) whether there are more rows than features, and the covariance is invertible."""
    # The variance of a constant is rounding error, not zero, so its extremes decide.
    candidate = (moments.n > moments.mean.shape[1]) & (moments.high > moments.low).all(axis=1)
    candidate[candidate] = whiteners(covariances(moments.take(np.flatnonzero(candidate))))[1]
    return candidate


def principal_axes(covariance: Array, count: int) -> Array:
    """(c, count, d) unit eigenvectors, largest eigenvalue first."""
    return np.ascontiguousarray(
        np.linalg.eigh(covariance).eigenvectors.transpose(0, 2, 1)[:, ::-1][:, :count]
    )


def cosines(a: Array, b: Array) -> Array:
    """(c, count) between the i-th axes of a and of b, without their sign. Their mean is beta."""
    return np.minimum(np.abs(np.einsum("cij,cij->ci", a, b)), 1.0)


def whiteners(covariance: Array) -> tuple[Array, Array]:
    """Lower triangular W with W C W' = I for each covariance C, and whether that C is invertible."""
    whitener, invertible = np.zeros(covariance.shape), np.zeros(len(covariance), bool)
    _invert_factors(np.array(covariance, float, order="C"), whitener, invertible)
    return whitener, invertible


@njit(cache=True, nogil=True, error_model="numpy")
def _invert_factors(covariance: Array, whitener: Array, invertible: Array) -> None:
    """Cholesky's factor and its inverse, row by row. LAPACK would stop at the first singular matrix."""
    d = covariance.shape[1]
    factor = np.empty((d, d))
    for c in range(len(covariance)):
        inflation = 0.0  # the trace of the inverse correlation matrix, which units do not change
        for i in range(d):
            for j in range(i + 1):
                rest = covariance[c, i, j]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
            for j in range(i + 1):
                rest = 1.0 if i == j else 0.0
                for k in range(j, i):
                    rest -= factor[i, k] * whitener[c, k, j]
                whitener[c, i, j] = rest / factor[i, i]
                inflation += whitener[c, i, j] ** 2 * covariance[c, j, j]
        invertible[c] = inflation < MAX_INFLATION  # false for NaN too


@njit(cache=True, nogil=True)
def order_by_cell(cell: Array, starts: Array) -> Array:
    """The rows' positions, cell after cell. A counting sort: one pass, and the rows stay where they are."""
    order, free = np.empty(len(cell), np.int64), starts.copy()
    for row in range(len(cell)):
        order[free[cell[row]]] = row
        free[cell[row]] += 1
    return order


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def distance_sums(
    x: Array,
    weight: Array,
    order: Array,
    starts: Array,
    cell: Array,
    shape: Array,
    mean: Array,
    whitener: Array,
) -> Array:
    """(pairs, 2) weighted sums of Mahalanobis distances, and of their squares.

    Pair p is the rows of `cell[p]` under the mean and whitener `shape[p]`. Adjacent pairs of one cell read
    its rows once.
    """
    d = x.shape[1]
    sums = np.zeros((len(cell), 2))
    block, centred = np.empty((d, BLOCK)), np.empty((d, BLOCK))
    copies, white, squared = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK)
    first = 0
    while first < len(cell):
        last = first + 1
        while last < len(cell) and cell[last] == cell[first]:
            last += 1
        end = starts[cell[first] + 1]
        for begin in range(starts[cell[first]], end, BLOCK):
            size = min(BLOCK, end - begin)
            rows = order[begin : begin + size]
            for r in range(size):
                copies[r] = weight[rows[r]]
            for j in range(d):  # feature by feature, so that many rows' cache misses overlap
                for r in range(size):
                    block[j, r] = x[rows[r], j]
            for pair in range(first, last):
                s = shape[pair]
                for r in range(size):
                    squared[r] = 0.0
                for i in range(d):
                    centre, diagonal = mean[s, i], whitener[s, i, i]
                    for r in range(size):
                        centred[i, r] = block[i, r] - centre
                        white[r] = diagonal * centred[i, r]
                    for j in range(i):
                        entry = whitener[s, i, j]
                        for r in range(size):
                            white[r] += entry * centred[j, r]
                    for r in range(size):
                        squared[r] += white[r] * white[r]
                total, squares = 0.0, 0.0
                for r in range(size):
                    total += copies[r] * np.sqrt(squared[r])
                    squares += copies[r] * squared[r]
                sums[pair, 0] += total
                sums[pair, 1] += squares
        first = last
    return sums
