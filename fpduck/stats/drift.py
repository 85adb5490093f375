"""Whether each feature's level or spread differs from training, under the same conditions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from fpduck.cells.data import Data, Series
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.stats.matching import Cells, Timeline, comparable, is_wild, less_expected, stacked, timeline_of
from fpduck.stats.two_sample import Contrast, Sample, contrast

SIGNIFICANT = 0.01  # above this p-value, the date of a change would mostly be that of noise
SCALE_ROWS = 10  # a group with fewer rows cannot tell its own scale
MOST_LEVELS = 1000  # of a factor, for each to be tested apart
LEVEL_SIGNIFICANT = 0.001  # so that testing the levels too adds next to no false alarms
APART = 3.0  # standard errors, between the shifts of two levels that have not moved alike
ROUNDING = 1e-12  # relative to the values, a smaller difference is none


class Drift(NamedTuple):
    """Of one feature, with one entry per part of the new bags."""

    bags: Array
    shift: Array
    spread_ratio: Array
    p_value: Array
    since: Array  # in the units of `Series`
    shift_since: Array
    error: Array  # the standard error of `shift`
    factor: Array  # with `code`, the level that all these are of; or -1 for all levels
    code: Array


def drifts(old: Data, new: Data, unit: Array, label: Array, part: Array) -> Iterator[Drift]:
    """One per feature. `unit` is per training bag and then per new bag; `label` and `part` per new bag."""
    parts, halves = int(part.max()) + 1, []
    is_labelled = np.bincount(part, label >= 0) >= np.bincount(part) / 2
    for bags, classes in (is_labelled[part], label), (~is_labelled[part], np.full(new.bags, -1)):
        if bags.any():
            some, units = new.take(bags), np.append(unit[: old.bags], unit[old.bags :][bags])
            with np.errstate(all="ignore"):
                cells = stacked(old, some, units, classes[bags], part[bags])
            halves.append((some, cells, timeline_of(old, some, cells, parts)))
    for feature in range(features := len(old.vocabulary.features)):
        with np.errstate(all="ignore"):
            found = [_Feature(cells, feature, parts).drift(timeline) for _, cells, timeline in halves]
            if features == 1:
                found = [_by_level(old, some, cells, own) for (some, cells, _), own in zip(halves, found)]
        yield Drift(*(np.where(is_labelled, *pair) for pair in zip(found[0], found[-1])))


def _by_level(old: Data, new: Data, cells: Cells, pooled: Drift) -> Drift:
    """A lone feature may hold a quantity for each level, as in (unit, tag, value) rows, and drifts of
    several would cancel. So a level that has clearly moved, and not as the others have, stands for its part.
    """
    parts, found = len(pooled.bags), pooled
    for factor, codes in enumerate(cells.codes.T):
        piece, example = rank([cells.part[cells.is_new], codes[cells.is_new]], int(cells.is_new.sum()))
        part, code = cells.part[cells.is_new][example], codes[cells.is_new][example]
        if not parts < len(part) <= MOST_LEVELS * parts:
            continue
        finer = replace(cells, part=np.append(cells.part[~cells.is_new], piece))
        own = _Feature(finer, 0, len(part)).drift(timeline_of(old, new, finer, len(part)))
        best = np.lexsort((own.p_value, part))[np.searchsorted(part, np.arange(parts)).clip(0, len(part) - 1)]
        p_value = own.p_value[best] * np.bincount(part, own.bags > 0, parts) * cells.codes.shape[1]
        gap = np.abs(own.shift - own.shift[best][part]) / np.hypot(own.error, own.error[best][part])
        stands_out = (np.bincount(part, gap > APART, parts) > 0) | (pooled.p_value >= SIGNIFICANT)
        is_first = (found.factor < 0) | (p_value < found.p_value)
        chosen = (part[best] == np.arange(parts)) & (p_value < LEVEL_SIGNIFICANT) & stands_out & is_first
        level = Drift(*(values[best] for values in own))
        level = level._replace(p_value=p_value, factor=np.full(parts, factor), code=code[best])
        found = Drift(*(np.where(chosen, *pair) for pair in zip(level, found)))
    return found


class _Feature:
    """One feature's comparable cells, as gaps from what training had under the same conditions."""

    def __init__(self, cells: Cells, at: int, parts: int) -> None:
        self.cells, self.at, self.parts = cells, at, parts
        self.rows, self.mean, self.squares, low, high = (values[:, at] for values in cells.statistics[1:])
        self.used = comparable(cells, (self.rows > 0) & ~is_wild(cells, low, high))
        self.old, self.new = self.used & ~cells.is_new, self.used & cells.is_new
        self.gap = less_expected(cells, self.mean, self.old)
        self.gap[np.abs(self.gap) < ROUNDING * np.abs(self.mean)] = 0
        # Scales come from both samples. Those of training alone would give most weight to the groups that
        # happened to be quiet there, which with heavy tails looks like drift.
        moved = self._per_group(self.rows * self.gap, self.new) / self._per_group(self.rows, self.new)
        scatter = self.squares + self.rows * (self.gap - np.where(cells.is_new, moved, 0)) ** 2
        rows = self._per_group(self.rows, self.used)
        variance = self._per_group(scatter, self.used) / (rows - 2)
        varying = variance[self.new & (variance > 0)]
        # A counter that mostly stands at one value has no scale per group: the quietest would outweigh all.
        is_still = self.used.any() and np.mean(self.mean[self.used] == np.median(self.mean[self.used])) > 0.5
        is_own = (rows >= SCALE_ROWS) & (variance > 0) & (not is_still)
        self.scale = np.sqrt(np.where(is_own, variance, varying.mean() if len(varying) else 1.0))
        freedom = self._per_group(self.rows - 1, self.used)
        self.within = self._per_group(self.squares, self.used) / freedom  # the variance of one cell's rows

    def drift(self, timeline: Timeline | None) -> Drift:
        cells, nothing = self.cells, np.full(self.parts, np.nan)
        one_per_bag = rank([cells.part[self.new], cells.bag[self.new]], int(self.new.sum()))[1]
        bags = np.bincount(cells.part[self.new][one_per_bag], minlength=self.parts)
        every_level = np.full(self.parts, -1)
        if not bags.any():
            return Drift(bags, nothing, nothing, nothing, nothing, nothing, nothing, every_level, every_level)
        noise = np.nan_to_num(self.within) / self.scale**2 / self.rows
        level = self._contrast(self.used, self.gap, self.scale, noise)
        level = self._with_shared_noise(level, timeline, self.used, self.mean - self.gap, self.scale, 1)
        level_p = _p_value(level, level.difference, level.new_variance)
        ratio, spread_p = self._spread_within_cells(timeline)
        ratio = np.where(np.isnan(ratio), self._spread_of_all_rows(level.difference), ratio)
        tests = 2 - np.isnan(spread_p)
        p_value = -np.expm1(tests * np.log1p(-np.fmin(level_p, spread_p)))  # Šidák's, for the smaller of two
        since = shift_since = nothing
        if timeline is not None and (changed := p_value < SIGNIFICANT).any():
            is_level = (level_p < SIGNIFICANT) | ~(spread_p < level_p)
            since, shift_since = self._onsets(timeline, level, changed, is_level)
        error = np.sqrt(level.new_variance + level.old_variance)
        figures = level.difference, np.sqrt(ratio), p_value, since, shift_since, error
        return Drift(bags, *figures, every_level, every_level)

    def _spread_within_cells(self, timeline: Timeline | None) -> tuple[Array, Array]:
        """Each part's ratio of variances, and its p-value."""
        if not (used := comparable(self.cells, self.used & (self.rows > 1) & (self.within > 0)))[
            self.new
        ].any():
            return np.full(self.parts, np.nan), np.full(self.parts, np.nan)
        relative = self.squares / (self.rows - 1) / self.within
        noise = 2 / (self.rows - 1) * relative[used & self.old].mean() ** 2  # as for normal rows
        spread = self._contrast(used, relative, np.ones(len(used)), noise)
        about_mean = np.sqrt(self.within * (1 - 1 / self.rows))  # a row's sd about its own cell's mean
        spread = self._with_shared_noise(spread, timeline, used, self.mean, about_mean, 2)
        before = np.bincount(self.cells.part[used & self.new], spread.weight * spread.expected, self.parts)
        # The ratio's cube root is nearly normal (Wilson and Hilferty, 1931).
        root = np.cbrt(ratio := np.maximum(1 + spread.difference / before, 0))
        variance = spread.new_variance / np.where(spread.is_robust & (root * before > 0), root**4, 1)
        p_value = _p_value(spread, np.where(before > 0, 3 * (root - 1) * before, spread.difference), variance)
        return np.where(before > 0, ratio, np.nan), p_value

    def _with_shared_noise(
        self, found: Contrast, timeline: Timeline | None, used: Array, centre: Array, scale: Array, power: int
    ) -> Contrast:
        """`found` is of the mean of this power of the rows' standard scores, in the `used` cells."""
        if timeline is None or (old := timeline.training) is None or timeline.periods is None:
            return found
        weight, new = np.zeros(len(used)), timeline.series
        weight[used & self.new] = found.weight / self.rows[used & self.new]
        x = old.x[:, self.at]
        shared, freedom = timeline.periods.variance(
            ((x - centre[old.cell]) / scale[old.cell]) ** power,
            old.weight * (used[old.cell] & ~np.isnan(x)),
            new.weight * weight[timeline.cell] * ~np.isnan(new.x[:, self.at]),
        )
        shared *= 1 - 1 / found.clusters  # a lone unit's own variance already holds it
        own = found.new_variance + found.old_variance
        both = (own + shared) ** 2 / (own**2 / found.freedom + shared**2 / freedom)
        return replace(
            found, old_variance=found.old_variance + shared, freedom=np.where(shared > 0, both, found.freedom)
        )

    def _spread_of_all_rows(self, shift: Array) -> Array:
        """For cells of one row. It is not tested."""
        squares = (self.squares + self.rows * (self.gap - shift[self.cells.part]) ** 2) / self.scale**2
        total, rows = (
            np.bincount(self.cells.part[self.new], values[self.new], self.parts)
            for values in (squares, self.rows)
        )
        before = self._old_variance()
        return np.where((rows > 1) & (before > 0), total / (rows - 1) / before, np.nan)

    def _old_variance(self) -> float:
        """Of the training rows, in units of their scales."""
        squares = ((self.squares + self.rows * self.gap**2) / self.scale**2)[self.old].sum()
        return float(squares / (self.rows[self.old].sum() - len(np.unique(self.cells.group[self.old]))))

    def _onsets(
        self, timeline: Timeline, level: Contrast, changed: Array, is_level: Array
    ) -> tuple[Array, Array]:
        """Where a step in level, or else in spread, fits best (Hinkley, 1970); and the shift after it."""
        expected, weight = np.zeros((2, len(self.rows)))
        expected[self.new] = (self.mean - self.gap)[self.new] + level.expected
        weight[self.new] = level.weight / self.rows[self.new]
        series, since, shift = timeline.series, np.full(self.parts, np.nan), np.full(self.parts, np.nan)
        usual = np.nan if is_level[changed].all() else self._usual_scatter(timeline.training)
        for part in np.flatnonzero(changed):
            rows = timeline.latest_first[timeline.edges[part] : timeline.edges[part + 1]]
            rows = rows[self.new[timeline.cell[rows]] & ~np.isnan(series.x[rows, self.at])]
            if len(rows):
                cell, time = timeline.cell[rows], timeline.time[rows]
                share, scale = weight[cell] * series.weight[rows], self.scale[cell]
                z = (series.x[rows, self.at] - expected[cell]) / scale
                moved = z if is_level[part] else self._scatter(series, rows, cell) - usual
                fit = np.cumsum(share * moved) ** 2 / np.cumsum(share)
                after = slice(1 + np.argmax(np.where(np.append(np.diff(time) < 0, True), fit, -1)))
                since[part], shift[part] = (
                    time[after][-1],
                    share[after] @ z[after] / (share / scale)[after].sum(),
                )
        return since, shift

    def _scatter(self, series: Series, rows: Array, cell: Array) -> Array:
        """These rows' squared standard scores within their cells. A thinned row is a mean of several."""
        is_thinned = np.isin(np.searchsorted(series.starts, rows, "right") - 1, series.thinned)
        squares = (series.x[rows, self.at] - self.mean[cell]) ** 2 / self.scale[cell] ** 2
        return (
            squares * np.where(is_thinned, series.weight[rows], 1) / np.maximum(1 - 1 / self.rows[cell], 0.5)
        )

    def _usual_scatter(self, training: Series | None) -> float:
        if training is None:
            return float((self.squares / self.scale**2)[self.old].sum() / (self.rows - 1)[self.old].sum())
        rows = np.flatnonzero(self.old[training.cell] & ~np.isnan(training.x[:, self.at]))
        return float(self._scatter(training, rows, training.cell[rows]).mean()) if len(rows) else 1.0

    def _per_group(self, values: Array, among: Array) -> Array:
        """For each cell, the sum over its group."""
        group = self.cells.group
        return np.bincount(group[among], values[among], group.max() + 1)[group]

    def _contrast(self, used: Array, value: Array, scale: Array, noise: Array) -> Contrast:
        cells = self.cells
        columns = (value, scale, noise, cells.group, cells.bag, cells.unit, cells.part)
        old, new = (Sample(*(column[used & side] for column in columns)) for side in (self.old, self.new))
        return contrast(old, new, self.parts)


def _p_value(found: Contrast, difference: Array, new_variance: Array) -> Array:
    """Student's, two-sided. Between constants, any difference is certain."""
    error = np.sqrt(new_variance + found.old_variance)
    t = np.where(difference == 0, 0, np.abs(difference) / error)
    return 2 * stdtr(np.nan_to_num(found.freedom, nan=1), -t)
