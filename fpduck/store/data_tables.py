"""What every model holds of its training data, as tables and back."""

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data, Rows, Vocabulary
from fpduck.cells.moments import STATISTICS, Gaps, Moments
from fpduck.core.arrays import Array, table, to_arrow, to_numpy
from fpduck.core.codes import rank
from fpduck.methods.protocol import Tables
from fpduck.schema.roles import Roles, by_name

# These grow with the data, and only some calls need them.
BULKY = ("data_bags", "data_cells", "data_gaps", "data_rows")


def describing_tables(data: Data, digest: Array | None) -> dict[str, pa.Table]:
    words = data.vocabulary
    lacking = (data.per_bag(data.measured()) == 0).sum(axis=0)
    bags = {"key": data.key, "label": data.label, "unit": data.cv_group}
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
        statistics = {name: getattr(moments, name) for name in STATISTICS}
        return {"data_cells": table({**cells, **statistics}), "data_gaps": table(_flat(moments.gaps))}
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
    """The training bags' keys, labels and units."""
    bags = tables["data_bags"]
    return to_arrow(bags["key"]).cast(pa.large_string()), _copy(bags, "label"), _copy(bags, "unit")


def training_of(tables: Tables, vocabulary: Vocabulary) -> Data:
    cells, moments, rows = tables["data_cells"], None, None
    if "data_gaps" in tables:
        gaps, d = tables["data_gaps"], len(vocabulary.features)
        square = (_copy(gaps, name).reshape(len(gaps), d, d) for name in ("pairs", "sums"))
        statistics = {name: _copy(cells, name) for name in STATISTICS}
        moments = Moments(**statistics, gaps=Gaps(_copy(gaps, "cell"), *square))
    else:
        rows = Rows(**{name: _copy(tables["data_rows"], name) for name in tables["data_rows"].column_names})
    return Data(vocabulary, *bags_of(tables), _copy(cells, "bag"), _copy(cells, "codes"), moments, rows)


def _flat(gaps: Gaps) -> dict[str, Array]:
    shape = (len(gaps.cell), gaps.pairs.shape[1] ** 2)
    return {"cell": gaps.cell, "pairs": gaps.pairs.reshape(shape), "sums": gaps.sums.reshape(shape)}


def _copy(source: pa.Table, name: str) -> Array:
    """Writable, like fresh data, so that no kernel is compiled twice."""
    return np.array(to_numpy(source[name]))
