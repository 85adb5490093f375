"""What is fitted, without any label, to turn bags' ordered rows into the summaries of `curves.py`."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.features.curves import Convolutions, interval_statistics, resample
from fpduck.features.sequences import Sequences
from fpduck.learners.binning import Binned, QuantileBinner

FEWEST_POINTS = 8  # a typical bag with fewer has no shape beyond its trends
LONGEST, MOST_VALUES = 512, 8192  # of a curve, and of all a bag's curves
INTERVAL_BUDGET = 3000  # columns, about
# Kernels and thresholds. Fewer are noisier, and the time grows with them and with the bags.
FOR_FEW_BAGS, FOR_MANY_BAGS, FEW_BAGS = (1500, 5), (600, 4), 600
STEADYING = 0.005  # added to a share's sd, so that one that hardly varies is not blown up


@dataclass(frozen=True)
class Grid:
    length: int
    lookback: float  # the grid's span before a window's end; NaN to stretch it over each bag's own
    row_sd: Array  # (d,) of the residuals

    @staticmethod
    def choose(bags: Sequences) -> "Grid | None":
        series, d = bags.series, bags.residual.shape[1]
        distinct = np.cumsum(np.append(0, np.diff(series.time, prepend=np.nan) != 0))
        points = np.median(np.diff(distinct[series.starts]))
        if points < FEWEST_POINTS or not d:
            return None
        known = ~np.isnan(bags.residual)
        row_sd = np.sqrt(
            np.square(np.where(known, bags.residual, 0)).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        )
        lookback = np.nanquantile(series.span, 0.9) if series.has_as_of else np.nan
        return Grid(int(max(min(points, LONGEST, MOST_VALUES // d), 9)), float(lookback), row_sd + 1e-6)

    def curves(self, bags: Sequences) -> Array:
        series = bags.series
        span = series.span if np.isnan(self.lookback) else np.full(len(series.span), self.lookback)
        return resample(series.starts, series.time, bags.residual / self.row_sd, -span, 0 * span, self.length)


@dataclass(frozen=True)
class Intervals:
    depth: int
    binner: QuantileBinner
    per_feature: int  # columns, before binning
    level_share: Array  # (columns,) see `_level_shares`

    @staticmethod
    def fit(curves: Array) -> tuple["Intervals", Binned]:
        depth = int(np.clip(np.log2(INTERVAL_BUDGET / len(curves) / 14) + 1, 1, 6))  # 14 columns per interval
        found = interval_statistics(curves, depth)
        x = found.reshape(-1, curves.shape[2])
        binner = QuantileBinner.fit(x)
        binned, level = binner.of(x), curves.mean(axis=1)[binner.column // found.shape[1]]
        return Intervals(depth, binner, found.shape[1], _level_shares(binned.step, level)), binned

    def of(self, curves: Array) -> Binned:
        return self.binner.of(interval_statistics(curves, self.depth).reshape(-1, curves.shape[2]))

    def by_feature(self, support: Array, d: int) -> Array:
        """(bags, d) from (bags, columns)."""
        return support @ (self.binner.column[:, None] // self.per_feature == np.arange(d))


@dataclass(frozen=True)
class Patterns:
    """Convolutions, as standard scores."""

    convolutions: Convolutions
    mean: Array
    sd: Array
    level_share: Array

    @staticmethod
    def fit(curves: Array, bags: int) -> tuple["Patterns", Array]:
        """From the curves of some of the training `bags`."""
        convolutions = Convolutions.fit(curves, *(FOR_FEW_BAGS if bags <= FEW_BAGS else FOR_MANY_BAGS))
        x = convolutions.of(curves)
        level = convolutions.reads(len(curves)) @ curves.mean(axis=1)
        shares = _level_shares(x.T, np.repeat(level.astype(np.float32), x.shape[1] // len(level), axis=0))
        found = Patterns(convolutions, x.mean(axis=0), x.std(axis=0) + np.float32(STEADYING), shares)
        return found, found._standardised(x)

    def of(self, curves: Array) -> Array:
        """(bags, columns) float32."""
        return self._standardised(self.convolutions.of(curves))

    def by_feature(self, support: Array, d: int) -> Array:
        """(bags, d) from (bags, columns). A kernel's features share alike."""
        reads = self.convolutions.reads(d)
        return support.reshape(len(support), len(reads), -1).sum(axis=2) @ (
            reads / reads.sum(axis=1)[:, None]
        )

    def _standardised(self, x: Array) -> Array:
        x -= self.mean
        x /= self.sd
        return x


def _level_shares(x: Array, level: Array) -> Array:
    """Of (columns, bags) each: the share of a column's variance that follows its curve's mean."""
    x, level = (a.astype(np.float32) - a.mean(axis=1, keepdims=True, dtype=np.float32) for a in (x, level))
    both, of_x, of_level = (
        np.einsum("pb,pb->p", *pair).astype(float) for pair in ((x, level), (x, x), (level, level))
    )
    return (both**2 / (of_x * of_level + 1e-12)).round(3)
