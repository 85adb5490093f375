"""Puts fpduck's functions and macros into DuckDB. Nothing is written to the database."""

from contextlib import suppress
from threading import Lock
from typing import Any

import duckdb

from fpduck.core.assumptions import FILE_IS_LOCKED
from fpduck.core.errors import StorageError
from fpduck.engine.functions import create_functions
from fpduck.engine.macros import macros_sql
from fpduck.engine.sessions import open_session, session_of

_registering = Lock()
_macros: list[duckdb.Statement] = []  # parsed once, which saves a third of each registration


def register(con: duckdb.DuckDBPyConnection, *, restricted: bool = False) -> duckdb.DuckDBPyConnection:
    """Makes the calls available on this connection or cursor. A restricted one cannot write or read files."""
    with _registering:
        # Functions belong to the database, which another connection may have given them already.
        with con.cursor() as cursor, suppress(duckdb.CatalogException):
            cursor.execute("SET search_path = 'system.main'")  # past the stored macro __fp_home
            create_functions(cursor)
        _macros[:] = _macros or con.extract_statements(macros_sql())
        session = session_of(con) or open_session(con, restricted)
        session.restricted |= restricted
    try:
        con.execute(f"CREATE OR REPLACE TEMP MACRO __fp_session() AS {session.number}")
        for statement in _macros:
            con.execute(statement)
    except duckdb.CatalogException:
        raise StorageError(
            "a transaction that is open cannot see new functions. Register before BEGIN."
        ) from None
    return con


def connect(*arguments: Any, **keywords: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the calls registered."""
    try:
        con = duckdb.connect(*arguments, **keywords)
    except (duckdb.IOException, duckdb.ConnectionException) as error:
        cause = str(error).split(": ", 1)[-1].split(" See also")[0].rstrip(". ")
        locked = FILE_IS_LOCKED in cause
        remedy = " Close it in that process, or read a snapshot made by fpduck publish." if locked else ""
        raise StorageError(f"cannot open the database. {cause}.{remedy}") from None
    return register(con)
