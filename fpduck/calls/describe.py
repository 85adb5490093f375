"""fp_fingerprints and fp_details: a model by itself."""

import numpy as np
import pyarrow as pa

from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.scoring import group_names
from fpduck.cells.accumulate import moments_of
from fpduck.core.arrays import take
from fpduck.core.codes import rank
from fpduck.core.errors import ModelError, nearest


def fingerprints(request: Request) -> Plan:
    stored = request.model()
    if not stored.method.keeps_data:
        raise stored.cannot("fingerprints")
    columns = {"class": stored.label_type, "levels": "VARCHAR", "feature": "VARCHAR"}
    columns |= {"bags": "BIGINT", "rows": "BIGINT", "mean": "DOUBLE", "sd": "DOUBLE"}

    def run() -> Result:
        data = stored.training()
        cells = data.moments
        if cells is None:
            assert data.rows is not None
            cells = moments_of(data.rows.cell, data.rows.x, data.rows.weight, len(data.bag))
        label, features = data.label[data.bag], data.vocabulary.features
        group, example = rank([label + 1, *data.codes.T], len(label))
        order = np.argsort(group, kind="stable")
        starts = np.searchsorted(group[order], np.arange(len(example)))

        def total(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(np.nan_to_num(values[order], nan=0.0), starts, axis=0, dtype=float)

        rows, low = total(cells.measured), np.fmin.reduceat(cells.low[order], starts, axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = low + total(cells.measured * (cells.mean - low[group])) / rows
            squares = total(cells.squares + cells.measured * (cells.mean - mean[group]) ** 2)
            sd = np.where(rows > 1, np.sqrt(squares / (rows - 1)), np.nan)
        line = np.repeat(np.arange(len(example)), len(features))
        return {
            "class": take(data.vocabulary.classes, label[example][line]),
            "levels": take(group_names(data.vocabulary, data.codes[example]), line),
            "feature": take(features, np.tile(np.arange(len(features)), len(example))),
            "bags": total(cells.measured > 0).ravel(),
            "rows": rows.ravel(),
            "mean": mean.ravel(),
            "sd": sd.ravel(),
        }

    return Plan(columns, run)


def details(request: Request) -> Plan:
    stored, name = request.model(), request.text("name").lower()
    offered = [table for table in stored.method.details if table in stored.tables]
    if name not in offered:
        raise ModelError(f"the model '{stored.name}' has no details '{name}'. {nearest(name, offered)}")
    table = stored.tables[name]
    columns = {field.name: _sql_type(field.type) for field in table.schema}
    return Plan(columns, lambda: dict(zip(table.column_names, table.columns)))


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_floating(kind):
        return "DOUBLE"
    return "BIGINT" if pa.types.is_integer(kind) else "BOOLEAN" if pa.types.is_boolean(kind) else "VARCHAR"
