"""What type a column has, given how its values are written, and the SQL that gives it that type."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from fpduck.core.errors import InputError
from fpduck.core.sql import literal
from fpduck.files import dates, numbers
from fpduck.files.cells import MISSING, among, trimmed
from fpduck.files.survey import Tally

NEARLY_ALL = 0.8
FEW_CODES = 20
_ABSENT = {"missing", "missing_code", "missing_number"}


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
        return self.of(self.forms - forms - _ABSENT)

    def nearly_all(self, forms: Set[str]) -> bool:
        fitting, stray = self.count(forms), sum(tally.cells for tally in self.strays(forms))
        return fitting >= NEARLY_ALL * (fitting + stray) > 0 or (stray == 1 and fitting > 2)

    @property
    def holds_numbers(self) -> bool:
        """Whether it is a measurement. A label never is: its spelling matters."""
        if self.is_label or not self.nearly_all(numbers.FORMS):
            return False
        if self.is_named or self.forms & numbers.FORMS - {"whole", "digits", "scientific"}:
            return True
        few = sum(tally.distinct for tally in self.of(numbers.FORMS)) <= FEW_CODES
        # '007' is a code, and so is the '5+' among 1, 2, 3 and 4.
        return "digits" not in self.forms and not (few and "code" in self.forms)


def as_number(column: Column, file_forms: Set[str], separator: str) -> str:
    written = column.of(numbers.FORMS)
    forms = column.forms & numbers.FORMS
    percents = [tally for tally in written if tally.percent]
    if percents and len(percents) < len(written):
        return _refusal(column, percents[0], "among numbers that are not percentages", "Write all alike.")
    over_a_thousand = numbers.thousands(forms, file_forms, separator)
    for form, verdict in over_a_thousand.items():
        if verdict is None:
            doubtful = column.of({form})[0]
            whole = doubtful.example.replace(",", "").replace(".", "")
            decimal = doubtful.example.replace(",", ".")
            remedy = f"Write it as {whole} or as {decimal}0, and the others like it."
            return _refusal(column, doubtful, "whose mark may be for decimals or for thousands", remedy)
    if not column.is_named and forms == {"whole"}:
        ends = [value for tally in written for value in (tally.example, tally.last)]
        if dates.is_serial(column.name, ends):
            return f"DATE '1899-12-30' + TRY_CAST({column.cell} AS INTEGER)"
    # DuckDB's cast is much the quickest, but it would also make numbers of '1_000' and '0x1F'.
    if all(tally.castable for tally in written) and not (
        any(over_a_thousand.values()) or column.of({"code"})
    ):
        text = column.cell
    else:
        text = numbers.parse(column.cell, forms, over_a_thousand)
    if percents:
        return f"TRY_CAST({text} AS DOUBLE) / 100"
    if forms <= {"whole", *(form for form, verdict in over_a_thousand.items() if verdict)}:
        return f"TRY_CAST({text} AS BIGINT)"
    number = f"TRY_CAST({text} AS DOUBLE)"
    return f"nullif({number}, 'nan'::DOUBLE)" if "missing_code" in column.forms else number


def as_other(column: Column) -> str | None:
    """The SQL for a column that is neither a measurement nor text, or None for text."""
    value = trimmed(column.cell)
    present = column.forms - {"missing", "missing_code"}
    if not column.is_label and column.forms <= {"missing", "missing_code"}:
        return "NULL::DOUBLE"
    if present == {"boolean"}:
        return f"TRY_CAST({value} AS BOOLEAN)"
    if column.is_label:
        if present == {"whole"} and all(
            tally.castable and tally.example[0] != "+" for tally in column.of(present)
        ):
            return f"TRY_CAST({value} AS BIGINT)"
        if present and present <= numbers.FORMS and all(tally.exact for tally in column.of(present)):
            return f"nullif(TRY_CAST({value} AS DOUBLE), 'nan'::DOUBLE)"
        is_iso = present and (present <= dates.ISO_FORMS - {"time"} or present == {"time"})
        return dates.parse(value, present) if is_iso else None
    if column.is_named and column.forms <= _ABSENT:
        return "NULL::DOUBLE"
    if column.nearly_all(dates.FORMS):
        forms = column.forms & dates.FORMS
        if parsed := dates.parse(value, forms):
            return parsed
        doubtful = column.of({"either_first", "day_first"})[0]
        remedy = "Write the dates as year-month-day."
        return _refusal(column, doubtful, "and the day may be first or second", remedy, "TIMESTAMP")
    return None


def as_text(column: Column) -> str:
    text = column.cell
    if any(tally.untidy for tally in column.tallies):
        text = f"nfc_normalize({trimmed(text)})"
    if "missing" in column.forms:
        text = f"CASE WHEN NOT {among(f'lower({text})', MISSING)} THEN {text} END"
    return text


def _refusal(column: Column, tally: Tally, doubt: str, remedy: str, kind: str = "DOUBLE") -> str:
    """Fails only if the column is read, since a doubt in a column that nobody uses does no harm."""
    error = InputError(f"\"{column.name}\" in '{column.path}' holds '{tally.example}', {doubt}. {remedy}")
    return f"CASE WHEN {column.cell} <> '' THEN error({literal(str(error))})::{kind} END"
