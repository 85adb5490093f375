"""What DuckDB cannot read, or forgets, of a Python frame's column types."""

from typing import Any

import pyarrow as pa


def is_pandas(source: Any) -> bool:
    """Whether it is a pandas frame, without importing pandas."""
    return hasattr(source, "iloc") and hasattr(source, "columns")


def readable(source: Any) -> Any:
    """A pandas frame with periods as their start, and intervals and other odd values as categories."""
    if not is_pandas(source):
        return source
    odd = [at for at, dtype in enumerate(source.dtypes) if _is_odd(dtype)]
    frame = source.copy(deep=False) if odd else source
    for at in odd:
        frame.isetitem(at, _plain(source.iloc[:, at]))
    return frame


def categorical(source: Any) -> list[str]:
    """The columns declared categorical. To DuckDB, those of numbers are numbers."""
    if isinstance(source, pa.Table):
        return [field.name for field in source.schema if pa.types.is_dictionary(field.type)]
    if is_pandas(source):
        return [str(name) for name, dtype in source.dtypes.items() if hasattr(dtype, "categories")]
    return []


def _is_odd(dtype: Any) -> bool:
    if hasattr(dtype, "categories"):
        dtype = dtype.categories.dtype
    return dtype.kind == "c" or type(dtype).__name__ in ("PeriodDtype", "IntervalDtype", "SparseDtype")


def _plain(column: Any) -> Any:
    if hasattr(column, "sparse"):
        return column.sparse.to_dense()
    if hasattr(column.dtype, "freq"):
        return column.dt.to_timestamp()
    return column.astype("category").cat.rename_categories(str)
