"""Statistics of count tables: how much a factor tells about the label, and which levels matter."""

import numpy as np

from fpduck.core.arrays import Array


def entropy(counts: Array) -> float:
    """In nats, of counts of any shape."""
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def mutual_information(table: Array) -> float:
    return max(entropy(table.sum(axis=0)) + entropy(table.sum(axis=1)) - entropy(table), 0.0)


def cramers_v(table: Array) -> float:
    """From 0 to 1, with no correction for bias or continuity; 0 where either side has one value."""
    table = table[table.sum(axis=1) > 0][:, table.sum(axis=0) > 0].astype(float)
    if min(table.shape) < 2:
        return 0.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    chi_square = ((table - expected) ** 2 / expected).sum()
    return min(float(np.sqrt(chi_square / table.sum() / (min(table.shape) - 1))), 1.0)


def theils_u(table: Array) -> float:
    """The share of the columns' entropy that the rows explain; 0 where there is none to explain.

    With levels down and classes across, it is the label's U given the factor. Transpose for the reverse.
    """
    uncertainty = entropy(table.sum(axis=0))
    return min(mutual_information(table) / uncertainty, 1.0) if uncertainty > 0 else 0.0


def pareto_kept(counts: Array, coverage: float) -> Array:
    """A mask of the fewest levels, most frequent first, that hold `coverage` of the total.

    Among equal counts the earlier level goes first. A level with no count is never kept.
    """
    order = np.argsort(-counts.astype(float), kind="stable")
    before = np.cumsum(counts[order]) - counts[order]
    kept = np.empty(len(counts), bool)
    # The slack keeps a share of exactly `coverage` from reading as just short of it.
    kept[order] = before < coverage * counts.sum() * (1 - 1e-12)
    return kept
