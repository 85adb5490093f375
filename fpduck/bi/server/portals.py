"""One client's portals (statements with their parameters in place) and cursors, and running them.

Under READ COMMITTED a client's transaction only decides how long these live. Each query has a transaction of
its own, so an idle dashboard never holds an old state of the database.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fpduck.bi.server.commands import Command, command
from fpduck.bi.server.copy_out import CopyFormat, CopyStream
from fpduck.bi.server.limits import OPEN_RESULTS
from fpduck.bi.server.pgtypes import TEXT, Column
from fpduck.bi.server.results import Result
from fpduck.bi.server.runner import Runner
from fpduck.bi.server.settings import Settings
from fpduck.bi.server.wire import Refusal, State, Wire, strings


@dataclass
class Portal:
    command: Command | None = None
    result: Result | None = None
    columns: list[Column] = field(default_factory=list)
    binary: list[bool] = field(default_factory=list)
    outlives_transaction: bool = False
    copy: CopyFormat | None = None

    @staticmethod
    def formats(codes: list[int], count: int) -> list[bool]:
        """Whether each value is binary. No code means text, and one code stands for all."""
        if len(codes) > 1 and len(codes) != count:
            raise Refusal(State.PROTOCOL, f"there are {len(codes)} formats for {count} values.")
        return [bool(code) for code in codes] if len(codes) > 1 else [any(codes)] * count

    def hold_to(self, promised: list[Column]) -> None:
        """A client that was told the columns earlier would misread any others."""
        if len(promised) != len(self.columns) or any(
            told.type not in (column.type, TEXT) for told, column in zip(promised, self.columns)
        ):
            # Drivers know this wording and routine, and prepare the statement again.
            raise Refusal(
                State.UNSUPPORTED, "cached plan must not change result type", routine="RevalidateCachedQuery"
            )
        self.binary = [
            packed and told.type == column.type
            for packed, told, column in zip(self.binary, promised, self.columns)
        ]

    @property
    def has_rows_left(self) -> bool:
        return bool(self.result and self.result.is_open)

    def close(self) -> None:
        if self.result:
            self.result.close()


class Portals:
    def __init__(self, runner: Runner, settings: Settings) -> None:
        self.runner, self.settings = runner, settings
        self.in_transaction = False
        self.on_deallocate: Callable[[str | None], None] = lambda _: None
        self._open: dict[str, Portal] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._open

    def __getitem__(self, name: str) -> Portal:
        if name not in self._open:
            raise Refusal(State.NO_PORTAL, f"there is no cursor '{name}'.")
        return self._open[name]

    def open(self, name: str, sql: str, formats: list[int]) -> Portal:
        self.close(name)
        if len(self._open) >= OPEN_RESULTS:
            self._close_where(lambda portal: not portal.has_rows_left)
        if name and len(self._open) >= OPEN_RESULTS:
            raise Refusal(State.PAST_LIMIT, f"this connection has {OPEN_RESULTS} open results. Close some.")
        portal = self._open[name] = self._prepared(sql)
        try:
            portal.binary = Portal.formats(formats, len(portal.columns))
        except Refusal:
            self.close(name)
            raise
        return portal

    def described(self, sql: str) -> Portal:
        portal = self._prepared(sql)
        portal.close()
        return replace(portal, binary=[False] * len(portal.columns))

    def parameter_types(self, sql: str) -> dict[int, str]:
        """Of the parameters that are still written as $1, by their numbers."""
        if asked := command(sql):
            sql = asked.value if asked.verb == "DECLARE CURSOR" else ""
        return self.runner.parameter_types(sql) if sql else {}

    def run(self, portal: Portal, wire: Wire, most: int | None) -> None:
        if portal.result and portal.copy:
            wire.send(b"C", strings(f"COPY {self._copy(portal.result, portal.copy, wire)}"))
        elif portal.result:
            sent = self._send_rows(portal.result, portal.binary, wire, most)
            if portal.result.is_open:
                wire.send(b"s")
            else:
                wire.send(b"C", strings(f"SELECT {sent}"))
        elif portal.command:
            wire.send(b"C", strings(self._obey(portal.command, portal, wire)))
        else:
            wire.send(b"I")

    def close(self, name: str) -> None:
        if portal := self._open.pop(name, None):
            portal.close()

    def close_all(self) -> None:
        self._close_where(lambda _: True)

    def disconnect(self) -> None:
        self.close_all()
        self.runner.end_transaction()

    def end_unless_in_transaction(self) -> None:
        if not self.in_transaction:
            self._close_where(lambda portal: not portal.outlives_transaction)
            self.settings.end_transaction()
            self.runner.end_transaction()

    def rest(self) -> None:
        self.runner.rest(with_open_result=any(portal.has_rows_left for portal in self._open.values()))

    def _close_where(self, wanted: Callable[[Portal], bool]) -> None:
        for name in [name for name, portal in self._open.items() if wanted(portal)]:
            self.close(name)

    def _prepared(self, sql: str) -> Portal:
        if not sql:
            return Portal()
        if not (asked := command(sql)):
            result = self.runner.open(sql, in_transaction=self.in_transaction)
            return Portal(result=result, columns=result.columns)
        if asked.verb == "COPY":
            form = CopyFormat.read(asked.options)
            return Portal(result=self.runner.open(asked.value, in_transaction=self.in_transaction), copy=form)
        if asked.verb == "SHOW":
            self.settings.show(asked.setting)
            return Portal(asked, columns=[Column(asked.setting, TEXT)])
        return Portal(asked, columns=self[asked.name].columns if asked.verb == "FETCH" else [])

    def _copy(self, result: Result, form: CopyFormat, wire: Wire) -> int:
        result.messages_sql = form.messages
        stream = CopyStream(wire, form, len(result.columns))
        if form.header and not form.is_binary:
            stream.write(result.value_of(form.heading(result.columns)))
        sent = self._send_rows(result, [form.is_binary] * len(result.columns), stream, None)
        stream.finish()
        return sent

    def _send_rows(
        self, result: Result, binary: list[bool], wire: Wire | CopyStream, most: int | None
    ) -> int:
        self.runner.loan, sent = result.loan, 0
        try:
            for count in result.send(wire.write, binary, most):
                sent += count
                self.runner.raise_if_stopped()
        except Exception:
            # Forgotten, or a later fetch would take the rows that were lost for the end of the result.
            self._close_where(lambda portal: portal.result is result)
            raise
        return sent

    def _obey(self, asked: Command, portal: Portal, wire: Wire) -> str:
        """Returns the tag that tells the client what was done."""
        match asked.verb, asked.name:
            case ("BEGIN" | "COMMIT" | "ROLLBACK", _):
                self.in_transaction = asked.verb == "BEGIN"
                self.end_unless_in_transaction()
                if asked.value:
                    self.settings.set("transaction_isolation", asked.value, local=True)
            case ("SET TRANSACTION", _):
                if asked.value:
                    setting = "transaction_isolation" if asked.local else "default_transaction_isolation"
                    self.settings.set(setting, asked.value, local=asked.local)
                return "SET"
            case ("ROLLBACK TO", _):
                return "ROLLBACK"
            case ("RESET", "all"):
                self.settings.reset()
            case ("SET" | "RESET", _):
                self.settings.set(asked.setting, asked.setting_value, local=asked.local)
            case ("SHOW", _):
                value = self.settings.show(asked.setting).encode()
                wire.send(b"D", struct.pack("!hi", 1, len(value)) + value)
            case ("DEALLOCATE", name):
                self.on_deallocate(None if name == "all" else name)
                return "DEALLOCATE ALL" if name == "all" else asked.verb
            case ("DISCARD ALL", _):
                self.on_deallocate(None)
                self.settings.reset()
                self.close_all()
            case ("DECLARE CURSOR", name):
                self.open(name, asked.value, []).outlives_transaction = asked.hold
            case ("FETCH", name):
                return f"FETCH {self._fetch(self[name], asked.value, portal.binary, wire)}"
            case ("CLOSE CURSOR", "all"):
                self.close_all()
            case ("CLOSE CURSOR", name):
                self.close(name)
        return asked.verb

    def _fetch(self, cursor: Portal, count: str, binary: list[bool], wire: Wire) -> int:
        if not cursor.result:
            raise Refusal(State.UNSUPPORTED, "a cursor must be declared for a query.")
        return self._send_rows(
            cursor.result, binary, wire, None if count.lower() == "all" else int(count or 1)
        )
