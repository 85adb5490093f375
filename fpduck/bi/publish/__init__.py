"""A snapshot of a database's results, for tools that have no Python and lock what they open."""

import os
from collections.abc import Sequence

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from fpduck.bi.publish import contents, targets
from fpduck.core.errors import ModelError
from fpduck.core.sql import literal, quote
from fpduck.engine import register
from fpduck.engine.invoke import as_fpduck_errors, request_on

ATTEMPTS = 3


def publish(
    con: DuckDBPyConnection, path: str | os.PathLike[str], *, include: str | Sequence[str] = ()
) -> DuckDBPyRelation:
    """Replaces `path` with the current database's committed results, and lists them.

    A path with no suffix, or an existing folder, gets a Parquet file per table; a .duckdb file gets them all.
    """
    [(database,)] = con.execute("SELECT current_database()").fetchall()
    with register(con.cursor()) as cursor, as_fpduck_errors(cursor):
        cursor.execute(f"USE {quote(database, 'main')}")
        target = targets.target_at(cursor, os.fspath(path))
        store = request_on(cursor, "fit", {}).store  # as for a write: the current database's own
        for _ in range(ATTEMPTS):
            models = store.records()
            chosen = contents.choose(cursor, store, [include] if isinstance(include, str) else include)
            try:
                with target.writing(cursor) as write:
                    counts = [write(item) if item.query else None for item in chosen]
                    # Calls find their model outside this transaction, so a refit could mix two versions.
                    if store.records() != models:
                        raise _Refitted
            except _Refitted:
                continue
            return _listing(con, chosen, counts)
    raise ModelError("models kept changing while the snapshot was made. Publish once the fits are done.")


class _Refitted(Exception):
    pass


def _listing(
    con: DuckDBPyConnection, chosen: Sequence[contents.Item], counts: Sequence[int | None]
) -> DuckDBPyRelation:
    rows = ", ".join(
        f"({literal(item.shown)}, {literal(count)}::BIGINT, {literal(item.why)})"
        for item, count in zip(chosen, counts)
    )
    return con.sql(f'FROM (VALUES {rows}) AS published(name, "rows", why)')
