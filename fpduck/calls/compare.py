"""fp_compare. One pass over the source serves every method."""

from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

from fpduck.calls.evaluate import metric_columns
from fpduck.calls.outcomes import Outcome, outcome_of_scan
from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.splits import Splits, asked_gap, gap_length, periods, random_folds, with_gap
from fpduck.calls.training import Choice, choose, training_scan
from fpduck.calls.validate import as_learner, held_out, narrowed
from fpduck.cells.data import Data
from fpduck.core.errors import InputError, nearest
from fpduck.core.options import COMMON, resolve
from fpduck.methods import METHODS, method_named
from fpduck.methods.baselines import BASELINES, baseline_named, usual_baselines
from fpduck.methods.out_of_fold import Learner
from fpduck.schema.reading import Reading
from fpduck.store.record import as_columns


def compare(request: Request) -> Plan:
    listed, forward, gap = _listed(request.value("methods")), request.flag("forward"), asked_gap(request)
    methods = [name for name in listed or ["evidence"] if name in METHODS]
    choices, exact_levels = _choices(methods, request.value("options"))
    scan = training_scan(request, *choices.values())
    outcome, role = outcome_of_scan(request, scan), "target" if scan.roles.target else "label"
    folds, seed = request.whole("folds", 4 if forward else 5, low=2 - forward), request.whole("seed")
    if forward and scan.roles.keep:
        raise InputError("forward makes its own folds, from the bags' moments. Leave out fold, or forward.")
    if gap is not None and not forward:
        raise InputError("gap is for a test forward in time. Add forward := true, or leave it out.")
    usual = usual_baselines(role, timed=bool(scan.times))
    names = listed or ["evidence", *usual]
    baselines = {name: _baseline(name, role) for name in names if name not in choices}
    needs = {name: choices[name].method.needs if name in choices else "rows" for name in names}
    timed = [name for name in baselines if BASELINES[name].needs_time]

    def run(reading: Reading) -> Result:
        length, data = gap_length(gap, request, reading), reading.data
        splits = periods(reading, folds, length) if forward else random_folds(reading, folds, seed)
        outcome.positive_code(data.vocabulary.classes)  # refuses before the work
        if listed and timed and data.series is None:
            raise InputError(f"'{timed[0]}' needs time := 'column', the column that orders a bag's rows.")
        narrow, lines = {need: narrowed(data, need) for need in set(needs.values())}, []
        for name in (name for name in names if name not in timed or data.series is not None):
            learner = baselines.get(name) or as_learner(with_gap(choices[name], length))
            own = replace(narrow["rows"], series=data.series) if name in timed else narrow[needs[name]]
            lines.append(_line(name, learner, own, splits, outcome, reading.notes))
        return as_columns(lines, columns)

    columns = {"method": "VARCHAR", **metric_columns(outcome, seconds="DOUBLE", notes="VARCHAR")}
    wanted = {*needs.values(), *["cells"] * (forward or bool(timed))}  # the series comes with the cells
    return Plan(columns, run, replace(scan, needs=tuple(sorted(wanted)), exact_levels=exact_levels))


def _line(
    name: str, learner: Learner, data: Data, splits: Splits, outcome: Outcome, notes: tuple[str, ...]
) -> dict[str, Any]:
    tested, start = splits.tested, perf_counter()
    found = held_out(learner, name, data, splits, outcome)
    return {
        "method": name,
        "seconds": perf_counter() - start,
        "bags": len(tested),
        "seen_bags": 0,
        **outcome.metrics(data, tested, found.take(tested)),
        "notes": "; ".join([*notes, *splits.notes, *found.notes]),
    }


def _listed(given: Any) -> list[str] | None:
    if given is None:
        return None
    if not (listed := given if isinstance(given, list) else [given]):
        raise InputError("methods is an empty list. Name at least one, or leave it out for the usual ones.")
    names = list(dict.fromkeys(str(name).lower() for name in listed))
    for name in names:
        if name not in METHODS and name not in BASELINES:
            raise InputError(f"there is no method '{name}'. {nearest(name, [*METHODS, *BASELINES])}")
    return names


def _baseline(name: str, role: str) -> Learner:
    if role not in BASELINES[name].roles:
        fitting = ", ".join(f"'{other}'" for other in usual_baselines(role, timed=False))
        raise InputError(f"'{name}' cannot predict a {role}. Compare with {fitting}.")
    return baseline_named(name)


def _choices(names: list[str], given: Any) -> tuple[Mapping[str, Choice], bool]:
    """Each option goes to the methods that have it. Also gives `exact_levels`, which holds for all."""
    declared = {name: {**method_named(name).options, **COMMON} for name in names}
    known = {option: rule for options in (COMMON, *declared.values()) for option, rule in options.items()}
    exact_levels = resolve(given, known)["exact_levels"]
    return {
        name: choose(name, {key: value for key, value in (given or {}).items() if key.lower() in options})
        for name, options in declared.items()
    }, exact_levels
