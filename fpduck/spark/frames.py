"""A Spark DataFrame as a source: its columns in DuckDB's terms, and the jobs that make its cells."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, functions, types
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from fpduck.core.errors import InputError
from fpduck.schema import inference
from fpduck.schema.reading import Reading
from fpduck.schema.roles import Scan
from fpduck.spark import lines
from fpduck.spark.partitions import Reader

# Up to 4.1, pyspark assumes UTC and takes no such argument.
IN_UTC: dict[str, Any] = {"timezone": "UTC"} if "timezone" in signature(to_arrow_type).parameters else {}


class Frame:
    def __init__(self, con: Connection, dataframe: Any) -> None:
        if not isinstance(dataframe, DataFrame):
            given = type(dataframe)
            package = given.__module__.split(".")[0].lstrip("_").replace("builtins", "Python")
            raise InputError(
                f"the source must be a Spark DataFrame, not a {package} {given.__name__}. "
                "For other sources use the calls in fpduck itself."
            )
        if dataframe.isStreaming:
            raise InputError("a stream has no whole bags. Call this on each batch, with foreachBatch.")
        empty = pa.schema(
            [(field.name, _arrow_type(field.dataType)) for field in dataframe.schema]
        ).empty_table()
        described = con.from_arrow(empty)
        self.columns = dict(zip(described.columns, map(str, described.types)))
        self.fields = dict(zip(self.columns, dataframe.schema))
        # Columns go by position, so that no name is ever parsed by Spark.
        self._alias = {name: f"c{at}" for at, name in enumerate(self.columns)}
        self._frame = dataframe.toDF(*self._alias.values())
        self._time_zone = con.sql("SELECT current_setting('TimeZone')").fetchall()[0][0]

    def reader(self, scan: Scan) -> Reader:
        names = dict.fromkeys([*map(scan.column, scan.roles.used()), *filter(None, [scan.multiplicity])])
        return Reader(scan, tuple(names), self._time_zone)

    def cells_by_bag(self, reader: Reader, typed: list[str]) -> DataFrame:
        """Lines, with each bag's together in one partition. The keys in `typed` keep their types too."""
        own = [types.StructField(f"t{at}", self.fields[name].dataType) for at, name in enumerate(typed)]
        fields = {name: pa.field(field.name, _arrow_type(field.dataType)) for name, field in zip(typed, own)}
        schema = types.StructType([*from_arrow_schema(lines.schema(reader.scan)), *own])
        made = self._select(reader.names).mapInArrow(partial(reader.cells, typed=fields), schema)
        bag = lines.bag_columns(reader.scan)
        return made.repartition(*bag).sortWithinPartitions(*bag)

    def reading(self, scan: Scan) -> Reading:
        """The whole source's cells, on the driver."""
        if scan.guessed_text:
            scan = replace(scan, roles=scan.roles.without(self._ruled_out(scan)))
        reader = self.reader(scan)
        cells = self.cells_by_bag(reader, typed=[])
        reading = lines.Received(scan, cells.mapInArrow(reader.merged, cells.schema).toArrow()).reading()
        if scan.inferred == {"factors", "features"}:
            inference.refuse_codes(scan, reading.roles, self._whole_numbers(scan, reading))
        return reading

    def _select(self, names: tuple[str, ...]) -> DataFrame:
        return self._frame.select(*(self._alias[name] for name in names))

    def _ruled_out(self, scan: Scan) -> list[str]:
        """A column of names would give each row a cell of its own, so a sample is looked at first."""
        reader = Reader(scan, scan.guessed_text, self._time_zone)
        sample = self._select(reader.names).coalesce(1).limit(inference.SAMPLE_ROWS)
        found = sample.mapInArrow(reader.ruled_out, "name string, refusal string").toArrow()
        lines.raise_refusal(found)
        return found["name"].to_pylist()

    def _whole_numbers(self, scan: Scan, reading: Reading) -> Mapping[str, tuple[int, float, bool]]:
        """Takes a second pass, over those features only whose least and greatest in every cell are whole."""
        cells = reading.data.moments
        assert cells is not None
        fractional = (cells.low % 1 > 0) | (cells.high % 1 > 0)
        suspects = [name for name, column in zip(scan.features, fractional.T) if not column.any()]
        if not suspects or not reading.data.bags:
            return {}
        frame, summaries = self._frame, []
        if scan.multiplicity:
            frame = frame.where(
                functions.coalesce(frame[self._alias[scan.multiplicity]] > 0, functions.lit(True))
            )
        for name in suspects:
            value = frame[self._alias[name]].cast("double")
            value = functions.when(functions.abs(value) < float("inf"), value)
            span, whole = functions.max(value) - functions.min(value), functions.bool_and(value % 1 == 0)
            summaries.append(
                functions.struct(functions.count_distinct(value), span, functions.count(value), whole)
            )
        return {
            name: (distinct, span, count > distinct)
            for name, (distinct, span, count, whole) in zip(suspects, frame.agg(*summaries).collect()[0])
            if whole
        }


def _arrow_type(kind: types.DataType) -> pa.DataType:
    """Whatever has no Arrow type counts as nested: left out if it is inferred, and refused if it is named."""
    try:
        return to_arrow_type(kind, **IN_UTC)
    except PySparkException:
        return pa.list_(pa.binary())
