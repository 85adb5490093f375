"""Fits and applies models on Spark DataFrames. The models are those that DuckDB stores."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any, Concatenate, ParamSpec, TypeVar

import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from fpduck.core.errors import ArgumentError, InputError, ModelError, missing_extra, nearest

try:
    from pyspark.sql import DataFrame, types
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
except ModuleNotFoundError:
    raise missing_extra("fpduck.spark", "spark") from None

from fpduck import api
from fpduck.calls import planner
from fpduck.calls.request import BAG, Plan, Request
from fpduck.engine.invoke import request_on
from fpduck.queries.answer import without_clashes
from fpduck.schema.roles import AmbiguousColumns
from fpduck.spark.frames import IN_UTC, Frame
from fpduck.spark.partitions import typed_result
from fpduck.spark.shipping import Shipped

# For a label of a DuckDB type that Spark lacks, the nearest that it has. The rest of those become text.
_WIDER = {"UTINYINT": "SMALLINT", "USMALLINT": "INTEGER", "UINTEGER": "BIGINT", "UBIGINT": "DECIMAL(20, 0)"}
_SHARED_TYPES = {"BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL", "DATE"}
_SHARED_TYPES |= {"TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "BLOB"}


Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


def _twin(
    declared: Callable[Concatenate[Connection, str, Any, Arguments], Relation],
    run: Callable[[str, dict[str, Any]], Outcome],
    summary: str,
) -> Callable[Concatenate[Connection, str, DataFrame, Arguments], Outcome]:
    """The declared call, with a DataFrame in the place of its source."""
    call, own = declared.__name__, signature(declared)
    parameters = [
        p.replace(name="dataframe", annotation="DataFrame") if p.name == "source" else p
        for p in own.parameters.values()
    ]
    own = own.replace(parameters=parameters, return_annotation=signature(run).return_annotation)

    def twin(*positional: Any, **keywords: Any) -> Outcome:
        if unknown := sorted(keywords.keys() - own.parameters.keys()):
            raise ArgumentError(
                f"fp_{call} has no argument '{unknown[0]}'. {nearest(unknown[0], own.parameters)}"
            )
        bound = own.bind(*positional, **keywords)
        bound.apply_defaults()
        return run(call, dict(bound.arguments))

    twin.__name__ = twin.__qualname__ = call
    twin.__doc__, twin.__signature__ = f"As `fpduck.{call}`. {summary}", own  # type: ignore[attr-defined]
    return twin


def _planned(call: str, arguments: dict[str, Any]) -> tuple[Connection, Frame, Request, Plan]:
    con, dataframe = arguments.pop("con"), arguments.pop("dataframe")
    request = request_on(con, call, arguments)
    frame = Frame(con, dataframe)
    request = replace(request, columns=frame.columns)
    return con, frame, request, planner(call)(request)


def _on_the_driver(call: str, arguments: dict[str, Any]) -> Relation:
    con, frame, _, plan = _planned(call, arguments)
    assert plan.scan is not None
    if plan.scan.needs != ("cells",):
        raise InputError(
            "this method fits on rows, which stay on Spark's executors. Use the method 'evidence', or fit on "
            "a sample in DuckDB."
        )
    try:
        result = plan.run(frame.reading(plan.scan))  # type: ignore[call-arg]
    except AmbiguousColumns as error:
        raise error.in_python() from None
    with con.cursor() as cursor:
        summary = pa.Table.from_arrays(typed_result(cursor, plan.columns, result), list(plan.columns))
    return con.from_arrow(summary)


def _on_the_executors(call: str, arguments: dict[str, Any]) -> DataFrame:
    con, frame, request, plan = _planned(call, arguments)
    stored, scan = request.model(), plan.scan
    assert scan is not None
    if "independent" not in stored.method.can:
        raise ModelError(
            f"the model '{stored.name}' uses the method '{stored.record['method']}', whose verdicts "
            "depend on the other bags scored, so Spark cannot share them out. Score them in DuckDB."
        )
    columns = {name: _shared(sql_type) for name, sql_type in plan.columns.items() if name != BAG}
    with con.cursor() as cursor:
        empty = typed_result(cursor, columns, {BAG: pa.nulls(0)})
    own = from_arrow_schema(pa.schema(zip(columns, (column.type for column in empty))), True)
    keys = [scan.column(name) for name in dict.fromkeys([*scan.roles.bag, *scan.roles.keep])]
    names = without_clashes(keys, list(columns))
    shown = [types.StructField(name, frame.fields[key].dataType) for name, key in zip(names, keys)]
    reader, schema = frame.reader(scan), types.StructType([*shown, *own])
    layout = to_arrow_schema(schema, **IN_UTC)
    score = partial(
        reader.scored, model=Shipped(stored), call=call, arguments=arguments, columns=columns, layout=layout
    )
    return frame.cells_by_bag(reader, keys).mapInArrow(score, schema)


def _shared(sql_type: str) -> str:
    return sql_type if sql_type.split("(")[0] in _SHARED_TYPES else _WIDER.get(sql_type, "VARCHAR")


_FITTING = "The executors make the cells, and the driver fits on those."
_SCORING = "The executors work out the result, by the model's version that is current now."
fit = _twin(api.fit, _on_the_driver, _FITTING)
update = _twin(api.update, _on_the_driver, _FITTING)
predict = _twin(api.predict, _on_the_executors, _SCORING)
scores = _twin(api.scores, _on_the_executors, _SCORING)
explain = _twin(api.explain, _on_the_executors, _SCORING)
anomalies = _twin(api.anomalies, _on_the_executors, _SCORING)
