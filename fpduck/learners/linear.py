"""Steady learners: a linear discriminant, ridge regression, and a kernel ridge regression.

Products over all the rows are in single precision, for speed: the columns are binned anyway. Each `fit`
gives one learner per penalty.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

from fpduck.core.arrays import Array
from fpduck.learners.outcome import Outcome

WIDTH = 0.5  # the kernel is exp(-WIDTH x squared distance), where the total variance is 1
FOCUS = 0.25  # the power of a column's relevance in the kernel's distance: sharper overfits small tables
CHOLESKY_FROM = 600  # equations: fewer are solved as fast without it


@dataclass(frozen=True)
class Linear:
    slope: Array  # (p, width)
    constant: Array  # (width,)

    def scores(self, x: Array) -> Array:
        return x @ self.slope.astype(x.dtype) + self.constant

    def support(self, x: Array, contrast: Array) -> Array:
        """(rows, p) each column's part in `scores` · `contrast`, as against a row of zeros."""
        return x * (contrast @ self.slope.T)


@dataclass(frozen=True)
class NystroemRidge:
    """A Gaussian kernel ridge regression, on a sample of landmarks (Williams and Seeger, 2001)."""

    scale: Array  # (p,)
    landmark: Array  # (m, p) float32, before scaling
    vote: Array  # (m, width)

    def scores(self, x: Array) -> Array:
        return _kernel(x, self.scale, self.landmark) @ self.vote

    def support(self, x: Array, contrast: Array) -> Array:
        """As `Linear`'s. Each landmark's change is shared out as the change in its exponent is."""
        x, landmark = x * self.scale, self.landmark * self.scale
        change = 2 * x @ landmark.T - np.square(x).sum(axis=1, keepdims=True)
        change = np.where(np.abs(change) < 1e-12, 1e-12, change)
        rate = (contrast @ self.vote.T) * np.exp(-np.square(landmark).sum(axis=1)) * np.expm1(change) / change
        return x * (2 * rate @ landmark - x * rate.sum(axis=1, keepdims=True))


class _ClassMoments:
    """Of (rows, p) columns. Numbers are taken band by band, so that a curved dependence counts too."""

    def __init__(self, x: Array, outcome: Outcome) -> None:
        member = (outcome.label[:, None] == np.arange(outcome.classes)).astype(x.dtype)
        size, sums = np.bincount(outcome.label, minlength=outcome.classes), (member.T @ x).astype(float)
        self.mean = sums.sum(axis=0) / len(x)
        self.class_mean = (sums - np.outer(size, self.mean)) / (size[:, None] + 0.5)  # about `mean`
        self.variance = np.maximum(np.einsum("bp,bp->p", x, x) / len(x) - self.mean**2, 0) + 1e-4
        # The share of a column's variance that lies between classes.
        self.relevance = (size @ np.square(self.class_mean) / self.variance + 1) / len(x)

    def scale(self, weight: Array, focus: float) -> Array:
        """Gives the columns variances in proportion to weight and relevance, and a total of 1."""
        weight = weight * self.relevance**focus
        return np.sqrt(weight / (weight @ self.variance))


def relevance(x: Array, outcome: Outcome) -> Array:
    """(p,) the share of each column's variance that lies between the classes."""
    return _ClassMoments(x, outcome).relevance


def fit_discriminant(x: Array, outcome: Outcome, weight: Array, penalties: Sequence[float]) -> list[Linear]:
    """A penalty shrinks the covariance: it is in rows' worth of the total variance."""
    moments = _ClassMoments(x, outcome)
    scale = moments.scale(weight, 0.5)
    means = moments.class_mean * scale
    rest = x * scale.astype(np.float32)
    rest -= (means + moments.mean * scale).astype(np.float32)[outcome.label]
    slopes = [slope * len(x) * scale[:, None] for slope in _ridge_solutions(rest, means.T, penalties)]
    return [
        Linear(slope, -np.einsum("kp,pk->k", moments.mean + moments.class_mean / 2, slope))
        for slope in slopes
    ]


def fit_ridge(x: Array, outcome: Outcome, weight: Array, penalties: Sequence[float]) -> list[Linear]:
    moments, mean = _ClassMoments(x, outcome), outcome.response.mean(axis=0)
    scale = moments.scale(weight, 0.5)
    centred = (x - moments.mean.astype(np.float32)) * scale.astype(np.float32)
    right = centred.T @ (outcome.response - mean).astype(np.float32)
    slopes = [slope * scale[:, None] for slope in _ridge_solutions(centred, right, penalties)]
    return [Linear(slope, mean - moments.mean @ slope) for slope in slopes]


def fit_wide_ridge(
    x: Array, gram: Array, rows: Array, outcome: Outcome, penalties: Sequence[float]
) -> list[Linear]:
    """On these rows of `x`, which has thousands of columns. `gram` is `x @ x.T`, shared between folds."""
    gram, mean = gram[rows].take(rows, axis=1).astype(float), outcome.response.mean(axis=0)
    typical = gram.mean(axis=0)
    gram -= typical  # as if the columns were centred on these rows
    gram -= (typical - typical.mean())[:, None]
    found = []
    for penalty in penalties:
        dual = np.zeros((len(x), outcome.width))
        dual[rows] = _solve(gram, penalty * x.shape[1], outcome.response - mean)
        slope = (x.T @ dual.astype(np.float32)).astype(float)
        found.append(Linear(slope, mean - typical @ dual[rows]))
    return found


def fit_kernel_ridge(
    x: Array, outcome: Outcome, weight: Array, penalties: Sequence[float], landmarks: int, focus: float
) -> list[NystroemRidge]:
    """The rows come in a random order, and the first are the landmarks."""
    scale, landmark = _ClassMoments(x, outcome).scale(weight, focus) * WIDTH**0.5, x[:landmarks].copy()
    kernel, count = _kernel(x, scale, landmark).astype(float), len(landmark)
    response = outcome.response - (outcome.value is None) * outcome.response.mean(axis=0)
    if count == len(kernel):
        return [NystroemRidge(scale, landmark, _solve(kernel, penalty, response)) for penalty in penalties]
    gram, right = kernel.T @ kernel, kernel.T @ response
    return [NystroemRidge(scale, landmark, _solve(gram + p * kernel[:count], 1e-3, right)) for p in penalties]


def _solve(matrix: Array, penalty: float, right: Array) -> Array:
    """The matrix is symmetric, so its transpose will do, which is in the order that LAPACK reads."""
    penalised = matrix.astype(float).T
    penalised[np.diag_indices(len(matrix))] += penalty
    if len(matrix) > CHOLESKY_FROM:
        with suppress(np.linalg.LinAlgError):  # rounding has outweighed the penalty
            lower = np.linalg.cholesky(penalised)  # scipy's would hold the GIL
            return cho_solve((lower.T, False), right, check_finite=False)
    return np.linalg.solve(penalised, right)


def _ridge_solutions(x: Array, right: Array, penalties: Sequence[float]) -> list[Array]:
    """(x'x + penalty)⁻¹ right; by Woodbury's identity where there are more columns than rows."""
    if x.shape[1] <= len(x):
        gram = x.T @ x
        return [_solve(gram, penalty, right) for penalty in penalties]
    x = x.astype(float)
    gram, inner = x @ x.T, x @ right
    return [(right - x.T @ _solve(gram, penalty, inner)) / penalty for penalty in penalties]


def _kernel(x: Array, scale: Array, landmark: Array) -> Array:
    """In the precision of `x`."""
    landmark = landmark * scale
    exponent = x @ (2 * landmark * scale).astype(x.dtype).T
    exponent -= (np.square(x) @ np.square(scale).astype(x.dtype))[:, None]
    exponent -= np.square(landmark).sum(axis=1).astype(x.dtype)
    return np.exp(exponent, out=exponent)
