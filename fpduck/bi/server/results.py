"""A statement that is ready to run: its columns, and its rows as DataRow messages."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from fpduck.bi.server.database import Loan
from fpduck.bi.server.guard import Guard
from fpduck.bi.server.pgtypes import Column, columns_of
from fpduck.bi.server.rows import data_rows
from fpduck.bi.server.wire import Refusal, State, Wire, strings
from fpduck.core.sql import literal, quote

BATCH_ROWS = 8192


def row_description(columns: Sequence[Column], binary: Sequence[bool]) -> bytes:
    fields = [
        strings(column.name)
        + struct.pack("!ihihih", 0, 0, column.type.oid, column.type.size, column.modifier, packed)
        for column, packed in zip(columns, binary)
    ]
    return struct.pack("!H", len(fields)) + b"".join(fields)


class Result:
    """A guarded query, in a read-only transaction of its own. Rows are made as they are sent."""

    def __init__(self, loan: Loan, sql: str) -> None:
        self.loan, self._sql = loan, sql
        self.columns: list[Column] = []
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._messages, self._ends = memoryview(b""), np.zeros(1, np.int64)
        self._binary: Sequence[bool] = []
        self.is_open = True

    def prepare(self, schemas: Sequence[str], zone: str, *, about_catalog: bool) -> None:
        cursor, database = self.loan.cursor, self.loan.database.name
        cursor.execute(f"""
            BEGIN TRANSACTION READ ONLY;
            SET SESSION TimeZone = {literal(zone)};
            SET VARIABLE schemas = {literal(schemas)};
            SELECT schema_name FROM duckdb_schemas() WHERE database_name = {literal(database)}""")
        known = {name.lower() for (name,) in cursor.fetchall()}
        path = [schema for schema in schemas if schema.lower() in known] or ["main"]
        cursor.execute(f"SET search_path = {literal(','.join(quote(database, schema) for schema in path))}")
        Guard(cursor, database, path, trust_macros=about_catalog).check(self._sql)
        self.columns = columns_of(cursor.sql(self._sql))

    def send(self, wire: Wire, binary: Sequence[bool], most: int | None) -> Iterator[int]:
        """Sends up to `most` rows, and yields the size of each batch. It closes itself after the last row."""
        self._binary = self._binary or binary
        if binary != self._binary:
            raise Refusal(State.UNSUPPORTED, "a cursor cannot change between text and binary rows.")
        while self.is_open and most != 0:
            if len(self._ends) == 1:
                self._read_batch(binary)
            count = len(self._ends) - 1 if most is None else min(len(self._ends) - 1, most)
            wire.write(self._messages[self._ends[0] : self._ends[count]])
            self._ends = self._ends[count:]
            most = None if most is None else most - count
            yield count

    def close(self) -> None:
        self.is_open, self._batches = False, None
        self.loan.give_back()

    def _read_batch(self, binary: Sequence[bool]) -> None:
        if self._batches is None:
            rows = self.loan.cursor.sql(data_rows(self._sql, self.columns, binary))
            self._batches = iter(rows.to_arrow_reader(BATCH_ROWS))
        try:
            batch = next(self._batches, None)
        except (OSError, pa.ArrowException) as error:  # how DuckDB's errors come out of an Arrow stream
            raise Refusal(State.BAD_DATA, str(error).split("\n\n")[0]) from error
        if batch is None:
            self.close()
        elif len(batch):
            messages = batch.column(0).cast(pa.large_binary())
            _, ends, body = messages.buffers()
            self._ends = np.frombuffer(ends, np.int64)[messages.offset :][: len(messages) + 1]
            self._messages = memoryview(body)
