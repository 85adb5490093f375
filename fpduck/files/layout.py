"""Where a table starts, among the titles and export details above it and the units below its header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fpduck.files.cells import fold, tidy
from fpduck.schema.spellings import is_date, is_gap, is_number

Rows = Sequence[Sequence[str]]

HEAD_ROWS = 200
EMPTY, GAP, VALUE, WORD = " ", "?", "9", "a"


@dataclass(frozen=True)
class Layout:
    headings: tuple[tuple[str, ...], ...]  # the header, if there is one, and the rows of units below it
    data_at: int
    numeric: frozenset[int]  # the columns of numbers or dates


def names_found(rows: Rows, names: Sequence[str]) -> list[int]:
    """For each row, how many of `names` it holds."""
    wanted = set(map(fold, names))
    return [len(wanted.intersection(map(fold, row))) if wanted else 0 for row in rows]


def find_layout(rows: Rows, names: Sequence[str]) -> Layout:
    """The header holds the most of `names`; failing that, the most words of any row before the numbers."""
    kinds = ["".join(map(_kind, row)) for row in rows]
    filled = [len(kind) - kind.count(EMPTY) for kind in kinds]
    # Titles and notes are short, so the table's rows are those that hold most of the cells.
    usual = max(Counter(filled).items(), key=lambda seen: (seen[0] * seen[1], seen[0]))[0]
    full = [at for at, cells in enumerate(filled) if cells > usual / 2]
    width = Counter(len(rows[at]) for at in full).most_common(1)[0][0]
    full = [at for at in full if filled[at] <= width or VALUE not in kinds[at]]

    def numeric_among(lines: Sequence[int]) -> frozenset[int]:
        columns = ("".join(kinds[line][at : at + 1] for line in lines) for at in range(width))
        return frozenset(at for at, column in enumerate(columns) if column.count(VALUE) > column.count(WORD))

    numeric = numeric_among([at for at in full if VALUE in kinds[at]])

    def in_numeric(line: int) -> set[str]:
        return {kind for at, kind in enumerate(kinds[line]) if at in numeric}

    plain = [at for at in full if set(kinds[at]) == {WORD} and len(set(rows[at])) >= width]
    numbered = (at for at in full if in_numeric(at) - {EMPTY, GAP} == {VALUE})
    start = next((at for at in numbered if at + 1 not in plain[:1]), len(rows))
    # Names may be numbers, as years and wavelengths are, but not below a row that is plainly a header.
    last = min([start, *plain])
    found = names_found(rows, names)

    def likeness(at: int) -> tuple[int, bool, bool, int]:
        # Data frames write their index under an empty name, and R writes its row names under none.
        words = re.sub(f"^{EMPTY}(?={WORD}+$)", WORD, kinds[at]).count(WORD)
        return found[at], at <= start and at in full, filled[at] - 1 <= width <= len(rows[at]) + 1, words

    header = max((at for at in range(len(rows)) if at <= last or VALUE not in kinds[at]), key=likeness)
    below = range(header + 1, len(rows))
    numeric = numeric_among([at for at in below if VALUE in kinds[at]])
    if not found[header] and 2 * sum(kinds[header][at : at + 1] == VALUE for at in numeric) > len(numeric):
        return Layout((), header, numeric)

    # A row with words for numbers is data all the same if its bag or its label comes again.
    levels = {cell for at in below if VALUE in in_numeric(at) for cell in enumerate(rows[at])}
    headings = [header]
    for line in filter(filled.__getitem__, below):
        words = {cell for cell, kind in zip(enumerate(rows[line]), kinds[line]) if kind in (WORD, VALUE)}
        # 'A1' and '2.5 kg' are values gone astray, unlike '°C' and 'm3/h'.
        has_units = any(at in numeric and re.fullmatch(r"\D+|.*[/^].*", text) for at, text in words)
        if words and (not has_units or VALUE in in_numeric(line) or words & levels):
            break
        headings.append(line)
    return Layout(tuple(tuple(map(tidy, rows[at])) for at in headings), headings[-1] + 1, numeric)


def _kind(cell: str) -> str:
    if not (text := tidy(cell)):
        return EMPTY
    return GAP if is_gap(text) else VALUE if is_number(text.lstrip("<>≤≥ ")) or is_date(text) else WORD
