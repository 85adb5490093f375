"""What fitting, updating and cross-validation share: the method, its scan, and the checks before a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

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
    values = resolve(options, {**method.options, **COMMON})
    given = {option.lower() for option, value in (options or {}).items() if value is not None}
    return Choice(name, method, values, values["keep_versions"] if "keep_versions" in given else None)


def training_scan(request: Request, *choices: Choice) -> Scan:
    """One scan that serves all these methods."""
    if not request.arguments.get("bag"):
        raise InputError(
            f"fp_{request.call} needs bag := 'column', the column that says which thing a row is of."
        )
    time = next(filter(None, (choice.options.get("time") for choice in choices)), None)
    scan = replace(
        assign(request.arguments, request.columns, time),
        needs=tuple(sorted({choice.method.needs for choice in choices})),
        max_factors=min((choice.method.max_factors for choice in choices), default=1000),
        exact_levels=any(choice.options["exact_levels"] for choice in choices),
        call=request.call,
    )
    if scan.roles.label is None and (
        request.call != "fit" or any("anomalies" not in choice.method.can for choice in choices)
    ):
        raise InputError(
            f"fp_{request.call} needs label := 'column' here, the column that holds each bag's class."
        )
    return checked(scan)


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
    if not roles.factors and not roles.features:
        ignored = f" (left out: {', '.join(roles.ignored)})" if roles.ignored else ""
        raise InputError(
            f"there is no factor and no feature to fit on{ignored}. List them in factors and features."
        )
