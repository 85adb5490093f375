"""Rows to a `Series`: each bag is put in order, and thinned, as soon as all its rows have come."""

from dataclasses import replace
from itertools import pairwise
from threading import Lock

import numpy as np

from fpduck.cells.data import Data, Rows, Series
from fpduck.cells.ordering import by_bag, empty_columns, in_order
from fpduck.cells.thinning import thinned
from fpduck.cells.trends import Trends, trends_of
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.core.limits import require_memory
from fpduck.core.threads import parallel_map

MOST_ROWS = 512  # of a bag: finer than any summary of its shape needs
MOST_VALUES = 20_000  # of a bag, so that wide tables keep fewer rows
BATCH_VALUES = 2**21  # enough that the work per batch and bag is lost in the work per row
PART_VALUES = 2**18  # that are ordered and thinned at a time, so that they stay in the cache


def row_cap(features: int) -> int:
    """The most rows that a bag keeps."""
    return min(MOST_ROWS, MOST_VALUES // max(features, 1))


class SeriesBuilder:
    """Takes the rows of `data` in any order, from any number of threads."""

    def __init__(self, data: Data, features: int, as_of: Array | None = None, per_unit: float = 1) -> None:
        """`as_of` (b,) may have NaN. It and the rows' times are divided by `per_unit`: seconds per day."""
        self._bag, self._features, self._per_unit = data.bag, features, per_unit
        self._sizes = data.per_bag(data.cell_sizes())
        self._place, self._cell = _places_by_name(data)
        self._end = np.full(data.bags, np.nan) if as_of is None else as_of.copy()
        self._span, self._has_as_of = np.full(data.bags, np.nan), bool(np.isfinite(self._end).any())
        self._batch = BATCH_VALUES // (features + 3)
        room = np.minimum(self._sizes, row_cap(features)).astype(np.int64)
        kept = room.sum()
        require_memory(
            8 * kept * (features + 3),
            f"the rows in time order of {data.bags:,} bags",
            "Use fewer features or bags, or leave out the time.",
        )
        # Where most rows stay anyway, it is quicker to hold them all than to have them sorted.
        self.wants_rows_by_bag = bool(self._sizes.sum() > 2 * kept + self._batch)
        self._waiting = [Rows(np.zeros(0, np.int64), np.zeros((0, features)), np.zeros(0), np.zeros(0))]
        self._room, self._lock = self._batch, Lock()
        # Each bag has its own room in the result, and may leave some of it empty.
        self._first, self._used = np.cumsum(room) - room, np.zeros(data.bags, np.int64)
        self._result = empty_columns(kept, features)
        self._exact = [(np.zeros(0, np.int64), np.zeros((0, len(Trends._fields), features)))]

    def add(self, rows: Rows, is_last: bool = False) -> None:
        rows = rows if self._features else replace(rows, x=rows.x[:, :0])
        with self._lock:
            self._waiting.append(rows)
            self._room -= len(rows.cell)
            if self._room > 0 or is_last or not self.wants_rows_by_bag:
                return
            # Under the lock, or a bag's parts could stay in two threads' hands, and never meet.
            rows, self._waiting = Rows.joined(self._waiting), []
            bag = self._bag[rows.cell]
            is_whole = (np.bincount(bag, rows.weight, len(self._sizes)) == self._sizes)[bag]
            self._waiting = [rest := rows.take(np.flatnonzero(~is_whole))]
            self._room = self._batch + len(rest.cell)  # so that a huge bag is not copied once per batch
        self._take_in(rows, is_whole)

    def finish(self) -> Series:
        if self._waiting:
            self._take_in(Rows.joined(self._waiting), True)
        starts = np.append(0, np.cumsum(self._used))
        cell, x, weight, time = (column[: starts[-1]] for column in self._result)
        if starts[-1] < len(self._result[0]):
            places = self._places(np.arange(len(self._used)), starts)
            for begin in range(0, len(places), self._batch):  # closes the gaps in place
                for column in self._result:
                    moved = column.take(places[begin : begin + self._batch], axis=0)
                    column[begin : begin + len(moved)] = moved
        long, exact = map(np.concatenate, zip(*self._exact))
        return Series(
            starts=starts,
            cell=self._cell[cell],
            time=time,
            x=x,
            weight=weight,
            end=self._end / self._per_unit,
            span=self._span,
            thinned=np.sort(long),
            exact=exact[np.argsort(long)],
            has_as_of=self._has_as_of,
        )

    def _take_in(self, rows: Rows, wanted: Array | bool) -> None:
        """The wanted rows are all that their bags have."""
        assert rows.time is not None
        bag = np.where(wanted & np.isfinite(rows.time), self._bag[rows.cell], -1)
        order, bags, starts = by_bag(bag, len(self._sizes))
        rows = Rows(self._place[rows.cell], np.ascontiguousarray(rows.x), rows.weight, rows.time)
        step = PART_VALUES // (self._features + 3)
        cuts = np.unique(np.searchsorted(starts, [*range(starts[0], starts[-1], step), starts[-1]]))
        parallel_map(
            lambda part: self._keep(
                bags[part[0] : part[1]], *in_order(rows, order, starts[part[0] : part[1] + 1])
            ),
            pairwise(cuts),
            worthwhile=wanted is True,  # or else the query's other threads are at work
        )

    def _keep(self, bags: Array, rows: Rows, starts: Array) -> None:
        time, sizes, cap = rows.time, np.diff(starts), row_cap(self._features)
        assert time is not None
        self._end[bags] = np.where(np.isnan(self._end[bags]), time[starts[1:] - 1], self._end[bags])
        time -= np.repeat(self._end[bags], sizes)
        time /= self._per_unit
        self._span[bags] = 0 - time[starts[:-1]]
        if (long := sizes > cap).any():
            self._exact.append((bags[long], trends_of(starts, time, rows.x, rows.weight)[long]))
            rows, starts = thinned(rows, starts, cap)
        self._used[bags] = np.diff(starts)
        places = self._places(bags, starts)
        has_no_gaps = places[-1] - places[0] + 1 == len(places)
        for column, values in zip(self._result, (rows.cell, rows.x, rows.weight, rows.time)):
            column[slice(places[0], places[-1] + 1) if has_no_gaps else places] = values

    def _places(self, bags: Array, starts: Array) -> Array:
        """Where in the result these bags' rows go."""
        return np.arange(starts[-1]) + np.repeat(self._first[bags] - starts[:-1], np.diff(starts))


def series_of(data: Data, rows: Rows, as_of: Array | None = None, per_unit: float = 1) -> Series:
    """Of rows that are in memory."""
    builder = SeriesBuilder(data, rows.x.shape[1], as_of, per_unit)
    builder.add(rows, is_last=True)
    return builder.finish()


def united_series(data: Data, pieces: list[tuple[Series, int]], bag: Array, cell: Array) -> Series:
    """Of `data`, given the new index of each of the parts' bags and cells, counted through all parts.

    Each part comes with its count of cells. A bag that is in two parts is made anew from the rows that
    they kept, so its trends are exact only if neither was thinned.
    """
    parts = [series for series, _ in pieces]
    first_cells = np.cumsum([0, *(cells for _, cells in pieces)])
    part_end, part_span, sizes = (
        np.concatenate(values) for values in zip(*((p.end, p.span, np.diff(p.starts)) for p in parts))
    )
    end, span = np.full((2, data.bags), np.nan)
    np.fmax.at(end, bag, part_end)
    shift = part_end - end[bag]
    np.fmax.at(span, bag, part_span - shift)
    rows = Rows.joined(
        [Rows(cell[first + p.cell], p.x, p.weight, p.time) for p, first in zip(parts, first_cells)]
    )
    assert rows.time is not None
    time, is_shared = rows.time + np.repeat(shift, sizes), np.bincount(bag) > 1
    shared = np.repeat(is_shared[bag], sizes)
    time[shared] = _snapped(time[shared], 8 * np.spacing(np.nanmax(np.abs(end), initial=0)))
    made = series_of(data, replace(rows, time=time), as_of=np.zeros(data.bags))
    firsts = np.cumsum([0, *(len(p.end) for p in parts)])
    earlier = bag[np.concatenate([p.thinned + first for p, first in zip(parts, firsts)])]
    long = np.concatenate([made.thinned, earlier[~is_shared[earlier]]])
    exact = np.concatenate([made.exact, np.concatenate([p.exact for p in parts])[~is_shared[earlier]]])
    order, has_as_of = np.argsort(long), any(p.has_as_of for p in parts)
    return replace(made, end=end, span=span, thinned=long[order], exact=exact[order], has_as_of=has_as_of)


def _snapped(time: Array, rounding: float) -> Array:
    """Times that only rounding tells apart tie again."""
    distinct, at = np.unique(time, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > rounding
    return distinct[is_new][np.cumsum(is_new) - 1][at]


def _places_by_name(data: Data) -> tuple[Array, Array]:
    """Each cell's place when a bag's are sorted by their levels' names, and the cell in each place.

    Codes would not do to break ties: they depend on which levels a model has seen first.
    """
    columns = [data.bag]
    for names, codes in zip(data.vocabulary.levels, data.codes.T):
        keys = [(name is None, (name or "").casefold(), name or "") for name in names]
        columns.append(np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[codes])
    return rank(columns, len(data.bag))
