"""The compiled loops check no bounds, and a model can come from a file. So its shapes are checked once."""

import numpy as np

from fpduck.cells.data import Vocabulary
from fpduck.core.arrays import Array
from fpduck.core.errors import ModelError
from fpduck.methods.evidence.forest import Forest
from fpduck.methods.evidence.grades import KNOTS
from fpduck.methods.evidence.ladder import Ladder
from fpduck.methods.evidence.rule import Rule
from fpduck.methods.evidence.whole import Whole


def sound(rule: Rule, vocabulary: Vocabulary) -> Rule:
    d, k = len(vocabulary.features), len(rule.classes)
    ladder, prints, units = rule.ladder, rule.prints, rule.units
    r, packed = len(prints.precision), d * (d + 1) // 2
    if not (
        _shaped((d,), units.origin, units.unit, units.sd_limit, prints.centres.variance)
        and _shaped((ladder.levels, d), prints.centres.of_level)
        and _shaped((len(ladder.key), d), prints.centres.of_node)
        and _shaped((r, d, d), prints.precision)
        and _shaped((r, d), prints.between_sd, prints.within_sd)
        and _shaped((r, packed), prints.within)
        and _shaped((r, 2, 2, k, packed), prints.quadratic)
        and _shaped((r, 2, 2, k, d), prints.linear)
        and _shaped((r, 4, 2, k), prints.constant)
        and _within(ladder.level, -1, ladder.levels)
        and _within(rule.regimes.of_node, 0, r)
        and _within(rule.mix.row, -1, len(rule.mix.ratio))
        and len(rule.mix.ratio) >= ladder.levels
        and (rule.whole is None or _is_sound_whole(rule.whole, ladder, d, k))
    ):
        raise ModelError("the model's numbers are damaged. Fit it again, or go back with fp_restore.")
    return rule


def _is_sound_whole(whole: Whole, ladder: Ladder, d: int, classes: int) -> bool:
    profile, grades, p = whole.profile, whole.grades, len(whole.grades.column)
    return (
        profile.levels == ladder.levels
        and _within(profile.shared, 0, ladder.levels)
        and _within(grades.column, 0, len(profile.columns(ladder, d).kind))
        and _shaped((p, KNOTS), grades.knots)
        and _shaped((p,), grades.mean, grades.sd, grades.missing)
        and all(
            _is_sound_forest(part, p, classes) for part in vars(whole).values() if isinstance(part, Forest)
        )
    )


def _is_sound_forest(forest: Forest, columns: int, classes: int) -> bool:
    nodes = len(forest.split)
    column, _, child = forest.split.T
    return (
        _shaped((nodes, classes), forest.share)
        and _within(forest.root, 0, nodes)
        and _within(column, 0, columns)
        and _within(child, 0, max(nodes - 1, 1))
        and bool(((child == 0) | (child > np.arange(nodes))).all())
    )


def _shaped(shape: tuple[int, ...], *arrays: Array) -> bool:
    return all(array.shape == shape for array in arrays)


def _within(values: Array, low: int, stop: int) -> bool:
    return values.ndim == 1 and bool(((values >= low) & (values < stop)).all())
