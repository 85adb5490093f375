"""A checksum of a table's values, the same in Arrow, DuckDB and Parquet."""

import hashlib

import numpy as np
import pyarrow as pa

from fpduck.cells.hashing import hash_rows, hash_texts
from fpduck.core.arrays import to_arrow, to_numpy


def checksum(table: pa.Table) -> str:
    digest = hashlib.sha256(repr((table.num_rows, table.column_names)).encode())
    odd = np.arange(1, 2 * table.num_rows, 2, dtype=np.uint64)
    for column in table.columns:
        if column.null_count == len(column):
            continue
        if column.type.num_fields:  # lists go chunk by chunk, since to join them would copy the cells
            hashes = np.concatenate([hash_rows(to_numpy(chunk)) for chunk in column.chunks])
        elif (column := to_arrow(column)).type in (pa.string(), pa.large_string()):
            hashes = hash_texts(column)
        else:
            values = to_numpy(column)
            whole = values.ndim == 1 and values.dtype.kind in "iu"
            hashes = values.astype(np.uint64) if whole else hash_rows(values)
        digest.update(int(hashes @ odd).to_bytes(8, "little"))
    return digest.hexdigest()[:16]
