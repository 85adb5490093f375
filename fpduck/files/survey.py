"""One pass over all of a file, which counts how each column's values are written."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event

from duckdb import DuckDBPyConnection, InvalidInputException

from fpduck.core import progress
from fpduck.core.sql import literal
from fpduck.files.cells import TRUE_NUMBER, Grid, trimmed
from fpduck.schema.spellings import DATES, ISO_TYPES, date_sql, digits_sql, form_sql

# With three decimals, it could be a thousand.
_PLAIN_DECIMAL = r"-?\d+\.(\d\d?|\d{4,})([eE][-+]?\d+)?"
# 'day.' and 'ｄａｙ' may be slips for 'day'.
_WIDE, _NARROW = ("".join(chr(code + shift) for code in range(0x21, 0x7F)) for shift in (0xFEE0, 0))
_PLAINEST = f"rtrim(translate(value, {literal(_WIDE)}, {literal(_NARROW)}), '.')"
_LOCAL = literal(sorted(DATES.keys() - ISO_TYPES.keys()))
_SHORT_DATE = literal(r"^\d\d[-/.]\d\d[-/.]\d\d(\D|$)")
# Most dates need not be parsed to know that they can be: every month has 28 days.
_SAFE_DAY, _SAFE_CLOCK = r"(0?[1-9]|1\d|2[0-8])", r"([01]?\d|2[0-3])(:[0-5]\d){1,2}"
_SAFE_DATE = literal(rf"{_SAFE_DAY}(\.(0?[1-9]|1[0-2])\.|/{_SAFE_DAY}/)\d+( {_SAFE_CLOCK})?")
_FORM = f"""CASE WHEN looks NOT IN {_LOCAL} THEN looks WHEN regexp_full_match(value, {_SAFE_DATE}) THEN looks
    WHEN {date_sql("value", "looks = 'month_first'")} IS NULL THEN 'bad_date'
    ELSE looks END"""


@dataclass(frozen=True)
class Tally:
    """The cells of one column that are written in one form."""

    file: str  # '' for all files together
    column: int
    form: str
    percent: bool
    cells: int
    distinct: int
    example: str  # the first in text order
    last: str
    untidy: bool  # padded, or with accents as separate characters
    slip: str | None  # a value that is also there in a plainer spelling
    castable: bool  # DuckDB's cast reads it as a number
    exact: bool  # and a DOUBLE gives back the same text
    short_dates: list[str]  # the distinct days written like 24/01/13


def survey(
    cursor: DuckDBPyConnection, grid: Grid, rows: str, labels: Collection[int], by_file: bool = False
) -> list[Tally]:
    """`rows` are the grid's rows of data; `labels` are the columns in which every spelling matters."""
    # Plain decimals are most of a measurement file. They count as one value, so the patterns see few.
    keys = [
        cell if at in labels else f"if(regexp_full_match({cell}, {literal(_PLAIN_DECIMAL)}), '0.5', {cell})"
        for at, cell in enumerate(grid.cells)
    ]
    query = f"""
        WITH cells AS (
            SELECT filename, unnest(range({len(keys)})) AS at_,
                unnest([{", ".join(keys)}]) AS raw FROM {rows}
        ), counted AS (
            SELECT {"filename" if by_file else "''"} AS file, at_, raw, count(*) AS cells
            FROM cells GROUP BY ALL
        ), tidied AS (
            SELECT *, nfc_normalize({trimmed("raw")}) AS value, {digits_sql("value")} AS digits FROM counted
        ), formed AS (
            SELECT *, if(ends_with(raw, '{TRUE_NUMBER}'), 'stored', {form_sql("value", "digits")}) AS looks,
                CASE WHEN looks IN ('word', 'code') THEN {_PLAINEST} END AS plainest
            FROM tidied
        )
        SELECT file, at_, {_FORM}, contains(value, '%'), sum(cells), count(*), min(value), max(value),
            bool_or(value <> raw), min(value) FILTER (plainest <> value
                AND (at_, plainest) IN (SELECT (at_, value) FROM formed WHERE plainest = value)),
            bool_and(TRY_CAST(raw AS DOUBLE) IS NOT NULL),
            bool_and(coalesce(TRY_CAST(value AS DOUBLE)::VARCHAR IN (value, value || '.0'), false)),
            coalesce(list(DISTINCT value[:8])
                FILTER (looks IN {_LOCAL} AND regexp_matches(value, {_SHORT_DATE})), [])
        FROM formed GROUP BY ALL ORDER BY ALL"""
    with _showing_progress(cursor):
        return [Tally(*row) for row in cursor.execute(query).fetchall()]


@contextmanager
def _showing_progress(cursor: DuckDBPyConnection) -> Iterator[None]:
    done = Event()

    def follow() -> None:
        with progress.counting("surveying the file", 100, "%") as counter:
            while not done.wait(0.2):
                counter.update(max(int(cursor.query_progress()) - counter.n, 0))

    with ThreadPoolExecutor(1) as follower:
        if progress.wanted():
            with suppress(InvalidInputException):  # the configuration is locked
                cursor.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
            follower.submit(follow)
        try:
            yield
        finally:
            done.set()
