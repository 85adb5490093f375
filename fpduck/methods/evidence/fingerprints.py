"""What each regime looks like, and how each class departs from it.

Classes are compared on cells whitened by their regime, and every estimate is shrunk to its parent's.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fpduck.core.arrays import Array
from fpduck.methods.evidence.cells import Cells
from fpduck.methods.evidence.centres import FLOOR, Centres
from fpduck.methods.evidence.kernels import Batch, gather, impute, weigh
from fpduck.methods.evidence.regimes import Regimes

MEAN_PRIOR = 2.0  # cells' worth of trust in the parent's mean
RIDGE = 0.02  # added to whitened covariances


@dataclass(frozen=True)
class Fingerprints:
    """The axis of 2 before the classes is for what holds in all regimes, and what holds in this one."""

    centres: Centres
    row_noise: Array  # (2,) a cell's mean has a variance in proportion to [0] + [1] / rows
    precision: Array  # (regimes, d, d) of the cells' means
    between_sd: Array  # (regimes, d) of the cells' means
    within_sd: Array  # (regimes, d) of the rows in a cell
    within: Array  # (regimes, packed) their covariance
    offset: Array  # (regimes, 2, classes, d) each class's mean residual
    quadratic: Array  # (regimes, 2, 2, classes, packed) precisions of means, and of rows
    linear: Array  # (regimes, 2, 2, classes, d) for location, and for shift
    constant: Array  # (regimes, 4, 2, classes) for those two; then half the precisions' log-determinants

    @staticmethod
    def fit(
        centres: Centres, regimes: Regimes, cells: Cells, at: Array, label: Array, classes: int
    ) -> "Fingerprints":
        d, count = cells.mean.shape[1], len(regimes.parent)
        residual, row_noise = (
            cells.mean.take(at, axis=0) - centres.of(cells, at),
            _row_noise(cells, at, centres.variance),
        )
        _impute_from_all(residual, centres.variance)
        batch = _batch(cells, at, regimes.of(cells, at), residual, row_noise)
        sums = gather(batch, batch.regime * classes + label[cells.bag[at]], count * classes)
        sizes, first, second, scatter, known = (a.reshape(count, classes, a.shape[1]) for a in sums)
        size, mass, dof = np.moveaxis(sizes, 2, 0)
        second, scatter = unpacked(second, d), unpacked(scatter, d)
        inside = np.einsum("rkii->i", scatter) / np.maximum(known.sum(axis=(0, 1)), 1e-9) + FLOOR
        inside = np.where(known.any(axis=(0, 1)), inside, centres.variance)  # else cells were single rows
        scatter += (dof[..., None] - known)[..., None] * np.diag(inside)

        between, whiten, colour = _regime_covariance(regimes, second, size, centres.variance)
        first, second = first @ whiten.swapaxes(1, 2), _sandwich(whiten, second)
        centre = regimes.shrunk(
            regimes.pooled(first), regimes.pooled(mass), np.zeros(d), MEAN_PRIOR, MEAN_PRIOR
        )
        pull = (first - mass[..., None] * centre / 2)[..., None] * centre[..., None, :]
        of_means, means_log = _class_precision(regimes, second - pull - pull.swapaxes(2, 3), size, whiten)
        within, whiten_rows, _ = _regime_covariance(regimes, scatter, dof, inside)
        of_rows, rows_log = _class_precision(regimes, _sandwich(whiten_rows, scatter), dof, whiten_rows)

        centre = _root_and_own(centre)
        offset = centre @ colour[:, None].swapaxes(2, 3)
        towards = (of_means @ offset[..., None])[..., 0]
        tables = (
            whiten.swapaxes(1, 2) @ whiten,
            np.sqrt(np.einsum("rii->ri", between) + FLOOR),
            np.sqrt(np.einsum("rii->ri", within) + FLOOR),
            within[:, *triangle(d)],
            offset,
            np.stack([_packed_form(of_means), _packed_form(of_rows)], axis=1),
            np.stack([-2 * towards, centre @ whiten[:, None]], axis=1),
            np.stack(
                [(towards * offset).sum(-1), -np.square(centre).sum(-1) / 2, means_log, rows_log], axis=1
            ),
        )
        return Fingerprints(centres, row_noise, *map(np.ascontiguousarray, tables))

    def batch(self, regimes: Regimes, cells: Cells, at: Array, centre: Array, limit: Array) -> Batch:
        """A feature further than `limit` from its centre counts as missing."""
        residual, regime = cells.mean.take(at, axis=0) - centre, regimes.of(cells, at)
        residual[np.abs(residual) > limit] = np.nan
        impute(residual, regime, self.precision)
        return _batch(cells, at, regime, residual, self.row_noise)

    def sums(self, batch: Batch, owner: Array, wanted: Array) -> Array:
        """See `weigh`. `owner` ascends from 0, and `wanted` (3, 2) marks the terms to work out."""
        return weigh(batch, owner, self.within, self.quadratic, self.linear, self.constant, wanted)


@cache
def triangle(d: int) -> tuple[Array, Array]:
    i, j = np.triu_indices(d)
    return i, j


def unpacked(packed: Array, d: int) -> Array:
    i, j = triangle(d)
    position = np.empty((d, d), np.int64)
    position[i, j] = position[j, i] = np.arange(len(i))
    return packed.take(position, axis=-1)


def _packed_form(matrices: Array) -> Array:
    """Such that its product with a packed S is the trace of the matrix times S."""
    i, j = triangle(matrices.shape[-1])
    return matrices[..., i, j] * np.where(i == j, 1.0, 2.0)


def _row_noise(cells: Cells, at: Array, variance: Array) -> Array:
    """Splits the variance of cells' means into what their rows' scatter accounts for, and the rest."""
    n = cells.n[at]
    squares = n @ np.square(np.where(cells.gain.take(at, axis=0) > 0, cells.raw_sd.take(at, axis=0), 0))
    inside, typical = squares / max((n - 1).sum(), 1.0), np.mean(1 / n)
    varying = max((variance > 2 * FLOOR).sum(), 1)
    share = min(np.minimum(inside * typical / variance, 1).sum() / varying, 0.95)
    return np.array([1 - share, share / typical])


def _batch(cells: Cells, at: Array, regime: Array, residual: Array, row_noise: Array) -> Batch:
    weight = 1 / (row_noise[0] + row_noise[1] / cells.n[at])
    return Batch(at, regime, residual, weight, cells.moments.scatter, cells.gain, cells.dof, cells.filled)


def _impute_from_all(residual: Array, variance: Array) -> None:
    missing = np.isnan(residual)
    if missing.any():
        scaled = np.where(missing, 0, residual) / np.sqrt(variance)
        covariance = scaled.T @ scaled + (len(variance) + 2) * np.eye(len(variance))
        precision = np.linalg.inv(covariance) / np.sqrt(np.outer(variance, variance))
        impute(residual, np.zeros(len(residual), np.int64), precision[None])


def _regime_covariance(
    regimes: Regimes, sums: Array, count: Array, variance: Array
) -> tuple[Array, Array, Array]:
    """Each regime's covariance over all classes, the matrix that whitens it, and that one's inverse."""
    d, scale = len(variance), np.sqrt(variance)
    pooled, count = regimes.pooled(sums.sum(axis=1)), regimes.pooled(count.sum(axis=1))
    covariance = regimes.shrunk(pooled, count, np.diag(variance), d + 2.0, d + 2.0)
    # The symmetric root, since a triangular one would depend on the features' order.
    values, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    root = np.sqrt(np.maximum(values, 0) + 1e-3)[:, None, :]
    back = axes.swapaxes(1, 2)
    return covariance, (axes / root) @ back / scale, scale[:, None] * (axes * root) @ back


def _sandwich(whiten: Array, matrices: Array) -> Array:
    return whiten[:, None] @ matrices @ whiten[:, None].swapaxes(2, 3)


def _root_and_own(values: Array) -> Array:
    return np.stack([np.broadcast_to(values[0], values.shape), values], axis=1)


def _class_precision(regimes: Regimes, sums: Array, count: Array, whiten: Array) -> tuple[Array, Array]:
    """From whitened sums: each class's precision in standard units, and half its log-determinant."""
    d = sums.shape[-1]
    sums, count = regimes.pooled(sums), regimes.pooled(count)
    shared = (sums[0].sum(axis=0) + (d + 2) * np.eye(d)) / (count[0].sum() + d + 2)
    covariance = regimes.shrunk(sums, count, shared, d + 2.0, 4 * (d + 2.0)) + RIDGE * np.eye(d)
    half_log = -np.linalg.slogdet(covariance)[1] / 2
    whiten = whiten[:, None, None]
    return whiten.swapaxes(3, 4) @ _root_and_own(np.linalg.inv(covariance)) @ whiten, _root_and_own(half_log)
