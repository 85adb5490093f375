"""Conversions between types, both those that a query asks for and those that PostgreSQL makes unasked."""

import re
from decimal import InvalidOperation

from fpduck.bi.server.dialect.literals import DAY, in_iso_form, interval_sql, moment_sql
from fpduck.bi.server.dialect.values import (
    INTEGERS,
    MOMENTS,
    MOST_DECIMALS,
    MOST_DIGITS,
    NUMBERS,
    UNKNOWN,
    Type,
    Value,
    fill,
    number,
    text,
)
from fpduck.bi.server.parameters import array_elements
from fpduck.bi.server.pgtypes import BY_NAME
from fpduck.bi.server.text_forms import SURE_DIGITS, inexact_numeric, text_form
from fpduck.bi.server.wire import Refusal, State
from fpduck.core.sql import literal

NAMED_OIDS = ("regclass", "regtype", "regnamespace", "regproc")
TEXTS = ("text", "bpchar", "char")
_CLOCKS = ("time", "timestamp", "timestamptz")
# Seconds with more than six decimals, which DuckDB cuts off. PostgreSQL rounds them, a half to even.
_ROUNDS_UP = r"\.(\d{6}[6-9]|\d{6}5\d*[1-9]|\d{5}[13579]5)"
_FLOAT_DIGITS = {"float4": 6, "float8": SURE_DIGITS}
_BOOLEANS = {"on": "true", "off": "false"}


def converts(kind: Type, name: str) -> bool:
    """Whether PostgreSQL would convert it without being asked."""
    if name == "any" or kind.name in (name, "unknown") or (name == "anyarray" and kind.is_array):
        return True
    if name == "text":
        return kind.name in TEXTS
    # DuckDB counts in bigint where PostgreSQL counts in integer.
    if kind.name in INTEGERS and name in INTEGERS:
        return True
    return any(
        {kind.name, name} <= {*at} and at.index(kind.name) < at.index(name) for at in (NUMBERS, MOMENTS)
    )


def cast(value: Value, name: str) -> Value:
    if name in ("any", "anyarray", "other", "unknown"):
        return value
    source, target = value.type, Type.named(name)
    if value.on_cast:
        value.on_cast(name)
    if source == target or source.name == name == "numeric":
        return value
    if source == UNKNOWN and value.constant is None:
        target = Type.decimal(1, 0) if name == "numeric" else target
        return Value(f"CAST(NULL AS {target.stored})", target)
    if source.name in ("unknown", "text") and value.constant is not None and name not in NAMED_OIDS:
        return _constant(value.constant, target)
    if name in TEXTS:
        return fill("$0::VARCHAR", name, value) if source.name == "bool" else Value(_unpadded(value), target)
    if name in NAMED_OIDS and source.name in ("unknown", *TEXTS):
        return fill(f"to_{name}($0)", target, value)
    if name == "numeric":
        return _numeric(value)
    if name in INTEGERS and source.is_inexact:
        value = rounded(value, 0)
    if source.name == "numeric" and source.scale and source.digits > _FLOAT_DIGITS.get(name, MOST_DIGITS):
        value = fill("$0::VARCHAR", "text", value)  # DuckDB's own conversion can miss the nearest float
    if name == "bytea" and source.name in TEXTS:
        return fill(r"if($0 ^@ '\x', unhex($0[3:]), encode($0))", target, value)
    if name in (*MOMENTS, "time") and source.name in TEXTS:
        read = fill(f"$0::{name}", target, in_iso_form(value, name))
        return _later(read, f"regexp_matches($1, '{_ROUNDS_UP}')::INT", value) if name in _CLOCKS else read
    if (source.name, name) == ("time", "interval"):
        return fill("to_microseconds(epoch_us($0))", target, value)
    if (source.name, name) == ("interval", "time"):
        return fill("TIME '00:00' + $0", target, value)
    if name == "time" and source.name == "timestamptz":
        value = cast(value, "timestamp")
    if target.is_array and source.is_array and target.element.name == "numeric":
        return value if source.element.name in ("numeric", *INTEGERS) else fill("$0::DOUBLE[]", target, value)
    if target.is_array and source.is_array and "_text" in (name, source.name) and name[1:] not in NAMED_OIDS:
        item = cast(Value("_item", source.element), name[1:])
        return fill(f"list_transform($0, lambda _item: {item.sql})", target, value)
    keeps_digits = name in INTEGERS and source.name in INTEGERS
    return Value(f"CAST({value.sql} AS {target.stored})", target, value.constant if keeps_digits else None)


def shown(value: Value) -> Value:
    """The text that a client would be sent, which is also what concat and format write."""
    kind = value.type
    if kind.name in ("unknown", *TEXTS) and kind.stored == "VARCHAR":
        return Value(value.sql, Type.named("text"), value.constant)
    if kind.is_inexact:
        return fill(inexact_numeric("$0", kind.scale), "text", value)
    if kind.name in NAMED_OIDS:
        return fill(f"{kind.name}_name($0)", "text", value)
    if kind.name == "int2vector":
        return fill("array_to_string($0, ' ')", "text", value)
    return fill(text_form("$0", BY_NAME.get(kind.name, BY_NAME["text"])), "text", value)


def with_modifiers(value: Value, sizes: list[int]) -> Value:
    """As in varchar(3), numeric(9, 2) and timestamp(0)."""
    match value.type.name, sizes:
        case "text", [length]:
            return fill(f"left($0, {length})", "text", value)
        case "bpchar", [length]:
            return fill(f"rpad($0, {length}, ' ')", "bpchar", value)
        case "numeric", [digits, *rest]:
            value = rounded(value, scale := rest[0] if rest else 0)
            message = literal(f"a number does not fit numeric({digits}, {scale}).")
            too_large = f"abs($0) >= 1e{digits - scale} AND NOT isnan($0::DOUBLE)"
            return fill(f"if({too_large}, error({message}), $0)", value.type, value)
        case "timestamp" | "timestamptz" | "time", [decimals] if decimals < 6:
            step = 10 ** (6 - decimals)
            # A half goes away from the start of 2000, from which PostgreSQL counts.
            early = "0" if value.type.name == "time" else "(epoch($0) < 946684800)::INT"
            nearest = f"(microsecond($0) + {step // 2} - {early}) // {step} * {step}"
            return _later(value, f"coalesce({nearest} - microsecond($0), 0)")
        case "interval", [decimals] if decimals < 6:
            return _later(value, f"round(microsecond($0), {decimals - 6}) - microsecond($0)")
    return value


def _later(value: Value, microseconds: str, *operands: Value) -> Value:
    """A time that is rounded up to midnight is 24:00, the end of its day."""
    template = f"$0 + to_microseconds({microseconds})"
    if value.type.name == "time":
        template = f"if(epoch_us($0) + {microseconds} >= {DAY}, TIME '24:00', {template})"
    return fill(template, value.type, value, *operands)


def rounded(value: Value, places: int, how: str = "round") -> Value:
    """A numeric, by round, trunc, floor or ceil. Halves go away from zero."""
    places = max(-MOST_DIGITS, min(places, MOST_DIGITS))
    kind, scale = value.type, max(places, 0)
    applied = f"{how}({{}}, {places})" if places else f"{how}({{}})"
    if not kind.is_inexact:
        result = Type.decimal(kind.digits - (kind.scale or 0) + 1 + scale, min(scale, MOST_DECIMALS))
        return fill(f"CAST({applied.format('$0')} AS {result.stored})", result, value)
    if value.is_nearest and not places:
        template = applied.format("$0")
    else:
        # In decimal, and without the last digits, so that 2.9999999999999996 counts as the 3 that it is.
        digits = "$0::VARCHAR" if value.is_nearest else f"printf('%.{SURE_DIGITS}g', $0)"
        exact = applied.format(f"CAST({digits} AS DECIMAL(38, 22))")
        template = f"if(abs($0) < 1e{SURE_DIGITS}, {exact}::VARCHAR::DOUBLE, {applied.format('$0')})"
    result_value = fill(f"{template} + 0", Type.inexact(scale), value)  # adding 0 makes 0 of -0
    result_value.is_nearest = True
    return result_value


def _unpadded(value: Value) -> str:
    return f"rtrim({value.sql}, ' ')" if value.type.name == "bpchar" else shown(value).sql


def _numeric(value: Value) -> Value:
    kind = value.type
    if kind.name in INTEGERS:
        exact = Type.decimal(kind.digits, 0)
        return Value(f"CAST({value.sql} AS {exact.stored})", exact, value.constant)
    digits = _FLOAT_DIGITS.get(kind.name)  # PostgreSQL keeps no more
    result = without_noise(value, digits) if digits else fill("$0::DOUBLE", Type.inexact(), value)
    result.is_nearest = True
    return result


def without_noise(value: Value, digits: int = SURE_DIGITS) -> Value:
    return fill(f"printf('%.{digits}g', $0)::DOUBLE", Type.inexact(), value)


def _constant(written: str, target: Type) -> Value:
    name = target.name
    if target.is_array and written.lstrip().startswith("{"):
        items = [None if item is None else cast(text(item), name[1:]) for item in array_elements(written)]
        listed = f"[{', '.join(item.sql if item else 'NULL' for item in items)}]"
        if name == "_numeric" and any(items):
            return Value(listed, Type("_numeric", "DECIMAL(38,18)[]", MOST_DECIMALS))
        return Value(f"CAST({listed} AS {target.stored})", target)
    if name == "numeric":
        try:
            return cast(number(written.strip()), "numeric")
        except InvalidOperation:
            raise Refusal(State.BAD_VALUE, f"{literal(written)} is not a number.") from None
    if name in INTEGERS and not re.fullmatch(r"\s*[-+]?\d{1,19}\s*", written):  # DuckDB would round it
        raise Refusal(State.BAD_VALUE, f"{literal(written)} is not an integer.")
    if name in _CLOCKS and re.search(_ROUNDS_UP, written):
        cut = _constant(re.sub(r"(\.\d{6})\d+", r"\1", written), target)
        return _later(cut, "1")
    if name in (*MOMENTS, "time"):
        return Value(moment_sql(written, name), target)
    if name == "interval":
        return Value(interval_sql(written), target, written)
    if name == "bytea" and written.startswith("\\x"):
        return Value(f"unhex({literal(written[2:])})", target)
    if name == "bytea" and "\\" not in written:
        return Value(f"encode({literal(written)})", target)
    if name == "bool":
        written = _BOOLEANS.get(written.strip().lower(), written.strip())
    sql = literal(written)
    return Value(sql if name in TEXTS else f"CAST({sql} AS {target.stored})", target, written)
