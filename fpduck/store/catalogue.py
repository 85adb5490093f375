"""Models in a database: the catalogue `fp.models`, and tables named `fp."model/version/table"`.

Everything goes through cursors of its own, so a write is one transaction, whatever the caller is in.
"""

import secrets
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from threading import Lock
from typing import TYPE_CHECKING, Any

import duckdb
import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Cursor

from fpduck.core.arrays import to_arrow, to_numpy
from fpduck.core.errors import ModelError, StorageError, nearest
from fpduck.core.sql import literal, quote
from fpduck.store.record import ADDED_IN_FORMAT_2, CATALOGUE, Record, damaged

if TYPE_CHECKING:
    from fpduck.methods.protocol import Tables
    from fpduck.store.stored import Stored

ORDER = "fp_row"
OPEN_MODELS = 16
_writing = Lock()  # only one process can write a database, so this puts all its writers in line
_opened: OrderedDict[tuple[Any, ...], "Stored"] = OrderedDict()
_opening = Lock()


class Store:
    def __init__(self, cursor: Callable[..., Cursor], current: str, home: str | None = None) -> None:
        """`home` is the stamp of the database in which the call is written; writes take the current one."""
        self._cursor, self.current, self._home = cursor, current, home

    @cached_property
    def database(self) -> str:
        if self._home is None:
            return self.current
        with self._cursor(snapshot=True) as cursor:
            holders = _databases_with_models(cursor)
        if len(holders) < 2:
            return (holders or [self.current])[0]
        holders.sort(key=lambda name: name != self.current)
        stamps = {name: self._stamp(name) for name in holders}
        # Copies of a file share the first half of the stamp; so does an older view of the same database.
        same = [name for name in holders if stamps[name] == self._home]
        kin = [name for name in holders if self._home and stamps[name][:16] == self._home[:16]]
        return (same or kin or [self.current])[0]

    def records(self, model: str | None = None) -> list[Record]:
        """Every version of the model, which must exist, or of all models."""
        with self._cursor(snapshot=True) as cursor:
            return self._records(cursor) if model is None else self._versions(cursor, model)

    def load(self, model: str, version: int | None = None) -> "Stored":
        from fpduck.store.stored import Stored

        with self._cursor(snapshot=True) as cursor:
            record = _chosen(self._versions(cursor, model), version)
            key = (self.database, *(record[name] for name in CATALOGUE if name != "is_current"))
            with _opening:
                stored = _opened.pop(key, None) or Stored(record, partial(self._read, cursor, record))
                _opened[key] = stored
                while len(_opened) > OPEN_MODELS:
                    _opened.popitem(last=False)
        # The connection that opened it first may be closed by now.
        stored.tables.read = partial(self._read_later, record)
        return stored

    def save(
        self, record: Record, tables: "Tables", keep: int | None = None, after: "Stored | None" = None
    ) -> Record:
        """Adds a version and makes it the current one. With `after`, that must still be the current one.

        Without `keep`, as many versions are kept as last time.
        """
        from fpduck.store.stored import keeping, versions_kept

        with self._transaction() as cursor:
            earlier = _named(self._records(cursor), record["model"])
            if after and [old["checksum"] for old in earlier if old["is_current"]] != [
                after.record["checksum"]
            ]:
                raise ModelError(
                    f"the model '{after.name}' changed during this update. Run the update again."
                )
            keep = keep or versions_kept([*reversed(earlier), record])
            record = {
                **keeping(record, keep),
                "model": earlier[0]["model"] if earlier else record["model"],
                "model_version": 1 + max((old["model_version"] for old in earlier), default=0),
                "fitted_at": record.get("fitted_at") or str(datetime.now(UTC).replace(tzinfo=None)),
                "is_current": True,
            }
            earlier.sort(key=lambda old: (old["is_current"], old["model_version"]), reverse=True)
            self._remove(cursor, earlier[keep - 1 :])
            for name, table in tables.items():
                cursor.register("incoming", table.add_column(0, ORDER, to_arrow(np.arange(table.num_rows))))
                cursor.execute(f"CREATE OR REPLACE TABLE {self._table(record, name)} AS FROM incoming")
            values = ", ".join(literal(record.get(name)) for name in CATALOGUE)
            cursor.execute(
                f"INSERT INTO {self._catalogue} ({', '.join(map(quote, CATALOGUE))}) VALUES ({values})"
            )
            self._make_current(cursor, record)
        return record

    def restore(self, model: str, version: int) -> Record:
        self.load(model, version)
        with self._transaction() as cursor:
            record = _chosen(self._versions(cursor, model), version)
            self._make_current(cursor, record)
        return {**record, "is_current": True}

    def drop(self, model: str) -> list[Record]:
        with self._transaction() as cursor:
            self._remove(cursor, versions := self._versions(cursor, model))
        return versions

    def require_writable(self) -> None:
        with self._cursor(snapshot=True) as cursor:
            query = f"SELECT readonly FROM duckdb_databases() WHERE database_name = {literal(self.database)}"
            if cursor.execute(query).fetchall() == [(True,)]:
                raise StorageError(
                    f"the database '{self.database}' is read-only. Open it for writing, or USE another one."
                )

    @property
    def _catalogue(self) -> str:
        return quote(self.database, "fp", "models")

    def _table(self, record: Record, name: str) -> str:
        return quote(self.database, "fp", f"{record['model']}/{record['model_version']}/{name}")

    @contextmanager
    def _transaction(self) -> Iterator[Cursor]:
        """Closing the cursor rolls back whatever is not committed."""
        self.require_writable()
        with _writing, self._cursor() as cursor:
            try:
                stamp = (self._stamp(self.database)[:16] or secrets.token_hex(8)) + secrets.token_hex(8)
                columns = ", ".join(f"{quote(name)} {kind}" for name, kind in CATALOGUE.items())
                cursor.execute(f"""
                    BEGIN;
                    CREATE SCHEMA IF NOT EXISTS {quote(self.database, "fp")};
                    CREATE TABLE IF NOT EXISTS {self._catalogue} ({columns});
                    CREATE OR REPLACE MACRO {quote(self.database, "main", "__fp_home")}() AS '{stamp}'""")
                present = cursor.sql(f"FROM {self._catalogue}").columns
                for name in (name for name in ADDED_IN_FORMAT_2 if name not in present):
                    cursor.execute(
                        f"ALTER TABLE {self._catalogue} ADD COLUMN {quote(name)} {CATALOGUE[name]}"
                    )
                yield cursor
                cursor.commit()
            except (duckdb.TransactionException, duckdb.IOException, duckdb.OutOfMemoryException) as error:
                cause = str(error).splitlines()[0]
                raise StorageError(f"nothing was stored, and earlier models are whole. {cause}") from None

    def _stamp(self, database: str) -> str:
        """Tells a database from others that are attached: half is for good, half is new at each write."""
        with self._cursor(snapshot=True) as cursor:
            if database not in _databases_with_models(cursor):
                return ""
            try:
                [(stamp,)] = cursor.execute(f"SELECT {quote(database, 'main', '__fp_home')}()").fetchall()
            except (duckdb.CatalogException, duckdb.BinderException):
                return ""
        return stamp if isinstance(stamp, str) and stamp.isalnum() else ""

    def _records(self, cursor: Cursor, model: str = "") -> list[Record]:
        try:
            cursor.execute(f"SELECT * REPLACE (fitted_at::VARCHAR AS fitted_at) FROM {self._catalogue}")
            names = [name for name, *_ in cursor.description]
            found = [
                {**dict.fromkeys(ADDED_IN_FORMAT_2), **dict(zip(names, row))} for row in cursor.fetchall()
            ]
            records = [{name: record[name] for name in CATALOGUE} for record in found]
        except duckdb.CatalogException:
            return []
        except (duckdb.BinderException, KeyError):
            raise ModelError(
                f"cannot look up {f'the model {literal(model)}' if model else 'models'}: fp.models is "
                "damaged, or is not fpduck's. Rename or drop that table, then fit or import the models again."
            ) from None
        return sorted(records, key=lambda record: (str(record["model"]), record["model_version"] or 0))

    def _versions(self, cursor: Cursor, model: str) -> list[Record]:
        records = self._records(cursor, model)
        if versions := _named(records, model):
            return versions
        remedy = nearest(model, [old["model"] for old in records]) if records else "Make one with fp_fit."
        raise ModelError(f"there is no model '{model}' in the database '{self.database}'. {remedy}")

    def _read(self, cursor: Cursor, record: Record, name: str) -> pa.Table:
        try:
            table = cursor.sql(f"FROM {self._table(record, name)}").to_arrow_table()
            order = to_numpy(table[ORDER])
        except (duckdb.CatalogException, KeyError):
            raise damaged(record["model"], f"its table '{name}' is missing") from None
        table = table.drop_columns(ORDER)
        return table if (order[1:] > order[:-1]).all() else table.take(to_arrow(np.argsort(order)))

    def _read_later(self, record: Record, name: str) -> pa.Table:
        with self._cursor(snapshot=True) as cursor:
            return self._read(cursor, record, name)

    def _make_current(self, cursor: Cursor, record: Record) -> None:
        cursor.execute(
            f"UPDATE {self._catalogue} SET is_current = model_version = {record['model_version']} "
            f"WHERE model = {literal(record['model'])}"
        )

    def _remove(self, cursor: Cursor, records: list[Record]) -> None:
        for record in records:
            model, version = record["model"], record["model_version"]
            prefix = f"{model}/{version}/"
            tables = cursor.execute(f"""
                SELECT table_name FROM duckdb_tables() WHERE database_name = {literal(self.database)}
                AND schema_name = 'fp' AND starts_with(table_name, {literal(prefix)})""").fetchall()
            for (table,) in tables:
                if "/" not in (name := table.removeprefix(prefix)):  # else it is another model's
                    cursor.execute(f"DROP TABLE {self._table(record, name)}")
            cursor.execute(
                f"DELETE FROM {self._catalogue} WHERE model = {literal(model)} AND model_version = {version}"
            )


def _databases_with_models(cursor: Cursor) -> list[str]:
    query = "SELECT database_name FROM duckdb_schemas() WHERE schema_name = 'fp'"
    return [name for (name,) in cursor.execute(query).fetchall()]


def _named(records: list[Record], model: str) -> list[Record]:
    return [record for record in records if str(record["model"]).casefold() == model.casefold()]


def _chosen(versions: list[Record], version: int | None) -> Record:
    model = versions[0]["model"]
    if version is None:
        if len(current := [record for record in versions if record["is_current"]]) != 1:
            raise damaged(model, "it has no one current version")
        return current[0]
    for record in versions:
        if record["model_version"] == version:
            return record
    kept = ", ".join(str(record["model_version"]) for record in versions)
    raise ModelError(f"the model '{model}' has no version {version}. It has {kept}.")
