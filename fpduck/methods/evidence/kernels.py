"""The loops over cells that the fingerprints need. Symmetric matrices are packed as in `Moments`."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fpduck.core.arrays import Array

TAIL = 10.0  # degrees of freedom of Student's t: near normal, yet one far cell cannot outvote the rest
REORDER = {"reassoc", "contract"}  # lets sums use vector instructions, and keeps NaN meaningful
LOCATION, SHIFT, SHAPE, GAP, SPREAD = range(5)


class Batch(NamedTuple):
    """Some cells. All but `scatter`, which is the whole data's, have a row for each."""

    place: Array  # in `scatter`
    regime: Array
    residual: Array  # with no NaN
    weight: Array  # the precision of each cell's mean, as a multiple of the usual one
    scatter: Array
    gain: Array  # what scales the scatter to standard units and to `dof`
    dof: Array  # the rows that the scatter counts as
    filled: Array  # the share of `dof` that each feature has


@njit(cache=True, nogil=True, error_model="numpy")
def fill_batch(
    at: Array,
    dof: Array,
    damping: Array,
    mean: Array,
    centre: Array,
    limits: Array,
    scale: Array,
    measured: Array,
    residual: Array,
    gain: Array,
    filled: Array,
) -> None:
    """Fills in the last three, for the cells `at`. A residual is capped, or NaN where there is no mean."""
    for row in range(len(at)):
        for j in range(centre.shape[1]):
            gap = mean[at[row], j] - centre[row, j]
            residual[row, j] = (
                limits[0, j] if gap < limits[0, j] else limits[1, j] if gap > limits[1, j] else gap
            )
            gain[row, j] = scale[at[row], j] * damping[row]
            filled[row, j] = max(measured[at[row], j] - 1, 0.0) / max(dof[row], 1.0)


@njit(inline="always")
def _products(
    residual: Array, row: int, scatter: Array, gain: Array, c: int, of_mean: Array, of_rows: Array
) -> None:
    """The residual's outer product, and the scatter in standard units."""
    d, p = np.uint64(residual.shape[1]), np.uint64(0)
    for i in range(d):  # unsigned, or the test for negative indices stops the loops from vectorising
        value, scale = residual[row, i], gain[row, i]
        for j in range(d - i):
            of_mean[p + j] = value * residual[row, i + j]
            both = scale * gain[row, i + j]
            of_rows[p + j] = scatter[c, p + j] * both if both > 0 else 0.0
        p += d - i


@njit(cache=True, nogil=True, fastmath=REORDER)
def gather(batch: Batch, slot: Array, slots: int) -> tuple[Array, Array, Array, Array, Array]:
    """Per slot: (cells, weight, dof), and the sums of residuals, their products, scatter and known dof."""
    place, _, residual, weights, scatter, gain, dof, filled = batch
    d, packed = residual.shape[1], scatter.shape[1]
    sizes, first, known = np.zeros((slots, 3)), np.zeros((slots, d)), np.zeros((slots, d))
    second, within = np.zeros((slots, packed)), np.zeros((slots, packed))
    of_mean, of_rows = np.zeros(packed), np.zeros(packed)
    for row in range(len(slot)):
        c, s, weight = place[row], slot[row], weights[row]
        sizes[s, 0] += 1.0
        sizes[s, 1] += weight
        sizes[s, 2] += dof[row]
        for i in range(d):
            first[s, i] += weight * residual[row, i]
            known[s, i] += dof[row] * filled[row, i]
        _products(residual, row, scatter, gain, c, of_mean, of_rows)
        for q in range(packed):
            second[s, q] += weight * of_mean[q]
            within[s, q] += of_rows[q]
    return sizes, first, second, within, known


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def impute(residual: Array, regime: Array, precision: Array) -> None:
    """Moves each NaN towards its mean given the cell's other features, by Gauss-Seidel steps."""
    d = residual.shape[1]
    missing = np.zeros(d, np.int64)
    for c in range(len(residual)):
        count = 0
        for i in range(d):
            if np.isnan(residual[c, i]):
                residual[c, i] = 0.0
                missing[count] = i
                count += 1
        for _ in range(8 if 1 < count < d else 1):
            for m in range(count):
                i, pull = missing[m], 0.0
                for j in range(d):
                    pull += precision[regime[c], i, j] * residual[c, j]
                residual[c, i] -= pull / precision[regime[c], i, i]


@njit(cache=True, nogil=True, fastmath=REORDER, error_model="numpy")
def weigh(
    batch: Batch, owner: Array, within: Array, quadratic: Array, linear: Array, constant: Array, wanted: Array
) -> Array:
    """(5, 2, owners, classes) sums of the three terms, and of the distances behind LOCATION and SHAPE.

    The 2 is for what holds in all regimes, and in the cell's own. See `Fingerprints` for the tables.
    """
    place, regime, residual, weights, scatter, gain, dofs, filled = batch
    d, packed, classes = residual.shape[1], scatter.shape[1], constant.shape[3]
    sums = np.zeros((5, 2, owner[-1] + 1, classes))
    of_mean, of_rows = np.zeros(packed), np.zeros(packed)
    for row in range(len(owner)):
        c, r, o, weight = place[row], regime[row], owner[row], weights[row]
        dof, known = dofs[row], 0.0
        _products(residual, row, scatter, gain, c, of_mean, of_rows)
        for i in range(d):
            known += filled[row, i]
        if known < d and dof > 0:  # what was not measured is taken to spread as the regime does
            p = 0
            for i in range(d):
                for j in range(i, d):
                    of_rows[p] += dof * (1 - min(filled[row, i], filled[row, j])) * within[r, p]
                    p += 1
        for here in range(2):
            for k in range(classes):
                if wanted[LOCATION, here]:
                    gap = constant[r, 0, here, k]
                    for q in range(packed):
                        gap += quadratic[r, 0, here, k, q] * of_mean[q]
                    for i in range(d):
                        gap += linear[r, 0, here, k, i] * residual[row, i]
                    gap = max(gap * weight, 0.0)
                    misfit = (TAIL + d) / 2 * np.log(1 + gap / TAIL)
                    sums[LOCATION, here, o, k] += constant[r, 2, here, k] - misfit
                    sums[GAP, here, o, k] += gap
                if wanted[SHIFT, here]:
                    shift = constant[r, 1, here, k]
                    for i in range(d):
                        shift += linear[r, 1, here, k, i] * residual[row, i]
                    sums[SHIFT, here, o, k] += weight * shift
                if wanted[SHAPE, here] and dof > 0:
                    spread = 0.0
                    for q in range(packed):
                        spread += quadratic[r, 1, here, k, q] * of_rows[q]
                    spread = max(spread, 0.0)
                    misfit = (TAIL + dof * d) / 2 * np.log(1 + spread / TAIL)
                    sums[SHAPE, here, o, k] += dof * constant[r, 3, here, k] - misfit
                    sums[SPREAD, here, o, k] += spread
    return sums
