"""Spreadsheets. DuckDB has no reader for them built in, so a sheet's cells travel inside the query."""

import io
from collections.abc import Sequence
from datetime import datetime, time

from duckdb import DuckDBPyConnection
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fpduck.core.errors import InputError, nearest
from fpduck.core.sql import literal
from fpduck.files.cells import TRUE_NUMBER, Grid, tidy
from fpduck.files.layout import HEAD_ROWS, Rows, find_layout, names_found
from fpduck.files.paths import exactly
from fpduck.files.rows import marked

_ROW_END, _CELL_END = "\x1e", "\x1d"
_RESERVED = dict.fromkeys(map(ord, _ROW_END + _CELL_END + "\0"))


def grid(cursor: DuckDBPyConnection, file: str, sheet: str | None, names: Sequence[str]) -> Grid:
    [(content,)] = cursor.execute(f"SELECT content FROM read_blob({literal(exactly(file))})").fetchall()
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            title: _rows(book.get_sheet_by_name(title, load_merged_cells=True))
            for title in _titles(book, file, sheet)
        }
    except CalamineError as error:
        cause = error if content else "it is empty"
        raise InputError(f"cannot read '{file}' as a workbook ({cause}). Save it again as .xlsx.") from error
    rows = _choose(sheets, file, names)
    layout = find_layout(rows[:HEAD_ROWS], names)
    header = layout.headings[0] if layout.headings else ("",) * len(rows[0])
    packed = _ROW_END.join(_CELL_END.join(row) for row in rows[layout.data_at :])
    cells = ", ".join(f"coalesce(cells[{at + 1}], '') AS c{at}" for at in range(len(header)))
    lines = f"SELECT unnest(string_split({literal(packed)}, chr({ord(_ROW_END)}))) AS line"
    split = f"SELECT string_split(line, chr({ord(_CELL_END)})) AS cells FROM ({lines})"
    sql = f"SELECT {literal(file)} AS filename, NULL::VARCHAR AS ragged, {cells} FROM ({split})"
    return marked(Grid(header, sql, {file: ""}), layout.headings)


def _titles(book: CalamineWorkbook, file: str, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if named := [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()]:
        return named
    raise InputError(f"'{file}' has no sheet '{wanted}'. {nearest(wanted, book.sheet_names)}")


def _choose(sheets: dict[str, Rows], file: str, names: Sequence[str]) -> Rows:
    """The sheet with the most of the columns that were named; if none has any, the largest."""
    found = {
        title: max(names_found(rows[:HEAD_ROWS], names))
        for title, rows in sheets.items()
        if any(tidy(cell) for row in rows[:HEAD_ROWS] for cell in row)
    }
    if not found:
        raise InputError(f"'{file}' is empty. Export it again, with a header row and the data below it.")
    best = [title for title in found if found[title] == max(found.values())]
    if len(best) > 1 and found[best[0]]:
        raise InputError(
            f"the sheets {', '.join(map(repr, best))} of '{file}' each have the columns named. "
            f"Choose one, as in '{file}#{best[0]}'."
        )
    return max((sheets[title] for title in best), key=lambda rows: len(rows) * len(rows[0]))


def _rows(sheet: CalamineSheet) -> Rows:
    rows = [[_text(value) for value in row] for row in sheet.to_python()]
    top, left = sheet.start or (0, 0)
    # A cell merged down a column, as a plant's name often is, belongs to each of its rows.
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
        if column == last_column and 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def _text(value: object) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else repr(value) + TRUE_NUMBER
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value).translate(_RESERVED)
