"""CSV and its relatives. DuckDB reads them; the first lines say how."""

import csv
import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from duckdb import DuckDBPyConnection, InvalidInputException

from fpduck.core.errors import PREFIX, InputError
from fpduck.core.sql import literal
from fpduck.files.cells import Grid, fold, tidy
from fpduck.files.layout import HEAD_ROWS, Rows, find_layout, names_found
from fpduck.files.paths import exactly
from fpduck.files.rows import marked
from fpduck.schema.spellings import is_date

SEPARATORS = "\t;,| "
_HEAD_LETTERS = 100_000  # in a very wide file, fewer lines tell as much
_LINES = "delim = '', quote = '', escape = ''"
_BETWEEN_SPACES = r'"[^"]*"|[^ \t\r\n]+'


@dataclass(frozen=True)
class _Dialect:
    decoding: str  # DuckDB's options that turn bytes into lines
    separator: str
    skip: int
    headings: tuple[tuple[str, ...], ...]
    row_names: bool
    width: int
    fewest: int  # fields that a row must have
    most: int  # and may have, if those past the width are empty


def grids(cursor: DuckDBPyConnection, files: list[str], names: Sequence[str], parallel: bool) -> list[Grid]:
    alike = defaultdict(list)
    for file in files:
        alike[_dialect(cursor, file, names)].append(file)
    return [_grid(group, dialect, names, parallel) for dialect, group in alike.items()]


def _dialect(cursor: DuckDBPyConnection, file: str, names: Sequence[str]) -> _Dialect:
    decoding = _decoding(cursor, file)
    head = cursor.execute(f"FROM {_reader([file], decoding, ['line'], _LINES)} LIMIT {2 * HEAD_ROWS}")
    lines = [f"{line or ''}\n" for (line,) in head.fetchall()]  # every other one may be empty
    lines = lines[: max(40, bisect(list(accumulate(map(len, lines))), _HEAD_LETTERS))]
    splits = {separator: _split(lines, separator) for separator in SEPARATORS}
    separator = max(splits, key=lambda candidate: _fit(splits[candidate], candidate, names))
    places = [at for at, row in enumerate(splits[separator]) if row][:HEAD_ROWS]
    rows = [splits[separator][at] for at in places]
    if not any(tidy(cell) for row in rows for cell in row):
        raise InputError(f"'{file}' is empty. Export it again, with a header row and the data below it.")
    layout = find_layout(rows, names)
    data = [row for row in rows[layout.data_at :] if len(row) > 1]
    header = layout.headings[0] if layout.headings else data[0] if data else [""]
    named = max((at + 1 for at, name in enumerate(header) if name or not layout.headings), default=1)
    lengths = Counter(map(len, data))
    # Some programs end each row with a separator, and not always the header too.
    most = max((n for n in lengths if n >= named), key=lengths.__getitem__, default=named)
    width = max(named, min(len(header), most))
    # R writes one field more than names: a first one, which no two rows share. Between commas it is
    # quoted, which tells it from a row that a decimal comma has split.
    row_names = (
        lengths.keys() == {len(header) + 1}
        and len({row[0] for row in data if not is_date(row[0])}) == len(data) > 1
        and any(tidy(row[-1]) for row in data)
        and (separator != "," or "".join(lines).rstrip().rpartition("\n")[2].startswith('"'))
    )
    # One short row may have lost any field. A habit of them, or an unused last column of remarks, has not.
    short = [n for n, seen in lengths.items() if n > width / 2 and seen > max(1, len(data) / 10)]
    if width - 1 not in layout.numeric and fold(header[width - 1]) not in map(fold, names) and width > 2:
        short.append(width - 1)
    fewest = min([width, *short]) if separator != " " else width
    skip = places[layout.data_at - 1] + 1 if layout.data_at else 0
    return _Dialect(decoding, separator, skip, layout.headings, row_names, width, fewest, most)


def _decoding(cursor: DuckDBPyConnection, file: str) -> str:
    """Where lines end in several ways, DuckDB drops the character after a lone CR, unless each CR and each LF
    ends a line. That is not for every file: on several threads, it can fail at a CRLF.
    """
    method = {"gz": "gzip", "zst": "zstd"}.get(file.lower().rpartition(".")[2], "none")
    decoding = f"compression = '{method}', strict_mode = "
    try:
        cursor.execute(
            f"SELECT count(*) FROM {_reader([file], decoding + 'true', ['line'], _LINES)}"
        ).fetchall()
    except InvalidInputException:
        return decoding + "false, new_line = '\\n'"
    return decoding + "false"


def _split(lines: Sequence[str], separator: str) -> Rows:
    if separator == " ":
        uncommented = (re.sub("^# ", "", line) for line in lines)  # as NumPy writes a header
        return [[cell.strip('"') for cell in re.findall(_BETWEEN_SPACES, line)] for line in uncommented]
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _fit(rows: Rows, separator: str, names: Sequence[str]) -> tuple[int, float, int]:
    """The right separator shows the columns' names, and cuts the most rows into equally many fields."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, agreeing = widths.most_common(1)[0] if widths else (1, 0)
    if separator == " ":  # also found within values, so it must do far better
        agreeing = agreeing // 2 - 1 if agreeing > 2 else agreeing - 2
    return max(names_found(rows, names), default=0), agreeing, width


def _grid(files: Sequence[str], dialect: _Dialect, names: Sequence[str], parallel: bool) -> Grid:
    """An empty field is '' and an absent one NULL, so that a row of the wrong length shows."""
    width, separator = dialect.width + dialect.row_names, literal(dialect.separator)
    fields = [f"c{at}" for at in range(dialect.most + 1)]
    options = f"skip = {dialect.skip}, nullstr = chr(1), parallel = {parallel}"
    if dialect.separator == " ":
        lines = _reader(files, dialect.decoding, ["line"], f"{options}, {_LINES}")
        split = f"SELECT filename, regexp_extract_all(line, {literal(_BETWEEN_SPACES)}) AS cells FROM {lines}"
        unquoted = ", ".join(f"trim(cells[{at + 1}], '\"') AS {field}" for at, field in enumerate(fields))
        reader = f"(SELECT filename, {unquoted} FROM ({split}))"
    else:
        options += f""", delim = {separator}, quote = '"', escape = '"', null_padding = true"""
        reader = _reader(files, dialect.decoding, fields, options)
    last = f"coalesce({', '.join(reversed(fields[:width]))})"
    signs = [
        f"{fields[dialect.fewest + dialect.row_names - 1]} IS NULL",
        f"{fields[-1]} IS NOT NULL",
        *(f"trim({field}) <> ''" for field in fields[width:-1]),
        # A quote that never closes swallows the rows after it.
        f"contains({last}, chr(10)) AND len(string_split({last}, {separator})) >= {max(dialect.fewest, 2)}",
    ]
    ragged = f"CASE WHEN {' OR '.join(signs)} THEN concat_ws({separator}, {', '.join(fields)}) END"
    cause = f"{PREFIX}a row of '%s' does not have the header's {width} fields: '%s'."
    remedy = f"Fill it out, put quotes around values that hold {dialect.separator!r}, and close every quote."
    shown = "regexp_replace(left(ragged, 80), '\\s', ' ', 'g')"
    refusal = f"error(printf({literal(f'{cause} {remedy}')}, filename, {shown}))"

    header = [*(dialect.headings or [[""] * width])[0][: dialect.width]]
    if dialect.row_names and "column0" in map(fold, names):
        header.insert(0, "")
    notes = ("its rows have one field more than its header, so the first is taken for the row's name",)
    kept = fields[width - len(header) : width]
    cells = ", ".join(f"coalesce(fields.{field}, '') AS c{at}" for at, field in enumerate(kept))
    sql = f"SELECT filename, {ragged} AS ragged, {cells} FROM {reader} AS fields"
    grid = Grid(tuple(header), sql, dict.fromkeys(files, dialect.separator), notes * dialect.row_names)
    return marked(grid, dialect.headings, refusal)


def _reader(files: Sequence[str], decoding: str, fields: Sequence[str], options: str) -> str:
    return f"""read_csv({literal([exactly(file) for file in files])},
        columns = {literal(dict.fromkeys(fields, "VARCHAR"))}, auto_detect = false, header = false,
        hive_partitioning = false, {decoding}, {options})"""
