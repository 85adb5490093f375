"""The Python twins of the macros in `sql/algebra.sql`. Each runs at once, and returns a relation."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from fpduck.api import Names, Source
from fpduck.core.errors import InputError
from fpduck.core.sql import literal
from fpduck.engine import register
from fpduck.engine.invoke import as_fpduck_errors, named
from fpduck.engine.sessions import session_of
from fpduck.files import is_file


def union(con: Connection, a: Source, b: Source) -> Relation:
    """Both bags, columns matched by name. Multiplicities add."""
    return _macro(con, "union", [a, b])


def partition(con: Connection, source: Source, columns: Names) -> Relation:
    """Each row with its `part`: 1, 2, … in the order of the columns' values."""
    return _macro(con, "partition", [source], columns=columns)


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
        return _macro(con, "join", [source], tag=dict(tag))
    if tag is None and labels is not None and key is not None:
        return _macro(con, "join", [source, labels], key=key)
    raise InputError("join needs either tag={'column': value}, or labels and key.")


def project(con: Connection, source: Source, columns: Names) -> Relation:
    """The distinct values of the columns, with their `multiplicity`."""
    return _macro(con, "project", [source], columns=columns)


def composition(
    con: Connection, source: Source, bag: Names, factors: Names, sub_bag: Names | None = None
) -> Relation:
    """Each cell's rows, their share of the bag's and, if `sub_bag` is named, its number of sub-bags."""
    return _macro(con, "composition", [source], bag=bag, factors=factors, sub_bag=sub_bag)


def _macro(con: Connection, name: str, sources: Sequence[Source], **arguments: Any) -> Relation:
    if session_of(con) is None:
        register(con)
    with ExitStack() as held, as_fpduck_errors(con):
        names = [held.enter_context(named(con, source)) for source in sources]
        # Tables go by way of CTEs, since one may be a view over this same macro.
        tables = {at: f"fp_given_{at}" for at, table in enumerate(names) if not is_file(str(table))}
        steps = ", ".join(
            f"{step} AS (FROM query_table({literal(names[at])}))" for at, step in tables.items()
        )
        given = [literal(tables.get(at, table)) for at, table in enumerate(names)]
        given += [f'"{argument}" := {literal(value)}' for argument, value in arguments.items()]
        query = f"{steps and 'WITH'} {steps} FROM fp_{name}({', '.join(given)})"
        return con.sql(f"CALL query({literal(query)})")
