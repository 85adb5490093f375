"""Tests of multivariate normality. Each takes rows of full rank, and gives a statistic and a p-value."""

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
Outcome = tuple[float, float]
UNTESTED = (np.nan, np.nan)


@dataclass(frozen=True)
class Usable:
    """A group's complete rows, in the features that vary independently there."""

    x: Array
    weight: Array
    features: Array  # (d,) mask over the features given

    @staticmethod
    def of(x: Array, weight: Array) -> "Usable":
        missing = np.isnan(x)
        features: Any = ~missing.all(axis=0)
        complete = ~missing[:, features].any(axis=1)
        x, weight = x[complete][:, features], weight[complete]
        kept = independent(_centred(x, weight)[1]) if len(x) else np.zeros(x.shape[1], bool)
        features[features] = kept
        return Usable(x[:, kept], weight, features)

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
    z, rows = whitened(group.x, group.weight), int(group.weight.sum())
    sample = group.x[drawn(group.x, group.weight, SAMPLE_ROWS, seed)]
    few = Usable.of(sample, np.ones(len(sample)))
    return [
        (*mardia_skewness(z, group.weight), rows),
        (*mardia_kurtosis(z, group.weight), rows),
        (*(henze_zirkler(whitened(few.x, few.weight)) if few.is_enough else UNTESTED), len(sample)),
        (*(royston(few.x) if few.is_enough else UNTESTED), len(sample)),
        (*doornik_hansen(z, group.weight), rows),
    ]


def whitened(x: Array, weight: Array) -> Array:
    """To mean 0 and covariance I (divisor n), through the correlations, as Doornik and Hansen need."""
    centred, covariance = _centred(x, weight)
    return centred @ (inverse_root(correlation(covariance)) / np.sqrt(np.diag(covariance))).T


def _centred(x: Array, weight: Array) -> tuple[Array, Array]:
    centred = x - x[0]  # a constant feature becomes exactly 0
    centred -= weight @ centred / weight.sum()
    return centred, (centred.T * weight) @ centred / weight.sum()


def mardia_skewness(z: Array, weight: Array) -> Outcome:
    """Mardia (1970). The sum over pairs of rows equals that of the squared third moments, which is linear."""
    n, d = weight.sum(), z.shape[1]
    skewness = sum((((z.T * (weight * column)) @ z / n) ** 2).sum() for column in z.T)
    return n * skewness / 6, chdtrc(d * (d + 1) * (d + 2) / 6, n * skewness / 6)


def mardia_kurtosis(z: Array, weight: Array) -> Outcome:
    n, d = weight.sum(), z.shape[1]
    score = (weight @ (z**2).sum(axis=1) ** 2 / n - d * (d + 2)) / np.sqrt(8 * d * (d + 2) / n)
    return score, 2 * ndtr(-abs(score))


def henze_zirkler(z: Array) -> Outcome:
    """Henze and Zirkler (1990), with their log-normal approximation."""
    n, d = z.shape
    b = ((2 * d + 1) * n / 4) ** (2 / (d + 4)) / 2  # their beta, squared
    length = (z**2).sum(axis=1)
    pairs = z @ (b * z.T) - b / 2 * length
    pairs -= b / 2 * length[:, None]
    singles = 2 * (1 + b) ** (-d / 2) * np.exp(-b / (2 + 2 * b) * length).sum()
    a, w = 1 + 2 * b, (1 + b) * (1 + 3 * b)
    statistic = np.exp(pairs, out=pairs).sum() / n - singles + n * a ** (-d / 2)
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
    squares = z * z
    skewness, kurtosis = weight @ (squares * z) / n, weight @ (squares * squares) / n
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
