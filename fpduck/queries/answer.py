"""A call's result, from Python into SQL.

A Python function has one return type and one value per row, so a table travels as lists of columns
of three types, and is unnested and cast on arrival.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fpduck.core.arrays import to_arrow, to_numpy
from fpduck.core.sql import quote

ANSWER_TYPE = "STRUCT(refusal VARCHAR, texts VARCHAR[][], reals DOUBLE[][], wholes BIGINT[][])"
CARRIERS = {"texts": pa.large_string(), "reals": pa.float64(), "wholes": pa.int64()}
ENTRY = "__fp_entry"  # the row of __fp_cells that holds the bag's own key


def carrier(sql_type: str) -> str:
    return "reals" if sql_type == "DOUBLE" else "wholes" if sql_type in ("BIGINT", "INTEGER") else "texts"


def pack(columns: Mapping[str, str], result: Mapping[str, pa.Array], refusal: str | None = None) -> pa.Array:
    """One value of ANSWER_TYPE. A column that the result lacks is NULL, and so is NaN."""
    length = max(map(len, result.values()), default=0)
    lists: dict[str, list[pa.Array]] = {name: [] for name in CARRIERS}
    for name, sql_type in columns.items():
        kind = carrier(sql_type)
        values = result[name].cast(CARRIERS[kind]) if name in result else pa.nulls(length, CARRIERS[kind])
        if kind == "reals":
            values = to_arrow(numbers := to_numpy(values), np.isnan(numbers))
        lists[kind].append(values)
    fields = [to_arrow([refusal])]
    for kind, arrays in lists.items():
        flat = pa.concat_arrays([pa.nulls(0, CARRIERS[kind]), *arrays])
        inner = pa.LargeListArray.from_arrays(to_arrow(np.arange(len(arrays) + 1) * length), flat)
        fields.append(pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(arrays)])), inner))
    return pa.StructArray.from_arrays(fields, ["refusal", *CARRIERS])


def answer_sql(
    steps: Mapping[str, str], columns: Mapping[str, str], keys: Sequence[tuple[str, str]], order: int
) -> str:
    """The whole query. `keys` are (alias in __fp_cells, name); the first `order` of them sort the rows."""
    counts, unnested, shown = dict.fromkeys(CARRIERS, 0), [], []
    for at, (name, sql_type) in enumerate(columns.items()):
        kind = carrier(sql_type)
        counts[kind] += 1
        unnested.append(f"unnest(answer.{kind}[{counts[kind]}]) AS c{at}")
        if name != ENTRY:
            shown.append(f"c{at}::{sql_type} AS {quote(name)}")
    chain = ",\n".join(f"{name} AS MATERIALIZED ({sql})" for name, sql in steps.items())
    lines = f"SELECT {', '.join(unnested)} FROM __fp_answer WHERE error(answer.refusal) IS NULL"
    if ENTRY not in columns:
        return f"WITH {chain}\nSELECT {', '.join(shown)} FROM ({lines})"
    named = without_clashes([name for _, name in keys], list(columns))
    own = [f"{alias} AS {quote(name)}" for (alias, _), name in zip(keys, named)]
    return f"""WITH {chain}
        SELECT {", ".join(own + shown)}
        FROM (SELECT *, row_number() OVER () AS line FROM ({lines})) __fp_lines
        LEFT JOIN __fp_cells ON c{list(columns).index(ENTRY)} = __fp_cells.entry
        ORDER BY {"".join(f"__fp_cells.{alias}, " for alias, _ in keys[:order])}__fp_lines.line"""


def without_clashes(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """A source's column that is named like a result's becomes `source_` and that name."""
    used, chosen = {name.lower() for name in taken}, []
    for at, name in enumerate(names):
        while name.lower() in used or (name != names[at] and name.lower() in map(str.lower, names)):
            name = f"source_{name}"
        used.add(name.lower())
        chosen.append(name)
    return chosen
