"""How far a value may lie from the training values, for methods whose rule would answer anything."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array, table, to_numpy
from fpduck.core.codes import rank
from fpduck.methods.protocol import Tables

MARGIN = 2.0  # times the widest ordinary departure: new data often passes that, but seldom doubles it
FEW_BAGS, FEW_VALUES = 10, 60  # so few show little of their range, and each makes the margin e times wider


@dataclass(frozen=True)
class Fences:
    low: Array  # (d,) each; infinite for a feature that hardly varied, since no rule leans on that
    high: Array

    @staticmethod
    def of(x: Array, weight: Array, bags: int) -> "Fences":
        """`x` is (n, d), NaN where missing, and `weight` counts each row's copies.

        They lie about 12 standard deviations out for normal values, and much further for a heavy tail.
        """
        centre, width = np.zeros(x.shape[1]), np.full(x.shape[1], np.inf)
        for j, column in enumerate(x.T):
            if (known := ~np.isnan(column)).any():
                centre[j] = _quantile(column[known], weight[known], 0.5)
            away = known & (column != centre[j])
            if (copies := weight[away].sum()) > 1:
                second = (copies - 1.5) / copies  # the largest departure may be wild
                shares = [min(0.75, second), second]
                usual, top = _quantile(np.abs(column[away] - centre[j]), weight[away], shares)
                width[j] = top * np.sqrt(top / usual) * MARGIN * np.exp(FEW_BAGS / bags + FEW_VALUES / copies)
        return Fences(centre - width, centre + width)

    @staticmethod
    def from_tables(tables: Tables, name: str = "fences") -> "Fences":
        return Fences(to_numpy(tables[name]["low"]), to_numpy(tables[name]["high"]))

    def to_tables(self, features: tuple[str, ...], name: str = "fences") -> Tables:
        return {name: table({"feature": features, "low": self.low, "high": self.high})}

    def only(self, features: Array) -> "Fences":
        """With no fence outside this (d,) mask."""
        return Fences(np.where(features, self.low, -np.inf), np.where(features, self.high, np.inf))

    def flags(self, x: Array, bag: Array, weight: Array, bags: int) -> tuple[Array, Array]:
        """(bags,) unusual: a value is past its fence; and withheld: most are, in one feature."""
        beyond = (x < self.low) | (x > self.high)
        unusual, withheld = np.zeros((2, bags), bool)
        for j in np.flatnonzero(beyond.any(axis=0)):
            unusual[bag[beyond[:, j]]] = True
            side = np.select([beyond[:, j], np.isnan(x[:, j])], [1, 0], -1)
            withheld |= np.bincount(bag, weight * side, bags) > 0
        return unusual, withheld


@dataclass(frozen=True)
class GroupMedians:
    """Fences on the residuals from these catch a value that would be ordinary under other conditions."""

    codes: Array  # (groups, factors) those with bags and rows enough
    median: Array  # (groups, d)

    @staticmethod
    def of(codes: Array, x: Array, bag: Array, weight: Array) -> "GroupMedians":
        """Each argument has one entry per row."""
        group, example = rank(list(codes.T), len(codes))
        bags = np.bincount(group[rank([group, bag], len(bag))[1]])
        large = np.flatnonzero((bags >= FEW_BAGS) & (np.bincount(group, weight) >= FEW_VALUES))
        members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group)))
        median = np.full((len(large), x.shape[1]), np.nan)
        for at, j in np.ndindex(median.shape):
            rows = members[large[at]]
            if len(rows := rows[~np.isnan(x[rows, j])]):
                median[at, j] = _quantile(x[rows, j], weight[rows], 0.5)
        return GroupMedians(codes[example[large]], median)

    def residuals(self, codes: Array, cell: Array, x: Array) -> Array:
        """NaN for the rows of other groups. `codes` has one entry per cell."""
        both = np.concatenate([self.codes, codes])
        group, example = rank(list(both.T), len(both))
        median = np.full((len(example), x.shape[1]), np.nan)
        median[group[: len(self.codes)]] = self.median
        return x - median[group[len(self.codes) :][cell]]


def _quantile(values: Array, weight: Array, share: float | list[float]) -> Array:
    return np.quantile(values, share, weights=weight, method="inverted_cdf")
