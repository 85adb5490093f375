"""Which files a source names."""

import glob
import os
import re

from duckdb import DuckDBPyConnection

from fpduck.core.errors import InputError
from fpduck.core.sql import literal

_FORMATS = {
    "delimited": r"\.(csv|tsv|tab|txt|dat|data|asc|lvm)(\.gz|\.zst)?$",
    "parquet": r"\.(parquet|pq)$",
    "workbook": r"\.(xlsx|xlsm)(#[^/\\]+)?$",
}
ENDINGS = "|".join(_FORMATS.values())
# Columns that any file has if a call names them, for data that is saved as one file per unit.
PLACES = {"filename": "filename", "folder": "parse_filename(parse_dirpath(filename))"}

Stamp = tuple[str, int, int]


def format_of(source: str) -> str | None:
    return next((name for name, end in _FORMATS.items() if re.search(end, source, re.IGNORECASE)), None)


def split_sheet(source: str) -> tuple[str, str | None]:
    """'book.xlsx#May' is the sheet May of book.xlsx."""
    end = re.search(_FORMATS["workbook"], source, re.IGNORECASE)
    return (source[: end.start(2)], end[2][1:]) if end and end[2] else (source, None)


def exactly(file: str) -> str:
    """DuckDB takes every path for a pattern, and would read 'run1.csv' for 'run[1].csv'."""
    return glob.escape(file)


def stamps(cursor: DuckDBPyConnection, path: str) -> tuple[Stamp, ...]:
    """The name, size and time of each file. DuckDB looks, so the connection's limits on file access hold."""
    pattern = exactly(path) if os.path.isfile(os.path.expanduser(path)) else path
    listing = f"SELECT filename, size, epoch_us(last_modified) FROM read_blob({literal(pattern)}) ORDER BY 1"
    if found := cursor.execute(listing).fetchall():
        return tuple(found)
    raise InputError(f"there is no file '{path}'. Check its name and folder.")
