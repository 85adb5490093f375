"""One client's conversation after login: the simple and the extended query protocol."""

import logging
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field

import duckdb

from fpduck.bi.server import tokens
from fpduck.bi.server.limits import STATEMENT_MESSAGES, STATEMENTS, Limits
from fpduck.bi.server.parameters import UNTYPED, constant
from fpduck.bi.server.pgtypes import BY_NAME, TEXT, Column
from fpduck.bi.server.portals import Portal, Portals
from fpduck.bi.server.results import row_description
from fpduck.bi.server.wire import Disconnected, Fields, Refusal, State, Wire, failed, malformed, strings
from fpduck.core.errors import PREFIX

log = logging.getLogger("fpduck.serve")

_STATES: dict[type, State] = {
    duckdb.ParserException: State.SYNTAX,
    duckdb.BinderException: State.BAD_QUERY,
    duckdb.CatalogException: State.NO_OBJECT,
    duckdb.PermissionException: State.FORBIDDEN,
    duckdb.TransactionException: State.READ_ONLY,
    duckdb.NotImplementedException: State.UNSUPPORTED,
    duckdb.OutOfMemoryException: State.NO_MEMORY,
    duckdb.InterruptException: State.CANCELED,
}


@dataclass
class _Statement:
    sql: str
    types: list[int]
    described: list[Column] = field(default_factory=list)  # what the client was last told of its columns


class Session:
    def __init__(self, wire: Wire, portals: Portals, limits: Limits) -> None:
        self._wire, self._portals, self._limits = wire, portals, limits
        self._statements: dict[str, _Statement] = {}
        self._bound: dict[str, _Statement] = {}
        self._reported: dict[str, str] = {}
        portals.on_deallocate = self._deallocate

    def converse(self) -> None:
        handlers: dict[bytes, Callable[[Fields], None]] = {
            b"Q": self._query,
            b"P": self._parse,
            b"B": self._bind,
            b"D": self._describe,
            b"E": self._execute,
            b"C": self._close,
            b"H": lambda _: self._wire.flush(),
            b"S": lambda _: None,
        }
        has_failed = False
        self._ready()
        while True:
            self._portals.rest()
            kind, fields = self._wire.receive(self._limits.message_bytes)
            if kind == b"X":
                return
            if kind not in handlers:
                raise malformed(f"its type, {kind[0]}, is unknown")
            if has_failed and kind != b"S":  # the rest of a failed pipeline is skipped
                continue
            has_failed = not self._attempt(handlers[kind], fields)
            if kind in b"QS":
                has_failed = False
                self._ready()

    def _attempt(self, handler: Callable[[Fields], None], fields: Fields) -> bool:
        try:
            with self._portals.runner.timed():
                handler(fields)
        except Disconnected:
            raise
        except Exception as error:
            refusal = _as_refusal(error)
            if refusal.fatal:
                raise refusal from None
            self._wire.send_error(refusal)
            self._wire.flush()
            return False
        return True

    def _ready(self) -> None:
        self._portals.end_unless_in_transaction()
        self._portals.rest()
        self._bound = {name: statement for name, statement in self._bound.items() if name in self._portals}
        settings = self._portals.settings.reported()
        for name, value in settings.items():
            if self._reported.get(name) != value:
                self._wire.send(b"S", strings(name, value))
        self._reported = settings
        self._wire.send(b"Z", b"T" if self._portals.in_transaction else b"I")
        self._wire.flush()

    def _query(self, fields: Fields) -> None:
        for sql in tokens.statements(fields.string()) or [""]:
            portal = self._portals.open("", sql, [])
            if portal.columns:
                self._send_columns(portal)
            self._portals.run(portal, self._wire, None)

    def _parse(self, fields: Fields) -> None:
        name, text, types = fields.string(), fields.string(), fields.numbers("I")
        sql, *others = tokens.statements(text) or [""]
        if others:
            raise Refusal(State.SYNTAX, "a prepared statement holds one command. Send each on its own.")
        self._statements.pop(name, None)
        held = len(sql) + sum(len(statement.sql) for statement in self._statements.values())
        if len(self._statements) >= STATEMENTS or held > STATEMENT_MESSAGES * self._limits.message_bytes:
            raise Refusal(State.PAST_LIMIT, "this connection has too many prepared statements. Close some.")
        self._statements[name] = _Statement(sql, types + [0] * (tokens.parameter_count(sql) - len(types)))
        self._wire.send(b"1")

    def _bind(self, fields: Fields) -> None:
        name, statement, formats = fields.string(), self._statement(fields.string()), fields.numbers("h")
        values = [fields.value() for _ in range(fields.number("H"))]
        if len(values) != len(statement.types):
            raise Refusal(
                State.PROTOCOL, f"the statement takes {len(statement.types)} parameters, not {len(values)}."
            )
        binary = Portal.formats(formats, len(values))
        if any(
            packed and oid in UNTYPED and value is not None
            for packed, oid, value in zip(binary, statement.types, values)
        ):
            self._infer_types(statement)
        sql = self._filled(statement, values, binary)
        self._portals.open(name, sql, fields.numbers("h"))
        self._bound[name] = statement
        self._wire.send(b"2")

    def _describe(self, fields: Fields) -> None:
        kind, name = fields.take(1), fields.string()
        if kind == b"P":
            portal = self._portals[name]
            if name in self._bound:
                self._bound[name].described = portal.columns
        else:
            statement = self._statement(name)
            self._infer_types(statement)
            types = statement.types
            portal = self._portals.described(
                self._filled(statement, [None] * len(types), [False] * len(types))
            )
            statement.described = portal.columns
            self._wire.send(b"t", struct.pack(f"!H{len(types)}I", len(types), *types))
        self._send_columns(portal)

    def _execute(self, fields: Fields) -> None:
        name, most = fields.string(), fields.number("i")
        portal, statement = self._portals[name], self._bound.pop(name, None)
        if statement and statement.described:
            portal.hold_to(statement.described)
        self._portals.run(portal, self._wire, most if most > 0 else None)

    def _close(self, fields: Fields) -> None:
        kind, name = fields.take(1), fields.string()
        if kind == b"P":
            self._portals.close(name)
        else:
            self._deallocate(name)
        self._wire.send(b"3")

    def _infer_types(self, statement: _Statement) -> None:
        """An untyped parameter takes the type that its place asks for, or else is text."""
        if not any(oid in UNTYPED for oid in statement.types):
            return
        stand_ins = [
            f"${number}" if oid in UNTYPED else constant(None, oid, False)
            for number, oid in enumerate(statement.types, 1)
        ]
        sql = tokens.with_parameters(statement.sql, stand_ins, 4 * self._limits.message_bytes)
        found = self._portals.parameter_types(sql)
        statement.types = [
            BY_NAME.get(found.get(number, ""), TEXT).oid if oid in UNTYPED else oid
            for number, oid in enumerate(statement.types, 1)
        ]

    def _filled(self, statement: _Statement, values: list[bytes | None], binary: list[bool]) -> str:
        constants = [constant(*parameter) for parameter in zip(values, statement.types, binary)]
        return tokens.with_parameters(statement.sql, constants, 4 * self._limits.message_bytes)

    def _send_columns(self, portal: Portal) -> None:
        if portal.columns:
            self._wire.send(b"T", row_description(portal.columns, portal.binary))
        else:
            self._wire.send(b"n")

    def _statement(self, name: str) -> _Statement:
        if name not in self._statements:
            raise Refusal(State.NO_STATEMENT, f"there is no prepared statement '{name}'.")
        return self._statements[name]

    def _deallocate(self, name: str | None) -> None:
        for each in list(self._statements) if name is None else [name]:
            self._statements.pop(each, None)


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, duckdb.Error):
        message = re.split(r"\n\n|\n\tCandidate|\nAt:", str(error))[0]
        ours = message.rpartition(PREFIX)[2]
        return failed(_STATES.get(type(error), State.BAD_DATA), ours)
    if isinstance(error, UnicodeError):
        return Refusal(State.BAD_DATA, "a text is not UTF-8.")
    if isinstance(error, RecursionError):
        return Refusal(State.PAST_LIMIT, "the query is nested too deeply.")
    log.error("A client's message could not be handled.", exc_info=error)
    return Refusal(State.INTERNAL, "internal fault. The server's log has the details.")
