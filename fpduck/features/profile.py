"""The profile: each bag as one row of named summaries, raw and adjusted for its conditions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from fpduck.core.arrays import Array, frozen
from fpduck.core.caching import cached_property
from fpduck.features.adjusting import Adjusted
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.pooled import POOLED, Pooled, pool
from fpduck.features.scaling import StandardCells
from fpduck.features.sequences import Sequences
from fpduck.features.trends import TRENDS

# These bound the profile's width. The commonest levels come first.
MAX_SHARES = 200  # levels that get a share of the rows
MAX_LEVEL_MEANS = 200  # levels x features that get a mean
MAX_LEVEL_TRENDS = 30  # levels x features that get trends
COMMON = 0.2  # the share of bags that a level needs for means or trends
MAX_CORRELATED = 20  # with more features, their pairs would swamp the other columns
TINY = 1e-14  # a smaller variance is rounding
LEVEL_TRENDS = [summary for summary in TRENDS if summary.name in ("last", "slope", "mean_abs_step")]
SIZES = ("rows", "cells", "rows_per_cell")


class Column(NamedTuple):
    summary: str
    dimension: str = "ratio"  # as in `Summary`
    feature: int = -1
    adjusted: bool = (
        False  # for the conditions: it is of the readings less what their levels lead one to expect
    )
    level: int = -1  # in the hierarchy's numbering
    other: int = -1  # a correlation's second feature, or a concentration's factor
    timed: bool = False


@dataclass(frozen=True)
class Profile:
    features: int
    factors: Array  # as `FactorHierarchy.factor`
    shared: Array  # the levels that have a share
    with_means: int  # how many of those have means
    with_trends: Array  # the levels that have trends
    mixed: bool  # whether conditions change within bags; otherwise adjusting only moves a bag as a whole
    timed: bool

    @staticmethod
    def choose(hierarchy: FactorHierarchy, cells: StandardCells, timed: bool) -> "Profile":
        d, pairs = cells.mean.shape[1], np.sort(cells.level * cells.bags + cells.bag, axis=None)
        bags = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // cells.bags, minlength=hierarchy.levels)
        commonest = np.argsort(-bags, kind="stable")[:MAX_SHARES]
        shared = commonest[bags[commonest] >= 3]
        common, factor = shared[bags[shared] >= COMMON * cells.bags], hierarchy.factor_of_level()
        changing = common[np.bincount(factor, bags, len(hierarchy.factor))[factor[common]] > cells.bags]
        return Profile(
            features=d,
            factors=hierarchy.factor,
            shared=shared,
            with_means=min(len(common), MAX_LEVEL_MEANS // max(d, 1)),
            with_trends=changing[: MAX_LEVEL_TRENDS // max(d, 1)],
            mixed=len(cells.bag) > cells.bags,
            timed=timed,
        )

    @cached_property
    def columns(self) -> list[Column]:
        """In the order of `of`. Those that need time come last."""
        each, d = range(self.features), self.features

        def block(summary: str, dimension: str, **more: Any) -> list[Column]:
            return [Column(summary, dimension, j, **more) for j in each]

        found = [column for s in POOLED for column in block(s.name, s.dimension)]
        found += [
            column for s in self._adjusted(POOLED) for column in block(s.name, s.dimension, adjusted=True)
        ]
        found += block("sd_between_cells", "difference", adjusted=True) + [Column(name) for name in SIZES]
        pairs = zip(*np.triu_indices(d if d <= MAX_CORRELATED else 0, 1))
        found += [Column("correlation", feature=int(i), adjusted=True, other=int(j)) for i, j in pairs]
        found += [Column("share", level=level) for level in self.shared.tolist()]
        found += [Column("concentration", other=factor) for factor in [*self.factors.tolist(), -1]]
        for name, dimension in ("mean", "reading"), ("contrast", "difference"):
            for level in self.shared[: self.with_means].tolist():
                found += block(name, dimension, adjusted=True, level=level)
        if self.timed:
            kinds = [(TRENDS, False, -1), (self._adjusted(TRENDS), True, -1)]
            for summaries, adjusted, level in kinds + [
                (LEVEL_TRENDS, True, at) for at in self.with_trends.tolist()
            ]:
                for s in summaries:
                    found += block(s.name, s.dimension, adjusted=adjusted, level=level, timed=True)
            found += [Column(name, "time", timed=True) for name in ("time_span", "wait")]
        return found

    def of(self, bags: Adjusted, sequences: Sequences | None) -> Array:
        """(columns, bags) in standard units, NaN where a bag lacks the rows for a summary."""
        found = [*self._static(bags.cells, bags.centre)]
        if self.timed:
            assert sequences is not None
            for summaries, trends in (
                (TRENDS, sequences.raw_trends),
                (self._adjusted(TRENDS), sequences.trends),
            ):
                found += [summary.of(trends) for summary in summaries]
            for level in self.with_trends:
                trends = sequences.trends_where((bags.cells.level == level).any(axis=0))
                found += [summary.of(trends) for summary in LEVEL_TRENDS]
            found.append(np.column_stack([sequences.series.span, sequences.wait]))
        return np.concatenate(
            [block.T for block in found], out=np.empty((len(self.columns), bags.cells.bags))
        )

    def _adjusted(self, summaries: list) -> list:
        """The summaries that adjusting changes."""
        if not self.mixed:
            return [s for s in summaries if s.dimension == "reading" and len(self.factors)]
        return [s for s in summaries if s.name not in ("measured_share", "time_since_measured")]

    def _static(self, cells: StandardCells, centre: Array) -> Iterator[Array]:
        bag, count, d = cells.bag, cells.bags, self.features
        raw = Pooled(cells.n, cells.measured, cells.mean, cells.measured * cells.sd**2, cells.low, cells.high)
        residual = cells.mean - centre
        pooled = pool(bag, count, raw)
        adjusted = pool(
            bag, count, raw._replace(mean=residual, low=cells.low - centre, high=cells.high - centre)
        )
        yield from (summary.of(pooled) for summary in POOLED)
        yield from (summary.of(adjusted) for summary in self._adjusted(POOLED))

        starts = np.searchsorted(bag, np.arange(count + 1))
        rows, size = np.add.reduceat(cells.n, starts[:-1]), np.diff(starts)
        slot = np.full(max(cells.level.max(initial=0), self.shared.max(initial=0)) + 2, -1)
        slot[self.shared] = np.arange(len(self.shared))
        between, products = np.zeros((count, d)), np.zeros((count, d * (d + 1) // 2 * (d <= MAX_CORRELATED)))
        _scatter(
            starts,
            cells.measured,
            residual,
            adjusted.mean,
            cells.place,
            frozen(cells.scatter),
            cells.gain,
            between,
            products,
        )
        shares, means = (
            np.zeros((count, len(self.shared) + len(self.factors) + 1)),
            np.zeros((count, self.with_means, d)),
        )
        _pivot(starts, cells.n / rows[bag], cells.measured, residual, cells.level, slot, shares, means)
        i, j = np.triu_indices(d if d <= MAX_CORRELATED else 0)
        spread = np.sqrt(np.where(adjusted.squares > TINY * adjusted.measured, adjusted.squares, np.nan))
        yield between
        yield np.column_stack([rows, size, rows / size])
        yield products[:, i < j] / (spread[:, i[i < j]] * spread[:, j[i < j]])
        yield shares
        yield means.reshape(count, -1)
        yield (means - adjusted.mean[:, None]).reshape(count, -1)


@njit(cache=True, nogil=True, error_model="numpy")
def _scatter(
    starts: Array,
    measured: Array,
    residual: Array,
    mean: Array,
    place: Array,
    scatter: Array,
    gain: Array,
    between: Array,
    products: Array,
) -> None:
    """Fills in the sd of each bag's cells' residuals, and the packed scatter of its rows' about `mean`."""
    d = residual.shape[1]
    gap, count, total = np.zeros(d), np.zeros(d), np.zeros(d)
    for b in range(len(between)):
        for j in range(d):
            count[j] = total[j] = 0.0
        for c in range(starts[b], starts[b + 1]):
            for j in range(d):
                gap[j] = residual[c, j] - mean[b, j] if measured[c, j] > 0 else 0.0
                count[j] += measured[c, j] > 0
                total[j] += gap[j]
                between[b, j] += gap[j] * gap[j]
            p = np.uint64(0)
            for i in range(np.uint64(d if products.shape[1] else 0)):
                for j in range(
                    np.uint64(d) - i
                ):  # unsigned, or the test for negative indices stops vectorising
                    across = min(measured[c, i], measured[c, i + j]) * gap[i] * gap[i + j]
                    products[b, p + j] += scatter[place[c], p + j] * gain[c, i] * gain[c, i + j] + across
                p += np.uint64(d) - i
        for j in range(d):
            squares = max(between[b, j] - total[j] * total[j] / count[j], 0.0)
            between[b, j] = np.sqrt(squares / (count[j] - 1)) if count[j] > 1 else np.nan


@njit(cache=True, nogil=True, error_model="numpy")
def _pivot(
    starts: Array,
    part: Array,
    measured: Array,
    residual: Array,
    level: Array,
    slot: Array,
    shares: Array,
    means: Array,
) -> None:
    """Fills in the levels' shares, then their concentrations (sums of squared shares); and their means."""
    (bags, pivoted, d), shared = means.shape, shares.shape[1] - len(level) - 1
    share, count = np.zeros(len(slot)), np.zeros((pivoted, d))  # new levels meet in the last share
    for b in range(bags):
        first, last = starts[b], starts[b + 1]
        for c in range(first, last):
            shares[b, -1] += part[c] * part[c]
        for step in range(len(level)):
            for c in range(first, last):
                share[level[step, c]] += part[c]
                at = slot[level[step, c]]
                for j in range(d if 0 <= at < pivoted else 0):
                    if measured[c, j] > 0:
                        means[b, at, j] += measured[c, j] * residual[c, j]
                        count[at, j] += measured[c, j]
            for c in range(first, last):
                which = level[step, c]
                if slot[which] >= 0:
                    shares[b, slot[which]] += share[which]
                shares[b, shared + step] += share[which] * share[which]
                share[which] = 0.0
        for at in range(pivoted):
            for j in range(d):
                means[b, at, j] /= count[at, j]
                count[at, j] = 0.0
