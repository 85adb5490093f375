"""Files as people save them, read as clean, typed tables.

path -> grid of text (delimited, workbook) -> survey of rows and values -> a SELECT that types each column.
"""

import csv
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb

from fpduck.core.errors import PREFIX, InputError, StorageError
from fpduck.core.sql import literal
from fpduck.files import paths

_REMEMBERED = 8
_queries: OrderedDict[object, str] = OrderedDict()
_lock = threading.Lock()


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
    cursor: duckdb.DuckDBPyConnection, path: str, *, text: Sequence[str] = (), names: Sequence[str] = ()
) -> str:
    """A SELECT that yields the table in a file, or in all that match a pattern, on any cursor.

    `text` are the keys, labels and factors, in which '007' must not become 7. `names` are all the columns
    that the caller named: they help to find the header, and those not in `text` are taken for measurements.
    """
    # Before the cache, since this is also where a connection that may not read the file is refused.
    stamps = require(cursor, path)
    key = (os.getcwd(), path, stamps, frozenset(text), frozenset(names))
    with _refusing(path):
        query = _queries.get(key) or _query(
            cursor, path, [file for file, *_ in stamps], text, [*names, *text]
        )
    with _lock:
        _queries[key] = query
        if len(_queries) > _REMEMBERED:
            _queries.popitem(last=False)
    return query


def _query(
    cursor: duckdb.DuckDBPyConnection, path: str, files: list[str], text: Sequence[str], names: Sequence[str]
) -> str:
    if paths.format_of(path) == "parquet":
        query = (
            f"SELECT * FROM read_parquet({literal(list(map(paths.exactly, files)))}, union_by_name = true)"
        )
        cursor.execute(f"DESCRIBE {query}").fetchall()
        return query

    from fpduck.files import cells, delimited
    from fpduck.files.table import table_sql

    if paths.format_of(path) == "workbook":
        from fpduck.files import workbook

        sheets = [workbook.grid(cursor, file, paths.split_sheet(path)[1], names) for file in files]
        return table_sql(cursor, cells.stack(sheets), path, text, names)
    try:
        return table_sql(cursor, delimited.grid(cursor, files, names, parallel=True), path, text, names)
    except duckdb.Error as error:
        # DuckDB pads short rows on one thread only, once a value holds a line break.
        if "parallel=false" not in str(error):
            raise
        return table_sql(cursor, delimited.grid(cursor, files, names, parallel=False), path, text, names)


@contextmanager
def _refusing(path: str) -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException:
        raise
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # DuckDB's word for Ctrl-C
            raise KeyboardInterrupt from None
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
