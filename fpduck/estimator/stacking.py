"""From a sequence of frames or arrays, one per bag, to one table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from fpduck.core.arrays import Array
from fpduck.core.errors import InputError
from fpduck.engine.frames import categorical, is_pandas, readable

Bags = Iterable[Any]  # pandas, Polars or Arrow tables, or arrays of rows by columns
WANTED = "Give a frame or a 2-D array per bag, such as [rows for _, rows in frame.groupby('plant')]."


def listed(X: Bags) -> list[Any]:
    if is_frame(X) or not (bags := list(X)):
        raise InputError(f"X is {'one table' if is_frame(X) else 'empty'}. {WANTED}")
    return [bag if is_frame(bag) or isinstance(bag, np.ndarray) else _as_array(bag) for bag in bags]


def is_frame(bag: Any) -> bool:
    return hasattr(bag, "columns")


def stacked(bags: list[Any], time: str | int | None) -> tuple[pa.Table, Array]:
    """All rows, and the position of each one's bag. A pandas index is kept if it is named as `time`."""
    for at, bag in enumerate(bags):
        if not is_frame(bag) and bag.ndim != 2:
            raise InputError(f"the bag at position {at} of X is no table. {WANTED}")
    shapes = np.array([bag.shape if hasattr(bag, "shape") else pa.table(bag).shape for bag in bags])
    _refuse(shapes[:, 0] == 0, "has no rows")
    _refuse(shapes[:, 1] < shapes[:, 1].max(), "lacks a column that others have")
    first = bags[0]
    indexed = is_pandas(first) and time is not None and time in first.index.names and time not in first
    try:
        rows = _joined(bags, indexed)
    except pa.ArrowException as error:
        cause = error.args[0]
        raise InputError(
            f"the bags do not stack into one table: {cause}. Give each column one type."
        ) from None
    if rows.num_columns > shapes[0, 1] + (first.index.nlevels if indexed else 0):
        raise InputError("the bags of X differ in their columns' names. Give all the same ones.")
    return rows, np.repeat(np.arange(len(bags)), shapes[:, 0])


def _refuse(faulty: Array, fault: str) -> None:
    if faulty.any():
        raise InputError(f"the bag at position {faulty.argmax()} of X {fault}. Correct it, or leave it out.")


def _joined(bags: list[Any], with_index: bool) -> pa.Table:
    """Like bags are joined before they are converted, since each conversion takes milliseconds."""
    if all(map(is_pandas, bags)):
        import pandas as pd

        frame = pd.concat(bags, ignore_index=not with_index)
        tables = [_as_table(frame.reset_index() if with_index else frame)]
    elif not any(map(is_frame, bags)):
        tables = [_as_table(np.ma.concatenate(bags))]
    else:
        tables = list(map(_as_table, bags))
    # Bags may differ in their categories, or in whether they have any, so these are made anew.
    rows = pa.concat_tables(map(_decoded, tables), promote_options="permissive").combine_chunks()
    for name in categorical(_as_table(bags[0])):
        at = rows.column_names.index(name)
        rows = rows.set_column(at, name, rows[name].dictionary_encode())
    return rows


def _as_array(bag: Any) -> Array:
    return np.ma.asarray(bag, None if hasattr(bag, "dtype") else object)


def _as_table(bag: Any) -> pa.Table:
    if not is_frame(bag):
        return pa.table({f"x{j}": _as_column(column) for j, column in enumerate(bag.T)})
    return pa.Table.from_pandas(readable(bag), preserve_index=False) if is_pandas(bag) else pa.table(bag)


def _as_column(values: Array) -> pa.Array:
    """NaN, NaT and masked values are missing. Given a mask, Arrow finds the first two only among objects."""
    data, mask = np.ma.getdata(values), np.ma.getmaskarray(values)
    return pa.array(data, mask=mask | np.isnan(data) if data.dtype.kind in "fmM" else mask, from_pandas=True)


def _decoded(table: pa.Table) -> pa.Table:
    """With plain values for categories, and no half-precision floats, which DuckDB lacks."""
    wide = {pa.float16(): pa.float32(), pa.string_view(): pa.large_string()}
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in table.schema.types]
    kinds = [wide.get(kind, kind) for kind in kinds]
    return table if kinds == table.schema.types else table.cast(pa.schema(zip(table.column_names, kinds)))
