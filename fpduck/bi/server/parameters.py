"""A bound parameter as a SQL constant. The guard then sees its value, and fp_* calls can plan with it."""

import re
import struct
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

from fpduck.bi.server.pgtypes import BY_OID, TEXT, PgType
from fpduck.bi.server.wire import Fields, Refusal, State
from fpduck.core.sql import literal

EPOCH = datetime(2000, 1, 1)
UNTYPED = (0, 705)
_NUMBERS = {"bool": "?", "int2": "h", "int4": "i", "int8": "q", "oid": "I", "float4": "f", "float8": "d"}
SPECIAL_NUMERICS = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}
_ELEMENT = re.compile(r'\s*(?:"((?:[^"\\]|\\.)*)"\s*|([^,{}"\s][^,{}"]*))(?:,|\Z)', re.DOTALL)


def constant(value: bytes | None, oid: int, binary: bool) -> str:
    """In PostgreSQL's dialect. A text has no cast, so that it takes the type its place asks for."""
    kind = BY_OID.get(oid, TEXT)
    if value is None:
        return "NULL" if kind.category == "S" else _cast("NULL", kind)
    if binary and oid not in BY_OID and oid not in UNTYPED:
        raise Refusal(State.UNSUPPORTED, f"a parameter of type {oid} cannot be binary. Send it as text.")
    try:
        if kind.element and binary:
            return _cast(_binary_array(Fields(value), kind.element), kind)
        return _typed(_decoded(value, kind) if binary else value.decode(), kind)
    except (ValueError, ArithmeticError, struct.error) as error:
        raise Refusal(State.BAD_VALUE, f"a parameter is not a valid {kind.sql_name}.") from error


def array_elements(text: str) -> list[str | None]:
    """The elements of a flat array that is written as {a,"b c",NULL}."""
    body, at = text.strip()[1:-1].strip(), 0
    elements: list[str | None] = []
    while match := _ELEMENT.match(body, at):
        quoted, bare, at = match[1], (match[2] or "").strip(), match.end()
        elements.append(None if bare.upper() == "NULL" else bare or re.sub(r"(?s)\\(.)", r"\1", quoted))
    if at < len(body) or not text.strip().startswith("{") or not text.strip().endswith("}"):
        raise Refusal(State.BAD_VALUE, "an array must have one dimension, as in '{1,2}'.")
    return elements


def _typed(text: str, kind: PgType) -> str:
    return literal(text) if kind.category == "S" else _cast(literal(text), kind)


def _cast(sql: str, kind: PgType) -> str:
    name = (kind.element or kind).name.replace("bpchar", "text")
    return f"CAST({sql} AS {kind.sql_name if name == 'char' else name + '[]' * bool(kind.element)})"


def _binary_array(fields: Fields, element: PgType) -> str:
    dimensions, _has_nulls, _oid = (fields.number("i") for _ in range(3))
    if dimensions not in (0, 1):
        raise ValueError
    count, _lower_bound = (fields.number("i") if dimensions else 0 for _ in range(2))
    return f"ARRAY[{', '.join(constant(fields.value(), element.oid, True) for _ in range(count))}]"


def _decoded(value: bytes, kind: PgType) -> str:
    """The text form of a binary value."""
    match kind.name:
        case name if name in _NUMBERS:
            return repr(struct.unpack("!" + _NUMBERS[name], value)[0])
        case "bytea":
            return "\\x" + value.hex()
        case "uuid":
            return str(UUID(bytes=value))
        case "date":
            (days,) = struct.unpack("!i", value)
            return _infinity(days, 2**31) or str(date(2000, 1, 1) + timedelta(days))
        case "timestamp" | "timestamptz":
            (count,) = struct.unpack("!q", value)
            zone = "+00" if kind.name == "timestamptz" else ""
            return _infinity(count, 2**63) or f"{EPOCH + timedelta(microseconds=count)}{zone}"
        case "time":
            return str((EPOCH + timedelta(microseconds=struct.unpack("!q", value)[0])).time())
        case "interval":
            return "{2} months {1} days {0} microseconds".format(*struct.unpack("!qii", value))
        case "numeric":
            count, weight, sign, scale = struct.unpack_from("!HhHH", value)
            digits = "".join(f"{digit:04}" for digit in struct.unpack_from(f"!{count}H", value, 8))
            number = Decimal(f"{'-' if sign else ''}0{digits}e{4 * (weight + 1 - count)}")
            return SPECIAL_NUMERICS.get(sign) or f"{number:.{scale}f}"
    return value.decode()


def _infinity(count: int, bound: int) -> str | None:
    return {bound - 1: "infinity", -bound: "-infinity"}.get(count)
