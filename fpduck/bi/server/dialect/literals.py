"""Intervals, dates and times as PostgreSQL lets them be written."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from fpduck.bi.server.wire import Refusal, State
from fpduck.bi.server.zones import duckdb_zone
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
_DATE_FORMATS = ("%Y%m%d", "%m/%d/%Y", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%Y-%b-%d")
_MOMENT = re.compile(
    r"(?i)(?P<date>\d{4}[-/]\d\d?[-/]\d\d?|\d{8}|[\w ,/-]{4,20}?\d{4})"
    r"(?:[ T]+(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?) *(?P<half>[AP]M\b)?)?"
    r" *(?:(?P<offset>[-+][\d:]+)|(?!BC$)(?P<zone>[A-Z][\w/:+-]*))?"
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
    """A date, timestamp or timestamptz. Only the last pays heed to a zone."""
    written = written.strip()
    if not (found := _MOMENT.fullmatch(written)):
        return f"CAST({_RELATIVE.get(written.lower()) or literal(written)} AS {kind})"
    local = found["date"]
    for form in _DATE_FORMATS:
        with suppress(ValueError):
            local = str(datetime.strptime(found["date"].replace(",", ""), form).date())
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].upper() == "PM" else 0)
    local += f" {hour:02}{(found['rest'] or ':00')}"
    local += ":00" if local.count(":") == 1 else ""
    if kind == "timestamptz" and found["zone"]:
        return f"timezone({literal(duckdb_zone(found['zone']))}, CAST({literal(local)} AS TIMESTAMP))"
    offset = re.sub(r"^([-+])(\d)\b", r"\g<1>0\2", found["offset"] or "") if kind == "timestamptz" else ""
    return f"CAST({literal(local + offset)} AS {kind})"
