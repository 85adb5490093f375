"""fp_promote: a version becomes the current one if it does no worse on bags that are new to both."""

from functools import partial

import numpy as np

from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.scoring import scoring_scan, verdicts
from fpduck.cells.data import Data
from fpduck.cells.keys import positions
from fpduck.core.errors import InputError, ModelError
from fpduck.learners import metrics
from fpduck.schema.reading import Reading, describe_bag
from fpduck.store.data_tables import bags_of
from fpduck.store.record import as_columns, waiting
from fpduck.store.stored import Stored

COLUMNS = {
    "promoted": "BOOLEAN",
    "model_version": "INTEGER",
    "loss": "DOUBLE",
    "current_loss": "DOUBLE",
    "metric": "VARCHAR",
    "bags": "BIGINT",
}
# With fewer, a single bag decides which version wins.
MIN_BAGS = 20
MIN_OUTSIDE_COMMONEST_CLASS = 5
# Refits on nearly the same bags differ by about this share of their loss, and should not be held back.
MARGIN = 0.02
# Where both versions are nearly always right, the ratio of their losses is noise. So this share of the loss
# of the base rates is allowed too.
MARGIN_OF_BASE_RATES = 0.005


def promote(request: Request) -> Plan:
    request.store.require_writable()
    candidate, current = _versions(request)
    judged = [candidate, *filter(None, [current])]
    metric = _metric(judged)
    losses: dict[int, float] = {}
    figures: dict[str, float] = {}

    def judge(stored: Stored, reading: Reading) -> Result:
        _require_a_fair_test(stored, reading.data)
        losses[stored.version], allowance = _loss(stored, reading.data, metric)
        figures.update(bags=reading.data.bags, allowance=allowance)
        return {}

    def run() -> Result:
        loss, to_beat = losses[candidate.version], losses[current.version] if current else None
        promoted = to_beat is None or bool(loss <= to_beat * (1 + MARGIN) + figures["allowance"])
        if promoted:
            request.store.restore(candidate.name, candidate.version, after=current)
        values = promoted, candidate.version, loss, to_beat, metric, figures["bags"]
        return as_columns([dict(zip(COLUMNS, values))], COLUMNS)

    # Each version reads the source for itself, since they may use different columns.
    trials = [
        Plan({"done": "BOOLEAN"}, partial(judge, stored), scoring_scan(request, stored, labelled=True))
        for stored in judged
    ]
    return Plan(COLUMNS, run, after=trials)


def _versions(request: Request) -> tuple[Stored, Stored | None]:
    """The version to judge, and the current one if there is one."""
    records = request.store.records(name := request.text("model"))
    newest = waiting(records)
    if (version := request.whole("version", newest and newest["model_version"], low=1)) is None:
        raise ModelError(
            f"no version of the model '{name}' is waiting. Store one with promote := false, or give version."
        )
    candidate = request.model_version(version)
    current = request.model_version(None) if any(record["is_current"] for record in records) else None
    if current and current.version == version:
        raise ModelError(f"version {version} of the model '{name}' is the current one. Name another.")
    if current and _question(current) != _question(candidate):
        raise ModelError(
            f"versions {current.version} and {version} of the model '{name}' differ in their bag, label or "
            "target, so their losses cannot be compared. Choose one with fp_restore."
        )
    return candidate, current


def _question(stored: Stored) -> tuple[object, ...]:
    roles = stored.roles
    return {name.lower() for name in roles.bag}, str(roles.label).lower(), str(roles.target).lower()


def _metric(judged: list[Stored]) -> str:
    if judged[0].roles.target:
        return "rmse"
    judged[0].require_label("promote")
    return "log_loss" if all("probabilities" in stored.method.can for stored in judged) else "error_rate"


def _require_a_fair_test(stored: Stored, data: Data) -> None:
    if (seen := positions(data.key, bags_of(stored.tables)[0]) >= 0).any():
        first = describe_bag(stored.roles, data.key[int(np.argmax(seen))].as_py())
        raise InputError(
            f"version {stored.version} of the model '{stored.name}' was fitted on {seen.sum():,} of these "
            f"bags, such as {first}, which would flatter it. Judge on bags that neither version has seen."
        )
    if data.bags < MIN_BAGS:
        raise InputError(
            f"{data.bags} labelled bags are too few to tell the versions apart. Give at least {MIN_BAGS}."
        )
    if (
        data.target is None
        and (rare := data.bags - np.bincount(data.label).max()) < MIN_OUTSIDE_COMMONEST_CLASS
    ):
        raise InputError(
            f"{rare} bags outside the commonest class are too few to tell which version is better. "
            f"Give at least {MIN_OUTSIDE_COMMONEST_CLASS}."
        )


def _loss(stored: Stored, data: Data, metric: str) -> tuple[float, float]:
    """The loss, as fp_evaluate gives it, and by how much another may exceed it whatever its size."""
    given = verdicts(stored, data)
    if data.target is not None:
        assert given.scores.value is not None
        return metrics.regression_summary(data.target, given.scores.value)["rmse"], 0.0
    base_rate = np.bincount(data.label)[data.label] / data.bags
    if metric == "error_rate":
        return float(np.mean(given.prediction != data.label)), MARGIN_OF_BASE_RATES * (1 - base_rate.max())
    assert given.scores.probability is not None
    loss = metrics.log_loss(data.label, given.scores.probability)
    return loss, MARGIN_OF_BASE_RATES * -np.log(base_rate).mean()
