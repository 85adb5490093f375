"""Summarise bags."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fpduck.api.declare import Connection, Names, Relation, Source, call
from fpduck.api.glossary import KEY
from fpduck.engine.frames import readable
from fpduck.engine.invoke import invoke, read


@call(
    planner="summaries",
    rows="bag, set of conditions and feature",
    columns=[
        KEY,
        "(factors): The factors' levels.",
        "feature",
        "rows",
        "measured: How many of them have a value.",
        "mean: The values' mean.",
        "sd: Their sample standard deviation.",
        "min: The lowest.",
        "max: The highest.",
    ],
    example="FROM fp_cells('history', 'bag', ['q1', 'q2'], ['x1', 'x2']);",
)
def cells(
    con: Connection,
    source: Source,
    bag: Names,
    factors: Names | None = None,
    features: Names | None = None,
    *,
    ignore: Names | None = None,
) -> Relation:
    """Gives the statistics of each cell: the rows of one bag under one set of conditions."""


@call(
    planner="summaries",
    arguments={
        "factors": "Categorical columns, each level of which adds columns. None if not given.",
        "levels": "A struct with a list for each factor: the levels that get columns. All, if not given.",
    },
    rows="bag",
    columns=[
        KEY,
        "rows__count: How many rows it has.",
        "(more): A DOUBLE for each summary, such as `temp__mean`, `temp__slope` or `temp__sd__shift_night`.",
    ],
    example="FROM fp_features('history', 'bag', ['q2'], ['x1', 'x2']);",
)
def features(
    con: Connection,
    source: Source,
    bag: Names,
    factors: Names | None = None,
    features: Names | None = None,
    time: str | None = None,
    *,
    ignore: Names | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> Relation:
    """Summarises each bag in one row of named numbers, which any other learner can take."""
    given = {"bag": bag, "factors": factors, "features": features, "time": time, "ignore": ignore}
    if factors and levels is None:  # read here, where frames and temporary tables can be seen
        source = readable(source)  # a stream may give its rows only once
        found = read(con, source, factors=factors, features=[]).vocabulary
        levels = dict(zip(found.factors, found.levels))
    return invoke(con, "features", {"source": source, **given, "levels": levels and dict(levels)})
