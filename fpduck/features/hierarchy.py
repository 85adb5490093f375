"""The levels and the groups seen in training, numbered by their names and not by their codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array


def by_name(names: Sequence[str | None], codes: Array) -> Array:
    """The codes that occur, in the order of their names."""

    def spelling(code: int) -> tuple[bool, str, str]:
        name = names[code]
        return name is None, (name or "").strip().casefold(), name or ""

    return np.array(sorted(np.flatnonzero(np.bincount(codes)).tolist(), key=spelling), np.int64)


@dataclass(frozen=True)
class FactorHierarchy:
    """A tree: the root is node 0, and each step down fixes one more factor, fewest levels first."""

    factor: Array  # (f,) the factor of each step
    first_code: Array  # (f + 1,) where each step's codes start in `level`
    level: Array  # each code's number among the levels of all factors, or -1
    levels: int
    key: Array  # (nodes,) ascending: parent * levels + level; -1 for the root

    @staticmethod
    def of(data: Data) -> "FactorHierarchy":
        names = data.vocabulary.levels
        seen = [by_name(names[f], data.codes[:, f]) for f in range(len(names))]
        factor = np.argsort([len(codes) for codes in seen], kind="stable").astype(np.int64)
        first_code = np.cumsum([0, *(len(names[f]) for f in factor)])
        level, levels = np.full(first_code[-1], -1), sum(map(len, seen))
        for step, f in enumerate(factor):
            level[first_code[step] + seen[f]] = level.max() + 1 + np.arange(len(seen[f]))
        keys, node = [np.array([-1])], np.zeros(len(data.bag), np.int64)
        for step, f in enumerate(factor):
            found, at = _distinct(node * levels + level[first_code[step] + data.codes[:, f]])
            node = at + sum(map(len, keys))
            keys.append(found)
        return FactorHierarchy(factor, first_code, level, levels, np.concatenate(keys))

    @property
    def parent(self) -> Array:
        """(nodes,) -1 for the root."""
        return self.key // max(self.levels, 1)

    def locate(self, codes: Array) -> tuple[Array, Array]:
        """Each cell's (f, c) levels and (f + 1, c) nodes, from the root down; -1 for what is new."""
        level = np.empty((len(self.factor), len(codes)), np.int64)
        node = np.zeros((len(self.factor) + 1, len(codes)), np.int64)
        for step, f in enumerate(self.factor):
            known = np.append(self.level[self.first_code[step] : self.first_code[step + 1]], -1)
            level[step] = known.take(codes[:, f], mode="clip")
            new = (node[step] < 0) | (level[step] < 0)
            found, at = _distinct(np.where(new, -2, node[step] * self.levels + level[step]))
            place = np.searchsorted(self.key, found)
            node[step + 1] = np.where(self.key.take(place, mode="clip") == found, place, -1)[at]
        return level, node

    def factor_of_level(self) -> Array:
        """(levels,) positions in the vocabulary's factors."""
        return np.repeat(self.factor, np.diff(self.first_code))[self.level >= 0]

    def code_of_level(self) -> Array:
        """(levels,) each one's code within its factor."""
        code = np.arange(len(self.level)) - np.repeat(self.first_code[:-1], np.diff(self.first_code))
        return code[self.level >= 0][np.argsort(self.level[self.level >= 0])]


def _distinct(keys: Array) -> tuple[Array, Array]:
    """`np.unique` with its inverse, by counting where the keys' range is small."""
    low = keys.min()
    if keys.max() - low > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    seen = np.bincount(keys - low) > 0
    return np.flatnonzero(seen) + low, (np.cumsum(seen) - 1)[keys - low]
