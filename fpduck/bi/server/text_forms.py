"""SQL that writes a value as PostgreSQL writes it."""

from fpduck.bi.server.pgtypes import PgType

SURE_DIGITS = 15  # any decimal of so many digits survives being stored as a DOUBLE


def text_form(value: str, kind: PgType) -> str:
    if kind.element:
        text = text_form("_element", kind.element)
        escaped = rf"""'"' || regexp_replace({text}, '(["\\])', '\\\1', 'g') || '"'"""
        quoted = rf"""if(regexp_matches({text}, '(?i)^$|^null$|[{{}}",\\\s\v]'), {escaped}, {text})"""
        elements = f"list_transform({value}, lambda _element: coalesce({quoted}, 'NULL'))"
        return f"if({value} IS NULL, NULL, concat('{{', array_to_string({elements}, ','), '}}'))"
    match kind.name:
        case "bool":
            return f"CASE {value} WHEN true THEN 't' WHEN false THEN 'f' END"
        case "float4" | "float8":
            return _float(value, "1e6" if kind.name == "float4" else "1e15")
        case "numeric":  # DuckDB writes .5 where the type has no room before the point
            return f"replace(if({value}::VARCHAR ^@ '.', '0', '') || {value}::VARCHAR, '-.', '-0.')"
        case "bytea":
            return rf"'\x' || lower(hex({value}))"
        case "interval":
            return _interval(value)
        case "json":
            return f"to_json({value})::VARCHAR"
        case "time" | "timestamp":
            return f"{value}::{kind.name}::VARCHAR"
    return f"{value}::VARCHAR"


def inexact_numeric(value: str, scale: int | None) -> str:
    """A numeric that is stored as a DOUBLE: no exponent, no minus zero, and no digits that are noise."""
    sure = f"greatest({SURE_DIGITS - 1} - floor(log10(abs({value})))::INT, 0)"
    if scale is None:
        digits = f"printf('%.' || {sure} || 'f', {value})"
        digits = rf"if({value} = 0, '0', regexp_replace({digits}, '\.0*$|(\.\d*[1-9])0+$', '\1'))"
    else:
        digits = rf"regexp_replace(printf('%.{scale}f', {value}), '^-([0.]*)$', '\1')"
    return f"if(isfinite({value}), {digits}, {_not_finite(value)})"


def clock_microseconds(interval: str) -> str:
    return f"((hour({interval}) * 60 + minute({interval})) * 60000000 + microsecond({interval}))"


def _not_finite(value: str) -> str:
    return f"if(isnan({value}), 'NaN', replace({value}::VARCHAR, 'inf', 'Infinity'))"


def _float(value: str, exponent_from: str) -> str:
    text, unsigned = f"{value}::VARCHAR", f"abs({value})::VARCHAR"
    mantissa = rf"rtrim(regexp_replace(replace({text}, '.', ''), '(\d)', '\1.'), '0')"
    return f"""CASE
        WHEN abs({value}) < {exponent_from} THEN if({text} LIKE '%.0', left({text}, -2), {text})
        WHEN NOT isfinite({value}) THEN {_not_finite(value)}
        WHEN contains({text}, 'e') THEN {text}
        ELSE rtrim({mantissa}, '.') || printf('e+%02d', strpos({unsigned}, '.') - 2) END"""


def _interval(value: str) -> str:
    """A field that follows a negative one shows its sign."""
    fields, follows_negative = [], "false"
    for field, word in (("year", "year"), ("month", "mon"), ("day", "day")):
        count = f"{field}({value})"
        sign = f"if({count} > 0 AND {follows_negative}, '+', '')"
        fields.append(f"if({count} = 0, NULL, {sign} || {count} || ' {word}' || if({count} = 1, '', 's'))")
        follows_negative = f"if({count} = 0, {follows_negative}, {count} < 0)"
    clock = clock_microseconds(value)
    sign = f"if({clock} > 0 AND {follows_negative}, '+', '')"
    fields.append(f"if({clock} = 0, NULL, {sign} || to_microseconds({clock})::VARCHAR)")
    return f"if({value} IS NULL, NULL, coalesce(nullif(concat_ws(' ', {', '.join(fields)}), ''), '00:00:00'))"
