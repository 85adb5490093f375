"""A chunk of rows, read in place from Arrow's buffers.

DuckDB holds the interpreter's lock while it hands a chunk over. Plain columns keep that short, and one
compiled call then does the rest without the lock.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numba import carray, njit

from fpduck.cells.hashing import ODD, hash_text
from fpduck.cells.lanes import pointer
from fpduck.core.arrays import Array


class Layout:
    """A chunk's fields: a hash of the keys, texts that add to it, the features, and then the extras."""

    def __init__(self, texts: int, features: int, extras: Sequence[str], signed: bool = False) -> None:
        self.features, self.extras = features, extras
        self.is_hashed = np.ones(texts, bool)  # a text that is not no longer tells rows apart
        self._types = [
            pa.int64() if signed else pa.uint64(),
            *[pa.string()] * texts,
            *[pa.float64()] * (features + len(extras)),
        ]
        self._checked = False

    def read(self, chunk: pa.StructArray, x: Array) -> Array:
        """Writes the features to `x`, with NaN for NULL, and returns a hash of each row's keys."""
        if not self._checked:  # a connection's settings decide the type of text, for a whole statement
            columns = chunk.flatten()
            self._checked = all(c.type == kind and not c.offset for c, kind in zip(columns, self._types))
            if not self._checked:
                columns = [pa.concat_arrays([c.cast(kind)]) for c, kind in zip(columns, self._types)]
                chunk = pa.StructArray.from_arrays(columns, chunk.type.names)
        buffers = np.array([0 if part is None else part.address for part in chunk.buffers()], np.uint64)
        return _read(buffers, self.is_hashed, x)


@njit(cache=True, nogil=True)
def _read(buffers: Array, is_hashed: Array, x: Array) -> Array:
    """Each field has a bitmap of valid rows, unless all are; a text has offsets; and then come values."""
    rows, features = x.shape
    hashes = carray(pointer(buffers[2]), rows, np.uint64).copy()
    for text in range(len(is_hashed)):
        bitmap = buffers[3 + 3 * text]
        valid = carray(pointer(bitmap), rows, np.uint8)
        bounds = carray(pointer(buffers[4 + 3 * text]), rows + 1, np.uint32)
        letters = carray(pointer(buffers[5 + 3 * text]), int(np.int64(bounds[rows])), np.uint8)
        is_all_null = bitmap and not len(letters) and not valid[: (rows + 7) // 8].any()
        for row in range(rows if is_hashed[text] and not is_all_null else 0):
            if not bitmap or valid[row >> 3] >> (row & 7) & 1:
                own = hash_text(letters, np.int64(bounds[row]), np.int64(bounds[row + 1]), False)
                hashes[row] += own * (ODD + np.uint64(2 * text))  # so that it counts which column has it
    first = 3 + 3 * len(is_hashed)
    bitmaps, numbers = buffers[first::2], buffers[first + 1 :: 2].copy()
    for row in range(rows):
        for column in range(features):
            x[row, column] = carray(pointer(numbers[column]), rows, np.float64)[row]
    for column in range(features):
        valid = carray(pointer(bitmaps[column]), rows, np.uint8)
        for row in range(rows if bitmaps[column] else 0):
            if not valid[row >> 3] >> (row & 7) & 1:
                x[row, column] = np.nan
    return hashes
