"""The report's fits: one for each fold or period, and one of all bags for what drives the model."""

from dataclasses import replace
from typing import Any

import numpy as np

from fpduck.calls.scope import Scope
from fpduck.calls.scoring import OK, UNUSUAL, group_names, judge
from fpduck.calls.training import choose
from fpduck.calls.validate import narrowed
from fpduck.cells.combine import positions
from fpduck.cells.data import Data
from fpduck.core.arrays import Array, take
from fpduck.methods.out_of_fold import FoldResult, out_of_fold
from fpduck.methods.protocol import EffectsFinder, Explainer, Fit, Model, Scorer, Watcher
from fpduck.reporting.task import Task

MOST_UNUSUAL = 50  # kept of each fold: the page lists a few, of different machines
Line = dict[str, Any]


class Validation:
    """The verdicts are those of fp_backtest or fp_cross_validate. Each array has one entry per bag."""

    def __init__(self, task: Task) -> None:
        self.task, self.data = task, replace(task.reading.data, rows=None)
        self.tested, splits = task.splits.tested, task.splits
        self.status, self.runner_up = np.full(self.data.bags, OK), np.full(self.data.bags, -1)
        self._anomalies: dict[int, list[Line]] = {}  # each fold's strongest; folds run side by side
        self._method_data = narrowed(task.reading.data, task.choice.method.needs)
        self._scorers: dict[int, Scorer] = {}
        self.folds = np.unique(splits.fold[self.tested])
        self.found = out_of_fold(
            self._fit_and_score,
            self._method_data,
            splits.fold,
            self.folds,
            task.choice.name,
            training=splits.training,
            coverage=task.coverage,
        )
        if "probabilities" not in task.choice.method.can:
            self.found = replace(self.found, probability=None)
        self.anomalies = [line for fold in sorted(self._anomalies) for line in self._anomalies[fold]]
        self.whole, self.effects = self._fit_all()

    def as_fitted(self) -> tuple[Array | None, float | None]:
        """The held-out verdicts and the skill that fp_fit's notes rest on."""
        fit, choice = self.whole, self.task.choice
        if "effects" not in choice.method.can:
            fit = choice.method.fit(self._method_data, choice.options)
        return fit.held_out, fit.figures.get("cv_skill")

    def _fit_and_score(self, train: Data, test: Data) -> FoldResult:
        method, options = self.task.choice.method, self.task.choice.options
        fit, at = method.fit(train, options), positions(test.key, self.data.key)
        scorer = method.load(Model(fit.tables, options, train.vocabulary, lambda: train))
        given = judge(scorer, Scope.of(train, method), test)
        self.status[at], self.runner_up[at] = given.status, given.runner_up
        fold = int(self.task.splits.fold[at[0]])
        if isinstance(scorer, Explainer):
            self._scorers[fold] = scorer
        if isinstance(scorer, Watcher):
            odd, flagged = scorer.anomalies(test), given.status == UNUSUAL
            top = np.lexsort((-odd.score.round(6), ~flagged))[:MOST_UNUSUAL]
            columns = {
                "bag": at[top],
                "flagged": flagged[top],
                "score": odd.score[top].round(6),
                "p_value": odd.p_value[top],
                "levels": take(group_names(test.vocabulary, test.codes), odd.cell[top]).to_pylist(),
                "feature": take(test.vocabulary.features, odd.feature[top]).to_pylist(),
            }
            for name in ("summary", "value", "typical"):
                values = getattr(odd, name)
                columns[name] = [None] * len(top) if values is None else take(values, top).to_pylist()
            self._anomalies[fold] = _lines(columns)
        return FoldResult(replace(given.scores, prediction=given.prediction))

    def _fit_all(self) -> tuple[Fit, list[Line]]:
        """The fit of fp_fit, and its fp_effects. The default method stands in for one that has none."""
        choice, data = self.task.choice, self.data
        has_effects = "effects" in choice.method.can
        choice = choice if has_effects else choose(None, None)
        if len(data.vocabulary.factors) > choice.method.max_factors:
            return Fit({}), []
        fit = choice.method.fit(data, choice.options)
        scorer = choice.method.load(Model(fit.tables, choice.options, data.vocabulary, lambda: data))
        assert isinstance(scorer, EffectsFinder)
        return fit if has_effects else Fit({}), scorer.effects(data).to_pylist()

    def reasons(self, bag: int) -> list[Line]:
        """The bag's lines of fp_explain, from the model that did not see it; none if that cannot explain."""
        if not isinstance(scorer := self._scorers.get(int(self.task.splits.fold[bag])), Explainer):
            return []
        one = self._method_data.take(np.arange(self.data.bags) == bag)
        found = scorer.explain(one)
        levels = take(group_names(one.vocabulary, one.codes), found.cell)
        texts = {"levels": levels, "reason": found.reason, "feature": found.feature}
        return _lines({name: text.to_pylist() for name, text in texts.items()} | {"support": found.support})


def _lines(columns: dict[str, Any]) -> list[Line]:
    return [dict(zip(columns, line)) for line in zip(*columns.values())]
