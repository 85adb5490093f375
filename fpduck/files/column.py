"""What type a column has, given how its values are written, and the SQL that gives it that type."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass

from fpduck.core.errors import InputError
from fpduck.core.sql import literal
from fpduck.files.cells import TRUE_NUMBER, trimmed
from fpduck.files.survey import Tally
from fpduck.schema import spellings
from fpduck.schema.spellings import GAPS, ISO_TYPES, date_sql, digits_sql, number_sql

NEARLY_ALL = 0.8  # leaves room for readings such as '<0.1', but not for a column of mixed codes
FEW_CODES = 20  # more distinct whole numbers than a rating scale has
NUMBERS, DATES = frozenset({*spellings.NUMBERS, "stored"}), frozenset(spellings.DATES)
_SHOW_A_POINT, _SHOW_A_COMMA = {"point", "point_grouped"}, {"comma", "comma_grouped"}
_SERIAL_DAYS = ("25569", "73050")  # 1970 to 2099, as spreadsheets count days


@dataclass(frozen=True)
class Column:
    path: str
    name: str
    cell: str
    tallies: Sequence[Tally]
    is_label: bool  # a key, a label or a factor
    is_named: bool

    @property
    def forms(self) -> set[str]:
        return {tally.form for tally in self.tallies}

    def of(self, forms: Set[str]) -> list[Tally]:
        return [tally for tally in self.tallies if tally.form in forms]

    def count(self, forms: Set[str]) -> int:
        return sum(tally.cells for tally in self.of(forms))

    def strays(self, forms: Set[str]) -> list[Tally]:
        return self.of(self.forms - forms - GAPS.keys())

    def nearly_all(self, forms: Set[str]) -> bool:
        fitting, stray = self.count(forms), sum(tally.cells for tally in self.strays(forms))
        return fitting >= NEARLY_ALL * (fitting + stray) > 0 or (stray == 1 and fitting > 2)

    @property
    def holds_numbers(self) -> bool:
        """Whether it is a measurement. A label never is: its spelling matters."""
        if self.is_label or not self.nearly_all(NUMBERS):
            return False
        if self.is_named or self.forms & NUMBERS - {"whole", "digits", "scientific"}:
            return True
        few = sum(tally.distinct for tally in self.of(NUMBERS)) <= FEW_CODES
        # '007' is a code, and so is the '5+' among 1, 2, 3 and 4.
        return "digits" not in self.forms and not (few and "code" in self.forms)


def as_number(column: Column, file_forms: Set[str], separator: str) -> str:
    written = column.of(NUMBERS)
    forms = column.forms & NUMBERS
    percents = [tally for tally in written if tally.percent]
    if percents and len(percents) < len(written):
        return _refusal(column, percents[0], "among numbers that are not percentages", "Write all alike.")
    over_a_thousand = _thousands(forms, file_forms, separator)
    for form, verdict in over_a_thousand.items():
        if verdict is None:
            doubtful = column.of({form})[0]
            whole = doubtful.example.replace(",", "").replace(".", "")
            decimal = doubtful.example.replace(",", ".")
            remedy = f"Write it as {whole} or as {decimal}0, and the others like it."
            return _refusal(column, doubtful, "whose mark may be for decimals or for thousands", remedy)
    thousands = {form for form, verdict in over_a_thousand.items() if verdict}
    if not column.is_named and forms == {"whole"} and _are_serial_days(column.name, written):
        return f"DATE '1899-12-30' + TRY_CAST({column.cell} AS INTEGER)"
    # DuckDB's cast is much the quickest, but it would also make numbers of '1_000' and '0x1F'.
    if all(tally.castable for tally in written) and not (thousands or column.of({"code"})):
        text = column.cell
    else:
        parsed = number_sql(digits_sql(trimmed(column.cell)), forms, thousands)
        text = f"if(ends_with({column.cell}, '{TRUE_NUMBER}'), {trimmed(column.cell)}, {parsed})"
    if percents:
        return f"TRY_CAST({text} AS DOUBLE) / 100"
    if forms <= {"whole", *thousands}:
        return f"TRY_CAST({text} AS BIGINT)"
    number = f"TRY_CAST({text} AS DOUBLE)"
    return f"nullif({number}, 'nan'::DOUBLE)" if "gap_among_codes" in column.forms else number


def _thousands(column: Set[str], file: Set[str], separator: str) -> dict[str, bool | None]:
    """Whether a column's 1.234, and its 1,234, is over a thousand. None where the file does not tell.

    `column` and `file` are the forms that each holds. The column's own habit counts first.
    """
    seen = column if column & (_SHOW_A_POINT | _SHOW_A_COMMA) else file
    points, commas = bool(seen & _SHOW_A_POINT), bool(seen & _SHOW_A_COMMA)
    point_is_decimal = points or not (commas or separator == ";")
    comma_groups = points and not commas and ("point_grouped" in file or seen is not column)
    verdicts = {
        "point_or_thousand": False if point_is_decimal else "comma_grouped" in file or None,
        "comma_or_thousand": False if commas and not points else comma_groups or None,
    }
    return {form: verdict for form, verdict in verdicts.items() if form in column}


def _are_serial_days(name: str, written: Sequence[Tally]) -> bool:
    """Whether whole numbers are dates that lost their format."""
    ends = [end for tally in written for end in (tally.example, tally.last)]
    is_named_so = re.search(r"(^|[^a-z])(date|day|datum)$|^date[^a-z]", name, re.IGNORECASE)
    return bool(is_named_so) and all(len(e) == 5 and _SERIAL_DAYS[0] <= e <= _SERIAL_DAYS[1] for e in ends)


def as_other(column: Column) -> str | None:
    """The SQL for a column that is neither a measurement nor text, or None for text."""
    value = trimmed(column.cell)
    present = column.forms - {"gap", "gap_among_codes"}
    if not column.is_label and column.forms <= {"gap", "gap_among_codes"}:
        return "NULL::DOUBLE"
    if present == {"boolean"}:
        return f"TRY_CAST({value} AS BOOLEAN)"
    if column.is_label:
        if present == {"whole"} and all(
            tally.castable and tally.example[0] != "+" for tally in column.of(present)
        ):
            return f"TRY_CAST({value} AS BIGINT)"
        if present and present <= NUMBERS and all(tally.exact for tally in column.of(present)):
            return f"nullif(TRY_CAST({value} AS DOUBLE), 'nan'::DOUBLE)"
        is_iso = present and (present <= ISO_TYPES.keys() - {"time"} or present == {"time"})
        return date_sql(value, present) if is_iso else None
    if column.is_named and column.forms <= GAPS.keys():
        return "NULL::DOUBLE"
    if column.nearly_all(DATES):
        forms = column.forms & DATES
        if parsed := date_sql(value, forms):
            return parsed
        doubtful = column.of({"either_first", "day_first"})[0]
        remedy = "Write the dates as year-month-day."
        return _refusal(column, doubtful, "and the day may be first or second", remedy, "TIMESTAMP")
    return None


def as_text(column: Column) -> str:
    text = column.cell
    if any(tally.untidy for tally in column.tallies):
        text = f"nfc_normalize({trimmed(text)})"
    if "gap" in column.forms:
        text = f"CASE WHEN NOT lower({text}) IN {literal(GAPS['gap'])} THEN {text} END"
    return text


def _refusal(column: Column, tally: Tally, doubt: str, remedy: str, kind: str = "DOUBLE") -> str:
    """Fails only if the column is read, since a doubt in a column that nobody uses does no harm."""
    error = InputError(f"\"{column.name}\" in '{column.path}' holds '{tally.example}', {doubt}. {remedy}")
    return f"CASE WHEN {column.cell} <> '' THEN error({literal(str(error))})::{kind} END"
