"""Rows that are not data. One that could be data is left out only where the file proves that it is not."""

import re
from dataclasses import replace

from duckdb import DuckDBPyConnection

from fpduck.core.sql import literal
from fpduck.files.cells import PADDING, Grid, trimmed, warn
from fpduck.files.layout import Rows
from fpduck.schema.spellings import NUMBERS, digits_sql, number_sql

_PROSE = literal(r"^[#*`]|: |\S+ \S+ \S")
_TOTAL = literal(
    r"(?i)^((.* )?(sub-?)?totals?|total .*|sum|mean|average|avg|summe|gesamt(summe|ergebnis)?|totale|totaal"
    r"|suma|somme|итого|合计|合計):?$"
)
_NEVER_DATA = {"empty": "", "heading": "a repeated header", "comment": "a note"}
_NO_PART_OF_A_NAME = f'["{PADDING}]'
_ROW = "concat(filename, chr(30), first)"


def marked(grid: Grid, headings: Rows, refusal: str = "NULL") -> Grid:
    """Adds each row's `first` text and its `kind`, '' for data. A `ragged` row raises the `refusal`."""
    cells = ", ".join(grid.cells)
    rest = f"ltrim(concat_ws(chr(30), {cells}), {literal(PADDING + chr(30))})"
    first = f"""CASE WHEN regexp_matches(c0, '^[[:alnum:]]') THEN trim(c0)
        ELSE nullif({trimmed(f"split_part({rest}, chr(30), 1)")}, '') END"""
    letters = "regexp_replace({}, '[0-9][eE][-+]?[0-9]|\\PL', '', 'g')".format
    openings = [next(filter(None, row), "").lower() for row in headings]
    openings += [f'"{opening}"' for opening in openings]  # quotes stay on after a byte-order mark
    repeats = [re.sub(_NO_PART_OF_A_NAME, "", "".join(row).lower()) for row in headings]
    bare = f"lower(nfc_normalize(regexp_replace(concat({cells}), {literal(_NO_PART_OF_A_NAME)}, '', 'g')))"
    is_alone = f"{len(grid.header) > 2} AND {trimmed(f'concat({cells})')} = {trimmed('first')}"
    # One field alone is no row, unless it is rows run together, or a row with another separator.
    is_a_row = literal(rf"\n|([,;|\t]\S[^,;|\t]*){{{min(len(grid.header) - 1, 3)}}}")
    # The inner CASEs put a cheap test first, so that an ordinary row costs little.
    sql = f"""
        SELECT *, CASE
            WHEN first IS NULL THEN 'empty'
            WHEN CASE WHEN {len(grid.header) > 1} AND lower(first) IN {literal(openings)}
                THEN {bare} IN {literal(repeats)} END
                THEN 'heading'
            WHEN ragged IS NOT NULL THEN CASE
                WHEN regexp_matches(ragged, '^#[ #]') OR {is_alone} AND NOT regexp_matches(ragged, {is_a_row})
                THEN 'comment' ELSE {refusal} END
            WHEN CASE WHEN regexp_matches(first, {_TOTAL})
                THEN {letters(f"concat({cells})")} = {letters("first")} END THEN 'total'
            WHEN CASE WHEN regexp_matches(first, {_PROSE}) THEN {is_alone} END THEN 'remark'
            ELSE '' END AS kind
        FROM (SELECT *, {first} AS first FROM ({grid.sql}))"""
    notes = [f"skipped '{' '.join(filter(None, row))[:60]}' below the header" for row in headings[1:2]]
    if not headings:
        notes = ["its first row reads as data, so its columns are named column0, column1 and so on"]
    return replace(grid, sql=sql, notes=(*grid.notes, *notes))


def data_rows(cursor: DuckDBPyConnection, grid: Grid, path: str) -> str:
    """A total must be below all data and add up. A remark must be there too, and unlike any row's start."""
    census = f"""
        WITH kinds AS (
            SELECT filename, kind, if(kind IN ('total', 'remark'), first, '') AS word,
                any_value({_ROW}) AS id, count(*) AS seen, min(line) AS top, max(line) AS bottom,
                bool_or(regexp_matches(first, {_PROSE})) AS prose
            FROM (SELECT *, row_number() OVER () AS line FROM ({grid.sql})) GROUP BY ALL
        )
        SELECT kind, word, id, seen, top > max(bottom) FILTER (kind = '') OVER file
            AND if(kind = 'total', seen = 1, NOT bool_or(prose) FILTER (kind = '') OVER file)
        FROM kinds WINDOW file AS (PARTITION BY filename) ORDER BY top"""
    found = cursor.execute(census).fetchall()
    footer = {row for kind, _, row, _, is_last in found if is_last and kind == "remark"}
    if totals := [row for kind, _, row, _, is_last in found if is_last and kind == "total"]:
        footer |= _borne_out(cursor, grid, totals)
    left_out = [
        (_NEVER_DATA.get(kind, f"'{word}'"), seen)
        for kind, word, row, seen, _ in found
        if kind in _NEVER_DATA or (kind and row in footer)
    ]
    if count := sum(seen for what, seen in left_out if what):
        shown = ", ".join([*dict.fromkeys(what for what, _ in left_out if what)][:3])
        warn(path, f"left out {count} {'row that is' if count == 1 else 'rows that are'} not data: {shown}")
    if kept := [word for kind, word, row, *_ in found if kind == "total" and row not in footer]:
        warn(path, f"the row '{kept[0]}' is read as data, since it is not a last row that adds up")
    is_data = f"kind = '' OR kind IN ('total', 'remark') AND {_ROW} NOT IN {literal(sorted(footer))}"
    return f"({grid.sql}) WHERE {is_data}" if left_out else f"({grid.sql})"


def _borne_out(cursor: DuckDBPyConnection, grid: Grid, totals: list[str]) -> set[str]:
    """The rows whose every number is the sum, mean or count of its column, under either decimal mark."""
    readings = [number_sql("digits", NUMBERS, [f"{mark}_or_thousand"]) for mark in ("point", "comma")]
    query = f"""
        WITH cells AS (
            SELECT filename, if(kind = 'total' AND {_ROW} IN {literal(totals)}, {_ROW}, '') AS id,
                unnest(range({len(grid.cells)})) AS at_, unnest([{", ".join(grid.cells)}]) AS cell
            FROM ({grid.sql}) WHERE kind IN ('', 'total')
        ), numbers AS (
            SELECT *, unnest([0, 1]) AS mark, TRY_CAST(unnest([{", ".join(readings)}]) AS DOUBLE) AS x
            FROM (SELECT *, {digits_sql(trimmed("cell"))} AS digits FROM cells)
        ), sums AS (
            SELECT filename, id, at_, mark, sum(x) AS x, avg(x) AS mean, count(*) AS n,
                0.5 * 0.1 ** length(regexp_extract(any_value(digits), '[.,](\\d*)$', 1)) AS rounding
            FROM numbers GROUP BY ALL
        )
        SELECT total.id FROM sums AS total JOIN sums AS above USING (filename, at_, mark)
        WHERE total.id <> '' AND above.id = '' AND total.x IS NOT NULL GROUP BY total.id, mark
        -- The cells above may have been rounded after they were added: allow a thousandth for that.
        HAVING bool_and(above.n > 1 AND (total.x = above.n OR coalesce(
            least(abs(total.x - above.x), abs(total.x - above.mean)) <= total.rounding + abs(total.x) / 1000,
            false)))"""
    return {row for (row,) in cursor.execute(query).fetchall()}
