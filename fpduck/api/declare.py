"""Declaring a call. Its SQL macro, Python twin, help texts and reference entry all come from that."""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from functools import wraps
from os import PathLike
from typing import Any, TypeVar, cast

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from fpduck.api.glossary import ARGUMENTS, COLUMNS
from fpduck.calls import CALLS, Argument, Call
from fpduck.core.errors import ArgumentError, nearest
from fpduck.engine.invoke import invoke, invoke_macro

Connection = DuckDBPyConnection
Relation = DuckDBPyRelation
Source = Any  # a name, a path, a relation, or a pandas, Polars or Arrow table
Names = str | Sequence[str]
Options = dict[str, Any] | None
File = str | PathLike[str]
Span = timedelta | float | str  # in SQL, an INTERVAL or a number
Moment = date | float | str  # in SQL, a DATE, a TIMESTAMP or a number

Twin = TypeVar("Twin", bound=Callable[..., DuckDBPyRelation])


def call(
    *,
    planner: str | None,
    rows: str,
    columns: Sequence[str],
    example: str,
    arguments: Mapping[str, str] | None = None,
    writes: bool = False,
    served: bool = True,
) -> Callable[[Twin], Twin]:
    """Makes a function with a signature and a docstring into the twin of `fp_` and its name.

    `planner` is the module of `fpduck.calls` that has a function of the same name, or None for a macro
    in `sql/`. `arguments` describes those that the glossary lacks. A column is 'name: meaning', or a
    name from the glossary. A call that writes is never served, and one that fits should not be. The
    function needs a body only if its twin does more than run the call.
    """

    def declare(function: Twin) -> Twin:
        signature, helps = inspect.signature(function), {**ARGUMENTS, **(arguments or {})}
        declared = Call(
            name=function.__name__.rstrip("_"),
            topic=function.__module__,
            summary=" ".join(str(function.__doc__).split()),
            arguments={
                name: _argument(parameter, helps[name])
                for name, parameter in signature.parameters.items()
                if name != "con"
            },
            rows=rows,
            columns={
                name: meaning or COLUMNS[name] for name, _, meaning in (c.partition(": ") for c in columns)
            },
            example=inspect.cleandoc(example),
            planner=planner,
            writes=writes,
            served=served and not writes,
        )
        CALLS[declared.name] = declared

        @wraps(function)
        def twin(*positional: Any, **keywords: Any) -> DuckDBPyRelation:
            if unknown := sorted(keywords.keys() - signature.parameters.keys()):
                remedy = nearest(unknown[0], declared.arguments)
                raise ArgumentError(f"fp_{declared.name} has no argument '{unknown[0]}'. {remedy}")
            if (own := function(*positional, **keywords)) is not None:
                return own
            bound = signature.bind(*positional, **keywords)
            bound.apply_defaults()
            given = dict(bound.arguments)
            return (invoke if planner else invoke_macro)(given.pop("con"), declared.name, given)

        twin.__doc__ = _docstring(declared)
        return cast(Twin, twin)

    return declare


def _argument(parameter: inspect.Parameter, meaning: str) -> Argument:
    is_required = parameter.default is parameter.empty
    return Argument(
        name=parameter.name,
        help=meaning,
        annotation=parameter.annotation,
        default=None if is_required else parameter.default,
        is_required=is_required,
        is_keyword=parameter.kind is parameter.KEYWORD_ONLY,
    )


def _docstring(declared: Call) -> str:
    def entries(meanings: Mapping[str, str]) -> str:
        return "\n".join(f"    {name}: {meaning}" for name, meaning in meanings.items())

    arguments = {name: argument.help for name, argument in declared.arguments.items()}
    return "\n\n".join(
        [
            declared.summary,
            "Args:\n" + entries({"con": ARGUMENTS["con"], **arguments}),
            f"Returns a relation with one row per {declared.rows}:\n{entries(declared.columns)}",
            f"In SQL:\n{textwrap.indent(declared.example, '    ')}",
        ]
    )
