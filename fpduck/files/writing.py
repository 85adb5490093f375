"""Results as files. Text stays text: no spreadsheet takes it for a formula."""

import csv
import os
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

from duckdb import DuckDBPyRelation

from fpduck.core.errors import InputError, LimitError
from fpduck.files.atomic import replacing

SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_SHEET_ROWS, _CELL_LENGTH = 1_048_576, 32_767
_DIGITS_IN_A_SHEET = 15
_NATIVE = ("double", "float", "decimal", "boolean", "date")  # and integers; other types are written as text
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_target(path: str | os.PathLike[str]) -> None:
    """Refuses, before any long work, a path that `write` could not use."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot tell a format from the name '{path}'. End it with {', '.join(SUFFIXES)}.")
    if not target.parent.is_dir():
        raise InputError(f"cannot write '{path}': there is no folder '{target.parent}'. Create it first.")


def write(result: DuckDBPyRelation, path: str | os.PathLike[str]) -> None:
    """Replaces `path` in one step, in the format that its name ends with."""
    check_target(path)
    suffix = Path(path).suffix.lower()
    with replacing(path) as draft:
        if suffix == ".parquet":
            result.write_parquet(str(draft))
        elif suffix == ".xlsx":
            _write_workbook(result, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as stream:
                write_csv(result, stream, "\t" if suffix == ".tsv" else ",")


def write_csv(result: DuckDBPyRelation, stream: TextIO, separator: str = ",") -> None:
    as_text = result.project(", ".join(f"#{at + 1}::VARCHAR" for at in range(len(result.columns))))
    rows = _rows(as_text)
    first = next(rows, None)  # a query that fails at once leaves no stray header
    writer = csv.writer(_UnixLines(stream), delimiter=separator)
    writer.writerow(map(_defused, result.columns))
    if first is not None:
        writer.writerow(map(_defused, first))
        writer.writerows(map(_defused, row) for row in rows)


class _UnixLines:
    """Told to end lines with a bare line feed, `csv` would not quote a carriage return in a value."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, line: str) -> None:
        self.stream.write(line.removesuffix("\r\n") + "\n")


def _defused(text: str | None) -> str | None:
    """Spreadsheets read a leading apostrophe as 'this is text'. A number needs none."""
    if text is None or not text.lstrip(" \n").startswith(_FORMULA_STARTS):
        return text
    try:
        float(text)
    except ValueError:
        return "'" + text
    return text


def _rows(result: DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    for batch in result.to_arrow_reader(10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns))


def _write_workbook(result: DuckDBPyRelation, path: Path) -> None:
    from xlsxwriter import Workbook

    options = {
        "constant_memory": True,
        "tmpdir": str(path.parent),
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd",
    }
    cells = [
        f"#{at + 1}" if kind.id.endswith(("int", "integer")) or kind.id in _NATIVE else f"#{at + 1}::VARCHAR"
        for at, kind in enumerate(result.types)
    ]
    with Workbook(str(path), options) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        bold = book.add_format({"bold": True})
        for column, name in enumerate(result.columns):
            sheet.set_column(column, column, max(len(name) + 2, 12))
            sheet.write_string(0, column, name, bold)
        for line, row in enumerate(_rows(result.project(", ".join(cells))), 1):
            if line >= _SHEET_ROWS:
                raise LimitError(f"a sheet holds {_SHEET_ROWS - 1:,} rows at most. Write .csv or .parquet.")
            for column, value in enumerate(row):
                _write_cell(sheet, line, column, value)


def _digits(number: int | Decimal) -> int:
    whole, _, fraction = f"{Decimal(number):f}".lstrip("-").partition(".")
    return len((whole + fraction.rstrip("0")).lstrip("0"))


def _write_cell(sheet: Any, line: int, column: int, value: Any) -> None:
    # A sheet would round a longer key, and so merge it with its neighbours.
    is_long = isinstance(value, int | Decimal) and _digits(value) > _DIGITS_IN_A_SHEET
    if isinstance(value, str) or is_long:
        if len(str(value)) > _CELL_LENGTH:
            raise LimitError(f"a cell holds {_CELL_LENGTH:,} characters at most. Write .csv or .parquet.")
        sheet.write_string(line, column, str(value))
    elif value is not None:
        sheet.write(line, column, value)
