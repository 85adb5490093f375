"""Reads one source: checks the rows as they come, and hands them to the collector.

With a time, the rows are needed again once their cells are known. The first ones are held here. The query
keeps the rest and hands them over by bag, so that each bag can be put in order as soon as it is whole.
"""

from dataclasses import replace
from threading import Lock

import numpy as np
import pyarrow as pa

from fpduck.cells.chunks import Layout
from fpduck.cells.data import Rows
from fpduck.cells.series import SeriesBuilder
from fpduck.cells.stream import Collector
from fpduck.cells.survey import Survey
from fpduck.core import progress
from fpduck.core.arrays import Array, to_arrow, to_numpy
from fpduck.core.errors import InputError
from fpduck.core.limits import memory
from fpduck.schema import inference, numbers, times
from fpduck.schema.kinds import kind
from fpduck.schema.reading import Keys, Reading, assemble, key_columns, series_builder, surveyed
from fpduck.schema.roles import Scan

# What `feed` tells the query, once the keys are in, about the rows that it has kept.
NOT_WANTED, IN_ANY_ORDER, BY_BAG = range(3)
# Rows that are held here spare DuckDB's sort. They take at most this, and this share of the memory allowed.
HELD_BYTES, HELD_SHARE = 2**29, 1 / 16


def extra_fields(scan: Scan) -> list[str]:
    """The fields of a row that follow its features."""
    is_text = scan.roles.time and kind(scan.type_of(scan.roles.time)) in ("text", "category")
    timed = [f"time{at}" for at in range(len(scan.times))]
    return ["weight"] * bool(scan.multiplicity) + timed + ["dated"] * bool(is_text)


class Intake:
    def __init__(self, scan: Scan, survey: Survey | None = None, memory_limit: float = np.inf) -> None:
        """`memory_limit` is DuckDB's, in bytes."""
        self.scan, self.survey = scan, survey or numbers.survey_for(scan)
        self.dropped: tuple[str, ...] = ()
        self._sample: list[pa.StructArray] | None = [] if scan.sampled_text else None
        self._sampling = Lock()
        self._keys: list[pa.StructArray] = []
        self.slots: Array = np.zeros(0, np.int64)  # of each entry in the reading's keys
        self._extra = extra_fields(scan)
        self._times = {name: f"time{at}" for at, name in enumerate(scan.times)}  # those that may still be
        self._has_dates = False
        self._progress = progress.bar("reading", unit="rows")
        self._layout = Layout(1 + len(scan.sampled_text), len(scan.features), self._extra)
        self._layout_again = Layout(0, len(scan.features), self._extra, signed=True)
        ranged = () if scan.roles.time else tuple(self._times.values())
        self.collector = Collector(self._layout, scan.needs, self.survey, ranged)
        if scan.reads_twice:
            self.collector.hold(int(min(HELD_BYTES, HELD_SHARE * min(memory(), memory_limit))))
        self._reading: Reading | None = None
        self._series: SeriesBuilder | None = None

    def feed(self, chunk: pa.StructArray) -> Array | None:
        """Takes what `queries.scan` makes: rows, and each slot's keys. With a time, it then takes word that
        the keys are all in, and the rows that the query has kept. The first field's name tells which.

        A row that is the first with its keys gets their slot. Another gets -2 - slot if the query is to
        keep it, or else -1. None is -1 for all.
        """
        if (what := chunk.type[0].name) == "slot":
            self._keys.append(chunk)
            return None
        if what == "keys":
            return self._start_series()
        extra = {name: to_numpy(chunk.field(name)) for name in self._extra}
        if self._reading is not None:
            self._take_again(chunk, extra)
            return None
        if "weight" in extra:
            self._check_multiplicities(extra["weight"])
        self._has_dates |= "dated" in extra and bool((extra["dated"] > 0).any())
        if not self.scan.roles.time:
            self._rule_out_times(extra)
        if self._sample is not None:
            self._take_sample(chunk)
        self._progress.update(len(chunk))
        return self.collector.add(chunk, extra, is_wanted_again=self.scan.reads_twice and bool(self._times))

    def finish(self) -> Reading:
        reading = self._reading or self._assembled()
        series, self._series, self._reading = self._series, None, None
        return replace(reading, data=replace(reading.data, series=series.finish())) if series else reading

    def _start_series(self) -> Array:
        self._reading = self._assembled()
        held, is_all = self.collector.held(), self.collector.held_slots is None
        if self._series is None:
            return np.array([NOT_WANTED])
        self._series.add(self._timed_rows(*held), is_last=is_all)
        return np.array(
            [NOT_WANTED if is_all else BY_BAG if self._series.wants_rows_by_bag else IN_ANY_ORDER]
        )

    def _take_again(self, chunk: pa.StructArray, extra: dict[str, Array]) -> None:
        """Each row comes with what `feed` said of it. The first rows of early slots were also held."""
        assert self._series is not None and self.collector.held_slots is not None
        x = np.empty((len(chunk), len(self.scan.features)))
        entry = self._layout_again.read(chunk, x).view(np.int64)
        is_new = (entry < 0) | (entry >= self.collector.held_slots)
        extra = {name: values.copy() for name, values in extra.items()}
        self._series.add(self._timed_rows(np.where(entry < 0, -2 - entry, entry), x, extra, is_new))

    def _timed_rows(
        self, slot: Array, x: Array, extra: dict[str, Array], wanted: Array | bool = True
    ) -> Rows:
        cell, weight = self._cell_of_slot[slot], extra["weight"] if "weight" in extra else np.ones(len(x))
        x = x if len(self._features) == x.shape[1] else x.take(self._features, axis=1)
        rows, used = Rows(cell, x, weight, extra[self._time]), wanted & (cell >= 0) & (weight > 0)
        return rows if used.all() else rows.take(np.flatnonzero(used))

    def _assembled(self) -> Reading:
        scan, rows = self.scan, self.collector.close()
        self._progress.close()
        slot, texts = self._told_keys()
        reading = assemble(scan, Keys(texts, slot, rows[slot]), self.collector, self.dropped)
        if self._times and not scan.roles.time:
            reading = self._with_inferred_time(reading, slot)
        reading = surveyed(scan, reading, self.survey)
        if (time := reading.roles.time) is None:
            return reading
        data, self._time = reading.data, self._times[time]
        self._series = series_builder(scan, reading, texts, self._has_dates)
        if data.rows is None:
            self._features = np.flatnonzero(np.isin(scan.features, data.vocabulary.features))
            self._cell_of_slot = np.empty(len(slot), np.int64)
            self._cell_of_slot[slot] = reading.cell
            return reading
        timed = replace(data.rows, time=self.collector.kept_extra.get(self._time, np.zeros(0)))
        self._series.add(timed, is_last=True)
        return replace(reading, data=replace(data, rows=timed))

    def _told_keys(self) -> tuple[Array, dict[str, pa.Array]]:
        """The slots, and each one's keys as text."""
        chunks, self._keys, names = self._keys, [], key_columns(self.scan.roles)
        if not chunks:
            return self.slots, dict.fromkeys(names, pa.nulls(0, pa.string()))
        slot, *texts = map(to_arrow, pa.concat_arrays(chunks).flatten())
        self.slots = to_numpy(slot)
        return self.slots, dict(zip(names, texts))

    def _rule_out_times(self, extra: dict[str, Array]) -> None:
        """So that a feature such as `cycle_time` does not make the query keep all rows."""
        for name, field in list(self._times.items()):
            known = extra[field][np.isfinite(extra[field])]
            if len(known) and not times.is_calendar(self.scan, name, known.min(), known.max()):
                self._times.pop(name, None)

    def _with_inferred_time(self, reading: Reading, slot: Array) -> Reading:
        used = reading.cell >= 0
        calendars, varying = [], []
        for name, field in self._times.items():
            low, high = self.collector.ranges[field][:, slot[used]]
            if times.is_calendar(self.scan, name, low.min(initial=np.inf), high.max(initial=-np.inf)):
                calendars.append(name)
                varying += [name] * times.varies_within_bags(reading.data, reading.cell[used], low, high)
        roles = times.with_time(self.scan, reading.roles, calendars, varying)
        return replace(reading, roles=roles, data=reading.data.with_features(roles.features))

    def _take_sample(self, chunk: pa.StructArray) -> None:
        """A column of names would give each row a cell of its own, so the first rows are looked into."""
        with self._sampling:
            if self._sample is None:
                return
            self._sample.append(chunk)
            if sum(map(len, self._sample)) < inference.SAMPLE_ROWS:
                return
            rows, self._sample, names = pa.concat_arrays(self._sample), None, self.scan.sampled_text
        sample = {name: to_arrow(rows.field(f"text{at}")) for at, name in enumerate(names)}
        self.dropped = inference.ruled_out(self.scan, sample)
        self._layout.is_hashed[1:] = [name not in self.dropped for name in names]

    def _check_multiplicities(self, weight: Array) -> None:
        if len(odd := weight[~np.isfinite(weight) | (weight < 0) | (weight != np.rint(weight))]):
            raise InputError(
                f'"{self.scan.multiplicity}" counts copies of a row, so it must be a whole number from 0 up, '
                f"but one is {odd[0]:g}. Correct it, or rename the column."
            )
