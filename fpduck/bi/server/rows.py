"""SQL that turns each row of a query into its DataRow message, so that Python never touches a value.

A number cast to BIT and then to BLOB is its bytes in network order.
"""

from collections.abc import Sequence

from fpduck.bi.server.parameters import SPECIAL_NUMERICS
from fpduck.bi.server.pgtypes import Column, PgType
from fpduck.bi.server.text_forms import clock_microseconds, text_form

# PostgreSQL counts from 2000-01-01.
EPOCH_MICROSECONDS = 10_957 * 86_400_000_000


def data_rows(query: str, columns: Sequence[Column], binary: Sequence[bool], kind: str = "D") -> str:
    blobs = [
        (_binary if packed else _utf8)(value, column.type)
        for value, column, packed in zip(values(columns), columns, binary)
    ]
    fields = [_bytes(str(len(columns)), "int2"), *(_sized(f"v{at}") for at in range(len(columns)))]
    return messages(kind, _joined(fields), blobs, query)


def values(columns: Sequence[Column]) -> list[str]:
    return [column.written.replace("$value", f"c{at}") for at, column in enumerate(columns)]


def messages(kind: str, body: str, fields: Sequence[str], query: str) -> str:
    """`fields` are made from the query's columns c0, c1…, and `body` from those, as v0, v1…."""
    return f"""
        SELECT '{kind}'::BLOB || {_bytes("octet_length(body) + 4", "int4")} || body
        FROM (SELECT {body} AS body
              FROM (SELECT {", ".join(f"{field} AS v{at}" for at, field in enumerate(fields))}
                    FROM (\n{query}\n) result({", ".join(f"c{at}" for at in range(len(fields)))})))"""


def _utf8(value: str, kind: PgType) -> str:
    return f"encode({text_form(value, kind)})"


def _binary(value: str, kind: PgType) -> str:
    if kind.element:
        return _binary_array(value, kind.element)
    match kind.name:
        case "int2" | "int4" | "int8" | "float4" | "float8":
            return _bytes(value, kind.name)
        case "oid":
            return _bytes(value, "UINTEGER")
        case "bool":
            return _bytes(value, "TINYINT")
        case "bytea" | "uuid":
            return f"{value}::BLOB"
        case "date":
            return _moment(value, f"{value} - DATE '2000-01-01'", "int4", 2**31)
        case "timestamp" | "timestamptz":
            return _moment(value, f"epoch_us({value}::{kind.name}) - {EPOCH_MICROSECONDS}", "int8", 2**63)
        case "time":
            return _bytes(f"epoch_us({value}::TIME)", "int8")
        case "interval":
            months, days = f"year({value}) * 12 + month({value})", f"day({value})"
            clock = clock_microseconds(value)
            return _joined([_bytes(clock, "int8"), _bytes(days, "int4"), _bytes(months, "int4")])
        case "numeric":
            return _binary_numeric(value)
    return _utf8(value, kind)


def _moment(value: str, count: str, integer: str, bound: int) -> str:
    infinite = f"if({value} > '2000-01-01', {bound - 1}, {-bound})"
    return _bytes(f"if(isinf({value}), {infinite}, {count})", integer)


def _binary_numeric(value: str) -> str:
    """Digit count, weight, sign and scale, then the digits in base 10,000, with no zeros at either end."""
    whole, fraction = (f"split_part(ltrim({value}::VARCHAR, '-'), '.', {part})" for part in (1, 2))
    padded = f"repeat('0', 3 - (len({whole}) + 3) % 4) || {whole} || {fraction} || '000'"
    digits = f"list_transform(regexp_extract_all({padded}, '....'), lambda digit: digit::int2)"
    used = "list_filter(generate_series(1, len(digits)), lambda place: digits[place] > 0)"
    parts = [
        "coalesce(used[-1] - used[1] + 1, 0)",
        f"coalesce((len({whole}) + 3) // 4 - used[1], 0)",
        f"if({value}::VARCHAR ^@ '-', 16384, 0)",
        f"len({fraction})",
    ]
    words = f"list_concat([{', '.join(parts)}], digits[used[1]:used[-1]])"
    packed = _concatenated(words, "word", _bytes("word", "int2"))
    named = (
        f"list_transform([{digits}], lambda digits: list_transform([{used}], lambda used: {packed})[1])[1]"
    )
    special = " ".join(
        f"WHEN '{text}' THEN unhex('00000000{sign:X}0000')" for sign, text in SPECIAL_NUMERICS.items()
    )
    return f"if({value} IS NULL, NULL, CASE {value}::VARCHAR {special} ELSE {named} END)"


def _binary_array(value: str, element: PgType) -> str:
    header = [f"len({value}) > 0", f"list_count({value}) < len({value})", str(element.oid)]
    bounds = f"if(len({value}) > 0, {_bytes(f'len({value})', 'int4')} || {_bytes('1', 'int4')}, ''::BLOB)"
    elements = _concatenated(value, "element", _sized(_binary("element", element)))
    return _joined([*(_bytes(field, "int4") for field in header), bounds, elements])


def _bytes(value: str, kind: str) -> str:
    return f"({value})::{kind}::BIT::BLOB"


def _sized(blob: str) -> str:
    return rf"coalesce({_bytes(f'octet_length({blob})', 'int4')} || {blob}, '\xFF\xFF\xFF\xFF'::BLOB)"


def _concatenated(items: str, item: str, blob: str) -> str:
    return f"unhex(concat(array_to_string(list_transform({items}, lambda {item}: hex({blob})), '')))"


def _joined(blobs: Sequence[str]) -> str:
    """A balanced tree, since expressions nest at most 1,000 deep and a table can be wider."""
    half = len(blobs) // 2
    return f"({_joined(blobs[:half])} || {_joined(blobs[half:])})" if half else blobs[0]
