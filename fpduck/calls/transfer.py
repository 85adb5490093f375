"""fp_export and fp_import."""

import zipfile
from pathlib import Path

from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.upgrade import rebuilt
from fpduck.core.errors import StorageError
from fpduck.core.interrupts import before_commit
from fpduck.core.sql import literal
from fpduck.files.atomic import replacing
from fpduck.store import archive
from fpduck.store.record import LISTING, as_columns


def export(request: Request) -> Plan:
    stored, path = request.model(), _path(request)

    def run() -> Result:
        if path.exists() and path.stat().st_size and not _is_model(path):
            raise StorageError(f"{literal(path)} exists, and is no exported model. Choose another path.")
        with replacing(path) as draft:
            archive.write(stored, draft)
            before_commit()
        row = {**stored.record, "path": str(path), "bytes": path.stat().st_size}
        return as_columns([row], columns)

    columns = {"model": "VARCHAR", "model_version": "INTEGER", "path": "VARCHAR", "bytes": "BIGINT"}
    return Plan(columns, run)


def import_(request: Request) -> Plan:
    model, path, promote = request.text("model"), _path(request), request.flag("promote")
    request.store.require_writable()

    def run() -> Result:
        if not path.is_file():
            raise StorageError(f"there is no file {literal(path)}. Check its name and folder.")
        with request.cursor() as cursor:
            stored, tables = archive.read(path, cursor)
        if stored.is_outdated:
            stored = rebuilt(stored)
            tables = dict(stored.tables)
        saved = request.store.save({**stored.record, "model": model}, tables, promote=promote)
        return as_columns([saved], LISTING)

    return Plan(LISTING, run)


def _path(request: Request) -> Path:
    """Python opens the file, so DuckDB's own ban must be looked up."""
    with request.cursor() as cursor:
        if cursor.execute("SELECT current_setting('enable_external_access')").fetchall() != [(True,)]:
            raise StorageError(
                f"fp_{request.call} uses a file, and this database has enable_external_access off."
            )
    return Path(request.text("path")).expanduser()


def _is_model(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as existing:
        return archive.RECORD in existing.namelist()
