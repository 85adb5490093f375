"""A statement that is ready to run: its columns, and its rows as DataRow messages."""

import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fpduck.bi.server.database import Loan
from fpduck.bi.server.dialect import Query
from fpduck.bi.server.guard import Guard
from fpduck.bi.server.limits import SET_ASIDE_BYTES
from fpduck.bi.server.pgtypes import Column, columns_of
from fpduck.bi.server.rows import data_rows
from fpduck.bi.server.wire import Refusal, State, failed, strings
from fpduck.core.sql import literal, quote

BATCH_ROWS = 8192


def row_description(columns: Sequence[Column], binary: Sequence[bool]) -> bytes:
    fields = [
        strings(column.name)
        + struct.pack("!ihihih", 0, 0, column.type.oid, column.type.size, column.modifier, packed)
        for column, packed in zip(columns, binary)
    ]
    return struct.pack("!H", len(fields)) + b"".join(fields)


class Transaction:
    """A read-only transaction on a borrowed cursor. It ends when the last of its holders lets go."""

    def __init__(self, loan: Loan) -> None:
        self.loan = loan
        self._holders: set[object] = set()
        self._user: Result | None = None
        try:
            loan.cursor.execute("BEGIN TRANSACTION READ ONLY")
        except BaseException:
            loan.give_back()
            raise

    def hold(self, holder: object) -> None:
        self._holders.add(holder)

    def let_go(self, holder: object) -> None:
        self._holders.discard(holder)
        if not self._holders:
            self.loan.give_back()

    def take_turn(self, result: "Result") -> bool:
        """Whether the cursor has changed hands. It streams one result, so another's rows are set aside."""
        earlier, self._user = self._user, result
        if earlier and earlier is not result:
            earlier.set_aside()
        return earlier is not result


class Result:
    """A guarded query. Rows are made as they are sent."""

    def __init__(self, transaction: Transaction, schemas: Sequence[str], zone: str) -> None:
        transaction.hold(self)
        self.loan, self._transaction, self._schemas, self._zone = transaction.loan, transaction, schemas, zone
        self.columns: list[Column] = []
        self.messages_sql: Callable[[str, Sequence[Column], Sequence[bool]], str] = data_rows
        self._sql, self._path = "", ["main"]
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._aside: IO[bytes] | None = None
        self._failure: Refusal | None = None
        self._messages, self._ends = memoryview(b""), np.zeros(1, np.int64)
        self._binary: Sequence[bool] = []
        self.is_open = True

    def binder(self, query: Query) -> Callable[[str], Any]:
        """Nothing is bound that the guard has not passed, since binding alone can read a file."""
        self._take_turn()
        cursor = self.loan.cursor
        guard = Guard(cursor, self.loan.database.name, self._path, trust_macros=query.about_catalog)

        @cache
        def bind(sql: str) -> Any:
            guard.check(sql)
            return cursor.sql(sql)

        return bind

    def prepare(self, query: Query) -> None:
        bind = self.binder(query)
        self._sql = query.translated(bind)
        self.columns = query.described(columns_of(bind(self._sql)))

    def value_of(self, sql: str) -> Any:
        self._take_turn()
        return self.loan.cursor.execute(sql).fetchall()[0][0]

    def send(
        self, write: Callable[[memoryview], None], binary: Sequence[bool], most: int | None
    ) -> Iterator[int]:
        """Sends up to `most` rows, and yields the size of each batch. It closes itself after the last row."""
        self._binary = self._binary or binary
        if binary != self._binary:
            raise Refusal(State.UNSUPPORTED, "a cursor cannot change between text and binary rows.")
        while self.is_open and most != 0:
            if len(self._ends) == 1:
                self._read_batch(binary)
            count = len(self._ends) - 1 if most is None else min(len(self._ends) - 1, most)
            write(self._messages[self._ends[0] : self._ends[count]])
            self._ends = self._ends[count:]
            most = None if most is None else most - count
            yield count

    def close(self) -> None:
        self.is_open, self._batches = False, None
        if self._aside:
            self._aside.close()
        self._transaction.let_go(self)

    def set_aside(self) -> None:
        """Moves the rows that are not yet sent to a temporary file."""
        if self._batches is None or self._aside:
            return
        self._aside = file = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with pa.ipc.new_stream(file, pa.schema({"message": pa.large_binary()})) as writer:
                while (batch := self._next_batch()) is not None:
                    writer.write_batch(pa.record_batch({"message": batch.column(0).cast(pa.large_binary())}))
                    if file.tell() > SET_ASIDE_BYTES:
                        message = "too many rows wait in a cursor. Read it to its end, or use READ COMMITTED."
                        raise Refusal(State.PAST_LIMIT, message)
        except Exception as error:
            self._failure = error if isinstance(error, Refusal) else Refusal(State.BAD_DATA, str(error))
            raise
        file.seek(0)
        self._batches = iter(pa.ipc.open_stream(file))

    def _take_turn(self) -> None:
        if not self._transaction.take_turn(self):
            return
        cursor, database = self.loan.cursor, self.loan.database.name
        cursor.execute(f"""
            SET SESSION TimeZone = {literal(self._zone)};
            SET VARIABLE schemas = {literal(self._schemas)};
            SELECT schema_name FROM duckdb_schemas() WHERE database_name = {literal(database)}""")
        known = {name.lower() for (name,) in cursor.fetchall()}
        self._path = [schema for schema in self._schemas if schema.lower() in known] or ["main"]
        cursor.execute(f"SET search_path = {literal(','.join(quote(database, name) for name in self._path))}")

    def _next_batch(self) -> pa.RecordBatch | None:
        if self._failure:
            raise self._failure
        try:
            return next(self._batches or iter(()), None)
        except (OSError, pa.ArrowException) as error:  # how DuckDB's errors come out of an Arrow stream
            raise failed(State.BAD_DATA, str(error).split("\n\n")[0]) from error

    def _read_batch(self, binary: Sequence[bool]) -> None:
        if self._batches is None:
            self._take_turn()
            rows = self.loan.cursor.sql(self.messages_sql(self._sql, self.columns, binary))
            self._batches = iter(rows.to_arrow_reader(BATCH_ROWS))
        batch = self._next_batch()
        if batch is None:
            self.close()
        elif len(batch):
            messages = batch.column(0).cast(pa.large_binary())
            _, ends, body = messages.buffers()
            self._ends = np.frombuffer(ends, np.int64)[messages.offset :][: len(messages) + 1]
            self._messages = memoryview(body)
