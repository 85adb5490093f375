"""One self-contained page about a source: whether its bags can be classified, by what, and what is amiss."""

from importlib.util import find_spec
from os import PathLike, fspath
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from fpduck import api
from fpduck.api import Names, Options, Source
from fpduck.core.errors import InputError, StorageError, missing_extra
from fpduck.files.atomic import replacing


def report(
    con: Connection,
    source: Source,
    *,
    bag: Names,
    label: str,
    time: str | None = None,
    factors: Names | None = None,
    features: Names | None = None,
    ignore: Names | None = None,
    split_by: str | None = None,
    method: str = "evidence",
    options: Options = None,
    folds: int = 5,
    seed: int = 0,
    title: str | None = None,
    out: str | PathLike[str] = "report.html",
) -> Path:
    """Writes the page, and returns its path. Reads the source once, and stores nothing in the database."""
    if not (find_spec("jinja2") and find_spec("matplotlib")):
        raise missing_extra("the report", "plot")
    from fpduck.calls.training import choose
    from fpduck.reporting.page import render
    from fpduck.reporting.trial import Trial

    path, choice = _destination(out), choose(method, options)
    if not bag or not label:
        raise InputError("the report needs bag, the column that says which thing a row is of, and label.")
    for argument, number, low in (("folds", folds, 2), ("seed", seed, 0)):
        if not isinstance(number, int) or number < low:
            raise InputError(f"{argument} must be a whole number from {low} up, not {number!r}.")
    roles = {"bag": bag, "label": label, "factors": factors, "features": features}
    reading_options = {"time": time, "exact_levels": choice.options["exact_levels"]}
    needs = sorted({"cells", choice.method.needs})
    reading = api.reading(
        con, source, needs=needs, **roles, ignore=ignore, split_by=split_by, **reading_options
    )
    trial = Trial(reading, choice, folds, seed)
    inferred = frozenset(name for name in ("factors", "features") if roles[name] is None)
    # A file's folders are nothing to the page's readers.
    name = Path(fspath(source)).name if isinstance(source, str | PathLike) else None
    page = render(trial, inferred, name, title)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
    return path


def _destination(out: str | PathLike[str]) -> Path:
    """Checked before the work. The suffix also keeps a slip from overwriting the data."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page, so it is not written to '{out}'. End the name in .html.")
    if not path.parent.is_dir():
        raise StorageError(f"cannot write '{out}': there is no folder '{path.parent}'. Choose another path.")
    return path
