"""Noise that all units share on a date, as the weather at one site is. More units do not average it out.

Training's calendar is cut into periods. Where their means differ by more than the units' own noise explains,
the rest is the variance that a period adds (batch means; Schmeiser, "Batch size effects in the analysis of
simulation output", 1982).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from fpduck.core.arrays import Array
from fpduck.core.codes import rank

MOST_PERIODS, FEWEST_PERIODS = 12, 4  # long ones also hold noise that lasts for some days
CLEAR = 0.2  # the p-value under which periods differ. It is lax, since a miss makes for false alarms


@dataclass(frozen=True)
class Periods:
    """Each array has one entry per row, unless it says otherwise."""

    old: Array  # from 0
    unit: Array
    pair: Array  # of a training row's unit and period
    example: Array  # (pairs,) a row of each
    piece: Array  # of a new row's part and period
    piece_part: Array  # (pieces,)
    piece_period: Array  # (pieces,) -1 outside training's calendar
    brevity: Array  # (pieces,) how many times shorter than a period each is; at least 1
    parts: int

    @staticmethod
    def of(old_time: Array, unit: Array, new_time: Array, part: Array, parts: int) -> "Periods | None":
        dates = np.unique(old_time)
        if (count := min(MOST_PERIODS, len(dates) // 2)) < FEWEST_PERIODS or not len(new_time):
            return None
        step = np.ptp(dates) / (len(dates) - 1)
        length = len(dates) * step / count
        # Not half a step, on which a period's edge could meet a date exactly.
        old, new = (np.floor((time - dates[0] + 0.4871 * step) / length) for time in (old_time, new_time))
        old, codes = old.astype(np.int64), np.unique(new, return_inverse=True)[1]
        piece, of_piece = rank([part, codes], len(part))
        period = np.where((new >= 0) & (new < count), new, -1).astype(np.int64)[of_piece]
        first, last = np.full(len(period), np.inf), np.full(len(period), -np.inf)
        np.minimum.at(first, piece, new_time)
        np.maximum.at(last, piece, new_time)
        brevity = np.maximum(length / (last - first + step), 1)
        return Periods(old, unit, *rank([unit, old], len(old)), piece, part[of_piece], period, brevity, parts)

    def variance(self, value: Array, old_weight: Array, new_weight: Array) -> tuple[Array, int]:
        """(parts,) of each part's weighted sum less as much of training's mean; and its degrees of freedom.

        `value` is the training rows'. On the dates that both samples have, the noise cancels.
        """
        of_period, freedom, share = self._of_a_period(value, old_weight)
        weight = np.bincount(self.piece, new_weight)
        total, own, common = (
            np.bincount(self.piece_part, values, self.parts)
            for values in (weight, weight**2 * self.brevity, weight * np.append(share, 0)[self.piece_period])
        )
        squares = own - 2 * total * common + total**2 * (share @ share)
        return of_period * squares.clip(0), freedom

    def _of_a_period(self, value: Array, weight: Array) -> tuple[float, int, Array]:
        """The variance of a period's own effect, its degrees of freedom, and each one's share of the rows."""
        unit, period = self.unit[self.example], self.old[self.example]
        rows, sums = (
            np.bincount(self.pair, values) for values in (weight, weight * np.where(weight > 0, value, 0))
        )
        size = np.bincount(period, rows)
        # A unit that is there most of the time shows its own offset. A brief one would take the period's.
        stays = np.bincount(unit, rows > 0) > len(size) / 2
        sums = sums - rows * np.where(stays, np.bincount(unit, sums) / np.bincount(unit, rows), 0)[unit]
        mean, units = np.bincount(period, sums) / size, np.bincount(period, rows > 0)
        noise = np.bincount(period, (sums - rows * mean[period]) ** 2) / size**2 * units / (units - 1)
        if (count := int((told := units > 1).sum())) < FEWEST_PERIODS:
            return 0.0, 1, size / size.sum()
        found, expected = mean[told].var(ddof=1), noise[told].mean()
        is_clear = fdtrc(count - 1, (units[told] - 1).sum(), found / expected) < CLEAR
        return (found - expected) if is_clear else 0.0, count - 1, size / size.sum()
