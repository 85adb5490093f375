"""What each regime looks like, and how each class departs from it.

Classes are compared on cells whitened by their regime, and every estimate is shrunk to its parent's.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fpduck.core.arrays import Array, frozen
from fpduck.core.caching import cached_property
from fpduck.features.conditions import FLOOR
from fpduck.methods.evidence.kernels import Batch, gather, impute, weigh
from fpduck.methods.evidence.regimes import Regimes

MEAN_PRIOR = 2.0  # cells' worth of trust in the parent's mean
RIDGE = 0.02  # added to whitened covariances, so that a class with no spread is not infinitely sure


@dataclass(frozen=True)
class Fingerprints:
    """The axis of 2 before the classes is for what holds in all regimes, and what holds in this one."""

    row_noise: Array  # (2,) a cell's mean has a variance in proportion to [0] + [1] / rows
    between_sd: Array  # (regimes, d) of the cells' means
    precision: Array  # (regimes, d, d) of the cells' means
    within: Array  # (regimes, packed) the covariance of the rows in a cell
    offset: Array  # (regimes, 2, classes, d) each class's mean residual
    quadratic: Array  # (regimes, 2, 2, classes, packed) each class's precision of means, and of rows

    @staticmethod
    def fit(
        regimes: Regimes, batch: Batch, row_noise: Array, variance: Array, label: Array, classes: int
    ) -> "Fingerprints":
        """`label` is each cell's. The batch's missing residuals are filled in, in place."""
        d, count = len(variance), len(regimes.parent)
        _impute_from_all(batch.residual, variance)
        sums = gather(batch, batch.regime * classes + label, count * classes)
        sizes, first, second, scatter, known = (a.reshape(count, classes, a.shape[1]) for a in sums)
        size, mass, dof = np.moveaxis(sizes, 2, 0)
        second, scatter = unpacked(second, d), unpacked(scatter, d)
        inside = np.einsum("rkii->i", scatter) / np.maximum(known.sum(axis=(0, 1)), 1e-9) + FLOOR
        inside = np.where(known.any(axis=(0, 1)), inside, variance)  # else cells were single rows
        scatter += (dof[..., None] - known)[..., None] * np.diag(inside)

        between, whiten, colour = _regime_covariance(regimes, second, size, variance)
        first, second = first @ whiten.swapaxes(1, 2), _sandwich(whiten, second)
        centre = regimes.shrunk(
            regimes.pooled(first), regimes.pooled(mass), np.zeros(d), MEAN_PRIOR, MEAN_PRIOR
        )
        pull = (first - mass[..., None] * centre / 2)[..., None] * centre[..., None, :]
        of_means = _class_precision(regimes, second - pull - pull.swapaxes(2, 3), size, whiten)
        within, whiten_rows, _ = _regime_covariance(regimes, scatter, dof, inside)
        of_rows = _class_precision(regimes, _sandwich(whiten_rows, scatter), dof, whiten_rows)
        return Fingerprints(
            row_noise=row_noise,
            between_sd=np.sqrt(np.einsum("rii->ri", between) + FLOOR),
            precision=whiten.swapaxes(1, 2) @ whiten,
            within=within[:, *triangle(d)],
            offset=_root_and_own(centre) @ colour[:, None].swapaxes(2, 3),
            quadratic=_packed_form(np.stack([of_means, of_rows], axis=1)),
        )

    @cached_property
    def within_sd(self) -> Array:
        """(regimes, d)."""
        i, j = triangle(self.offset.shape[-1])
        return np.sqrt(self.within[:, i == j] + FLOOR)

    @cached_property
    def expanded(self) -> tuple[Array, Array]:
        """The rest of each class's quadratic forms, which depends on no cell.

        (regimes, 2, 2, classes, d) the linear part of location, and of shift; and (regimes, 4, 2, classes)
        the constants of those two, and then half the log-determinants of the two precisions.
        """
        matrices = self._precisions()
        towards = (matrices[:, 0] @ self.offset[..., None])[..., 0]
        slope = self.offset @ self.precision[:, None]
        left_out = np.einsum("...ii->...i", matrices) == 0  # by `marginal`
        logs = np.linalg.slogdet(matrices + left_out[..., None] * np.eye(left_out.shape[-1]))[1] / 2
        constant = [
            (towards * self.offset).sum(-1),
            -(slope * self.offset).sum(-1) / 2,
            logs[:, 0],
            logs[:, 1],
        ]
        return np.stack([-2 * towards, slope], axis=1), np.stack(constant, axis=1)

    def marginal(self, regime: Array, missing: Array) -> "Fingerprints":
        """One regime per row of the (n, d) mask: `regime`, as if those features had never been measured."""
        own = {name: getattr(self, name)[regime] for name in ("between_sd", "within", "offset", "quadratic")}
        chosen = replace(self, **own)
        precisions = _marginal(chosen._precisions(), missing[:, None, None, None])
        return replace(
            chosen, precision=_marginal(self.precision[regime], missing), quadratic=_packed_form(precisions)
        )

    def sums(self, batch: Batch, owner: Array, wanted: Array) -> Array:
        """See `weigh`. `owner` ascends from 0, and `wanted` (3, 2) marks the terms to work out."""
        within, quadratic, linear, constant = map(frozen, (self.within, self.quadratic, *self.expanded))
        return weigh(batch, owner, within, quadratic, linear, constant, wanted)

    def _precisions(self) -> Array:
        d = self.offset.shape[-1]
        return unpacked(self.quadratic, d) * (1 + np.eye(d)) / 2


def _marginal(precision: Array, missing: Array) -> Array:
    """Schur's complement: the precision of the other features, with zeros for the missing ones."""
    both = missing[..., :, None] & missing[..., None, :]
    rows = precision * missing[..., :, None]
    explained = rows.swapaxes(-1, -2) @ np.linalg.solve(
        np.where(both, precision, np.eye(missing.shape[-1])), rows
    )
    return (precision - explained) * ~(missing[..., :, None] | missing[..., None, :])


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


def _impute_from_all(residual: Array, variance: Array) -> None:
    missing = np.isnan(residual)
    if missing.any():
        scaled = np.where(missing, 0, residual) / np.sqrt(variance)
        covariance = scaled.T @ scaled + (len(variance) + 2) * np.eye(len(variance))
        precision = np.linalg.inv(covariance) / np.sqrt(np.outer(variance, variance))
        impute(residual, np.zeros(len(residual), np.int64), frozen(precision[None]))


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


def _class_precision(regimes: Regimes, sums: Array, count: Array, whiten: Array) -> Array:
    """From whitened sums: each class's precision in standard units."""
    d = sums.shape[-1]
    sums, count = regimes.pooled(sums), regimes.pooled(count)
    shared = (sums[0].sum(axis=0) + (d + 2) * np.eye(d)) / (count[0].sum() + d + 2)
    covariance = regimes.shrunk(sums, count, shared, d + 2.0, 4 * (d + 2.0)) + RIDGE * np.eye(d)
    whiten = whiten[:, None, None]
    return whiten.swapaxes(3, 4) @ _root_and_own(np.linalg.inv(covariance)) @ whiten
