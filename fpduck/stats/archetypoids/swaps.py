"""The swap phase: exchange one chosen object for another, the best exchange first, until none helps.

Most exchanges are never worked out. A hull lies in its vertices' affine span, so the residual outside
that span is a lower bound on the loss, and one scatter matrix gives it for every candidate at once.
"""

from collections.abc import Callable

import numpy as np

from fpduck.core.arrays import Array
from fpduck.stats.archetypoids.cloud import Cloud, squares
from fpduck.stats.archetypoids.hull import blend, widen

# Objects times k, up to which every swap is considered. The spectral norm's bounds rule out fewer.
EXHAUSTIVE_WORK = {"squares": 15_000, "spectral": 7_500}
SHORTLIST = 300  # beyond that, candidates per vertex: a fixed number keeps a round linear in the objects
FINALISTS = 8  # the best swaps on the sample, of which each then costs a pass over all the objects

Swap = tuple[float, int, int]  # the loss, the place vacated, the object that takes it
Trial = Callable[[int, float], float]  # a candidate's loss, or anything larger once it is past the limit
Optima = dict[tuple[int, ...], tuple[float, Array]]


def improve(cloud: Cloud, chosen: Array, shortlist: int | None, optima: Optima) -> tuple[float, Array]:
    """The loss and the set that the swaps end at. `optima` remembers that for each set on the way."""
    if shortlist is None:
        shortlist = len(cloud) if len(cloud) * len(chosen) <= EXHAUSTIVE_WORK[cloud.norm] else SHORTLIST
    chosen = np.sort(chosen)
    loss, path = cloud.loss(cloud.points[chosen]), []
    while (state := tuple(chosen.tolist())) not in optima:
        path.append(state)
        limit = loss - cloud.rounding
        if shortlist >= len(cloud):
            everyone = np.setdiff1d(np.arange(len(cloud)), chosen)
            swaps = _best_swaps(cloud, cloud.points, chosen, [everyone] * len(chosen), limit, 1)
        else:
            swaps = _shortlisted_swaps(cloud, chosen, shortlist)
        if swaps and swaps[0][0] < limit:
            loss, chosen = swaps[0][0], np.sort(_swapped(chosen, swaps[0]))
        else:
            optima[state] = cloud.loss(cloud.points[chosen]), chosen
    optima.update(dict.fromkeys(path, optima[state]))
    return optima[state]


def _swapped(chosen: Array, swap: Swap) -> Array:
    return np.where(np.arange(len(chosen)) == swap[1], swap[2], chosen)


def _best_swaps(
    targets: Cloud, points: Array, chosen: Array, candidates: list[Array], limit: float, count: int
) -> list[Swap]:
    """The `count` best swaps among `points` whose loss on `targets` is under the limit."""
    best: list[Swap] = []
    for place, offered in enumerate(candidates):
        rest = points[np.delete(chosen, place)]
        bounds, trial = (
            _added_vertex(targets, rest, points[offered])
            if len(rest)
            else _single_vertex(targets, points[offered])
        )
        for at in np.argsort(bounds, kind="stable").tolist():
            if bounds[at] >= limit or limit <= 0:
                break
            if (loss := trial(at, limit)) < limit:
                best = sorted([*best, (loss, place, int(offered[at]))])[:count]
                limit = best[-1][0] - targets.rounding if len(best) == count else limit
    return best


def _shortlisted_swaps(cloud: Cloud, chosen: Array, length: int) -> list[Swap]:
    """The shortlist is scored on a sample, and the best few on all the objects."""
    vertices, targets = cloud.points[chosen], cloud.sample[1]
    blends = blend(vertices, cloud.points)
    alpha = blends.weights(len(chosen))
    weighted = alpha.T * cloud.weight
    # Where each vertex would go if it were free and the weights stayed.
    ideals = vertices + weighted @ blends.residual / np.maximum(np.diag(weighted @ alpha), 1)[:, None]
    lengths = squares(cloud.points)
    worst_fitted = _least(-squares(blends.residual), length // 6)
    candidates = []
    for ideal in ideals:
        along = cloud.points @ ideal
        near, beyond = _least(lengths - 2 * along, length // 2), _least(-along, length // 3)
        candidates.append(np.setdiff1d(np.concatenate([near, beyond, worst_fitted]), chosen))
    if targets is cloud:
        return _best_swaps(cloud, cloud.points, chosen, candidates, cloud.size_of(blends.residual), 1)
    finalists = _best_swaps(targets, cloud.points, chosen, candidates, np.inf, FINALISTS)
    return sorted((cloud.loss(cloud.points[_swapped(chosen, swap)]), *swap[1:]) for swap in finalists)


def _least(values: Array, count: int) -> Array:
    return np.argpartition(values, count)[: count + 1]


def _single_vertex(targets: Cloud, offered: Array) -> tuple[Array, Trial]:
    """With k = 1 the scatter about a candidate is the scatter about the mean, plus one outer product."""
    mean = np.average(targets.points, axis=0, weights=targets.weight)
    scatter, gap = targets.scatter(targets.points - mean), (offered - mean) * np.sqrt(targets.weight.sum())
    if targets.norm == "squares":
        losses = np.trace(scatter) + squares(gap)
        return losses, lambda at, limit: losses[at]
    values, axes = np.linalg.eigh(scatter)
    bounds = (values + (gap @ axes) ** 2).max(axis=1)
    return bounds, lambda at, limit: np.linalg.eigvalsh(scatter + np.outer(gap[at], gap[at]))[-1]


def _added_vertex(targets: Cloud, rest: Array, offered: Array) -> tuple[Array, Trial]:
    """For each offered point, a lower bound on the loss of the hull of it and `rest`; and the loss itself."""
    _, lengths, axes = np.linalg.svd(rest - rest[0], full_matrices=False)
    span = axes[lengths > 1e-10 * lengths[0]]

    def split(points: Array) -> tuple[Array, Array]:
        flat = (points - rest[0]) @ span.T
        return flat, points - rest[0] - flat @ span

    (flat, off), (offered_flat, offered_off) = split(targets.points), split(offered)
    height = np.sqrt(squares(offered_off))
    height[height**2 <= 1e-20 * squares(offered - rest[0])] = 0
    direction = offered_off / np.where(height > 0, height, np.inf)[:, None]
    vertices = np.zeros((len(rest) + 1, len(span) + 1))
    vertices[:-1, :-1] = split(rest)[0]
    old, after = blend(vertices[:-1, :-1], flat), np.empty((len(targets), len(span) + 1))
    scatter = targets.scatter(off)
    captured = np.einsum("ij,ij->i", direction @ scatter, direction)
    is_squares = targets.norm == "squares"
    bounds = np.trace(scatter) - captured if is_squares else _spectral_bounds(scatter, direction, captured)

    def trial(at: int, limit: float) -> float:
        vertices[-1, :-1], vertices[-1, -1] = offered_flat[at], height[at]
        # A matrix's largest eigenvalue is at least the mean of them.
        allowed = limit - bounds[at] if is_squares else limit * after.shape[1]
        inside = widen(vertices, flat, off, direction[at], targets.weight, *old, after, allowed)
        if is_squares or inside == np.inf:
            return bounds[at] + inside
        along = after[:, -1] - off @ direction[at]
        return targets.size_of(off + after[:, :-1] @ span + np.outer(along, direction[at]))

    return bounds, trial


def _spectral_bounds(scatter: Array, direction: Array, captured: Array) -> Array:
    """The scatter along the first axis, once each direction is taken out of it; and the second eigenvalue."""
    values, axes = np.linalg.eigh(scatter)
    shared = (direction @ axes[:, -1]) ** 2
    along = (values[-1] * (1 - 2 * shared) + shared * captured) / np.maximum(1 - shared, 1e-6)
    return np.maximum(along, values[-2] if len(values) > 1 else 0.0)
