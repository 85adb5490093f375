"""PostgreSQL's formats for dates, times and intervals: to_char, to_date and to_timestamp."""

import re

from fpduck.bi.server.dialect.casts import cast
from fpduck.bi.server.dialect.number_formats import ORDINAL_SUFFIX, number_to_char, unknown_pattern
from fpduck.bi.server.dialect.patterns import constant
from fpduck.bi.server.dialect.values import NUMBERS, Value, fill, text
from fpduck.core.sql import literal

# A pattern's number, and the width that it is padded to.
_NUMBERS = {
    **{"YYYY": ("year($0)", 4), "YYY": ("year($0) % 1000", 3), "YY": ("year($0) % 100", 2)},
    **{"Y": ("year($0) % 10", 1), "IYYY": ("isoyear($0)", 4), "IY": ("isoyear($0) % 100", 2)},
    **{"CC": ("century($0)", 2), "Q": ("quarter($0)", 1), "MM": ("month($0)", 2), "IW": ("week($0)", 2)},
    **{"WW": ("(dayofyear($0) + 6) // 7", 2), "W": ("(day($0) + 6) // 7", 1), "DDD": ("dayofyear($0)", 3)},
    **{"IDDD": ("week($0) * 7 - 7 + isodow($0)", 3), "DD": ("day($0)", 2), "D": ("dayofweek($0) + 1", 1)},
    **{"ID": ("isodow($0)", 1), "J": ("julian($0::DATE)::BIGINT", 1), "HH24": ("hour($0)", 2)},
    **dict.fromkeys(["HH12", "HH"], ("if(hour($0) % 12 = 0, 12, hour($0) % 12)", 2)),
    **{"MI": ("minute($0)", 2), "SS": ("second($0)", 2), "MS": ("millisecond($0) % 1000", 3)},
    **dict.fromkeys(["SSSS", "SSSSS"], ("hour($0) * 3600 + minute($0) * 60 + second($0)", 1)),
    **{"US": ("microsecond($0) % 1000000", 6), "TZM": ("abs(timezone_minute($0))", 2)},
    **{f"FF{n}": (f"microsecond($0) % 1000000 // {10 ** (6 - n)}", n) for n in range(1, 7)},
}
_NEVER_TRIMMED = re.compile(r"MS|US|FF\d|TZM")
_OFFSET_HOURS = "printf('%s%02d', if(date_part('timezone', $0) < 0, '-', '+'), abs(timezone_hour($0)))"
_WORDS = {
    **{"Month": "monthname($0)", "Mon": "left(monthname($0), 3)"},
    **{"Day": "dayname($0)", "Dy": "left(dayname($0), 3)", "TZH": _OFFSET_HOURS},
    **dict.fromkeys(["AM", "PM"], "if(hour($0) % 24 < 12, 'AM', 'PM')"),
    **dict.fromkeys(["A.M.", "P.M."], "if(hour($0) % 24 < 12, 'A.M.', 'P.M.')"),
    "OF": f"{_OFFSET_HOURS} || if(timezone_minute($0) = 0, '', printf(':%02d', abs(timezone_minute($0))))",
}
_READ_AS = {
    **{"YYYY": "%Y", "YY": "%y", "MM": "%m", "DDD": "%j", "DD": "%d", "IYYY": "%G", "IW": "%V", "ID": "%u"},
    **{"HH24": "%H", "HH12": "%I", "HH": "%I", "MI": "%M", "SS": "%S", "MS": "%f", "US": "%f"},
    **{"Month": "%B", "Mon": "%b", "Day": "%A", "Dy": "%a", "AM": "%p", "PM": "%p"},
}
# Two digits are a year from 1970 to 2069. DuckDB's begin with 1969.
_YEAR = "if(length({0}) > 2, {0}::INT, ({0}::INT + 30) % 100 + 1970)"
_SPELT = {spelling: name for name in [*_NUMBERS, *_WORDS] for spelling in (name, name.upper(), name.lower())}
_PATTERNS = "|".join(map(re.escape, sorted(_SPELT, key=len, reverse=True)))
_UNKNOWN = r"(?i:TZ|RM|BC|AD|B\.C\.|A\.D\.|FX|Y,YYY|IYY(?!Y)|I(?![DWY]))"
_PIECE = re.compile(
    rf'(FM|fm|TM)?(?:(?!(?i:TZ[HM]))({_UNKNOWN})|({_PATTERNS})(TH|th)?)|"([^"]*)"|\\(")|(.)', re.DOTALL
)


def to_char(value: Value, form: Value) -> Value:
    written = constant(form, "the format of to_char")
    if value.type.name in NUMBERS:
        return number_to_char(value, written)
    if value.type.name in ("date", "unknown"):
        value = cast(value, "timestamptz")
    pieces = [_piece(*found) for found in _PIECE.findall(written)]
    # The first piece is empty: it makes NULL of a NULL, and refuses what is no time.
    return fill(" || ".join(["left(hour($0)::TEXT, 0)", *pieces]) if pieces else "NULL::TEXT", "text", value)


def _piece(prefix: str, unknown: str, spelling: str, suffix: str, *plain: str) -> str:
    if unknown:
        raise unknown_pattern(unknown)
    if not spelling:
        return literal("".join(plain))
    if (name := _SPELT[spelling]) in _NUMBERS:
        count, width = _NUMBERS[name]
        if prefix.upper() == "FM" and not _NEVER_TRIMMED.fullmatch(name):
            width = 1
        digits = f"if({count} < 0, '-', '') || printf('%0{width}d', abs({count}))"
        ordinal = ORDINAL_SUFFIX.format(f"({count})")
        return f"{digits} || {f'upper({ordinal})' if suffix == 'TH' else ordinal}" if suffix else digits
    word = _WORDS[name]
    word = f"upper({word})" if spelling.isupper() else f"lower({word})" if spelling.islower() else word
    return f"rpad({word}, 9, ' ')" if name in ("Month", "Day") and not prefix else word


def to_timestamp(written: Value, form: Value) -> Value:
    return cast(_read(written, form), "timestamptz")


def to_date(written: Value, form: Value) -> Value:
    return cast(_read(written, form), "date")


def _read(written: Value, form: Value) -> Value:
    """As in PostgreSQL, any separator stands for any other, and the text may end early or late."""
    codes, shapes = [], []
    for _, unknown, spelling, _, *plain in _PIECE.findall(constant(form, "the format")):
        if unknown or (spelling and _SPELT[spelling] not in _READ_AS):
            raise unknown_pattern(unknown or spelling)
        if spelling:
            name = _SPELT[spelling]
            width = 6 if name == "MS" else _NUMBERS[name][1] if name in _NUMBERS else None
            codes.append(_READ_AS[name])
            shapes.append(rf"[^\pL\d]*(\d{{1,{width}}})" if width else r"[^\pL\d]*(\pL+)")
        elif shapes and "".join(plain).isalpha():
            shapes[-1] += rf"[^\pL\d]*\pL{{0,{len(''.join(plain))}}}"
    if not codes:
        return cast(Value("NULL", text("").type), "timestamp")
    if codes[-1] == "%y":  # at the end, it takes a whole year too
        shapes[-1] = shapes[-1].replace("{1,2}", "{1,4}")
    shape = "".join(f"(?:{piece}" for piece in shapes) + ")?" * len(shapes)
    fields = [
        f"nullif(regexp_extract($0, $1, {literal([f'f{at}' for at in range(len(codes))])}).f{at}, '')"
        for at in range(len(codes))
    ]
    fields = [_YEAR.format(field) if code == "%y" else field for field, code in zip(fields, codes)]
    if "%V" in codes and "%u" not in codes:  # without a day, DuckDB would ignore the week
        codes, fields = ["%u", *codes], ["if($0 = '', NULL, 1)", *fields]
    forms = [" ".join(codes[:count]).replace("%y", "%Y") for count in range(len(codes), 0, -1)]
    template = f"if($0 IS NULL, NULL, strptime(concat_ws(' ', {', '.join(fields)}), {literal(forms)}))"
    return fill(template, "timestamp", cast(written, "text"), text(shape))
