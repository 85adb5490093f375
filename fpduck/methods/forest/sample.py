"""Rows as the trees see them: coded for growing, as plain values for voting, and thinned where many."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fpduck.cells.data import Data, Rows
from fpduck.core.arrays import Array
from fpduck.methods.forest.kernels import CODES, MISSING

POOL_ROWS = 250_000  # that the trees draw from: no tree draws more, so a larger pool would only cost memory


class Voters(NamedTuple):
    x: Array  # (n, attributes) level codes, then features
    bag: Array  # (n,)
    weight: Array  # (n,)

    def take(self, rows: Array) -> "Voters":
        return Voters(*(part[rows] for part in self))


def voters_of(data: Data, rows: Rows) -> Voters:
    x = np.empty((len(rows.cell), data.codes.shape[1] + rows.x.shape[1]))
    np.concatenate([data.codes[rows.cell], rows.x], axis=1, out=x)
    return Voters(x, data.bag[rows.cell].astype(np.int64), np.array(rows.weight, float))


def thin(data: Data, rows: Rows, bags: Array, most: int) -> Rows:
    """These bags' rows; or, of more than `most`, evenly spaced ones from each bag. `rows` is canonical."""
    rows = rows.take(np.flatnonzero(bags[data.bag[rows.cell]]))
    if len(rows.cell) <= most:
        return rows
    sizes = np.bincount(data.bag[rows.cell], rows.weight, data.bags)[bags]
    quota = np.minimum(sizes, max(most // len(sizes), 1)).astype(np.int64)
    turn = np.arange(quota.sum()) - np.repeat(np.cumsum(quota) - quota, quota)
    places = np.repeat(np.cumsum(sizes) - sizes, quota) + (turn + 0.5) * np.repeat(sizes / quota, quota)
    at, copies = np.unique(np.searchsorted(np.cumsum(rows.weight), places, "right"), return_counts=True)
    return replace(rows.take(at), weight=copies.astype(float))


@dataclass(frozen=True)
class Sample:
    """The rows that trees grow on. Coding reads no label, so every fold can share it."""

    codes: Array  # (attributes, n) uint16
    sizes: Array  # (attributes,) codes in use
    values: Array  # (attributes, CODES) the level that a code is, or the threshold just above it
    factors: int
    label: Array  # (n,)
    bag: Array  # (n,)
    copies: Array  # (n,) whole numbers
    has_gaps: Array  # (attributes,) bool

    @staticmethod
    def of(data: Data, rows: Rows) -> "Sample":
        """`rows` is canonical."""
        has_gaps = np.append(np.zeros(data.codes.shape[1], bool), np.isnan(rows.x).any(axis=0))
        rows = thin(data, rows, np.ones(data.bags, bool), POOL_ROWS)
        x, bag, weight = voters_of(data, rows)
        copies = np.ceil(weight * min(1.0, POOL_ROWS / weight.sum())).astype(np.int64)
        factors = data.codes.shape[1]
        codes = np.empty(x.shape[::-1], np.uint16)
        values = np.full((len(codes), CODES), -np.inf)
        for a, column in enumerate(x.T):
            codes[a], meanings = (_code_levels if a < factors else _code_numbers)(column, copies)
            values[a, 1 : 1 + len(meanings)] = meanings
        sizes = codes.max(axis=1).astype(np.int64) + 1
        label = data.label[bag].astype(np.int64)
        return Sample(codes, sizes, values, factors, label, bag, copies, has_gaps)

    def pool(self, bags: Array) -> Array:
        """The rows of these bags, each as often as it has copies."""
        return np.repeat(np.arange(len(self.bag)), self.copies * bags[self.bag])


def _code_levels(column: Array, copies: Array) -> tuple[Array, Array]:
    level = column.astype(np.int64)
    counts = np.bincount(level, copies)
    common = np.argsort(-counts, kind="stable")[: min(int(np.count_nonzero(counts)), CODES - 1)]
    code = np.full(len(counts), MISSING)
    code[common] = np.arange(1, len(common) + 1)
    return code[level], common


def _code_numbers(column: Array, copies: Array) -> tuple[Array, Array]:
    measured = ~np.isnan(column)
    distinct, rank = np.unique(column[measured], return_inverse=True)
    below = np.arange(max(len(distinct) - 1, 0))
    if len(distinct) >= CODES:
        mass = np.cumsum(np.bincount(rank, copies[measured]))
        below = np.intersect1d(below, np.searchsorted(mass, np.linspace(0, mass[-1], CODES)[1:-1]))
    # Just past the middle: a new value that is exactly halfway falls on the same side in any units.
    thresholds = distinct[below] + 0.5001 * (distinct[below + 1] - distinct[below])
    thresholds = np.where(thresholds < distinct[below + 1], thresholds, distinct[below])
    return np.where(measured, 1 + np.searchsorted(thresholds, column), MISSING), thresholds
