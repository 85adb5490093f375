"""What Spark shuffles: one line for each cell that a partition saw.

A line has its keys as text (k0, k1, …), perhaps the same keys in their own types (t0, t1, …), its count of
rows, and its numbers as bytes, which the JVM moves without looking into them. The numbers are the cell's
moments, or its rows where those are needed. A line with no keys carries a task's survey or its refusal.
"""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpduck.cells.accumulate import moments_of
from fpduck.cells.data import Rows
from fpduck.cells.merge import merge
from fpduck.cells.moments import STATISTICS, Gaps, Moments
from fpduck.cells.survey import Survey
from fpduck.core import errors
from fpduck.core.arrays import Array, take, to_arrow, to_numpy
from fpduck.core.codes import rank
from fpduck.schema.levels import spellings
from fpduck.schema.reading import Keys, Reading, assemble, key_columns, series_builder
from fpduck.schema.roles import Scan

CHUNK_BYTES = 2**26


def holds_rows(scan: Scan) -> bool:
    return scan.needs != ("cells",) or scan.roles.time is not None


def schema(scan: Scan) -> pa.Schema:
    keys = [(f"k{at}", pa.string()) for at in range(len(key_columns(scan.roles)))]
    own = [("rows", pa.float64()), ("numbers", pa.binary()), ("gaps", pa.binary())]
    return pa.schema([*keys, *own, ("survey", pa.binary()), ("refusal", pa.string())])


def of_moments(scan: Scan, texts: list[pa.Array], moments: Moments) -> pa.Table:
    numbers = np.column_stack([getattr(moments, name) for name in STATISTICS])
    gaps = np.stack([moments.gaps.pairs, moments.gaps.sums], axis=1)
    ragged = moments.gap_slots() >= 0
    return _table(scan, texts, moments.n, _bytes(numbers, np.ones(len(moments))), _bytes(gaps, ragged))


def of_rows(scan: Scan, texts: list[pa.Array], rows: Rows, extra: Mapping[str, Array]) -> pa.Table:
    """Each line holds its cell's rows: their weight, time, whether that was a date in text, and features."""
    timing = (extra.get(name, np.zeros(len(rows.cell))) for name in ("time0", "dated"))
    values, cells = np.column_stack([rows.weight, *timing, rows.x]), len(texts[0])
    numbers = _bytes(values[np.argsort(rows.cell, kind="stable")], np.bincount(rows.cell, minlength=cells))
    return _table(scan, texts, np.bincount(rows.cell, rows.weight, cells), numbers, pa.nulls(cells))


def of_survey(layout: pa.Schema, survey: Survey) -> pa.Table:
    return _lone(layout, "survey", pickle.dumps(survey))


def of_refusal(layout: pa.Schema, error: errors.Error) -> pa.Table:
    """A refusal travels as a line: as an exception, Spark would retry it and bury it in a stack trace."""
    return _lone(layout, "refusal", f"{type(error).__name__} {error}")


def _lone(layout: pa.Schema, name: str, value: str | bytes) -> pa.Table:
    return pa.Table.from_pylist([{name: value}], layout)


def parted(lines: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The lines of cells, and the others."""
    is_cell = lines["rows"].is_valid()
    return (
        (lines.filter(is_cell), lines.filter(pc.invert(is_cell)))
        if lines["rows"].null_count
        else (lines, lines[:0])
    )


def add_surveys(lines: pa.Table, survey: Survey) -> None:
    for part in lines["survey"].drop_null().to_pylist():
        survey.add(pickle.loads(part))


def raise_refusal(lines: pa.Table) -> None:
    if said := lines["refusal"].drop_null().to_pylist():
        kind, message = min(said).split(" ", 1)
        raise getattr(errors, kind, errors.InputError)(message)


@dataclass(frozen=True)
class Received:
    """Lines as `Collected`: a slot is a line's position."""

    scan: Scan
    lines: pa.Table

    def texts(self) -> dict[str, pa.Array]:
        return {name: to_arrow(self.lines[f"k{at}"]) for at, name in enumerate(key_columns(self.scan.roles))}

    def reading(self) -> Reading:
        raise_refusal(self.lines)
        keys = Keys(self.texts(), np.arange(len(self.lines)), to_numpy(self.lines["rows"]))
        reading = assemble(self.scan, keys, self)
        if self.scan.roles.time is None:
            return reading
        used = np.flatnonzero(reading.cell >= 0)
        builder = series_builder(self.scan, reading, keys.texts, bool(self._values[0][:, 2].any()))
        builder.add(reading.data.rows or self._rows(used, reading.cell[used]), is_last=True)
        return replace(reading, data=replace(reading.data, series=builder.finish()))

    def merged(self) -> pa.Table:
        """One line for each spelling of the keys."""
        texts = list(self.texts().values())
        cell, example = rank([spellings(column)[0] for column in texts], len(self.lines))
        moments = self.moments(np.arange(len(cell)), cell, len(example))
        assert moments is not None
        return of_moments(self.scan, [take(column, example) for column in texts], moments)

    def moments(self, slot: Array, cell: Array, cells: int) -> Moments | None:
        if "cells" not in self.scan.needs:
            return None
        if holds_rows(self.scan):
            rows = self._rows(slot, cell)
            return moments_of(rows.cell, rows.x, rows.weight, cells)
        d = len(self.scan.features)
        empty = moments_of(np.zeros(0, np.int64), np.zeros((0, d)), np.zeros(0), 0)
        shapes = [getattr(empty, name).shape[1:] for name in STATISTICS]
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
        numbers = _numbers(take(self.lines["numbers"], slot))[0].reshape(len(slot), ends[-1])
        parts = zip(STATISTICS, np.split(numbers, ends[:-1], axis=1), shapes)
        statistics = {name: part.reshape(len(slot), *shape) for name, part, shape in parts}
        squares, sizes = _numbers(take(self.lines["gaps"], slot))
        squares = squares.reshape(np.count_nonzero(sizes), 2, d, d)
        gaps = Gaps(np.flatnonzero(sizes), squares[:, 0], squares[:, 1])
        return merge(Moments(**statistics, gaps=gaps), cell, cells)

    def rows(self, slot: Array, cell: Array) -> Rows | None:
        return None if "cells" in self.scan.needs else self._rows(slot, cell)

    def _rows(self, slot: Array, cell: Array) -> Rows:
        (values, sizes), cell_of = self._values, np.full(len(self.lines), -1)
        cell_of[slot] = cell
        cells = np.repeat(cell_of, sizes)
        time = values[:, 1] if self.scan.roles.time else None
        return Rows(cells, values[:, 3:], values[:, 0], time).take(np.flatnonzero(cells >= 0))

    @cached_property
    def _values(self) -> tuple[Array, Array]:
        """All rows, as `of_rows` wrote them, and how many each line has."""
        numbers, sizes = _numbers(take(self.lines["numbers"], np.arange(len(self.lines))))
        width = 3 + len(self.scan.features)
        return numbers.reshape(-1, width), sizes // width


def whole_bags(batches: Iterable[pa.RecordBatch], scan: Scan) -> Iterator[pa.Table]:
    """Lines that are sorted by bag, in chunks of bounded size that split no bag."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in filter(len, batches):
        if size >= CHUNK_BYTES:
            others = np.zeros(len(batch), bool)
            for name in bag_columns(scan):
                others |= ~to_numpy(pc.is_in(batch[name], held[-1][name][-1:]))
            if others.any():
                cut = int(np.argmax(others))
                yield pa.Table.from_batches([*held, batch[:cut]])
                held, size, batch = [], 0, batch[cut:]
        held.append(batch)
        size += batch.nbytes
    if held:
        yield pa.Table.from_batches(held)


def bag_columns(scan: Scan) -> list[str]:
    return [f"k{key_columns(scan.roles).index(name)}" for name in scan.roles.bag]


def _table(scan: Scan, texts: list[pa.Array], rows: Array, numbers: pa.Array, gaps: pa.Array) -> pa.Table:
    columns = [*texts, to_arrow(rows), numbers, gaps, pa.nulls(len(rows)), pa.nulls(len(rows))]
    return pa.Table.from_arrays(columns, schema(scan).names).cast(schema(scan))


def _bytes(values: Array, counts: Array) -> pa.Array:
    """Each value holds the next `count` rows of the array."""
    width = 8 * int(np.prod(values.shape[1:]))
    offsets = np.concatenate([[0], np.cumsum(counts) * width]).astype(np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(np.ascontiguousarray(values, np.float64).ravel())]
    return pa.Array.from_buffers(pa.large_binary(), len(counts), buffers)


def _numbers(column: pa.Array) -> tuple[Array, Array]:
    """All the numbers of a fresh column of bytes, and how many each value holds."""
    sizes = to_numpy(pc.binary_length(column)).astype(np.int64) // 8
    return np.frombuffer(column.buffers()[2] or b"", np.float64, sizes.sum()), sizes
