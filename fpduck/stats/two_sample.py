"""A test of whether new cells have the training cells' mean, group by group, where cells are not independent.

Cells lie in bags, and bags in units, of which some may be in both samples. The new sample has several parts,
and each is tested apart. With many units in a part, the standard error is cluster-robust (Liang and Zeger,
"Longitudinal data analysis using generalized linear models", 1986). With few, it comes from the training
cells' variance components (Searle, Casella and McCulloch, "Variance components", 1992).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from fpduck.core.arrays import Array
from fpduck.core.codes import rank

MANY_UNITS = 15  # from about here on, a part's own scatter gives a standard error that can be trusted
BLOCK_VALUES = 2**20  # parts times groups at a time, so that a test per bag needs little memory


@dataclass(frozen=True)
class Sample:
    """One entry per cell."""

    value: Array
    scale: Array  # its group's, in which all variances are taken
    noise: Array  # the value's variance, as far as its rows tell it
    group: Array  # each new cell's is among the training cells'
    bag: Array  # training bags are numbered in the order of time
    unit: Array  # one numbering for both samples
    part: Array


@dataclass(frozen=True)
class Contrast:
    """One entry per part, NaN where it has no cell; then two per new cell."""

    difference: Array  # in the values' own units
    new_variance: Array
    old_variance: Array
    freedom: Array
    clusters: Array  # how many units of equal weight the part amounts to
    expected: Array
    weight: Array

    @property
    def is_robust(self) -> Array:
        """Whether `new_variance` comes from the part's own scatter."""
        return self.clusters >= MANY_UNITS


@dataclass(frozen=True)
class Components:
    """The variances of a cell's, a bag's and a unit's own effect."""

    cell: float
    bag: float
    long_run: float  # stands for `bag` in a mean of many, where consecutive bags are alike, as windows are
    unit: float
    unit_mean: Array  # (units,) of the training residuals; 0 for a unit that has none
    persistence: Array  # (units,) how much of that mean is expected to last


def contrast(old: Sample, new: Sample, parts: int) -> Contrast:
    groups, units = old.group.max() + 1, max(old.unit.max(), new.unit.max()) + 1
    equal = _shares(old.group, np.ones(len(old.group)))
    effects = _components(old, _residuals(old, equal)[1], units)
    floor = max(effects.cell + effects.bag + effects.unit, 1e-6)  # keeps the weights of constants finite
    share, weight = _shares(old.group, 1 / (floor + old.noise)), 1 / (floor + new.noise)
    mean, residual = _residuals(old, share)

    # Each part's difference is a weighted sum of standardised values. A pair is one unit in one part.
    z = (new.value - mean[new.group]) / new.scale
    weight /= np.bincount(new.part, weight / new.scale, parts)[new.part]
    pair, example = rank([new.part, new.unit], len(z))
    part, unit, pair_weight = new.part[example], new.unit[example], np.bincount(pair, weight)

    def total(values: Array) -> Array:
        return np.bincount(part, values, parts)

    clusters = total(pair_weight) ** 2 / total(pair_weight**2)
    is_robust = clusters >= MANY_UNITS

    # A unit that was in training is expected to keep some of its own offset.
    persistence, before = effects.persistence[unit], effects.unit_mean[unit]
    if (paired := is_robust[part] & (before != 0)).sum() >= MANY_UNITS:
        now = np.bincount(pair, weight * z) / pair_weight
        persistence[paired] = _slope(part[paired], before[paired], now[paired])
    z -= (lasting := (persistence * before)[pair])
    difference = np.bincount(new.part, weight * z, parts)

    scatter = total(np.bincount(pair, weight * (z - difference[new.part] / new.scale)) ** 2)
    of_units = total(effects.unit * (1 - persistence) * pair_weight**2)
    piece, example = rank([pair, new.bag], len(z))
    bag_squares = np.bincount(pair[example], np.bincount(piece, weight) ** 2)
    of_bags = total(np.minimum(effects.long_run * bag_squares, effects.bag * pair_weight**2))
    of_cells = np.bincount(new.part, weight**2 * (effects.cell + new.noise), parts)
    new_variance = np.where(is_robust, scatter * clusters / (clusters - 1), of_units + of_bags + of_cells)

    # Errors in the groups' means count, unless they cancel against the same errors in the units' offsets.
    in_unit = _table(old.unit, old.group, _shares(old.unit, np.ones(len(share))), units, groups)
    reliance = _table(new.part, new.group, weight, parts, groups)
    reliance -= _table(part, unit, pair_weight * persistence, parts, units) @ in_unit
    by_unit = _table(old.unit, old.group, share, units, groups)
    by_bag = _table(old.bag, old.group, share, old.bag.max() + 1, groups)
    influence = _table(old.unit, old.group, share * residual, units, groups)
    influence = influence.multiply(_leverage_correction(by_unit)).tocsr()
    old_units = effects.unit * _square(reliance, by_unit)
    modelled = old_units + effects.long_run * _square(reliance, by_bag)
    modelled += reliance.power(2) @ np.bincount(old.group, share**2 * (effects.cell + old.noise), groups)
    old_variance = np.where(is_robust, _square(reliance, influence), modelled)

    # Satterthwaite's degrees of freedom. A variance between units has only as many as there are units.
    unit_freedom, bag_freedom = (max(len(np.unique(codes)) - 1, 1) for codes in (old.unit, old.bag))
    variance = new_variance + old_variance
    coarse = np.where(
        is_robust, old_variance, of_units * (1 - total(persistence) / total(np.ones(len(part)))) + old_units
    )
    fine_freedom = np.where(is_robust, clusters - 1, bag_freedom)
    freedom = variance**2 / (coarse**2 / unit_freedom + (variance - coarse) ** 2 / fine_freedom)
    difference[np.isnan(clusters)] = np.nan
    expected = mean[new.group] + lasting * new.scale
    return Contrast(difference, new_variance, old_variance, freedom, clusters, expected, weight)


def _shares(owner: Array, weight: Array) -> Array:
    return weight / np.bincount(owner, weight)[owner]


def _residuals(old: Sample, share: Array) -> tuple[Array, Array]:
    """Each group's mean, and each cell's standardised distance from it."""
    mean = np.bincount(old.group, share * old.value)
    return mean, (old.value - mean[old.group]) / old.scale


def _components(old: Sample, residual: Array, units: int) -> Components:
    bag, example = rank([old.unit, old.bag], len(residual))
    unit = old.unit[example]
    of_cell, bag_mean, bag_noise = _component(bag, residual, old.noise)
    of_bag, unit_mean, unit_noise = _component(unit, bag_mean, bag_noise)
    bags = np.bincount(unit)
    long_run = _long_run(unit, bag_mean, bag_noise, of_bag)
    known = np.flatnonzero(bags)
    unit_noise = unit_noise[known] + np.minimum(long_run - of_bag, of_bag * (bags[known] - 1)) / bags[known]
    of_unit = _component(np.zeros(len(known), np.int64), unit_mean[known], unit_noise)[0]
    means, persistence = np.zeros((2, units))
    means[known] = unit_mean[known]
    if of_unit > 0 and bags.max() > 1:  # with one bag each, a unit's effect may as well be its bag's
        persistence[known] = of_unit / (of_unit + unit_noise)
    return Components(of_cell, of_bag, long_run, of_unit, means, persistence)


def _component(owner: Array, value: Array, noise: Array) -> tuple[float, Array, Array]:
    """The variance within owners that the noise leaves unexplained; and each owner's mean, with its noise."""
    size = np.maximum(np.bincount(owner), 1)
    mean, free = np.bincount(owner, value) / size, (1 - 1 / size)[owner]
    excess = ((value - mean[owner]) ** 2).sum() - free @ noise
    variance = max(excess / free.sum(), 0.0) if free.any() else 0.0
    return variance, mean, np.bincount(owner, variance + noise) / size**2


def _long_run(unit: Array, mean: Array, noise: Array, variance: float) -> float:
    """From how far the halves of each unit's bags differ, if that is more than chance would give."""
    size = np.bincount(unit)
    is_late = np.arange(len(unit)) - (np.cumsum(size) - size)[unit] >= size[unit] // 2
    sign = np.where(is_late, 1.0, -1.0) * _shares(2 * unit + is_late, np.ones(len(unit))) * (size[unit] >= 4)
    if not (split := int((size >= 4).sum())):
        return variance
    found, unexplained, per_variance = (
        (np.bincount(unit, sign * mean) ** 2).sum(),
        sign**2 @ noise,
        sign @ sign,
    )
    if not fdtrc(split, len(unit), found / (unexplained + variance * per_variance)) < 0.05:
        return variance
    return float((found - unexplained) / per_variance)


def _slope(part: Array, x: Array, y: Array) -> float:
    """Of y on x within parts, at most 1. One that may be chance is 0, or it would understate the errors."""
    x, y = (values - (np.bincount(part, values) / np.bincount(part))[part] for values in (x, y))
    is_clear = x @ y > 2.5 * np.sqrt((x @ x) * (y @ y) / len(x))  # standard errors
    return min(float(x @ y / (x @ x)), 1.0) if is_clear else 0.0


def _table(row: Array, column: Array, values: Array, rows: int, columns: int) -> Any:
    return sparse.csr_array((values, (row, column)), shape=(rows, columns))


def _leverage_correction(shares: Any) -> Any:
    """A unit pulls its group's mean towards itself, which shrinks its residual (Bell and McCaffrey, 2002)."""
    correction = shares.copy()
    correction.data = np.where(shares.data < 0.999, 1 - shares.data, np.inf) ** -0.5
    return correction


def _square(reliance: Any, errors: Any) -> Array:
    """(parts,) the variance of each row's sum of groups' errors, whose independent sources are in rows."""
    covariance, (parts, groups) = errors.T @ errors, reliance.shape
    step = max(BLOCK_VALUES // groups, 1)
    blocks = (reliance[start : start + step] for start in range(0, parts, step))
    return np.concatenate([(block @ covariance).multiply(block).sum(axis=1) for block in blocks]).clip(0)
