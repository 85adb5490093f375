"""Dates and times. They must be known as such, or each day would become a level of a factor."""

import re
from collections.abc import Iterable, Set

from fpduck.core.sql import literal

_ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ISO = {
    "date": ("DATE", _ISO_DATE),
    "timestamp": ("TIMESTAMP", f"{_ISO_DATE}[ T]{_CLOCK}"),
    "instant": ("TIMESTAMPTZ", rf"{_ISO_DATE}[ T]{_CLOCK}(Z| UTC|[-+]\d\d(:?\d\d)?)"),
    "time": ("TIME", _CLOCK),
}
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NAMED = ("%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", *_NAMED)
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y", "%d.%m.%Y", *_NAMED)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_ONLY_A_DAY, _EITHER, _YEAR = r"(1[3-9]|2\d|3[01])", r"(0?[1-9]|1[0-2])", r"(/\d\d|[-/]\d{4})"
_LOCAL = {
    "day_first": f"{_ONLY_A_DAY}[-/]{_EITHER}{_YEAR}",
    "month_first": f"{_EITHER}[-/]{_ONLY_A_DAY}{_YEAR}",
    "either_first": f"{_EITHER}[-/]{_EITHER}{_YEAR}",
    "plain_date": rf"\d\d?\.\d\d?\.\d{{4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}}",
}
_SERIALS = ("25569", "73050")  # 1970 to 2099, as spreadsheets count days

ISO_FORMS = frozenset(_ISO)
FORMS = ISO_FORMS | frozenset(_LOCAL)


def form(value: str) -> str:
    cases = [
        f"""WHEN regexp_full_match({value}, {literal(pattern)})
            AND TRY_CAST({value} AS {kind.removesuffix("TZ")}) IS NOT NULL THEN '{name}'"""
        for name, (kind, pattern) in _ISO.items()
    ] + [
        f"WHEN regexp_full_match({value}, {literal(f'({pattern})( {_CLOCK}( [AP]M)?)?')}) THEN '{name}'"
        for name, pattern in _LOCAL.items()
    ]
    return f"CASE {' '.join(cases)} END"


def is_serial(name: str, values: Iterable[str]) -> bool:
    """Whether whole numbers, given their first and last in text order, are dates that lost their format."""
    is_named_so = re.search(r"(^|[^a-z])(date|day|datum)$|^date[^a-z]", name, re.IGNORECASE)
    return bool(is_named_so) and all(
        len(value) == 5 and _SERIALS[0] <= value <= _SERIALS[1] for value in values
    )


def parse(value: str, forms: Set[str]) -> str | None:
    """The value as a date or time, or None where the forms do not tell the day from the month."""
    if forms <= ISO_FORMS:
        widest = next(name for name in ("instant", "timestamp", "date", "time") if name in forms)
        return f"TRY_CAST({value} AS {_ISO[widest][0]})"
    orders = forms & {"day_first", "month_first"}
    if len(orders) > 1 or (not orders and "either_first" in forms):
        return None
    local = _parsed(value, _MONTH_FIRST if "month_first" in orders else _DAY_FIRST)
    return f"if(regexp_matches({value}, '^{_ISO_DATE}'), TRY_CAST({value} AS TIMESTAMP), {local})"


def _parsed(value: str, formats: tuple[str, ...]) -> str:
    return f"try_strptime({value}, {literal([day + clock for day in formats for clock in _CLOCKS])})"
