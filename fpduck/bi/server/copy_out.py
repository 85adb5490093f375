"""COPY … TO STDOUT: a query's rows as text, CSV or binary. The query is guarded as any is."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from fpduck.bi.server import rows
from fpduck.bi.server.pgtypes import TEXT, Column
from fpduck.bi.server.text_forms import text_form
from fpduck.bi.server.wire import Refusal, State, Wire
from fpduck.core.sql import literal

_SIGNATURE = b"PGCOPY\n\xff\r\n\0" + bytes(8)  # then no flags, and no extension
_OPTION = re.compile(
    r"""(?isx) [\s,()]+ | with\b | (?:format\s+)?['"]?(?P<format>text|csv|binary)\b['"]?
    | header\b(?:\s+'?(?P<header>true|false|on|off|1|0)\b'?)? | encoding\s+'utf-?8'
    | (?P<name>delimiter|null|quote|escape)\s+(?:as\s+)?(?P<escaped>e?)'(?P<text>(?:[^']|'')*)'"""
)
_ESCAPES = {"\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t", "\v": "v"}


@dataclass(frozen=True)
class CopyFormat:
    format: str
    header: bool
    delimiter: str
    null: str
    quote: str
    escape: str

    @staticmethod
    def read(options: str) -> "CopyFormat":
        form, header, marks, at = "text", False, {}, 0
        while found := _OPTION.match(options, at):
            form, at = (found["format"] or form).lower(), found.end()
            if found[0].lower().startswith("header"):
                header = (found["header"] or "on").lower() in ("true", "on", "1")
            if found["name"]:
                mark = found["text"].replace("''", "'")
                marks[found["name"].lower()] = mark.replace("\\t", "\t") if found["escaped"] else mark
        if at < len(options) or any(len(mark) != 1 for name, mark in marks.items() if name != "null"):
            raise Refusal(
                State.UNSUPPORTED,
                "COPY takes FORMAT, HEADER, NULL, and one character for DELIMITER, QUOTE or ESCAPE.",
            )
        usual = {"delimiter": ",", "null": ""} if form == "csv" else {"delimiter": "\t", "null": "\\N"}
        return CopyFormat(form, header, **usual | {"quote": '"', "escape": marks.get("quote", '"')} | marks)

    @property
    def is_binary(self) -> bool:
        return self.format == "binary"

    def messages(self, query: str, columns: Sequence[Column], binary: Sequence[bool]) -> str:
        """SQL that gives a CopyData message for each row."""
        if self.is_binary:
            return rows.data_rows(query, columns, binary, kind="d")
        texts = [text_form(value, column.type) for value, column in zip(rows.values(columns), columns)]
        fields = [f"coalesce({self._field(f'v{at}')}, {literal(self.null)})" for at in range(len(columns))]
        line = f"encode(concat_ws({literal(self.delimiter)}, {', '.join(fields)}) || chr(10))"
        return rows.messages("d", line, texts, query)

    def heading(self, columns: Sequence[Column]) -> str:
        """SQL that gives the message with the columns' names."""
        names = ", ".join(literal(column.name) for column in columns)
        return self.messages(f"SELECT {names}", [Column("", TEXT)] * len(columns), [])

    def _field(self, text: str) -> str:
        if self.format == "text":
            for character, letter in (
                _ESCAPES | {self.delimiter: _ESCAPES.get(self.delimiter, self.delimiter)}
            ).items():
                text = f"replace({text}, {literal(character)}, {literal(chr(92) + letter)})"
            return text
        special = literal(f"[{re.escape(self.delimiter + self.quote)}\\r\\n]")
        escaped = text
        for character in dict.fromkeys([self.escape, self.quote]):
            escaped = f"replace({escaped}, {literal(character)}, {literal(self.escape + character)})"
        quoted = f"{literal(self.quote)} || {escaped} || {literal(self.quote)}"
        is_ambiguous = rf"{text} IN ({literal(self.null)}, '\.') OR regexp_matches({text}, {special})"
        return f"if({is_ambiguous}, {quoted}, {text})"


class CopyStream:
    """The messages around the rows. Drivers expect the binary signature in the first row's message."""

    def __init__(self, wire: Wire, form: CopyFormat, width: int) -> None:
        self._wire, self._is_binary = wire, form.is_binary
        self._signature = _SIGNATURE if form.is_binary else b""
        wire.send(b"H", struct.pack(f"!bH{width}h", form.is_binary, width, *[form.is_binary] * width))

    def write(self, messages: bytes | memoryview) -> None:
        if self._signature and len(messages):
            end = 1 + int.from_bytes(messages[1:5])
            self._wire.send(b"d", self._signature + bytes(messages[5:end]))
            self._signature, messages = b"", messages[end:]
        self._wire.write(messages)

    def finish(self) -> None:
        if self._is_binary:
            self._wire.send(b"d", self._signature + struct.pack("!h", -1))
        self._wire.send(b"c")
