"""Verdicts on bags that the classifier did not see, for methods and competitors alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.progress import track
from fpduck.methods.baselines import Contender, Outcome
from fpduck.methods.protocol import Scores


@dataclass(frozen=True)
class OutOfFold:
    prediction: Array  # (b,) -1 where there is no verdict, or the bag is in no tested fold
    probability: Array | None  # (b, classes)
    notes: tuple[str, ...]


def out_of_fold(contender: Contender, data: Data, fold: Array, tested: Iterable[int], name: str) -> OutOfFold:
    """Each tested fold is scored by a fit on all the other bags."""
    prediction = np.full(data.bags, -1)
    probability: Array | None = np.zeros((data.bags, len(data.vocabulary.classes)))
    notes: list[str] = []
    for number in track(tested, f"cross-validating {name}", "fold"):
        held = fold == number
        has_choice = np.ptp(data.label[~held]) > 0
        outcome = (contender if has_choice else _only_class)(data.take(~held), data.take(held))
        prediction[held] = outcome.scores.prediction
        if probability is None or outcome.scores.probability is None:
            probability = None
        else:
            probability[held] = outcome.scores.probability
        notes += outcome.notes
    return OutOfFold(prediction, probability, tuple(dict.fromkeys(notes)))


def _only_class(train: Data, test: Data) -> Outcome:
    prediction = np.full(test.bags, train.label[0])
    certain = 1.0 * (prediction[:, None] == np.arange(len(train.vocabulary.classes)))
    scores = Scores(prediction, np.full(test.bags, -1), certain)
    return Outcome(scores, ("too little to validate on: a fold left one class to train on",))
