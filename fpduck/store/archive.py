"""A model as one file: a zip of its record in JSON and its tables in Arrow's format. None of it is code."""

import json
import zipfile
import zlib
from pathlib import Path

import duckdb
import pyarrow as pa

from fpduck.core.errors import Error, ModelError
from fpduck.core.limits import require_memory
from fpduck.core.sql import literal
from fpduck.store.record import CATALOGUE
from fpduck.store.stored import Stored

RECORD = "model.json"
_PYTHON_TYPES = {
    "VARCHAR": str,
    "TIMESTAMP": str,
    "INTEGER": int,
    "BIGINT": int,
    "DOUBLE": float,
    "BOOLEAN": bool,
}


def write(stored: Stored, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(RECORD, json.dumps(stored.record, indent=1))
        for name, table in stored.tables.items():
            member = archive.open(f"{name}.arrows", "w", force_zip64=True)
            with member, pa.ipc.new_stream(member, table.schema) as writer:
                writer.write_table(table)


def read(path: Path, cursor: duckdb.DuckDBPyConnection) -> tuple[Stored, dict[str, pa.Table]]:
    """The model and all its tables, verified."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            require_memory(size, f"the model in {literal(path)}", "Import it on a larger machine.")
            given = json.loads(archive.read(RECORD))
            tables: dict[str, pa.Table] = {}
            stored = Stored(
                {name: given.get(name) for name in CATALOGUE},
                lambda name: tables[name] if name in tables else _table(archive, name),
            )
            tables.update(stored.tables)
        for name, sql_type in CATALOGUE.items():
            if not isinstance(given.get(name), _PYTHON_TYPES[sql_type] | None):
                raise TypeError(f"{name} has the wrong type")
        # It goes into queries, so it must be a type and nothing more.
        if str(cursor.sqltype(stored.label_type)) != stored.label_type:
            raise ValueError("its label has no known type")
        _ = stored.training() if stored.is_outdated else stored.scorer  # what it is read for must work
    except Error:
        raise
    except (zipfile.BadZipFile, zlib.error, pa.ArrowException, duckdb.Error, *_MALFORMED) as error:
        raise ModelError(
            f"{literal(path)} is damaged, or is no fpduck model ({error}). Export the model again."
        ) from None
    return stored, tables


_MALFORMED = (AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError)


def _table(archive: zipfile.ZipFile, name: str) -> pa.Table:
    table = pa.ipc.open_stream(archive.read(f"{name}.arrows")).read_all()
    table.validate(full=True)
    return table
