"""Takes in a source's rows as they stream by, from any number of threads."""

from collections.abc import Collection
from threading import Lock, Semaphore

import numpy as np
import pyarrow as pa

from fpduck.cells.accumulate import Accumulator, resized
from fpduck.cells.chunks import Layout
from fpduck.cells.data import Rows
from fpduck.cells.merge import merge
from fpduck.cells.moments import Moments
from fpduck.cells.numbering import Numbering
from fpduck.cells.survey import Survey
from fpduck.core.arrays import Array
from fpduck.core.limits import LARGEST_VALUE, require_memory

BATCH_VALUES = 2**21  # enough for several rows of each cell, which are added much faster together
MAX_FILLING = 4  # batches; more threads than that wait, since the interpreter would make them anyway


class _Batch:
    def __init__(self, features: int, extras: Collection[str], rows: int = 0) -> None:
        rows = rows or BATCH_VALUES // max(features, 8)
        self.slot, self.x = np.empty(rows, np.int64), np.empty((rows, features))
        self.extra = {name: np.empty(rows) for name in extras}
        self.used = 0

    def grow(self, rows: int) -> None:
        length = max(self.used + rows, len(self.slot) * 5 // 4)
        self.slot, self.x = resized(self.slot, length), resized(self.x, length)
        self.extra = {name: resized(values, length) for name, values in self.extra.items()}

    def advance(self, rows: int, extra: dict[str, Array]) -> None:
        """Takes the rows that were just written, less those of weight 0."""
        if "weight" in extra and not (counts := extra["weight"] > 0).all():
            kept, extra = self.used + np.flatnonzero(counts), {name: v[counts] for name, v in extra.items()}
            rows = len(kept)
            for column in self.slot, self.x:
                column[self.used : self.used + rows] = column[kept]
        for name, values in self.extra.items():
            values[self.used : self.used + rows] = extra[name]
        self.used += rows

    def filled(self) -> tuple[Array, Array, Array | None]:
        """Slots, features and weights."""
        weight = self.extra["weight"][: self.used] if "weight" in self.extra else None
        return self.slot[: self.used], self.x[: self.used], weight


class Collector:
    """Each distinct hash of keys gets a slot. Which cell a slot stands for is told only at the end.

    Rows wait in batches. Where cells have few rows each, the rows take less room than the cells would,
    so they wait to the end, and go straight to their cells.
    """

    def __init__(
        self, layout: Layout, needs: Collection[str], survey: Survey, ranged: Collection[str]
    ) -> None:
        self.ranges = {name: np.zeros((2, 0)) for name in ranged}  # of these extras: each slot's low and high
        self.kept_extra: dict[str, Array] = {}  # of the rows that `rows` returned
        self.held_slots: int | None = None  # how many slots there were when the room to hold rows ran out
        self._held: _Batch | None = None
        self._layout, self._survey, self._numbering = layout, survey, Numbering()
        self._cells = Accumulator(layout.features) if "cells" in needs else None
        self._keeps_rows = bool(set(needs) - {"cells"})
        self._extras = [name for name in layout.extras if self._keeps_rows or name in ("weight", *ranged)]
        self._rows, self._sizes = 0, np.zeros(0)
        # A thread takes a batch to itself for one chunk. One adds a full batch while the others fill theirs.
        self._batches: list[_Batch] = []
        self._batch_count = 0
        self._room, self._counting, self._adding = Semaphore(MAX_FILLING), Lock(), Lock()

    def hold(self, size: int) -> None:
        """Keeps a copy of the first rows, as many as fit in that many bytes, for `held`."""
        features, extras = self._layout.features, self._layout.extras
        self._held = _Batch(features, extras, 1 + size // (8 * (1 + features + len(extras))))

    def held(self) -> tuple[Array, Array, dict[str, Array]]:
        """Those rows' slots, features and extras."""
        held, self._held = self._held, None
        assert held is not None
        return *held.filled()[:2], {name: values[: held.used] for name, values in held.extra.items()}

    def add(
        self, chunk: pa.StructArray, extra: dict[str, Array], is_wanted_again: bool = False
    ) -> Array | None:
        """Returns any new slots, at their first rows.

        Other rows get -1, or -2 - slot if they are wanted again and there is no room to hold them.
        """
        rows = len(chunk)
        with self._room:
            batch = self._batch_for(rows)
            place = slice(batch.used, batch.used + rows)
            hashes = self._layout.read(chunk, batch.x[place])
            with self._counting:
                copy = self._room_to_hold(rows) if is_wanted_again else None
                new = self._numbering.number(hashes, batch.slot[place], is_wanted_again and copy is None)
                self._rows += rows
            if copy is not None and (held := self._held) is not None:
                held.slot[copy], held.x[copy] = batch.slot[place], batch.x[place]
                for name, values in extra.items():
                    held.extra[name][copy] = values
            batch.advance(rows, extra)
            self._batches.append(batch)
        return new

    def close(self) -> Array:
        """The rows that each slot received."""
        self._numbering.close()
        self._require_memory()
        for batch in self._batches:
            self._count(batch)
        return self._sizes

    def moments(self, slot: Array, cell: Array, cells: int) -> Moments | None:
        """Given the cell of each wanted slot; several slots may share one."""
        if self._cells is None:
            return None
        sums, self._cells = self._cells, None
        must_merge = len(slot) > cells and len(sums.n) > 0
        place, count = (np.arange(len(slot)), len(slot)) if must_merge else (cell, cells)
        if len(sums.n):
            slot_at = np.empty(count, np.int64)
            slot_at[place] = slot
            sums.select(slot_at, len(self._sizes))
        place_of = self._by_slot(slot, place)
        sizes = np.bincount(place, self._sizes[slot], count)
        batches = list(self._batches) if self._keeps_rows else self._batches
        while batches:  # each is freed as soon as it is added
            slots, x, weight = batches.pop().filled()
            sums.add(place_of[slots], count, x, weight, sizes)
        return merge(sums.finish(count), cell, cells) if must_merge else sums.finish(count)

    def rows(self, slot: Array, cell: Array) -> Rows | None:
        if not self._keeps_rows:
            return None
        batches, self._batches = self._batches or [_Batch(self._layout.features, self._extras)], []
        extra = {name: np.concatenate([b.extra[name][: b.used] for b in batches]) for name in self._extras}
        cells = self._by_slot(slot, cell)[np.concatenate([batch.filled()[0] for batch in batches])]
        x = np.concatenate([batch.filled()[1] for batch in batches])
        del batches
        if not -LARGEST_VALUE < x.min(initial=0) <= x.max(initial=0) < LARGEST_VALUE:
            x[np.abs(x) >= LARGEST_VALUE] = np.nan
        rows = Rows(cells, x, extra.pop("weight") if "weight" in extra else np.ones(len(x)))
        if len(slot) < len(self._sizes):
            used = np.flatnonzero(cells >= 0)
            rows, extra = rows.take(used), {name: values[used] for name, values in extra.items()}
        self.kept_extra = extra
        return rows

    def _room_to_hold(self, rows: int) -> slice | None:
        held = self._held
        if self.held_slots is None and held is not None and held.used + rows <= len(held.slot):
            held.used += rows
            return slice(held.used - rows, held.used)
        if self.held_slots is None:
            self.held_slots = self._numbering.count
        return None

    def _by_slot(self, slot: Array, values: Array) -> Array:
        found = np.full(len(self._sizes), -1)
        found[slot] = values
        return found

    def _batch_for(self, rows: int) -> _Batch:
        with self._counting:
            self._batch_count += not self._batches
            batch = self._batches.pop() if self._batches else _Batch(self._layout.features, self._extras)
        if batch.used + rows <= len(batch.slot):
            return batch
        self._require_memory()
        if self._cells is not None and not self._keeps_rows:
            held = self._batch_count * (batch.x.nbytes + batch.slot.nbytes)
            if held > self._cells.size(self._numbering.count):
                with self._adding:
                    self._count(batch)
                    slot, x, weight = batch.filled()
                    self._cells.add(slot, len(self._sizes), x, weight)
                    batch.used = 0
        if batch.used + rows > len(batch.slot):
            batch.grow(rows)
        return batch

    def _count(self, batch: _Batch) -> None:
        """What is wanted of each row once, apart from the moments."""
        (slot, x, weight), slots = batch.filled(), self._numbering.count
        self._survey.see(x, weight)
        sizes = np.bincount(slot, weight, slots).astype(float)
        sizes[: len(self._sizes)] += self._sizes
        self._sizes = sizes
        for name, known in self.ranges.items():
            unseen = np.tile([[np.inf], [-np.inf]], slots - known.shape[1])
            self.ranges[name] = low, high = np.hstack([known, unseen])
            np.fmin.at(low, slot, batch.extra[name][: batch.used])
            np.fmax.at(high, slot, batch.extra[name][: batch.used])

    def _require_memory(self) -> None:
        if self._cells is not None:
            self._cells.require_memory(self._numbering.count)
        if self._keeps_rows:
            held = self._rows * 8 * (self._layout.features + 2)
            require_memory(held, "this method's rows", "Use the method 'evidence', or fewer rows.")
