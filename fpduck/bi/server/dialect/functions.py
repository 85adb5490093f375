"""Calls of functions. Those that need only their arguments' types are in sql/postgres_functions.sql."""

import inspect
import re
from collections.abc import Callable
from functools import partial

from fpduck.bi.server.dialect import patterns, times, to_char
from fpduck.bi.server.dialect.casts import cast, rounded, shown
from fpduck.bi.server.dialect.number_formats import to_number
from fpduck.bi.server.dialect.operators import arithmetic, row_comparison, unified
from fpduck.bi.server.dialect.overloads import overload
from fpduck.bi.server.dialect.values import (
    INTEGERS,
    MOMENTS,
    NUMBERS,
    Type,
    Value,
    common_type,
    fill,
    number,
    slots,
    text,
)
from fpduck.bi.server.pgtypes import BY_NAME
from fpduck.bi.server.wire import Refusal, State

SYNONYMS = {
    **{"ceiling": "ceil", "substr": "substring", "char_length": "length", "character_length": "length"},
    **{"pow": "power", "every": "bool_and", "json_object_agg": "json_group_object"},
    **{
        f"{kind}_build_{shape}": f"json_{shape}"
        for kind in ("json", "jsonb")
        for shape in ("object", "array")
    },
    **{
        f"jsonb_{name}": f"json_{name}"
        for name in ("agg", "array_elements", "array_elements_text", "array_length", "typeof")
    },
    **dict.fromkeys(["to_jsonb", "row_to_json", "array_to_json"], "to_json"),
    "jsonb_object_agg": "json_group_object",
}
_SPECIFIER = re.compile(r"%(?:(\d+)\$)?(-?)(\d*)(.?)|[^%]+", re.DOTALL)


def call(name: str, arguments: list[Value]) -> Value | None:
    """None where DuckDB's function of that name is to be called as it is."""
    if function := _FUNCTIONS.get(name):
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            function = None
    return (function(*arguments) if function else None) or overload(name, arguments)


def series_bounds(start: Value, stop: Value, step: Value | None = None) -> list[Value]:
    """The arguments of generate_series, all of one type."""
    bounds = unified([start, stop])
    name = (common_type([bound.type for bound in bounds]) or start.type).name
    if name in (*MOMENTS, "text") and step:
        name = "timestamp" if name == "timestamp" else "timestamptz"
        return [*(cast(bound, name) for bound in bounds), cast(step, "interval")]
    values = unified([*bounds, step or number("1")])
    return [cast(value, "int4") for value in values] if name == "text" else values


def _generate_series(start: Value, stop: Value, step: Value | None = None) -> Value:
    start, stop, step = bounds = series_bounds(start, stop, step)
    if all(bound.type.name != "numeric" for bound in bounds):
        return fill(f"unnest(generate_series($0, $1, $2))::{start.type.stored}", start.type, *bounds)
    steps = cast(
        rounded(_computed("/", _computed("-", stop, start), cast(step, "numeric")), 0, "floor"), "int8"
    )
    return _computed("+", start, _computed("*", step, fill("unnest(generate_series(0, $0))", "int8", steps)))


def _computed(sign: str, left: Value, right: Value) -> Value:
    if result := arithmetic(sign, left, right):
        return result
    raise Refusal(State.NO_FUNCTION, f"there is no operator {left.type.name} {sign} {right.type.name}.")


def _rounding(how: str, value: Value, places: Value | None = None) -> Value | None:
    if value.type.name not in (("numeric", "unknown", *INTEGERS) if places else ("numeric",)):
        return None
    value, places = cast(value, "numeric"), cast(places or number("0"), "int4")
    if places.constant is not None:
        return rounded(value, int(places.constant), how)
    unit = fill("pow(10, $0)", Type.inexact(), places)
    return _computed("/", rounded(_computed("*", value, unit), 0, how), unit)


def _real_valued(name: str, value: Value) -> Value | None:
    if value.type.name not in (*NUMBERS, "unknown"):
        return None
    kind = Type.inexact() if value.type.name == "numeric" else Type.named("float8")
    checked = "if($0 < 0, error('a negative number has no square root or logarithm.'), {}($0))"
    template = f"{name}($0)" if name == "exp" else checked.format(name)
    return fill(template, kind, cast(value, "float8"))


def _sign(value: Value) -> Value | None:
    return (
        fill("sign($0)::DECIMAL(1, 0)", Type.decimal(1, 0), value) if value.type.name == "numeric" else None
    )


def _div(left: Value, right: Value) -> Value:
    return rounded(_computed("/", cast(left, "numeric"), cast(right, "numeric")), 0, "trunc")


def _width_bucket(value: Value, low: Value, high: Value, count: Value) -> Value | None:
    """Decimals are made whole, so that one on the edge of a bucket falls in the right one."""
    kind = common_type([value.type, low.type, high.type])
    if not kind or not kind.scale or kind.is_inexact:
        return None
    whole = [
        _computed("*", cast(each, "numeric"), number(str(10**kind.scale))) for each in (value, low, high)
    ]
    return overload("width_bucket", [*whole, count])


def _substring(subject: Value, second: Value) -> Value | None:
    is_pattern = second.type.name in ("text", "unknown") and not second.on_cast
    return patterns.substring(subject, second) if is_pattern else None


def _nullif(value: Value, other: Value) -> Value | None:
    if value.type.name != "float4":
        return None
    return fill("if($1, NULL, $0)", value.type, value, row_comparison("=", [value], [other]))


def _concat(*parts: Value) -> Value | None:
    return fill(f"concat({slots(len(parts))})", "text", *map(shown, parts))


def _concat_ws(separator: Value, *parts: Value) -> Value:
    return fill(f"concat_ws({slots(len(parts) + 1)})", "text", *map(shown, (separator, *parts)))


def _count_nulls(test: str, *values: Value) -> Value:
    return fill(" + ".join(f"(${at} {test})::INT" for at in range(len(values))), "int4", *values)


def _quote_nullable(value: Value) -> Value:
    return fill("coalesce($0, 'NULL')", "text", _quoted("quote_literal", shown(value)))


def _quoted(how: str, value: Value) -> Value:
    return overload(how, [cast(value, "text")]) or value


def _format(form: Value, *arguments: Value) -> Value | None:
    written = patterns.constant(form, "the first argument of format")
    if arguments and "{" in written and not re.search(r"%[-\d$]*[sIL]", written):
        return None  # DuckDB's own
    pieces, position = [text("")], 0
    for found in _SPECIFIER.finditer(written):
        place, left_aligned, width, letter = found.groups()
        if letter is None or found[0] == "%%":
            pieces.append(text("%" if letter else found[0]))
            continue
        position = int(place) if place else position + 1
        if letter not in ("s", "I", "L") or not 1 <= position <= len(arguments):
            raise Refusal(State.BAD_VALUE, "format takes %s, %I, %L and %%, with an argument for each.")
        piece = shown(arguments[position - 1])
        piece = _quote_nullable(piece) if letter == "L" else piece
        piece = _quoted("quote_ident", piece) if letter == "I" else piece
        if width:
            padded = (
                f"{'rpad' if left_aligned else 'lpad'}(concat($0), greatest(length($0), {width})::INT, ' ')"
            )
            piece = fill(padded, "text", piece)
        pieces.append(piece)
    return _concat(*pieces)


def _cast_by_call(name: str, value: Value) -> Value:
    return cast(value, name)


def _to_hex(value: Value) -> Value | None:
    mask = {"int4": " & 4294967295", "int8": ""}.get(value.type.name)
    return None if mask is None else fill(f"lower(to_hex($0{mask}))", "text", value)


def _pg_typeof(value: Value) -> Value:
    name = value.type.name
    return text(BY_NAME[name].sql_name if name in BY_NAME else name)


_FUNCTIONS: dict[str, Callable[..., Value | None]] = {
    **{how: partial(_rounding, how) for how in ("round", "trunc", "floor", "ceil")},
    **{name: partial(_real_valued, name) for name in ("sqrt", "exp", "ln", "log", "log10")},
    **{name: partial(_cast_by_call, name) for name in ("date", "text", "float4", "float8", *INTEGERS)},
    **{name: partial(times.current, name) for name in ("localtime", "localtimestamp")},
    "to_hex": _to_hex,
    "make_timestamptz": times.make_timestamptz,
    "mod": partial(arithmetic, "%"),
    "power": partial(arithmetic, "^"),
    "nullif": _nullif,
    "sign": _sign,
    "div": _div,
    "width_bucket": _width_bucket,
    "generate_series": _generate_series,
    "substring": _substring,
    "num_nulls": partial(_count_nulls, "IS NULL"),
    "num_nonnulls": partial(_count_nulls, "IS NOT NULL"),
    "concat": _concat,
    "concat_ws": _concat_ws,
    "format": _format,
    "quote_literal": partial(_quoted, "quote_literal"),
    "quote_nullable": _quote_nullable,
    "pg_typeof": _pg_typeof,
    "regexp_like": patterns.matches,
    "regexp_match": patterns.regexp_match,
    "regexp_matches": patterns.regexp_matches,
    "regexp_replace": patterns.regexp_replace,
    "regexp_count": patterns.regexp_count,
    "regexp_substr": patterns.regexp_substr,
    "regexp_split_to_array": patterns.regexp_split_to_array,
    "regexp_split_to_table": patterns.regexp_split_to_table,
    "extract": times.extract,
    "date_part": times.date_part,
    "date_trunc": times.date_trunc,
    "date_bin": times.date_bin,
    "age": times.age,
    "timezone": times.timezone,
    "to_char": to_char.to_char,
    "to_date": to_char.to_date,
    "to_timestamp": to_char.to_timestamp,
    "to_number": to_number,
}
