"""The functions of dates and times whose meaning depends on a named field or zone."""

import re

from fpduck.bi.server.dialect.casts import cast, with_modifiers
from fpduck.bi.server.dialect.overloads import overload
from fpduck.bi.server.dialect.patterns import constant
from fpduck.bi.server.dialect.values import MOMENTS, UNKNOWN, Type, Value, fill, text
from fpduck.bi.server.zones import duckdb_zone, duckdb_zone_sql

# Counted in microseconds, and shown with so many decimals.
_FRACTIONAL = {"s|secs?|seconds?": 6, "ms|msecs?|milliseconds?": 3}
_CLOCK_UNIT = re.compile(r"(?i)h|hours?|m|mins?|minutes?|s|(milli|micro)?sec(ond)?s?")
# Of an infinite time these are infinite, and the other fields are NULL.
_UNBOUNDED = re.compile(r"(?i)epoch|julian|y|yrs?|(iso)?years?|decades?|centur(y|ies)|millenni(um|a)")
_INTERVAL_PARTS = {"years": "1 year", "months": "1 month", "weeks": "7 days", "days": "1 day"}
_INTERVAL_PARTS |= {"hours": "1 hour", "mins": "1 minute", "secs": "1 second"}
CURRENT = {
    "current_date": "date",
    "current_timestamp": "timestamptz",
    "localtime": "time",
    "localtimestamp": "timestamp",
}
INTERVAL_PARAMETERS = tuple(_INTERVAL_PARTS)


def current(keyword: str, decimals: Value | None = None) -> Value:
    """As a call, since DuckDB would take the keyword for the column that is named after it."""
    if keyword == "current_time":
        return Value("get_current_time()", Type("text", "TIMETZ"))
    now = cast(Value("now()", Type.named("timestamptz")), CURRENT[keyword])
    return with_modifiers(now, [int(constant(cast(decimals, "int4"), "a precision"))]) if decimals else now


def extract(field: Value, moment: Value) -> Value:
    """Its type is a DECIMAL, which cannot be infinite."""
    part = _field(field, moment)
    refusal = "error('extract cannot give infinity. Use date_part, or keep the rows where isfinite(…).')"
    return _unless_infinite(field, moment, part, refusal)


def date_part(field: Value, moment: Value) -> Value:
    moment = cast(moment, "timestamptz") if moment.type == UNKNOWN else moment
    return _unless_infinite(field, moment, cast(_field(field, moment), "float8"), "$0::VARCHAR::DOUBLE")


def _unless_infinite(field: Value, moment: Value, part: Value, instead: str) -> Value:
    if moment.type.name not in MOMENTS or not _UNBOUNDED.fullmatch(field.constant or ""):
        return part
    return fill(f"if(isinf($0), {instead}, $1)", part.type, moment, part)


def _field(field: Value, moment: Value) -> Value:
    name = (field.constant or "").lower()
    if name == "epoch" and moment.type.name == "interval":
        return fill("epoch($0)::DECIMAL(24, 6)", Type.decimal(24, 6), moment)
    if name == "epoch" and moment.type.name != "date":
        return fill("(epoch_us($0)::DECIMAL(19, 0) * 0.000001)::DECIMAL(19, 6)", Type.decimal(19, 6), moment)
    for spellings, scale in _FRACTIONAL.items():
        if re.fullmatch(spellings, name):
            kind = Type.decimal(8, scale)
            return fill(f"(microsecond($0)::INT * {10**-scale:.{scale}f})::{kind.stored}", kind, moment)
    if field.constant is None:
        second = "$0 SIMILAR TO '(?i)s|secs?|seconds?'"
        template = f"if({second}, microsecond($1) / 1e6, date_part($0, $1))"
        return fill(template, Type.inexact(), cast(field, "text"), moment)
    if name == "julian" and moment.type.name != "date":
        return fill("julian($0)", Type.inexact(), moment)
    kind = Type.decimal(15, 0)
    return fill(f"date_part($0, $1)::{kind.stored}", kind, text(name), moment)


def date_trunc(field: Value, moment: Value, zone: Value | None = None) -> Value:
    if zone:
        return timezone(zone, date_trunc(field, timezone(zone, cast(moment, "timestamptz"))))
    if moment.type.name in ("date", "unknown"):
        moment = cast(moment, "timestamptz")
    years = {"century": 100, "millennium": 1000}.get((field.constant or "").lower())
    if years and moment.type.name in MOMENTS:  # they begin with their year 1
        first = f"make_date((year($0) - 1) // {years} * {years} + 1, 1, 1)"
        return fill(f"{first}::{moment.type.name}", moment.type.name, moment)
    if moment.type.name == "timestamptz" and _CLOCK_UNIT.fullmatch(field.constant or ""):
        # By subtraction, so that the hour that comes twice in autumn stays two hours.
        return fill(
            "$1 - ($1::TIMESTAMP - date_trunc($0, $1::TIMESTAMP))",
            moment.type,
            text(field.constant or ""),
            moment,
        )
    return fill("date_trunc($0, $1)", moment.type.name, cast(field, "text"), moment)


def shifted(sign: str, moment: Value, span: Value) -> Value:
    """A timestamptz, by months, then days, then the clock. A day's hour that comes twice is the later one."""
    months, days = "date_trunc('month', $1)", "to_days(day($1)::INT)"
    moved = f"($0 {sign} {months} {sign} {days})::TIMESTAMP::TIMESTAMPTZ"
    same_day = f"{months} = INTERVAL 0 DAY AND day($1) = 0"
    template = f"if({same_day}, $0, {moved}) {sign} ($1 - date_trunc('day', $1))"
    return fill(template, "timestamptz", moment, cast(span, "interval"))


def date_bin(stride: Value, moment: Value, origin: Value) -> Value | None:
    """Dates alone are taken for timestamptz."""
    if "timestamp" not in (moment.type.name, origin.type.name):
        moment = cast(moment, "timestamptz")
    return overload("date_bin", [stride, moment, origin])


def age(moment: Value) -> Value | None:
    today = Value("current_date", Type.named("date"))
    return overload("age", [today, moment]) if moment.type.name == "timestamp" else None


def timezone(zone: Value, moment: Value) -> Value:
    """AT TIME ZONE."""
    if moment.type.name != "timestamp":
        moment = cast(moment, "timestamptz")
    to_local = moment.type.name == "timestamptz"
    result = "timestamp" if to_local else "timestamptz"
    if zone.type.name == "interval":
        template = "timezone('UTC', $1) + $0" if to_local else "timezone('UTC', $1 - $0)"
        return fill(template, result, zone, moment)
    if zone.constant is None:
        return fill(
            "timezone($0, $1)", result, fill(duckdb_zone_sql("$0"), "text", cast(zone, "text")), moment
        )
    return fill("timezone($0, $1)", result, text(duckdb_zone(zone.constant)), moment)


def make_timestamptz(*fields: Value) -> Value | None:
    if len(fields) != 7:
        return None
    return timezone(fields[6], fill("make_timestamp($0, $1, $2, $3, $4, $5)", "timestamp", *fields[:6]))


def make_interval(counts: dict[str, Value]) -> Value:
    terms = [f"INTERVAL '{_INTERVAL_PARTS[name]}' * ${at}" for at, name in enumerate(counts)]
    values = [cast(count, "float8" if name == "secs" else "int4") for name, count in counts.items()]
    return fill(" + ".join(terms) or "INTERVAL '0 days'", "interval", *values)


def overlaps(start: Value, end: Value, other_start: Value, other_end: Value) -> Value:
    """Periods that begin together overlap even if they have no length."""
    ends = [
        fill("$0 + $1", first.type, first, last) if last.type.name == "interval" else last
        for first, last in ((start, end), (other_start, other_end))
    ]
    a, b = "least($0, $1)", "least($2, $3)"
    template = f"{a} = {b} OR ({a} < greatest($2, $3) AND {b} < greatest($0, $1))"
    known = "$0 IS NOT NULL AND $1 IS NOT NULL AND $2 IS NOT NULL AND $3 IS NOT NULL"
    return fill(f"({template}) OR if({known}, false, NULL)", "bool", start, ends[0], other_start, ends[1])
