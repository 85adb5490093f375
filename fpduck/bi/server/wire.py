"""Messages of the PostgreSQL frontend/backend protocol, version 3.0: framing, fields and errors."""

import socket
import struct
from enum import StrEnum
from typing import Any

from fpduck.core.errors import Error

FLUSH_BYTES = 1 << 16


class State(StrEnum):
    """SQLSTATE codes, from which drivers choose their exception."""

    PROTOCOL = "08P01"
    UNSUPPORTED = "0A000"
    BAD_DATA = "22000"
    DIVISION_BY_ZERO = "22012"
    BAD_VALUE = "22023"
    READ_ONLY = "25006"
    NO_STATEMENT = "26000"
    NOT_AUTHORIZED = "28000"
    BAD_PASSWORD = "28P01"
    NO_PORTAL = "34000"
    BAD_QUERY = "42000"
    FORBIDDEN = "42501"
    SYNTAX = "42601"
    NO_OBJECT = "42704"
    NO_FUNCTION = "42883"
    NO_TABLE = "42P01"
    NO_MEMORY = "53200"
    TOO_MANY_CLIENTS = "53300"
    PAST_LIMIT = "54000"
    CANCELED = "57014"
    INTERNAL = "XX000"


class Refusal(Error):
    """An error to send to the client. A fatal one ends its connection."""

    def __init__(self, state: State, message: str, *, fatal: bool = False, routine: str = "") -> None:
        super().__init__(message)
        self.state, self.fatal, self.routine = state, fatal, routine


class Disconnected(Exception):
    """The client has gone, or has stopped reading."""


def failed(state: State, message: str) -> Refusal:
    """An error of DuckDB's. Its advice on dividing by zero names a setting that clients cannot change."""
    if "Division by zero" in message:
        return Refusal(
            State.DIVISION_BY_ZERO, "division by zero. Divide by nullif(x, 0) to get NULL instead."
        )
    return Refusal(state, message)


def malformed(what: str) -> Refusal:
    return Refusal(State.PROTOCOL, f"malformed message: {what}.", fatal=True)


def strings(*values: str) -> bytes:
    return b"".join(value.replace("\0", "").encode(errors="replace") + b"\0" for value in values)


class Fields:
    """Reads the body of one message from left to right."""

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._body) - self._at:
            raise malformed("a field runs past its end")
        self._at += size
        return self._body[self._at - size : self._at]

    def number(self, code: str) -> Any:
        return struct.unpack("!" + code, self.take(struct.calcsize("!" + code)))[0]

    def numbers(self, code: str) -> list[int]:
        return [self.number(code) for _ in range(self.number("H"))]

    def value(self) -> bytes | None:
        size = self.number("i")
        return None if size == -1 else self.take(size)

    def string(self) -> str:
        end = self._body.find(b"\0", self._at)
        if end < 0:
            raise malformed("a text has no end")
        return self.take(end + 1 - self._at)[:-1].decode()

    def rest(self) -> bytes:
        return self.take(len(self._body) - self._at)


class Wire:
    """One client's socket. It never reads ahead, so nothing sent before TLS can pass for encrypted."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._unsent = bytearray()

    def receive(self, most: int) -> tuple[bytes, Fields]:
        return self._read(1), self.receive_body(most)

    def receive_body(self, most: int) -> Fields:
        size = int.from_bytes(self._read(4)) - 4
        if size < 0:
            raise malformed("its length is too small")
        if size > most:
            message = f"a message of {size:,} bytes is past the limit of {most:,}. Send a shorter one."
            raise Refusal(State.PAST_LIMIT, message, fatal=True)
        return Fields(self._read(size))

    def send(self, kind: bytes, body: bytes = b"") -> None:
        self.write(kind + struct.pack("!i", len(body) + 4) + body)

    def send_error(self, refusal: Refusal) -> None:
        severity = "FATAL" if refusal.fatal else "ERROR"
        fields = {"S": severity, "V": severity, "C": refusal.state, "M": str(refusal), "R": refusal.routine}
        self.send(b"E", strings(*(code + text for code, text in fields.items() if text), ""))

    def write(self, data: bytes | memoryview) -> None:
        self._unsent += data
        if len(self._unsent) >= FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        try:
            self.socket.sendall(self._unsent)
        except OSError as error:
            raise Disconnected from error
        self._unsent.clear()

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            try:
                piece = self.socket.recv(min(size - len(data), FLUSH_BYTES))
            except OSError as error:
                raise Disconnected from error
            if not piece:
                raise Disconnected
            data += piece
        return bytes(data)
