"""Runs one client's queries, and stops them when it cancels, leaves or runs out of time."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from fpduck.bi.server.catalog import Catalog
from fpduck.bi.server.database import Database, Loan
from fpduck.bi.server.dialect import Query
from fpduck.bi.server.followed_file import FollowedFile
from fpduck.bi.server.results import Result, Transaction
from fpduck.bi.server.settings import Settings
from fpduck.bi.server.wire import Refusal, State

Served = Database | FollowedFile


class Runner:
    def __init__(self, served: Served, catalog: Catalog, settings: Settings, query_seconds: float) -> None:
        self._served, self._catalog, self._settings, self._limit = served, catalog, settings, query_seconds
        self.deadline: float | None = None  # None between queries
        self.abandoned_at = math.inf
        self.loan: Loan | None = None
        self._results: list[Result] = []
        self._snapshot: Transaction | None = None
        self._stopped_because = ""

    def open(self, sql: str, *, in_transaction: bool) -> Result:
        query = Query(sql, self._settings, self._catalog.names)
        result = self._result(query, shares_snapshot=in_transaction and self._settings.repeats_reads)
        try:
            result.prepare(query)
        except BaseException:
            result.close()
            raise
        self._results = [*(earlier for earlier in self._results if earlier.is_open), result]
        return result

    def parameter_types(self, sql: str) -> dict[int, str]:
        query = Query(sql, self._settings, self._catalog.names)
        with closing(self._result(query, shares_snapshot=False)) as result:
            query.translated(result.binder(query))
        return query.parameter_types

    def end_transaction(self) -> None:
        snapshot, self._snapshot = self._snapshot, None
        if snapshot:
            snapshot.let_go(self)

    def _result(self, query: Query, *, shares_snapshot: bool) -> Result:
        shares_snapshot &= not query.about_catalog
        transaction = self._snapshot if shares_snapshot and self._snapshot else self._begin(query)
        self.loan = transaction.loan
        if shares_snapshot:
            self._snapshot = transaction
            transaction.hold(self)
        return Result(transaction, self._settings.schemas, self._settings.zone)

    def _begin(self, query: Query) -> Transaction:
        self.loan = None
        self.loan = self._served.borrow()
        if query.about_catalog:
            try:
                self._catalog.refresh(self.loan)
            finally:
                self.loan.give_back()
            self.loan = self._catalog.database.borrow()
        return Transaction(self.loan)

    @contextmanager
    def timed(self) -> Iterator[None]:
        self._stopped_because, self.abandoned_at = "", math.inf
        self.deadline = time.monotonic() + self._settings.query_seconds(self._limit)
        try:
            yield
        except Exception:
            self.raise_if_stopped()
            raise
        finally:
            self.deadline = None

    def rest(self, *, with_open_result: bool) -> None:
        """An unfinished result or a snapshot holds a transaction, which the writer's checkpoints wait for."""
        self.abandoned_at = time.monotonic() + self._limit if with_open_result or self._snapshot else math.inf

    def raise_if_stopped(self) -> None:
        if self._stopped_because:
            raise Refusal(State.CANCELED, self._stopped_because)

    def cancel(self) -> None:
        if self.deadline is not None:
            self._stopped_because = "the query was canceled."
            self.enforce()

    def let_go(self) -> None:
        """For a client that was hung up on while it waited for a new cursor.

        Registering one waits for a FORCE CHECKPOINT, which may be waiting for this client's open results.
        """
        if self.loan is None:
            self.end_transaction()
            for result in self._results:
                result.close()

    def enforce(self) -> None:
        """Called again and again from another thread, as DuckDB forgets an interrupt between statements."""
        if (deadline := self.deadline) is None:
            return
        if time.monotonic() > deadline and not self._stopped_because:
            seconds = self._settings.query_seconds(self._limit)
            self._stopped_because = (
                f"the query ran past the limit of {seconds:g} s. Ask for less, or raise the limit."
            )
        if self._stopped_because and (loan := self.loan):
            loan.interrupt()
