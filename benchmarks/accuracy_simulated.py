"""Simulated sets, each with one trait of real data that Gaussian toys lack. Half the bags are tested."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.accuracy_sets import BagSet, Builders
from fpduck.core.arrays import Array

MACHINES, PRODUCTS = 3, 2
Change = Callable[[Array, Array, np.random.Generator], Array]  # of (rows' values, rows' labels, generator)


@dataclass(frozen=True)
class Case:
    """Groups lie far apart. A class moves each group a little, partly alike in all, and stretches it."""

    bags: int = 600
    shares: tuple[float, ...] = (1 / 3,) * 3
    features: int = 4
    shift: float = 0.15  # between classes, per feature, in standard deviations of a row
    stretch: float = 0.08
    tail: float | None = None  # degrees of freedom of Student's t
    offset: float = 0.0  # standard deviation of what all of a bag's rows share
    useless_factors: int = 0
    useless_features: int = 0
    change: Change | None = None


def simulate(case: Case, seed: int = 0) -> BagSet:
    rng = np.random.default_rng(seed)
    classes, groups, d = len(case.shares), MACHINES * PRODUCTS, case.features
    position = (np.arange(case.bags) + 0.5) / case.bags
    bag = np.repeat(np.arange(case.bags), rng.integers(10, 50, case.bags))
    label = np.searchsorted(np.cumsum(case.shares), position)[bag]
    habits = rng.dirichlet(np.ones(groups), case.bags).cumsum(axis=1)
    group = (rng.random((len(bag), 1)) > habits[bag, :-1]).sum(axis=1)
    shift = (rng.normal(size=(classes, 1, d)) + rng.normal(size=(classes, groups, d))) * case.shift / 2**0.5
    noise = rng.normal(size=(len(bag), d)) * np.exp(case.stretch * rng.normal(size=(classes, d)))[label]
    if case.tail:
        noise /= np.sqrt(rng.chisquare(case.tail, (len(bag), 1)) / case.tail)
    mixing = np.eye(d) + 0.5 * rng.normal(size=(d, d)) / d**0.5
    x = (noise + shift[label, group]) @ mixing + 2 * rng.normal(size=(groups, d))[group]
    x += case.offset * rng.normal(size=(case.bags, d))[bag]
    if case.change:
        x = case.change(x, label, rng)
    x = np.hstack([x, rng.normal(size=(len(bag), case.useless_features))])
    factors = {"machine": group // PRODUCTS, "product": group % PRODUCTS}
    factors |= {f"tag{i}": rng.integers(2 + 2 * i, size=len(bag)) for i in range(case.useless_factors)}
    features = {f"x{i:03}": values for i, values in enumerate(x.T)}
    rows = pd.DataFrame({"bag": bag, "label": label, "fold": bag % 2} | factors | features)
    return BagSet(rows, list(factors), list(features), test_folds=(0,))


def _skew(x: Array, label: Array, rng: np.random.Generator) -> Array:
    return np.exp(x)


def _count(x: Array, label: Array, rng: np.random.Generator) -> Array:
    return rng.poisson(np.exp(x / 2)).astype(float)


def _witness(x: Array, label: Array, rng: np.random.Generator) -> Array:
    """One row in twelve of class 1 lies three deviations off, either way, so that the mean says nothing."""
    jump = (label == 1) * (rng.random(len(x)) < 1 / 12) * rng.choice([-3.0, 3.0], len(x))
    return x + np.outer(jump, np.arange(x.shape[1]) < 2)


PLAIN = Case()
CASES = {
    "plain": PLAIN,
    "heavy_tails": replace(PLAIN, tail=2),
    "skewed": replace(PLAIN, change=_skew),
    "counts": replace(PLAIN, shift=0.3, change=_count),
    "bag_offsets": replace(PLAIN, shift=0.3, offset=1.0),
    "useless_factors": replace(PLAIN, useless_factors=4),
    "useless_features": replace(PLAIN, useless_features=30),
    "more_features_than_bags": replace(PLAIN, bags=180, features=100, shift=0.06, stretch=0.02),
    "few_telling_rows": replace(PLAIN, shares=(0.5, 0.5), shift=0, stretch=0, change=_witness),
    "fifty_classes": replace(PLAIN, bags=1000, shares=(0.02,) * 50, shift=0.4),
    "rare_class": replace(PLAIN, bags=1200, shares=(0.95, 0.05)),
}
SIMULATED: Builders = {name: partial(simulate, case) for name, case in CASES.items()}
