"""fp_predict and fp_scores."""

from typing import Any

import numpy as np

from fpduck.calls.outcomes import Classes, outcome_of_model, require_classes, require_probabilities
from fpduck.calls.request import BAG, Plan, Request, Result
from fpduck.calls.scoring import STATUSES, scoring_scan, verdicts
from fpduck.cells.data import Data
from fpduck.core.arrays import Array, take, to_numpy
from fpduck.core.codes import rows_in
from fpduck.core.limits import require_memory
from fpduck.learners.ranking import class_order, ranks
from fpduck.methods.protocol import Scores
from fpduck.schema.reading import Reading


def predict(request: Request) -> Plan:
    stored = request.model()
    outcome, classes = outcome_of_model(request, stored), stored.vocabulary.classes
    require_probabilities(outcome, stored.record["method"], stored.method.can)
    columns = {
        BAG: "BIGINT",
        **outcome.columns,
        **({"runner_up": stored.label_type} if isinstance(outcome, Classes) else {}),
        "status": "VARCHAR",
        "rows": "BIGINT",
        "known_share": "DOUBLE",
        "measured_share": "DOUBLE",
        "model_version": "INTEGER",
    }

    def run(reading: Reading) -> Result:
        if (data := reading.data).bags == 0:
            return {}
        given = verdicts(stored, data)
        return {
            BAG: np.arange(data.bags),
            **outcome.shown(given.predictions(outcome.coverage), classes),
            "runner_up": take(classes, given.runner_up),
            "status": take(STATUSES, given.status),
            **_shares(data, to_numpy(stored.tables["data_groups"]["codes"])),
            "model_version": np.full(data.bags, stored.version),
        }

    return Plan(columns, run, scoring_scan(request, stored))


def scores(request: Request) -> Plan:
    stored = request.model()
    require_classes(request, stored, instead="predict")
    columns = {BAG: "BIGINT", "class": stored.label_type, "probability": "DOUBLE", "rank": "INTEGER"}
    columns |= {**stored.method.scores, "status": "VARCHAR", "model_version": "INTEGER"}

    def run(reading: Reading) -> Result:
        if reading.data.bags == 0:
            return {}
        lines = reading.data.bags * len(stored.vocabulary.classes)
        require_memory(100 * lines, f"{lines:,} scores", "Score fewer bags at a time.")
        given = verdicts(stored, reading.data)
        rank = _ranks(given.scores)
        bag, chosen = np.nonzero(rank)
        order = np.argsort(bag * rank.shape[1] + rank[bag, chosen], kind="stable")
        bag, chosen = bag[order], chosen[order]

        def lined_up(values: Any) -> Any:
            return values[bag, chosen] if getattr(values, "ndim", 1) == 2 else take(values, bag)

        values = {"rank": rank, "probability": given.scores.probability, **given.scores.own}
        return {
            BAG: bag,
            "class": take(stored.vocabulary.classes, chosen),
            **{name: lined_up(column) for name, column in values.items() if column is not None},
            "status": take(STATUSES, given.status[bag]),
            "model_version": np.full(len(bag), stored.version),
        }

    return Plan(columns, run, scoring_scan(request, stored))


def _shares(data: Data, known_groups: Array) -> Result:
    sizes, features = data.cell_sizes(), len(data.vocabulary.features)
    rows, measured = data.per_bag(sizes), data.per_bag(np.einsum("cd->c", data.measured()))
    return {
        "rows": rows,
        "known_share": data.per_bag(sizes * rows_in(data.codes, known_groups)) / rows,
        "measured_share": measured / (rows * (features or np.nan)),
    }


def _ranks(scores: Scores) -> Array:
    """The prediction comes first even where a threshold, and not the largest probability, chose it."""
    if scores.rank is not None:
        return scores.rank
    assert scores.probability is not None
    is_predicted = np.arange(scores.probability.shape[1]) == scores.prediction[:, None]
    return ranks(class_order(is_predicted + scores.probability))
