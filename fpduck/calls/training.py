"""What fitting, updating and cross-validation share: the method, its scan, and the checks before a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fpduck.calls import CALLS
from fpduck.calls.request import Request
from fpduck.core.errors import InputError
from fpduck.core.options import COMMON, resolve
from fpduck.methods import method_named
from fpduck.methods.protocol import Method
from fpduck.schema.reading import Reading
from fpduck.schema.roles import Scan, assign, checked


@dataclass(frozen=True)
class Choice:
    name: str
    method: Method
    options: Mapping[str, Any]
    keep: int | None = None  # keep_versions, if it was given


def choose(name: Any, options: Any) -> Choice:
    name = "evidence" if name is None else str(name).lower()
    method = method_named(name)
    if isinstance(options, dict) and "time" in map(str.lower, options):
        raise InputError("time is an argument of its own. Take it out of options, and add time := 'column'.")
    values = resolve(options, {**method.options, **COMMON})
    given = {option.lower() for option, value in (options or {}).items() if value is not None}
    return Choice(name, method, values, values["keep_versions"] if "keep_versions" in given else None)


def training_scan(request: Request, *choices: Choice) -> Scan:
    """One scan that serves all these methods."""
    if request.arguments.get("bag") in (None, "", []):
        raise InputError(
            f"fp_{request.call} needs bag := 'column', the column that says which thing a row is of."
        )
    declared = CALLS[request.call].arguments  # a call that is offered back need not spell out its defaults
    given = {
        name: None if name in declared and value == declared[name].default else value
        for name, value in request.arguments.items()
    }
    scan = replace(
        assign(given, request.columns),
        needs=tuple(sorted({choice.method.needs for choice in choices})),
        max_factors=min((choice.method.max_factors for choice in choices), default=1000),
        exact_levels=any(choice.options["exact_levels"] for choice in choices),
        call=request.call,
        trains=True,
    )
    if scan.roles.outcome is None and (
        request.call != "fit" or any("anomalies" not in choice.method.can for choice in choices)
    ):
        raise InputError(
            f"fp_{request.call} needs label := 'column' here, the column that holds each bag's class, "
            "or target := 'column' for a number."
        )
    for choice in choices:
        if scan.roles.target and "target" not in choice.method.can:
            raise InputError(
                f"the method '{choice.name}' predicts classes, not numbers. For a target use the method "
                "'evidence', or cut it into classes and name those in label."
            )
    uses_time = any("time" in c.method.can or c.method.needs == "sequences" for c in choices)
    return checked(scan if uses_time or request.call not in ("fit", "cross_validate") else scan.untimed())


def left_out(reading: Reading) -> str:
    """For a message: the rows that could not be used, if any."""
    return "".join(f" ({note})" for note in reading.notes if "left out" in note)


def check_trainable(reading: Reading) -> None:
    data, roles = reading.data, reading.roles
    if data.bags == 0:
        lost = left_out(reading)
        raise InputError(f"the source has no rows to fit on{lost}. Check its filter, and its bag and label.")
    if roles.label is not None and len(np.unique(data.label)) < 2:
        raise InputError(
            f"\"{roles.label}\" has one class only, '{data.vocabulary.classes[data.label[0]]}'. Add bags of "
            "another class, or leave label out to model one population for fp_anomalies."
        )
    if data.target is not None and np.ptp(data.target) == 0:
        raise InputError(
            f'"{roles.target}" is {data.target[0]:g} in every bag, so there is nothing to predict. '
            "Add bags with other values, or leave target out to model one population for fp_anomalies."
        )
    if not roles.factors and not roles.features:
        ignored = f" (left out: {', '.join(roles.ignored)})" if roles.ignored else ""
        raise InputError(
            f"there is no factor and no feature to fit on{ignored}. List them in factors and features."
        )
