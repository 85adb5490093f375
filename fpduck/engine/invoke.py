"""Runs a SQL call on behalf of its Python twin."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import duckdb
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from fpduck.calls import CALLS
from fpduck.calls.request import Request
from fpduck.core.assumptions import MISSING_MACRO, PYTHON_FAULT
from fpduck.core.errors import PREFIX, Error, InputError
from fpduck.core.sql import literal, quote
from fpduck.engine import ctrl_c, register
from fpduck.engine.frames import categorical, readable, with_index
from fpduck.engine.sessions import session_of
from fpduck.files import is_file

if TYPE_CHECKING:
    from fpduck.cells.data import Data
    from fpduck.schema.reading import Reading


def invoke(con: DuckDBPyConnection, call: str, arguments: Mapping[str, Any]) -> DuckDBPyRelation:
    """Runs at once, and once: the relation holds the result, however often it is fetched."""
    from fpduck.schema.roles import CATEGORICAL, INDEX

    if (session := session_of(con)) is None:
        register(con)
    elif session.receipt and session.receipt == tuple(name for name, *_ in con.description or ()):
        con.complete()  # con.execute("CALL fp_fit(…)") leaves its one row unread, which blocks the connection
    frame, index = with_index(arguments.get("source"))
    with named(con, frame) as source, as_fpduck_errors(con):
        given = {**arguments, "source": source} if "source" in arguments else dict(arguments)
        if ("factors" in given or "features" in given or call == "data") and (declared := categorical(frame)):
            given[CATEGORICAL] = declared
        if index and ("factors" in given or "features" in given or call == "data"):
            given[INDEX] = index
        return _at_once(con, f"CALL query(__fp_sql({literal(call)}, {literal(given)}))")


def _at_once(con: DuckDBPyConnection, statement: str) -> DuckDBPyRelation:
    session = session_of(con)
    earlier = session and session.query
    try:
        return con.sql(statement)
    except duckdb.CatalogException as error:
        if not MISSING_MACRO.search(str(error)):
            raise
        return register(con).sql(statement)  # a ROLLBACK took the macros with it
    finally:
        if session and session.query != earlier:  # else it never began, and an earlier result may be in use
            session.clear()


def invoke_macro(con: DuckDBPyConnection, call: str, arguments: Mapping[str, Any]) -> DuckDBPyRelation:
    """The same, for a call that is plain SQL. An optional argument that is None takes the macro's default."""
    if session_of(con) is None:
        register(con)
    declared, steps = CALLS[call], []
    given = {
        name: value
        for name, value in arguments.items()
        if value is not None or declared.arguments[name].is_required
    }
    with ExitStack() as held, as_fpduck_errors(con):
        for name in filter(given.__contains__, declared.sources):
            given[name] = held.enter_context(named(con, _with_listed_index(given[name], arguments)))
            # Tables go by way of CTEs, since one may be a view over this same macro.
            if not is_file(str(given[name])):
                steps.append(
                    f"fp_given_{name} AS NOT MATERIALIZED (FROM query_table({literal(given[name])}))"
                )
                given[name] = f"fp_given_{name}"
        listed = ", ".join(f"{quote(name)} := {literal(value)}" for name, value in given.items())
        query = f"{'WITH' if steps else ''} {', '.join(steps)} FROM fp_{call}({listed})"
        return _at_once(con, f"CALL query({literal(query)})")


def _with_listed_index(source: Any, arguments: Mapping[str, Any]) -> Any:
    """The algebra passes every column on, so a level of the index becomes one only if it is named."""
    frame, index = with_index(source)
    values = (value if isinstance(value, list | tuple) else [value] for value in arguments.values())
    listed = {name.lower() for names in values for name in names if isinstance(name, str)}
    return frame.drop(columns=[name for name in index if name.lower() not in listed]) if index else source


def reading(
    con: DuckDBPyConnection, source: Any, *, needs: str | Sequence[str] = "cells", **roles: Any
) -> "Reading":
    """The source as the methods get it, after the same checks. `roles` are as for `fit`."""
    from fpduck.calls.data import receivers, tickets

    received: list[Reading] = []
    receivers[ticket := next(tickets)] = received.append
    try:
        wanted = [needs] if isinstance(needs, str) else list(needs)
        invoke(con, "data", {"source": source, **roles, "needs": wanted, "ticket": ticket})
    finally:
        del receivers[ticket]
    return received[0]


def read(
    con: DuckDBPyConnection, source: Any, *, needs: str | Sequence[str] = "cells", **roles: Any
) -> "Data":
    return reading(con, source, needs=needs, **roles).data


def request_on(con: DuckDBPyConnection, call: str, arguments: Mapping[str, Any]) -> Request:
    """For Python code that uses the calls' parts outside a statement."""
    session = session_of(con) or session_of(register(con))
    assert session is not None
    [(database, home)] = con.execute("SELECT current_database(), __fp_home()").fetchall()
    return session.request(call, arguments, database, home)


@contextmanager
def named(con: DuckDBPyConnection, source: Any) -> Iterator[str | None]:
    """A name for a frame, an Arrow table or a relation, for as long as it is needed."""
    from fpduck.schema.roles import AmbiguousColumns

    if source is None or isinstance(source, str | PathLike):
        yield None if source is None else fspath(source)
        return
    name = f"frame_{secrets.token_hex(4)}"
    try:
        with ctrl_c.passed_on():
            con.register(name, readable(source))
    except (duckdb.InvalidInputException, duckdb.NotImplementedException) as error:
        if not isinstance(source, DuckDBPyRelation):
            kinds = "a table's name, a file's path, a relation, or a pandas, Polars or Arrow table"
            raise InputError(f"the source must be {kinds}. {_first_line(error)}") from None
        con.register(name, source.to_arrow_table())  # it belongs to another connection
    try:
        yield name
    except AmbiguousColumns as error:
        raise error.in_python() from None
    except Error as error:
        error.args = (str(error).replace(literal(name), "the frame"),)
        raise
    finally:
        with suppress(duckdb.Error):  # an error has ended the caller's transaction
            con.unregister(name)


@contextmanager
def as_fpduck_errors(con: DuckDBPyConnection) -> Iterator[None]:
    try:
        with ctrl_c.passed_on():
            yield
    except duckdb.Error as error:
        text, session = str(error), session_of(con)
        if session and session.refusal and str(session.refusal) in text:
            raise session.refusal from None
        if PYTHON_FAULT in text:  # a fault of fpduck's own: keep its traceback
            raise Error(f"internal fault. {_first_line(error)}") from error
        raise InputError(_first_line(error)) from None


def _first_line(error: duckdb.Error) -> str:
    message = str(error).split("\n\n")[0]
    return message[message.find(PREFIX) :].splitlines()[0] if PREFIX in message else message
