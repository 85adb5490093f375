"""From a grid of text to a clean, typed table."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from fpduck.core.errors import InputError, first_few
from fpduck.core.sql import quote
from fpduck.files.cells import Grid, fold, warn
from fpduck.files.column import DATES, NUMBERS, Column, typed_sql
from fpduck.files.conventions import conventions, may_differ
from fpduck.files.paths import PLACES
from fpduck.files.rows import data_rows
from fpduck.files.survey import Tally, survey


def table_sql(
    cursor: DuckDBPyConnection,
    grid: Grid,
    path: str,
    text: Sequence[str],
    names: Sequence[str],
    ignore: Sequence[str] | None,
) -> str:
    labels, named = set(map(fold, text)), set(map(fold, names))
    header = _distinct_names(cursor, grid.header, named, path)
    rows = data_rows(cursor, grid, path)
    keys = {at for at, name in enumerate(header) if fold(name) in labels}
    tallies = _by_column(survey(cursor, grid, rows, keys))
    columns = {
        at: Column(path, name, cell, tallies[at], at in keys, fold(name) in named)
        for at, (name, cell) in enumerate(zip(header, grid.cells))
        if grid.header[at] or fold(name) in named or any(tally.form != "gap" for tally in tallies[at])
    }
    for note in grid.notes:
        warn(path, note)
    unused = set(map(fold, header if ignore is None else ignore)) - named
    _warn_of_doubts([column for column in columns.values() if fold(column.name) not in unused])

    # Only measurements show what a file's marks mean. Files are told apart only where it can matter.
    measured = {at for at, column in columns.items() if column.holds_numbers or column.holds_dates}
    telling = [tally for at in sorted(measured) for tally in tallies[at]]
    separators = {"": next(iter(grid.separators.values())), **grid.separators}
    if len(grid.separators) > 1 and may_differ({tally.form for tally in telling}, set(separators.values())):
        by_file = survey(cursor, grid, rows, keys, by_file=True)
        telling = [tally for tally in by_file if tally.column in measured]
    meant, told = conventions(telling, separators), _by_column(telling)
    typed = {column.name: typed_sql(column, meant[at], told[at]) for at, column in columns.items()}
    typed |= {name: sql for name, sql in PLACES.items() if name in named - set(map(fold, header))}
    # The names come last, so that a column called c1 or kind cannot shadow one of ours.
    selected = ", ".join(f"{sql} AS v{at}" for at, sql in enumerate(typed.values()))
    return f"SELECT * FROM (SELECT {selected} FROM {rows}) AS file({', '.join(map(quote, typed))})"


def _by_column(tallies: Sequence[Tally]) -> dict[int, list[Tally]]:
    columns = defaultdict(list)
    for tally in tallies:
        columns[tally.column].append(tally)
    return columns


def _distinct_names(
    cursor: DuckDBPyConnection, header: Sequence[str], used: set[str], path: str
) -> list[str]:
    """As DuckDB names them: column3 for a column with no name, and x_1 for a second x."""
    names = [name or f"column{at}" for at, name in enumerate(header)]
    if twice := [name for name, count in Counter(map(fold, names)).items() if count > 1 and name in used]:
        raise InputError(f"'{path}' has two columns named \"{twice[0]}\". Rename or remove one.")
    return cursor.sql(f"FROM (SELECT {', '.join(f'0 AS {quote(name)}' for name in names)})").columns


def _warn_of_doubts(columns: Sequence[Column]) -> None:
    """One warning for each cause, however many columns have it."""
    causes = defaultdict(list)
    for column in columns:
        if column.holds_numbers or column.holds_dates:
            what, forms = ("numbers", NUMBERS) if column.holds_numbers else ("dates", DATES)
            if (strays := column.strays(forms)) and column.of(forms):
                count = sum(tally.cells for tally in strays)
                causes[f"holds {what}; {{}} read as missing"].append(
                    (column, f"{count} like '{strays[0].example}'")
                )
        elif not column.is_label and (quantities := column.of({"quantity"})):
            causes["is read as text, since '{}' has a unit"].append((column, quantities[0].example))
        elif slips := [tally.slip for tally in column.tallies if tally.slip]:
            causes["has '{}' and a plainer spelling of it, which stay two values"].append((column, slips[0]))
    for cause, [(column, example), *others] in causes.items():
        likewise = f"; likewise {first_few((quote(other.name) for other, _ in others), 3)}" if others else ""
        warn(column.path, f"{quote(column.name)} {cause.format(example)}{likewise}")
