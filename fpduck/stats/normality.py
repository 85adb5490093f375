"""Tests of multivariate normality. Each takes rows of full rank, and gives a statistic and a p-value."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import chdtrc, ndtr, ndtri
from scipy.stats import shapiro

from fpduck.core.arrays import Array
from fpduck.stats.spread import correlation, drawn, independent, inverse_root

TESTS = ("Mardia skewness", "Mardia kurtosis", "Henze-Zirkler", "Royston", "Doornik-Hansen")
SAMPLE_ROWS = 2000  # Royston's approximation was fitted up to here; Henze-Zirkler takes every pair of rows
FEWEST_ROWS = 8  # for the transforms of skewness and kurtosis
BLOCK_VALUES = 2**15  # so many values, and a copy or two, stay in the processor's cache
Outcome = tuple[float, float]
UNTESTED = (np.nan, np.nan)


@dataclass(frozen=True)
class Usable:
    """A group's complete rows, in the features that vary independently there."""

    x: Array
    weight: Array
    features: Array  # (d,) mask over the features given
    mean: Array  # less the first row, which keeps its digits and makes a constant feature exactly 0
    covariance: Array  # with divisor n

    @staticmethod
    def of(x: Array, weight: Array) -> "Usable":
        features: Any = np.ones(x.shape[1], bool)
        if (missing := np.isnan(x)).any():
            features = ~missing.all(axis=0)
            complete = ~missing[:, features].any(axis=1)
            x, weight = x[complete][:, features], weight[complete]
        mean, covariance = np.zeros(x.shape[1]), np.zeros((x.shape[1], x.shape[1]))
        share = weight / weight.sum()
        for block in _blocks(x):
            mean += share[block] @ (x[block] - x[0])
        for block in _blocks(x):
            centred = x[block] - x[0] - mean
            covariance += (centred.T * share[block]) @ centred
        features[features] = kept = independent(covariance)
        return Usable(
            x if kept.all() else x[:, kept], weight, features, mean[kept], covariance[kept][:, kept]
        )

    def whitened(self) -> Array:
        """To mean 0 and covariance I, through the correlations, as Doornik and Hansen need."""
        whitener = inverse_root(correlation(self.covariance)) / np.sqrt(np.diag(self.covariance))
        z = np.empty(self.x.shape, order="F")  # the tests work on one feature at a time
        for block in _blocks(z):
            z.T[:, block] = whitener @ (self.x[block] - self.x[0] - self.mean).T
        return z

    @property
    def is_enough(self) -> bool:
        return self.x.shape[1] > 0 and self.weight.sum() >= max(FEWEST_ROWS, self.x.shape[1] + 2)

    @property
    def is_thin(self) -> bool:
        """Whether the bias of Mardia's kurtosis, 2d(d + 2)/n, nears its standard error."""
        return bool(self.x.shape[1] * (self.x.shape[1] + 2) > self.weight.sum())


def tests(group: Usable, seed: int) -> list[tuple[float, float, int]]:
    """The statistic, the p-value and the rows used, in the order of TESTS."""
    if not group.is_enough:
        return [(*UNTESTED, 0)] * len(TESTS)
    z, rows = group.whitened(), int(group.weight.sum())
    sample = group.x[drawn(group.x, group.weight, SAMPLE_ROWS, seed)]
    few = Usable.of(sample, np.ones(len(sample)))
    return [
        (*mardia_skewness(z, group.weight), rows),
        (*mardia_kurtosis(z, group.weight), rows),
        (*(henze_zirkler(few.whitened()) if few.is_enough else UNTESTED), len(sample)),
        (*(royston(few.x) if few.is_enough else UNTESTED), len(sample)),
        (*doornik_hansen(z, group.weight), rows),
    ]


def _blocks(x: Array) -> Iterator[slice]:
    rows = max(BLOCK_VALUES // max(x.shape[1], 1), 256)  # fewer rows would leave the time to Python
    return (slice(start, start + rows) for start in range(0, len(x), rows))


def mardia_skewness(z: Array, weight: Array) -> Outcome:
    """Mardia (1970). The sum over pairs of rows equals that of the squared third moments, which is linear."""
    n, d, skewness = weight.sum(), z.shape[1], 0.0
    for i in range(d):
        # The moments E[z_i z_j z_k] with j, k >= i. Each stands for its other orders too.
        rest = z.T[i:]
        third = sum((rest[:, at] * (weight[at] * rest[0, at])) @ rest[:, at].T for at in _blocks(rest.T))
        squares = np.square(third / n)
        skewness += squares[0, 0] + 3 * squares[0, 1:].sum() + 3 * squares[1:, 1:].sum()
    return n * skewness / 6, chdtrc(d * (d + 1) * (d + 2) / 6, n * skewness / 6)


def mardia_kurtosis(z: Array, weight: Array) -> Outcome:
    n, d = weight.sum(), z.shape[1]
    score = (weight @ np.einsum("ij,ij->i", z, z) ** 2 / n - d * (d + 2)) / np.sqrt(8 * d * (d + 2) / n)
    return score, 2 * ndtr(-abs(score))


def henze_zirkler(z: Array) -> Outcome:
    """Henze and Zirkler (1990), with their log-normal approximation."""
    n, d = z.shape
    b = ((2 * d + 1) * n / 4) ** (2 / (d + 4)) / 2  # their beta, squared
    length = (z**2).sum(axis=1)
    pairs = 0.0
    for start in range(0, n, 64):  # a few rows against themselves, and twice against all later rows
        some, later = slice(start, start + 64), slice(start, n)
        kernel = np.exp((b * z[some]) @ z[later].T - b / 2 * length[later] - b / 2 * length[some, None])
        pairs += 2 * kernel.sum() - kernel[:, :64].sum()
    singles = 2 * (1 + b) ** (-d / 2) * np.exp(-b / (2 + 2 * b) * length).sum()
    a, w = 1 + 2 * b, (1 + b) * (1 + 3 * b)
    statistic = pairs / n - singles + n * a ** (-d / 2)
    mean = 1 - a ** (-d / 2) * (1 + d * b / a + d * (d + 2) * b**2 / (2 * a**2))
    variance = (
        2 * (1 + 4 * b) ** (-d / 2)
        + 2 * a**-d * (1 + 2 * d * b**2 / a**2 + 3 * d * (d + 2) * b**4 / (4 * a**4))
        - 4 * w ** (-d / 2) * (1 + 3 * d * b**2 / (2 * w) + d * (d + 2) * b**4 / (2 * w**2))
    )
    spread = np.log1p(variance / mean**2)
    if spread < 1e-24:  # in dozens of dimensions the statistic's spread is below its rounding
        return statistic, np.nan
    return statistic, ndtr((np.log(mean / statistic) - spread / 2) / np.sqrt(spread))


def royston(x: Array) -> Outcome:
    """Royston (1983), with his normalising transforms of 1992.

    As in R's MVN, a feature with heavy tails gets Shapiro and Francia's W in place of Shapiro and Wilk's.
    """
    n, d = x.shape
    scaled = np.sort((x - x.mean(axis=0)) / x.std(axis=0), axis=0)
    expected = ndtri((np.arange(1, n + 1) - 3 / 8) / (n + 1 / 4))
    w = (expected @ scaled) ** 2 / (n * expected @ expected)
    for at in np.flatnonzero((scaled**4).mean(axis=0) <= 3):
        w[at] = shapiro(scaled[:, at]).statistic
    gap, size = np.log(np.maximum(1 - w, 1e-300)), np.log(n)
    if n < 12:
        gap = -np.log(np.maximum(0.459 * n - 2.273 - gap, 1e-300))
        mean = polyval(n, [0.544, -0.39978, 0.025054, -0.0006714])
        log_sd = polyval(n, [1.3822, -0.77857, 0.062767, -0.0020322])
    else:
        mean = polyval(size, [-1.5861, -0.31082, -0.083751, 0.0038915])
        log_sd = polyval(size, [-0.4803, -0.082676, 0.0030302])
    squares = ndtri(np.maximum(ndtr((mean - gap) / np.exp(log_sd)) / 2, 1e-300)) ** 2
    r = np.corrcoef(x.T).reshape(d, d)[~np.eye(d, dtype=bool)].clip(-1, 1)
    links = r**5 * (1 - 0.715 * (1 - r) ** 0.715 / polyval(size, [0.21364, 0, 0.015124, -0.0018034]))
    freedom = d / (1 + links.sum() / d)
    return (freedom * squares.mean(), chdtrc(freedom, freedom * squares.mean())) if freedom > 0 else UNTESTED


def doornik_hansen(z: Array, weight: Array) -> Outcome:
    """Doornik and Hansen (2008): each whitened feature's skewness and kurtosis, made normal."""
    n = weight.sum()
    skewness, kurtosis = np.zeros((2, z.shape[1]))
    for block in _blocks(z):
        squares = z[block] ** 2
        skewness += weight[block] @ (squares * z[block]) / n
        kurtosis += weight[block] @ (squares * squares) / n
    beta = 3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    omega = np.sqrt(2 * (beta - 1)) - 1
    y = skewness * np.sqrt((omega - 1) * (n + 1) * (n + 3) / (12 * (n - 2)))
    first = np.arcsinh(y) / np.sqrt(np.log(omega) / 2)
    common = (n + 5) * (n + 7) / (6 * (n - 3) * (n + 1) * (n**2 + 15 * n - 4))
    alpha = common * ((n - 2) * (n**2 + 27 * n - 70) + skewness**2 * (n - 7) * (n**2 + 2 * n - 5))
    chi = (kurtosis - 1 - skewness**2) * common * (n**3 + 37 * n**2 + 11 * n - 313)
    second = (np.cbrt(chi / (2 * alpha)) - 1 + 1 / (9 * alpha)) * np.sqrt(9 * alpha)
    statistic = (first**2 + second**2).sum()
    return statistic, chdtrc(2 * z.shape[1], statistic)
