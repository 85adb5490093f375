"""Shape bags."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from fpduck.api.declare import Connection, Moment, Names, Relation, Source, Span, call
from fpduck.api.glossary import KEY
from fpduck.core.errors import InputError
from fpduck.engine.invoke import invoke_macro

ALL = "(source): The source's columns."


@call(
    planner=None,
    arguments={
        "readings": "A source with a row for each reading.",
        "unit": "The column, or list of columns, that says which thing was read.",
        "time": "The column that says when: a date, a timestamp or a number.",
        "lookback": "A window's length: an interval, or a number if `time` is one.",
        "every": "The step from one window's end to the next.",
        "as_of": "In place of `every`: the end of each unit's one window, or 'last' for its last reading.",
        "events": "A source with the `unit` and `time` of each event. No window reaches back past one.",
        "horizon": "How far past a window's end to look for an event.",
        "outcome": "The column that a horizon adds: 'event' or 'time_left'.",
    },
    rows="reading and window that holds it",
    columns=[
        "(readings): The readings' columns.",
        "as_of: The window's end.",
        "event: Whether an event falls within the horizon. NULL if that is not known.",
        "time_left: The time to that event, at most the horizon: in days, or in a numeric time's units.",
    ],
    example="""
        WITH readings AS (SELECT 'E1' AS engine, DATE '2021-01-04' + i::INT AS day FROM range(12) t(i)),
             failures AS (SELECT 'E1' AS engine, DATE '2021-01-09' AS day)
        FROM fp_windows('readings', 'engine', 'day', lookback := INTERVAL 4 DAY, every := INTERVAL 2 DAY,
                        events := 'failures', horizon := INTERVAL 2 DAY);""",
)
def windows(
    con: Connection,
    readings: Source,
    unit: Names,
    time: str,
    lookback: Span,
    *,
    every: Span | None = None,
    as_of: Moment | None = None,
    events: Source = None,
    horizon: Span | None = None,
    outcome: Literal["event", "time_left"] = "event",
) -> Relation:
    """Cuts readings into bags, one for each unit and moment, and labels them from a table of events."""


@call(
    planner=None,
    arguments={"a": "A source.", "b": "Another source."},
    rows="distinct row",
    columns=["(a, b): The columns of both, matched by name.", "multiplicity"],
    example="FROM fp_union('history', 'this_month');",
)
def union(con: Connection, a: Source, b: Source) -> Relation:
    """Unites two bags. Equal rows become one, and their multiplicities add."""


@call(
    planner=None,
    arguments={"columns": "The column, or list of columns, to keep."},
    rows="distinct value of the columns",
    columns=["(columns): Those columns.", "multiplicity"],
    example="FROM fp_project('history', ['label', 'q1']);",
)
def project(con: Connection, source: Source, columns: Names) -> Relation:
    """Keeps some columns, and counts how often each value of them occurs."""


@call(
    planner=None,
    arguments={"columns": "The column, or list of columns, whose values make the parts."},
    rows="row of the source",
    columns=[ALL, "part: 1, 2, … in the order of the columns' values, with NULL last."],
    example="FROM fp_partition('history', ['q1', 'q2']);",
)
def partition(con: Connection, source: Source, columns: Names) -> Relation:
    """Numbers the parts into which some columns divide a bag."""


@call(
    planner=None,
    arguments={
        "labels": "A source with one row for each key.",
        "key": "The column, or list of columns, that both have.",
        "tag": "In place of `labels` and `key`: a struct of constants.",
    },
    rows="row of the source",
    columns=[ALL, "(added): The other columns of `labels`, or the fields of `tag`."],
    example="FROM fp_join('history', tag := {'site': 'north'});",
)
def join(
    con: Connection,
    source: Source,
    labels: Source = None,
    key: Names | None = None,
    *,
    tag: Mapping[str, Any] | None = None,
) -> Relation:
    """Adds constants to each row, or the columns that another table has for its key. No row is lost."""
    if tag and labels is None and key is None:
        return invoke_macro(con, "join", {"source": source, "tag": dict(tag)})
    if tag is None and labels is not None and key is not None:
        return invoke_macro(con, "join", {"source": source, "labels": labels, "key": key})
    raise InputError("join needs either tag={'column': value}, or labels and key.")


@call(
    planner=None,
    arguments={
        "factors": "The categorical columns that divide a bag.",
        "sub_bag": "A column whose distinct values to count.",
    },
    rows="bag and set of conditions",
    columns=[
        KEY,
        "(factors): The factors' levels.",
        "rows",
        "share: Their share of the bag's rows.",
        "sub_bags: How many, if `sub_bag` is given.",
    ],
    example="FROM fp_composition('history', 'bag', ['q1']);",
)
def composition(
    con: Connection, source: Source, bag: Names, factors: Names, sub_bag: Names | None = None
) -> Relation:
    """Tells how each bag's rows divide among the conditions."""


@call(
    planner="views",
    writes=True,
    arguments={
        "name": "The schema to store them in.",
        "unlabelled": "A stored table, view or file of new bags. Adds the paper's rule for them, as views.",
        "n_pcs": "For that rule: the principal axes that it compares.",
        "tau": "For that rule: how much nearer a class must be to win outright.",
    },
    rows="view",
    columns=["schema: Where it is stored.", "view: Its name.", "columns: Its columns."],
    example="CALL fp_views('paper', 'history', bag := 'bag', label := 'label', factors := ['q1', 'q2']);",
)
def views(
    con: Connection,
    name: str,
    source: Source,
    *,
    bag: Names,
    label: str | None = None,
    factors: Names | None = None,
    features: Names | None = None,
    unlabelled: str | None = None,
    n_pcs: int = 2,
    tau: float = 0.1,
) -> Relation:
    """Stores the paper's objects as plain views, which any DuckDB client can read."""
