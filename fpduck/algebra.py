"""The Python twins of the plain macros in `sql/`. Each runs at once, and returns a relation."""

from collections.abc import Mapping
from contextlib import ExitStack
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

import numpy as np
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from fpduck.api import Names, Source
from fpduck.core.errors import InputError
from fpduck.core.sql import literal
from fpduck.engine import register
from fpduck.engine.invoke import as_fpduck_errors, named
from fpduck.engine.sessions import session_of
from fpduck.files import is_file

Length = timedelta | str | float  # text is an interval, such as '30 days'


def union(con: Connection, a: Source, b: Source) -> Relation:
    """Both bags, columns matched by name. Multiplicities add."""
    return _macro(con, "union", {"a": a, "b": b})


def partition(con: Connection, source: Source, columns: Names) -> Relation:
    """Each row with its `part`: 1, 2, … in the order of the columns' values."""
    return _macro(con, "partition", {"source": source}, columns=columns)


def join(
    con: Connection,
    source: Source,
    labels: Source = None,
    key: Names | None = None,
    *,
    tag: Mapping[str, Any] | None = None,
) -> Relation:
    """Each row with the constants in `tag`, or with the columns of the row of `labels` that has its `key`."""
    if tag and labels is None and key is None:
        return _macro(con, "join", {"source": source}, tag=dict(tag))
    if tag is None and labels is not None and key is not None:
        return _macro(con, "join", {"source": source, "labels": labels}, key=key)
    raise InputError("join needs either tag={'column': value}, or labels and key.")


def project(con: Connection, source: Source, columns: Names) -> Relation:
    """The distinct values of the columns, with their `multiplicity`."""
    return _macro(con, "project", {"source": source}, columns=columns)


def composition(
    con: Connection, source: Source, bag: Names, factors: Names, sub_bag: Names | None = None
) -> Relation:
    """Each cell's rows, their share of the bag's and, if `sub_bag` is named, its number of sub-bags."""
    return _macro(con, "composition", {"source": source}, bag=bag, factors=factors, sub_bag=sub_bag)


def windows(
    con: Connection,
    readings: Source,
    unit: Names,
    time: str,
    lookback: Length,
    *,
    every: Length | None = None,
    as_of: date | float | str | None = None,
    events: Source = None,
    horizon: Length | None = None,
    outcome: Literal["event", "time_left"] = "event",
) -> Relation:
    """Each reading, once for each window that holds it, with `as_of` and, given a horizon, the outcome."""
    lengths = {"lookback": lookback, "every": every, "horizon": horizon}
    sources = {"readings": readings} | ({} if events is None else {"events": events})
    return _macro(con, "windows", sources, unit=unit, time=time, as_of=as_of, outcome=outcome, **lengths)


def thresholds(
    con: Connection, verdicts: Source, positive: Any, *, miss_cost: float = 1, alarm_cost: float = 1
) -> Relation:
    """What each threshold on `positive_probability` would have caught, missed and cost."""
    costs = {"miss_cost": miss_cost, "alarm_cost": alarm_cost}
    return _macro(con, "thresholds", {"verdicts": verdicts}, positive=positive, **costs)


def _macro(con: Connection, name: str, sources: Mapping[str, Source], **arguments: Any) -> Relation:
    if session_of(con) is None:
        register(con)
    with ExitStack() as held, as_fpduck_errors(con):
        steps = []
        for argument, source in sources.items():
            arguments[argument] = table = held.enter_context(named(con, source))
            # Tables go by way of CTEs, since one may be a view over this same macro.
            if not is_file(str(table)):
                arguments[argument] = step = f"fp_given_{argument}"
                steps.append(f"{step} AS NOT MATERIALIZED (FROM query_table({literal(table)}))")
        given = ", ".join(f'"{argument}" := {_value(value)}' for argument, value in arguments.items())
        query = f"{'WITH' if steps else ''} {', '.join(steps)} FROM fp_{name}({given})"
        return con.sql(f"CALL query({literal(query)})")


def _value(value: Any) -> str:
    """A literal, where times keep their types."""
    if isinstance(value, np.timedelta64 | np.datetime64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, timedelta):
        return f"INTERVAL '{value.days} days {value.seconds} seconds {value.microseconds} microseconds'"
    if isinstance(value, datetime):
        return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} {literal(value.isoformat())}"
    return f"{value}" if isinstance(value, Decimal) and value.is_finite() else literal(value)
