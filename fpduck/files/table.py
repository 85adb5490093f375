"""From a grid of text to a clean, typed table."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from fpduck.core.errors import InputError
from fpduck.core.sql import literal, quote
from fpduck.files import numbers
from fpduck.files.cells import Grid, among, fold
from fpduck.files.column import Column, as_number, as_other, as_text
from fpduck.files.rows import not_data, with_kinds
from fpduck.files.spellings import slips
from fpduck.files.survey import Tally, survey

log = logging.getLogger("fpduck.files")


def table_sql(
    cursor: DuckDBPyConnection, grid: Grid, path: str, text: Sequence[str], names: Sequence[str]
) -> str:
    labels, named = set(map(fold, text)), set(map(fold, names))
    header = _distinct_names(grid.header, labels | named, path)
    marked = with_kinds(grid, path)
    tallies = survey(cursor, grid, marked, {at for at, name in enumerate(header) if fold(name) in labels})
    left_out = _left_out(tallies, path)
    rows = f"({marked}) WHERE NOT {among('kind', left_out)}" if left_out else f"({grid.sql})"

    by_column = defaultdict(list)
    for tally in tallies:
        if tally.kind not in left_out:
            by_column[tally.column].append(tally)
    columns = [
        Column(path, name, cell, by_column[at], fold(name) in labels, fold(name) in named)
        for at, (name, cell) in enumerate(zip(header, grid.cells))
        if grid.header[at] or any(tally.form != "missing" for tally in by_column[at])
    ]
    file_forms = {form for column in columns if column.holds_numbers for form in column.forms}

    def typed(column: Column) -> str:
        if not column.holds_numbers:
            return as_other(column) or _text(cursor, column, rows)
        if strays := column.strays(numbers.FORMS):
            count = sum(tally.cells for tally in strays)
            _note(
                path, f"\"{column.name}\" holds numbers; {count} like '{strays[0].example}' read as missing"
            )
        return as_number(column, file_forms, grid.separator)

    # The names come last, so that a column called c1 or kind cannot shadow one of ours.
    selected = ", ".join(f"{typed(column)} AS v{at}" for at, column in enumerate(columns))
    renamed = ", ".join(quote(column.name) for column in columns)
    return f"SELECT * FROM (SELECT {selected} FROM {rows}) AS file({renamed})"


def _distinct_names(header: Sequence[str], used: set[str], path: str) -> list[str]:
    """As DuckDB names them: column3 for a column with no name, and x_1 for a second x."""
    taken: set[str] = set()
    given = set(map(fold, header))
    distinct = []
    for at, name in enumerate(header):
        if fold(name) in taken and fold(name) in used:
            raise InputError(f"'{path}' has two columns named \"{name}\". Rename or remove one.")
        candidate, copy = name or f"column{at}", 0
        while fold(candidate) in taken or (candidate != name and fold(candidate) in given):
            copy += 1
            candidate = f"{name or 'column'}_{copy}"
        taken.add(fold(candidate))
        distinct.append(candidate)
    return distinct


def _left_out(tallies: Sequence[Tally], path: str) -> list[str]:
    rows: Counter[str] = Counter()
    words: Counter[int] = Counter()
    for tally in tallies:
        rows[tally.kind] += tally.cells * (tally.column == 0)
        words[tally.column] += tally.cells * (not tally.kind and tally.form in ("word", "code", "quantity"))
    kinds = not_data(rows, sum(count == rows[""] > 0 for count in words.values()))
    if described := {kind: what for kind, what in kinds.items() if what}:
        count = sum(rows[kind] for kind in described)
        shown = ", ".join(list(described.values())[:3])
        _note(path, f"left out {count} {'row that is' if count == 1 else 'rows that are'} not data: {shown}")
    return list(kinds)


def _text(cursor: DuckDBPyConnection, column: Column, rows: str) -> str:
    text = as_text(column)
    if not column.is_label and (quantities := column.of({"quantity"})):
        _note(column.path, f"\"{column.name}\" is read as text, since '{quantities[0].example}' has a unit")
    if not any(tally.ornate for tally in column.tallies) or not (meant := slips(cursor, text, rows)):
        return text
    typed, plain = next(iter(meant.items()))
    _note(column.path, f"in \"{column.name}\", '{typed}' is read as '{plain}'")
    return f"coalesce({literal(list(meant.values()))}[list_position({literal(list(meant))}, {text})], {text})"


def _note(path: str, what: str) -> None:
    log.warning("fpduck: '%s': %s.", path, what)
