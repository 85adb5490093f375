"""What text counts as a number, a date or a gap. Each pattern serves both Python and DuckDB.

A *form* is one way to write a value, such as `comma` for 12,5. Some forms are ambiguous alone (1,234 and
01/02/2024), so a column is parsed in the light of all the forms that it holds.
"""

import re
from collections.abc import Collection, Set

from fpduck.core.sql import literal

GAPS = {
    "gap": ("", "?", "n/a", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
    # The others can be true levels (North America, no treatment), so they are no gaps among words.
    "gap_among_codes": ("na", "nan", "null", "<na>", "nat"),
    "gap_among_numbers": (
        *("none", "nil", "missing", "unknown", "n.a.", "nd", "n.d."),
        *("-", "--", "---", "–", "—", "."),
    ),
}

_LEAD = r"[1-9]\d{0,2}"
_EXPONENT = r"([eE][-+]?\d+)?"
# The first that matches names the form.
NUMBERS = {
    "whole": r"0|[1-9]\d{0,17}",
    "digits": r"\d+",  # leading zeros, or too long for an integer: usually a code
    "point_or_thousand": rf"{_LEAD}\.\d{{3}}",
    "comma_or_thousand": rf"{_LEAD},\d{{3}}",
    "point": rf"(\d+\.\d*|\.\d+){_EXPONENT}",
    "scientific": r"\d+[eE][-+]?\d+|(?i:inf|infinity)",
    "comma": rf"\d*,\d+{_EXPONENT}",
    "point_grouped": rf"{_LEAD}(,\d{{2,3}})*,\d{{3}}(\.\d*)?",
    "comma_grouped": rf"{_LEAD}(\.\d{{3}})+(,\d*)?",
}
# As accounts write it, (0.72) and 0.72-, or with a dash for the minus.
_NEGATIVE = "^(?:\\( ?([\\d.,][^()]*?) ?\\)|(.*\\d%?) ?-|[-\u2010-\u2015] ?([\\d.,].*))$"
_SPACED_THOUSAND = "[ '’\u00a0\u202f\u2009](\\d{3})\\b"
_PERCENT = "% \u00a0"
_WIDE, _NARROW = "０１２３４５６７８９．，＋－％−", "0123456789.,+-%-"
# A decimal with a unit, or a price: 2.5 kg, $3
_QUANTITY = r"-?[$€£¥₹] ?\d[\d.,]*|-?\d+[.,][\d.,]+ ?[^\d\s.,:_-]{1,5}"

_ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_OFFSET = r"[-+]\d\d(:?\d\d)?"
# Wider than what can be read, so that a date that cannot is still known for one.
_THEN_A_CLOCK = r"(,?[ T]+\d\d?[:.]\d\d[\d:.,]* ?(?i:[ap]\.?m\.?)? ?[A-Z]{0,5}([-+][\d:]+|[a-z]+/\S+)?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_ONLY_A_DAY, _EITHER, _PADDED = r"(1[3-9]|2\d|3[01])", r"(0?[1-9]|1[0-2])", r"(0[1-9]|1[0-2])"
_ANY_DAY = f"({_PADDED}|{_ONLY_A_DAY})"


def _year_last(first: str, second: str) -> str:
    """Before a short year, dashes and dots need two digits each, or 1-2-10 and 1.2.10 would be dates."""
    dashed = rf"{first}-{second}-\d\d".replace(_EITHER, _PADDED)
    return rf"({first}[-/]{second}(/\d\d|[-/]\d{{4}})|{dashed}){_THEN_A_CLOCK}"


_PLAIN_DAYS = (
    _ISO_DATE,
    rf"\d{{4}}\.{_PADDED}\.{_ANY_DAY}",
    r"\d\d?\.\d\d?\.\d{4}",
    rf"{_ANY_DAY}\.{_PADDED}\.\d\d",
    rf"\d\d?\.?[-/ ]{_MONTH},?[-/ ](\d\d|\d{{4}})",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
DATES = {
    "date": _ISO_DATE,
    "timestamp": f"{_ISO_DATE}[ T]{_CLOCK}",
    "instant": f"{_ISO_DATE}[ T]{_CLOCK}(Z| UTC|{_OFFSET})",
    "time": _CLOCK,
    "day_first": _year_last(_ONLY_A_DAY, _EITHER),
    "month_first": _year_last(_EITHER, _ONLY_A_DAY),
    "either_first": _year_last(_EITHER, _EITHER),
    "plain_date": f"({'|'.join(_PLAIN_DAYS)}){_THEN_A_CLOCK}",
}
# The forms that DuckDB casts, widest first.
ISO_TYPES = {"instant": "TIMESTAMPTZ", "timestamp": "TIMESTAMP", "date": "DATE", "time": "TIME"}
_DATE_PARTS = r"(?i)^(.*?)(?:,?[ T]+(\d\d?:\d\d[\d:.,]*) ?(?:([ap])\.?m\b\.?)? ?(?:UTC|GMT|Z)?(.*))?$"
_DAYS = ("%d-%m-%y", "%d-%m-%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y", "%b-%d-%Y")
# DuckDB's own list lacks summer times, and gives BST to Bangladesh. CST, IST and BST have several meanings.
_ZONES = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}

_ANY_GAP = {spelling for spellings in GAPS.values() for spelling in spellings}
_ANY_NUMBER = re.compile(f"[-+]?({'|'.join(NUMBERS.values())})", re.ASCII)
_ANY_DATE = re.compile("|".join(DATES.values()), re.ASCII)
_NARROWING = str.maketrans(_WIDE, _NARROW)


def is_gap(text: str) -> bool:
    """Whether trimmed text stands for no value, in a column of numbers or dates."""
    return text.lower() in _ANY_GAP


def is_number(text: str) -> bool:
    if _ANY_NUMBER.fullmatch(text):
        return True
    signed = re.sub(_NEGATIVE, r"-\1\2\3", text.translate(_NARROWING))
    return bool(_ANY_NUMBER.fullmatch(re.sub(_SPACED_THOUSAND, r"\1", signed.rstrip(_PERCENT))))


def is_date(text: str) -> bool:
    """Whether trimmed text is written as a date or a time of day."""
    return bool(_ANY_DATE.fullmatch(text))


def digits_sql(text: str) -> str:
    """Trimmed text without a percent sign or spaces between thousands, and with its minus first."""
    narrow = f"if(strlen({text}) = length({text}), {text}, translate({text}, '{_WIDE}', '{_NARROW}'))"
    signed = f"regexp_replace({narrow}, {literal(_NEGATIVE)}, '-\\1\\2\\3')"
    return f"regexp_replace(rtrim({signed}, '{_PERCENT}'), {literal(_SPACED_THOUSAND)}, '\\1', 'g')"


def form_sql(text: str, digits: str) -> str:
    """The form of trimmed text, given its `digits_sql`. Other text is a `code` if it has a digit."""
    tests = {form: f"lower({text}) IN {literal(spellings)}" for form, spellings in GAPS.items()}
    tests["boolean"] = f"lower({text}) IN ('true', 'false')"
    tests |= {form: _is_written(digits, form) for form in NUMBERS}
    for form, pattern in DATES.items():
        tests[form] = f"regexp_full_match({text}, {literal(pattern)})"
        if form in ISO_TYPES:
            tests[form] += f" AND TRY_CAST({text} AS {ISO_TYPES[form].removesuffix('TZ')}) IS NOT NULL"
    tests["quantity"] = f"regexp_full_match({text}, {literal(_QUANTITY)})"
    tests["code"] = f"regexp_matches({text}, '[0-9]')"
    cases = " ".join(f"WHEN {test} THEN '{form}'" for form, test in tests.items())
    return f"CASE {cases} ELSE 'word' END"


def number_sql(digits: str, forms: Collection[str], over_a_thousand: Collection[str]) -> str:
    """Text that DuckDB casts to the number meant, or NULL. `over_a_thousand` settles the ambiguous forms."""
    drop_commas = f"replace({digits}, ',', '')"
    swap_marks = f"replace(replace({digits}, '.', ''), ',', '.')"
    readings = {
        "point_or_thousand": swap_marks if "point_or_thousand" in over_a_thousand else digits,
        "comma_or_thousand": drop_commas if "comma_or_thousand" in over_a_thousand else swap_marks,
        "comma": swap_marks,
        "comma_grouped": swap_marks,
        "point_grouped": drop_commas,
    }
    cases = [
        f"WHEN {_is_written(digits, form)} THEN {readings.get(form, digits)}"
        for form in NUMBERS
        if form in forms
    ]
    return f"CASE {' '.join(cases)} END" if cases else "NULL"


def iso_date_sql(text: str, forms: Set[str]) -> str:
    """Trimmed text in the narrowest type that holds all these forms, which are among ISO_TYPES."""
    return f"TRY_CAST({text} AS {next(kind for form, kind in ISO_TYPES.items() if form in forms)})"


def date_sql(text: str, is_month_first: str = "false") -> str:
    """Trimmed text in any form of date as a TIMESTAMP, in UTC if it has a zone, or else NULL."""
    dashed = r"regexp_replace(regexp_replace(it.day, '(\pL{3})\pL+', '\1'), '\.?[-/, ]+', '-', 'g')"
    swapped = rf"regexp_replace({dashed}, '^(\d+)-(\d+)', '\2-\1')"
    day = rf"""CASE WHEN regexp_matches(it.day, '^\d{{4}}') THEN TRY_CAST(replace(it.day, '.', '-') AS DATE)
        ELSE try_strptime(if({is_month_first}, {swapped}, {dashed}), {literal(_DAYS)})::DATE END"""
    clock = "TRY_CAST(if(it.clock = '', '0:00', replace(it.clock, ',', '.')) AS TIME)"
    noon = r"""CASE WHEN it.half IN ('a', 'A') AND starts_with(it.clock, '12') THEN -12
        WHEN it.half IN ('p', 'P') AND regexp_matches(it.clock, '^(0?\d|1[01]):') THEN 12 ELSE 0 END"""
    offsets = literal([f"{hours:+03}" for hours in _ZONES.values()])
    zone = f"""CASE WHEN regexp_full_match(it.zone, '{_OFFSET}') THEN it.zone
        WHEN contains(it.zone, '/') THEN ' ' || it.zone
        ELSE {offsets}[list_position({literal(list(_ZONES))}, it.zone)] END"""
    instant = f"timezone('UTC', TRY_CAST(clocked::VARCHAR || {zone} AS TIMESTAMPTZ))"
    moment = _let("clocked", f"{day} + {clock} + to_hours({noon})", f"if(it.zone = '', clocked, {instant})")
    parts = f"regexp_extract({text}, {literal(_DATE_PARTS)}, ['day', 'clock', 'half', 'zone'])"
    return _let("it", parts, moment)


def _let(name: str, value: str, body: str) -> str:
    """Within a CASE, DuckDB would work out a value anew each time that it is written."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def _is_written(digits: str, form: str) -> str:
    return f"regexp_full_match({digits}, {literal(f'[-+]?({NUMBERS[form]})')})"
