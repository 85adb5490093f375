"""Hashes of texts and numbers. Models store them, so they must never change."""

import numpy as np
import pyarrow as pa
from numba import njit

from fpduck.cells.compiling import announce_compiling
from fpduck.cells.lanes import load_word
from fpduck.core.arrays import Array, frozen, to_numpy

announce_compiling()  # here, since every source is read through this module

ODD = np.uint64(0x9E3779B97F4A7C15)


def hash_texts(texts: pa.Array) -> Array:
    """(n,) uint64 hash of each text.

    DuckDB's hash of text will not do: it gives 'engin001windo002' and its like a few hundred values.
    """
    if len(texts) == 0:
        return np.zeros(0, np.uint64)
    if not pa.types.is_large_string(texts.type):
        texts = texts.cast(pa.large_string())
    _, offsets, body = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, texts.offset * 8)
    nulls = to_numpy(texts.is_null()) if texts.null_count else np.zeros(0, bool)
    return _hash_texts(
        frozen(np.frombuffer(body or b"", np.uint8), np.uint8), frozen(bounds, np.int64), nulls
    )


@njit(nogil=True, inline="always")
def _mixed(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(32))) * ODD
    word = (word ^ (word >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return word ^ (word >> np.uint64(32))


@njit(nogil=True, _nrt=False, forceinline=True)  # type: ignore[call-overload]
def hash_text(body: Array, at: int, end: int, null: bool) -> np.uint64:
    size, end = (0, at) if null else (end - at + 1, end)
    value = np.uint64(size * 1024 + 1) * ODD
    while end - at >= 8:
        value, at = _mixed(value ^ load_word(body, at)), at + 8
    if at + 8 <= len(body):
        tail = load_word(body, at) & ((np.uint64(1) << np.uint64(8 * (end - at))) - np.uint64(1))
    else:
        tail = np.uint64(0)
        for i in range(end - at):
            tail |= np.uint64(body[at + i]) << np.uint64(8 * i)
    return _mixed(value ^ tail)


@njit(cache=True, nogil=True)
def _hash_texts(body: Array, bounds: Array, nulls: Array) -> Array:
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for row in range(len(hashes)):
        hashes[row] = hash_text(body, bounds[row], bounds[row + 1], len(nulls) > 0 and nulls[row])
    return hashes


def hash_rows(values: Array) -> Array:
    """(n,) uint64 hash of each row of numbers. All NaNs are one value, and so are both zeros."""
    matrix = frozen(values).reshape(len(values), int(np.prod(values.shape[1:])))
    return _hash_rows(matrix, matrix.view(np.uint64))


@njit(cache=True, nogil=True)
def _hash_rows(values: Array, bits: Array) -> Array:
    hashes = np.empty(len(values), np.uint64)
    for i in range(len(values)):
        total = np.uint64(0)
        for j in range(values.shape[1]):
            word = np.uint64(0) if values[i, j] == 0 else bits[i, j]
            total += _mixed((np.uint64(1) if np.isnan(values[i, j]) else word) + np.uint64(j + 1) * ODD)
        hashes[i] = total
    return hashes
