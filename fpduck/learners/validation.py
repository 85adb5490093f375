"""A learner's scores for rows that it did not see, under the best of some settings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.threads import parallel_map
from fpduck.learners.outcome import Outcome
from fpduck.learners.stacking import calibrate

FIRST_FOLDS = 2
ENOUGH_ROWS = 250  # in the first folds, for them to choose the setting and tell whether to go on


class Learner(Protocol):
    def scores(self, x: Array) -> Array:
        """(rows, width)."""

    def support(self, x: Array, contrast: Array) -> Array:
        """(rows, columns) each column's part in `scores` · `contrast`."""


class Trial(NamedTuple):
    held_out: Array  # (rows, width)
    refit: Callable[[Array], Learner]  # on these rows, with the setting that did best
    final: Callable[[], Learner]  # for new rows
    of_folds: Sequence[Any] = ()  # the learners behind `held_out`


def cross_fit(
    fit: Callable[[Array, Sequence[Any]], Sequence[Learner]],
    inputs: Callable[[Array], Array],
    settings: Sequence[Any],
    outcome: Outcome,
    fold: Array,
    promising: Callable[[Array, Array], bool] | None = None,
) -> Trial | None:
    """`fit` gives a learner per setting for some rows, and `inputs` what a learner takes for some rows.

    None if the rows of the first folds, and their scores, are not `promising`.
    """
    held_out, folds = np.zeros((len(settings), len(fold), outcome.width)), np.unique(fold)

    learners: dict[tuple[int, int], Learner] = {}

    def without(number: int) -> None:
        out = np.flatnonzero(fold == number)
        x, rest = inputs(out), np.flatnonzero(fold != number)
        for at, learner in zip(tried, fit(rest if len(rest) else out, [settings[at] for at in tried])):
            held_out[at, out], learners[at, number] = learner.scores(x), learner

    first = folds[:FIRST_FOLDS] if len(settings) > 1 or promising else folds
    first = first if np.isin(fold, first).sum() >= ENOUGH_ROWS else folds
    tried, rows = list(range(len(settings))), np.flatnonzero(np.isin(fold, first))
    parallel_map(without, first)
    if len(settings) > 1:
        tried = [int(np.argmin([calibrate(scores[None, rows], outcome[rows]).loss for scores in held_out]))]
    if promising and len(first) < len(folds) and not promising(rows, held_out[tried[0], rows]):
        return None
    parallel_map(without, folds[len(first) :])

    def refit(rows: Array) -> Learner:
        return fit(rows, [settings[tried[0]]])[0]

    of_folds = [learners[tried[0], number] for number in folds]
    return Trial(held_out[tried[0]], refit, lambda: refit(np.arange(len(fold))), of_folds)
