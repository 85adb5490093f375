"""IMPORT DATABASE, with the views made last and in an order that works."""

import re
from os import PathLike, fspath

import duckdb

from fpduck.core.errors import StorageError
from fpduck.core.sql import literal
from fpduck.engine import register
from fpduck.files.paths import exactly

_COPY = re.compile(r"""^(COPY (?:"[^"]*"|[^"'])+ FROM )'(?:[^']|'')*[/\\]([^/\\']+)'""")


def import_database(con: duckdb.DuckDBPyConnection, folder: str | PathLike[str]) -> None:
    """Restores what EXPORT DATABASE wrote, whatever the views' names. Call it outside a transaction.

    A view that cannot be made is named in an error, after all else has been restored.
    """
    folder = fspath(folder).rstrip("/")
    schema, loads = (_statements(register(con), f"{folder}/{name}.sql") for name in ("schema", "load"))
    views = [statement for statement in schema if statement.startswith("CREATE VIEW ")]
    # The backup may have been moved since.
    loads = [_COPY.sub(lambda copy: copy[1] + literal(f"{folder}/{copy[2]}"), load) for load in loads]
    con.begin()
    try:
        for statement in [*schema, *loads]:
            if statement not in views:
                con.execute(statement)
    except BaseException:
        con.rollback()
        raise
    con.commit()
    _create_views(con, views)


def _statements(con: duckdb.DuckDBPyConnection, path: str) -> list[str]:
    if not (found := con.execute("SELECT content FROM read_text(?)", [exactly(path)]).fetchall()):
        raise StorageError(f"there is no '{path}'. Name a folder that EXPORT DATABASE wrote.")
    return [statement.query.strip() for statement in con.extract_statements(found[0][0])]


def _create_views(con: duckdb.DuckDBPyConnection, waiting: list[str]) -> None:
    """Those that fail are tried again, for as long as others succeed."""
    while waiting:
        faults = {}
        for view in waiting:
            try:
                con.execute(view)
            except (duckdb.ProgrammingError, duckdb.IOException) as error:
                faults[view] = str(error).splitlines()[0]
        if len(faults) == len(waiting):
            listed = "; ".join(f"{view.split(' AS ')[0].strip()}: {fault}" for view, fault in faults.items())
            raise StorageError(f"all is restored but these views, whose SQL is in schema.sql. {listed}")
        waiting = list(faults)
