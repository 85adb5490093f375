"""One self-contained page about a source: how well its bags can be predicted, by what, and what is amiss."""

import inspect
from importlib.util import find_spec
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from fpduck import api
from fpduck.api import Source
from fpduck.core.errors import ArgumentError, InputError, StorageError, missing_extra, nearest
from fpduck.files.atomic import replacing

# The report runs one of these two calls, so it takes the arguments of both.
_DECLARED = {
    name: parameter
    for twin in (api.backtest, api.cross_validate)
    for name, parameter in inspect.signature(twin).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}


def report(
    con: Connection,
    source: Source,
    *,
    miss_cost: float | None = None,
    title: str | None = None,
    out: str | PathLike[str] = "report.html",
    **arguments: Any,
) -> Path:
    """Writes the page, and returns its path. Reads the source once, and stores nothing in the database.

    Takes the arguments of `cross_validate` and `backtest`. `miss_cost` is what a missed positive bag
    costs, in false alarms.
    """
    if not (find_spec("jinja2") and find_spec("matplotlib")):
        raise missing_extra("the report", "plot")
    from fpduck.reporting.page import render
    from fpduck.reporting.task import read_task
    from fpduck.reporting.validation import Validation

    path = _destination(out)
    if unknown := sorted(arguments.keys() - _DECLARED.keys()):
        remedy = nearest(unknown[0], inspect.signature(report).parameters)
        raise ArgumentError(f"the report has no argument '{unknown[0]}'. {remedy}")
    if not arguments.get("bag") or not (arguments.get("label") or arguments.get("target")):
        raise InputError(
            "the report needs bag, the column that says which thing a row is of, and label or target."
        )
    if miss_cost is not None and not (isinstance(miss_cost, int | float) and 0 < miss_cost < 1e12):
        raise InputError(f"miss_cost must be a number of false alarms above 0, not {miss_cost!r}.")
    task = read_task(con, source, {**dict.fromkeys(_DECLARED), **arguments}, miss_cost)
    # A file's folders are nothing to the page's readers.
    name = Path(fspath(source)).name if isinstance(source, str | PathLike) else None
    page = render(con, Validation(task), name, title)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
    return path


def _with_declared_arguments(signature: inspect.Signature) -> inspect.Signature:
    con, source, *own, _ = signature.parameters.values()
    declared = _DECLARED | {"folds": _DECLARED["folds"].replace(default=None)}  # each call has its own
    return signature.replace(parameters=[con, source, *declared.values(), *own])


report.__signature__ = _with_declared_arguments(inspect.signature(report))  # type: ignore[attr-defined]


def _destination(out: str | PathLike[str]) -> Path:
    """Checked before the work. The suffix also keeps a slip from overwriting the data."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page, so it is not written to '{out}'. End the name in .html.")
    if not path.parent.is_dir():
        raise StorageError(f"cannot write '{out}': there is no folder '{path.parent}'. Choose another path.")
    return path
