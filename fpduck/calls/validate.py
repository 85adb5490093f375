"""fp_cross_validate and fp_compare. One pass over the source serves every fold and every method."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from fpduck.calls.evaluate import METRICS
from fpduck.calls.request import BAG, Plan, Request, Result
from fpduck.calls.scope import Scope
from fpduck.calls.scoring import judge
from fpduck.calls.training import Choice, check_trainable, choose, training_scan
from fpduck.cells.data import Data
from fpduck.core.arrays import Array, take, to_numpy
from fpduck.core.errors import InputError, nearest
from fpduck.core.options import COMMON, resolve
from fpduck.learners import metrics
from fpduck.learners.folds import stratified_group_folds
from fpduck.methods import METHODS, method_named
from fpduck.methods.baselines import BASELINES, PEERS, baseline_named, is_installed
from fpduck.methods.out_of_fold import FoldResult, Learner, out_of_fold
from fpduck.methods.protocol import Model
from fpduck.schema.reading import Reading, describe_bag
from fpduck.store.record import as_columns


@dataclass(frozen=True)
class Folding:
    count: int
    seed: int

    @staticmethod
    def asked_by(request: Request) -> "Folding":
        return Folding(request.whole("folds", 5, low=2), request.whole("seed", 0))

    def folds(self, reading: Reading) -> Array:
        """(b,) each bag's fold, or -1 for one whose fold is NULL: it only trains."""
        check_trainable(reading)
        data, roles = reading.data, reading.roles
        if not roles.keep:
            # More folds than bags would only be empty ones.
            fold, column = (
                stratified_group_folds(data.label, data.cv_group, min(self.count, data.bags), self.seed),
                roles.split_by,
            )
        else:
            column = roles.keep[0]
            fold = to_numpy(reading.kept[column].dictionary_encode().indices, -1)
            _refuse_parted_units(reading, fold)
        if np.ptp(fold) == 0:
            raise InputError(
                f'"{column}" has one value only, so no bag is left to train on. Name a column with several.'
            )
        return fold


def cross_validate(request: Request) -> Plan:
    choice = choose(request.arguments.get("method"), request.arguments.get("options"))
    scan, folding = training_scan(request, choice), Folding.asked_by(request)
    label_type = scan.type_of(str(scan.roles.label))
    columns = {
        BAG: "BIGINT",
        "fold": scan.type_of(scan.roles.keep[0]) if scan.roles.keep else "INTEGER",
        "label": label_type,
        "prediction": label_type,
        "probability": "DOUBLE",
    }

    def run(reading: Reading) -> Result:
        data, fold = reading.data, folding.folds(reading)
        tested = np.flatnonzero(fold >= 0)
        found = out_of_fold(as_learner(choice), data, fold, np.unique(fold[tested]), choice.name)
        prediction = found.prediction[tested]
        result = {
            BAG: tested,
            "fold": take(next(iter(reading.kept.values()), fold), tested),
            "label": take(data.vocabulary.classes, data.label[tested]),
            "prediction": take(data.vocabulary.classes, prediction),
        }
        if found.probability is not None and "probabilities" in choice.method.can:
            result["probability"] = np.where(prediction < 0, np.nan, found.probability[tested, prediction])
        return result

    return Plan(columns, run, scan, shown_keep=0)


def compare(request: Request) -> Plan:
    names, given = _names(request.arguments.get("methods")), request.arguments.get("options")
    choices, exact_levels = _choices([name for name in names if name in METHODS], given)
    learners = {
        name: as_learner(choices[name]) if name in choices else baseline_named(name) for name in names
    }
    needs = {name: choices[name].method.needs if name in choices else "rows" for name in names}
    scan, folding = training_scan(request, *choices.values()), Folding.asked_by(request)
    columns = {"method": "VARCHAR", **METRICS, "seconds": "DOUBLE", "notes": "VARCHAR"}

    def run(reading: Reading) -> Result:
        fold = folding.folds(reading)
        data = {need: narrowed(reading.data, need) for need in set(needs.values())}
        lines = [_line(name, learners[name], data[needs[name]], fold, reading.notes) for name in names]
        return as_columns(lines, columns)

    scan = replace(scan, needs=tuple(sorted(set(needs.values()))), exact_levels=exact_levels)
    return Plan(columns, run, scan)


def as_learner(choice: Choice) -> Learner:
    """A method, with its verdicts withheld where fp_predict would withhold them."""

    def fit_and_score(train: Data, test: Data) -> FoldResult:
        fit = choice.method.fit(train, choice.options)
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
    return replace(data, moments=None, rows=rows.canonical())


def _line(name: str, learner: Learner, data: Data, fold: Array, notes: tuple[str, ...]) -> dict[str, Any]:
    tested, start = fold >= 0, perf_counter()
    found = out_of_fold(learner, data, fold, np.unique(fold[tested]), name)
    seconds = perf_counter() - start
    probability = None if found.probability is None else found.probability[tested]
    return {
        "method": name,
        "bags": int(tested.sum()),
        "seen_bags": 0,
        **metrics.summary(data.label[tested], found.prediction[tested], probability),
        "seconds": seconds,
        "notes": "; ".join([*notes, *found.notes]),
    }


def _names(given: Any) -> list[str]:
    if given is None:
        return ["evidence", *filter(is_installed, PEERS)]
    listed = given if isinstance(given, list) else [given]
    if not listed:
        raise InputError("methods is an empty list. Name at least one, or leave it out for the usual ones.")
    names = list(dict.fromkeys(str(name).lower() for name in listed))
    for name in names:
        if name not in METHODS and name not in BASELINES:
            raise InputError(f"there is no method '{name}'. {nearest(name, [*METHODS, *BASELINES])}")
    return names


def _choices(names: list[str], given: Any) -> tuple[Mapping[str, Choice], bool]:
    """Each option goes to the methods that have it. Also gives `exact_levels`, which holds for all."""
    declared = {name: {**method_named(name).options, **COMMON} for name in names}
    known = {option: rule for options in (COMMON, *declared.values()) for option, rule in options.items()}
    exact_levels = resolve(given, known)["exact_levels"]
    return {
        name: choose(name, {key: value for key, value in (given or {}).items() if key.lower() in options})
        for name, options in declared.items()
    }, exact_levels


def _refuse_parted_units(reading: Reading, fold: Array) -> None:
    data, roles = reading.data, reading.roles
    _, first, unit = np.unique(data.cv_group, return_index=True, return_inverse=True)
    if len(parted := np.flatnonzero(fold != fold[first][unit])):
        both = (describe_bag(roles, data.key[at].as_py()) for at in (first[unit[parted[0]]], parted[0]))
        raise InputError(
            f'{" and ".join(both)} share their "{roles.split_by}", but "{roles.keep[0]}" puts them in two '
            "folds. Correct the folds, or leave out fold or split_by."
        )
