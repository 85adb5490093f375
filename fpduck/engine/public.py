"""The parts of the paper's rule as SQL functions, for rules of the user's own.

They run on whole Arrow batches. The mathematics is imported on first use, since it brings in numba.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from fpduck.core.arrays import Array, take, to_arrow, to_numpy
from fpduck.core.errors import InputError
from fpduck.core.limits import LARGEST_VALUE

FINGERPRINT = 'STRUCT("count" BIGINT, mean DOUBLE[], covariance DOUBLE[][], axes DOUBLE[][])'


def create_functions(create: Callable[..., None]) -> None:
    # Without parameter types a function takes any number of arguments, which makes the second optional.
    create("__fp_fingerprint", fingerprint, None, FINGERPRINT)
    create("__fp_mahalanobis", mahalanobis, ["DOUBLE[]", FINGERPRINT], "DOUBLE")
    create("__fp_alignment", alignment, [FINGERPRINT, FINGERPRINT, "BIGINT"], "DOUBLE")


def fingerprint(*arguments: pa.ChunkedArray) -> pa.Array:
    """fp_fingerprint(rows [, multiplicities]). Rows with a missing value are left out."""
    from fpduck.cells.accumulate import moments_of
    from fpduck.methods.paper import geometry

    usage = "fp_fingerprint takes a list of rows, such as list([x1, x2]), and optionally list(multiplicity)."
    try:
        groups = to_arrow(arguments[0]).cast(pa.list_(pa.list_(pa.float64())), safe=False)
        counts = [to_arrow(lists).cast(pa.list_(pa.float64()), safe=False) for lists in arguments[1:]]
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(usage) from None
    group = np.repeat(np.arange(len(groups)), _lengths(groups))
    weight = _weights(counts[0], groups) if counts else np.ones(len(group))
    rows = groups.flatten()
    lengths = _lengths(rows)
    width = np.zeros(len(groups), np.int64)
    np.maximum.at(width, group, lengths)
    if ((lengths > 0) & (lengths != width[group])).any():
        raise InputError("fp_fingerprint got rows of different lengths. Give each row the same features.")

    nothing = to_arrow(np.zeros((0, 0, 0)))
    parts = [_struct(np.zeros(0), np.zeros((0, 0)), nothing, nothing)]
    place, found = np.full(len(groups), -1), 0
    for d in np.unique(width[width > 0]):
        at = np.flatnonzero((lengths == d) & (weight > 0))
        x = to_numpy(take(rows, at)).reshape(-1, d)
        complete = (np.abs(x) <= LARGEST_VALUE).all(axis=1)
        moments = moments_of(group[at[complete]], x[complete], weight[at[complete]], len(groups))
        good = np.flatnonzero(geometry.acceptable(moments))
        moments = moments.take(good)
        covariance = geometry.covariances(moments)
        parts.append(_struct(moments.n, moments.mean, covariance, geometry.principal_axes(covariance, d)))
        place[good], found = found + np.arange(len(good)), found + len(good)
    return take(pa.concat_arrays(parts), place)


def mahalanobis(rows: pa.ChunkedArray, fingerprints: pa.ChunkedArray) -> pa.Array:
    """fp_mahalanobis(row, fingerprint): the distance, not its square."""
    from fpduck.methods.paper import geometry

    row, (_, means, covariances, _) = to_arrow(rows), to_arrow(fingerprints).flatten()
    distance = np.full(len(row), np.nan)
    for d, at in _by_width("fp_mahalanobis", row, means, covariances):
        x, mean = (np.array(to_numpy(take(lists, at))) for lists in (row, means))
        whitener, invertible = geometry.whiteners(_matrices(covariances, at, d))
        usable = np.flatnonzero(invertible & (np.abs(x) <= LARGEST_VALUE).all(axis=1))
        each = np.arange(len(at) + 1)
        sums = geometry.distance_sums(x, np.ones(len(at)), each, each, usable, usable, mean, whitener)
        distance[at[usable]] = sums[:, 0]
    return to_arrow(distance, np.isnan(distance))


def alignment(a: pa.ChunkedArray, b: pa.ChunkedArray, n_pcs: pa.ChunkedArray) -> pa.Array:
    """fp_alignment(a, b, n_pcs): the mean |cosine| between their first axes, up to as many as there are."""
    from fpduck.methods.paper import geometry

    wanted = to_numpy(n_pcs)
    if (wanted < 1).any():
        raise InputError("fp_alignment's n_pcs counts axes: make it at least 1.")
    axes_a, axes_b = (to_arrow(fingerprints).flatten()[3] for fingerprints in (a, b))
    beta = np.full(len(wanted), np.nan)
    for d, at in _by_width("fp_alignment", axes_a, axes_b):
        cosines = geometry.cosines(_matrices(axes_a, at, d), _matrices(axes_b, at, d))
        count = np.minimum(wanted[at], d)
        beta[at] = (cosines * (np.arange(d) < count[:, None])).sum(axis=1) / count
    return to_arrow(beta, np.isnan(beta))


def _struct(count: Array, *lists: Any) -> pa.Array:
    fields = [to_arrow(values) for values in (count.astype(np.int64), *lists)]
    return pa.StructArray.from_arrays(fields, ["count", "mean", "covariance", "axes"])


def _lengths(lists: pa.Array) -> Array:
    return to_numpy(lists.value_lengths(), 0)


def _weights(counts: pa.Array, groups: pa.Array) -> Array:
    """One per row. A NULL stands for one copy, and so does a NULL list."""
    given, sizes = to_numpy(counts.is_valid()) & to_numpy(groups.is_valid()), _lengths(groups)
    if (_lengths(counts) != sizes)[given].any():
        raise InputError(
            "fp_fingerprint needs one multiplicity for each row. Make both lists in one GROUP BY."
        )
    weight = np.ones(sizes.sum())
    weight[np.repeat(given, sizes)] = to_numpy(take(counts, np.flatnonzero(given)).flatten(), 1.0)
    if not (np.isfinite(weight) & (weight >= 0) & (weight == np.floor(weight))).all():
        raise InputError(
            "fp_fingerprint's multiplicities count copies: make them whole numbers of at least 0."
        )
    return weight


def _by_width(function: str, *arguments: pa.Array) -> list[tuple[int, Array]]:
    """Each number of features in the batch, and the calls that have it and no NULL argument."""
    lengths = np.array([_lengths(lists) for lists in arguments])
    given = (lengths > 0).all(axis=0)
    if len(odd := lengths[:, given & (lengths != lengths[0]).any(axis=0)].T):
        raise InputError(
            f"{function} got {odd[0].min()} features on one side and {odd[0].max()} on the other. "
            "Give both the same features."
        )
    return [(d, np.flatnonzero(given & (lengths[0] == d))) for d in np.unique(lengths[0, given])]


def _matrices(lists: pa.Array, at: Array, d: int) -> Array:
    chosen = take(lists, at)
    if (_lengths(chosen.flatten()) != d).any():
        raise InputError("a fingerprint's covariance and axes must be square. Make it with fp_fingerprint.")
    return to_numpy(chosen)
