"""Takes in a source's rows as they stream by, from any number of threads."""

from collections.abc import Callable, Collection
from threading import Lock, Semaphore

import numpy as np
import pyarrow as pa

from fpduck.cells.accumulate import Accumulator
from fpduck.cells.chunks import Layout
from fpduck.cells.data import Rows
from fpduck.cells.merge import merge
from fpduck.cells.moments import Moments
from fpduck.cells.numbering import Numbering
from fpduck.core.arrays import Array
from fpduck.core.limits import LARGEST_VALUE, require_memory

BATCH_VALUES = 2**21  # enough for several rows of each cell, which are added much faster together
MAX_FILLING = 4  # batches; more threads than that wait, since the interpreter would make them anyway


class _Batch:
    def __init__(self, features: int, at_least: int) -> None:
        rows = max(at_least, BATCH_VALUES // max(features, 8))
        self.slot, self.x = np.empty(rows, np.int64), np.empty((rows, features))
        self.extra: dict[str, Array] = {}
        self.used = 0

    def advance(self, rows: int, extra: dict[str, Array]) -> None:
        """Takes the rows that were just written, less those of weight 0."""
        if "weight" in extra and not (counts := extra["weight"] > 0).all():
            kept, extra = self.used + np.flatnonzero(counts), {name: v[counts] for name, v in extra.items()}
            rows = len(kept)
            for column in self.slot, self.x:
                column[self.used : self.used + rows] = column[kept]
        for name, values in extra.items():
            if name not in self.extra:
                self.extra[name] = np.empty(len(self.slot))
            self.extra[name][self.used : self.used + rows] = values
        self.used += rows

    def filled(self, name: str) -> Array | None:
        return self.extra[name][: self.used] if name in self.extra else None


class Collector:
    """Each distinct hash of keys gets a slot. Which cell a slot stands for is told only at the end."""

    def __init__(
        self,
        layout: Layout,
        needs: Collection[str],
        watch: Callable[[Array], None],
        ranged: Collection[str] = (),
    ) -> None:
        self.ranges = {
            name: np.zeros((2, 0)) for name in ranged
        }  # of these extras: each slot's least and greatest
        self.kept_extra: dict[str, Array] = {}  # beside what `rows` returned
        self._layout, self._features, self._watch = layout, layout.features, watch
        self._numbering = Numbering()
        self._cells = Accumulator(layout.features) if "cells" in needs else None
        self._kept: list[_Batch] | None = [] if set(needs) - {"cells"} else None
        # A thread takes a batch to itself for one chunk. One adds a full batch while the others fill theirs.
        self._filling = [_Batch(layout.features, 0)]
        self._room, self._counting, self._adding = Semaphore(MAX_FILLING), Lock(), Lock()

    def add(self, chunk: pa.StructArray, extra: dict[str, Array], tell_slots: bool = False) -> Array | None:
        """Returns any new slots, at their first rows. Other rows get -1, or with `tell_slots` -2 - slot."""
        rows = len(chunk)
        with self._room:
            batch = self._batch_for(rows)
            place = slice(batch.used, batch.used + rows)
            hashes = self._layout.read(chunk, batch.x[place])
            with self._counting:
                new = self._numbering.number(hashes, batch.slot[place])
            if tell_slots:
                others = -2 - batch.slot[place]
                new = others if new is None else np.where(new >= 0, new, others)
            batch.advance(rows, extra)
            self._filling.append(batch)
        return new

    def _batch_for(self, rows: int) -> _Batch:
        with self._counting:
            batch = self._filling.pop() if self._filling else _Batch(self._features, rows)
        if batch.used + rows > len(batch.slot):
            self._absorb(batch)
        return batch if batch.used + rows <= len(batch.slot) else _Batch(self._features, rows)

    def close(self) -> Array:
        """The rows that each slot received."""
        while self._filling:
            self._absorb(self._filling.pop())
        if self._cells is not None:
            return self._cells.rows(np.arange(self._numbering.count))
        rows = np.zeros(self._numbering.count)
        for batch in self._kept or []:
            rows += np.bincount(batch.slot[: batch.used], batch.filled("weight"), len(rows))
        return rows

    def _absorb(self, batch: _Batch) -> None:
        with self._adding:
            slot, x, count = batch.slot[: batch.used], batch.x[: batch.used], self._numbering.count
            self._watch(x)
            for name, known in self.ranges.items():
                unseen = np.tile([[np.inf], [-np.inf]], count - known.shape[1])
                self.ranges[name] = low, high = np.hstack([known, unseen])
                if (values := batch.filled(name)) is not None:
                    np.fmin.at(low, slot, values)
                    np.fmax.at(high, slot, values)
            if self._cells is not None:
                what = f"{count:,} cells of {self._features} features"
                require_memory(
                    self._cells.size(count), what, "Use fewer features or factors, or larger bags."
                )
                self._cells.add(slot, count, x, batch.filled("weight"))
            if self._kept is None:
                batch.used = 0
                return
            if not -LARGEST_VALUE < x.min(initial=0) <= x.max(initial=0) < LARGEST_VALUE:
                x[np.abs(x) >= LARGEST_VALUE] = np.nan
            self._kept.append(batch)
            held = sum(kept.used for kept in self._kept) * 8 * (self._features + 2)
            require_memory(held, "this method's rows", "Use the method 'evidence', or fewer rows.")

    def moments(self, slot: Array, cell: Array, cells: int) -> Moments | None:
        """Given the cell of each wanted slot; several slots may share one."""
        if self._cells is None:
            return None
        accumulated, self._cells = self._cells, None
        if len(slot) > cells:
            return merge(accumulated.moments(slot), cell, cells)
        ordered = np.empty_like(slot)
        ordered[cell] = slot
        return accumulated.moments(ordered)

    def rows(self, slot: Array, cell: Array) -> Rows | None:
        if self._kept is None:
            return None
        cell_of = np.full(self._numbering.count, -1)
        cell_of[slot] = cell
        batches, self._kept = self._kept, None
        extra = {
            name: np.concatenate(
                [batch.extra[name][: batch.used] for batch in batches if batch.used] or [np.zeros(0)]
            )
            for name in {name for batch in batches for name in batch.extra}
        }
        x = np.concatenate([batch.x[: batch.used] for batch in batches])
        cells = np.concatenate([cell_of[batch.slot[: batch.used]] for batch in batches])
        rows = Rows(cells, x, extra.pop("weight") if "weight" in extra else np.ones(len(x)))
        if len(slot) < len(cell_of):
            used = np.flatnonzero(cells >= 0)
            rows, extra = rows.take(used), {name: values[used] for name, values in extra.items()}
        self.kept_extra = extra
        return rows
