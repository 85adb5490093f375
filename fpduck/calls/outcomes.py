"""The two kinds of outcome, a class and a number: the columns and figures that the calls give for each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fpduck.calls.request import Request, Result
from fpduck.cells.data import Data
from fpduck.core.arrays import Array, take
from fpduck.core.errors import InputError, nearest
from fpduck.learners import metrics
from fpduck.methods.out_of_fold import COVERAGE, Predictions
from fpduck.schema.levels import folded
from fpduck.schema.roles import Roles, Scan
from fpduck.store.stored import Stored

Columns = Mapping[str, str]  # names and SQL types


@dataclass(frozen=True)
class Classes:
    sql_type: str
    positive: Any = None  # as the user spelt it
    coverage = COVERAGE

    @property
    def truth_columns(self) -> Columns:
        return {"label": self.sql_type}

    @property
    def columns(self) -> Columns:
        asked = {} if self.positive is None else {"positive_probability": "DOUBLE"}
        return {"prediction": self.sql_type, "probability": "DOUBLE", **asked}

    @property
    def metric_columns(self) -> Columns:
        return {
            **dict.fromkeys(["accuracy", "balanced_accuracy", "macro_f1", "log_loss", "auc"], "DOUBLE"),
            "unclassified": "BIGINT",
            "majority_accuracy": "DOUBLE",
        }

    def truth(self, data: Data, bags: Array) -> Result:
        return {"label": take(data.vocabulary.classes, data.label[bags])}

    def shown(self, found: Predictions, classes: tuple[str, ...]) -> Result:
        shown: dict[str, Any] = {"prediction": take(classes, found.prediction)}
        if found.probability is not None:
            chosen = found.probability[np.arange(len(found.prediction)), found.prediction]
            shown["probability"] = np.where(found.prediction < 0, np.nan, chosen)
            if (positive := self.positive_code(classes)) is not None:
                shown["positive_probability"] = found.probability[:, positive]
        return shown

    def metrics(self, data: Data, bags: Array, found: Predictions) -> dict[str, float]:
        label, positive = data.label[bags], self.positive_code(data.vocabulary.classes)
        figures = metrics.summary(label, found.prediction, found.probability)
        if found.probability is not None:
            figures["average_precision"] = metrics.mean_average_precision(label, found.probability, positive)
        return figures

    def positive_code(self, classes: tuple[str, ...]) -> int | None:
        """An exact spelling wins, since the option exact_levels may keep 'mW' and 'MW' apart."""
        if self.positive is None:
            return None
        if (spelt := str(self.positive)) in classes:
            return classes.index(spelt)
        if (plain := _plain(spelt)) in (known := [_plain(name) for name in classes]):
            return known.index(plain)
        raise InputError(f"positive is '{spelt}', which is no class here. {nearest(spelt, classes)}")


@dataclass(frozen=True)
class Numbers:
    coverage: float = COVERAGE
    positive = None

    @property
    def truth_columns(self) -> Columns:
        return {"target": "DOUBLE"}

    @property
    def columns(self) -> Columns:
        return dict.fromkeys(["prediction", "low", "high"], "DOUBLE")

    @property
    def metric_columns(self) -> Columns:
        figures = dict.fromkeys(["rmse", "mae", "r2", "coverage", "baseline_rmse"], "DOUBLE")
        return {**figures, "unclassified": "BIGINT"}

    def truth(self, data: Data, bags: Array) -> Result:
        assert data.target is not None
        return {"target": data.target[bags]}

    def shown(self, found: Predictions, classes: tuple[str, ...]) -> Result:
        named = zip(self.columns, (found.value, found.low, found.high))
        return {name: np.where(found.prediction < 0, np.nan, v) for name, v in named if v is not None}

    def metrics(self, data: Data, bags: Array, found: Predictions) -> dict[str, float]:
        """Withheld predictions count too: leaving out the hardest bags would flatter a model."""
        assert data.target is not None and found.value is not None
        target = data.target[bags]
        figures = metrics.regression_summary(target, found.value)
        if found.low is not None and found.high is not None:
            figures["coverage"] = float(np.mean((found.low <= target) & (target <= found.high)))
        return figures | {"unclassified": int(np.sum(found.prediction < 0))}

    def positive_code(self, classes: tuple[str, ...]) -> None:
        return None


Outcome = Classes | Numbers


def outcome_of_model(request: Request, stored: Stored) -> Outcome:
    if stored.roles.target is None:
        stored.require_label(request.call)
    outcome = _asked(request, stored.roles, stored.label_type)
    outcome.positive_code(stored.vocabulary.classes)
    return outcome


def outcome_of_scan(request: Request, scan: Scan) -> Outcome:
    return _asked(request, scan.roles, scan.type_of(str(scan.roles.outcome)))


def require_classes(request: Request, stored: Stored, instead: str) -> None:
    if stored.roles.target:
        raise InputError(
            f"the model '{stored.name}' predicts a number, and fp_{request.call} is about classes. "
            f"Use fp_{instead}."
        )
    stored.require_label(request.call)


def require_probabilities(outcome: Outcome, method: str, can: frozenset[str]) -> None:
    if outcome.positive is not None and "probabilities" not in can:
        raise InputError(
            f"the method '{method}' gives no probabilities. Leave out positive, or use the method 'evidence'."
        )


def _asked(request: Request, roles: Roles, label_type: str) -> Outcome:
    positive, coverage = request.value("positive"), request.value("coverage")
    if roles.target is None:
        if coverage not in (None, COVERAGE):
            raise InputError(f'coverage is for a target, and "{roles.label}" holds classes. Leave it out.')
        return Classes(label_type, positive)
    if positive is not None:
        raise InputError(f'positive names a class, and "{roles.target}" is a number. Leave it out.')
    if coverage is not None and not (isinstance(coverage, int | float) and 0 < coverage < 1):
        raise InputError(f"coverage must be a share between 0 and 1, such as 0.9, not {coverage!r}.")
    return Numbers(coverage or COVERAGE)


def _plain(text: str) -> str:
    """One spelling for a class in any type: true, 1 and 1.0 are alike, as are a date and its midnight."""
    text = re.sub(r"(?<=\d)(\.0+| 00:00:00)$", "", folded(text) or "")
    return {"true": "1", "false": "0"}.get(text, text)
