"""Residuals of some bags' cells against one set of class fingerprints: the start of every score."""

from dataclasses import dataclass, replace

import numpy as np

from fpduck.core.arrays import Array, frozen
from fpduck.core.codes import rank
from fpduck.features.adjusting import Adjusted
from fpduck.features.conditions import FLOOR, ConditionEffects
from fpduck.methods.evidence.fingerprints import Fingerprints
from fpduck.methods.evidence.kernels import Batch, fill_batch, impute
from fpduck.methods.evidence.mix import Mix
from fpduck.methods.evidence.regimes import Regimes

CELL_TERMS = ("location", "location_here", "shift", "shift_here", "shape", "shape_here", "levels", "groups")
SHAPE_CAP = 50.0  # a cell's shape counts as at most this many rows, since its rows are seldom independent


@dataclass(frozen=True)
class CellModel:
    """All that the cells' terms need."""

    effects: ConditionEffects
    residual_range: Array
    regimes: Regimes
    prints: Fingerprints
    mix: Mix

    @staticmethod
    def fit(
        effects: ConditionEffects,
        residual_range: Array,
        regimes: Regimes,
        mix: Mix,
        bags: Adjusted,
        at: Array,
        label: Array,
    ) -> "CellModel":
        """From the cells `at`, whose labels these are."""
        noise, centre = _row_noise(bags, at, effects.variance), effects.of(bags.cells, at)
        batch = _batch(bags, at, regimes, centre, residual_range, noise)
        prints = Fingerprints.fit(regimes, batch, noise, effects.variance, label, mix.ratio.shape[1])
        return CellModel(effects, residual_range, regimes, prints, mix)

    def residuals(self, bags: Adjusted, at: Array | None = None, gaps: Array | None = None) -> "Residuals":
        """Of the cells `at`, or of all. The features in the (c, d) mask `gaps` are left out exactly."""
        centre = bags.centre if at is None else self.effects.of(bags.cells, at)
        at, prints = np.arange(len(centre)) if at is None else at, self.prints
        batch = _batch(bags, at, self.regimes, centre, self.residual_range, prints.row_noise)
        impute(batch.residual, batch.regime, frozen(prints.precision))
        if gaps is not None and gaps.any():
            pattern, example = rank([batch.regime, *np.packbits(gaps, axis=1).T], len(at))
            prints, batch = (
                prints.marginal(batch.regime[example], gaps[example]),
                batch._replace(regime=pattern),
            )
        first = np.diff(bags.cells.bag[at], prepend=-1) > 0
        owner = np.cumsum(first) - 1
        return Residuals(replace(self, prints=prints), bags, at, batch, centre, owner, np.flatnonzero(first))


@dataclass(frozen=True)
class Residuals:
    model: CellModel
    bags: Adjusted
    at: Array  # the cells of `bags` that the rest is about
    batch: Batch
    centre: Array  # (len(at), d)
    owner: Array  # (len(at),) the cell's bag, numbered from 0
    starts: Array  # (bags,) each bag's first cell

    @property
    def cell_counts(self) -> Array:
        return np.diff(self.starts, append=len(self.owner))

    def per_bag(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def sums(self, wanted: Array) -> Array:
        return self.model.prints.sums(self.batch, self.owner, wanted)

    def terms(self, sums: Array) -> Array:
        """(CELL_TERMS, bags, classes). A bag's cells share much, so n of them count as the root of n."""
        mixed = self.model.mix.evidence(self.bags.cells, self.at, self.owner)
        terms = np.concatenate([sums[:3].reshape(6, *sums.shape[2:]), mixed])
        return terms / np.sqrt(self.cell_counts)[:, None]


def _batch(bags: Adjusted, at: Array, regimes: Regimes, centre: Array, limits: Array, noise: Array) -> Batch:
    cells, rows = bags.cells, bags.cells.n[at] - 1
    damping, (residual, gain, filled) = SHAPE_CAP / (rows + SHAPE_CAP), np.empty((3, *centre.shape))
    fill_batch(
        at,
        rows,
        np.sqrt(damping),
        bags.location,
        centre,
        frozen(limits),
        cells.gain,
        cells.measured,
        residual,
        gain,
        filled,
    )
    return Batch(
        place=cells.place[at],
        regime=regimes.of(cells, at),
        residual=residual,
        weight=1 / (noise[0] + noise[1] / (rows + 1)),
        scatter=frozen(cells.scatter),
        gain=gain,
        dof=rows * damping,
        filled=filled,
    )


def _row_noise(bags: Adjusted, at: Array, variance: Array) -> Array:
    """Splits the variance of cells' means into what their rows' scatter accounts for, and the rest."""
    n = bags.cells.n[at]
    inside, typical = n @ np.square(bags.cells.sd.take(at, axis=0)) / max((n - 1).sum(), 1.0), np.mean(1 / n)
    varying = max((variance > 2 * FLOOR).sum(), 1)
    share = min(np.minimum(inside * typical / variance, 1).sum() / varying, 0.95)
    return np.array([1 - share, share / typical])
