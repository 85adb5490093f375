"""The calls' planners. Each is written once, and serves SQL, Python and the command line."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Argument:
    name: str
    help: str
    annotation: str  # as the declaration spells it
    default: Any
    is_required: bool
    is_keyword: bool  # Python takes it by name only


@dataclass(frozen=True)
class Call:
    """All that is known of a call without running it. `fpduck.api` declares them."""

    name: str  # without fp_
    topic: str  # the module that declares it
    summary: str
    arguments: Mapping[str, Argument]
    rows: str  # what the result has one row per
    columns: Mapping[str, str]  # names and meanings
    example: str
    planner: str | None  # its module in this package; None for a macro in sql/
    writes: bool
    served: bool  # the server's clients may call it

    @property
    def sources(self) -> list[str]:
        """The arguments that name a table."""
        return [name for name, argument in self.arguments.items() if argument.annotation.startswith("Source")]

    @property
    def python_name(self) -> str:
        return self.name + "_" * (self.name == "import")


CALLS: dict[str, Call] = {}  # `fpduck.api` fills it, and importing any part of fpduck imports that


def writes(call: str) -> bool:
    return call in CALLS and CALLS[call].writes


def planner(call: str) -> Callable[[Any], Any]:
    """Imported when first used, so that no call pays for another's libraries."""
    if call not in CALLS:  # those that only fpduck itself makes
        return getattr(import_module("fpduck.calls.data"), call)
    return getattr(import_module(f"fpduck.calls.{CALLS[call].planner}"), CALLS[call].python_name)
