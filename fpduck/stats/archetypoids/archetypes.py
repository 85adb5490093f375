"""Archetypes: free mixtures of the objects (Cutler and Breiman, "Archetypal analysis", 1994)."""

import numpy as np

from fpduck.core.arrays import Array
from fpduck.stats.archetypoids.cloud import Cloud, distinct_best, squares
from fpduck.stats.archetypoids.hull import Blends, blend, descend

STARTS = ("nearest", "alpha", "beta")
TRIAL_ROUNDS = 12  # the loss falls fastest at first, so a few rounds tell a good start from a poor one
MOST_ROUNDS = 2000  # alternating least squares can creep on for ever
MOST_POINT_ROUNDS = 4_000_000  # objects times rounds, to bound the time of polishing on a large table
MOST_MEMBERS = 64  # objects in one archetype: a step's cost grows with their square


def fit_archetypes(cloud: Cloud, k: int, tries: int, seed: int, tolerance: float) -> Array:
    """(k, n) each archetype's mixture. Every try runs briefly on a sample, and the best to its end on all."""
    at, sample = cloud.sample
    axes = np.linalg.eigh(sample.scatter(sample.points))[1][:, -max(2 * k, 12) :]
    sketch = Cloud(sample.points @ axes, sample.weight)
    random, room = np.random.default_rng(seed), min(cloud.points.shape[1] + 2, MOST_MEMBERS)
    trials = []
    for _ in range(tries):
        mixtures = Blends.empty(k, room, axes.shape[1])
        mixtures.support[:, 0], mixtures.share[:, 0], mixtures.size[:] = _far_apart(sketch, k, random), 1.0, 1
        trials.append((_alternate(sketch, mixtures, TRIAL_ROUNDS, 1e-3), mixtures))
    best = min(trials, key=lambda trial: trial[0])[1]
    _alternate(sketch, best, MOST_ROUNDS, tolerance)
    best = Blends(at[best.support], best.share, best.size, np.zeros((k, cloud.points.shape[1])))
    _alternate(cloud, best, min(MOST_ROUNDS, 5 + MOST_POINT_ROUNDS // len(cloud)), tolerance)
    return best.weights(len(cloud))


def starting_sets(cloud: Cloud, mixtures: Array) -> dict[str, Array]:
    """Per archetype: the object nearest it, with most weight on it, and weighing most in it."""
    vertices = mixtures @ cloud.points
    nearness = -np.array([squares(cloud.points - vertex) for vertex in vertices])
    alpha = blend(vertices, cloud.points).weights(len(vertices)).T
    tie_break = 1e-9 * nearness / (np.abs(nearness).max() or 1.0)
    return dict(zip(STARTS, map(distinct_best, (nearness, alpha + tie_break, mixtures + tie_break))))


def _far_apart(cloud: Cloud, k: int, random: np.random.Generator) -> list[int]:
    """Random objects, each likelier the further it is from those before it."""
    chosen, gap = [], squares(cloud.points)
    for _ in range(k):
        odds = np.cumsum(cloud.weight * gap**2)
        chosen.append(min(int(np.searchsorted(odds, random.random() * odds[-1])), len(cloud) - 1))
        gap = np.minimum(gap if len(chosen) > 1 else np.inf, squares(cloud.points - cloud.points[chosen[-1]]))
    return chosen


def _alternate(cloud: Cloud, mixtures: Blends, rounds: int, tolerance: float) -> float:
    """Fits the weights to the archetypes, and each archetype to the weights, in turn. Returns the RSS."""
    points, k = cloud.points, len(mixtures.size)
    vertices = mixtures.weights(len(cloud)) @ points
    alone = [Blends(*(part[j : j + 1] for part in mixtures)) for j in range(k)]
    rss = np.inf
    for _ in range(rounds):
        blends = blend(vertices, points)
        previous, rss = rss, float(cloud.weight @ squares(blends.residual))
        if previous - rss <= tolerance * rss + cloud.rounding:
            break
        alpha = blends.weights(k)
        weighted = alpha.T * cloud.weight
        overlap, pull = weighted @ alpha, weighted @ points
        for j in np.flatnonzero(np.diag(overlap) > 0):
            # With the rest fixed, the RSS grows with the squared distance from this ideal place.
            ideal = vertices[j] + (pull[j] - overlap[j] @ vertices) / overlap[j, j]
            descend(points, ideal[None], *alone[j], 3)
            vertices[j] = ideal - mixtures.residual[j]
    return rss
