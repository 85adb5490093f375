"""Numbers as they are written around the world: 1,234.5 and 1.234,5 and 1 234,5."""

from collections.abc import Set

from fpduck.core.sql import literal
from fpduck.files.cells import TRUE_NUMBER, trimmed
from fpduck.files.spellings import narrow

_LEAD = r"[1-9]\d{0,2}"
_EXPONENT = r"([eE][-+]?\d+)?"
# As accounts write it, (0.72) and 0.72-, or with a dash for the minus.
_NEGATIVE = r"^(?:\( ?([\d.,][^()]*?) ?\)|(.*\d%?) ?-|\p{Pd} ?([\d.,].*))$"
# The first that matches names the form.
_PATTERNS = {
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
FORMS = frozenset({*_PATTERNS, "stored"})
_SHOW_A_POINT = {"point", "point_grouped"}
_SHOW_A_COMMA = {"comma", "comma_grouped"}


def bare(cell: str) -> str:
    """Without padding, a percent sign, or spaces and apostrophes between thousands; with its minus first."""
    between = literal("[ '’\u00a0\u202f\u2009](\\d{3})\\b")
    signed = f"regexp_replace({narrow(trimmed(cell))}, {literal(_NEGATIVE)}, '-\\1\\2\\3')"
    return f"regexp_replace(rtrim({signed}, '% \u00a0'), {between}, '\\1', 'g')"


def form(digits: str, cell: str) -> str:
    cases = " ".join(f"WHEN {_written(digits, name)} THEN '{name}'" for name in _PATTERNS)
    return f"CASE WHEN ends_with({cell}, {literal(TRUE_NUMBER)}) THEN 'stored' {cases} END"


def thousands(column: Set[str], file: Set[str], separator: str) -> dict[str, bool | None]:
    """Whether a column's 1.234, and its 1,234, is over a thousand. None where the file does not tell.

    `column` and `file` are the forms that each holds. The column's own habit counts first.
    """
    seen = column if column & (_SHOW_A_POINT | _SHOW_A_COMMA) else file
    points, commas = bool(seen & _SHOW_A_POINT), bool(seen & _SHOW_A_COMMA)
    own_habit = seen is column
    verdicts: dict[str, bool | None] = {}
    if "point_or_thousand" in column:
        if points or not (commas or separator == ";"):
            verdicts["point_or_thousand"] = False
        else:
            verdicts["point_or_thousand"] = True if "comma_grouped" in file else None
    if "comma_or_thousand" in column:
        if commas and not points:
            verdicts["comma_or_thousand"] = False
        else:
            grouped = "point_grouped" in file or not own_habit
            verdicts["comma_or_thousand"] = True if points and not commas and grouped else None
    return verdicts


def parse(cell: str, forms: Set[str], over_a_thousand: dict[str, bool | None]) -> str:
    """The cell as text that DuckDB casts to the number meant, or NULL."""
    digits = bare(cell)
    drop_commas = f"replace({digits}, ',', '')"
    swap_marks = f"replace(replace({digits}, '.', ''), ',', '.')"
    readings = {
        "point_or_thousand": swap_marks if over_a_thousand.get("point_or_thousand") else digits,
        "comma_or_thousand": drop_commas if over_a_thousand.get("comma_or_thousand") else swap_marks,
        "comma": swap_marks,
        "comma_grouped": swap_marks,
        "point_grouped": drop_commas,
    }
    cases = " ".join(
        f"WHEN {_written(digits, name)} THEN {readings.get(name, digits)}"
        for name in _PATTERNS
        if name in forms
    )
    return f"CASE WHEN ends_with({cell}, {literal(TRUE_NUMBER)}) THEN {digits} {cases} END"


def _written(digits: str, name: str) -> str:
    return f"regexp_full_match({digits}, {literal(f'[-+]?({_PATTERNS[name]})')})"
