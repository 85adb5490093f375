"""The cells of a training sample and a new one, matched by their conditions for a test of drift."""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data, Series
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.features.pooled import Pooled
from fpduck.features.table import cell_statistics
from fpduck.stats.class_mix import inferred_classes
from fpduck.stats.shared_noise import Periods

MATCHED_SHARE = 0.8  # of the training cells must share their levels with another bag, for exact matching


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


def stacked(old: Data, new: Data, unit: Array, label: Array, part: Array) -> Cells:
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


def is_wild(cells: Cells, low: Array, high: Array) -> Array:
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


def comparable(cells: Cells, usable: Array) -> Array:
    """Those usable cells whose conditions two training bags or more have."""
    earlier = usable & ~cells.is_new
    usable = usable & _is_shared(cells.group[earlier], cells.bag[earlier], cells.group.max() + 1)[cells.group]
    for codes in cells.unmatched.T:
        usable &= np.isin(codes, codes[usable & ~cells.is_new])
    return usable


def less_expected(cells: Cells, mean: Array, earlier: Array) -> Array:
    """Each cell's mean, less its group's in training and the unmatched factors' effects, by backfitting."""
    gap = mean.copy()
    sweeps = 20 if cells.unmatched.size else 2  # the second removes the first one's rounding
    for codes in [cells.group, *cells.unmatched.T] * sweeps:
        count = np.bincount(codes[earlier], minlength=codes.max() + 1)
        gap -= (np.bincount(codes[earlier], gap[earlier], len(count)) / count)[codes]
    return gap


def timeline_of(old: Data, new: Data, cells: Cells, parts: int) -> Timeline | None:
    if (series := new.series) is None:
        return None
    cell = series.cell + np.argmax(cells.is_new)
    time, part = series.end[new.bag[series.cell]] + series.time, cells.part[cell]
    edges = np.append(0, np.cumsum(np.bincount(part, minlength=parts)))
    training, periods = old.series if old.series and old.series.x.shape[1] else None, None
    if training is not None:
        earlier = training.end[old.bag[training.cell]] + training.time
        periods = Periods.of(earlier, cells.unit[training.cell], time, part, parts)
    return Timeline(series, cell, time, np.lexsort((-time, part)), edges, training, periods)
