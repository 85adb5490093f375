"""One row of statistics per bag: what a data scientist would get from a GROUP BY and a pivot."""

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.features.trends import TRENDS
from fpduck.methods.baselines.inputs import commonest, require_room, rows_of

QUANTILES = np.array([0, 0.25, 0.5, 0.75, 1])
BY_HAND = ("first", "last", "change", "slope", "mean_abs_step")  # the trends that are easily written in SQL
CORRELATED = 20  # with more features, the pairs would swamp the other columns
SHARES = 60  # levels per factor that get a share
LEVEL_MEANS = 400  # columns per factor for the means of its commonest levels


def summaries(train: Data, test: Data, *, trends: bool = False) -> tuple[Array, Array]:
    """Two matrices with the same columns, NaN where a bag lacks the rows for a statistic."""
    levels = [commonest(codes, train.cell_sizes(), SHARES) for codes in train.codes.T]
    features = len(train.vocabulary.features)
    per_level = sum(len(kept) + features * _with_means(kept, features) for kept in levels)
    require_room(train.bags + test.bags, 8 * features + per_level)
    with np.errstate(invalid="ignore", divide="ignore"):
        first, second = _summarise(train, levels), _summarise(test, levels)
    if trends:
        first, second = np.hstack([first, _trends(train)]), np.hstack([second, _trends(test)])
    # The row count stays whatever it is, so that there is always a column.
    useful = np.fmax.reduce(first) > np.fmin.reduce(first)
    useful |= np.isnan(first).any(axis=0) & ~np.isnan(first).all(axis=0)
    useful[0] = True
    return first[:, useful], second[:, useful]


def _summarise(data: Data, levels: list[Array]) -> Array:
    rows = rows_of(data)
    bag = data.bag[rows.cell]
    size = np.bincount(bag, rows.weight)[:, None]
    features = rows.x.shape[1]
    mean = _means(bag, rows.x, rows.weight, data.bags)
    centred = rows.x - mean[bag]
    sd = np.sqrt(_means(bag, centred**2, rows.weight, data.bags))
    parts = [size, mean, sd, _means(bag, np.isnan(rows.x), rows.weight, data.bags)]
    parts += [_quantiles(bag, values, rows.weight, data.bags) for values in rows.x.T]
    if features <= CORRELATED:
        z = centred / sd[bag]
        parts += [_means(bag, z[:, :j] * z[:, [j]], rows.weight, data.bags) for j in range(1, features)]
    for codes, kept in zip(data.codes.T, levels):
        place = np.full(max(codes.max(), kept.max()) + 1, len(kept))
        place[kept] = np.arange(len(kept))
        # Each bag has a slot per kept level, and a last one for all the others.
        level, slots = place[codes[rows.cell]], len(kept) + 1
        counts = np.bincount(bag * slots + level, rows.weight, data.bags * slots)
        parts.append(counts.reshape(data.bags, slots)[:, :-1] / size)
        slots = _with_means(kept, features) + 1
        means = _means(bag * slots + np.minimum(level, slots - 1), rows.x, rows.weight, data.bags * slots)
        parts.append(means.reshape(data.bags, slots * features)[:, : (slots - 1) * features])
    return np.hstack(parts)


def _trends(data: Data) -> Array:
    assert data.series is not None
    statistics = data.series.trends()
    return np.hstack([summary.of(statistics) for summary in TRENDS if summary.name in BY_HAND])


def _with_means(kept: Array, features: int) -> int:
    return min(len(kept), LEVEL_MEANS // max(features, 1))


def _means(group: Array, x: Array, weight: Array, groups: int) -> Array:
    means = np.empty((groups, x.shape[1]))
    for j, values in enumerate(x.T):
        known = np.where(np.isnan(values), 0.0, weight)
        means[:, j] = np.bincount(group, np.nan_to_num(values) * known, groups)
        means[:, j] /= np.bincount(group, known, groups)
    return means


def _quantiles(bag: Array, values: Array, weight: Array, bags: int) -> Array:
    """As `np.nanquantile` on each bag's rows, spelt out."""
    order = np.lexsort((values, bag))
    weight = np.where(np.isnan(values), 0.0, weight)
    sizes, reached = np.bincount(bag, weight, bags)[:, None], np.cumsum(weight[order])
    position = np.cumsum(sizes, axis=0) - sizes + QUANTILES * (sizes - 1)
    below, above = (
        values[order[np.searchsorted(reached, at, side="right").clip(max=len(order) - 1)]]
        for at in (np.floor(position), np.ceil(position))
    )
    return np.where(sizes > 0, below + (above - below) * (position % 1), np.nan)
