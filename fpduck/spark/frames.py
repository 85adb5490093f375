"""A Spark DataFrame as a source: its columns in DuckDB's terms, and the jobs that make its cells."""

import pickle
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, functions, types
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from fpduck.cells.keys import positions
from fpduck.cells.series import united_series
from fpduck.core.errors import InputError
from fpduck.schema import inference, times
from fpduck.schema.kinds import is_number
from fpduck.schema.numbers import survey_for
from fpduck.schema.reading import Reading, surveyed
from fpduck.schema.roles import Roles, Scan
from fpduck.spark import lines
from fpduck.spark.partitions import PARTS, Reader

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

    def reader(self, scan: Scan) -> Reader:
        names = dict.fromkeys([*map(scan.column, scan.roles.used()), *filter(None, [scan.multiplicity])])
        return Reader(scan, tuple(names))

    def cells_by_bag(self, reader: Reader, typed: list[str]) -> DataFrame:
        """Lines, with each bag's together in one partition. The keys in `typed` keep their types too."""
        own = [types.StructField(f"t{at}", self.fields[name].dataType) for at, name in enumerate(typed)]
        fields = {name: pa.field(field.name, _arrow_type(field.dataType)) for name, field in zip(typed, own)}
        schema = types.StructType([*from_arrow_schema(lines.schema(reader.scan)), *own])
        made = self._select(reader.names).mapInArrow(partial(reader.cells, typed=fields), schema)
        bag = lines.bag_columns(reader.scan)
        return made.repartition(*bag).sortWithinPartitions(*bag)

    def reading(self, scan: Scan) -> Reading:
        """The whole source's cells on the driver, and with a time its thinned rows."""
        if scan.sampled_text:
            scan = replace(scan, roles=scan.roles.without(self._ruled_out(scan)))
        if scan.possible_times:
            scan = replace(scan, roles=self._with_inferred_time(scan), possible_times=())
        untimed = replace(scan, roles=replace(scan.roles, time=None))
        reader, survey = self.reader(untimed), survey_for(scan)
        made = self.cells_by_bag(reader, typed=[])
        cells, others = lines.parted(made.mapInArrow(reader.merged, made.schema).toArrow())
        lines.raise_refusal(others)
        lines.add_surveys(others, survey)
        reading = lines.Received(untimed, cells).reading()
        reading = surveyed(scan, replace(reading, roles=replace(reading.roles, time=scan.roles.time)), survey)
        return self._with_series(scan, reading) if scan.roles.time and reading.data.bags else reading

    def _with_series(self, scan: Scan, reading: Reading) -> Reading:
        """A second job, since the executors must know the levels to order and thin the rows."""
        data = reading.data
        reader = self.reader(
            replace(scan, roles=reading.roles, known=data.vocabulary, inferred=frozenset(), trains=False)
        )
        made = self.cells_by_bag(reader, typed=[]).mapInArrow(reader.series, from_arrow_schema(PARTS))
        lines.raise_refusal(received := made.toArrow())
        parts = [pickle.loads(part.as_py()) for part in received["part"]]
        bags = [positions(part.key, data.key) for part in parts]
        bag_of_cell = np.concatenate([np.zeros(0, int), *(bag[part.bag] for bag, part in zip(bags, parts))])
        order = np.argsort(bag_of_cell, kind="stable")
        if not np.array_equal(bag_of_cell[order], data.bag):
            raise InputError("the DataFrame gave other rows when it was read again. Cache it first.")
        series = united_series(
            data, [(part.series, len(part.bag)) for part in parts], np.concatenate(bags), np.argsort(order)
        )
        return replace(reading, data=replace(data, series=series))

    def _with_inferred_time(self, scan: Scan) -> Roles:
        """Takes a job of its own, over the key and the columns that may be the time."""
        names = scan.possible_times
        ranges = [
            functions.struct(functions.min(c).alias("low"), functions.max(c).alias("high"))
            for c in map(self._alias.__getitem__, names)
        ]
        by_bag = self._frame.groupBy(*(self._alias[name] for name in scan.roles.bag))
        bags = by_bag.agg(*(one.alias(f"r{at}") for at, one in enumerate(ranges)))
        overall = []
        for at, name in enumerate(names):
            low, high = bags[f"r{at}.low"], bags[f"r{at}.high"]
            bounds = [functions.min(low), functions.max(high)] * is_number(scan.type_of(name))
            overall.append(functions.struct(functions.bool_or(low < high), *bounds))
        calendars, varying = [], []
        for name, (varies, *bounds) in zip(names, bags.agg(*overall).collect()[0]):
            if not bounds or (None not in bounds and times.is_unix_time(*bounds)):
                calendars.append(name)
                varying += [name] * bool(varies)
        return times.with_time(scan, scan.roles, calendars, varying)

    def _select(self, names: tuple[str, ...]) -> DataFrame:
        return self._frame.select(*(self._alias[name] for name in names))

    def _ruled_out(self, scan: Scan) -> list[str]:
        """A column of names would give each row a cell of its own, so a sample is looked at first."""
        reader = Reader(scan, scan.sampled_text)
        sample = self._select(reader.names).coalesce(1).limit(inference.SAMPLE_ROWS)
        found = sample.mapInArrow(reader.ruled_out, "name string, refusal string").toArrow()
        lines.raise_refusal(found)
        return found["name"].to_pylist()


def _arrow_type(kind: types.DataType) -> pa.DataType:
    """Whatever has no Arrow type counts as nested: left out if it is inferred, and refused if it is named."""
    try:
        return to_arrow_type(kind, **IN_UTC)
    except PySparkException:
        return pa.list_(pa.binary())
