"""Where results go: a table on a terminal, CSV into a pipe, or a file."""

import glob
import os
import shutil
import sys
from collections.abc import Iterable

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from fpduck.core import progress
from fpduck.core.errors import InputError
from fpduck.files.atomic import same_file
from fpduck.files.paths import split_sheet

SHOWN_ROWS = 100


def keep_pipes_clean(con: DuckDBPyConnection) -> None:
    """DuckDB draws its bar on standard output, so only a terminal may have it."""
    con.execute(f"SET enable_progress_bar = {sys.stdout.isatty() and progress.wanted()}")


def show(result: DuckDBPyRelation) -> None:
    if sys.stdout.isatty():
        result.show(max_rows=SHOWN_ROWS, max_width=shutil.get_terminal_size().columns)
    else:
        from fpduck.files.writing import write_csv

        write_csv(result, sys.stdout)
        sys.stdout.flush()


def refuse_overwriting(out: str, sources: Iterable[str | None]) -> None:
    """`sources` may be patterns, or name sheets."""
    for source in filter(None, sources):
        path = os.path.expanduser(split_sheet(source)[0])
        if any(same_file(out, file) for file in [path, *glob.glob(path, recursive=True)]):
            raise InputError(f"writing '{out}' would overwrite the input '{source}'. Choose another name.")
