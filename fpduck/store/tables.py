"""A version's tables in the database, named `fp."model/version/table"`."""

from collections.abc import Mapping

import duckdb
import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Cursor

from fpduck.core.allocators import release_freed_memory
from fpduck.core.arrays import to_arrow, to_numpy
from fpduck.core.interrupts import check_interrupt
from fpduck.core.sql import literal, quote
from fpduck.store.record import Record, damaged

ORDER = "fp_row"
LARGE_BYTES = 2**26  # below it, memory is no concern


def write(cursor: Cursor, database: str, record: Record, tables: Mapping[str, pa.Table]) -> None:
    for name, table in tables.items():
        check_interrupt()
        if table.nbytes > LARGE_BYTES:  # DuckDB's copy of it will be a fit's peak
            release_freed_memory()
        cursor.register("incoming", table.add_column(0, ORDER, to_arrow(np.arange(table.num_rows))))
        cursor.execute(f"CREATE OR REPLACE TABLE {_qualified(database, record, name)} AS FROM incoming")


def read(cursor: Cursor, database: str, record: Record, name: str) -> pa.Table:
    try:
        table = cursor.sql(f"FROM {_qualified(database, record, name)}").to_arrow_table()
        order = to_numpy(table[ORDER])
    except (duckdb.CatalogException, KeyError):
        raise damaged(record["model"], f"its table '{name}' is missing") from None
    table = table.drop_columns(ORDER)
    return table if (order[1:] > order[:-1]).all() else table.take(to_arrow(np.argsort(order)))


def names(cursor: Cursor, database: str, record: Record) -> list[str]:
    """Those that are there, whatever the record says."""
    found = cursor.execute(f"""
        SELECT table_name FROM duckdb_tables() WHERE database_name = {literal(database)}
        AND schema_name = 'fp' AND starts_with(table_name, {literal(_prefix(record))})""").fetchall()
    rests = [table.removeprefix(_prefix(record)) for (table,) in found]
    return [name for name in rests if "/" not in name]  # else it is a table of a model such as 'm/1'


def drop(cursor: Cursor, database: str, record: Record) -> None:
    if present := names(cursor, database, record):
        cursor.execute("".join(f"DROP TABLE {_qualified(database, record, name)};" for name in present))


def _prefix(record: Record) -> str:
    return f"{record['model']}/{record['model_version']}/"


def _qualified(database: str, record: Record, name: str) -> str:
    return quote(database, "fp", _prefix(record) + name)
