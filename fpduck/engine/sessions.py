"""What is known of each registered connection, and of the statement that it is running."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from duckdb import DuckDBPyConnection

from fpduck.calls import writes
from fpduck.calls.request import Request
from fpduck.core.errors import Error, InputError, StorageError
from fpduck.store.catalogue import Store

_ONLY_BINDING = str(2**64 - 1)  # the query id of every statement that is bound without being run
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
    receipt: tuple[str, ...] = ()  # the columns of the last call that wrote
    refusal: Error | None = None  # the last one, for the Python twins to raise as it was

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
        return Request(
            call, arguments, self.cursor, Store(self.cursor, database, None if writes(call) else home)
        )

    def enter(self, query: str) -> None:
        """A new statement frees what the last one left, had it failed or never run."""
        if query != self.query or (query == _ONLY_BINDING and len(self.held) > 1000):
            self.clear()
        elif query == _ONLY_BINDING:
            self.models = {}
        self.query = query

    def hold(self, value: Any) -> int:
        token = next(_numbers)
        self.held[token], _owners[token] = value, self
        return token

    def release(self, token: int) -> None:
        self.held.pop(token, None)
        _owners.pop(token, None)

    def clear(self) -> None:
        for token in list(self.held):
            self.release(token)
        self.models, self.horizons = {}, []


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
