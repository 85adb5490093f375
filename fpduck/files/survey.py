"""One pass over all of a file, which counts how each column's values are written."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event, Thread

from duckdb import DuckDBPyConnection, InvalidInputException

from fpduck.core import progress
from fpduck.core.sql import literal
from fpduck.files import dates, numbers
from fpduck.files.cells import MISSING, MISSING_AMONG_CODES, MISSING_AMONG_NUMBERS, Grid, among, trimmed
from fpduck.files.spellings import plain

# With three decimals, it could be a thousand.
_PLAIN_DECIMAL = r"-?\d+\.(\d\d?|\d{4,})([eE][-+]?\d+)?"
_QUANTITY = r"-?\p{Sc} ?\d[\d.,]*|-?\d+[.,][\d.,]+ ?[\pL\p{Sc}°/]{1,5}"


@dataclass(frozen=True)
class Tally:
    """The cells of one column, in rows of one kind, that are written in one form."""

    kind: str
    column: int
    form: str
    percent: bool
    cells: int
    distinct: int
    example: str  # the first in text order
    last: str
    untidy: bool  # padded, or with accents as separate characters
    ornate: bool  # has a plainer spelling
    castable: bool  # DuckDB's cast reads it as a number
    exact: bool  # and a DOUBLE gives back the same text


def survey(cursor: DuckDBPyConnection, grid: Grid, rows: str, labels: Collection[int]) -> list[Tally]:
    """`rows` is the grid with its `kind`; `labels` are the columns in which every spelling matters."""
    # Plain decimals are most of a measurement file. They count as one value, so the patterns see few.
    keys = [
        cell if at in labels else f"if(regexp_full_match({cell}, {literal(_PLAIN_DECIMAL)}), '0.5', {cell})"
        for at, cell in enumerate(grid.cells)
    ]
    query = f"""
        WITH cells AS (
            SELECT kind, unnest(range({len(keys)})) AS at_, unnest([{", ".join(keys)}]) AS raw FROM ({rows})
        ), counted AS (
            SELECT kind, at_, raw, count(*) AS cells FROM cells GROUP BY ALL
        ), tidied AS (
            SELECT *, nfc_normalize({trimmed("raw")}) AS value, {numbers.bare("raw")} AS digits FROM counted
        ), formed AS (
            SELECT *, CASE
                WHEN {among("lower(value)", MISSING)} THEN 'missing'
                WHEN {among("lower(value)", MISSING_AMONG_CODES)} THEN 'missing_code'
                WHEN {among("lower(value)", MISSING_AMONG_NUMBERS)} THEN 'missing_number'
                WHEN lower(value) IN ('true', 'false') THEN 'boolean'
                ELSE coalesce(
                    {numbers.form("digits", "raw")}, {dates.form("value")},
                    CASE WHEN regexp_full_match(value, {literal(_QUANTITY)}) THEN 'quantity'
                        WHEN regexp_matches(value, '[0-9]') THEN 'code' ELSE 'word' END
                ) END AS form
            FROM tidied
        )
        SELECT kind, at_, form, contains(value, '%'), sum(cells), count(*), min(value), max(value),
            bool_or(value <> raw), bool_or(value <> {plain("value")}),
            bool_and(TRY_CAST(raw AS DOUBLE) IS NOT NULL),
            bool_and(coalesce(TRY_CAST(value AS DOUBLE)::VARCHAR IN (value, value || '.0'), false))
        FROM formed GROUP BY ALL ORDER BY ALL"""
    with _showing_progress(cursor):
        return [Tally(*row) for row in cursor.execute(query).fetchall()]


@contextmanager
def _showing_progress(cursor: DuckDBPyConnection) -> Iterator[None]:
    if not progress.wanted():
        yield
        return
    with suppress(InvalidInputException):  # the configuration is locked
        cursor.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    done = Event()

    def follow() -> None:
        if done.wait(0.2):
            return
        with progress.counting("surveying the file", 100, "%") as counter:
            shown = 0
            while not done.wait(0.2):
                counter.update(step := max(int(cursor.query_progress()) - shown, 0))
                shown += step

    follower = Thread(target=follow)
    follower.start()
    try:
        yield
    finally:
        done.set()
        follower.join()
