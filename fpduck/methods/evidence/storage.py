"""A model's parts are dataclasses of arrays. Two tables hold them all: an index, and the numbers."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from math import prod
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
import pyarrow as pa

from fpduck.core.arrays import Array, table, to_numpy
from fpduck.methods.protocol import Tables

Part = TypeVar("Part")


def pack(part: Any) -> dict[str, pa.Table]:
    arrays = dict(_flatten(part, ""))
    index = {
        "name": list(arrays),
        "type": [array.dtype.name for array in arrays.values()],
        "shape": [" ".join(map(str, array.shape)) for array in arrays.values()],
    }
    numbers = np.concatenate([array.ravel() for array in arrays.values()], dtype=float)
    return {"arrays": table(index), "numbers": table({"value": numbers})}


def unpack(kind: type[Part], tables: Tables) -> Part:
    numbers, arrays, start = to_numpy(tables["numbers"]["value"]), {}, 0
    for entry in tables["arrays"].to_pylist():
        shape = tuple(map(int, entry["shape"].split()))
        arrays[entry["name"]] = numbers[start : start + prod(shape)].astype(entry["type"]).reshape(shape)
        start += prod(shape)
    return _build(kind, arrays, "")


def _flatten(part: Any, prefix: str) -> Iterator[tuple[str, Array]]:
    for field in fields(part):
        value = getattr(part, field.name)
        if is_dataclass(value):
            yield from _flatten(value, f"{prefix}{field.name}.")
        elif value is not None:
            yield prefix + field.name, np.asarray(value)


def _build(kind: Any, arrays: dict[str, Array], prefix: str) -> Any:
    values = {}
    for name, hint in get_type_hints(kind).items():
        part, *optional = get_args(hint) if type(None) in get_args(hint) else [hint]
        if is_dataclass(part):
            absent = optional and not any(stored.startswith(f"{prefix}{name}.") for stored in arrays)
            values[name] = None if absent else _build(part, arrays, f"{prefix}{name}.")
        else:
            array = arrays[prefix + name]
            values[name] = array if array.ndim else array.item()
    return kind(**values)
