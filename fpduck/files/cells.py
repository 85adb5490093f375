"""A file's cells as text, before they have types, and how people spell an empty one."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from fpduck.core.sql import literal

# Follows a spreadsheet's true number, so that its 1.234 is never taken for a thousand. Trimmed like a space.
TRUE_NUMBER = "\x1f"
PADDING = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff" + TRUE_NUMBER

MISSING = ("", "?", "n/a", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
# These can be true levels (North America, no treatment), so they are missing only among numbers or dates.
MISSING_AMONG_CODES = ("na", "nan", "null", "<na>", "nat")
MISSING_AMONG_NUMBERS = (
    "none",
    "nil",
    "missing",
    "unknown",
    "n.a.",
    "nd",
    "n.d.",
    "-",
    "--",
    "---",
    "–",
    "—",
    ".",
)


@dataclass(frozen=True)
class Grid:
    """The rows below a header: `sql` has the texts c0, c1, … and, for a row of the wrong length, `ragged`."""

    header: tuple[str, ...]
    sql: str
    separator: str = ""

    @property
    def cells(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.header))]


def tidy(text: str) -> str:
    """A column's name without padding or line breaks."""
    lines = unicodedata.normalize("NFC", text).strip(PADDING).splitlines()
    return " ".join(line.strip() for line in lines)


def fold(name: str) -> str:
    return tidy(name).casefold()


def trimmed(cell: str) -> str:
    return f"trim({cell}, {literal(PADDING)})"


def among(value: str, spellings: Sequence[str]) -> str:
    return f"{value} IN ({', '.join(map(literal, spellings))})"


def stack(grids: Sequence[Grid]) -> Grid:
    """The rows of several files, with their columns matched by name."""
    if len(grids) == 1:
        return grids[0]
    keyed = [_keys(grid.header) for grid in grids]
    header: dict[tuple[str, int], str] = {}
    for grid, keys in zip(grids, keyed):
        for key, name in zip(keys, grid.header):
            header.setdefault(key, name)
    selects = []
    for grid, keys in zip(grids, keyed):
        cell_of = dict(zip(keys, grid.cells))
        cells = ", ".join(f"{cell_of.get(key, literal(''))} AS c{at}" for at, key in enumerate(header))
        selects.append(f"SELECT {cells}, ragged FROM ({grid.sql})")
    return Grid(tuple(header.values()), " UNION ALL ".join(selects), grids[0].separator)


def _keys(header: Sequence[str]) -> list[tuple[str, int]]:
    folded = [fold(name) for name in header]
    return [(name, folded[:at].count(name)) for at, name in enumerate(folded)]
