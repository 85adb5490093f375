"""The objects as weighted points, and the loss of describing them by a few vertices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fpduck.core.arrays import Array
from fpduck.stats.archetypoids.hull import blend

SAMPLE = 3000  # enough to rank candidates, and all their pairwise distances still take only 72 MB


@dataclass(frozen=True)
class Cloud:
    points: Array  # (n, d) about the origin
    weight: Array  # (n,) copies of each
    norm: str = "squares"

    def __len__(self) -> int:
        return len(self.points)

    def take(self, at: Array) -> "Cloud":
        return Cloud(self.points[at], self.weight[at], self.norm)

    def scatter(self, residual: Array) -> Array:
        return (residual.T * self.weight) @ residual

    def size_of(self, residual: Array) -> float:
        """The square of the residual matrix's Frobenius or spectral norm."""
        if self.norm == "squares":
            return float(self.weight @ squares(residual))
        return max(float(np.linalg.eigvalsh(self.scatter(residual))[-1]), 0.0)

    def loss(self, vertices: Array) -> float:
        return self.size_of(blend(vertices, self.points).residual)

    def rss(self, loss: float) -> float:
        """A loss as it is reported. The authors' program divides the spectral norm by the rows."""
        return loss if self.norm == "squares" else float(np.sqrt(loss) / self.weight.sum())

    @cached_property
    def rounding(self) -> float:
        """Losses that differ by less are equal."""
        return 1e-12 * float(self.weight @ squares(self.points))

    @cached_property
    def sample(self) -> tuple[Array, "Cloud"]:
        """Some of the points, weighted to stand for all. Far ones are likelier, as they carry the loss."""
        if len(self) <= SAMPLE:
            return np.arange(len(self)), self
        far = squares(self.points)
        chance = self.weight * (far + (np.average(far, weights=self.weight) or 1.0))
        chance /= chance.sum()
        at, times = np.unique(
            np.random.default_rng(0).choice(len(self), SAMPLE, p=chance), return_counts=True
        )
        return at, Cloud(self.points[at], self.weight[at] * times / (SAMPLE * chance[at]), self.norm)


def squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def distinct_best(merit: Array) -> Array:
    """For each row of (k, n) merits in turn, its best column that no earlier row took."""
    chosen: list[int] = []
    for row in merit.copy():
        row[chosen] = -np.inf
        chosen.append(int(np.argmax(row)))
    return np.array(chosen)
