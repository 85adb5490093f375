"""The Python twins of the SQL calls. Each runs at once, and returns its result as a relation."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from fpduck.engine.invoke import invoke

if TYPE_CHECKING:
    from fpduck.cells.data import Data
    from fpduck.schema.reading import Reading

Source = Any  # a name, a path, a relation, or a pandas, Polars or Arrow table
Names = str | Sequence[str]
Options = dict[str, Any] | None


def _call(call: str, arguments: dict[str, Any]) -> Relation:
    return invoke(arguments["con"], call, {name: value for name, value in arguments.items() if name != "con"})


def fit(
    con: Connection,
    model: str,
    source: Source,
    *,
    bag: Names,
    label: str | None = None,
    factors: Names | None = None,
    features: Names | None = None,
    ignore: Names | None = None,
    split_by: str | None = None,
    method: str = "evidence",
    options: Options = None,
) -> Relation:
    """Stores a new version of the model, and returns one row about it."""
    return _call("fit", locals())


def update(con: Connection, model: str, source: Source, *, existing: str | None = None) -> Relation:
    """Stores a new version with these labelled rows added. `existing` is 'replace' or 'add'."""
    return _call("update", locals())


def restore(con: Connection, model: str, version: int) -> Relation:
    """Makes that version the current one."""
    return _call("restore", locals())


def export(con: Connection, model: str, path: str | PathLike[str], *, version: int | None = None) -> Relation:
    """Writes the model to one file."""
    return _call("export", locals())


def import_(con: Connection, model: str, path: str | PathLike[str]) -> Relation:
    """Stores an exported model as a new version under this name."""
    return _call("import", locals())


def drop(con: Connection, model: str) -> Relation:
    """Removes every version of the model."""
    return _call("drop", locals())


def models(con: Connection) -> Relation:
    """The current version of each model."""
    return _call("models", locals())


def history(con: Connection, model: str) -> Relation:
    """Every version that is kept."""
    return _call("history", locals())


def predict(
    con: Connection, model: str, source: Source, *, keep: Names | None = None, version: int | None = None
) -> Relation:
    """A verdict per bag."""
    return _call("predict", locals())


def scores(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """A row per bag and class."""
    return _call("scores", locals())


def explain(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """The reasons for each verdict, strongest first."""
    return _call("explain", locals())


def anomalies(
    con: Connection, model: str, source: Source, *, keep: Names | None = None, version: int | None = None
) -> Relation:
    """How far each bag is from the training bags."""
    return _call("anomalies", locals())


def fingerprints(con: Connection, model: str, *, version: int | None = None) -> Relation:
    """Each class's mean and spread, group by group."""
    return _call("fingerprints", locals())


def details(con: Connection, model: str, name: str, *, version: int | None = None) -> Relation:
    """One of the method's own tables."""
    return _call("details", locals())


def evaluate(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """The model's metrics on labelled bags."""
    return _call("evaluate", locals())


def confusion(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """Bags by label and prediction."""
    return _call("confusion", locals())


def class_metrics(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """Precision, recall and their kin, by class."""
    return _call("class_metrics", locals())


def cross_validate(
    con: Connection,
    source: Source,
    *,
    bag: Names,
    label: str | None = None,
    factors: Names | None = None,
    features: Names | None = None,
    ignore: Names | None = None,
    split_by: str | None = None,
    method: str = "evidence",
    options: Options = None,
    folds: int = 5,
    fold: str | None = None,
    seed: int = 0,
) -> Relation:
    """Each bag's verdict from a model that did not see it."""
    return _call("cross_validate", locals())


def compare(
    con: Connection,
    source: Source,
    *,
    bag: Names,
    label: str | None = None,
    factors: Names | None = None,
    features: Names | None = None,
    ignore: Names | None = None,
    split_by: str | None = None,
    methods: Names | None = None,
    options: Options = None,
    folds: int = 5,
    fold: str | None = None,
    seed: int = 0,
) -> Relation:
    """Several methods on the same folds."""
    return _call("compare", locals())


def views(
    con: Connection,
    name: str,
    source: Source,
    *,
    bag: Names,
    label: str | None = None,
    factors: Names | None = None,
    features: Names | None = None,
) -> Relation:
    """Stores the paper's objects as plain views in the schema `name`."""
    return _call("views", locals())


def simulate(con: Connection, **arguments: Any) -> Relation:
    """Bags from the paper's toy generator. This relation is lazy, and gives the same rows at each fetch."""
    from fpduck.calls.simulate import simulation_sql

    return con.sql(simulation_sql(arguments))


def manova(
    con: Connection, source: Source, label: str, features: Names | None = None, *, ignore: Names | None = None
) -> Relation:
    """Whether the classes' means differ."""
    return _call("manova", locals())


def normality(
    con: Connection,
    source: Source,
    factors: Names | None = None,
    features: Names | None = None,
    *,
    seed: int = 0,
    ignore: Names | None = None,
) -> Relation:
    """Tests of multivariate normality, per group."""
    return _call("normality", locals())


def association(
    con: Connection, source: Source, label: str, factors: Names | None = None, *, ignore: Names | None = None
) -> Relation:
    """How much each factor says about the label."""
    return _call("association", locals())


def pareto(
    con: Connection,
    source: Source,
    factors: Names | None = None,
    *,
    coverage: float = 0.9,
    ignore: Names | None = None,
) -> Relation:
    """Each factor's levels, commonest first."""
    return _call("pareto", locals())


def archetypoids(
    con: Connection,
    source: Source,
    k: int,
    *,
    key: Names | None = None,
    bag: Names | None = None,
    factors: Names | None = None,
    features: Names | None = None,
    ignore: Names | None = None,
    options: Options = None,
    output: str | None = None,
) -> Relation:
    """The k real rows or bags of which the others are most nearly blends."""
    return _call("archetypoids", locals())


def reading(con: Connection, source: Source, *, needs: Names = "cells", **roles: Any) -> "Reading":
    """The source as the methods get it, after the same checks. `roles` are as for `fit`."""
    from fpduck.calls.data import receivers, tickets

    received: list[Reading] = []
    receivers[ticket := next(tickets)] = received.append
    try:
        wanted = [needs] if isinstance(needs, str) else list(needs)
        invoke(con, "data", {"source": source, **roles, "needs": wanted, "ticket": ticket})
    finally:
        del receivers[ticket]
    return received[0]


def read(con: Connection, source: Source, *, needs: Names = "cells", **roles: Any) -> "Data":
    return reading(con, source, needs=needs, **roles).data
