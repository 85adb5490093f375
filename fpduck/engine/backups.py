"""IMPORT DATABASE, with the views, and the macros that read them, made last and in an order that works."""

import re
from os import PathLike, fspath

import duckdb

from fpduck.core.errors import StorageError
from fpduck.core.sql import literal
from fpduck.engine import register
from fpduck.files.paths import exactly

_COPY = re.compile(r"""^(COPY (?:"[^"]*"|[^"'])+ FROM )'(?:[^']|'')*[/\\]([^/\\']+)'""")
_UNBOUND = (duckdb.ProgrammingError, duckdb.IOException)  # something that it reads is missing


def import_database(con: duckdb.DuckDBPyConnection, folder: str | PathLike[str]) -> None:
    """Restores what EXPORT DATABASE wrote, however its views and macros read one another.

    One that cannot be made is named in an error, after all else is restored. Call it outside a transaction.
    """
    folder = fspath(folder).rstrip("/")
    schema, loads = (_statements(register(con), f"{folder}/{name}.sql") for name in ("schema", "load"))
    # The backup may have been moved since.
    loads = [_COPY.sub(lambda copy: copy[1] + literal(f"{folder}/{copy[2]}"), load) for load in loads]
    last = [statement for statement in schema if statement.startswith("CREATE VIEW ")]
    # A table may need a macro, so only those wait that have to.
    while macro := _run_whole(con, [statement for statement in [*schema, *loads] if statement not in last]):
        last.append(macro)
    _create_in_any_order(con, last)


def _run_whole(con: duckdb.DuckDBPyConnection, statements: list[str]) -> str | None:
    """All or none. Gives the macro, if it was one that failed."""
    con.begin()
    try:
        for statement in statements:
            con.execute(statement)
    except BaseException as error:
        con.rollback()
        if isinstance(error, _UNBOUND) and statement.startswith("CREATE MACRO "):
            return statement
        raise
    con.commit()
    return None


def _statements(con: duckdb.DuckDBPyConnection, path: str) -> list[str]:
    if not (found := con.execute("SELECT content FROM read_text(?)", [exactly(path)]).fetchall()):
        raise StorageError(f"there is no '{path}'. Name a folder that EXPORT DATABASE wrote.")
    return [statement.query.strip() for statement in con.extract_statements(found[0][0])]


def _create_in_any_order(con: duckdb.DuckDBPyConnection, waiting: list[str]) -> None:
    """Those that fail are tried again, for as long as others succeed."""
    while waiting:
        faults = {}
        for statement in waiting:
            try:
                con.execute(statement)
            except _UNBOUND as error:
                faults[statement] = str(error).splitlines()[0]
        if len(faults) == len(waiting):
            listed = "; ".join(f"{sql.split(' AS ')[0].strip()}: {fault}" for sql, fault in faults.items())
            raise StorageError(f"all is restored but these, whose SQL is in schema.sql. {listed}")
        waiting = list(faults)
