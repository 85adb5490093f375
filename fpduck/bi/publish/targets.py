"""The two forms of a snapshot: a DuckDB file, and a folder of Parquet files."""

import mmap
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from fpduck.bi.publish.contents import Item
from fpduck.bi.publish.parquet import exact_columns, is_at_risk
from fpduck.core.errors import InputError, StorageError
from fpduck.core.sql import literal, quote
from fpduck.files.atomic import replacing, same_file

OLDEST_READER = "v1.4.0"
_DUCKDB_ENDINGS = (".duckdb", ".ddb", ".db")
# A comment in every table that is published, followed by its name. It tells a published table from a
# user's own, or their renamed copy, which must not be replaced.
MARK = "Published by fpduck; the next publish replaces it: "

Write = Callable[[Item], int]


@dataclass(frozen=True)
class DatabaseFile:
    path: Path

    @contextmanager
    def writing(self, cursor: Cursor) -> Iterator[Write]:
        alias = f"snapshot_{secrets.token_hex(4)}"

        def write(item: Item) -> int:
            table = quote(alias, item.schema, item.name)
            cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(alias, item.schema)}")
            [(rows,)] = cursor.execute(f"CREATE TABLE {table} AS {item.query}").fetchall()
            cursor.execute(f"COMMENT ON TABLE {table} IS {literal(f'{MARK}{item.schema}.{item.name}')}")
            return rows

        with replacing(self.path) as draft:
            options = f"TYPE duckdb, READ_WRITE, STORAGE_VERSION '{OLDEST_READER}'"
            cursor.execute(f"ATTACH {literal(draft)} AS {alias} ({options})")
            try:
                with _one_moment(cursor):
                    yield write
                cursor.execute(f"CHECKPOINT {alias}")
            finally:
                cursor.execute(f"DETACH {alias}")


@dataclass(frozen=True)
class ParquetFolder:
    path: Path

    @contextmanager
    def writing(self, cursor: Cursor) -> Iterator[Write]:
        """No file is replaced until all are written, and then each in one step."""
        written: set[str] = set()

        def write(item: Item) -> int:
            file = self.path / _file_name(item)
            _refuse_a_stranger(file, MARK + file.name)
            written.add(file.name)
            # The stacks unwind in reverse, so the time of publishing is the last to change.
            draft = (last if item.shown == "fp.published" else drafts).enter_context(replacing(file))
            options = f"FORMAT parquet, KV_METADATA {{comment: {literal(MARK + file.name)}}}"
            query = str(item.query)
            if is_at_risk(cursor.sql(query)):  # its rows are then read twice, and should be computed once
                cursor.execute(f"CREATE OR REPLACE TEMP TABLE __fp_rows AS {query}")
                query = f"SELECT {exact_columns(cursor.table('__fp_rows'))} FROM __fp_rows"
            return cursor.execute(f"COPY ({query}) TO {literal(draft)} ({options})").fetchall()[0][0]

        try:
            self.path.mkdir(exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot make the folder '{self.path}': {error.strerror}.") from None
        with ExitStack() as last, ExitStack() as drafts, _one_moment(cursor):
            yield write
        for file in self.path.glob("*.parquet"):
            if file.name not in written and _holds(file, MARK + file.name):
                file.unlink()


def target_at(cursor: Cursor, path: str) -> DatabaseFile | ParquetFolder:
    target = Path(path).expanduser()
    if not path:
        raise InputError("the snapshot needs a path, such as 'snapshot.duckdb'.")
    is_folder = target.is_dir() or path.endswith(("/", "\\")) or not (target.suffix or target.exists())
    if not is_folder and target.suffix.lower() not in (*_DUCKDB_ENDINGS, ""):
        raise InputError(
            f"a snapshot is a DuckDB file or a folder of Parquet files, and '{path}' is named as neither. "
            f"End it with {', '.join(_DUCKDB_ENDINGS)} or /."
        )
    _require_access(cursor, target)
    if is_folder:
        return ParquetFolder(target)
    open_files = cursor.execute("SELECT path FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
    if any(same_file(target, file) for (file,) in open_files):
        raise InputError(f"'{path}' is a database that this connection has open. Publish to another path.")
    _refuse_a_stranger(target, MARK)
    if (log := Path(f"{target.resolve()}.wal")).exists() and log.stat().st_size:
        raise StorageError(
            f"a program has written to '{path}', and its log '{log.name}' would damage the new snapshot. "
            "Close that program or remove the log, and open snapshots read-only."
        )
    if target.is_file() and target.stat().st_size and (added := _added_to(target)):
        raise InputError(
            f"'{path}' holds what fpduck did not publish, and would lose it: {', '.join(added)}. "
            "Move that into the database and include it, or drop it, or choose another path."
        )
    return DatabaseFile(target)


def _added_to(snapshot: Path) -> list[str]:
    """Looks in a copy, since DuckDB cannot open a file that a dashboard has locked."""
    objects = " UNION ".join(
        f"SELECT schema_name || '.' || {kind}_name, comment FROM duckdb_{kind}s() "
        f"WHERE database_name = 'copy' {'' if kind == 'sequence' else 'AND NOT internal'}"
        for kind in ("table", "view", "function", "sequence", "type")
    )
    query = f"FROM ({objects}) t(name, comment) WHERE comment IS DISTINCT FROM {literal(MARK)} || name"
    try:
        with TemporaryDirectory(prefix=".fpduck-partial-", dir=snapshot.resolve().parent) as folder:
            copy = shutil.copyfile(snapshot, Path(folder, "copy.duckdb"))
            with duckdb.connect(copy, read_only=True) as con:
                return sorted(name.removeprefix("main.") for name, _ in con.execute(query).fetchall())
    except (OSError, duckdb.Error) as error:
        cause = str(error).splitlines()[0]
        raise StorageError(
            f"cannot check '{snapshot}' ({cause}). Remove it, or choose another path."
        ) from None


def _require_access(cursor: Cursor, target: Path) -> None:
    """Raises if the connection may not touch files there, before Python does."""
    cursor.execute(f"FROM glob({literal(target.resolve() / 'fp.published.parquet')})").fetchall()


@contextmanager
def _one_moment(cursor: Cursor) -> Iterator[None]:
    """All tables are read as they stood at one time, whatever is being loaded meanwhile."""
    cursor.begin()
    try:
        yield
    except BaseException:
        with suppress(duckdb.TransactionException):
            cursor.rollback()
        raise
    cursor.commit()


def _file_name(item: Item) -> str:
    def safe(name: str) -> str:
        return re.sub(r'[\x00-\x1f"%*./:<>?\[\\\]|]', lambda unsafe: f"%{ord(unsafe[0]):02X}", name)

    return f"{safe(item.schema) + '.' if item.schema != 'main' else ''}{safe(item.name)}.parquet"


def _refuse_a_stranger(file: Path, mark: str) -> None:
    if file.is_file() and file.stat().st_size and not _holds(file, mark):
        raise InputError(
            f"'{file}' exists and is not a snapshot, so it is kept. Remove it, or choose another path."
        )


def _holds(file: Path, mark: str) -> bool:
    if not file.is_file() or not file.stat().st_size:
        return False
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(mark.encode()) >= 0
