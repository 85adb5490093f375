"""An open database, and the cursors that it lends to queries."""

import threading
from collections.abc import Callable
from contextlib import suppress

import duckdb

from fpduck.bi.server.wire import Disconnected
from fpduck.engine import register

Cursor = duckdb.DuckDBPyConnection
IDLE_CURSORS = 8
# For the databases that the server opens itself.
SEALED = """
    SET enable_external_access = false;
    SET autoload_known_extensions = false;
    SET allowed_configs = ['TimeZone', 'search_path'];
    SET lock_configuration = true"""


class Database:
    """It owns `root`, and closes it once it is retired and the last query has ended."""

    def __init__(
        self, root: Cursor, *, with_calls: bool = True, on_close: Callable[[], None] | None = None
    ) -> None:
        self._root, self._with_calls, self._on_close = root, with_calls, on_close
        self.name, self.schema, self.zone = root.execute(
            "SELECT current_database(), current_schema(), current_setting('TimeZone')"
        ).fetchall()[0]
        self._lock = threading.Lock()
        self._idle: list[Cursor] = []
        self._borrowers, self._retired = 0, False

    def borrow(self) -> "Loan":
        """Use the cursor only in a read-only transaction: any other waits for the writer's checkpoint."""
        with self._lock:
            if self._retired:
                raise Disconnected
            is_new = not self._idle
            loan = Loan(self, self._root.cursor() if is_new else self._idle.pop())
            self._borrowers += 1
        try:
            if is_new and self._with_calls:
                register(loan.cursor, restricted=True)
        except BaseException:
            self.take_back(loan.cursor, reusable=False)
            raise
        return loan

    def close(self) -> None:
        with self._lock:
            if not self._retired:
                self._retired = True
                self._close_if_unused()

    def take_back(self, cursor: Cursor, *, reusable: bool) -> None:
        with self._lock:
            self._borrowers -= 1
            if reusable and len(self._idle) < IDLE_CURSORS:
                self._idle.append(cursor)
            else:
                cursor.close()
            self._close_if_unused()

    def _close_if_unused(self) -> None:
        if self._retired and not self._borrowers:
            for cursor in [*self._idle, self._root]:
                cursor.close()
            self._idle.clear()
            if self._on_close:
                self._on_close()


class Loan:
    def __init__(self, database: Database, cursor: Cursor) -> None:
        self.database, self.cursor = database, cursor
        self._lock, self._returned = threading.Lock(), False

    def interrupt(self) -> None:
        """Safe from any thread. It never reaches the cursor's next borrower."""
        with self._lock, suppress(duckdb.ConnectionException):
            if not self._returned:
                self.cursor.interrupt()

    def give_back(self) -> None:
        """Ends the cursor's transaction. Only the first call counts."""
        with self._lock:
            if self._returned:
                return
            self._returned, reusable = True, False
        with suppress(duckdb.Error):
            self.cursor.rollback()
            reusable = True
        self.database.take_back(self.cursor, reusable=reusable)
