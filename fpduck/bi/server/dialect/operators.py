"""Arithmetic, comparison and concatenation, by the types of their operands."""

from collections.abc import Sequence

from fpduck.bi.server.dialect.casts import NAMED_OIDS, cast, without_noise
from fpduck.bi.server.dialect.overloads import overload
from fpduck.bi.server.dialect.times import shifted
from fpduck.bi.server.dialect.values import (
    INTEGERS,
    MOMENTS,
    MOST_DECIMALS,
    NUMBERS,
    OTHER,
    UNKNOWN,
    Type,
    Value,
    common_type,
    fill,
)
from fpduck.bi.server.text_forms import SURE_DIGITS


def arithmetic(sign: str, left: Value, right: Value) -> Value | None:
    names = {left.type.name, right.type.name} - {"unknown"}
    if not names or not names <= {*NUMBERS}:
        if sign == "/" and "other" in names:
            return fill("$0 // $1", OTHER, left, right)
        if sign == "-" and names <= {*MOMENTS}:
            left, right = unified([left, right])
        if sign == "+" and right.type.name == "timestamptz":
            left, right = right, left
        if sign in "+-" and left.type.name == "timestamptz" and right.type.name in ("interval", "unknown"):
            return shifted(sign, left, right)
        return overload(sign, [left, right])
    left, right = unified([left, right])
    name = max(names, key=NUMBERS.index)
    if name == "float4" and len(names) > 1:
        name = "float8"
    if sign == "^":
        kind = Type.inexact() if name == "numeric" else Type.named("float8")
        return fill("pow($0, $1)", kind, cast(left, "float8"), cast(right, "float8"))
    left, right = cast(left, name), cast(right, name)
    if name == "numeric":
        return _quotient(left, right) if sign == "/" else _numeric(sign, left, right)
    # DuckDB's // truncates only integers, and refuses to divide by zero, as PostgreSQL's / does.
    return fill(f"$0 {'//' if sign == '/' else sign} $1", name, left, right)


def _numeric(sign: str, left: Value, right: Value) -> Value:
    a, b = left.type, right.type
    scale = None
    if a.scale is not None and b.scale is not None:
        scale = a.scale + b.scale if sign == "*" else max(a.scale, b.scale)
    if scale is None or scale > MOST_DECIMALS or a.is_inexact or b.is_inexact:
        kind = Type.inexact(scale if scale is not None and scale <= MOST_DECIMALS else None)
        if sign == "%":  # in decimal, since 0.3 % 0.1 is nearly 0.1 in binary
            exact = (
                f"printf('%.{SURE_DIGITS}g', ${at}::DOUBLE)::DECIMAL(38, {MOST_DECIMALS})" for at in (0, 1)
            )
            return fill(f"({' % '.join(exact)})::VARCHAR::DOUBLE", kind, left, right)
        return fill(f"$0 {sign} $1", kind, cast(left, "float8"), cast(right, "float8"))
    whole_a, whole_b = a.digits - (a.scale or 0), b.digits - (b.scale or 0)
    result = Type.decimal((whole_a + whole_b if sign == "*" else max(whole_a, whole_b) + 1) + scale, scale)
    # Widened first: DuckDB would rather overflow than go past 18 digits.
    wide_a, wide_b = (Type.decimal(result.digits, kind.scale or 0).stored for kind in (a, b))
    return fill(f"CAST($0::{wide_a} {sign} $1::{wide_b} AS {result.stored})", result, left, right)


def _quotient(left: Value, right: Value) -> Value:
    """Decimals are made whole first, so that 0.3 / 0.1 is 3 and falls in the right bin."""
    scale = max(left.type.scale or 0, right.type.scale or 0)
    if left.type.is_inexact or right.type.is_inexact or scale > MOST_DECIMALS:
        return fill("$0 // $1", Type.inexact(), cast(left, "float8"), cast(right, "float8"))
    quotient = fill("$0 // $1", Type.inexact(), _made_whole(left, scale), _made_whole(right, scale))
    quotient.is_nearest = True
    return quotient


def _made_whole(value: Value, scale: int) -> Value:
    """Times 10 ^ scale, as a DOUBLE. Arithmetic in 38 digits is much slower, so it comes last."""
    if not value.type.scale:
        template = f"$0::DOUBLE * 1e{scale}"
    elif value.type.digits - value.type.scale + scale <= SURE_DIGITS:
        template = f"round($0::DOUBLE * 1e{scale})"
    else:
        template = f"($0::DECIMAL(38, {scale}) * {10**scale})::HUGEINT::DOUBLE"
    return fill(template, "float8", value)


def unified(values: Sequence[Value]) -> list[Value]:
    """Quoted constants and parameters take the type of the others."""
    kind = common_type([value.type for value in values])
    # Enums, structs and the like are shown as text or json, and DuckDB reads their constants.
    if kind is None or kind.name in ("text", "json", "other", *NAMED_OIDS):
        return list(values)
    return [cast(value, kind.name) if value.type == UNKNOWN else value for value in values]


def widened(values: Sequence[Value]) -> list[Value]:
    """All of one type, where DuckDB would take the first one's."""
    values = unified(values)
    kind = common_type([value.type for value in values])
    if kind is None or kind.name not in ("numeric", "float8"):
        return values
    return [value if value.type == kind else fill(f"$0::{kind.stored}", kind, value) for value in values]


def comparable(values: Sequence[Value]) -> list[Value]:
    values = unified(values)
    names = {value.type.name for value in values}
    if "float4" in names and names & {"numeric", *INTEGERS}:
        return [cast(value, "float8") for value in values]
    if names <= {"numeric", *INTEGERS} and any(v.type.is_inexact and not v.is_nearest for v in values):
        return [without_noise(value) if value.type.is_inexact else value for value in values]
    if "bpchar" in names:
        return [cast(value, "text") for value in values]
    return values


def row_comparison(sign: str, left: Sequence[Value], right: Sequence[Value]) -> Value:
    """Field by field, so that a NULL makes the answer unknown. In DuckDB's rows it is a value like any."""
    a, b = comparable([left[0], right[0]])
    if len(left) == 1:
        return fill(f"$0 {sign} $1", "bool", a, b)
    others = row_comparison(sign, left[1:], right[1:])
    template = {"=": "$0 = $1 AND $2", "<>": "$0 <> $1 OR $2"}.get(
        sign, f"$0 {sign[0]} $1 OR ($0 = $1 AND $2)"
    )
    return fill(template, "bool", a, b, others)


def concatenation(left: Value, right: Value) -> Value | None:
    names = {left.type.name, right.type.name}
    if left.type.is_array or right.type.is_array:
        kind = left.type if left.type.is_array else right.type
        lists = [
            cast(side, kind.name) if side.type == UNKNOWN and side.constant else side
            for side in (left, right)
        ]
        first, second = (f"${at}" if side.type.is_array else f"[${at}]" for at, side in enumerate(lists))
        return fill(f"list_concat({first}, {second})", kind, *lists)
    if names & {"bytea", "other"}:
        return None
    return fill("$0 || $1", "text", cast(left, "text"), cast(right, "text"))
