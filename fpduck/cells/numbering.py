"""A table that numbers hashes in the order in which they first come."""

import numpy as np
from numba import njit

from fpduck.cells.hashing import ODD
from fpduck.cells.lanes import prefetch
from fpduck.core.arrays import Array

AHEAD = 16  # hashes between asking memory for a place and needing it
LARGE = 2**20  # places, from which on memory matters more than the time to grow again


class Numbering:
    """Gives each distinct 64-bit hash the next number, by open addressing."""

    def __init__(self) -> None:
        self.count = 0
        self._table = np.zeros((1024, 2), np.uint64)  # a hash, and its number plus one

    def close(self) -> None:
        """Frees the table. Only the count stays."""
        del self._table

    def number(self, hashes: Array, numbers: Array, tell_all: bool) -> Array | None:
        """Fills in `numbers`. Returns any new ones at their first places; elsewhere -1, or -2 - number."""
        before, done = self.count, 0
        while True:
            done, self.count = _number_while_room(hashes, numbers, done, self._table, self.count)
            if done == len(hashes):
                return _firsts(numbers, before, tell_all) if tell_all or self.count > before else None
            growth = 4 if len(self._table) < LARGE else 2
            self._table = _rehashed(self._table, np.zeros((growth * len(self._table), 2), np.uint64))


@njit(nogil=True, inline="always")
def _home(table: Array, value: np.uint64) -> int:
    return int(np.int64((value * ODD) >> np.uint64(32)) & (len(table) - 1))


@njit(nogil=True, _nrt=False, forceinline=True)  # type: ignore[call-overload]
def _place(table: Array, value: np.uint64) -> int:
    at = _home(table, value)
    while table[at, 1] != 0 and table[at, 0] != value:
        at = (at + 1) & (len(table) - 1)
    return at


@njit(cache=True, nogil=True)
def _rehashed(table: Array, larger: Array) -> Array:
    for old in range(len(table)):
        if table[old, 1] != 0:
            at = _place(larger, table[old, 0])
            larger[at, 0], larger[at, 1] = table[old, 0], table[old, 1]
    return larger


# These two keep the interpreter's lock, since getting it back would take longer than they do.
@njit(cache=True)
def _number_while_room(
    hashes: Array, numbers: Array, start: int, table: Array, count: int
) -> tuple[int, int]:
    for i in range(start, len(hashes)):
        prefetch(table, 2 * _home(table, hashes[min(i + AHEAD, len(hashes) - 1)]))
        at = _place(table, hashes[i])
        if table[at, 1] == 0:
            if (3 if len(table) < LARGE else 2) * count >= len(table):
                return i, count
            count += 1
            table[at, 0], table[at, 1] = hashes[i], count
        numbers[i] = np.int64(table[at, 1]) - 1
    return len(hashes), count


@njit(cache=True)
def _firsts(numbers: Array, new: int, tell_all: bool) -> Array:
    firsts = numbers.copy()
    for i in range(len(numbers)):
        if numbers[i] == new:
            new += 1
        else:
            firsts[i] = -2 - numbers[i] if tell_all else -1
    return firsts
