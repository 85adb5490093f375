"""The k real objects of which all the others are most nearly blends.

Vinué, Epifanio and Alemany, "Archetypoids: a new approach to define representative archetypal data", 2015.
"""

import math
from dataclasses import dataclass

import numpy as np

from fpduck.core import progress
from fpduck.core.arrays import Array
from fpduck.core.errors import InputError, LimitError
from fpduck.core.options import Option, Options
from fpduck.stats.archetypoids.archetypes import STARTS, fit_archetypes, starting_sets
from fpduck.stats.archetypoids.cloud import Cloud, distinct_best, squares
from fpduck.stats.archetypoids.hull import blend
from fpduck.stats.archetypoids.objects import Objects
from fpduck.stats.archetypoids.swaps import Optima, improve

MAX_K = 100  # the search slows steeply with k, and nobody reads more
OPTIONS = {
    "kind": Option("archetypoids", str, ("archetypoids", "archetypes", "medoids")),
    "norm": Option("squares", str, ("squares", "spectral")),
    "trim": Option(None, float, low=0.01, high=1),
    "start": Option("all", str, ("all", *STARTS)),
    "tries": Option(20, int, low=1, high=10_000),
    "seed": Option(0, int, low=0),
    "shortlist": Option(None, int, low=1),
    "runs": Option(200, int, low=2),
}


@dataclass(frozen=True)
class Extremes:
    """The vertices come in the order of their shares, the largest first."""

    objects: Objects  # after trimming
    chosen: Array | None  # (k,) places in `objects`; None for archetypes, which are no objects
    vertices: Array  # (k, dimensions) among `objects.points`
    values: Array  # (k, features) in the user's units
    weights: Array  # (n, k) each object as a blend of the vertices
    shares: Array  # (k,) the mean of those weights
    residuals: Array  # (n,) each object's squared distance from its blend
    rss: float

    @property
    def index(self) -> Array:
        """(k,) each vertex's place among the source's keys, or -1."""
        return np.full(len(self.shares), -1) if self.chosen is None else self.objects.index[self.chosen]


def check_k(k: int) -> None:
    if k > MAX_K:
        raise LimitError(f"k is {k:,}, and the limit is {MAX_K}. Ask for fewer.")


class Search:
    def __init__(self, objects: Objects, k: int, options: Options) -> None:
        check_k(k)
        self.objects = objects if options["trim"] is None else objects.trimmed(options["trim"])
        self.cloud = Cloud(
            np.array(self.objects.points, order="C"), np.array(self.objects.weight), options["norm"]
        )
        self.k, self.options = k, options
        if k > len(self.cloud):
            after = "" if options["trim"] is None else " after trimming"
            raise InputError(
                f"k is {k}, but there are only {len(self.cloud)} to choose from{after}. Lower k."
            )

    def extremes(self, k: int | None = None) -> Extremes:
        k = k or self.k
        if self.options["kind"] != "archetypes":
            return self._of_chosen(self._local_optima(k)[0])
        mixtures = self._mixtures(k, tolerance=1e-8)
        with np.errstate(invalid="ignore"):
            values = (
                mixtures @ np.nan_to_num(self.objects.values) / (mixtures @ ~np.isnan(self.objects.values))
            )
        return self._described(None, mixtures @ self.cloud.points, values)

    def rss_by_k(self) -> list[float]:
        curve, last = [], None
        for k in progress.track(range(1, self.k + 1), "archetypoids", "k"):
            found = self.extremes(k)
            if (
                last
                and last.chosen is not None
                and found.rss > last.rss
                and self.options["kind"] != "medoids"
            ):
                # The search ended in a poor place: one more vertex need not fit worse.
                merit = last.residuals.copy()
                merit[last.chosen] = -1
                start = np.append(last.chosen, np.argmax(merit))
                again = self._of_chosen(improve(self.cloud, start, self.options["shortlist"], {})[1])
                found = min(found, again, key=lambda result: result.rss)
            curve.append((last := found).rss)
        return curve

    def stability(self) -> tuple[Array, int]:
        """How often each object is chosen as each is left out once, and in how many runs.

        With more objects than `runs`, several are left out at a time.
        """
        n, points = len(self.cloud), self.cloud.points
        runs = min(n, self.options["runs"])
        if n - math.ceil(n / runs) < self.k:
            raise InputError(f"k is {self.k}, which leaves nothing to leave out of {n}. Lower k.")
        fold = np.random.default_rng(self.options["seed"]).permutation(n) % runs
        starts, times = self._local_optima(self.k), np.zeros(n, np.int64)
        for run in progress.track(range(runs), "leaving out", "run"):
            kept = np.flatnonzero(fold != run)
            rest = self.cloud.take(kept)
            nearest = [
                distinct_best(-np.array([squares(rest.points - points[at]) for at in start]))
                for start in starts
            ]
            times[kept[self._improved(rest, nearest)[0]]] += 1
        return times, runs

    def _mixtures(self, k: int, tolerance: float) -> Array:
        return fit_archetypes(self.cloud, k, self.options["tries"], self.options["seed"], tolerance)

    def _local_optima(self, k: int) -> list[Array]:
        if self.options["kind"] == "medoids":
            return self._improved(self.cloud, [np.arange(k)])
        sets = starting_sets(self.cloud, self._mixtures(k, tolerance=1e-5))
        return self._improved(
            self.cloud, [sets[name] for name in sets if self.options["start"] in (name, "all")]
        )

    def _improved(self, cloud: Cloud, starts: list[Array]) -> list[Array]:
        """The distinct sets that these starts lead to, the best first."""
        if self.options["kind"] == "medoids":
            from fpduck.stats.archetypoids.medoids import medoids

            return [medoids(cloud, len(starts[0]))]
        known: Optima = {}
        ends = [
            improve(cloud, start, self.options["shortlist"], known)
            for start in progress.track(starts, "swapping", "start")
        ]
        return [np.array(chosen) for _, chosen in sorted({(loss, tuple(chosen)) for loss, chosen in ends})]

    def _of_chosen(self, chosen: Array) -> Extremes:
        return self._described(chosen, self.cloud.points[chosen], self.objects.values[chosen])

    def _described(self, chosen: Array | None, vertices: Array, values: Array) -> Extremes:
        blends = blend(vertices, self.cloud.points)
        weights, rss = blends.weights(len(vertices)), self.cloud.rss(self.cloud.size_of(blends.residual))
        shares = np.average(weights, axis=0, weights=self.cloud.weight)
        order = np.argsort(-shares.round(12), kind="stable")
        return Extremes(
            self.objects,
            None if chosen is None else chosen[order],
            vertices[order],
            values[order],
            weights[:, order],
            shares[order],
            squares(blends.residual),
            rss,
        )
