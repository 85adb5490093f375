"""Some whole bags as one set of fingerprints sees them: the start of every score, reason and anomaly."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.methods.evidence.cells import Cells
from fpduck.methods.evidence.fingerprints import Fingerprints
from fpduck.methods.evidence.kernels import Batch
from fpduck.methods.evidence.mix import Mix
from fpduck.methods.evidence.regimes import Regimes

CELL_TERMS = ("location", "location_here", "shift", "shift_here", "shape", "shape_here", "levels", "groups")


@dataclass(frozen=True)
class Look:
    prints: Fingerprints
    limit: Array  # (d,) a residual beyond it is wild
    cells: Cells
    batch: Batch
    centre: Array  # (len(batch.at), d) the mean that each cell's levels lead one to expect
    owner: Array  # (len(batch.at),) the cell's bag, numbered from 0
    starts: Array  # (bags,) each bag's first cell
    size: Array  # (bags,) its cells

    @staticmethod
    def at(prints: Fingerprints, regimes: Regimes, limit: Array, cells: Cells, at: Array) -> "Look":
        centre, first = prints.centres.of(cells, at), np.diff(cells.bag[at], prepend=-1) > 0
        owner = np.cumsum(first) - 1
        batch = prints.batch(regimes, cells, at, centre, limit)
        return Look(prints, limit, cells, batch, centre, owner, np.flatnonzero(first), np.bincount(owner))

    def per_bag(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def trusted(self) -> Array:
        """(len(batch.at), d) the rows measured, or 0 for a stray: a wild cell that is an exception.

        A cell is one if few of its rows are wild, or few of its bag's. A bag that is far off as a whole
        may well belong to a rare class.
        """
        cells, at = self.cells, self.batch.at
        measured = cells.moments.measured.take(at, axis=0)
        wild = ~(np.abs(cells.mean.take(at, axis=0) - self.centre) <= self.limit) & (measured > 0)
        if not wild.any():
            return measured
        bulk = wild & (np.abs(cells.raw_mean.take(at, axis=0) - self.centre) > cells.raw_sd.take(at, axis=0))
        mostly = self.per_bag(np.where(bulk, measured, -measured)) > 0
        return measured * (~wild | (bulk & mostly[self.owner]))

    def sums(self, wanted: Array) -> Array:
        return self.prints.sums(self.batch, self.owner, wanted)

    def terms(self, sums: Array, mix: Mix) -> Array:
        """(CELL_TERMS, bags, classes). A bag's cells share much, so n of them count as the root of n."""
        mixed = mix.evidence(self.cells, self.batch.at, self.owner)
        return np.concatenate([sums[:3].reshape(6, *sums.shape[2:]), mixed]) / np.sqrt(self.size)[:, None]
