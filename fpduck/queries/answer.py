"""A call's result, from Python into SQL.

A Python function has one return type and one value per row. So the query asks for each bag's lines, as
a list of structs that hold a line's values in lists of three types, and unnests and casts them. Since it
asks by key, a filter on the key applies first, and the other bags' lines are never made.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fpduck.core.arrays import Array, Column, to_arrow, to_numpy
from fpduck.core.sql import quote

LINES_TYPE = "STRUCT(texts VARCHAR[], reals DOUBLE[], wholes BIGINT[])[]"
CARRIERS = {"texts": pa.large_string(), "reals": pa.float64(), "wholes": pa.int64()}
# A result with this column of bag indexes gets the bags' key and `keep` columns in its place, and is
# sorted by key. Name it first in `Plan.columns`, as a BIGINT.
BAG = "__fp_bag"
NO_BAG = -1


def carrier(sql_type: str) -> str:
    return "reals" if sql_type == "DOUBLE" else "wholes" if sql_type in ("BIGINT", "INTEGER") else "texts"


class Lines:
    """A result, ready to be handed over by bag. A column that it lacks is NULL, and so is NaN."""

    def __init__(self, columns: Mapping[str, str], result: Mapping[str, Column]) -> None:
        given = {name: to_arrow(values) for name, values in result.items()}
        self._length = length = max(map(len, given.values()), default=0)
        bag = to_numpy(given[BAG]).astype(np.int64) if BAG in given else np.full(length, NO_BAG)
        self._order = np.argsort(bag, kind="stable")
        self._starts = np.append(0, np.cumsum(np.bincount(bag - NO_BAG)))  # in that order, from NO_BAG up
        self._values, self._widths = {}, {}  # per carrier: its columns end to end, and their number
        for kind, arrow_type in CARRIERS.items():
            names = [name for name, sql_type in columns.items() if name != BAG and carrier(sql_type) == kind]
            parts = [
                given[name].cast(arrow_type) if name in given else pa.nulls(length, arrow_type)
                for name in names
            ]
            self._values[kind], self._widths[kind] = (
                pa.concat_arrays([pa.nulls(0, arrow_type), *parts]),
                len(names),
            )
        reals = to_numpy(self._values["reals"])
        self._values["reals"] = to_arrow(reals, np.isnan(reals))

    def of(self, bags: Array) -> pa.Array:
        """A value of LINES_TYPE for each of these bags."""
        first, end = (self._starts.take(bags - NO_BAG + step, mode="clip") for step in (0, 1))
        offsets = np.append(0, np.cumsum(end - first))
        lines = self._order[np.repeat(first - offsets[:-1], end - first) + np.arange(offsets[-1])]
        fields = [
            pa.LargeListArray.from_arrays(
                to_arrow(np.arange(len(lines) + 1) * width),
                self._values[kind].take(to_arrow((lines[:, None] + np.arange(width) * self._length).ravel())),
            )
            for kind, width in self._widths.items()
        ]
        return pa.LargeListArray.from_arrays(
            to_arrow(offsets), pa.StructArray.from_arrays(fields, list(CARRIERS))
        )


def answer_sql(
    steps: Mapping[str, str], columns: Mapping[str, str], keys: Mapping[str, str], order: Sequence[str]
) -> str:
    """The whole query, from steps that end in `__fp_answer`, which starts the work.

    `keys` maps columns of `__fp_cells` to their names in the result, and `order` sorts the bags.
    """
    counts, shown = dict.fromkeys(CARRIERS, 0), []
    for name, sql_type in columns.items():
        if name != BAG:
            counts[kind := carrier(sql_type)] += 1
            shown.append(f"line.{kind}[{counts[kind]}]::{sql_type} AS {quote(name)}")
    chain = "".join(f"{name} AS MATERIALIZED ({sql}),\n" for name, sql in steps.items())
    # DuckDB looks for an interrupt between the steps of a recursion.
    chain += """__fp_polls AS (
        WITH RECURSIVE __fp_poll(run, done) AS (
            SELECT answer, false FROM __fp_answer
            UNION ALL
            SELECT run, coalesce(__fp_poll(run), error(__fp_refusal(run))) FROM __fp_poll WHERE NOT done)
        SELECT run FROM __fp_poll WHERE done)"""
    if BAG not in columns:
        lines = f"SELECT unnest(__fp_lines(run, {NO_BAG})) AS line FROM __fp_polls"
        return f"WITH {chain}\nSELECT {', '.join(shown)} FROM ({lines})"
    names = without_clashes(list(keys.values()), list(columns))
    own = [f"{alias} AS {quote(name)}" for alias, name in zip(keys, names)]
    return f"""WITH {chain}
        SELECT {", ".join(own + shown)} FROM (
            SELECT *, unnest(__fp_lines(run, entry)) AS line FROM (
                FROM (FROM __fp_cells UNION ALL BY NAME SELECT {NO_BAG} AS entry), __fp_polls
                WHERE __fp_is_bag(run, entry)
                ORDER BY {", ".join(f"{key} ASC NULLS LAST" for key in order) or "entry ASC"}))"""


def without_clashes(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """A source's column that is named like a result's becomes `source_` and that name."""
    used, chosen = {name.lower() for name in taken}, []
    for at, name in enumerate(names):
        while name.lower() in used or (name != names[at] and name.lower() in map(str.lower, names)):
            name = f"source_{name}"
        used.add(name.lower())
        chosen.append(name)
    return chosen
