"""Runs a SQL call on behalf of its Python twin."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike, fspath
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from fpduck.calls.request import Request
from fpduck.core.errors import PREFIX, Error, InputError
from fpduck.core.sql import literal
from fpduck.engine import register
from fpduck.engine.frames import categorical, readable
from fpduck.engine.sessions import session_of
from fpduck.schema.roles import CATEGORICAL, AmbiguousColumns


def invoke(con: DuckDBPyConnection, call: str, arguments: Mapping[str, Any]) -> DuckDBPyRelation:
    """Runs at once, and once: the relation holds the result, however often it is fetched."""
    if (session := session_of(con)) is None:
        register(con)
    elif session.receipt and session.receipt == tuple(name for name, *_ in con.description or ()):
        con.complete()  # con.execute("CALL fp_fit(…)") leaves its one row unread, which blocks the connection
    frame = arguments.get("source")
    with named(con, frame) as source, as_fpduck_errors(con):
        given = {**arguments, "source": source} if "source" in arguments else dict(arguments)
        if ("factors" in given or "features" in given or call == "data") and (declared := categorical(frame)):
            given[CATEGORICAL] = declared
        statement = f"CALL query(__fp_sql({literal(call)}, {literal(given or {'version': None})}))"
        try:
            return con.sql(statement)
        except duckdb.CatalogException as error:
            if "name __fp_sql does not exist" not in str(error):
                raise
        return register(con).sql(statement)  # a ROLLBACK took the macros with it


def request_on(con: DuckDBPyConnection, call: str, arguments: Mapping[str, Any]) -> Request:
    """For Python code that uses the calls' parts outside a statement."""
    session = session_of(con) or session_of(register(con))
    assert session is not None
    [(database, home)] = con.execute("SELECT current_database(), __fp_home()").fetchall()
    return session.request(call, arguments, database, home)


@contextmanager
def named(con: DuckDBPyConnection, source: Any) -> Iterator[str | None]:
    """A name for a frame, an Arrow table or a relation, for as long as it is needed."""
    if source is None or isinstance(source, str | PathLike):
        yield None if source is None else fspath(source)
        return
    if isinstance(source, pa.RecordBatchReader):
        source = source.read_all()  # a reader gives its rows once, and inference looks at some of them first
    name = f"frame_{secrets.token_hex(4)}"
    try:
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
        yield
    except duckdb.Error as error:
        text, session = str(error), session_of(con)
        if session and session.refusal and str(session.refusal) in text:
            raise session.refusal from None
        if "KeyboardInterrupt" in text:
            raise KeyboardInterrupt from None
        if "Python exception occurred" in text:  # a fault of fpduck's own: keep its traceback
            raise Error(f"internal fault. {_first_line(error)}") from error
        raise InputError(_first_line(error)) from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # DuckDB's word for Ctrl-C
            raise KeyboardInterrupt from None
        raise


def _first_line(error: duckdb.Error) -> str:
    message = str(error).split("\n\n")[0]
    return message[message.find(PREFIX) :].splitlines()[0] if PREFIX in message else message
