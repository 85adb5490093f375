"""A source after the checks: what every method fits on and scores."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fpduck.cells.moments import Moments
from fpduck.cells.trends import Trends, trends_of
from fpduck.core.arrays import Array, take


@dataclass(frozen=True)
class Rows:
    """The rows themselves, for methods that need them. They come in no fixed order."""

    cell: Array  # (n,) index of the row's cell
    x: Array  # (n, d) NaN where missing, never infinite
    weight: Array  # (n,) multiplicity, a whole number of at least 1, as a float
    time: Array | None = None  # (n,) where there is a `time`; seconds if the column is a date

    def take(self, at: Array) -> "Rows":
        time = None if self.time is None else self.time[at]
        return Rows(self.cell[at], self.x.take(at, axis=0), self.weight[at], time)

    @staticmethod
    def joined(parts: list["Rows"]) -> "Rows":
        if len(filled := [part for part in parts if len(part.cell)] or parts[:1]) == 1:
            return filled[0]
        names = [name for name in vars(parts[0]) if all(vars(part)[name] is not None for part in filled)]
        return Rows(**{name: np.concatenate([vars(part)[name] for part in filled]) for name in names})

    def canonical(self) -> "Rows":
        """Sorted by cell, time and values, equal rows merged: the same however the source spelt them out."""
        columns = np.column_stack([self.cell, *([] if self.time is None else [self.time]), self.x])
        columns = np.nan_to_num(columns, nan=np.inf)
        order = np.lexsort(columns.T[::-1])
        first = np.ones(len(order), bool)
        first[1:] = (columns[order[1:]] != columns[order[:-1]]).any(axis=1)
        weight = np.bincount(np.cumsum(first) - 1, self.weight[order]).astype(float)
        return replace(self.take(order[first]), weight=weight)


@dataclass(frozen=True)
class Series:
    """Each bag's rows in time order. A long bag is thinned, so that memory grows with the bags alone.

    Times are in days for dates and timestamps, and otherwise in the column's own units.
    """

    starts: Array  # (b + 1,) where each bag's rows begin. Rows with no time are left out, so it may have none
    cell: Array  # (n,) index of the row's cell
    time: Array  # (n,) counted from the bag's `end`, so at most 0 in a window; ascending within a bag
    x: Array  # (n, d) NaN where missing
    weight: Array  # (n,) the source's rows that this one stands for
    end: Array  # (b,) the bag's `as_of` where the key has one, or else the time of its last row; or NaN
    span: Array  # (b,) from its first row to `end`
    thinned: Array  # (t,) the bags that are thinned, ascending
    exact: Array  # (t, Trends, d) what `trends_of` gave for all their rows
    has_as_of: bool = False

    def trends(self) -> Trends:
        """Of all the rows that each bag had."""
        found = trends_of(self.starts, self.time, self.x, self.weight)
        found[self.thinned] = self.exact
        return Trends(*found.swapaxes(0, 1))

    def take(self, bags: Array, cell: Array) -> "Series":
        """The bags where this (b,) mask is true. `cell` gives their cells' new indexes."""
        sizes = np.diff(self.starts)
        rows, thinned = np.flatnonzero(np.repeat(bags, sizes)), bags[self.thinned]
        return Series(
            starts=np.append(0, np.cumsum(sizes[bags])),
            cell=cell[self.cell[rows]],
            time=self.time[rows],
            x=self.x.take(rows, axis=0),
            weight=self.weight[rows],
            end=self.end[bags],
            span=self.span[bags],
            thinned=(np.cumsum(bags) - 1)[self.thinned[thinned]],
            exact=self.exact[thinned],
            has_as_of=self.has_as_of,
        )


@dataclass(frozen=True)
class Vocabulary:
    """The names behind the codes. Factors and features are sorted by name, whatever the source's order."""

    factors: tuple[str, ...]
    features: tuple[str, ...]
    levels: tuple[tuple[str | None, ...], ...]  # per factor, by code; None is the NULL level
    classes: tuple[str, ...]  # by code; empty for a model of one population
    factor_order: tuple[int, ...]  # positions in `factors`, in the order that the user gave them


@dataclass(frozen=True)
class Data:
    """Bags, sorted by key, and their cells, sorted by bag and then by level codes.

    When a model scores, codes are those of its training data, and new levels get the codes after them.
    A subset keeps the whole's vocabulary, so a level or a class may have no bag: count them in the cells.
    """

    vocabulary: Vocabulary
    key: pa.Array  # (b,) each bag's key as text
    label: Array  # (b,) index into the classes, or -1
    cv_group: Array  # (b,) uint64 hash of the `split_by` value, or else of the key: a group stays in one fold
    bag: Array  # (c,) index of the cell's bag
    codes: Array  # (c, factors) int32 level codes
    moments: Moments | None = None  # for methods that need cells
    rows: Rows | None = None  # for methods that need rows or sequences
    target: Array | None = None  # (b,) the number to predict, in place of a label
    series: Series | None = None  # where there is a `time`; without the moments, it has no features

    @property
    def bags(self) -> int:
        return len(self.label)

    def cell_sizes(self) -> Array:
        """(c,) rows in each cell."""
        if self.moments is not None:
            return self.moments.n
        assert self.rows is not None
        return np.bincount(self.rows.cell, self.rows.weight, len(self.bag)).astype(float)

    def measured(self) -> Array:
        """(c, d) rows that have each feature."""
        if self.moments is not None:
            return self.moments.measured
        assert self.rows is not None
        counts = np.repeat(self.cell_sizes()[:, None], self.rows.x.shape[1], axis=1)
        row, feature = np.divmod(np.flatnonzero(np.isnan(self.rows.x)), max(counts.shape[1], 1))
        np.subtract.at(counts, (self.rows.cell[row], feature), self.rows.weight[row])
        return counts

    def as_of(self) -> Array | None:
        """(b,) each bag's moment on a calendar that all share; None where time restarts in each bag."""
        series = self.series
        if series is None or not (timed := np.isfinite(series.end)).any():
            return None
        low, high = np.quantile((series.end - series.span)[timed], [0.1, 0.9])
        return series.end if series.has_as_of or high - low > np.median(series.span[timed]) else None

    def missing_values(self) -> int:
        return int((self.cell_sizes()[:, None] - self.measured()).sum())

    def per_bag(self, values: Array) -> Array:
        """Sums of (c, …) values over each bag's cells."""
        if len(self.bag) == self.bags:
            return values.astype(float)
        return np.add.reduceat(values, np.searchsorted(self.bag, np.arange(self.bags)), axis=0, dtype=float)

    def with_features(self, names: Collection[str]) -> "Data":
        """Without the other features. For data that has no series yet."""
        features = self.vocabulary.features
        if len(kept := np.flatnonzero([name in names for name in features])) == len(features):
            return self
        return replace(
            self,
            vocabulary=replace(self.vocabulary, features=tuple(features[at] for at in kept)),
            moments=None if self.moments is None else self.moments.of_features(kept),
            rows=None if self.rows is None else replace(self.rows, x=self.rows.x.take(kept, axis=1)),
        )

    def take(self, bags: Array) -> "Data":
        """The bags where this (b,) mask is true."""
        kept = bags[self.bag]
        cells, chosen = np.flatnonzero(kept), np.flatnonzero(bags)
        rows = self.rows
        if rows is not None:
            rows = rows.take(np.flatnonzero(kept[rows.cell]))
            rows = replace(rows, cell=(np.cumsum(kept) - 1)[rows.cell])
        return Data(
            self.vocabulary,
            take(self.key, chosen),
            self.label[chosen],
            self.cv_group[chosen],
            (np.cumsum(bags) - 1)[self.bag[cells]],
            self.codes[cells],
            None if self.moments is None else self.moments.take(cells),
            rows,
            None if self.target is None else self.target[chosen],
            None if self.series is None else self.series.take(bags, np.cumsum(kept) - 1),
        )
