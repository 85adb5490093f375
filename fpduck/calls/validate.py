"""fp_cross_validate and fp_backtest. One pass over the source serves every fold."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fpduck.calls.outcomes import Outcome, outcome_of_scan, require_probabilities
from fpduck.calls.request import BAG, Plan, Request, Result
from fpduck.calls.scope import Scope
from fpduck.calls.scoring import judge
from fpduck.calls.splits import Splits, asked_gap, gap_length, periods, random_folds, with_gap
from fpduck.calls.training import Choice, choose, training_scan
from fpduck.cells.data import Data
from fpduck.core.arrays import Array, Column, take
from fpduck.methods.out_of_fold import FoldResult, Learner, OutOfFold, out_of_fold
from fpduck.methods.protocol import Model
from fpduck.schema.kinds import is_number, lookup
from fpduck.schema.reading import Reading
from fpduck.schema.roles import AS_OF, Scan

MICROSECONDS = 86_400e6  # in a day


def cross_validate(request: Request) -> Plan:
    choice, scan, outcome = _asked(request)
    folds, seed, gap = request.whole("folds", low=2), request.whole("seed"), asked_gap(request)

    def run(reading: Reading) -> Result:
        splits = random_folds(reading, folds, seed)
        fold = take(next(iter(reading.kept.values()), splits.fold), splits.tested)
        return {
            **_lines(with_gap(choice, gap_length(gap, request, reading)), reading, splits, outcome),
            "fold": fold,
        }

    fold_type = scan.type_of(scan.roles.keep[0]) if scan.roles.keep else "INTEGER"
    return Plan(_columns(outcome, fold_type), run, scan, shown_keep=0)


def backtest(request: Request) -> Plan:
    choice, scan, outcome = _asked(request)
    folds, gap, moment_type = request.whole("folds", low=1), asked_gap(request), _moment_type(scan)

    def run(reading: Reading) -> Result:
        length = gap_length(gap, request, reading)
        splits = periods(reading, folds, length)
        assert reading.data.series is not None
        return {
            **_lines(with_gap(choice, length), reading, splits, outcome),
            "moment": moments_as(reading.data.series.end[splits.tested], moment_type),
            "gap": np.full(len(splits.tested), splits.gap),
        }

    columns = {**_columns(outcome, "INTEGER"), "moment": moment_type, "gap": "DOUBLE"}
    return Plan(columns, run, replace(scan, needs=tuple(sorted({*scan.needs, "cells"}))))


def as_learner(choice: Choice) -> Learner:
    """A method, with its verdicts withheld where fp_predict would withhold them."""

    def fit_and_score(train: Data, test: Data) -> FoldResult:
        fit = choice.method.fit(train, {**choice.options, "figures": False})
        scorer = choice.method.load(Model(fit.tables, choice.options, train.vocabulary, lambda: train))
        given = judge(scorer, Scope.of(train, choice.method), test)
        return FoldResult(replace(given.scores, prediction=given.prediction))

    return fit_and_score


def narrowed(data: Data, needs: str) -> Data:
    """What a reading for that need alone would hold, with the rows in their canonical order."""
    if needs == "cells":
        return replace(data, rows=None)
    assert data.rows is not None
    rows = data.rows if needs == "sequences" else replace(data.rows, time=None)
    return replace(data, moments=None, series=None, rows=rows.canonical())


def held_out(learner: Learner, name: str, data: Data, splits: Splits, outcome: Outcome) -> OutOfFold:
    folds = np.unique(splits.fold[splits.tested])
    return out_of_fold(
        learner, data, splits.fold, folds, name, training=splits.training, coverage=outcome.coverage
    )


def _asked(request: Request) -> tuple[Choice, Scan, Outcome]:
    choice = choose(request.arguments.get("method"), request.arguments.get("options"))
    scan = training_scan(request, choice)
    outcome = outcome_of_scan(request, scan)
    require_probabilities(outcome, choice.name, choice.method.can)
    return choice, scan, outcome


def _columns(outcome: Outcome, fold_type: str) -> Mapping[str, str]:
    return {BAG: "BIGINT", "fold": fold_type, **outcome.truth_columns, **outcome.columns}


def _lines(choice: Choice, reading: Reading, splits: Splits, outcome: Outcome) -> Result:
    data, tested = reading.data, splits.tested
    outcome.positive_code(data.vocabulary.classes)  # refuses before the work
    own = narrowed(data, choice.method.needs) if data.moments is not None else data
    found = held_out(as_learner(choice), choice.name, own, splits, outcome).take(tested)
    if "probabilities" not in choice.method.can:
        found = replace(found, probability=None)
    shown = outcome.shown(found, data.vocabulary.classes)
    return {BAG: tested, "fold": splits.fold[tested], **outcome.truth(data, tested), **shown}


def _moment_type(scan: Scan) -> str:
    """That of `as_of` in the key, or one that fits every column that may be the time."""
    as_of = lookup(AS_OF, dict.fromkeys(scan.roles.bag, ""))
    types = {scan.type_of(name) for name in ([as_of] if as_of else scan.times)}
    if types in ({"DATE"}, {"TIMESTAMP WITH TIME ZONE"}):
        return types.pop()
    return (
        "TIMESTAMP" if types and all(name.startswith(("DATE", "TIMESTAMP")) for name in types) else "DOUBLE"
    )


def moments_as(moment: Array, sql_type: str) -> Column:
    if is_number(sql_type):
        return moment
    instants = np.rint(moment * MICROSECONDS).astype(np.int64).view("datetime64[us]")
    return np.datetime_as_string(instants, timezone="UTC" if "ZONE" in sql_type else "naive")
