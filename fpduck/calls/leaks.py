"""Inferred columns that may not be what they seem: ids, and columns that give the outcome away."""

from itertools import compress

import numpy as np

from fpduck.calls.scope import cell_means, rank_shares
from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.methods.holdout import sample_bags

SAMPLED_BAGS = 2000  # they measure an accuracy to a point
PROBED_CELLS = 64  # few measurements are whole numbers so many times running


def possible_ids(data: Data) -> list[str]:
    """Features of whole numbers that count the rows, or of which each bag has a stretch to itself."""
    lows, highs, bag = _extremes(data)
    found, rows = [], data.cell_sizes().sum()
    some = np.flatnonzero(bag < PROBED_CELLS)

    def apart(at: int, entries: Array | slice, bags: int) -> bool:
        low, high = np.full(bags, np.inf), np.full(bags, -np.inf)
        np.fmin.at(low, bag[entries], lows[entries, at])
        np.fmax.at(high, bag[entries], highs[entries, at])
        order = np.argsort(low)
        return bool((low[order][1:] > high[order][:-1]).all() and np.isfinite(low).all())

    for at in np.flatnonzero((lows[:PROBED_CELLS] % 1 == 0).all(axis=0)).tolist():
        least = np.nanmin(lows[:, at])
        counts_rows = least in (0, 1) and np.nanmax(highs[:, at]) - least + 1 == rows
        if counts_rows or (
            apart(at, some, min(data.bags, PROBED_CELLS)) and apart(at, slice(None), data.bags)
        ):
            found.append(data.vocabulary.features[at])
    return found


def only_column(data: Data) -> str | None:
    """The one feature that varies, or with none, the one factor. Of course it does as well as the model."""
    lows, highs, _ = _extremes(data)
    features = list(compress(data.vocabulary.features, np.fmin.reduce(lows) < np.fmax.reduce(highs)))
    varying = features or list(compress(data.vocabulary.factors, np.ptp(data.codes, axis=0)))
    return varying[0] if len(varying) == 1 else None


def single_column_gains(data: Data, inferred: frozenset[str], weight: Array) -> dict[str, float]:
    """The share of the baseline's errors that each inferred column removes by itself, on a sample.

    Errors are wrong classes, weighted by `weight`, or squared errors.
    """
    sample = sample_bags(data, SAMPLED_BAGS, seed=0)
    cells = np.flatnonzero(sample[data.bag])
    bag, words = (np.cumsum(sample) - 1)[data.bag[cells]], data.vocabulary
    label, weight = data.label[sample], weight[sample]
    target = None if data.target is None else data.target[sample]
    if np.ptp(label if target is None else target) == 0:
        return {}

    def gain(right: Array) -> float:
        return float(1 - weight @ (1 - right) / (weight.sum() - np.bincount(label, weight).max()))

    def by_value(value: Array) -> float:
        return gain(_vote_of_the_others(value, label)) if target is None else _mean_of_others(value, target)

    gains, sizes = {}, data.cell_sizes()[cells]
    for name, codes in zip(words.factors, data.codes[cells].T) if "factors" in inferred else ():
        pair, example = rank([bag, codes], len(codes))
        commonest = np.empty(len(label), np.int64)
        rising = example[np.argsort(np.bincount(pair, sizes), kind="stable")]
        commonest[bag[rising]] = codes[rising]
        gains[name] = by_value(commonest)
    for name, means in zip(words.features, _bag_means(data, cells).T) if "features" in inferred else ():
        below = rank_shares(means)
        bins = np.where(np.isnan(means), 0, 1 + below * np.sqrt(len(label)) * 2).astype(np.int64)
        by_order = gain(_nearest_class(below, label)) if target is None else _same_rank(below, target)
        gains[name] = max(by_value(bins), by_order)
    return gains


def _extremes(data: Data) -> tuple[Array, Array, Array]:
    """Each cell's or row's lowest and highest values, and its bag."""
    if data.moments is not None:
        return data.moments.low, data.moments.high, data.bag
    assert data.rows is not None
    return data.rows.x, data.rows.x, data.bag[data.rows.cell]


def _bag_means(data: Data, cells: Array) -> Array:
    """Of the bags that these cells make up."""
    measured, starts = data.measured()[cells], np.flatnonzero(np.diff(data.bag[cells], prepend=-1))
    sums = np.add.reduceat(np.nan_to_num(cell_means(data, cells)) * measured, starts)
    with np.errstate(invalid="ignore"):
        return sums / np.add.reduceat(measured, starts)


def _vote_of_the_others(value: Array, label: Array) -> Array:
    """(b,) whether a bag's class is the commonest among the other bags with the same value."""
    pair, example = rank([value, label], len(label))
    votes, cast_at = np.bincount(pair), value[example]
    most, runner_up = np.zeros((2, value.max() + 1))
    np.maximum.at(most, cast_at, votes)
    leads = (votes == most[cast_at]) & (np.bincount(cast_at, votes == most[cast_at])[cast_at] == 1)
    np.maximum.at(runner_up, cast_at[~leads], votes[~leads])
    margin = votes - 1 - runner_up[cast_at]
    return (leads * (votes > 1) * (1 + np.sign(margin)) / 2)[pair]  # a tie counts half


def _nearest_class(below: Array, label: Array) -> Array:
    """(b,) whether a bag is in its own class's stretch, with the classes lined up by their mean rank."""
    sizes = np.bincount(label)
    lined_up = np.argsort(np.bincount(label, below) / np.maximum(sizes, 1), kind="stable")
    stretch = np.searchsorted(np.cumsum(sizes[lined_up]), np.rint(below * len(label)), side="right")
    return lined_up[stretch] == label


def _mean_of_others(value: Array, target: Array) -> float:
    """R² of the mean target of the other bags with the same value."""
    centred = target - target.mean()
    others = (np.bincount(value, centred)[value] - centred) / np.maximum(np.bincount(value)[value] - 1, 1)
    return float(1 - np.mean(np.square(centred - others)) / target.var())


def _same_rank(below: Array, target: Array) -> float:
    """R² of the target that has the same rank as the column, counted from either end."""
    place, rising = np.rint(below * len(target)).astype(np.int64), np.sort(target)
    return float(
        1 - min(np.mean(np.square(target - v[place])) for v in (rising, rising[::-1])) / target.var()
    )
