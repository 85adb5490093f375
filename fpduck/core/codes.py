"""Numbering, sorting and shuffling by integer codes."""

from collections.abc import Sequence

import numpy as np

from fpduck.core.arrays import Array


def rank(columns: Sequence[Array], length: int) -> tuple[Array, Array]:
    """Each row's place among the sorted distinct rows of these codes (>= 0), and one row for each place."""
    packed, span = np.zeros(length, np.int64), 1
    for column in columns:
        width = int(column.max(initial=0)) + 1
        if span * width >= 2**62:
            packed, span = np.unique(packed, return_inverse=True)[1], length
        packed, span = packed * width + column, span * width
    if span <= 16 * length:
        member = np.full(span, -1, np.int64)
        member[packed] = np.arange(length)
        present = np.flatnonzero(member >= 0)
        example = member[present]
        member[present] = np.arange(len(present))
        return member[packed], example
    distinct, place = np.unique(packed, return_inverse=True)
    example = np.empty(len(distinct), np.int64)
    example[place] = np.arange(length)
    return place, example


def rows_in(codes: Array, known: Array) -> Array:
    """(c,) whether each row of codes is a row of `known`."""
    both = np.concatenate([known, codes])
    place, example = rank(list(both.T), len(both))
    found = np.zeros(len(example), bool)
    found[place[: len(known)]] = True
    return found[place[len(known) :]]


def scramble(values: Array, seed: int = 0) -> Array:
    """A seeded bijection of uint64 (the finaliser of SplitMix64: Steele, Lea and Flood, 2014)."""
    mixed = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))
