"""What a fuzzy model is: counts of rows, by bin and class. They add, and they are stored as they are."""

import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data, Vocabulary
from fpduck.core.arrays import Array, table, take, to_numpy
from fpduck.core.codes import rank
from fpduck.core.errors import ModelError
from fpduck.core.limits import require_memory
from fpduck.core.threads import MAX_THREADS, parallel_map
from fpduck.methods.fuzzy import kernels
from fpduck.methods.fuzzy.bins import Bins
from fpduck.methods.protocol import Tables

THREAD_ROWS = 100_000  # fewer are counted before a thread has started


@dataclass(frozen=True)
class Counts:
    """The fields are those of `kernels.Rule`. FPM keeps no cells."""

    bins: Bins
    counts: Array
    outside: Array
    class_rows: Array
    cells: Array
    cell_rows: Array

    @staticmethod
    def of(data: Data, bins: Bins, joint: bool) -> "Counts":
        starts, classes = bins.starts, len(data.vocabulary.classes)
        require_memory(
            100 * starts[-1] * classes,
            f"{starts[-1]:,} bins for each of {classes:,} classes",
            "Use fewer bins, or leave out the factors with the most levels.",
        )
        assert data.rows is not None
        label = data.label[data.bag].astype(np.int64)

        def tally(share: slice) -> tuple[Array, Array, list[_Cells]]:
            counts, outside, cells = np.zeros((starts[-1], classes)), np.zeros((len(bins.sizes), classes)), []
            for rows, places in bins.chunks(data, share=share):
                found = kernels.count(places, label[rows.cell], rows.weight, starts, counts, outside)
                if joint:
                    cells.append(_Cells.of(found, rows.weight, bins, classes))
            return counts, outside, cells

        threads = max(min(os.cpu_count() or 1, len(data.rows.cell) // THREAD_ROWS, MAX_THREADS), 1)
        shares = [slice(first, None, threads) for first in range(threads)]
        counts, outside, cells = zip(*parallel_map(tally, shares))
        class_rows = np.bincount(label, data.cell_sizes(), classes)
        merged = _merged([part for share in cells for part in share], bins)
        return Counts(bins, np.sum(counts, axis=0), np.sum(outside, axis=0), class_rows, *merged)

    def plus(self, added: "Counts") -> "Counts":
        """`added` has the same bounds, and may have more levels and classes."""
        counts, outside, class_rows = added.counts.copy(), added.outside.copy(), added.class_rows.copy()
        slots = np.arange(len(self.counts)) + np.repeat(
            (added.bins.starts - self.bins.starts)[:-1], self.bins.sizes
        )
        counts[slots, : len(self.class_rows)] += self.counts
        outside[:, : len(self.class_rows)] += self.outside
        class_rows[: len(self.class_rows)] += self.class_rows
        cells = [_Cells.of(part.cells, part.cell_rows, added.bins, len(class_rows)) for part in (self, added)]
        return Counts(added.bins, counts, outside, class_rows, *_merged(cells, added.bins))

    def rule(self, aggregate: str) -> kernels.Rule:
        starts = self.bins.starts
        return kernels.Rule(
            starts,
            self.bins.factors,
            self.counts,
            self.outside,
            kernels.possibilities(self.counts, self.outside, starts),
            self.class_rows,
            kernels.AGGREGATES.index(aggregate),
            len(self.cells) > 0,
            self.cells,
            self.cell_rows,
        )

    def to_tables(self, words: Vocabulary) -> dict[str, pa.Table]:
        bins, starts = self.bins, self.bins.starts
        names, blank = words.factors + words.features, np.full(bins.factors, np.nan)
        low, high = np.concatenate([blank, bins.low]), np.concatenate([blank, bins.high])
        kind, slot = np.divmod(np.arange(self.counts.size), len(self.counts))
        attribute = np.repeat(np.arange(len(names)), bins.sizes)[slot]
        number = slot - starts[attribute]
        width = ((high - low) / bins.sizes)[attribute]
        levels = [level for levels in words.levels for level in levels]
        return {
            "bounds": table({"attribute": names, "bins": bins.sizes, "low": low, "high": high}),
            "classes": table({"class": words.classes, "rows": self.class_rows}),
            "histograms": table(
                {
                    "class": take(words.classes, kind),
                    "attribute": take(names, attribute),
                    "bin": number + 1,
                    "level": take(levels, np.where(attribute < bins.factors, slot, -1)),
                    "low": low[attribute] + number * width,
                    "high": low[attribute] + (number + 1) * width,
                    "rows": self.counts.T.ravel(),
                    "possibility": kernels.possibilities(self.counts, self.outside, starts).T.ravel(),
                }
            ),
            "outside": table(
                {
                    "class": take(words.classes, np.repeat(np.arange(len(words.classes)), len(names))),
                    "attribute": names * len(words.classes),
                    "rows": self.outside.T.ravel(),
                }
            ),
            "cells": table({"bins_and_class": self.cells, "rows": self.cell_rows}),
        }

    @staticmethod
    def from_tables(tables: Tables, words: Vocabulary) -> "Counts":
        def column(name: str, field: str, kind: type = float) -> Array:
            return np.array(to_numpy(tables[name][field]), kind)

        factors, sizes = len(words.factors), column("bounds", "bins", np.int64)
        bins = Bins(sizes, column("bounds", "low")[factors:], column("bounds", "high")[factors:])
        class_rows, counts = column("classes", "rows"), column("histograms", "rows")
        cells, cell_rows = column("cells", "bins_and_class", np.int32).ravel(), column("cells", "rows")
        outside = column("outside", "rows")
        kinds = cells[len(sizes) :: len(sizes) + 1]
        # The compiled rule checks no bounds, and a model can come from a file.
        if not (
            len(sizes) == factors + len(words.features)
            and sizes.min() > 0
            and len(counts) == sizes.sum() * len(class_rows)
            and len(outside) == len(sizes) * len(class_rows)
            and len(cells) == len(cell_rows) * (len(sizes) + 1)
            and ((kinds >= 0) & (kinds < len(class_rows))).all()
        ):
            raise ModelError("the model's counts are damaged. Fit it again, or go back with fp_restore.")
        counts, outside = (rows.reshape(len(class_rows), -1).T.copy() for rows in (counts, outside))
        return Counts(bins, counts, outside, class_rows, cells.reshape(-1, len(sizes) + 1), cell_rows)


class _Cells(NamedTuple):
    cells: Array
    rows: Array
    keys: Array  # the columns, packed into a few integers, since `rank` makes a pass over each

    @staticmethod
    def of(cells: Array, rows: Array, bins: Bins, classes: int) -> "_Cells":
        widths = np.array([*bins.sizes, classes]) - kernels.BEYOND
        word = np.cumsum(np.log2(widths)) // 20
        firsts = np.flatnonzero(np.diff(word, prepend=-1, append=np.inf))
        return _Cells(cells, rows, kernels.pack(cells, firsts, widths))


def _merged(parts: list[_Cells], bins: Bins) -> tuple[Array, Array]:
    """The distinct cells, sorted, and their rows."""
    if not parts:
        return np.zeros((0, len(bins.sizes) + 1), np.int32), np.zeros(0)
    cells, rows, keys = zip(*parts)
    every = np.concatenate(cells)
    place, example = rank(list(np.hstack(keys)), len(every))
    return every.take(example, axis=0), np.bincount(place, np.concatenate(rows), len(example)).astype(float)
