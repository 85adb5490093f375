"""What is known of each registered connection, and of the statement that it is running."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from duckdb import DuckDBPyConnection

from fpduck.calls import writes
from fpduck.calls.request import Request
from fpduck.core.assumptions import ONLY_BINDING
from fpduck.core.errors import Error, InputError, LimitError, StorageError
from fpduck.engine import ctrl_c
from fpduck.store.catalogue import Dropped, Store

_numbers = count(1)
_sessions: dict[int, "Session"] = {}
_owners: dict[int, "Session"] = {}


@dataclass
class Session:
    # Weak, or the connection could never be collected and its file would stay locked.
    connection: weakref.ref[DuckDBPyConnection]
    restricted: bool
    number: int = field(default_factory=lambda: next(_numbers))
    query: str = ""
    held: dict[int, Any] = field(default_factory=dict)  # the statement's requests, plans and runs
    models: dict[Any, Any] = field(default_factory=dict)
    horizons: list[float] = field(default_factory=list)
    dropped: Dropped = field(default_factory=dict)  # what fp_drop took, for fp_restore
    last_source: tuple[str, dict[str, str]] = field(default_factory=lambda: ("", {}))  # row type, columns
    receipt: tuple[str, ...] = ()  # the columns of the last call that wrote
    refusal: Error | None = None  # the last one, for the Python twins to raise as it was
    is_interrupted: bool = False  # by Ctrl-C, during this statement

    def cursor(self, snapshot: bool = False, with_calls: bool = False) -> DuckDBPyConnection:
        """A function that queried its own connection would hang.

        A snapshot sees one moment and cannot write. Nor does it wait for a FORCE CHECKPOINT, which would
        be waiting for the caller. It needs the calls if it is to read a user's view.
        """
        if (connection := self.connection()) is None:
            raise StorageError("the connection is gone. Keep a reference to it while its results are in use.")
        cursor = connection.cursor()
        if with_calls:
            from fpduck.engine import register

            register(cursor, restricted=self.restricted)
        if snapshot or self.restricted:
            cursor.execute("BEGIN TRANSACTION READ ONLY")
        return cursor

    def request(self, call: str, arguments: Mapping[str, Any], database: str, home: str | None) -> Request:
        if self.restricted and writes(call):
            raise InputError(f"fp_{call} writes, and this connection may only read.")
        store = Store(self.cursor, database, None if writes(call) else home, self.dropped)
        return Request(call, arguments, self.cursor, store)

    def refuse(self, error: Error | MemoryError) -> str:
        """Notes the refusal, and returns its text."""
        if not isinstance(error, Error):
            error = LimitError(
                "this needs more memory than the process has. Use fewer features, factors or rows."
            )
        self.refusal = error.with_traceback(None)
        return str(error)

    def enter(self, query: str) -> None:
        """A new statement frees what the last one left, had it failed or never run."""
        if query != self.query:
            ctrl_c.stop_listening()
        if query != self.query or (query == ONLY_BINDING and len(self.held) > 1000):
            self.clear()
        elif query == ONLY_BINDING:
            self.models, self.is_interrupted = {}, False
        self.query = query

    def hold(self, value: Any) -> int:
        token = next(_numbers)
        self.held[token], _owners[token] = value, self
        if self.is_interrupted:  # and DuckDB dropped the exception
            self._abandon_work()
            raise KeyboardInterrupt
        return token

    def interrupt(self) -> None:
        self.is_interrupted = True
        self._abandon_work()

    def _abandon_work(self) -> None:
        for value in list(self.held.values()):
            if hasattr(value, "abandon"):
                value.abandon()

    def clear(self) -> None:
        self._abandon_work()  # its statement may have been interrupted
        held, self.held = self.held, {}
        for token in held:
            del _owners[token]
        self.models, self.horizons, self.is_interrupted = {}, [], False


def open_session(connection: DuckDBPyConnection, restricted: bool) -> Session:
    session = Session(weakref.ref(connection), restricted)
    _sessions[session.number] = session
    weakref.finalize(connection, lambda number: _sessions.pop(number).clear(), session.number)
    return session


def session_of(connection: DuckDBPyConnection) -> Session | None:
    return next((session for session in list(_sessions.values()) if session.connection() is connection), None)


def numbered(number: int) -> Session:
    return _sessions[number]


def owner(token: int) -> Session:
    return _owners[token]
