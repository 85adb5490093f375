"""What a fit tells its user about how far to trust it."""

from dataclasses import dataclass

import numpy as np

from fpduck.calls.leaks import only_column, possible_ids, single_column_gains
from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.errors import first_few
from fpduck.core.options import Options
from fpduck.methods.holdout import NOT_TRIED

FEWEST_BAGS = 10  # with fewer, a fold holds one or two
# A column does "about as well" if it is within this much of the model's accuracy or skill,
LEAK_MARGIN = 0.03
LEAK_SHARE = (
    0.8  # and has this share of its gain over the baseline, which for a rare class is the harder test
)
Z_95 = 1.645  # one-sided
CLEAR_EVIDENCE = np.log(20)  # chance reaches this held-out log likelihood ratio at most 1 time in 20
NO_GAIN = ("no better", "not clearly better")  # how such a note starts
WORSE_FORWARD = "clearly worse on later bags"  # how a method starts the note that leads all others


@dataclass(frozen=True)
class HeldOutAccuracy:
    """A model against always answering one class. If `balanced`, every class counts equally."""

    accuracy: float
    baseline: float
    bags: float  # as many equally weighted bags would measure it as well
    balanced: bool

    @staticmethod
    def of(label: Array, held_out: Array, balanced: bool) -> "HeldOutAccuracy":
        """`held_out` is as in `Fit`."""
        weight, tried = bag_weights(label, balanced), held_out != NOT_TRIED
        accuracy = np.average((held_out == label)[tried], weights=bag_weights(label[tried], balanced))
        baseline = np.bincount(label, weight).max() / weight.sum()
        bags = weight.sum() ** 2 / (weight @ weight)
        return HeldOutAccuracy(float(accuracy), float(baseline), bags, balanced)

    @property
    def is_clear(self) -> bool:
        return self.accuracy > self.baseline + Z_95 * np.sqrt(self.baseline * (1 - self.baseline) / self.bags)


def is_balanced(options: Options) -> bool:
    return options.get("class_weight") == "balanced"


def bag_weights(label: Array, balanced: bool) -> Array:
    return 1 / np.bincount(label)[label] if balanced else np.ones(len(label))


def cautions(
    data: Data, accuracy: HeldOutAccuracy | None, inferred: frozenset[str], skill: float | None = None
) -> list[str]:
    """A model is judged by its skill if that is known, since accuracy hardly sees a rare class."""
    notes = _too_little(data)
    if "features" in inferred and data.bags >= FEWEST_BAGS and (ids := possible_ids(data)):
        named = first_few((f'"{name}"' for name in ids), 5)
        notes.append(f"possible id among the features: {named} (list it in ignore, unless it is measured)")
    if no_gain := _no_gain(data, accuracy, skill):
        return [*notes, no_gain]
    return notes + (_leaks(data, accuracy, skill, inferred) if inferred and data.bags >= FEWEST_BAGS else [])


def _too_little(data: Data) -> list[str]:
    if data.bags < FEWEST_BAGS:
        return [f"too little to validate on: only {data.bags} bags"]
    if data.target is not None:
        return []
    one_group = np.zeros(len(data.vocabulary.classes), data.cv_group.dtype)
    one_group[data.label] = data.cv_group
    unrelated = np.bincount(data.label, data.cv_group != one_group[data.label])
    if not (lonely := (unrelated == 0) & (np.bincount(data.label) > 0)).any():
        return []
    name = data.vocabulary.classes[int(lonely.argmax())]
    return [f"too little to validate on: the class '{name}' has no second, unrelated bag"]


def _no_gain(data: Data, accuracy: HeldOutAccuracy | None, skill: float | None) -> str | None:
    if skill is not None:
        gains, figures = skill > 0, f"a skill of {skill:.3f}"
        is_clear = gains and _log_likelihood_ratio(data, skill) > CLEAR_EVIDENCE
    elif accuracy is not None:
        gains, is_clear = accuracy.accuracy > accuracy.baseline, accuracy.is_clear
        figures = f"{accuracy.accuracy:.3f} against {accuracy.baseline:.3f}"
        figures = "balanced accuracy " * accuracy.balanced + figures
    else:
        return None
    baseline = "the majority class" if data.target is None else "the mean"
    if not gains:
        return f"no better than {baseline} ({figures})"
    if is_clear:
        return None
    return f"not clearly better than {baseline}: on {data.bags:,} bags, {figures} may be luck"


def _log_likelihood_ratio(data: Data, skill: float) -> float:
    """Of the held-out bags, under the model and under the baseline. Errors of numbers are taken as normal."""
    if data.target is not None:
        return float(-data.bags / 2 * np.log(max(1 - skill, np.finfo(float).tiny)))
    return float(-skill * np.log(np.bincount(data.label)[data.label] / data.bags).sum())


def _leaks(
    data: Data, accuracy: HeldOutAccuracy | None, skill: float | None, inferred: frozenset[str]
) -> list[str]:
    if data.target is not None and skill is not None:
        reached, baseline, weight, measure = skill, 0.0, np.ones(data.bags), "skill "
    elif accuracy is not None and accuracy.is_clear:
        reached, baseline, measure = accuracy.accuracy, accuracy.baseline, ""
        weight = bag_weights(data.label, accuracy.balanced)
    else:
        return []
    enough = max(reached - LEAK_MARGIN, baseline + LEAK_SHARE * (reached - baseline))
    gains = single_column_gains(data, inferred, weight)
    alone = {name: baseline + gain * (1 - baseline) for name, gain in gains.items()}
    suspects = sorted((name for name in alone if alone[name] >= enough), key=lambda name: -alone[name])
    if not suspects or not (suspects := [name for name in suspects if name != only_column(data)]):
        return []
    named = first_few((f'"{name}" ({measure}{alone[name]:.3f})' for name in suspects), 5)
    return [f"possible leak: one column alone does about as well as the model: {named}"]
