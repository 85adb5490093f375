"""What every model holds of its training data, as tables and back."""

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data, Rows, Series, Vocabulary
from fpduck.cells.moments import STATISTICS, Gaps, Moments
from fpduck.cells.trends import Trends
from fpduck.core.allocators import release_freed_memory
from fpduck.core.arrays import Array, table, to_arrow, to_numpy
from fpduck.core.codes import rank
from fpduck.methods.protocol import Tables
from fpduck.schema.roles import Roles, by_name

# These grow with the data, and only some calls need them.
BULKY = tuple(
    f"data_{name}"
    for name in ("bags", "cells", "scatter", "gaps", "gap_sums", "rows", "series", "spans", "trends")
)
# Values in a list. DuckDB writes a table of many short lists straight to its file, and holds long ones
# several times over.
LONGEST_PIECE = 16


def describing_tables(data: Data, digest: Array | None) -> dict[str, pa.Table]:
    words = data.vocabulary
    lacking = (data.per_bag(data.measured()) == 0).sum(axis=0)
    bags = {"key": data.key, "label": data.label, "unit": data.cv_group}
    if data.target is not None:
        bags["target"] = data.target
    return {
        "data_classes": table({"class": words.classes}),
        "data_levels": table(
            {
                "factor": [name for name, levels in zip(words.factors, words.levels) for _ in levels],
                "level": [level for levels in words.levels for level in levels],
            }
        ),
        "data_features": table({"feature": words.features, "bags_lacking": lacking}),
        "data_groups": table({"codes": data.codes[rank(list(data.codes.T), len(data.codes))[1]]}),
        "data_bags": table(bags if digest is None else {**bags, "digest": digest}),
    }


def training_tables(data: Data) -> dict[str, pa.Table]:
    cells = {"bag": data.bag, "codes": data.codes}
    if (moments := data.moments) is not None:
        statistics = {name: getattr(moments, name) for name in STATISTICS if name != "scatter"}
        tables = {
            "data_cells": table({**cells, **statistics}),
            "data_scatter": table({"scatter": _in_pieces(moments.scatter)}),
            "data_gaps": table({"cell": moments.gaps.cell}),
            "data_gap_sums": table(
                {"pairs": _in_pieces(moments.gaps.pairs), "sums": _in_pieces(moments.gaps.sums)}
            ),
        }
        return tables if data.series is None else tables | _series_tables(data.series)
    assert data.rows is not None
    rows = {"cell": data.rows.cell, "weight": data.rows.weight, "x": data.rows.x}
    timed = {} if data.rows.time is None else {"time": data.rows.time}
    return {"data_cells": table(cells), "data_rows": table({**rows, **timed})}


def vocabulary_of(tables: Tables, roles: Roles) -> Vocabulary:
    factors, stored = by_name(roles.factors), tables["data_levels"]
    levels: dict[str, list[str | None]] = {name: [] for name in factors}
    for factor, level in zip(stored["factor"].to_pylist(), stored["level"].to_pylist()):
        levels[factor].append(level)
    return Vocabulary(
        factors,
        by_name(roles.features),
        tuple(map(tuple, levels.values())),
        tuple(tables["data_classes"]["class"].to_pylist()),
        tuple(map(factors.index, roles.factors)),
    )


def bags_of(tables: Tables) -> tuple[pa.Array, Array, Array]:
    """The training bags' keys, labels and cross-validation groups."""
    bags = tables["data_bags"]
    return to_arrow(bags["key"]).cast(pa.large_string()), _copy(bags, "label"), _copy(bags, "unit")


def training_of(tables: Tables, vocabulary: Vocabulary) -> Data:
    cells, moments, rows = tables["data_cells"], None, None
    if "data_gaps" in tables:
        gaps, d = tables["data_gaps"], len(vocabulary.features)
        is_apart = "data_scatter" in tables  # format 1 has the matrices beside their cells
        square = (
            _values(tables["data_gap_sums" if is_apart else "data_gaps"][name].chunks, len(gaps), d, d)
            for name in ("pairs", "sums")
        )
        statistics = {name: _copy(cells, name) for name in STATISTICS if name != "scatter"}
        pieces = (tables["data_scatter"] if is_apart else cells)["scatter"].chunks
        statistics["scatter"] = _values(pieces, len(cells), d * (d + 1) // 2)
        moments = Moments(**statistics, gaps=Gaps(_copy(gaps, "cell"), *square))
    else:
        rows = Rows(**{name: _copy(tables["data_rows"], name) for name in tables["data_rows"].column_names})
    bags = tables["data_bags"]
    return Data(
        vocabulary,
        *bags_of({"data_bags": bags}),
        bag=_copy(cells, "bag"),
        codes=_copy(cells, "codes"),
        moments=moments,
        rows=rows,
        target=_copy(bags, "target") if "target" in bags.column_names else None,
        series=_series_of(tables, len(vocabulary.features)) if "data_series" in tables else None,
    )


def _series_tables(series: Series) -> dict[str, pa.Table]:
    spans = {"rows": np.diff(series.starts), "end": series.end, "span": series.span}
    exact = series.exact.reshape(len(series.thinned), len(Trends._fields) * series.x.shape[1])
    return {
        "data_series": table({name: getattr(series, name) for name in ("cell", "time", "weight", "x")}),
        "data_spans": table({**spans, "has_as_of": np.full(len(series.end), series.has_as_of)}),
        "data_trends": table({"bag": series.thinned, "trends": exact}),
    }


def _series_of(tables: Tables, features: int) -> Series:
    rows, spans, trends = (tables[name] for name in ("data_series", "data_spans", "data_trends"))
    return Series(
        starts=np.append(0, np.cumsum(_copy(spans, "rows"))),
        cell=_copy(rows, "cell"),
        time=_copy(rows, "time"),
        x=_copy(rows, "x").reshape(len(rows), features),
        weight=_copy(rows, "weight"),
        end=_copy(spans, "end"),
        span=_copy(spans, "span"),
        thinned=_copy(trends, "bag"),
        exact=_copy(trends, "trends").reshape(len(trends), len(Trends._fields), features),
        has_as_of=bool(_copy(spans, "has_as_of").any()),
    )


def _in_pieces(values: Array) -> Array:
    """All the values, in rows of equal length."""
    length = max(n for n in range(1, LONGEST_PIECE + 1) if values.size % n == 0)
    return values.reshape(values.size // length, length)


def _values(chunks: list[pa.Array], *shape: int) -> Array:
    """The inverse of `_in_pieces`. It empties the list as it goes, so that the values are held only once."""
    values = np.zeros(0)
    while chunks:
        part, filled = to_numpy(chunks.pop(0).flatten()), len(values)
        values.resize(filled + len(part), refcheck=False)  # one that has grown can grow again without a copy
        values[filled:] = part
        if filled:
            release_freed_memory()
    values.resize(shape, refcheck=False)
    return values


def _copy(source: pa.Table, name: str) -> Array:
    """Writable, like fresh data, so that no kernel is compiled twice."""
    chunks = [to_numpy(chunk) for chunk in source[name].chunks if len(chunk)]
    return np.concatenate(chunks or [to_numpy(source[name])])
