"""What DuckDB cannot read, misreads or forgets of a Python frame."""

from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from fpduck.core.errors import InputError


def is_pandas(source: Any) -> bool:
    """Whether it is a pandas frame, without importing pandas."""
    return hasattr(source, "iloc") and hasattr(source, "columns")


def readable(source: Any) -> Any:
    """The frame, with the columns that DuckDB would refuse or misread in types that it reads whole."""
    is_frame = hasattr(source, "columns") and not isinstance(source, pa.RecordBatch)
    if hasattr(source, "__arrow_c_stream__") and not is_frame:
        source = pa.RecordBatchReader.from_stream(source).read_all()  # a stream may give its rows only once
    _refuse_clashing_names(source)
    if not is_pandas(source):
        return source
    frame = source.copy(deep=False)
    for at, dtype in enumerate(source.dtypes):
        if dtype == "object":
            frame.isetitem(at, _typed(source.iloc[:, at]))
        elif _is_odd(dtype):
            frame.isetitem(at, _plain(source.iloc[:, at]))
    return frame


def with_index(source: Any) -> tuple[Any, list[str]]:
    """A pandas frame with the named levels of its index as further columns, and their names."""
    if not is_pandas(source):
        return source, []
    taken = {str(name).lower() for name in source.columns}
    names = [name for name in source.index.names if isinstance(name, str) and name.lower() not in taken]
    return source.assign(**{name: source.index.get_level_values(name) for name in names}), names


def categorical(source: Any) -> list[str]:
    """The columns declared categorical. To DuckDB, those of numbers are numbers."""
    if isinstance(source, pa.Table):
        return [field.name for field in source.schema if pa.types.is_dictionary(field.type)]
    if is_pandas(source):
        return [str(name) for name, dtype in source.dtypes.items() if hasattr(dtype, "categories")]
    return []


def _refuse_clashing_names(source: Any) -> None:
    """DuckDB would rename the later of the two, so a name would mean whichever comes first."""
    if type(source).__name__ in ("DuckDBPyRelation", "LazyFrame"):  # their columns are still a query's
        return
    seen: dict[bytes, str] = {}
    names = source.column_names if isinstance(source, pa.Table) else getattr(source, "columns", ())
    for name in map(str, names):
        if (folded := name.encode().lower()) in seen:  # as in DuckDB, only ASCII letters have a case
            raise InputError(
                f'the frame has the columns "{seen[folded]}" and "{name}", which SQL cannot tell apart. '
                "Rename one."
            )
        seen[folded] = name


def _typed(column: Any) -> Any:
    """A column of Python objects in a type that holds them all. DuckDB would judge by a sample."""
    import pandas as pd

    found, known = pd.api.types.infer_dtype(column), column.dropna()
    if found == "integer" and max(known.max(), -known.min()) < 2**63:
        return column.astype("Int64")
    if found == "date" and any(isinstance(value, datetime) for value in known):
        return pd.to_datetime(column)
    if not found.startswith(("mixed", "integer", "decimal", "floating")):
        return column
    kinds = set(map(type, known))
    if any(issubclass(kind, list | tuple | dict | np.ndarray) for kind in kinds):
        return column
    # Past 15 digits, a double would merge two whole numbers, and those are ids.
    exact = () if found == "floating" else (value for value in known if not isinstance(value, float))
    if all(issubclass(kind, Real | Decimal) for kind in kinds) and all(abs(value) < 1e15 for value in exact):
        return column.where(column.notna(), np.nan).astype(float)
    return column.map(str, na_action="ignore")


def _is_odd(dtype: Any) -> bool:
    if hasattr(dtype, "categories"):
        dtype = dtype.categories.dtype
    return dtype.kind == "c" or type(dtype).__name__ in ("PeriodDtype", "IntervalDtype", "SparseDtype")


def _plain(column: Any) -> Any:
    """Periods become their start, and intervals and other odd values categories."""
    if hasattr(column, "sparse"):
        return column.sparse.to_dense()
    if hasattr(column.dtype, "freq"):
        return column.dt.to_timestamp()
    return column.astype("category").cat.rename_categories(str)
