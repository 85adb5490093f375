"""From standard units and codes back to the user's units and names."""

import numpy as np

from fpduck.cells.data import Vocabulary
from fpduck.core.arrays import Array
from fpduck.features.profile import Column
from fpduck.features.scaling import Scaler, StandardCells
from fpduck.methods.evidence.rule import Rule
from fpduck.schema.levels import shown_level


def cell_scale(cells: StandardCells, cell: Array, feature: Array) -> tuple[Array, Array]:
    """The origin and unit of these features in these cells."""
    at = cell * (len(cells.unit) > 1), feature
    return cells.origin[at], cells.unit[at]


def feature_scale(scaler: Scaler) -> tuple[Array, Array]:
    """(d,) origin and unit. The unit is NaN for a feature whose levels each have their own."""
    return scaler.origin[-1], np.where(scaler.by < 0, scaler.unit[-1], np.nan)


def column_scale(rule: Rule, columns: list[Column]) -> tuple[Array, Array]:
    """Each column's origin and unit. An adjusted reading is as at the average conditions, or its level."""
    scaler, effects, hierarchy = rule.scaler, rule.adjuster.effects, rule.hierarchy
    factor, shared = hierarchy.factor_of_level(), feature_scale(scaler)
    found = np.array([[0.0], [1.0]]).repeat(len(columns), axis=1)
    for at, (_, dimension, j, adjusted, level, *_) in enumerate(columns):
        if dimension in ("reading", "difference"):
            own = level >= 0 and scaler.by[j] >= 0 and hierarchy.factor[scaler.by[j]] == factor[level]
            origin, unit = (scaler.origin[level, j], scaler.unit[level, j]) if own else (a[j] for a in shared)
            centre = adjusted * (effects.of_node[0, j] + (effects.of_level[level, j] if level >= 0 else 0))
            found[:, at] = (origin + unit * centre) * (dimension == "reading"), unit
    return found[0], found[1]


def column_names(rule: Rule, words: Vocabulary, columns: list[Column]) -> dict[str, list[str | None]]:
    """`feature`, `summary` and `levels`. The feature of a level's share is its factor."""
    factor, code = rule.hierarchy.factor_of_level(), rule.hierarchy.code_of_level()

    def names(column: Column) -> tuple[str | None, str, str | None]:
        summary, feature, levels = column.summary, None, None
        if column.level >= 0:
            feature = words.factors[at := factor[column.level]]
            levels = f"{feature}={shown_level(words.levels[at][code[column.level]])}"
        if column.feature >= 0:
            feature = words.features[column.feature]
        if summary == "correlation":
            summary = f"correlation with {words.features[column.other]}"
        elif column.other >= 0:
            feature = words.factors[column.other]
        return feature, summary, levels

    found = list(map(names, columns))
    return {name: [line[at] for line in found] for at, name in enumerate(["feature", "summary", "levels"])}
