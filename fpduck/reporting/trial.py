"""What the method makes of bags that it has not seen: verdicts, anomalies, and what each factor is worth."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fpduck.calls.scope import Scope
from fpduck.calls.scoring import OK, group_names, judge
from fpduck.calls.splits import random_folds
from fpduck.calls.training import Choice
from fpduck.calls.validate import narrowed
from fpduck.cells.combine import positions
from fpduck.cells.data import Data
from fpduck.core.arrays import take
from fpduck.core.progress import track
from fpduck.methods.out_of_fold import FoldResult, out_of_fold
from fpduck.methods.protocol import Explainer, Model, Scorer, Watcher
from fpduck.reporting.subsets import some_bags, with_factors
from fpduck.schema.reading import Reading
from fpduck.schema.roles import check_factor_count

# The refits that weigh the factors are bounded, so that together they cost about one fit of a large table.
MOST_REFITTED_FACTORS = 6
REFITTED_BAGS = 800
REFITTED_CELLS = 30_000


@dataclass(frozen=True)
class Loss:
    """Of accuracy, between two fits on the same bags."""

    share: float
    is_clear: bool  # by McNemar's test, at 5%


class Trial:
    """The folds and verdicts are those of fp_cross_validate. Each array has one entry per bag."""

    def __init__(self, reading: Reading, choice: Choice, folds: int, seed: int) -> None:
        self.fold = random_folds(reading, folds, seed).fold
        check_factor_count(reading.roles, choice.method.max_factors)
        self.reading, self.choice, self.seed = reading, choice, seed
        self.data = replace(reading.data, rows=None)
        self._method_data, bags = narrowed(reading.data, choice.method.needs), self.data.bags
        self.status, self.runner_up = np.full(bags, OK), np.full(bags, -1)
        self.oddness, self.p_value = np.full(bags, np.nan), np.full(bags, np.nan)
        self.odd_cell, self.odd_feature = np.full(bags, -1), np.full(bags, -1)
        self._scorers: dict[int, Scorer] = {}
        found = out_of_fold(
            self._fit_and_score, self._method_data, self.fold, np.unique(self.fold), choice.name
        )
        self.prediction, self.notes = found.prediction, found.notes
        self.probability = found.probability if "probabilities" in choice.method.can else None
        self.right = self.prediction == self.data.label

    def _fit_and_score(self, train: Data, test: Data) -> FoldResult:
        method, options, at = self.choice.method, self.choice.options, positions(test.key, self.data.key)
        fit = method.fit(train, options)
        scorer = method.load(Model(fit.tables, options, train.vocabulary, lambda: train))
        given = judge(scorer, Scope.of(train, method), test)
        self.status[at], self.runner_up[at] = given.status, given.runner_up
        if isinstance(scorer, Explainer):
            self._scorers[int(self.fold[at[0]])] = scorer
        if isinstance(scorer, Watcher):
            odd, cells = scorer.anomalies(test), np.flatnonzero(np.isin(self.data.bag, at))
            self.oddness[at], self.p_value[at], self.odd_feature[at] = odd.score, odd.p_value, odd.feature
            self.odd_cell[at] = np.where(odd.cell < 0, -1, cells[odd.cell])
        # The other folds' notes would say the same with other figures.
        notes = fit.notes if self.fold[at[0]] == self.fold.min() else ()
        return FoldResult(replace(given.scores, prediction=given.prediction), notes)

    def reasons(self, bag: int) -> list[dict[str, Any]]:
        """The bag's lines of fp_explain, from the model that did not see it; none if that cannot explain."""
        if not isinstance(scorer := self._scorers.get(int(self.fold[bag])), Explainer):
            return []
        one = self._method_data.take(np.arange(self.data.bags) == bag)
        found = scorer.explain(one)
        levels = take(group_names(one.vocabulary, one.codes), found.cell)
        lines = zip(levels.to_pylist(), found.reason.to_pylist(), found.feature.to_pylist(), found.support)
        return [dict(zip(("levels", "reason", "feature", "support"), line)) for line in lines]

    def losses(self) -> tuple[dict[str | None, Loss], int]:
        """By refits without each factor, and without any (the key None); and the bags that they used."""
        words, method = self.data.vocabulary, self.choice.method
        if (
            "independent" not in method.can
            or method.needs != "cells"
            or not (words.factors and words.features)
        ):
            return {}, 0
        data = some_bags(self.data, REFITTED_BAGS, REFITTED_CELLS, self.seed)
        every = range(len(words.factors))
        kept: dict[str | None, list[int]] = {None: []}
        if 1 < len(every) <= MOST_REFITTED_FACTORS:
            kept |= {words.factors[out]: [at for at in every if at != out] for out in every}
        if (whole := method.fit(data, self.choice.options).held_out) is None:
            return {}, 0
        losses = {}
        for name in track(kept, "weighing the factors", "fit"):
            less = method.fit(with_factors(data, kept[name]), self.choice.options).held_out
            if less is not None and (tried := (whole != -2) & (less != -2)).any():
                change = ((whole == data.label) * 1.0 - (less == data.label))[tried]
                losses[name] = Loss(float(change.mean()), change.sum() ** 2 > 3.84 * np.abs(change).sum())
        if len(every) == 1 and None in losses:
            losses[words.factors[0]] = losses[None]
        return losses, data.bags
