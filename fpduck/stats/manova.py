"""One-way multivariate analysis of variance, from each class's count, mean and scatter."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from fpduck.core.arrays import Array
from fpduck.stats.spread import correlation, inverse_root

TESTS = ("Pillai", "Wilks", "Hotelling-Lawley", "Roy")


@dataclass(frozen=True)
class Tests:
    """Each array follows TESTS."""

    statistic: Array
    p_value: Array
    f_value: Array
    df1: Array
    df2: Array


def between(n: Array, mean: Array) -> Array:
    """(d, d) the scatter of the classes' means (k, d), each counted `n` times."""
    gap = mean - mean[0]  # first, so that a large common offset costs no digits
    gap = gap - n @ gap / n.sum()
    return (gap.T * n) @ gap


def tests(hypothesis: Array, error: Array, classes: int, rows: float) -> Tests:
    """The sum of the two scatters must have full rank, and rows - classes must reach the features' count.

    The F approximations are Pillai's (1955), Rao's (1951) and McKeon's (1974); Roy's is an upper bound.
    """
    total = hypothesis + error
    whitening = inverse_root(correlation(total)) / np.sqrt(np.diag(total))
    p, q, v = len(total), classes - 1, rows - classes
    s, r = min(p, q), max(p, q)
    share = np.linalg.eigvalsh(whitening @ hypothesis @ whitening.T)[-s:].clip(0, 1)
    rest = np.linalg.eigvalsh(whitening @ error @ whitening.T)[:s][::-1].clip(0, 1)  # 1 - share, in full
    m, n = (r - s - 1) / 2, (v - p - 1) / 2
    t = np.sqrt((p**2 * q**2 - 4) / (p**2 + q**2 - 5)) if p**2 + q**2 > 5 else 1.0
    if n > 1:
        b = (p + 2 * n) * (q + 2 * n) / (2 * (2 * n + 1) * (n - 1))
        trace_df = (float(p * q), 4 + (p * q + 2) / (b - 1))
        trace_scale = (trace_df[1] - 2) / (2 * n)
    else:  # too few rows for McKeon's: Pillai and Samson's (1959)
        trace_df, trace_scale = (s * (2 * m + s + 1), 2 * (s * n + 1)), s
    df1, df2 = np.array(
        [
            (s * (2 * m + s + 1), s * (2 * n + s + 1)),
            (p * q, (v - (p - q + 1) / 2) * t - (p * q - 2) / 2),
            trace_df,
            (r, v - r + q),
        ]
    ).T
    with np.errstate(divide="ignore", invalid="ignore"):  # classes may be apart with no scatter at all
        roots, wilks = share / rest, rest.prod()
        odds = [share.sum() / rest.sum(), wilks ** (-1 / t) - 1, roots.sum() / trace_scale, roots.max()]
        f_value = np.where(df2 > 0, np.maximum(odds, 0) * df2 / df1, np.nan)
    statistic = np.array([share.sum(), wilks, roots.sum(), roots.max()])
    return Tests(statistic, fdtrc(df1, df2, f_value), f_value, df1, df2)
