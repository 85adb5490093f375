"""The scikit-learn estimators: shells over the same calls as SQL."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from fpduck import api
from fpduck.calls.training import choose
from fpduck.core.arrays import Array, to_numpy
from fpduck.core.errors import InputError
from fpduck.core.sql import quote
from fpduck.engine import connect
from fpduck.engine.invoke import request_on
from fpduck.estimator.stacking import Bags, is_frame, listed, stacked
from fpduck.schema.kinds import lookup
from fpduck.store.record import SUMMARY

Columns = str | Sequence[str | int] | None
NAME = "estimator"


@dataclass(kw_only=True, repr=False, eq=False)
class _FingerprintEstimator(BaseEstimator):
    _role: ClassVar[str]  # the argument of fp_fit that names `y`, and the parameter that holds that name
    factors: Columns = None
    features: Columns = None
    ignore: Columns = None
    time: str | int | None = None
    split_by: str | None = None
    method: str = "evidence"
    options: dict[str, Any] | None = None
    bag: str = "bag"

    def verdicts(self, X: Bags) -> pa.Table:
        """The rows of `fp_predict`, with each bag's position in `X` as its key."""
        return self._apply(api.predict, listed(X))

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

    def _fit(self, bags: list[Any], y: Array) -> None:
        if len(bags) != len(y):
            raise InputError(
                f"X has {len(bags)} bags and y has {len(y)} {self._role}s. Give one {self._role} per bag."
            )
        (rows, position), outcome = self._stacked(bags), getattr(self, self._role)
        roles = self._roles(rows, position, named=is_frame(bags[0]))
        if (key := _spelling(self.bag, rows)) is None:
            rows = _with_column(rows, self.bag, pa.array(position))
        else:
            _require_one_key_each(rows[key], position, key)
        rows = _with_column(rows, outcome, pa.array(y).take(position))
        settings = {
            name: getattr(self, name) for name in ("bag", self._role, "split_by", "method", "options")
        }
        with connect() as con:
            api.fit(con, NAME, rows, **(settings | roles))
            stored = request_on(con, "fit", {}).store.load(NAME)
            self._record, self._tables = stored.record, dict(stored.tables)
        self.summary_ = {name: stored.record[name] for name in SUMMARY if not name.startswith("model")}
        self._width = None if is_frame(bags[0]) else bags[0].shape[1]

    def _roles(self, rows: pa.Table, position: Array, *, named: bool) -> dict[str, Any]:
        lists = {role: _names(getattr(self, role), rows) for role in ("factors", "features", "ignore")}
        time = None if self.time is None else _name(self.time, rows)
        given = [
            self.bag,
            getattr(self, self._role),
            time,
            *(lists["factors"] or ()),
            *(lists["ignore"] or ()),
        ]
        taken = {_spelling(name, rows) for name in given if name}
        free = [name for name in rows.column_names if name not in taken]
        if lists["features"] is None and named:
            lists["ignore"] = [*(lists["ignore"] or ()), *(n for n in free if _is_key(rows[n], position))]
        elif lists["features"] is None and lists["factors"] is None:
            lists["factors"] = [name for name in free if pa.types.is_string(rows[name].type)]
        return {**lists, "time": time}

    def _stacked(self, bags: list[Any]) -> tuple[pa.Table, Array]:
        rows, position = stacked(bags, self.time)
        if isinstance(self.time, str) and not is_frame(bags[0]) and _spelling(self.time, rows) is None:
            step = np.arange(len(position)) - np.searchsorted(position, np.arange(len(bags)))[position]
            rows = rows.append_column(self.time, pa.array(step))
        return rows, position

    def _apply(self, call: Callable[..., DuckDBPyRelation], bags: list[Any], **arguments: Any) -> pa.Table:
        check_is_fitted(self)
        rows, position = self._stacked(bags)
        if not is_frame(bags[0]) and self._width not in (None, bags[0].shape[1]):
            raise InputError(
                f"the arrays of X have {bags[0].shape[1]} columns, and those of the fit had {self._width}. "
                "Give each bag as rows by columns, with the fit's columns in the fit's order."
            )
        # A database of its own each time keeps the estimator free of connections, and so fit to copy.
        with connect() as con:
            self._save(con, NAME)
            source = _with_column(rows, self.bag, pa.array(position))
            return call(con, NAME, source, **arguments).to_arrow_table()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class FingerprintClassifier(ClassifierMixin, _FingerprintEstimator):
    """Classifies bags. `X` is a sequence of frames or two-dimensional arrays, and `y` has a label for each.

    The parameters are those of `fp_fit`. An array's columns are named x0, x1, …, or given by position.
    `bag` names the bags' key: where they have no such column, their position in `X` is the key. `label` is
    the name under which a stored model knows `y`; a column of that name is never an input.
    For arrays, a `time` that names no column stands for the rows' order.
    """

    _role = "label"
    label: str = "label"

    def fit(self, X: Bags, y: Any) -> Self:
        y = column_or_1d(_unmasked(y))
        check_classification_targets(y)
        self._fit(listed(X), y)
        self.classes_, sizes = np.unique(y, return_counts=True)
        self._commonest = int(sizes.argmax())
        return self

    def predict(self, X: Bags) -> Array:
        """Where SQL gives NULL, this warns and gives the best-ranked class, or else the commonest."""
        bags = listed(X)
        given = self.verdicts(bags)["prediction"]
        if not given.null_count:
            return self.classes_[self._codes(given)]
        _warn_of_guesses(given)
        scores = self._apply(api.scores, bags)
        best = scores.filter(to_numpy(scores["rank"]) == 1)
        code = np.full(len(bags), self._commonest)
        code[to_numpy(best[0])] = self._codes(best["class"])
        return self.classes_[code]

    @available_if(lambda self: "probabilities" in choose(self.method, None).method.can)
    def predict_proba(self, X: Bags) -> Array:
        bags = listed(X)
        scores = self._apply(api.scores, bags)
        probability = np.zeros((len(bags), len(self.classes_)))
        probability[to_numpy(scores[0]), self._codes(scores["class"])] = to_numpy(scores["probability"])
        return probability

    def _codes(self, labels: pa.ChunkedArray) -> Array:
        """Positions in `classes_`. The model may spell a label without its outer spaces."""
        known = list(enumerate(self.classes_.tolist()))
        code = {label.strip(): at for at, label in known if isinstance(label, str)}
        code |= {label: at for at, label in known}
        return np.array([code[label] for label in labels.to_pylist()], np.int64)


@dataclass(kw_only=True, repr=False, eq=False)
class FingerprintRegressor(RegressorMixin, _FingerprintEstimator):
    """Predicts a number for each bag. The parameters are the classifier's, with `target` for `label`."""

    _role = "target"
    target: str = "target"

    def fit(self, X: Bags, y: Any) -> Self:
        y = column_or_1d(check_array(_unmasked(y), ensure_2d=False, dtype=float, input_name="y"))
        self._fit(listed(X), y)
        self._mean = float(y.mean())
        return self

    def predict(self, X: Bags) -> Array:
        """Where SQL gives NULL, this warns and gives the training bags' mean."""
        given = self.verdicts(X)["prediction"]
        _warn_of_guesses(given)
        return np.array(to_numpy(given, self._mean))

    def predict_interval(self, X: Bags, coverage: float = 0.9) -> Array:
        """(bags, 2) the low and high ends; NaN for a bag with no verdict."""
        found = self._apply(api.predict, listed(X), coverage=coverage)
        return np.column_stack([to_numpy(found["low"]), to_numpy(found["high"])])


def _unmasked(y: Any) -> Any:
    """scikit-learn refuses a NaN in `y`, but would read what a mask hides."""
    if np.ma.is_masked(y):
        at = np.ma.getmaskarray(y).argmax()
        raise InputError(f"y is masked at position {at}. Leave such bags out of X and y.")
    return y


def _warn_of_guesses(given: pa.ChunkedArray) -> None:
    if given.null_count:
        warnings.warn(
            f"{given.null_count} of {len(given)} bags have no verdict and get a guess. verdicts(X) says why.",
            stacklevel=3,
        )


def _names(columns: Columns, rows: pa.Table) -> list[str] | None:
    if columns is None:
        return None
    return [_name(column, rows) for column in ([columns] if isinstance(columns, str) else columns)]


def _name(column: str | int, rows: pa.Table) -> str:
    by_position: dict[str | int, str] = dict(enumerate(rows.column_names))
    return by_position.get(column, str(column))


def _spelling(name: str, rows: pa.Table) -> str | None:
    return lookup(name, dict.fromkeys(rows.column_names, ""))


def _with_column(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    present = _spelling(name, rows)
    return (rows if present is None else rows.drop_columns(present)).append_column(name, values)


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
