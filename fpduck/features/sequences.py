"""Some bags' ordered rows in standard units, less what their conditions do to them."""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data, Series
from fpduck.cells.trends import Trends, trends_of
from fpduck.core.arrays import Array
from fpduck.core.caching import cached_property
from fpduck.features.adjusting import Adjusted
from fpduck.features.capping import Caps

# What a change of origin and unit does to each of the Trends: those not named here stay as they are.
READINGS = ("first", "last", "mean", "recent")
DIFFERENCES = ("products", "last_step", "absolute_steps", "largest_rise", "largest_fall")
SQUARES = ("value_squares", "squared_steps", "point_squares", "lag_products")


@dataclass(frozen=True)
class Sequences:
    series: Series  # its `cell` indexes `bags`
    bags: Adjusted
    residual: Array  # (n, d) each row less its cell's centre, capped

    @staticmethod
    def of(data: Data, bags: Adjusted, caps: Caps | None) -> "Sequences":
        assert data.series is not None
        series, cells = _of_cells(data.series, data.bag, bags.cells.place), bags.cells
        origin, unit = (a.take(series.cell, axis=0) if len(a) > 1 else a for a in (cells.origin, cells.unit))
        residual = (series.x - origin) / unit - bags.centre.take(series.cell, axis=0)
        return Sequences(series, bags, residual if caps is None else residual.clip(-caps.below, caps.above))

    @cached_property
    def raw_trends(self) -> Trends:
        return self._exact_where_thinned(
            self.residual + self.bags.centre.take(self.series.cell, axis=0), False
        )

    @cached_property
    def trends(self) -> Trends:
        """Of the residuals."""
        return (
            self._exact_where_thinned(self.residual, True) if len(self.bags.cells.level) else self.raw_trends
        )

    def trends_where(self, cells: Array) -> Trends:
        """Of the residuals of the cells in this mask."""
        kept, series = cells[self.series.cell], self.series
        starts = np.append(0, np.cumsum(kept))[series.starts]
        return Trends(
            *trends_of(starts, series.time[kept], self.residual[kept], series.weight[kept]).swapaxes(0, 1)
        )

    @property
    def wait(self) -> Array:
        """(bags,) since the last row."""
        starts = self.series.starts
        return np.where(np.diff(starts) > 0, 0 - np.append(np.nan, self.series.time)[starts[1:]], np.nan)

    def _exact_where_thinned(self, x: Array, adjusted: bool) -> Trends:
        """Thinning hides fast changes. For a bag of one cell, what its raw rows gave can stand in."""
        series, cells = self.series, self.bags.cells
        found = Trends(*trends_of(series.starts, series.time, x, series.weight).swapaxes(0, 1))
        usable = np.bincount(cells.bag)[series.thinned] == 1
        usable |= not adjusted and len(cells.unit) == 1
        if usable.any():
            bag, exact = series.thinned[usable], Trends(*series.exact[usable].swapaxes(0, 1))
            cell = np.searchsorted(cells.bag, bag)
            origin, unit = (a.take(cell, axis=0, mode="clip") for a in (cells.origin, cells.unit))
            for name, values, own in zip(Trends._fields, found, exact):
                if name in READINGS:
                    own = (own - origin) / unit - adjusted * self.bags.centre[cell]
                values[bag] = own / unit ** ((name in DIFFERENCES) + 2 * (name in SQUARES))
        return found


def _of_cells(series: Series, bag: Array, place: Array) -> Series:
    """The rows of the cells at `place`, which index those."""
    bags = np.unique(bag[place])
    sizes = np.diff(series.starts[bags[0] : bags[-1] + 2])[bags - bags[0]]
    ends = np.cumsum(sizes)
    rows = np.arange(ends[-1]) + np.repeat(series.starts[bags] - ends + sizes, sizes)
    first, last = np.searchsorted(bag, [bags[0], bags[-1] + 1])
    cell = np.full(last - first, -1)
    cell[place - first] = np.arange(len(place))
    cell = cell[series.cell[rows] - first]
    kept, thinned = cell >= 0, np.flatnonzero(np.isin(series.thinned, bags))
    return Series(
        starts=np.append(0, np.cumsum(kept))[np.append(0, ends)],
        cell=cell[kept],
        time=series.time[rows[kept]],
        x=series.x.take(rows[kept], axis=0),
        weight=series.weight[rows[kept]],
        end=series.end[bags],
        span=series.span[bags],
        thinned=np.searchsorted(bags, series.thinned[thinned]),
        exact=series.exact[thinned],
        has_as_of=series.has_as_of,
    )
