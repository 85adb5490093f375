"""Medoids, by Kaufman and Rousseeuw's PAM: the objects with the least total distance to their nearest."""

import numpy as np
from scipy.spatial.distance import cdist

from fpduck.core.arrays import Array
from fpduck.stats.archetypoids.cloud import Cloud


def medoids(cloud: Cloud, k: int) -> Array:
    """On a large table, those of its sample."""
    at, sample = cloud.sample
    distance, weight = cdist(sample.points, sample.points), sample.weight

    def best_addition(kept: list[int]) -> tuple[float, int]:
        totals = np.minimum(distance, distance[kept].min(axis=0, initial=np.inf)) @ weight
        totals[kept] = np.inf
        return float(totals.min()), int(totals.argmin())

    chosen: list[int] = []
    for _ in range(k):
        total, added = best_addition(chosen)
        chosen.append(added)
    while True:
        swaps = [(*best_addition(chosen[:place] + chosen[place + 1 :]), place) for place in range(k)]
        lower, added, place = min(swaps)
        if lower >= total * (1 - 1e-12):
            return np.sort(at[chosen])
        total, chosen[place] = lower, added
