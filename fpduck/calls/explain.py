"""fp_explain and fp_anomalies."""

import numpy as np
import pyarrow as pa

from fpduck.calls.request import BAG, Plan, Request, Result
from fpduck.calls.scoring import group_names, scoring_scan
from fpduck.cells.data import Data
from fpduck.core.arrays import Array, take
from fpduck.methods.protocol import Explainer, Watcher
from fpduck.schema.reading import Reading


def explain(request: Request) -> Plan:
    stored = request.model()
    stored.require("explain", "explain")
    stored.require_label("explain")
    columns = {
        BAG: "BIGINT",
        "levels": "VARCHAR",
        "reason": "VARCHAR",
        "feature": "VARCHAR",
        "support": "DOUBLE",
    }

    def run(reading: Reading) -> Result:
        if reading.data.bags == 0:
            return {}
        assert isinstance(stored.scorer, Explainer)
        found = stored.scorer.explain(reading.data)
        order = np.lexsort((-found.support, found.bag))
        lines = {"reason": found.reason, "feature": found.feature, "support": found.support, **found.own}
        return {
            BAG: found.bag[order],
            "levels": _levels(reading.data, found.cell[order]),
            **{name: take(values, order) for name, values in lines.items()},
        }

    return Plan({**columns, **stored.method.reasons}, run, scoring_scan(request, stored))


def anomalies(request: Request) -> Plan:
    stored = request.model()
    stored.require("anomalies", "anomalies")
    columns = {
        BAG: "BIGINT",
        "score": "DOUBLE",
        "p_value": "DOUBLE",
        "levels": "VARCHAR",
        "feature": "VARCHAR",
    }

    def run(reading: Reading) -> Result:
        data = reading.data
        if data.bags == 0:
            return {}
        assert isinstance(stored.scorer, Watcher)
        found = stored.scorer.anomalies(data)
        return {
            BAG: np.arange(data.bags),
            "score": found.score,
            "p_value": found.p_value,
            "levels": _levels(data, found.cell),
            "feature": take(data.vocabulary.features, found.feature),
            "model_version": np.full(data.bags, stored.version),
        }

    return Plan({**columns, "model_version": "INTEGER"}, run, scoring_scan(request, stored))


def _levels(data: Data, cell: Array) -> pa.Array:
    return take(group_names(data.vocabulary, data.codes), cell)
