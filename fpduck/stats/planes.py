"""Two axes to look along: the classes' discriminants, principal components, or two features."""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.moments import Moments
from fpduck.core.arrays import Array
from fpduck.core.errors import InputError, nearest
from fpduck.stats.manova import between
from fpduck.stats.spread import covariances, inverse_root

KINDS = ("lda", "pca", "features")
RIDGE = 1e-6  # of standardised features: it makes a singular scatter invertible, and is too small to see


@dataclass(frozen=True)
class Plane:
    centre: Array  # (d,)
    basis: Array  # (d, 2); with one feature, the second column is 0
    names: tuple[str, str]
    is_derived: bool = True  # else each axis is a feature

    def project(self, x: Array) -> Array:
        """(n, 2). A missing value counts as the centre's, except on a feature's own axis."""
        gaps = x - self.centre
        points = np.nan_to_num(gaps) @ self.basis
        if not self.is_derived:
            points[np.isnan(gaps) @ (self.basis != 0)] = np.nan
        return points


def plane(kind: str, classes: Moments, features: tuple[str, ...], shown: tuple[int, ...]) -> Plane:
    """For these classes, one entry each. `shown` are the features to use when they are the axes."""
    if kind not in KINDS:
        raise InputError(f"there are no axes '{kind}'. {nearest(str(kind), KINDS)}")
    d = len(features)
    if kind == "features" or d == 1:
        basis = np.zeros((d, 2))
        basis[shown[:2], range(len(shown[:2]))] = 1
        return Plane(
            np.zeros(d), basis, (features[shown[0]], features[shown[1]] if d > 1 else ""), is_derived=False
        )
    centre = (np.nan_to_num(classes.mean) * classes.measured).sum(axis=0) / classes.measured.sum(axis=0).clip(
        1
    )
    apart = between(classes.n, np.nan_to_num(classes.mean - centre))
    within = np.tensordot(classes.n - 1, covariances(classes), 1)
    sd = np.sqrt(np.diag(apart + within) / classes.n.sum())
    varies = np.fmax.reduce(classes.high) > np.fmin.reduce(classes.low)
    scale = np.where(varies, 1 / np.where(varies, sd, 1), 0.0)
    apart, within = (scatter * scale * scale[:, None] / classes.n.sum() for scatter in (apart, within))
    if kind == "pca" or len(classes) < 2:
        values, basis = _leading(apart + within)
        shares = values / max(varies.sum(), 1)
        names = (f"component 1 ({shares[0]:.0%})", f"component 2 ({shares[1]:.0%})")
    else:
        basis, names = _discriminants(apart, within, len(classes))
    basis = basis * np.sign(basis[np.abs(basis).argmax(axis=0), [0, 1]])
    return Plane(centre, basis * scale[:, None], names)


def _leading(matrix: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(matrix)
    return values[[-1, -2]].clip(0), vectors[:, [-1, -2]]


def _discriminants(apart: Array, within: Array, classes: int) -> tuple[Array, tuple[str, str]]:
    """Fisher's. Two classes have only one, so the second axis shows the most of what the first leaves."""
    lacking = max(-np.linalg.eigvalsh(within)[0], 0)  # covariances taken pair by pair may not fit together
    whitening = inverse_root(within + (2 * lacking + RIDGE) * np.eye(len(within)))
    basis = whitening @ _leading(whitening @ apart @ whitening)[1]
    if classes > 2:
        return basis, ("discriminant 1", "discriminant 2")
    total = apart + within
    along = total @ basis[:, 0]
    basis[:, 1] = _leading(total - np.outer(along, along) / max(along @ basis[:, 0], RIDGE))[1][:, 0]
    basis[:, 1] -= basis[:, 0] * (along @ basis[:, 1]) / max(along @ basis[:, 0], RIDGE)
    return basis, ("discriminant", "first component of the rest")
