"""fp_predict and fp_scores."""

from typing import Any

import numpy as np

from fpduck.calls.request import BAG, Plan, Request, Result
from fpduck.calls.scoring import STATUSES, scoring_scan, verdicts
from fpduck.core.arrays import Array, take, to_numpy
from fpduck.core.codes import rows_in
from fpduck.core.limits import require_memory
from fpduck.learners.ranking import class_order, ranks
from fpduck.schema.reading import Reading


def predict(request: Request) -> Plan:
    stored = request.model()
    stored.require_label("predict")
    columns = {
        BAG: "BIGINT",
        "prediction": stored.label_type,
        "probability": "DOUBLE",
        "runner_up": stored.label_type,
        "status": "VARCHAR",
        "rows": "BIGINT",
        "known_share": "DOUBLE",
        "measured_share": "DOUBLE",
        "model_version": "INTEGER",
    }

    def run(reading: Reading) -> Result:
        data = reading.data
        if data.bags == 0:
            return {}
        given, rows = verdicts(stored, data), data.per_bag(data.cell_sizes())
        probability = np.full(data.bags, np.nan)
        if given.scores.probability is not None:
            chosen = given.scores.probability[np.arange(data.bags), given.prediction]
            probability = np.where(given.prediction < 0, np.nan, chosen)
        known = rows_in(data.codes, to_numpy(stored.tables["data_groups"]["codes"]))
        return {
            BAG: np.arange(data.bags),
            "prediction": take(stored.vocabulary.classes, given.prediction),
            "probability": probability,
            "runner_up": take(stored.vocabulary.classes, given.runner_up),
            "status": take(STATUSES, given.status),
            "rows": rows,
            "known_share": data.per_bag(data.cell_sizes() * known) / rows,
            "measured_share": data.per_bag(data.measured().sum(axis=1))
            / (rows * (len(data.vocabulary.features) or np.nan)),
            "model_version": np.full(data.bags, stored.version),
        }

    return Plan(columns, run, scoring_scan(request, stored))


def scores(request: Request) -> Plan:
    stored = request.model()
    stored.require_label("scores")
    columns = {BAG: "BIGINT", "class": stored.label_type, "probability": "DOUBLE", "rank": "INTEGER"}

    def run(reading: Reading) -> Result:
        if reading.data.bags == 0:
            return {}
        lines = reading.data.bags * len(stored.vocabulary.classes)
        require_memory(100 * lines, f"{lines:,} scores", "Score fewer bags at a time.")
        found = stored.scorer.score(reading.data)
        rank = found.rank if found.rank is not None else _ranks(found.probability, found.prediction)
        bag, chosen = np.nonzero(rank)
        order = np.lexsort((rank[bag, chosen], bag))
        bag, chosen = bag[order], chosen[order]

        def lined_up(values: Any) -> Any:
            return values[bag, chosen] if getattr(values, "ndim", 1) == 2 else take(values, bag)

        values = {"rank": rank, "probability": found.probability, **found.own}
        shown = {name: lined_up(column) for name, column in values.items() if column is not None}
        return {BAG: bag, "class": take(stored.vocabulary.classes, chosen), **shown}

    return Plan({**columns, **stored.method.scores}, run, scoring_scan(request, stored))


def _ranks(probability: Array | None, prediction: Array) -> Array:
    """The prediction comes first even where a threshold, and not the largest probability, chose it."""
    assert probability is not None
    return ranks(class_order(1 * (np.arange(probability.shape[1]) == prediction[:, None]), probability))
