"""A file's cells as text, before they have types."""

import logging
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fpduck.core.sql import literal

# Follows a spreadsheet's true number, so that its 1.234 is never taken for a thousand. Trimmed like a space.
TRUE_NUMBER = "\x1f"
PADDING = " \t\r\n\0\x1a\u00a0\u200b\u202f\u3000\ufeff" + TRUE_NUMBER


@dataclass(frozen=True)
class Grid:
    """The rows below a header. `sql` has the texts c0, c1, …, `filename`, and what `rows.marked` adds."""

    header: tuple[str, ...]
    sql: str
    separators: Mapping[str, str]  # by file
    notes: tuple[str, ...] = ()

    @property
    def cells(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.header))]


def tidy(text: str) -> str:
    """A column's name without padding or line breaks."""
    lines = unicodedata.normalize("NFC", text).strip(PADDING).splitlines()
    return " ".join(line.strip() for line in lines if line)


def fold(name: str) -> str:
    return tidy(name).casefold()


def trimmed(cell: str) -> str:
    return f"trim({cell}, {literal(PADDING)})"


def warn(path: str, what: str) -> None:
    logging.getLogger("fpduck.files").warning("fpduck: '%s': %s.", path, what)


def stack(grids: Sequence[Grid]) -> Grid:
    """The rows of several files, with their columns matched by name."""
    header: dict[tuple[str, int], str] = {}
    selects = []
    for grid in grids:
        folded = list(map(fold, grid.header))
        keys = [(name, folded[:at].count(name)) for at, name in enumerate(folded)]
        header |= {key: name for key, name in zip(keys, grid.header) if key not in header}
        place = {key: at for at, key in enumerate(header)}
        cells = ", ".join(f"{cell} AS c{place[key]}" for cell, key in zip(grid.cells, keys))
        selects.append(f"SELECT filename, first, kind, {cells} FROM ({grid.sql})")
    filled = ", ".join(f"coalesce(c{at}, '') AS c{at}" for at in range(len(header)))
    sql = f"SELECT filename, first, kind, {filled} FROM ({' UNION ALL BY NAME '.join(selects)})"
    separators = {file: separator for grid in grids for file, separator in grid.separators.items()}
    return Grid(tuple(header.values()), sql, separators, max(grid.notes for grid in grids))
