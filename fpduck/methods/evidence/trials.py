"""Each term of the ensemble, tried on held-out bags."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.codes import scramble
from fpduck.learners import linear
from fpduck.learners.boosting import fit_boosting
from fpduck.learners.extra_trees import grow_extra_trees
from fpduck.learners.outcome import Outcome
from fpduck.learners.projection import ProjectedTrees, Projection
from fpduck.learners.trees import Trees
from fpduck.learners.validation import Learner, Trial, cross_fit
from fpduck.methods.evidence.ensemble import Inputs, Term
from fpduck.methods.evidence.sample import Sample

# Labels are noisy, and one firm penalty suits them. A number can be nearly exact, and so can a shape.
FIRM_KERNEL, KERNEL_PENALTIES = [0.3], [0.3, 0.05, 0.008]
FIRM_LINEAR, LINEAR_PENALTIES = [1.0], [3.0, 0.3, 0.03, 0.003]
WIDE_PENALTIES = [1.0, 0.1, 0.01]
SCREENED = 2500  # rows, from which a kernel costs enough to be dropped early
TREE_ROWS = 1500  # that a tree sees, unless it reads few columns: more trees then beat larger ones
LANDMARKS, MORE_LANDMARKS = 256, 512  # time grows with their square
WIDE_ROWS = 1200  # that a ridge on thousands of columns is fitted on: time grows with their cube
ROUNDS, ROUNDS_PER_CLASS = [40, 80, 160], [30, 60]  # with over two classes, a round has a tree for each
BOOSTED_COLUMNS, BOOSTED_PER_CLASS = 100, 50  # more only add noise, and time


class Trials:
    def __init__(self, inputs: Inputs, sample: Sample, promising: Callable[[Array, Array], bool]) -> None:
        self.inputs, self.sample, self.promising = inputs, sample, promising
        self._importances: dict[bytes, Array] = {}

    def of(self, term: Term) -> Trial | None:
        """None for a term with nothing to read, or a costly one that shows no promise."""
        x, outcome, fold = self.inputs.of(term, np.float32), self.sample.outcome, self.sample.fold
        if not x.size:
            return None
        fit: Callable[[Array, Sequence], Sequence[Learner]]
        if term.learner == "trees":
            return self._trees(term, x)
        if term.learner == "boosting":
            rounds, fit = ROUNDS if outcome.width <= 2 else ROUNDS_PER_CLASS, partial(self._boosted, x)
            found = cross_fit(fit, lambda rows: x.take(rows, axis=1), rounds, outcome, fold, self.promising)
            if not self.sample.judged.all():  # one fold's model has never met some class
                return found
            # The mean of the folds' models is steadier than one more fit, and is already paid for.
            return found and found._replace(final=lambda: ProjectedTrees.mean_of(found.of_folds))
        if term.learner == "wide":
            return cross_fit(_wide(x, outcome), x.__getitem__, WIDE_PENALTIES, outcome, fold, self.promising)
        thorough = outcome.value is not None or self.inputs.encoder.profile.timed
        if term.learner == "kernel":
            fit = partial(self._kernel, term, x, MORE_LANDMARKS if thorough else LANDMARKS)
            return cross_fit(
                fit,
                x.__getitem__,
                KERNEL_PENALTIES if thorough else FIRM_KERNEL,
                outcome,
                fold,
                self.promising if len(fold) >= SCREENED else None,
            )
        fit = partial(self._linear, term, x)
        return cross_fit(fit, x.__getitem__, LINEAR_PENALTIES if thorough else FIRM_LINEAR, outcome, fold)

    def _weight(self, term: Term) -> Array:
        chosen = self.inputs.encoder.chosen(term)
        return np.ones(len(chosen)) if term.reads == "intervals" else self.inputs.encoder.weight[chosen]

    def _importance(self, rows: Array) -> Array:
        """From 0 to 1, per binned column: how much a few quick trees on these rows lean on it."""
        if (key := rows.tobytes()) not in self._importances:
            x, outcome = self.inputs.binned.rank.take(rows, axis=1), self.sample.outcome[rows]
            trees = grow_extra_trees(
                x,
                outcome,
                self.sample.cv_group[rows],
                self.inputs.encoder.weight,
                roots=5.0,
                effort=0.25,
                smallest=min(len(rows), TREE_ROWS) // 50,
            )[0]
            few = _shuffled(np.arange(len(rows)))[:500]
            gain = trees.support(
                x.take(few, axis=1), outcome.response[few] - outcome.response.mean(axis=0)
            ).sum(axis=0)
            self._importances[key] = (gain.clip(0) / max(gain.max(), 1e-12)).round(9)
        return self._importances[key]

    def _trees(self, term: Term, x: Array) -> Trial:
        def grow(rows: Array) -> tuple[Trees, Array]:
            outcome, cv_group = self.sample.outcome[rows], self.sample.cv_group[rows]
            most = len(rows) if term.reads == "basic" else TREE_ROWS
            return grow_extra_trees(
                x.take(rows, axis=1), outcome, cv_group, self._weight(term), roots=term.roots, most=most
            )

        trees, held_out = grow(np.arange(x.shape[1]))
        return Trial(held_out, lambda rows: grow(rows)[0], lambda: trees)

    def _boosted(self, x: Array, rows: Array, rounds: Sequence[int]) -> list[ProjectedTrees]:
        x, outcome, p = x.take(rows, axis=1), self.sample.outcome[rows], len(x) // 2
        projection = Projection.fit(x, outcome, self.inputs.encoder.group)
        x, most = projection.of(x), BOOSTED_COLUMNS if outcome.width <= 2 else BOOSTED_PER_CLASS
        best = (
            np.arange(p) if p <= most else np.sort(np.argsort(-self._importance(rows), kind="stable")[:most])
        )
        columns = np.append(best, np.arange(p, len(x)))
        grown = fit_boosting(x, outcome, rounds, columns, seed=int(rows.sum() % 2**30))  # one for each fold
        return [ProjectedTrees(projection, trees) for trees in grown]

    def _kernel(
        self, term: Term, x: Array, landmarks: int, rows: Array, penalties: Sequence[float]
    ) -> Sequence[Learner]:
        """Trends make for many columns, of which few matter, so there the trees say which."""
        weight, focus = self._weight(term), linear.FOCUS
        if term.reads == "profile":
            weight, focus = (self._importance(rows)[self.inputs.encoder.chosen(term)] + 1e-3) ** 0.7, 0.0
        rows = _shuffled(rows)
        return linear.fit_kernel_ridge(
            x[rows], self.sample.outcome[rows], weight, penalties, landmarks, focus
        )

    def _linear(self, term: Term, x: Array, rows: Array, penalties: Sequence[float]) -> Sequence[Learner]:
        learn = linear.fit_ridge if self.sample.target else linear.fit_discriminant
        return learn(x[rows], self.sample.outcome[rows], self._weight(term), penalties)


def _shuffled(rows: Array) -> Array:
    return rows[np.argsort(scramble(rows))]


def _wide(x: Array, outcome: Outcome) -> Callable[[Array, Sequence[float]], list[linear.Linear]]:
    pool = np.sort(_shuffled(np.arange(len(x)))[: WIDE_ROWS * 5 // 4])
    pooled = x[pool]
    gram = pooled @ pooled.T

    def fit(rows: Array, penalties: Sequence[float]) -> list[linear.Linear]:
        used = np.flatnonzero(np.isin(pool, rows))
        used = used if len(used) else np.arange(len(pool))
        return linear.fit_wide_ridge(pooled, gram, used, outcome[pool[used]], penalties)

    return fit
