"""Leave-one-out by subtraction, and the choice of bins and tolerance by it."""

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from fpduck.cells.data import Data, Rows
from fpduck.core.arrays import Array, frozen
from fpduck.core.codes import scramble
from fpduck.core.options import Options
from fpduck.methods.fuzzy import kernels
from fpduck.methods.fuzzy.bins import FINE, OUTSIDE, Extent
from fpduck.methods.fuzzy.counts import Counts
from fpduck.methods.fuzzy.scorer import order_of, verdicts_of
from fpduck.methods.holdout import NOT_TRIED

BIN_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32)  # each about 1.4 times the last
TOLERANCES = (0.1, 0.0, 0.05, 0.2, 0.4)  # the bins are chosen at the first
SEARCH_ROWS = 2_500  # enough to measure an error rate to a point

Setting = tuple[int, float]  # bins, tolerance


@dataclass(frozen=True)
class ErrorRates:
    """Shares of bags."""

    wrong: float
    rejected: float

    @staticmethod
    def of(verdicts: Array, label: Array) -> "ErrorRates":
        tried = verdicts != NOT_TRIED
        verdicts, label = verdicts[tried], label[tried]
        return ErrorRates(float(np.mean((verdicts >= 0) & (verdicts != label))), float(np.mean(verdicts < 0)))


@dataclass(frozen=True)
class Validator:
    data: Data
    extent: Extent
    options: Options
    joint: bool

    def count(self, setting: Setting) -> Counts:
        return Counts.of(self.data, self.extent.bins(*setting), self.joint)

    def rows_of(self, bags: Array) -> Rows:
        assert self.data.rows is not None
        return self.data.rows.take(np.flatnonzero(bags[self.data.bag][self.data.rows.cell]))

    def leave_out(self, counts: Counts, tolerance: float, rows: Rows) -> tuple[Array, Array]:
        """The bags of these rows, and their verdicts by the counts without their own group."""
        data, bins = self.data, counts.bins
        rows = rows.take(np.argsort(data.cv_group[data.bag[rows.cell]], kind="stable"))
        bag = data.bag[rows.cell]
        cv_group, places = data.cv_group[bag], bins.places(data, rows)
        rule = counts.rule(self.options["aggregate"])
        label = data.label[bag].astype(np.int64)
        unused = np.zeros_like(rule.counts), np.zeros_like(rule.outside)
        cells = kernels.count(places, label, rows.weight, rule.starts, *unused)
        places[:, bins.factors :][self.extent.beyond_the_others(rows.x, cv_group, tolerance)] = OUTSIDE
        ends = np.append(np.flatnonzero(cv_group[1:] != cv_group[:-1]) + 1, len(cv_group))
        final = kernels.leave_out(places, cells, rows.weight, ends, rule)
        bags, bag = np.unique(bag, return_inverse=True)
        votes, possibility = np.zeros((2, len(bags), final.shape[1]))
        kernels.vote(final, bag, rows.weight, votes, possibility)
        return bags, verdicts_of(votes, order_of(votes, possibility, rule.class_rows))

    def search(self, bags: Array) -> dict[Setting, ErrorRates]:
        """The settings tried on these bags alone, best first: the bins, and then the tolerance for them."""
        rows = self._sample(bags)
        sampled = replace(self, data=replace(self.data, rows=rows))
        tried: dict[Setting, ErrorRates] = {}

        def best(settings: list[Setting]) -> list[Setting]:
            for setting in settings:
                if setting not in tried:
                    tested, verdicts = sampled.leave_out(sampled.count(setting), setting[1], rows)
                    tried[setting] = ErrorRates.of(verdicts, self.data.label[tested])
            return sorted(tried, key=lambda s: (round(tried[s].wrong + tried[s].rejected, 9), tried[s].wrong))

        given = self.options["bins"], self.options["tolerance"]
        tolerances = TOLERANCES if given[1] is None else (given[1],)
        count, _ = best(
            [(count, tolerances[0]) for count in (BIN_COUNTS if given[0] is None else (given[0],))]
        )[0]
        return {setting: tried[setting] for setting in best([(count, tolerance) for tolerance in tolerances])}

    def _sample(self, bags: Array) -> Rows:
        """The distinct rows of these bags with the lowest random keys, whatever their order and units."""
        data, rows = self.data, self.data.rows
        assert rows is not None
        cell_keys = data.cv_group[data.bag]
        for codes in data.codes.T:
            cell_keys = scramble(cell_keys) + codes.astype(np.uint64)
        low, high = self.extent.ends.T
        scale = np.divide(FINE, high - low, out=np.zeros(len(low)), where=high > low)
        cell_keys = np.where(
            bags[data.bag], scramble(cell_keys + data.bag.astype(np.uint64)) | np.uint64(1), 0
        )
        keys = _random_keys(frozen(rows.x), frozen(rows.cell, rows.cell.dtype), cell_keys, low.copy(), scale)
        share = 2 * SEARCH_ROWS / len(keys)
        while True:
            near = np.flatnonzero(keys < min(share, 1.0))
            _, first, copy_of = np.unique(keys[near], return_index=True, return_inverse=True)
            if len(first) >= SEARCH_ROWS or share >= 1:
                weight = np.bincount(copy_of, rows.weight[near])[:SEARCH_ROWS]
                return replace(rows.take(near[first[:SEARCH_ROWS]]), weight=weight)
            share *= 4


@njit(cache=True, nogil=True)
def _random_keys(x: Array, cell: Array, cell_keys: Array, low: Array, scale: Array) -> Array:
    """A number in [0, 1) that follows from each row's cell and values; 1 where the cell's key is 0."""
    keys = np.ones(len(x))
    for r in range(len(x)):
        key = cell_keys[cell[r]]
        if key != 0:
            for j in range(x.shape[1]):
                # Round values never lie at 0.382 of a step, so a change of units moves none to the next.
                step = 0 if np.isnan(x[r, j]) else 1 + int((x[r, j] - low[j]) * scale[j] + 0.382)
                key = (key + np.uint64(step)) * np.uint64(0x9E3779B97F4A7C15)
                key ^= key >> np.uint64(32)
            keys[r] = (key >> np.uint64(11)) / 2.0**53
    return keys
