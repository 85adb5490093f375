"""A macro's arguments, as a planner gets them."""

import json
import re
from collections.abc import Callable
from typing import Any

from duckdb import DuckDBPyConnection, tokenize

from fpduck.calls import CALLS
from fpduck.core.errors import InputError
from fpduck.core.sql import literal

_TEMPORAL = re.compile(r"\b(INTERVAL|DATE|TIMESTAMP\w*( WITH TIME ZONE)?)(?=[,)]|$)")
_WORD = re.compile(rb'"?\w+"?|[()]|')


def received(
    call: str, given: dict[str, Any] | None, struct_type: str, cursor: Callable[..., DuckDBPyConnection]
) -> dict[str, Any]:
    """JSON has made text of intervals and dates: they become a timedelta, a date or a datetime again."""
    arguments = dict(given or {})
    if _TEMPORAL.search(struct_type):
        with cursor(snapshot=True) as reader:
            for name, kind in reader.sqltype(struct_type).children:
                if _TEMPORAL.fullmatch(str(kind)):
                    [(arguments[name],)] = reader.execute(
                        f"SELECT {literal(arguments[name])}::{kind}"
                    ).fetchall()
    if call in CALLS:
        _refuse_comparisons(call, arguments)
    return arguments


def _refuse_comparisons(call: str, arguments: dict[str, Any]) -> None:
    """DuckDB takes `bag = 'x'` for a comparison of two texts, and passes on the result."""
    for name, declared in CALLS[call].arguments.items():
        if isinstance(value := arguments.get(name), bool) and not re.search("bool|Any", declared.annotation):
            raise InputError(
                f"fp_{call} got {json.dumps(value)} for {name}. Name arguments with :=, as in "
                f"{name} := …, since = compares."
            )


def refuse_conditions(call: str, statement: str) -> None:
    """`FROM fp_fit(…) WHERE …` reads as if it wrote only on that condition, but filters the result."""
    if f"fp_{call}" in statement.lower() and (keyword := _condition_on(f"fp_{call}", statement)):
        raise InputError(
            f"fp_{call} would write whatever {keyword.upper()} says, so nothing was done. To make a version "
            "current only if it is better, store it with promote := false, and then CALL fp_promote."
        )


def _condition_on(name: str, statement: str) -> str | None:
    """The keyword of a condition that holds the call, or that follows it in a query that holds it."""
    text = statement.encode().lower()
    conditions: list[str | None] = [None]  # for each open bracket or CASE
    around = 0  # how many of those hold the call, once it is found
    for start, _ in tokenize(statement):
        word = _WORD.match(text, start)[0].decode()  # type: ignore[index]
        if word in ("(", "case"):
            conditions.append(word if word == "case" else None)
        elif word in (")", "end") and len(conditions) > 1:
            conditions.pop()
            around = min(around, len(conditions))
        elif word in ("where", "having", "qualify"):
            conditions[-1] = word
        elif word.strip('"') == name:
            around = len(conditions)
        if found := next(filter(None, conditions[:around]), None):
            return found
    return None
