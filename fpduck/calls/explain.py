"""fp_explain and fp_anomalies."""

import numpy as np
import pyarrow as pa

from fpduck.calls.outcomes import outcome_of_model
from fpduck.calls.request import BAG, Plan, Request, Result
from fpduck.calls.scoring import group_names, scoring_scan
from fpduck.cells.data import Data
from fpduck.core.arrays import Array, take, to_arrow, to_numpy
from fpduck.core.codes import rank
from fpduck.core.errors import InputError, nearest
from fpduck.methods.protocol import Explainer, Reasons, Watcher
from fpduck.schema.reading import Reading

PER = ("reason", "feature")
REST = "the rest"
BLOCK_VALUES = 200_000  # cells times features explained at a time: their lines take about 50 MB


def explain(request: Request) -> Plan:
    stored = request.model()
    stored.require("explain", "explain")
    outcome, per, top = (
        outcome_of_model(request, stored),
        request.text("per").lower(),
        request.whole("top", low=1),
    )
    if per not in PER:
        raise InputError(f"per cannot be '{per}'. {nearest(per, PER)}")
    positive = outcome.positive_code(stored.vocabulary.classes)
    columns = {
        BAG: "BIGINT",
        **dict.fromkeys(["levels", "reason", "feature"], "VARCHAR"),
        "support": "DOUBLE",
        **stored.method.reasons,
    }

    def lines(data: Data, first_bag: int) -> Result:
        assert isinstance(stored.scorer, Explainer)
        found = stored.scorer.explain(data, positive)
        if per == "feature" or top:
            bag, line, support = _shortened(found, data.bags, per, top)
        else:
            line = np.lexsort((-(np.abs(found.support) if stored.roles.target else found.support), found.bag))
            bag, support = found.bag[line], found.support[line]
        reasons = pa.concat_arrays([found.reason.cast(pa.large_string()), to_arrow([REST])])
        return {
            BAG: first_bag + bag,
            "levels": _levels(data, np.where(line < 0, -1, found.cell[line])),
            "reason": take(reasons, line % len(reasons)),
            "support": support,
            **{name: take(values, line) for name, values in {"feature": found.feature, **found.own}.items()},
        }

    def run(reading: Reading) -> Result:
        data = reading.data
        firsts = np.unique(data.bag[:: 1 + BLOCK_VALUES // (1 + len(data.vocabulary.features))]).tolist()
        every = np.arange(data.bags)
        blocks = [
            lines(data.take((every >= first) & (every < stop)), first)
            for first, stop in zip(firsts, [*firsts[1:], data.bags])
        ]
        return {
            name: pa.chunked_array([to_arrow(block[name]) for block in blocks]) for name in columns if blocks
        }

    return Plan(columns, run, scoring_scan(request, stored), by_bag="independent" in stored.method.can)


def anomalies(request: Request) -> Plan:
    stored = request.model()
    stored.require("anomalies", "anomalies")
    columns = {
        BAG: "BIGINT",
        **dict.fromkeys(["score", "p_value"], "DOUBLE"),
        **dict.fromkeys(["levels", "feature"], "VARCHAR"),
        "model_version": "INTEGER",
        "summary": "VARCHAR",
        **dict.fromkeys(["value", "typical"], "DOUBLE"),
    }

    def run(reading: Reading) -> Result:
        data = reading.data
        if data.bags == 0:
            return {}
        assert isinstance(stored.scorer, Watcher)
        found = stored.scorer.anomalies(data)
        departure = {"summary": found.summary, "value": found.value, "typical": found.typical}
        return {
            BAG: np.arange(data.bags),
            "score": found.score,
            "p_value": found.p_value,
            "levels": _levels(data, found.cell),
            "feature": take(data.vocabulary.features, found.feature),
            "model_version": np.full(data.bags, stored.version),
            **{name: values for name, values in departure.items() if values is not None},
        }

    return Plan(columns, run, scoring_scan(request, stored))


def _shortened(found: Reasons, bags: int, per: str, top: int | None) -> tuple[Array, Array, Array]:
    """Rows, largest first within a bag: their bags, the lines that describe them, and their supports.

    Each bag's last row has the line -1, and all the support that its other rows lack.
    """
    line, support = np.arange(len(found.bag)), found.support
    if per == "feature":
        feature = to_numpy(found.feature.dictionary_encode().indices, -1)
        named = np.flatnonzero(feature >= 0)
        pair = rank([found.bag[named], feature[named]], len(named))[0]
        support = np.bincount(pair, found.support[named])
        # A feature is described by the line that pulls hardest in the direction of its sum.
        pull, hardest = found.support[named] * np.sign(support)[pair], np.full(len(support), -np.inf)
        np.maximum.at(hardest, pair, pull)
        line, leads = np.full(len(support), len(found.bag)), pull == hardest[pair]
        np.minimum.at(line, pair[leads], named[leads])
    order = np.lexsort((line, -np.abs(support), found.bag[line]))
    bag = found.bag[line[order]]
    kept = order[np.arange(len(bag)) - np.searchsorted(bag, bag) < (top or len(bag))]
    line, support, bag = line[kept], support[kept], found.bag[line[kept]]
    rest = np.bincount(found.bag, found.support, bags) - np.bincount(bag, support, bags)
    ends = np.searchsorted(bag, np.arange(bags), side="right")
    return np.insert(bag, ends, np.arange(bags)), np.insert(line, ends, -1), np.insert(support, ends, rest)


def _levels(data: Data, cell: Array) -> pa.Array:
    return take(group_names(data.vocabulary, data.codes), cell)
