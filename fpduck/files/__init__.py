"""Files as people save them, read as clean, typed tables.

path -> grid of text (delimited, workbook) -> rows of data -> survey of values -> a SELECT that types them.
"""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import duckdb

from fpduck.core.errors import PREFIX, InputError, StorageError
from fpduck.files import cells, parquet, paths


def is_file(source: str) -> bool:
    """Whether `source` ends like a file that fpduck reads. So does a table `sales.csv`: look for it first."""
    return paths.format_of(source) is not None


def require(cursor: duckdb.DuckDBPyConnection, path: str) -> tuple[paths.Stamp, ...]:
    """The files that `path` names, which must exist and be of a known format."""
    if not is_file(path):
        raise InputError(
            f"'{path}' is not a CSV, TSV, Parquet or xlsx file. Save it as one, with that ending."
        )
    with _refusing(path):
        return paths.stamps(cursor, paths.split_sheet(path)[0])


def relation_sql(
    cursor: duckdb.DuckDBPyConnection,
    path: str,
    *,
    text: Sequence[str] = (),
    names: Sequence[str] = (),
    ignore: Sequence[str] | None = (),
) -> str:
    """A SELECT that yields the table in a file, or in all that match a pattern, on any cursor.

    `text` are the keys, labels and factors, in which '007' must not become 7. `names` are all the columns
    that the caller named: they help to find the header, and those not in `text` are taken for measurements.
    `ignore` are the other columns that it will not use, and so needs no warning of; None means all.
    """
    # Before the cache, since this is also where a connection that may not read the file is refused.
    stamps = require(cursor, path)
    unused = None if ignore is None else frozenset(ignore)
    known = _remembered(os.getcwd(), path, stamps, frozenset(text), frozenset(names), unused)
    if not known:
        with _refusing(path):
            known.append(_query(cursor, path, [file for file, *_ in stamps], text, [*names, *text], ignore))
    return known[0]


@lru_cache(maxsize=8)  # a few files are in use at a time, and a workbook's query holds all its cells
def _remembered(*key: object) -> list[str]:
    return []


def _query(
    cursor: duckdb.DuckDBPyConnection,
    path: str,
    files: list[str],
    text: Sequence[str],
    names: Sequence[str],
    ignore: Sequence[str] | None,
) -> str:
    if paths.format_of(path) == "parquet":
        return parquet.table_sql(cursor, files, text, names, ignore)

    from fpduck.files import delimited
    from fpduck.files.table import table_sql

    def table(grids: list[cells.Grid]) -> str:
        return table_sql(cursor, cells.stack(grids), path, text, names, ignore)

    if paths.format_of(path) == "workbook":
        from fpduck.files import workbook

        return table([workbook.grid(cursor, file, paths.split_sheet(path)[1], names) for file in files])
    try:
        return table(delimited.grids(cursor, files, names, parallel=True))
    except duckdb.Error as error:
        # DuckDB needs one thread if a value holds a line break, and for some mixtures of line ends.
        if not re.search("parallel ?= ?false", str(error)):
            raise
        return table(delimited.grids(cursor, files, names, parallel=False))


@contextmanager
def _refusing(path: str) -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException:
        raise
    except csv.Error as error:
        raise InputError(f"cannot read '{path}': {error}. Close every quote.") from None
    except duckdb.Error as error:
        if ours := re.search(f"{PREFIX}.*", str(error)):
            raise InputError(ours[0]) from None
        if "Invalid unicode" in str(error):
            remedy = "Save it again as UTF-8 (in Excel, as 'CSV UTF-8')."
            raise InputError(f"'{path}' is not UTF-8 text. {remedy}") from None
        raise StorageError(f"cannot read '{path}': {str(error).splitlines()[0]}") from error
