"""Each term of the ensemble, tried on held-out bags."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.codes import scramble
from fpduck.learners import linear
from fpduck.learners.boosting import fit_boosting
from fpduck.learners.extra_trees import grow_extra_trees
from fpduck.learners.outcome import Outcome
from fpduck.learners.trees import Trees
from fpduck.learners.validation import Trial, cross_fit
from fpduck.methods.evidence.ensemble import Inputs, Term
from fpduck.methods.evidence.sample import Sample

# Labels are noisy, and one firm penalty suits them. A number can be nearly exact, and so can a shape.
FIRM_KERNEL, KERNEL_PENALTIES = [0.3], [0.3, 0.05, 0.008]
FIRM_LINEAR, LINEAR_PENALTIES = [1.0], [3.0, 0.3, 0.03, 0.003]
WIDE_PENALTIES = [1.0, 0.1, 0.01]
LANDMARKS, MORE_LANDMARKS = 256, 512  # time grows with their square
WIDE_ROWS = 1200  # that a ridge on thousands of columns is fitted on: time grows with their cube
ROUNDS = [40, 80, 160]
BOOSTED_VALUES = 250  # columns x scores that boosting sees, about: its time grows with both
FEWEST_BOOSTED = 30  # columns


def trial(
    term: Term, inputs: Inputs, sample: Sample, promising: Callable[[Array, Array], bool]
) -> Trial | None:
    """None for a term with nothing to read, or a costly one that shows no promise."""
    x, outcome = inputs.of(term, np.float32), sample.outcome
    if not x.size:
        return None
    encoder, thorough = inputs.encoder, outcome.value is not None or inputs.encoder.profile.timed
    weight = (
        np.ones(len(x)) if term.reads in ("intervals", "patterns") else encoder.weight[encoder.chosen(term)]
    )
    if term.learner == "trees":
        return _trees(term, x, weight, sample)
    if term.learner == "boosting":
        fit = partial(_boosted, x, weight, sample)
        return cross_fit(fit, lambda rows: x.take(rows, axis=1), ROUNDS, outcome, sample.fold, promising)
    if term.learner == "wide":
        return cross_fit(_wide(x, outcome), x.__getitem__, WIDE_PENALTIES, outcome, sample.fold, promising)
    learn: Callable[..., Any] = linear.fit_ridge
    penalties = LINEAR_PENALTIES
    if term.learner == "kernel":
        learn = partial(linear.fit_kernel_ridge, landmarks=MORE_LANDMARKS if thorough else LANDMARKS)
        penalties = KERNEL_PENALTIES if thorough else FIRM_KERNEL
    elif outcome.value is None:
        learn, penalties = linear.fit_discriminant, LINEAR_PENALTIES if thorough else FIRM_LINEAR

    def smooth(rows: Array, penalties: Sequence[float]) -> Any:
        rows = _shuffled(rows)
        return learn(x[rows], outcome[rows], weight, penalties)

    return cross_fit(smooth, x.__getitem__, penalties, outcome, sample.fold)


def _shuffled(rows: Array) -> Array:
    return rows[np.argsort(scramble(rows))]


def _trees(term: Term, x: Array, weight: Array, sample: Sample) -> Trial:
    def grow(rows: Array) -> tuple[Trees, Array]:
        more = {"most": len(rows)} if term.reads == "basic" else {}
        return grow_extra_trees(
            x.take(rows, axis=1),
            sample.outcome[rows],
            sample.cv_group[rows],
            weight,
            roots=term.roots,
            **more,
        )

    trees, held_out = grow(np.arange(x.shape[1]))
    return Trial(held_out, lambda rows: trees if len(rows) == x.shape[1] else grow(rows)[0])


def _boosted(x: Array, weight: Array, sample: Sample, rows: Array, rounds: Sequence[int]) -> list[Trees]:
    """On the columns that a few quick trees, grown on the same rows, lean on most."""
    x, outcome = x.take(rows, axis=1), sample.outcome[rows]
    most = max(BOOSTED_VALUES // (1 if outcome.width <= 2 else outcome.width), FEWEST_BOOSTED)
    columns = np.arange(len(x))
    if len(x) > most:
        trees, _ = grow_extra_trees(x, outcome, sample.cv_group[rows], weight, roots=5.0, effort=0.25)
        few = _shuffled(np.arange(len(rows)))[:500]
        gain = trees.support(x.take(few, axis=1), outcome.response[few] - outcome.response.mean(axis=0))
        columns = np.sort(np.argsort(-gain.sum(axis=0).round(9), kind="stable")[:most])
    return fit_boosting(x, outcome, rounds, columns)


def _wide(x: Array, outcome: Outcome) -> Callable[[Array, Sequence[float]], list[linear.Linear]]:
    pool = np.sort(_shuffled(np.arange(len(x)))[: WIDE_ROWS * 5 // 4])
    pooled = x[pool]
    gram = pooled @ pooled.T

    def fit(rows: Array, penalties: Sequence[float]) -> list[linear.Linear]:
        used = np.flatnonzero(np.isin(pool, rows))
        used = used if len(used) else np.arange(len(pool))
        return linear.fit_wide_ridge(pooled, gram, used, outcome[pool[used]], penalties)

    return fit
