"""Run SQL with the fp_ calls loaded: at a prompt, from -c, or from standard input."""

import argparse
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

import fpduck
from fpduck.cli import output
from fpduck.cli.messages import say
from fpduck.core.errors import PREFIX

_IMPORT = re.compile(r"(?i)\s*IMPORT\s+DATABASE\s+'((?:[^']|'')+)'[\s;]*")
_EMPTY_BYTES = 3 * 4096  # a database's headers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option(
        "database",
        metavar="DATABASE",
        nargs="?",
        default=":memory:",
        help="a DuckDB file (default: in memory)",
    )
    option("-c", "--command", action="append", metavar="STATEMENT", help="run this and exit; repeatable")
    option("--read-only", action="store_true", help="open the file for reading only")


def run(arguments: argparse.Namespace) -> None:
    with _opened(arguments.database, arguments.read_only) as con:
        output.keep_pipes_clean(con)
        if arguments.command:
            for script in arguments.command:
                _execute(con, script)
        elif sys.stdin.isatty():
            from fpduck.cli.prompt import converse

            converse(con, lambda script: _execute(con, script))
        else:
            _execute(con, sys.stdin.buffer.read().decode("utf-8-sig"))


@contextmanager
def _opened(database: str, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    """A mistyped name is pointed out, and leaves no file behind."""
    path = Path(database).expanduser()
    existed = path.exists()
    con = fpduck.connect(database, read_only=read_only)
    if created := not existed and path.is_file():
        say(f"{PREFIX}creating the database '{database}', which is kept only if something is stored in it.")
    try:
        with con:
            yield con
    finally:
        if created and path.stat().st_size <= _EMPTY_BYTES and not Path(f"{path}.wal").exists():
            path.unlink()


@contextmanager
def _interruptible(con: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """DuckDB does not look for Ctrl-C while it streams a result, so a thread has to tell it."""
    signals, wakeup = socket.socketpair()

    def watch() -> None:
        while received := signals.recv(1):
            if received[0] == signal.SIGINT:
                con.interrupt()

    wakeup.setblocking(False)
    before = signal.set_wakeup_fd(wakeup.fileno())
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        wakeup.close()
        watcher.join()
        signals.close()


def _execute(con: duckdb.DuckDBPyConnection, script: str) -> None:
    with _interruptible(con):
        if backup := _IMPORT.fullmatch(script):
            fpduck.import_database(con, backup[1].replace("''", "'"))
            return
        for statement in con.extract_statements(script):
            result = con.sql(statement)
            is_query = statement.type == duckdb.StatementType.SELECT
            if statement.type == duckdb.StatementType.EXPLAIN:
                print(*(plan for _, plan in result.fetchall()), sep="\n")
            elif is_query or result.columns not in (["Success"], ["Count"]):
                output.show(result)
