"""What type a column has, given how its values are written, and the SQL that gives it that type."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from fpduck.core.errors import InputError
from fpduck.core.sql import literal
from fpduck.files.cells import TRUE_NUMBER, trimmed
from fpduck.files.conventions import Convention, year_may_be_first
from fpduck.files.survey import Tally
from fpduck.schema import spellings
from fpduck.schema.spellings import GAPS, ISO_TYPES, date_sql, digits_sql, iso_date_sql, number_sql

NEARLY_ALL = 0.8  # leaves room for readings such as '<0.1', but not for a column of mixed codes
FEW_CODES = 20  # more distinct whole numbers than a rating scale has
NUMBERS, DATES = frozenset({*spellings.NUMBERS, "stored"}), frozenset(spellings.DATES) - {"time"}
_AS_ISO = "Write the dates as year-month-day, with all four digits of the year."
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

    @property
    def holds_dates(self) -> bool:
        return not self.is_label and self.nearly_all(DATES | {"bad_date"})


def typed_sql(column: Column, conventions: Mapping[str, Convention], tallies: Sequence[Tally]) -> str:
    """`conventions` are by file, and so are the `tallies` that they follow from."""
    if not (column.holds_numbers or column.holds_dates):
        return _as_other(column) or _as_text(column)
    own = NUMBERS if column.holds_numbers else DATES
    for tally in tallies:
        if tally.form in own and conventions[tally.file].get(tally.form, False) is None:
            return _ambiguous(column, tally)
    files = defaultdict(list)
    for file, convention in conventions.items():
        files[frozenset(form for form in own if convention.get(form))].append(file)
    read = _as_number if column.holds_numbers else _as_date
    *others, usual = sorted(files, key=lambda affirmed: len(files[affirmed]))
    cases = "".join(
        f"WHEN filename IN {literal(files[other])} THEN {read(column, other)} " for other in others
    )
    return f"CASE {cases}ELSE {read(column, usual)} END" if others else read(column, usual)


def _ambiguous(column: Column, tally: Tally) -> str:
    if tally.form in DATES:
        return _refusal(column, tally, "and the day may be first or second", _AS_ISO, "TIMESTAMP")
    whole, decimal = tally.example.replace(",", "").replace(".", ""), tally.example.replace(",", ".")
    remedy = f"Write it as {whole} or as {decimal}0, and the others like it."
    return _refusal(column, tally, "whose mark may be for decimals or for thousands", remedy)


def _as_number(column: Column, thousands: Set[str]) -> str:
    written = column.of(NUMBERS)
    forms = column.forms & NUMBERS
    percents = [tally for tally in written if tally.percent]
    if percents and len(percents) < len(written):
        return _refusal(column, percents[0], "among numbers that are not percentages", "Write all alike.")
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


def _are_serial_days(name: str, written: Sequence[Tally]) -> bool:
    """Whether whole numbers are dates that lost their format."""
    ends = [end for tally in written for end in (tally.example, tally.last)]
    is_named_so = re.search(r"(^|[^a-z])(date|day|datum)$|^date[^a-z]", name, re.IGNORECASE)
    return bool(is_named_so) and all(len(e) == 5 and _SERIAL_DAYS[0] <= e <= _SERIAL_DAYS[1] for e in ends)


def _as_other(column: Column) -> str | None:
    """The SQL for a column that is neither a measurement nor a date, or None for text."""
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
        return iso_date_sql(value, present) if is_iso else None
    if column.is_named and column.forms <= GAPS.keys():
        return "NULL::DOUBLE"
    return iso_date_sql(value, {"time"}) if column.nearly_all({"time"}) else None


def _as_date(column: Column, month_first: Set[str]) -> str:
    value, forms = trimmed(column.cell), column.forms & DATES
    if not forms:
        remedy = "Write the dates as year-month-day, and a zone as an offset, such as +01:00."
        doubt = "whose day, time or zone cannot be read"
        return _refusal(column, column.of({"bad_date"})[0], doubt, remedy, "TIMESTAMP")
    if year_may_be_first(written := column.of(forms)):
        doubtful = next(tally for tally in written if tally.short_dates)
        return _refusal(column, doubtful, "and the year may be first or last", _AS_ISO, "TIMESTAMP")
    if forms <= ISO_TYPES.keys() and not column.strays(DATES):  # a cast passes over a zone or a PM
        return iso_date_sql(value, forms)
    written_so = literal("|".join(spellings.DATES[form] for form in sorted(forms)))
    parsed = date_sql(value, literal(bool(month_first)))
    return f"if(regexp_full_match({value}, {written_so}), {parsed}, NULL)" if column.strays(DATES) else parsed


def _as_text(column: Column) -> str:
    text = column.cell
    if any(tally.untidy for tally in column.tallies):
        text = f"nfc_normalize({trimmed(text)})"
    if "gap" in column.forms:
        text = f"CASE WHEN NOT lower({text}) IN {literal(GAPS['gap'])} THEN {text} END"
    return text


def _refusal(column: Column, tally: Tally, doubt: str, remedy: str, kind: str = "DOUBLE") -> str:
    """Fails only if the column is read, since a doubt in a column that nobody uses does no harm."""
    path = tally.file or column.path
    error = InputError(f"\"{column.name}\" in '{path}' holds '{tally.example}', {doubt}. {remedy}")
    return f"CASE WHEN {column.cell} <> '' THEN error({literal(str(error))})::{kind} END"
