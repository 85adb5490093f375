"""Predictions for bags that the learner did not see, by methods and baselines alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.limits import memory
from fpduck.core.progress import counting
from fpduck.core.threads import parallel_map
from fpduck.methods.protocol import Scores

COVERAGE = 0.9  # of intervals, unless the user asks for another
SMALL_BAGS, SMALL_VALUES = 6000, 20_000_000
SMALL_FIT_BYTES = 2**31  # several times what such a fit takes


@dataclass(frozen=True)
class FoldResult:
    scores: Scores
    notes: tuple[str, ...] = ()


Learner = Callable[[Data, Data], FoldResult]  # fits on the first bags and scores the second


@dataclass(frozen=True)
class Predictions:
    """One entry per bag. Only `prediction` tells whether a verdict is withheld."""

    prediction: Array  # class, or 0 for a number; -1 where there is no verdict
    probability: Array | None = None  # (b, classes)
    value: Array | None = None
    low: Array | None = None
    high: Array | None = None

    @staticmethod
    def of(scores: Scores, coverage: float = COVERAGE) -> "Predictions":
        low, high = scores.interval(coverage) if scores.interval else (None, None)
        return Predictions(scores.prediction, scores.probability, scores.value, low, high)

    def arrays(self) -> dict[str, Array]:
        named = {field.name: getattr(self, field.name) for field in fields(Predictions)}
        return {name: values for name, values in named.items() if values is not None}

    def take(self, bags: Array) -> "Predictions":
        return Predictions(**{name: values[bags] for name, values in self.arrays().items()})


@dataclass(frozen=True)
class OutOfFold(Predictions):
    """A bag in no tested fold has no verdict."""

    notes: tuple[str, ...] = ()


def out_of_fold(
    learner: Learner,
    data: Data,
    fold: Array,
    tested: Iterable[int],
    name: str,
    *,
    training: Callable[[int], Array] | None = None,
    coverage: float = COVERAGE,
) -> OutOfFold:
    """Each tested fold is scored by a fit on the (b,) mask that `training` gives, or on all other bags."""

    def without(number: int) -> tuple[dict[str, Array], tuple[str, ...]]:
        held = fold == number
        train = data.take(training(number) if training else ~held)
        has_choice = np.ptp(train.label if train.target is None else train.target) > 0
        result = (learner if has_choice else _only_outcome)(train, data.take(held))
        progress.update()
        return Predictions.of(result.scores, coverage).arrays(), result.notes

    numbers = list(tested)
    with counting(f"cross-validating {name}", len(numbers), "fold") as progress:
        results = parallel_map(without, numbers, most=_folds_at_once(data))
    prediction, notes = np.full(data.bags, -1), []
    found: dict[str, Array] | None = None
    for number, (arrays, own_notes) in zip(numbers, results):
        held = fold == number
        prediction[held] = arrays.pop("prediction")
        if found is None:
            found = {key: np.zeros((data.bags, *values.shape[1:])) for key, values in arrays.items()}
        found = {key: values for key, values in found.items() if key in arrays}  # what every fold has
        for key, values in found.items():
            values[held] = arrays[key]
        notes += list(own_notes)
    return OutOfFold(prediction, **(found or {}), notes=tuple(dict.fromkeys(notes)))


def _folds_at_once(data: Data) -> int:
    """A small fit leaves cores idle. A large one does not, and each would need a copy of the data."""
    if data.rows is not None or data.moments is None:
        return 1
    values = data.moments.scatter.size + (data.series.x.size if data.series else 0)
    return max(memory() // SMALL_FIT_BYTES, 1) if data.bags <= SMALL_BAGS and values <= SMALL_VALUES else 1


def _only_outcome(train: Data, test: Data) -> FoldResult:
    none, note = np.full(test.bags, -1), "too little to validate on: a fold left one {} to train on"
    if train.target is not None:
        value = np.full(test.bags, train.target[0])
        scores = Scores(none + 1, none, value=value, interval=lambda _: (value, value))
        return FoldResult(scores, (note.format("value"),))
    prediction = np.full(test.bags, train.label[0])
    certain = 1.0 * (prediction[:, None] == np.arange(len(train.vocabulary.classes)))
    return FoldResult(Scores(prediction, none, certain), (note.format("class"),))
