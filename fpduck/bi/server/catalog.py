"""pg_catalog and information_schema: a small database of their own, filled from the served one."""

import json
import threading
import time
from collections import defaultdict
from itertools import count
from typing import Any

import duckdb

from fpduck.bi.server.database import SEALED, Cursor, Database, Loan
from fpduck.bi.server.guard import MODEL_SCHEMA
from fpduck.bi.server.pgtypes import BY_OID, columns_of
from fpduck.core.sql import literal, quote, sql_file

FIRST_USER_OID = 16_384
# A view's columns can change with no trace in the listing, as when a refit changes the label's type.
FRESH_SECONDS = 10

_BEGIN = "BEGIN TRANSACTION READ ONLY"
_LISTING = """
    WITH relations AS (
        SELECT database_name, schema_name, table_name AS name, 'r' AS kind, comment, NULL AS definition,
            table_oid AS oid, estimated_size FROM duckdb_tables()
        UNION ALL
        SELECT database_name, schema_name, view_name, 'v', comment, sql, view_oid, -1
        FROM duckdb_views() WHERE NOT internal),
    columns AS (
        SELECT table_oid AS oid,
            list((column_name, NOT is_nullable, comment, data_type) ORDER BY column_index) AS columns
        FROM duckdb_columns() WHERE database_name = $database GROUP BY oid),
    keys AS (
        SELECT table_oid AS oid, list_transform(constraint_column_indexes, lambda place: place + 1) AS key
        FROM duckdb_constraints() WHERE database_name = $database AND constraint_type = 'PRIMARY KEY')
    SELECT schema_name, name, kind, comment, definition, estimated_size, key, columns
    FROM relations LEFT JOIN columns USING (oid) LEFT JOIN keys USING (oid)
    WHERE database_name = $database AND schema_name != $hidden
    ORDER BY schema_name, name"""


class Catalog:
    def __init__(self, name: str, schema: str) -> None:
        self._root = duckdb.connect(config={"threads": 1})
        self._root.execute(sql_file("postgres_catalog.sql")).execute(SEALED)
        self._schema = schema
        self._fill("served_database", [(name,)])
        self._fill("served_types", [
            (kind.oid, kind.name, kind.sql_name, kind.size, kind.category, kind.array_oid,
             kind.element.oid if kind.element else 0)
            for kind in BY_OID.values()
        ])  # fmt: skip
        names = self._root.execute("""
            SELECT table_name FROM information_schema.tables WHERE starts_with(table_name, 'pg_')
            UNION SELECT function_name FROM duckdb_functions() WHERE NOT internal""").fetchall()
        self.names = frozenset(name for (name,) in names)
        zones = self._root.execute("SELECT name FROM pg_timezone_names()").fetchall()
        self.zones = {zone.lower(): zone for (zone,) in zones}
        self.database = Database(self._root, with_calls=False)
        # An object keeps its number while the server runs, whatever happens to the file.
        self._oids: dict[tuple[str, ...], int] = defaultdict(count(FIRST_USER_OID, 2).__next__)
        self._lock = threading.Lock()
        self._listing: list[Any] = []
        self._stale_at = 0.0

    def refresh(self, served: Loan) -> None:
        database = served.database.name
        with self._lock:
            served.cursor.execute(_BEGIN).execute(_LISTING, {"database": database, "hidden": MODEL_SCHEMA})
            listing = served.cursor.fetchall()
            if listing == self._listing and time.monotonic() < self._stale_at:
                return
            relations, columns = [], []
            for schema, name, *facts, stored in listing:
                oid = self._oids[schema, name]
                relations.append((oid, self._oids[schema,], name, *facts))
                columns += [
                    (oid, *column)
                    for column in _columns(served.cursor, quote(database, schema, name), stored)
                ]
            schemas = {self._schema, *(schema for schema, *_ in listing)}
            with self._root.cursor() as cursor:
                cursor.begin()
                self._fill("served_schemas", [(self._oids[name,], name) for name in sorted(schemas)], cursor)
                self._fill("served_relations", relations, cursor)
                self._fill("served_columns", columns, cursor)
                cursor.commit()
            self._listing, self._stale_at = listing, time.monotonic() + FRESH_SECONDS

    def _fill(self, table: str, rows: list[Any], cursor: Cursor | None = None) -> None:
        cursor = cursor or self._root
        fields = ", ".join(f"row ->> {at}" for at in range(len(cursor.table(table).columns)))
        cursor.execute(f"""
            DELETE FROM {table};
            INSERT INTO {table} SELECT {fields} FROM unnest({literal(json.dumps(rows))}::JSON[]) rows(row)""")


def _columns(cursor: Cursor, relation: str, stored: list[Any] | None) -> list[Any]:
    """Found by binding the relation, since DuckDB lists a view's columns as they were when it was made."""
    try:
        columns = columns_of(cursor.sql(f"FROM {relation}"))
    except duckdb.InterruptException:
        raise
    except duckdb.Error:
        cursor.rollback().execute(_BEGIN)
        return []  # a broken view is still listed, and says what is wrong when it is read
    facts = {name: (required, comment) for name, required, comment, _ in stored or []}
    return [
        (number, column.name, column.type.oid, column.modifier, *facts.get(column.name, (False, None)))
        for number, column in enumerate(columns, 1)
    ]
