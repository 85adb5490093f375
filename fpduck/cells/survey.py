"""What cells cannot tell of a feature's values: how often its extremes occur, and whether all are whole."""

from dataclasses import dataclass, field

import numpy as np
from numba import njit

from fpduck.cells.hashing import hash_rows
from fpduck.core.arrays import Array, frozen
from fpduck.core.limits import LARGEST_VALUE

MOST_CODES = 50  # a column with more values is hardly a code
SAMPLE_VALUES = 2**16  # of those with the least hash: enough to find one repeat in as many rows


@dataclass(frozen=True)
class Tally:
    """How often each value of a feature occurs, or each of a fair sample of its values."""

    rows: int = 0
    values: Array = field(default_factory=lambda: np.zeros(0))
    counts: Array = field(default_factory=lambda: np.zeros(0))

    @property
    def repeats(self) -> bool:
        return bool((self.counts > 1).any())

    @property
    def is_settled(self) -> bool:
        """Whether it has too many values for a code, and too many repeats for a row number."""
        return bool(len(self.values) > MOST_CODES and np.mean(self.counts > 1) > 0.01)

    def plus(self, other: "Tally") -> "Tally":
        values, at = np.unique(np.concatenate([self.values, other.values]), return_inverse=True)
        counts = np.bincount(at, np.concatenate([self.counts, other.counts]), len(values))
        if len(values) > SAMPLE_VALUES:
            kept = np.sort(np.argpartition(hash_rows(values), SAMPLE_VALUES)[:SAMPLE_VALUES])
            values, counts = values[kept], counts[kept]
        return Tally(self.rows + other.rows, values, counts)


@dataclass(frozen=True)
class Extremes:
    """Each is (2, d): for the low end, and for the high end. Infinite where there is no such value."""

    value: Array
    rows: Array  # that have it
    next_value: Array
    measured: Array  # (d,) rows that have any value


class Survey:
    """Sees rows a batch at a time. Surveys of parts of a source add up to that of the whole."""

    def __init__(self, features: int, *, extremes: bool, whole_numbers: bool) -> None:
        self.tallies = {at: Tally() for at in range(features * whole_numbers)}  # of those that are whole
        self._ends: list[Array] | None = [] if extremes else None

    def see(self, x: Array, weight: Array | None) -> None:
        if self._ends is not None:
            self._ends.append(_ends_of(frozen(x), frozen(np.zeros(0) if weight is None else weight)))
        for at, tally in list(self.tallies.items()):
            if _has_fractions(x[:64, at]) or _has_fractions(x[:, at]):  # most show it at once
                del self.tallies[at]
            elif not tally.is_settled:
                values = x[:, at][np.isfinite(x[:, at])]
                self.tallies[at] = tally.plus(Tally(len(values), *np.unique(values, return_counts=True)))

    def add(self, other: "Survey") -> None:
        self.tallies = {
            at: t.plus(other.tallies[at]) for at, t in self.tallies.items() if at in other.tallies
        }
        if self._ends is not None:
            self._ends += other._ends or []

    def extremes(self) -> Extremes | None:
        if not self._ends:
            return None
        least, rows, second, measured = np.stack(self._ends, axis=1)
        value, sign = least.min(axis=0), np.array([[1], [-1]])
        next_value = np.where(least > value, least, second).min(axis=0)
        count = (rows * (least == value)).sum(axis=0)
        return Extremes(sign * value, count, sign * next_value, measured.sum(axis=0)[0])


def _has_fractions(values: Array) -> bool:
    return bool((np.floor(values) < values).any())


@njit(cache=True, nogil=True)
def _ends_of(x: Array, weight: Array) -> Array:
    """(4, 2, d) the least value, its rows, the next least, and the rows measured: of x, and of -x."""
    ends, total = np.zeros((4, 2, x.shape[1])), 0.0
    ends[0], ends[2] = np.inf, np.inf
    least, rows, second, measured = ends[0], ends[1], ends[2], ends[3]
    for r in range(len(x)):
        copies = weight[r] if len(weight) else 1.0
        total += copies
        for j in range(x.shape[1]):
            if second[0, j] <= x[r, j] <= -second[1, j]:
                continue
            if not abs(x[r, j]) < LARGEST_VALUE:
                measured[0, j] -= copies
                continue
            for side in range(2):
                value = x[r, j] * (1 - 2 * side)
                if value < least[side, j]:
                    least[side, j], rows[side, j], second[side, j] = value, copies, least[side, j]
                elif value == least[side, j]:
                    rows[side, j] += copies
                elif value < second[side, j]:
                    second[side, j] = value
    for j in range(x.shape[1]):
        measured[0, j] += total
    return ends
