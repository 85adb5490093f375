"""The bins of each attribute, and where rows fall among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from fpduck.cells.data import Data, Rows, Vocabulary
from fpduck.core.arrays import Array, frozen
from fpduck.core.errors import InputError, nearest

OUTSIDE = -1.0
# Places are rounded this finely, so that a value on a bin's edge stays on it in any units.
FINE = 2.0**20
CHUNK_VALUES = 2**17  # a megabyte, which stays in cache


@dataclass(frozen=True)
class Bins:
    """Attributes are the factors, then the features. A slot is one bin of one attribute."""

    sizes: Array  # (attributes,) bins
    low: Array  # (features,) NaN for a feature that was never measured
    high: Array

    @property
    def factors(self) -> int:
        return len(self.sizes) - len(self.low)

    @property
    def starts(self) -> Array:
        """(attributes + 1,) each attribute's first slot."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    def places(self, data: Data, rows: Rows) -> Array:
        """(n, attributes) in bin widths from the low bound; NaN if missing. A level is its bin's centre."""
        codes = frozen(data.codes.take(rows.cell, axis=0), np.int32)
        return _places(codes, frozen(rows.x), self.sizes, self.low, self.high)

    def chunks(
        self, data: Data, values: int = CHUNK_VALUES, share: slice = slice(None)
    ) -> Iterator[tuple[Rows, Array]]:
        """The rows and their places, in pieces that stay in cache; or a share of the pieces."""
        rows = data.rows
        assert rows is not None
        step = max(values // len(self.sizes), 1)
        for start in range(0, len(rows.cell), step)[share]:
            at = slice(start, start + step)
            part = Rows(rows.cell[at], rows.x[at], rows.weight[at].copy())
            yield part, self.places(data, part)


@dataclass(frozen=True)
class Extent:
    """Each feature's extremes, and the bounds that an expert gave."""

    ends: Array  # (features, 2) least and greatest; NaN if never measured
    holders: Array  # (features, 2) the `cv_group` that holds each
    others: Array  # (features, 2) the extremes of the other groups
    given: Array  # (features, 2) NaN where none
    levels: tuple[int, ...]

    @staticmethod
    def of(data: Data, bounds: list[Any] | None) -> "Extent":
        assert data.rows is not None
        cell = frozen(data.rows.cell, data.rows.cell.dtype)
        ends, holders, others = _extremes(frozen(data.rows.x), cell, data.cv_group[data.bag])
        ends, others = (np.where(np.isinf(values), np.nan, values * [1, -1]) for values in (ends, others))
        words = data.vocabulary
        return Extent(ends, holders, others, _given(words, bounds or []), tuple(map(len, words.levels)))

    def bins(self, count: int, tolerance: float) -> Bins:
        low, high = self._bounds(self.ends, tolerance)
        return Bins(np.array([*self.levels, *[count] * len(low)], np.int64), low, high)

    def beyond_the_others(self, x: Array, cv_group: Array, tolerance: float) -> Array:
        """(n, features) where a value would be out of bounds had its own group not set them."""
        suspects = np.flatnonzero(np.isin(cv_group, self.holders))
        held = cv_group[suspects, None, None] == self.holders
        low, high = self._bounds(np.where(held, self.others, self.ends), tolerance)
        slack = (high - low) / FINE
        beyond = np.zeros(x.shape, bool)
        beyond[suspects] = (x[suspects] < low - slack) | (x[suspects] > high + slack)
        return beyond

    def _bounds(self, ends: Array, tolerance: float) -> tuple[Array, Array]:
        margin = tolerance * (ends[..., 1:] - ends[..., :1]) * [-1, 1]
        bounds = np.where(np.isnan(self.given), ends + margin, self.given)
        return bounds[..., 0].copy(), bounds[..., 1].copy()


def _given(words: Vocabulary, bounds: list[Any]) -> Array:
    given = np.full((len(words.features), 2), np.nan)
    names = {name.casefold(): at for at, name in enumerate(words.features)}
    for entry in bounds:
        try:
            name, low, high = str(entry["feature"]), float(entry["low"]), float(entry["high"])
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"the option bounds takes [{{'feature': 'x', 'low': 0, 'high': 9}}, …], not {entry!r}."
            ) from None
        if name.casefold() not in names:
            raise InputError(
                f"the option bounds names '{name}', not a feature. {nearest(name, words.features)}"
            )
        if not 0 < high - low < np.inf:
            raise InputError(
                f"the bounds of '{name}' are {low:g} and {high:g}. Give a finite low below high."
            )
        given[names[name.casefold()]] = low, high
    return given


@njit(cache=True, nogil=True, error_model="numpy")
def _places(codes: Array, x: Array, sizes: Array, low: Array, high: Array) -> Array:
    factors = codes.shape[1]
    places = np.empty((len(x), len(sizes)))
    size = sizes[factors:].astype(np.float64)
    scale, constant = size * FINE / (high - low), np.where(low == high, low, np.nan)
    for r in range(len(x)):
        for a in range(factors):
            places[r, a] = codes[r, a] + 0.5 if codes[r, a] < sizes[a] else np.nan
        values, found = x[r], places[r, factors:]
        for j in range(len(values)):
            place = np.rint((values[j] - low[j]) * scale[j]) * (1 / FINE)
            place = OUTSIDE if (place < 0) | (place > size[j]) else place
            found[j] = 0.5 if values[j] == constant[j] else place
    return places


@njit(cache=True, nogil=True)
def _extremes(x: Array, cell: Array, cv_group: Array) -> tuple[Array, Array, Array]:
    """The minima of x and of -x, with their groups, and the minima over the other groups."""
    ends, others = np.full((x.shape[1], 2), np.inf), np.full((x.shape[1], 2), np.inf)
    holders = np.zeros((x.shape[1], 2), np.uint64)
    for r in range(len(x)):
        for j in range(x.shape[1]):
            if x[r, j] < others[j, 0] or -x[r, j] < others[j, 1]:
                for side, value in enumerate((x[r, j], -x[r, j])):
                    if cv_group[cell[r]] != holders[j, side]:
                        others[j, side] = min(others[j, side], max(value, ends[j, side]))
                    if value < ends[j, side]:
                        ends[j, side], holders[j, side] = value, cv_group[cell[r]]
    return ends, holders, others
