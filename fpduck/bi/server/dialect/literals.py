"""Intervals, dates and times as PostgreSQL lets them be written."""

import re
from decimal import Decimal

from fpduck.bi.server.dialect.values import Value, fill
from fpduck.bi.server.wire import Refusal, State
from fpduck.bi.server.zones import ABBREVIATIONS, duckdb_zone
from fpduck.core.sql import literal

SECOND, DAY = 10**6, 86_400 * 10**6
# A unit's spellings, and its months, days and microseconds.
_UNITS = {
    "mil|mils|millennium|millennia": (12_000, 0, 0),
    "c|cent|century|centuries": (1_200, 0, 0),
    "decs?|decades?": (120, 0, 0),
    "y|yrs?|years?": (12, 0, 0),
    "qtr|quarters?": (3, 0, 0),
    "mons?|months?": (1, 0, 0),
    "w|weeks?": (0, 7, 0),
    "d|days?": (0, 1, 0),
    "h|hrs?|hours?": (0, 0, 3_600 * SECOND),
    "m|mins?|minutes?": (0, 0, 60 * SECOND),
    "|s|secs?|seconds?": (0, 0, SECOND),
    "ms|msecs?|milliseconds?": (0, 0, 1_000),
    "us|usecs?|microseconds?": (0, 0, 1),
}
_AMOUNT = re.compile(r"\s*([-+]?\s*(?:\d{1,19}\.?\d*|\.\d+))\s*([a-z]*)[\s,]*")
_RELATIVE = {
    "now": "now()",
    "today": "current_date",
    "tomorrow": "current_date + 1",
    "yesterday": "current_date - 1",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELD = rf"(?:\d{{1,7}}(?![\d:])|(?:{'|'.join(_MONTHS)})[a-z]*)"
_MOMENT = re.compile(
    r"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?P<date>\d{{8}}|\d{{6}}|{_FIELD}(?:[-/., ]{{0,3}}{_FIELD}){{2}})?"
    r"(?:(?:^|[ T,]+)(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:\.\d+)?))? *(?P<half>[AP]M\b)?)?"
    r" *(?:(?P<offset>[-+][\d:]+)|(?!BC$)(?P<zone>[A-Z][\w/:+-]*))?(?P<era> BC)?"
)


def interval_sql(written: str) -> str:
    amounts = _as_amounts(written.strip().lower())
    sign = -1 if amounts.endswith(" ago") else 1
    amounts = amounts.removesuffix(" ago")
    months = days = microseconds = at = 0
    while (found := _AMOUNT.match(amounts, at)) and (unit := _unit(found[2])):
        in_months, in_days, clock = (sign * Decimal("".join(found[1].split())) * size for size in unit)
        # A fraction spills into the next smaller field, but a year's ends at months.
        in_months = Decimal(round(in_months)) if unit[0] >= 12 else in_months
        in_days += in_months % 1 * 30
        months, days, at = months + int(in_months), days + int(in_days), found.end()
        microseconds += round(clock + in_days % 1 * DAY)
    if not at or at < len(amounts):
        raise Refusal(State.BAD_VALUE, f"{literal(written)} is not an interval. Write it as '1 day 2 hours'.")
    return f"CAST('{months} months {days} days {microseconds} microseconds' AS INTERVAL)"


def _unit(spelling: str) -> tuple[int, int, int] | None:
    return next((sizes for spellings, sizes in _UNITS.items() if re.fullmatch(spellings, spelling)), None)


def _as_amounts(written: str) -> str:
    """ISO 8601's P1DT2H, and SQL's 1-2 3 04:05:06, as numbers with units."""
    if written.startswith("p"):
        calendar, _, clock = written[1:].partition("t")
        return calendar.replace("m", "mon") + clock
    written = re.sub(r"([-+]?)\b(\d+)-(\d+)\b", r"\1\2 y \1\3 mon", written.removeprefix("@"))
    written = re.sub(r"(?<=\d) (?= *[-+]?\d+:)", " d ", written)
    return re.sub(
        r"([-+]?)\b(\d+):(\d+)(?::([\d.]+))?",
        lambda clock: "{0}{1} h {0}{2} m {0}{3} s".format(*clock.groups("0")),
        written,
    )


def moment_sql(written: str, kind: str) -> str:
    """A date, time, timestamp or timestamptz. Only the last pays heed to a zone."""
    written = written.strip()
    found = _MOMENT.fullmatch(written)
    if not found or not found["hour" if kind == "time" else "date"]:
        if re.match(r"\d\d?[-/ ]", written):  # DuckDB would take that for the year
            raise Refusal(State.BAD_VALUE, f"{literal(written)} is not a date. Write it as '2024-10-31'.")
        return f"CAST({_RELATIVE.get(written.lower()) or literal(written)} AS {kind})"
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].upper() == "PM" else 0)
    local = f"{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}"
    if kind != "time":
        local = f"{_iso_date(found['date'].lower())}{' (BC)' if found['era'] else ''} {local}"
    if kind == "timestamptz" and found["zone"]:
        return f"timezone({literal(duckdb_zone(found['zone']))}, CAST({literal(local)} AS TIMESTAMP))"
    offset = re.sub(r"^([-+])(\d)\b", r"\g<1>0\2", found["offset"] or "") if kind == "timestamptz" else ""
    return f"CAST({literal(local + offset)} AS {kind})"


def _iso_date(written: str) -> str:
    """As under DateStyle MDY: the year is last, unless it is first and has three digits or more."""
    numbers = re.findall(r"\d+", written)
    if len(numbers) == 1 and written.isdecimal():
        year, month, day = written[:-4], written[-4:-2], written[-2:]
    elif len(numbers) == 3:
        year, month, day = numbers if len(numbers[0]) > 2 else (numbers[2], *numbers[:2])
    elif len(numbers) == 2:
        year, day = numbers if len(numbers[0]) > 2 else numbers[::-1]
        month = str(next(at for at, name in enumerate(_MONTHS, 1) if name in written))
    else:
        return written
    if len(year) <= 2:
        year = str(int(year) + (2000 if int(year) < 70 else 1900))
    return f"{year}-{month:0>2}-{day:0>2}"


def in_iso_form(written: Value, kind: str) -> Value:
    """The same for text in a column, as far as DuckDB would misread it: 10/11/24, 3:04 PM and PST."""
    sql = "trim($0)"
    for year, century in {r"\d": "200", r"[0-6]\d": "20", r"[7-9]\d": "19", r"\d{4}": ""}.items():
        sql = rf"regexp_replace({sql}, '^(\d\d?)[-/. ](\d\d?)[-/. ]({year})\b', '{century}\3-\1-\2')"
    sql = rf"regexp_replace({sql}, '^(\d{{4}})[/.]?(\d\d)[/.]?(\d\d)\b', '\1-\2-\3')"
    date = "" if kind == "time" else "%Y-%m-%d "
    forms = [f"{date}%I:%M{seconds}{gap}%p" for seconds in ("", ":%S", ":%S.%f") for gap in ("", " ")]
    sql = rf"if(regexp_matches($0, '(?i)\d *[AP]M\b'), strptime({sql}, {literal(forms)})::VARCHAR, {sql})"
    if kind == "timestamptz":
        offsets = [zone.removeprefix("GMT") for zone in ABBREVIATIONS.values()]
        offset = f"map({literal([*ABBREVIATIONS])}, {literal(offsets)})[regexp_extract(upper($0), '[A-Z]*$')]"
        sql = rf"coalesce(regexp_replace({sql}, '(\d) *\pL+$', '\1')::TIMESTAMP || {offset}, {sql})"
    return fill(rf"if(regexp_full_match($0, '\d{{4}}-[-+\d :.TZ]*'), $0, {sql})", "text", written)
