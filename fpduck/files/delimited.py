"""CSV and its relatives. DuckDB reads them; the first lines say how."""

import csv
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from duckdb import DuckDBPyConnection

from fpduck.core.errors import InputError
from fpduck.core.sql import literal
from fpduck.files.cells import Grid, stack, tidy
from fpduck.files.layout import HEAD_ROWS, Rows, find_header, names_found
from fpduck.files.paths import exactly

SEPARATORS = "\t;,|"
_HEAD_LETTERS = 100_000


@dataclass(frozen=True)
class _Dialect:
    compression: str
    separator: str
    skip: int
    header: tuple[str, ...]
    fields: int


def grid(cursor: DuckDBPyConnection, files: Sequence[str], names: Sequence[str], *, parallel: bool) -> Grid:
    alike = defaultdict(list)
    for file in files:
        alike[_dialect(cursor, file, names)].append(file)
    return stack([_grid(group, dialect, parallel) for dialect, group in alike.items()])


def _dialect(cursor: DuckDBPyConnection, file: str, names: Sequence[str]) -> _Dialect:
    compression = {"gz": "gzip", "zst": "zstd"}.get(file.lower().rpartition(".")[2], "none")
    reader = _reader([file], compression, ["line"], "delim = '', quote = '', escape = ''")
    lines = [f"{line or ''}\n" for (line,) in cursor.execute(f"FROM {reader} LIMIT {HEAD_ROWS}").fetchall()]
    # In a very wide file, fewer lines tell as much.
    lines = lines[: max(20, bisect(list(accumulate(map(len, lines))), _HEAD_LETTERS))]
    splits = {separator: _split(lines, separator) for separator in SEPARATORS}
    separator = max(splits, key=lambda candidate: _fit(splits[candidate], names))
    rows = splits[separator]
    if not any(tidy(cell) for row in rows for cell in row):
        raise InputError(f"'{file}' is empty. Export it again, with a header row and the data below it.")
    header_at, data_at = find_header(rows, names)
    header = [tidy(name) for name in rows[header_at]]
    while not header[-1]:
        header.pop()
    # Some programs end each row with a separator, and not always the header too.
    usual = Counter(len(row) for row in rows[data_at:] if len(row) >= len(header)).most_common(1)
    fields = usual[0][0] if usual else len(header)
    header += [""] * (min(len(rows[header_at]), fields) - len(header))
    return _Dialect(compression, separator, data_at, tuple(header), fields)


def _split(lines: Sequence[str], separator: str) -> Rows:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _fit(rows: Rows, names: Sequence[str]) -> tuple[int, int, int]:
    """The right separator shows the columns' names, and cuts the most rows into equally many fields."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, agreeing = widths.most_common(1)[0] if widths else (1, 0)
    return max(names_found(rows, names), default=0), agreeing, width


def _grid(files: Sequence[str], dialect: _Dialect, parallel: bool) -> Grid:
    """An empty field is '' and an absent one NULL, so that a row of the wrong length shows."""
    width = len(dialect.header)
    fields = [f"c{at}" for at in range(dialect.fields + 1)]
    separator = literal(dialect.separator)
    options = f"""delim = {separator}, quote = '"', escape = '"', skip = {dialect.skip}, null_padding = true,
        nullstr = chr(1), parallel = {parallel}"""
    last = fields[width - 1]
    signs = [
        f"{last} IS NULL",
        f"{fields[-1]} IS NOT NULL",
        *(f"trim({field}) <> ''" for field in fields[width:-1]),
        # A quote that never closes swallows the rows after it.
        f"contains({last}, chr(10)) AND len(string_split({last}, {separator})) >= {max(width, 2)}",
    ]
    cells = ", ".join(f"coalesce({field}, '') AS {field}" for field in fields[:width])
    reader = _reader(files, dialect.compression, fields, options)
    ragged = f"CASE WHEN {' OR '.join(signs)} THEN concat_ws({separator}, {', '.join(fields)}) END"
    return Grid(dialect.header, f"SELECT {ragged} AS ragged, {cells} FROM {reader}", dialect.separator)


def _reader(files: Sequence[str], compression: str, fields: Sequence[str], options: str) -> str:
    return f"""read_csv({literal([exactly(file) for file in files])}, compression = '{compression}',
        columns = {literal(dict.fromkeys(fields, "VARCHAR"))}, auto_detect = false, header = false,
        hive_partitioning = false, strict_mode = false, {options})"""
