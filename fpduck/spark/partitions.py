"""What runs on the executors. Each task has a DuckDB of its own, in memory, for the generated SQL."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from fpduck.calls import planner
from fpduck.calls.request import BAG, Plan, Request
from fpduck.cells.survey import Survey
from fpduck.core.arrays import Array, table, take, to_arrow, to_numpy
from fpduck.core.errors import Error
from fpduck.core.sql import quote
from fpduck.engine.invoke import as_fpduck_errors
from fpduck.queries.scan import as_text, row_sql
from fpduck.schema import inference
from fpduck.schema.intake import Intake
from fpduck.schema.numbers import survey_for
from fpduck.schema.reading import key_columns
from fpduck.schema.roles import Scan
from fpduck.spark import lines
from fpduck.spark.shipping import Shipped

Batches = Iterable[pa.RecordBatch]
STEP_BYTES = 2**23
PARTS = pa.schema([("part", pa.binary()), ("refusal", pa.string())])


@dataclass(frozen=True)
class Reader:
    """A partition's columns are `names`, in this order."""

    scan: Scan
    names: tuple[str, ...]

    def ruled_out(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """The inferred factors that this sample of the source shows to be none."""
        layout = pa.schema([("name", pa.string()), ("refusal", pa.string())])
        try:
            with self.connected() as con:
                for sample in self._steps(batches, size=np.inf):
                    names = self.names
                    texts = selected(con, sample, [f"{quote(name)}::VARCHAR" for name in names])
                    dropped = inference.ruled_out(self.scan, dict(zip(names, texts)))
                    yield from (
                        table({"name": dropped, "refusal": [None] * len(dropped)}).cast(layout).to_batches()
                    )
        except Error as error:
            yield from lines.of_refusal(layout, error).to_batches()

    def cells(self, batches: Batches, typed: Mapping[str, pa.Field]) -> Iterator[pa.RecordBatch]:
        """Rows to lines. The keys that are in `typed` also go along in their own types."""
        layout, survey = pa.schema([*lines.schema(self.scan), *typed.values()]), survey_for(self.scan)
        try:
            with self.connected() as con:
                steps = self._steps(batches, STEP_BYTES)
                while (made := self._some_cells(con, steps, typed, survey)) is not None:
                    yield from made.to_batches()
            if self.scan.trains:
                yield from lines.of_survey(layout, survey).to_batches()
        except Error as error:
            yield from lines.of_refusal(layout, error).to_batches()

    def merged(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        for chunk in lines.whole_bags(batches, self.scan):
            cells, others = lines.parted(chunk)
            yield from others.to_batches()
            if len(cells):
                yield from lines.Received(self.scan, cells).merged().to_batches()

    def series(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Lines of rows to whole bags in time order, as pickled `Data` with no moments."""
        try:
            for chunk in lines.whole_bags(batches, self.scan):
                part = replace(lines.Received(self.scan, chunk).reading().data, moments=None)
                yield pa.RecordBatch.from_pylist([{"part": pickle.dumps(part)}], PARTS)
        except Error as error:
            yield from lines.of_refusal(PARTS, error).to_batches()

    def scored(
        self,
        batches: Batches,
        model: Shipped,
        call: str,
        arguments: Mapping[str, Any],
        columns: Mapping[str, str],
        layout: pa.Schema,
    ) -> Iterator[pa.RecordBatch]:
        """Lines to a call's result, by the plan that DuckDB would run."""
        with self.connected() as con:
            for chunk in lines.whole_bags(batches, self.scan):
                plan: Plan = planner(call)(
                    Request(call, arguments, con.cursor, model, columns=self.scan.columns)
                )
                reading = lines.Received(self.scan, chunk).reading()
                result = plan.run(reading)  # type: ignore[call-arg]
                if not len(result.get(BAG, ())):
                    continue
                line = reading.entry[to_numpy(to_arrow(result[BAG]))]
                keys = [take(chunk[name], line) for name in chunk.column_names if name.startswith("t")]
                own = typed_result(con, columns, result)
                yield from pa.Table.from_arrays(keys + own, layout.names).cast(layout).to_batches()

    @contextmanager
    def connected(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with duckdb.connect(config={"threads": 1}) as con, as_fpduck_errors(con):
            yield con

    def _steps(self, batches: Batches, size: float) -> Iterator[pa.Table]:
        """Spark's batches are too small to be worth a query each."""
        held, total = [], 0
        for batch in filter(len, batches):
            held.append(batch)
            if (total := total + batch.nbytes) >= size:
                yield pa.Table.from_batches(held).rename_columns(self.names)
                held, total = [], 0
        if held:
            yield pa.Table.from_batches(held).rename_columns(self.names)

    def _some_cells(
        self,
        con: duckdb.DuckDBPyConnection,
        steps: Iterator[pa.Table],
        typed: Mapping[str, pa.Field],
        survey: Survey,
    ) -> pa.Table | None:
        """The lines of as many steps as fill a chunk, so that a task's memory is bounded."""
        needs = ("rows",) if lines.holds_rows(self.scan) else ("cells",)
        scan = replace(self.scan, needs=needs, inferred=frozenset())  # a part is no ground for inference
        names = [scan.column(name) for name in key_columns(scan.roles)]
        intake, firsts, held, d = Intake(scan, survey), [], 0, len(scan.features)
        for step in steps:
            slots = intake.feed(selected(con, step, [row_sql(scan)])[0])
            new: Array = np.zeros(0, np.int64) if slots is None else np.flatnonzero(slots >= 0)
            firsts.append(step.select(names).take(to_arrow(new)))
            held += len(new) * 4 * (d + 6) ** 2 if "cells" in scan.needs else step.nbytes
            if held >= lines.CHUNK_BYTES:
                break
        if not firsts:
            return None
        keys, slot = pa.concat_tables(firsts), np.arange(len(intake.collector.close()))
        texts = selected(con, keys, [as_text(quote(name), scan.columns[name]) for name in names])
        if (moments := intake.collector.moments(slot, slot, len(slot))) is not None:
            made = lines.of_moments(scan, texts, moments)
        else:
            rows = intake.collector.rows(slot, slot)
            assert rows is not None
            made = lines.of_rows(scan, texts, rows, intake.collector.kept_extra)
        for name, field in typed.items():
            made = made.append_column(field, keys[name].cast(field.type))
        return made.filter(to_arrow(to_numpy(made["rows"]) > 0))


def selected(con: duckdb.DuckDBPyConnection, source: pa.Table, expressions: list[str]) -> list[pa.Array]:
    con.register("__fp_source", source)
    listed = ", ".join(f"{expression} AS c{at}" for at, expression in enumerate(expressions))
    return list(map(to_arrow, con.sql(f"SELECT {listed} FROM __fp_source").to_arrow_table().columns))


def typed_result(
    con: duckdb.DuckDBPyConnection, columns: Mapping[str, str], result: Mapping[str, Any]
) -> list[pa.Array]:
    """A plan's own columns in their SQL types. One that the result lacks is NULL, and so is NaN."""
    casts = []
    for name, sql_type in columns.items():
        value = f"{quote(name) if name in result else 'NULL'}::{sql_type}"
        if name != BAG:
            casts.append(f"nullif({value}, 'NaN')" if sql_type == "DOUBLE" else value)
    return selected(con, table(result), casts)
