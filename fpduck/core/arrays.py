"""Between numpy and Arrow, by their buffers.

`pyarrow.array`, `Array.to_numpy` and even `pyarrow.scalar` import pandas wherever it is installed. That takes
several times as long as a small fit, in every process, so they are not used.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Column: TypeAlias = Array | pa.Array | pa.ChunkedArray | Sequence[Any]


def to_arrow(values: Column, missing: Array | None = None) -> pa.Array:
    """Numbers, booleans, or texts and None. A matrix becomes one list per row. NaN stays NaN."""
    if isinstance(values, pa.ChunkedArray) and values.num_chunks == 1:  # to combine would copy it
        values = values.chunk(0)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks() if values.num_chunks else pa.nulls(0, values.type)
    if isinstance(values, pa.Array):
        return _without_views(values)
    if not isinstance(values, np.ndarray):
        absent = np.array([value is None for value in values], bool)
        if all(value is None or isinstance(value, str) for value in values):
            return _texts(values, absent)
        return to_arrow(np.array([False if value is None else value for value in values]), absent)
    if values.dtype.kind in "OUT":
        return to_arrow(values.tolist())
    if values.ndim > 1:
        offsets = np.arange(len(values) + 1, dtype=np.int64) * values.shape[1]
        inner = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        return pa.LargeListArray.from_arrays(to_arrow(offsets), to_arrow(inner))
    body = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_valid(missing), body])


def to_numpy(column: pa.Array | pa.ChunkedArray, fill: Any = np.nan) -> Array:
    """The inverse of `to_arrow`, read-only where it is a view. NULL numbers become `fill`."""
    array = to_arrow(column)
    kind = array.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        inner = to_numpy(array.flatten(), fill)
        return inner.reshape(len(array), len(inner) // max(len(array), 1), *inner.shape[1:])
    if pa.types.is_boolean(kind):
        values = _flags(array.buffers()[1], array)
    elif pa.types.is_floating(kind) or pa.types.is_integer(kind):
        letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
        whole = np.frombuffer(
            array.buffers()[1] or b"", f"{letter}{kind.byte_width}", array.offset + len(array)
        )
        values = whole[array.offset :]
    else:
        return np.array(array.to_pylist(), object)
    return np.where(_flags(array.buffers()[0], array), values, fill) if array.null_count else values


def frozen(values: Array, kind: Any = np.float64) -> Array:
    """Contiguous and read-only, as Arrow's buffers are, so that numba compiles a kernel for one type only."""
    view = np.ascontiguousarray(values, kind).view()
    view.flags.writeable = False
    return view


def table(columns: Mapping[str, Column]) -> pa.Table:
    return pa.Table.from_arrays([to_arrow(values) for values in columns.values()], names=list(columns))


def take(values: Column, at: Array) -> pa.Array:
    """`values[at]`, with NULL where `at` is negative."""
    return to_arrow(values).take(to_arrow(at, at < 0))


def _without_views(array: pa.Array) -> pa.Array:
    """DuckDB can be set to give views, which few of Arrow's functions take, and its cast of lists garbles."""
    kind = array.type
    if pa.types.is_string_view(kind):
        return array.cast(pa.large_string())
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        offsets = to_arrow(np.append(0, np.cumsum(to_numpy(array.value_lengths(), 0), dtype=np.int64)))
        return pa.LargeListArray.from_arrays(offsets, _without_views(array.flatten()), mask=array.is_null())
    return array


def _texts(values: Sequence[str | None], missing: Array) -> pa.Array:
    encoded = [(value or "").encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [_valid(missing), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def _bits(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _valid(missing: Array | None) -> pa.Buffer | None:
    return _bits(~missing) if missing is not None and missing.any() else None


def _flags(buffer: pa.Buffer | None, array: pa.Array) -> Array:
    bits = np.unpackbits(np.frombuffer(buffer or b"", np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].astype(bool)
