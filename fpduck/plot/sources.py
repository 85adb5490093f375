"""Opening a model, and finding one bag in a source, for pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from fpduck.api import Source
from fpduck.core.errors import InputError
from fpduck.core.sql import literal, quote
from fpduck.engine.invoke import as_fpduck_errors, named, request_on
from fpduck.engine.sessions import session_of
from fpduck.engine.sources import source_sql
from fpduck.queries.scan import as_text
from fpduck.schema.kinds import find, kind
from fpduck.store.stored import Stored


def lines_of(relation: Relation) -> list[dict[str, Any]]:
    return [dict(zip(relation.columns, row)) for row in relation.fetchall()]


def open_model(con: Connection, model: str, version: int | None) -> Stored:
    return request_on(con, "plot", {"model": model, "version": version}).model()


@contextmanager
def one_bag(con: Connection, stored: Stored, source: Source, key: Any) -> Iterator[Relation]:
    """The rows of the bag with this key: one value, or one for each of the bag's columns."""
    parts = list(key) if isinstance(key, list | tuple) else [key]
    if len(parts) != len(stored.roles.bag):
        raise InputError(f"the key must give one value for each of {literal(stored.roles.bag)}, not {key!r}.")
    with named(con, source) as name, as_fpduck_errors(con):
        request = request_on(con, "plot", {"source": name, "model": stored.name, "version": stored.version})
        session = session_of(con)
        whole = con.sql(f"FROM {source_sql(request, bool(session and session.restricted))}")
        columns = dict(zip(whole.columns, map(str, whole.types)))
        tests = [
            _equals(quote(column), columns[column], part)
            for column, part in zip(find(stored.roles.bag, columns, "the model's bag"), parts)
        ]
        rows = whole.filter(" AND ".join(tests))
        if not rows.limit(1).fetchall():
            raise InputError(f"the source has no bag with the key {key!r}. Check its spelling and case.")
        yield rows


def _equals(column: str, sql_type: str, value: Any) -> str:
    if kind(sql_type) == "date" and value is not None:  # which has many spellings: pandas adds a time
        return f"{column} = try_cast({literal(str(value))} AS {sql_type})"
    return f"{as_text(column, sql_type)} IS NOT DISTINCT FROM {literal(spelt(value))}"


def spelt(value: Any) -> str | None:
    """A Python value as keys and levels are spelt once they are read."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value)
