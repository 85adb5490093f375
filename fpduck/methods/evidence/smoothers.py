"""Two steady learners on the profile: a linear discriminant, and a kernel ridge regression."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array

SHRINKAGE = 1.0  # of the discriminant's covariance: bags' worth, in units of the total variance
LANDMARKS = 256
WIDTH = 0.5  # the kernel is exp(-WIDTH x squared distance), where the total variance is 1
RIDGE = 0.3
FOCUS = 0.25  # the power of a column's relevance in the kernel's distance


@dataclass(frozen=True)
class Summary:
    """What both learners need of their training bags, which come in a random order.

    Products over all the bags are in single precision, for speed: `x` holds only 256 different values.
    """

    x: Array  # (bags, p)
    label: Array  # (bags,)
    truth: Array  # (bags, classes) 0 or 1
    mean: Array  # (p,)
    class_mean: Array  # (classes, p) about `mean`
    variance: Array  # (p,)
    relevance: Array  # (p,) the share of a column's variance that lies between classes

    @staticmethod
    def of(x: Array, label: Array, classes: int) -> "Summary":
        truth = np.eye(classes, dtype=x.dtype)[label]
        size, sums = np.bincount(label, minlength=classes), (truth.T @ x).astype(float)
        mean = sums.sum(axis=0) / len(x)
        class_mean = (sums - np.outer(size, mean)) / (size[:, None] + 0.5)
        variance = np.maximum(np.einsum("bp,bp->p", x, x) / len(x) - mean**2, 0) + 1e-4
        relevance = (size @ np.square(class_mean) / variance + 1) / len(x)
        return Summary(x, label, truth, mean, class_mean, variance, relevance)

    def scale(self, weight: Array) -> Array:
        """Gives the columns variances in these proportions, and a total of 1."""
        return np.sqrt(weight / (weight @ self.variance))


@dataclass(frozen=True)
class Discriminant:
    slope: Array  # (p, classes)
    constant: Array  # (classes,)

    @staticmethod
    def fit(bags: Summary, weight: Array) -> "Discriminant":
        scale = bags.scale(weight * np.sqrt(bags.relevance))
        means = bags.class_mean * scale
        rest = bags.x * scale.astype(np.float32)
        rest -= (means + bags.mean * scale).astype(np.float32)[bags.label]
        count, p = rest.shape
        if p <= count:
            slope = np.linalg.solve(rest.T @ rest + SHRINKAGE * np.eye(p), means.T)
        else:  # the same, by Woodbury's identity
            inner = np.linalg.solve(rest @ rest.T + SHRINKAGE * np.eye(count), rest @ means.T)
            slope = (means.T - rest.T @ inner) / SHRINKAGE
        slope *= count * scale[:, None]
        return Discriminant(slope, -np.einsum("kp,pk->k", bags.mean + bags.class_mean / 2, slope))

    def evidence(self, x: Array) -> Array:
        return x @ self.slope + self.constant

    def support(self, x: Array, first: Array, second: Array) -> Array:
        """(bags, p) for `first` over `second`, as against a bag that is typical in every column."""
        return x * (self.slope.T[first] - self.slope.T[second])


@dataclass(frozen=True)
class Likeness:
    """A Gaussian kernel ridge regression, on a sample of landmarks (Williams and Seeger, 2001)."""

    scale: Array  # (p,)
    landmark: Array  # (m, p) scaled
    vote: Array  # (m, classes)

    @staticmethod
    def fit(bags: Summary, weight: Array) -> "Likeness":
        scale = bags.scale(weight * bags.relevance**FOCUS) * WIDTH**0.5
        landmark = bags.x[:LANDMARKS] * scale
        kernel, count = _kernel(bags.x, scale, landmark).astype(float), len(landmark)
        target = bags.truth - bags.truth.mean(axis=0)
        if count == len(kernel):
            return Likeness(scale, landmark, np.linalg.solve(kernel + RIDGE * np.eye(count), target))
        curve = kernel.T @ kernel + RIDGE * kernel[:count] + 1e-3 * np.eye(count)
        return Likeness(scale, landmark, np.linalg.solve(curve, kernel.T @ target))

    def evidence(self, x: Array) -> Array:
        return _kernel(x, self.scale, self.landmark) @ self.vote

    def support(self, x: Array, first: Array, second: Array) -> Array:
        """As the discriminant's. Each landmark's change is shared out as the change in its exponent is."""
        x, squares = x * self.scale, np.square(self.landmark).sum(axis=1)
        change = 2 * x @ self.landmark.T - np.square(x).sum(axis=1, keepdims=True)
        change = np.where(np.abs(change) < 1e-12, 1e-12, change)
        rate = (self.vote.T[first] - self.vote.T[second]) * np.exp(-squares) * np.expm1(change) / change
        return x * (2 * rate @ self.landmark - x * rate.sum(axis=1, keepdims=True))


def _kernel(x: Array, scale: Array, landmark: Array) -> Array:
    """In the precision of `x`."""
    exponent = x @ (2 * landmark * scale).astype(x.dtype).T
    exponent -= (np.square(x) @ np.square(scale).astype(x.dtype))[:, None]
    exponent -= np.square(landmark).sum(axis=1).astype(x.dtype)
    return np.exp(exponent, out=exponent)
