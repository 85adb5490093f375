"""The scikit-learn estimator: a shell over the same calls as SQL."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, Self

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fpduck import api
from fpduck.calls.training import choose
from fpduck.core.arrays import Array, to_numpy
from fpduck.core.errors import InputError
from fpduck.core.sql import quote
from fpduck.engine import connect
from fpduck.engine.frames import categorical, is_pandas, readable
from fpduck.engine.invoke import request_on
from fpduck.schema.kinds import lookup
from fpduck.store.record import SUMMARY

Bags = Iterable[Any]  # pandas, Polars or Arrow tables, or arrays of rows by columns
Columns = str | Sequence[str | int] | None
NAME = "estimator"
WANTED = "Give a frame or a 2-D array per bag, such as [rows for _, rows in frame.groupby('plant')]."


class FingerprintClassifier(ClassifierMixin, BaseEstimator):
    """Classifies bags. `X` is a sequence of frames or two-dimensional arrays, and `y` has a label for each.

    The parameters are those of `fp_fit`. An array's columns are named x0, x1, …, or given by position.
    `bag` names the bags' key: where they have no such column, their position in `X` is the key. `label` is
    the name under which a stored model knows `y`; a column of that name is never an input.
    """

    def __init__(
        self,
        *,
        factors: Columns = None,
        features: Columns = None,
        ignore: Columns = None,
        split_by: str | None = None,
        method: str = "evidence",
        options: dict[str, Any] | None = None,
        bag: str = "bag",
        label: str = "label",
    ) -> None:
        self.factors = factors
        self.features = features
        self.ignore = ignore
        self.split_by = split_by
        self.method = method
        self.options = options
        self.bag = bag
        self.label = label

    def fit(self, X: Bags, y: Any) -> Self:
        bags, y = _listed(X), column_or_1d(y)
        if len(bags) != len(y):
            raise InputError(f"X has {len(bags)} bags and y has {len(y)} labels. Give one label per bag.")
        check_classification_targets(y)
        rows, position = _stacked(bags)
        lists = {role: _names(getattr(self, role), rows) for role in ("factors", "features", "ignore")}
        if not _is_frame(bags[0]) and lists["factors"] is None and lists["features"] is None:
            lists["factors"] = [field.name for field in rows.schema if pa.types.is_string(field.type)]
        if _is_frame(bags[0]) and lists["features"] is None:
            given = [self.bag, self.label, *(lists["factors"] or ()), *(lists["ignore"] or ())]
            taken = {_spelling(name, rows) for name in given}
            keys = [name for name in rows.column_names if name not in taken and _is_key(rows[name], position)]
            lists["ignore"] = [*(lists["ignore"] or ()), *keys]
        if (key := _spelling(self.bag, rows)) is None:
            rows = _with_column(rows, self.bag, position)
        else:
            _require_one_key_each(rows[key], position, key)
        rows = _with_column(rows, self.label, y[position])
        settings = {name: getattr(self, name) for name in ("bag", "label", "split_by", "method", "options")}
        with connect() as con:
            api.fit(con, NAME, rows, **(settings | lists))
            stored = request_on(con, "fit", {}).store.load(NAME)
            self._record, self._tables = stored.record, dict(stored.tables)
        self.summary_ = {name: stored.record[name] for name in SUMMARY if not name.startswith("model")}
        self.classes_, sizes = np.unique(y, return_counts=True)
        self._commonest = int(sizes.argmax())
        return self

    def predict(self, X: Bags) -> Array:
        """Where SQL gives NULL, this warns and gives the best-ranked class, or else the commonest."""
        bags = _listed(X)
        given = self.verdicts(bags)["prediction"]
        if not given.null_count:
            return self.classes_[self._codes(given)]
        warnings.warn(
            f"{given.null_count} of {len(bags)} bags have no verdict, and get a guess. verdicts(X) says why.",
            stacklevel=2,
        )
        scores = self._apply(api.scores, bags)
        best = scores.filter(to_numpy(scores["rank"]) == 1)
        code = np.full(len(bags), self._commonest)
        code[to_numpy(best[0])] = self._codes(best["class"])
        return self.classes_[code]

    @available_if(lambda self: "probabilities" in choose(self.method, None).method.can)
    def predict_proba(self, X: Bags) -> Array:
        bags = _listed(X)
        scores = self._apply(api.scores, bags)
        probability = np.zeros((len(bags), len(self.classes_)))
        probability[to_numpy(scores[0]), self._codes(scores["class"])] = to_numpy(scores["probability"])
        return probability

    def verdicts(self, X: Bags) -> pa.Table:
        """The rows of `fp_predict`, with each bag's position in `X` as its key."""
        return self._apply(api.predict, _listed(X))

    def store(self, con: DuckDBPyConnection, model: str) -> DuckDBPyRelation:
        """Stores the fit as a new version of that model, for the SQL calls. Returns what `fp_fit` would."""
        saved = self._save(con, model)
        versions = api.history(con, model).filter(f"model_version = {saved['model_version']}")
        return versions.project(", ".join(map(quote, SUMMARY)))

    def _save(self, con: DuckDBPyConnection, model: str) -> dict[str, Any]:
        check_is_fitted(self)
        if not isinstance(model, str) or not model.strip():
            raise InputError(f"a model's name is text, not {model!r}.")
        keep = choose(self.method, self.options).keep
        return request_on(con, "fit", {}).store.save({**self._record, "model": model}, self._tables, keep)

    def _apply(self, call: Callable[..., DuckDBPyRelation], bags: list[Any]) -> pa.Table:
        # A database of its own each time keeps the estimator free of connections, and so fit to copy.
        with connect() as con:
            self._save(con, NAME)
            rows, position = _stacked(bags)
            return call(con, NAME, _with_column(rows, self.bag, position)).to_arrow_table()

    def _codes(self, labels: pa.ChunkedArray) -> Array:
        """Positions in `classes_`. The model may spell a label without its outer spaces."""
        known = list(enumerate(self.classes_.tolist()))
        code = {label.strip(): at for at, label in known if isinstance(label, str)}
        code |= {label: at for at, label in known}
        return np.array([code[label] for label in labels.to_pylist()], np.int64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags


def _listed(X: Bags) -> list[Any]:
    if _is_frame(X) or not (bags := list(X)):
        raise InputError(f"X is {'one table' if _is_frame(X) else 'empty'}. {WANTED}")
    return bags


def _stacked(bags: list[Any]) -> tuple[pa.Table, Array]:
    """All rows, and the position of each one's bag."""
    try:
        tables = _as_tables(bags)
        # Bags may differ in their categories, or in whether they have any, so these are made anew.
        rows = pa.concat_tables(map(_decoded, tables), promote_options="permissive")
        for name in categorical(tables[0]):
            at = rows.column_names.index(name)
            rows = rows.set_column(at, name, rows[name].combine_chunks().dictionary_encode())
    except pa.ArrowException as error:
        raise InputError(
            f"the bags do not stack into one table: {error}. Give each column one type."
        ) from None
    for at, table in enumerate(tables):
        if not table.num_rows or table.num_columns != rows.num_columns:
            fault = "lacks a column that others have" if table.num_rows else "has no rows"
            raise InputError(f"the bag at position {at} of X {fault}. Correct it, or leave it out.")
    return rows, np.repeat(np.arange(len(bags)), [table.num_rows for table in tables])


def _is_frame(bag: Any) -> bool:
    return hasattr(bag, "columns")


def _as_tables(bags: list[Any]) -> list[pa.Table]:
    """Like frames are converted together, since each conversion takes milliseconds, however small."""
    if not all(map(is_pandas, bags)):
        return [_as_table(bag, at) for at, bag in enumerate(bags)]
    import pandas as pd

    tables: list[pa.Table] = []
    for _, run in groupby(bags, lambda bag: (bag.columns.tolist(), bag.dtypes.tolist())):
        sizes = list(map(len, frames := list(run)))
        whole = _as_table(pd.concat(frames, ignore_index=True), 0)
        tables += map(whole.slice, np.cumsum(sizes) - sizes, sizes)
    return tables


def _as_table(bag: Any, at: int) -> pa.Table:
    if not _is_frame(bag):
        values = np.asarray(bag, None if hasattr(bag, "dtype") else object)
        if values.ndim != 2:
            raise InputError(f"the bag at position {at} of X is no table. {WANTED}")
        return pa.table({f"x{j}": pa.array(column, from_pandas=True) for j, column in enumerate(values.T)})
    return pa.Table.from_pandas(readable(bag), preserve_index=False) if is_pandas(bag) else pa.table(bag)


def _decoded(table: pa.Table) -> pa.Table:
    """With plain values for categories, and no half-precision floats, which DuckDB lacks."""
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in table.schema.types]
    wide = {pa.float16(): pa.float32(), pa.string_view(): pa.large_string()}
    return table.cast(pa.schema(zip(table.column_names, [wide.get(kind, kind) for kind in kinds])))


def _names(columns: Columns, rows: pa.Table) -> list[str] | None:
    if columns is None or isinstance(columns, str):
        return None if columns is None else [columns]
    by_position: dict[str | int, str] = dict(enumerate(rows.column_names))
    return [by_position.get(column, str(column)) for column in columns]


def _spelling(name: str, rows: pa.Table) -> str | None:
    return lookup(name, dict.fromkeys(rows.column_names, ""))


def _with_column(rows: pa.Table, name: str, values: Array) -> pa.Table:
    present = _spelling(name, rows)
    return (rows if present is None else rows.drop_columns(present)).append_column(name, pa.array(values))


def _unkeyed(keys: pa.ChunkedArray, position: Array) -> Array:
    """The positions of bags that have no single value of their own."""
    return position[to_numpy(keys.combine_chunks().dictionary_encode().indices, -1) != position]


def _is_key(values: pa.ChunkedArray, position: Array) -> bool:
    """Whether a column numbers the bags. Where each has one row, a measurement would look the same."""
    several_rows = len(position) > position[-1] + 1
    return pa.types.is_integer(values.type) and several_rows and not len(_unkeyed(values, position))


def _require_one_key_each(keys: pa.ChunkedArray, position: Array, name: str) -> None:
    """Otherwise the fit would silently merge or split bags."""
    if len(wrong := _unkeyed(keys, position)):
        raise InputError(
            f'"{name}" is the bags\' key, but the bag at position {wrong[0]} of X has no single value of its '
            "own there. Correct it, or drop that column."
        )
