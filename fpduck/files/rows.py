"""Rows that are not data: empty ones, notes, repeated headers and totals."""

from collections.abc import Mapping

from fpduck.core.errors import PREFIX
from fpduck.core.sql import literal
from fpduck.files.cells import PADDING, Grid, trimmed

_NOTE = r"^[#*`]|: |\S+ \S+ \S"
_TOTAL = (
    r"(?i)^((.* )?(sub-?)?totals?|total .*|sum|mean|average|avg|summe|gesamt(summe|ergebnis)?|totale|totaal"
    r"|suma|somme|итого|合计|合計):?$"
)
_TOTAL_KIND, _LEVEL_KIND = "total:", "level:"


def with_kinds(grid: Grid, path: str) -> str:
    """The grid with a column `kind`, which is '' for an ordinary row. A ragged one stops the query."""
    rest = f"ltrim(concat_ws(chr(30), {', '.join(grid.cells)}), {literal(PADDING + chr(30))})"
    first = f"""CASE WHEN regexp_matches(c0, '^[[:alnum:]]') THEN trim(c0)
        ELSE nullif({trimmed(f"split_part({rest}, chr(30), 1)")}, '') END"""
    joined = f"concat({', '.join(grid.cells)})"
    letters = "regexp_replace({}, '[0-9][eE][-+]?[0-9]|\\PL', '', 'g')".format
    squeezed = "lower(regexp_replace({}, '\\s', '', 'g'))".format
    names = [name for name in grid.header if name]
    # One field alone is a note, unless it is rows run together, or a row with another separator.
    is_a_row = literal(rf"\n|([,;|\t]\S[^,;|\t]*){{{min(len(names) - 1, 3)}}}")
    # The cheap test on the first cell comes first, so that an ordinary row costs little.
    return f"""
        SELECT *, CASE
            WHEN first IS NULL THEN 'empty'
            WHEN CASE WHEN {len(names) > 1} AND lower(first) = lower({literal(names[0])})
                THEN {squeezed(joined)} = {squeezed(literal("".join(names)))} END THEN 'header'
            WHEN CASE WHEN {len(names) > 2}
                AND coalesce(NOT regexp_matches(ragged, {is_a_row}), regexp_matches(first, {literal(_NOTE)}))
                THEN {trimmed(joined)} = {trimmed("first")} END THEN 'note'
            WHEN CASE WHEN regexp_matches(first, {literal(_TOTAL)})
                THEN {letters(joined)} = {letters("first")} END THEN '{_TOTAL_KIND}' || first
            WHEN ragged IS NOT NULL THEN error({_refusal(grid, path)})
            WHEN regexp_matches(first, {literal(_TOTAL)}) THEN '{_LEVEL_KIND}' || first
            ELSE '' END AS kind
        FROM (SELECT *, {first} AS first FROM ({grid.sql}))"""


def _refusal(grid: Grid, path: str) -> str:
    cause = f"{PREFIX}a row of '{path}' does not have the header's {len(grid.header)} fields: '"
    remedy = f"'. Fill it out, put quotes around values that hold {grid.separator!r}, and close every quote."
    return f"{literal(cause)} || regexp_replace(left(ragged, 80), '\\s', ' ', 'g') || {literal(remedy)}"


def not_data(rows: Mapping[str, int], worded_columns: int) -> dict[str, str]:
    """The kinds to leave out, given the rows of each, with the words for them.

    'Total' or 'average' can be a level. It marks a total only where it has no words beside it, and
    either stands once or lacks the words that ordinary rows have in other columns.
    """
    left_out = {"empty": "", "header": "a repeated header", "note": "a note"}
    for kind, count in rows.items():
        word = kind.removeprefix(_TOTAL_KIND)
        if word != kind and _LEVEL_KIND + word not in rows and (count == 1 or worded_columns > 1):
            left_out[kind] = f"'{word}'"
    return {kind: words for kind, words in left_out.items() if kind in rows}
