"""What a report is about: the source, read once, and the arguments, checked as the calls check them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection as Connection

from fpduck.api import Source
from fpduck.calls.data import planners, tickets
from fpduck.calls.notes import is_balanced
from fpduck.calls.outcomes import outcome_of_scan, require_probabilities
from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.splits import Splits, asked_gap, gap_length, periods, random_folds, with_gap
from fpduck.calls.training import Choice, check_trainable, choose, training_scan
from fpduck.core.arrays import Array
from fpduck.core.errors import InputError
from fpduck.engine.invoke import invoke
from fpduck.schema.kinds import is_number
from fpduck.schema.reading import Reading

RARE = 0.2  # below this share, accuracy mostly counts the other class
FEWEST_TO_BACKTEST = 40  # bags, of which a backtest judges only half


@dataclass(frozen=True)
class Task:
    reading: Reading
    choice: Choice
    splits: Splits
    inferred: frozenset[str]  # of "factors" and "features"
    positive: int | None  # the class that was named, or else a rare one
    coverage: float
    miss_cost: float | None
    has_dates: bool  # the time is a date or a timestamp

    @property
    def is_backtest(self) -> bool:
        return self.splits.training is not None

    @property
    def is_balanced(self) -> bool:
        return is_balanced(self.choice.options) and self.reading.data.target is None

    @property
    def is_rare(self) -> bool:
        return self.positive is not None and bool(np.mean(self.reading.data.label == self.positive) < RARE)


def read_task(con: Connection, source: Source, arguments: dict[str, Any], miss_cost: float | None) -> Task:
    found: list[Task] = []

    def plan(sent: Request) -> Plan:
        given = {name: value for name, value in sent.arguments.items() if name != "ticket"}
        # A refusal may offer the call back, corrected, so it must be one that takes these arguments.
        is_timed = given["time"] is not None or given["gap"] is not None
        request = replace(sent, call="backtest" if is_timed else "cross_validate", arguments=given)
        choice = choose(given["method"], given["options"])
        scan = training_scan(request, choice)
        outcome, gap = outcome_of_scan(request, scan), asked_gap(request)
        require_probabilities(outcome, choice.name, choice.method.can)
        if given["folds"] is not None:
            request.whole("folds", low=2)

        def run(reading: Reading) -> Result:
            check_trainable(reading)
            data, time, length = reading.data, reading.roles.time, gap_length(gap, request, reading)
            positive = outcome.positive_code(data.vocabulary.classes)
            if positive is None and "probabilities" in choice.method.can and data.target is None:
                positive = _rare_class(data.label, is_wanted=miss_cost is not None)
            if positive is None and miss_cost is not None:
                raise InputError("miss_cost prices alarms for one class. Name that class in positive.")
            task = Task(
                reading=reading,
                choice=with_gap(choice, length),
                splits=_splits(request, reading, length),
                inferred=scan.inferred,
                positive=positive,
                coverage=outcome.coverage,
                miss_cost=miss_cost,
                has_dates=time is not None and not is_number(scan.type_of(time)),
            )
            found.append(task)
            return {}

        return Plan({"done": "BOOLEAN"}, run, replace(scan, needs=tuple(sorted({*scan.needs, "cells"}))))

    planners[ticket := next(tickets)] = plan
    try:
        invoke(con, "planned", {"source": source, **arguments, "ticket": ticket})
    finally:
        del planners[ticket]
    return found[0]


def _rare_class(label: Array, is_wanted: bool) -> int | None:
    """The smaller of two classes, if it is rare or one is wanted anyway."""
    sizes = np.bincount(label)
    is_chosen = len(sizes) == 2 and (is_wanted or sizes.min() < RARE * len(label))
    return int(sizes[1] <= sizes[0]) if is_chosen else None


def _splits(request: Request, reading: Reading, gap: float | None) -> Splits:
    """Periods where bags have a place in time, since a model is used on later bags. Else random folds."""
    data = reading.data
    notes: tuple[str, ...] = ()
    is_asked = request.arguments["gap"] is not None
    if is_asked and reading.roles.keep:
        raise InputError("gap is for a backtest, and fold for folds of your own. Leave out one of them.")
    if is_asked or (data.as_of() is not None and not reading.roles.keep):
        try:
            splits = periods(reading, replace(request, call="backtest").whole("folds"), gap)
            truth = data.label if data.target is None else data.target
            if is_asked or (data.bags >= FEWEST_TO_BACKTEST and np.ptp(truth[splits.tested]) > 0):
                return splits
        except InputError:
            if is_asked:
                raise
        notes = ("there is too little history for a backtest, so later bags may do worse than this",)
    request = replace(request, call="cross_validate")
    return replace(random_folds(reading, request.whole("folds"), request.whole("seed")), notes=notes)
