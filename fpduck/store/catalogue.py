"""The models of one database, and their versions, as listed in the table `fp.models`.

Everything goes through cursors of its own, so a write is one transaction, whatever the caller is in.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from threading import Lock
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection as Cursor

from fpduck.core.errors import ModelError, StorageError, UnknownModel, nearest
from fpduck.core.interrupts import before_commit
from fpduck.core.sql import literal, quote
from fpduck.store import home, tables
from fpduck.store.record import CATALOGUE, Record, chosen, completed, named, waiting

if TYPE_CHECKING:
    from fpduck.store.stored import Stored

Tables = Mapping[str, pa.Table]
Dropped = dict[tuple[str, str], list[tuple[Record, Tables]]]  # by database and folded name

OPEN_MODELS = 16  # kept ready in memory: more than a dashboard asks for in turn
# DuckDB reuses a dropped table's space only after a checkpoint, and large tables bypass the log whose size
# would start one. So one is asked for after this many bytes, DuckDB's own limit for the log.
CHECKPOINT_BYTES = 2**24
BLOCK_BYTES = 2**18  # the least that a table takes in a file

_writing = Lock()  # only one process can write a database, so this puts all its writers in line
_written: Counter[str | None] = Counter()  # by file: the bytes since its last checkpoint
_opened: OrderedDict[tuple[Any, ...], "Stored"] = OrderedDict()
_opening = Lock()


class Store:
    missing: ModelError | None = None  # set where a model can be planned for, but not run

    def __init__(
        self,
        cursor: Callable[..., Cursor],
        current: str,
        stamp: str | None = None,
        dropped: Dropped | None = None,
    ) -> None:
        """With a `stamp`, it is the store of the database so stamped; else that of the current one."""
        self._cursor, self.current, self._stamp = cursor, current, stamp
        self._dropped = {} if dropped is None else dropped

    @cached_property
    def database(self) -> str:
        if self._stamp is None:
            return self.current
        with self._cursor(snapshot=True) as cursor:
            return home.database_stamped(cursor, self._stamp, self.current)

    def records(self, model: str | None = None) -> list[Record]:
        """Every version of the model, which must exist, or of all models."""
        with self._cursor(snapshot=True) as cursor:
            return self._records(cursor) if model is None else self._versions(cursor, model)

    def load(self, model: str, version: int | None = None) -> "Stored":
        from fpduck.store.stored import Stored

        with self._cursor(snapshot=True) as cursor:
            record = chosen(self._versions(cursor, model), version)
            key = (self.database, *(record[name] for name in CATALOGUE if not name.endswith("_current")))
            with _opening:
                read = partial(tables.read, cursor, self.database, record)
                stored = _opened.pop(key) if key in _opened else Stored(record, read)
                _opened[key] = stored
                while len(_opened) > OPEN_MODELS:
                    _opened.popitem(last=False)
        # The connection that opened it first may be closed by now.
        stored.tables.read = partial(self._read_later, record)
        return stored

    def save(
        self,
        record: Record,
        contents: Tables,
        keep: int | None = None,
        after: "Stored | None" = None,
        promote: bool = True,
    ) -> Record:
        """Adds a version. With `after`, that must still be current, or for one that will wait, be waiting.

        Without `keep`, as many versions are kept as last time.
        """
        from fpduck.store.stored import keeping, versions_kept

        with self._transaction() as cursor:
            earlier = named(self._records(cursor), record["model"])
            _require_latest(earlier, after, None if promote else waiting(earlier))
            keep = keep or versions_kept([*reversed(earlier), record])
            record = {
                **keeping(completed(record), keep),
                "model": earlier[0]["model"] if earlier else record["model"],
                "model_version": 1 + max((old["model_version"] for old in earlier), default=0),
                "fitted_at": record.get("fitted_at") or str(datetime.now(UTC).replace(tzinfo=None)),
                "is_current": promote,
                "was_current": promote,
            }
            earlier.sort(key=lambda old: (old["is_current"], old["model_version"]), reverse=True)
            self._remove(cursor, [old for old in earlier[keep - 1 :] if promote or not old["is_current"]])
            self._add(cursor, record, contents)
            if promote:
                self._make_current(cursor, record)
        return record

    def replace(self, old: Record, new: Record, contents: Tables) -> None:
        """Gives a version other contents, if it is still there as it was."""
        with self._transaction() as cursor:
            for record in named(self._records(cursor), old["model"]):
                if all(record[name] == old[name] for name in ("model_version", "checksum")):
                    self._remove(cursor, [record])
                    standing = {name: record[name] for name in ("is_current", "was_current")}
                    self._add(cursor, new | standing, contents)

    def restore(self, model: str, version: int, after: "Stored | None" = None) -> Record:
        """Makes a version current. If fp_drop took it, it comes back, with the others that were dropped."""
        key = (self.database, model.casefold())
        dropped = {record["model_version"]: (record, held) for record, held in self._dropped.get(key, [])}
        kept = {record["model_version"] for record in named(self.records(), model)}
        if version in kept or not dropped:
            self.load(model, version)  # a damaged version is refused
            dropped = {}
        with self._transaction() as cursor:
            present = named(self._records(cursor), model)
            _require_latest(present, after)
            spelling = {"model": present[0]["model"]} if present else {}
            for number in sorted(dropped.keys() - {record["model_version"] for record in present}):
                self._add(cursor, dropped[number][0] | spelling, dropped[number][1])
            record = chosen(self._versions(cursor, model), version)
            self._make_current(cursor, record)
        if dropped:
            self._dropped.pop(key, None)
        return {**record, "is_current": True, "was_current": True}

    def drop(self, model: str) -> list[Record]:
        """The versions stay in memory, for `restore`, since the caller's ROLLBACK cannot undo this."""
        with self._transaction() as cursor:
            versions = self._versions(cursor, model)
            held: list[tuple[Record, Tables]] = []
            for record in versions:
                read = partial(tables.read, cursor, self.database, record)
                with suppress(ModelError):  # a damaged version must not stand in the way
                    names = tables.names(cursor, self.database, record)
                    held.append((record, {name: read(name) for name in names}))
            self._remove(cursor, versions)
        self._dropped[self.database, model.casefold()] = held
        return versions

    def require_writable(self) -> None:
        if self._facts.get("readonly"):
            raise StorageError(
                f"the database '{self.database}' is read-only. Open it for writing, or USE another one."
            )

    @cached_property
    def _facts(self) -> dict[str, Any]:
        with self._cursor(snapshot=True) as cursor:
            found = cursor.execute(f"""
                SELECT readonly, path FROM duckdb_databases()
                WHERE database_name = {literal(self.database)}""").fetchall()
        return dict(zip(("readonly", "path"), found[0] if found else ()))

    @property
    def _catalogue(self) -> str:
        return quote(self.database, "fp", "models")

    @contextmanager
    def _transaction(self) -> Iterator[Cursor]:
        """Closing the cursor rolls back whatever is not committed."""
        self.require_writable()
        with _writing, self._cursor() as cursor:
            try:
                self._reclaim_space(cursor)
                cursor.begin()
                self._prepare_catalogue(cursor)
                yield cursor
                cursor.execute(home.marking_sql(cursor, self.database, self._records(cursor)))
                before_commit()
                cursor.commit()
            except (duckdb.TransactionException, duckdb.IOException, duckdb.OutOfMemoryException) as error:
                cause = str(error).splitlines()[0]
                raise StorageError(f"nothing was stored, and earlier models are whole. {cause}") from None

    def _reclaim_space(self, cursor: Cursor) -> None:
        if (path := self._facts.get("path")) and _written[path] >= CHECKPOINT_BYTES:
            with suppress(duckdb.TransactionException):  # another transaction is writing: next time, then
                cursor.execute(f"CHECKPOINT {quote(self.database)}")
                del _written[path]

    def _prepare_catalogue(self, cursor: Cursor) -> None:
        """Makes the catalogue, or gives an older one the columns that it lacks."""
        columns = {name: f"{quote(name)} {kind}" for name, kind in CATALOGUE.items()}
        cursor.execute(f"""
            CREATE SCHEMA IF NOT EXISTS {quote(self.database, "fp")};
            CREATE TABLE IF NOT EXISTS {self._catalogue} ({", ".join(columns.values())})""")
        if (present := cursor.sql(f"FROM {self._catalogue}").columns) != list(columns):
            records = self._records(cursor)  # refuses a table that is not fpduck's
            if set(columns) - set(present):
                cursor.execute(f"CREATE OR REPLACE TABLE {self._catalogue} ({', '.join(columns.values())})")
                for record in records:
                    self._add(cursor, record, {})

    def _records(self, cursor: Cursor, model: str = "") -> list[Record]:
        try:
            cursor.execute(f"SELECT * REPLACE (fitted_at::VARCHAR AS fitted_at) FROM {self._catalogue}")
            names = [name for name, *_ in cursor.description]
            records = [completed(dict(zip(names, row))) for row in cursor.fetchall()]
            records = [{name: record[name] for name in CATALOGUE} for record in records]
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
        if versions := named(records, model):
            return versions
        remedy = nearest(model, [old["model"] for old in records]) if records else "Make one with fp_fit."
        if dropped := self._dropped.get((self.database, model.casefold())):
            last = max(dropped, key=lambda held: (held[0]["is_current"], held[0]["model_version"]))[0]
            remedy = (
                f"It was dropped: CALL fp_restore({literal(model)}, {last['model_version']}) undoes that."
            )
        raise UnknownModel(f"there is no model '{model}' in the database '{self.database}'. {remedy}")

    def _read_later(self, record: Record, name: str) -> pa.Table:
        with self._cursor(snapshot=True) as cursor:
            return tables.read(cursor, self.database, record, name)

    def _add(self, cursor: Cursor, record: Record, contents: Tables) -> None:
        tables.write(cursor, self.database, record, contents)
        _written[self._facts.get("path")] += sum(
            max(table.nbytes, BLOCK_BYTES) for table in contents.values()
        )
        names, values = (
            ", ".join(map(quote, CATALOGUE)),
            ", ".join(literal(record[name]) for name in CATALOGUE),
        )
        cursor.execute(f"INSERT INTO {self._catalogue} ({names}) VALUES ({values})")

    def _make_current(self, cursor: Cursor, record: Record) -> None:
        is_it = f"model_version = {record['model_version']}"
        cursor.execute(f"""
            UPDATE {self._catalogue} SET is_current = {is_it}, was_current = was_current OR {is_it}
            WHERE {_of_model(record)}""")

    def _remove(self, cursor: Cursor, records: list[Record]) -> None:
        for record in records:
            tables.drop(cursor, self.database, record)
            version = f"model_version = {record['model_version']}"
            cursor.execute(f"DELETE FROM {self._catalogue} WHERE {_of_model(record)} AND {version}")


def _of_model(record: Record) -> str:
    """Compares bytes, since a default collation may take 'é' for 'e'."""
    return f"encode(model) = encode({literal(record['model'])})"


def _require_latest(versions: list[Record], expected: "Stored | None", newer: Record | None = None) -> None:
    latest = [newer] if newer else [record for record in versions if record["is_current"]]
    found = [(record["model_version"], record["fitted_at"]) for record in latest]
    if expected and found != [(expected.version, expected.record["fitted_at"])]:
        raise ModelError(f"the model '{expected.name}' changed during this call. Run it again.")
