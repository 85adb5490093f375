"""What drives a rule as a whole.

Many of its columns say the same, such as a feature's mean and its highest value, so moving one alone would
understate it. Its output on training bags is therefore retold by a sparse additive model on the summaries.
"""

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data
from fpduck.core.arrays import Array, table
from fpduck.core.codes import scramble
from fpduck.core.threads import single_threaded_blas
from fpduck.features.profile import Column, Profile
from fpduck.features.sequences import Sequences
from fpduck.learners.additive import additive_effects
from fpduck.learners.outcome import softmax
from fpduck.methods.evidence.rule import Block, Rule
from fpduck.methods.evidence.units import column_names, column_scale

MOST_VALUES = 3_000_000  # bags x summaries, which bounds the time
MOST_BAGS, FEWEST_BAGS = 10_000, 500
PLAINER = {
    "mean": 1.25,
    "slope": 1.2,
    "sd": 1.15,
    "share": 1.15,
    "correlation": 0.7,
}  # preferred where they explain nearly as much
OBSCURE = (
    "contrast",
    "concentration",
    "sd_between_cells",
    "rows_per_cell",
    "cells",
    "trend_end",
    "trend_sd",
    "recent_mean",
    "recent_change",
)


def effects_of(rule: Rule, training: Data) -> pa.Table:
    profile = rule.ensemble.encoder.profile if rule.ensemble else None
    most = np.clip(MOST_VALUES // len(profile.columns), FEWEST_BAGS, MOST_BAGS) if profile else MOST_BAGS // 3
    data = training.take(np.argsort(np.argsort(scramble(np.arange(training.bags)))) < most)
    profile = profile or Profile.choose(
        rule.hierarchy, rule.scaler.cells(rule.hierarchy, data, np.arange(len(data.bag))), timed=False
    )

    def read(block: Block) -> tuple[Array, Array]:
        uncapped = block.bags._replace(cells=block.bags.raw)
        return block.scores, profile.of(
            uncapped, Sequences.of(data, uncapped, None) if profile.timed else None
        ).T

    scores, values = map(np.concatenate, zip(*rule.blocks(data, read)))
    origin, unit = column_scale(rule, profile.columns)
    offered = [at for at in _offered(profile.columns, values.T) if np.isfinite(unit[at])]
    columns, x = [profile.columns[at] for at in offered], values.T[offered].round(9)
    preference = np.array(
        [PLAINER.get(c.summary, 1) * (0.95 if c.level >= 0 and c.feature >= 0 else 1) for c in columns]
    )
    family = np.array(
        [column.feature if column.feature >= 0 else -1 - at for at, column in enumerate(columns)], np.int64
    )
    listed = np.array([column.summary == "mean" and column.level < 0 for column in columns], bool) & (
        len(x) < len(scores) or profile.features < len(scores) / 20
    )
    if target := rule.target:
        outputs, classes, scale = target.bounded(scores.T), np.array([-1]), target.unit
    else:
        outputs, classes, scale = softmax(scores.T), rule.classes, 1.0
    with single_threaded_blas():
        found = [
            (code, effect)
            for code, output in zip(classes, outputs)
            for effect in additive_effects(x, output, preference, family, listed, logistic=not target)
        ]
    found.sort(key=lambda line: (-round(line[1].importance, 9), -line[1].change))
    at, low, high, change, importance = np.array([effect for _, effect in found]).reshape(-1, 5).T
    at = np.array(offered, np.int64)[at.astype(np.int64)]
    return table(
        {
            "class": np.array([code for code, _ in found], np.int64),
            **column_names(rule, training.vocabulary, [profile.columns[place] for place in at]),
            "importance": importance.round(9) * scale,
            "low": _tidy(low, origin[at], unit[at]),
            "high": _tidy(high, origin[at], unit[at]),
            "effect": change.round(9) * scale,
        }
    )


def _tidy(values: Array, origin: Array, unit: Array) -> Array:
    """In the user's units, where what is 0 but for rounding is 0."""
    found = values * unit + origin
    return np.where(np.abs(found) < 1e-8 * unit, 0, found)


def _offered(columns: list[Column], values: Array) -> list[int]:
    """Those that a person can read, each like for like where it can be.

    A feature that mostly stands at one value, as an error counter does, is read raw: adjusted, its
    percentiles would be those of the adjustment.
    """
    every, still = set(columns), set()
    for column, own in zip(columns, values):
        if column == Column("mean", "reading", column.feature) and np.isfinite(own).any():
            known = own[np.isfinite(own)].round(9)
            still |= {column.feature} if np.mean(known == np.median(known)) > 0.5 else set()

    def is_offered(column: Column) -> bool:
        if column.feature in still or (column.summary == "correlation" and column.other in still):
            return not column.adjusted
        return column.adjusted or column._replace(adjusted=True) not in every

    common = np.isfinite(values).mean(axis=1) >= np.where(
        [c.summary == "correlation" for c in columns], 0.8, 0.1
    )
    return [
        at
        for at, column in enumerate(columns)
        if column.summary not in OBSCURE and is_offered(column) and common[at]
    ]
