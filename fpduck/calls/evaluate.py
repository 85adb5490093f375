"""fp_evaluate, fp_confusion and fp_class_metrics: a stored model on labelled bags."""

import numpy as np

from fpduck.calls.outcomes import Classes, Outcome, outcome_of_model, require_classes
from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.scoring import scoring_scan, verdicts
from fpduck.cells.data import Data
from fpduck.cells.keys import positions
from fpduck.core.arrays import take, to_arrow, to_numpy
from fpduck.core.codes import rank
from fpduck.core.errors import InputError, first_few
from fpduck.core.sql import literal
from fpduck.learners import metrics
from fpduck.schema.reading import Reading
from fpduck.schema.roles import Scan
from fpduck.store.data_tables import bags_of
from fpduck.store.stored import Stored


def evaluate(request: Request) -> Plan:
    stored = request.model()
    outcome = outcome_of_model(request, stored)

    def run(reading: Reading) -> Result:
        data = reading.data
        if data.bags == 0:
            return {"bags": [0], "seen_bags": [0], "unclassified": [0]}
        _require_a_known_label(stored, data)
        found = verdicts(stored, data).predictions(outcome.coverage)
        seen = int(np.sum(positions(data.key, bags_of(stored.tables)[0]) >= 0))
        figures = outcome.metrics(data, np.arange(data.bags), found)
        return {name: [value] for name, value in {"bags": data.bags, "seen_bags": seen, **figures}.items()}

    return Plan(metric_columns(outcome), run, scoring_scan(request, stored, labelled=True))


def metric_columns(outcome: Outcome, **more: str) -> dict[str, str]:
    """Average precision comes after `more`, so that the columns of 0.1.0 keep their places."""
    last = {"average_precision": "DOUBLE"} if isinstance(outcome, Classes) else {}
    return {"bags": "BIGINT", "seen_bags": "BIGINT", **outcome.metric_columns, **more, **last}


def confusion(request: Request) -> Plan:
    stored, scan = _labelled(request)
    staged = {"stage": "BIGINT"} if "stage" in stored.method.scores else {}
    columns = {
        "label": _label_type(stored, scan),
        "prediction": stored.label_type,
        "bags": "BIGINT",
        **staged,
    }

    def run(reading: Reading) -> Result:
        data, classes = reading.data, reading.data.vocabulary.classes
        if data.bags == 0:
            return {}
        given = verdicts(stored, data)
        stage = to_arrow(given.scores.own["stage"] if staged else np.zeros(data.bags, np.int64))
        number = to_numpy(stage, -1)
        # The remainder puts -1, which is NULL, last.
        line, example = rank(
            [number % (number.max() + 2), data.label, given.prediction % (len(classes) + 1)], data.bags
        )
        return {
            "label": take(classes, data.label[example]),
            "prediction": take(classes, given.prediction[example]),
            "bags": np.bincount(line),
            "stage": take(stage, example),
        }

    return Plan(columns, run, scan)


def class_metrics(request: Request) -> Plan:
    stored, scan = _labelled(request)
    shares = dict.fromkeys(["precision", "recall", "specificity", "npv", "f1", "average_precision"], "DOUBLE")

    def run(reading: Reading) -> Result:
        data, classes = reading.data, reading.data.vocabulary.classes
        _require_a_known_label(stored, data)
        given = verdicts(stored, data)
        figures = metrics.per_class(data.label, given.prediction, len(classes))
        if (probability := given.scores.probability) is not None:
            figures["average_precision"] = metrics.average_precisions(
                data.label, probability, np.arange(len(classes))
            )
        return {"class": classes, **figures}

    return Plan({"class": _label_type(stored, scan), "bags": "BIGINT", **shares}, run, scan)


def _labelled(request: Request) -> tuple[Stored, Scan]:
    stored = request.model()
    require_classes(request, stored, instead="evaluate")
    return stored, scoring_scan(request, stored, labelled=True)


def _require_a_known_label(stored: Stored, data: Data) -> None:
    known = stored.vocabulary.classes
    if data.bags and data.target is None and data.label.min() >= len(known):
        theirs = first_few(map(literal, data.vocabulary.classes[len(known) :]), 3)
        ours = first_few(map(literal, known), 3)
        raise InputError(
            f'no label in "{stored.roles.label}" ({theirs}) is a class of the model ({ours}), so no verdict '
            "can be right. Spell the labels as in training; fp_confusion shows how they pair up."
        )


def _label_type(stored: Stored, scan: Scan) -> str:
    """The model's, unless that is an ENUM, which would have no room for a class that only the source has."""
    is_other = scan.type_of(str(scan.roles.label)) != stored.label_type
    return "VARCHAR" if is_other and stored.label_type.startswith("ENUM") else stored.label_type
