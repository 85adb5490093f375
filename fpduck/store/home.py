"""Two macros that tell a statement about the models of its own database.

fpduck's cursors cannot see where a view is stored, nor what the caller has not committed. A macro is
looked up by the caller's statement, beside the view, and DuckDB restores macros before views.
"""

import json
import secrets

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from fpduck.core.sql import literal, quote
from fpduck.store.record import Record

LASTING = 16  # a stamp's first characters are for good, and the rest are new at each write
_OUTLINED = ("model", "model_version", "method", "format_version", "is_current", "settings", "checksum")


def marking_sql(cursor: Cursor, database: str, records: list[Record]) -> str:
    """`__fp_home` gives the database's stamp, and `__fp_outline` what it takes to bind a view of a model."""
    stamp = (_stamp(cursor, database)[:LASTING] or secrets.token_hex(LASTING // 2)) + secrets.token_hex(8)
    outline = json.dumps([{name: record[name] for name in _OUTLINED} for record in records])
    return "".join(
        f"CREATE OR REPLACE MACRO {quote(database, 'main', name)}() AS {literal(text)};"
        for name, text in (("__fp_home", stamp), ("__fp_outline", outline))
    )


def database_stamped(cursor: Cursor, stamp: str, current: str) -> str:
    """The database whose models a call means, if `__fp_home()` gave it this stamp."""
    listing = "SELECT database_name FROM duckdb_schemas() WHERE schema_name = 'fp'"
    holders = sorted(
        (name for (name,) in cursor.execute(listing).fetchall()), key=lambda name: name != current
    )
    if len(holders) < 2:
        return (holders or [current])[0]
    stamps = {name: _stamp(cursor, name) for name in holders}
    # Copies of a file share the lasting part; so does the same database, seen from an older transaction.
    same = [name for name in holders if stamps[name] == stamp]
    kin = [name for name in holders if stamp and stamps[name][:LASTING] == stamp[:LASTING]]
    return (same or kin or [current])[0]


def is_marked(cursor: Cursor, database: str) -> bool:
    return bool(_stamp(cursor, database))


def _stamp(cursor: Cursor, database: str) -> str:
    with cursor.cursor() as reader:  # an error would end the cursor's own transaction
        try:
            reader.execute("BEGIN TRANSACTION READ ONLY")
            [(stamp,)] = reader.execute(f"SELECT {quote(database, 'main', '__fp_home')}()").fetchall()
        except (duckdb.CatalogException, duckdb.BinderException):
            return ""
    return stamp if isinstance(stamp, str) and stamp.isalnum() else ""
