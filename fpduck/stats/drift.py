"""Whether each feature's level or spread differs from training, under the same conditions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from fpduck.cells.data import Data, Series
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.features.pooled import Pooled
from fpduck.features.table import cell_statistics
from fpduck.stats.class_mix import inferred_classes
from fpduck.stats.shared_noise import Periods
from fpduck.stats.two_sample import Contrast, Sample, contrast

SIGNIFICANT = 0.01  # above this p-value, the date of a change would mostly be that of noise
MATCHED_SHARE = 0.8  # of the training cells must share their levels with another bag, for exact matching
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


@dataclass(frozen=True)
class Cells:
    """The training cells, and then the new ones."""

    statistics: Pooled
    is_new: Array
    codes: Array
    group: Array  # the same conditions, and class
    unmatched: Array  # (c, k) codes of the factors that have too many combinations for that
    bag: Array
    unit: Array
    part: Array  # 0 in training


@dataclass(frozen=True)
class Timeline:
    """The new bags' rows."""

    series: Series
    cell: Array  # index into `Cells`
    time: Array
    latest_first: Array  # the rows, part by part
    edges: Array  # (parts + 1,) where each part begins in that order
    training: Series | None
    periods: Periods | None  # only with `training`


def drifts(old: Data, new: Data, unit: Array, label: Array, part: Array) -> Iterator[Drift]:
    """One per feature. `unit` is per training bag and then per new bag; `label` and `part` per new bag."""
    parts, halves = int(part.max()) + 1, []
    is_labelled = np.bincount(part, label >= 0) >= np.bincount(part) / 2
    for bags, classes in (is_labelled[part], label), (~is_labelled[part], np.full(new.bags, -1)):
        if bags.any():
            some, units = new.take(bags), np.append(unit[: old.bags], unit[old.bags :][bags])
            with np.errstate(all="ignore"):
                cells = _stacked(old, some, units, classes[bags], part[bags])
            halves.append((some, cells, _timeline(old, some, cells, parts)))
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
        own = _Feature(finer, 0, len(part)).drift(_timeline(old, new, finer, len(part)))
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


def _stacked(old: Data, new: Data, unit: Array, label: Array, part: Array) -> Cells:
    both = cell_statistics(old), cell_statistics(new)
    codes, bag = np.concatenate([old.codes, new.codes]), np.append(old.bag, old.bags + new.bag)
    is_new = bag >= old.bags
    # Where combinations are too many to meet twice, the factors with the most levels are taken as additive.
    matched = sorted(range(codes.shape[1]), key=lambda at: len(np.unique(old.codes[:, at])))
    while True:
        group = rank([codes[:, at] for at in matched], len(bag))[0]
        if not matched or _is_shared(group[~is_new], old.bag)[group[~is_new]].mean() >= MATCHED_SHARE:
            break
        matched.pop()

    classes: tuple[Array, Array] | None = (old.label, label)
    if (label < 0).any():
        classes = inferred_classes(
            old, new, (both[0].mean, both[1].mean), (group[~is_new], group[is_new]), part
        )
    if classes is None and (label >= 0).any():
        # Unlabelled bags get classes at random, in training's shares, which is right on average.
        classes = old.label, np.where(label < 0, np.random.default_rng(0).choice(old.label, new.bags), label)
    if classes is not None:
        finer = rank([group, np.concatenate(classes)[bag]], len(bag))[0]
        if _is_shared(finer[~is_new], old.bag)[finer[~is_new]].mean() >= MATCHED_SHARE:
            group = finer

    if len(np.unique(unit[: old.bags])) < 2:  # one unit cannot tell how units differ
        unit = np.arange(len(unit))
    place = np.arange(len(unit))
    if old.series is not None:
        place[np.argsort(old.series.end, kind="stable")] = np.arange(old.bags)
    return Cells(
        statistics=Pooled(*map(np.concatenate, zip(*both))),
        is_new=is_new,
        codes=codes,
        group=group,
        unmatched=np.delete(codes, matched, axis=1),
        bag=place[bag],
        unit=unit[bag],
        part=np.append(np.zeros(old.bags, np.int64), part)[bag],
    )


def _is_shared(group: Array, bag: Array, groups: int = 0) -> Array:
    """(groups,) whether two bags or more have cells in it."""
    return np.bincount(group[rank([group, bag], len(bag))[1]], minlength=groups) > 1


class _Feature:
    """One feature's comparable cells, as gaps from what training had under the same conditions."""

    def __init__(self, cells: Cells, at: int, parts: int) -> None:
        self.cells, self.at, self.parts = cells, at, parts
        self.rows, self.mean, self.squares, low, high = (values[:, at] for values in cells.statistics[1:])
        self.used = _comparable(cells, (self.rows > 0) & ~_is_wild(cells, low, high))
        self.old, self.new = self.used & ~cells.is_new, self.used & cells.is_new
        self.gap = _less_expected(cells, self.mean, self.old)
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
        one_per_bag = np.unique(cells.bag[self.new], return_index=True)[1]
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
        if not (used := _comparable(self.cells, self.used & (self.rows > 1) & (self.within > 0)))[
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
        usual = self._old_variance()
        for part in np.flatnonzero(changed):
            rows = timeline.latest_first[timeline.edges[part] : timeline.edges[part + 1]]
            rows = rows[self.new[timeline.cell[rows]] & ~np.isnan(series.x[rows, self.at])]
            if len(rows):
                cell, time = timeline.cell[rows], timeline.time[rows]
                share, scale = weight[cell] * series.weight[rows], self.scale[cell]
                z = (series.x[rows, self.at] - expected[cell]) / scale
                fit = np.cumsum(share * (z if is_level[part] else z**2 - usual)) ** 2 / np.cumsum(share)
                after = slice(1 + np.argmax(np.where(np.append(np.diff(time) < 0, True), fit, -1)))
                since[part], shift[part] = (
                    time[after][-1],
                    share[after] @ z[after] / (share / scale)[after].sum(),
                )
        return since, shift

    def _per_group(self, values: Array, among: Array) -> Array:
        """For each cell, the sum over its group."""
        group = self.cells.group
        return np.bincount(group[among], values[among], group.max() + 1)[group]

    def _contrast(self, used: Array, value: Array, scale: Array, noise: Array) -> Contrast:
        cells = self.cells
        columns = (value, scale, noise, cells.group, cells.bag, cells.unit, cells.part)
        old, new = (Sample(*(column[used & side] for column in columns)) for side in (self.old, self.new))
        return contrast(old, new, self.parts)


def _is_wild(cells: Cells, low: Array, high: Array) -> Array:
    """Where a cell has a value ten times the usual range beyond it, among the like cells of its own sample.

    The usual range leaves out a twentieth of the cells at each end, and at least one if there are five.
    """
    known = np.flatnonzero(~np.isnan(low))
    peers = rank([cells.is_new[known], cells.part[known], cells.group[known]], len(known))[0]
    size = np.bincount(peers)
    trimmed = np.maximum(size // 20, size >= 5)
    first = np.cumsum(size) - size
    bottom = low[known][np.lexsort((low[known], peers))[first + trimmed]][peers]
    top = high[known][np.lexsort((high[known], peers))[first + size - 1 - trimmed]][peers]
    margin = np.where(top > bottom, 10 * (top - bottom), np.inf)
    wild = np.zeros(len(low), bool)
    wild[known] = (low[known] < bottom - margin) | (high[known] > top + margin)
    return wild


def _comparable(cells: Cells, usable: Array) -> Array:
    """Those usable cells whose conditions two training bags or more have."""
    earlier = usable & ~cells.is_new
    usable = usable & _is_shared(cells.group[earlier], cells.bag[earlier], cells.group.max() + 1)[cells.group]
    for codes in cells.unmatched.T:
        usable &= np.isin(codes, codes[usable & ~cells.is_new])
    return usable


def _less_expected(cells: Cells, mean: Array, earlier: Array) -> Array:
    """Each cell's mean, less its group's in training and the unmatched factors' effects, by backfitting."""
    gap = mean.copy()
    sweeps = 20 if cells.unmatched.size else 2  # the second removes the first one's rounding
    for codes in [cells.group, *cells.unmatched.T] * sweeps:
        count = np.bincount(codes[earlier], minlength=codes.max() + 1)
        gap -= (np.bincount(codes[earlier], gap[earlier], len(count)) / count)[codes]
    return gap


def _p_value(found: Contrast, difference: Array, new_variance: Array) -> Array:
    """Student's, two-sided. Between constants, any difference is certain."""
    error = np.sqrt(new_variance + found.old_variance)
    t = np.where(difference == 0, 0, np.abs(difference) / error)
    return 2 * stdtr(np.nan_to_num(found.freedom, nan=1), -t)


def _timeline(old: Data, new: Data, cells: Cells, parts: int) -> Timeline | None:
    if (series := new.series) is None:
        return None
    cell = series.cell + np.argmax(cells.is_new)
    time, part = series.end[new.bag[series.cell]] + series.time, cells.part[cell]
    edges = np.append(0, np.cumsum(np.bincount(part, minlength=parts)))
    training, periods = old.series, None
    if training is not None and training.x.shape[1]:
        earlier = training.end[old.bag[training.cell]] + training.time
        periods = Periods.of(earlier, cells.unit[training.cell], time, part, parts)
    return Timeline(series, cell, time, np.lexsort((-time, part)), edges, training, periods)
