"""All the named summaries of some bags as one table, with a column for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.features.pooled import POOLED, Pooled, pool
from fpduck.features.trends import TRENDS


@dataclass(frozen=True)
class Layout:
    """Which columns there are. It follows from names alone, so it is known before any row is read."""

    features: Sequence[str]
    levels: Mapping[str, Sequence[str | None]]  # by factor; a level's place is its code
    has_time: bool

    def names(self) -> list[str]:
        summaries = [summary.name for summary in [*POOLED, *(TRENDS if self.has_time else ())]]
        names = ["rows__count", *(f"{feature}__{name}" for feature in self.features for name in summaries)]
        per_level = [f"{feature}__{summary.name}" for feature in self.features for summary in POOLED]
        for factor, levels in self.levels.items():
            for level in ("NULL" if level is None else level for level in levels):
                names += [f"{name}__{factor}_{level}" for name in ["rows__share", *per_level]]
        return _numbered_if_repeated(names)

    def columns(self, data: Data) -> Iterator[Array]:
        """(b,) each, in the order of `names`."""
        cells, words = cell_statistics(data), data.vocabulary
        order = [words.features.index(feature) for feature in self.features]
        rows, whole = data.per_bag(cells.rows), pool(data.bag, data.bags, cells)
        summaries = [summary.of(whole) for summary in POOLED]
        if self.has_time:
            assert data.series is not None
            trends = data.series.trends()
            summaries += [summary.of(trends) for summary in TRENDS]
        yield rows
        yield from (values[:, at] for at in order for values in summaries)
        for factor, levels in self.levels.items():
            for code in range(len(levels)):
                inside = data.codes[:, words.factors.index(factor)] == code
                part = pool(np.where(inside, data.bag, -1), data.bags, cells)
                summaries = [summary.of(part) for summary in POOLED]
                yield data.per_bag(cells.rows * inside) / rows
                yield from (values[:, at] for at in order for values in summaries)


def cell_statistics(data: Data) -> Pooled:
    """One entry per cell, from its moments or else from its rows."""
    if (moments := data.moments) is not None:
        return Pooled(moments.n, moments.measured, moments.mean, moments.squares, moments.low, moments.high)
    assert data.rows is not None
    x, weight = data.rows.x, data.rows.weight
    singles = Pooled(weight, weight[:, None] * ~np.isnan(x), x, np.zeros(x.shape), x, x)
    return pool(data.rows.cell, len(data.bag), singles)._replace(rows=data.cell_sizes())


def _numbered_if_repeated(names: Sequence[str]) -> list[str]:
    """As DuckDB does it: a name that is taken, in any letter case, gets the suffix _1."""
    chosen: dict[str, str] = {}
    for name in names:
        while name.lower() in chosen:
            name += "_1"
        chosen[name.lower()] = name
    return list(chosen.values())
