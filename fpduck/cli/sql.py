"""Run SQL with the fp_ calls loaded: at a prompt, from -c, or from standard input."""

import argparse
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

import fpduck
from fpduck.cli import output
from fpduck.cli.messages import one_line, say
from fpduck.core import progress
from fpduck.core.errors import PREFIX, Error

_EMPTY_BYTES = 3 * 4096  # a database's headers
_HELP = """End a statement with a semicolon. Ctrl-C stops one, and Ctrl-D or .quit leaves.
  SHOW TABLES;
  CALL fp_fit('m', 'train.csv', bag := 'plant', label := 'segment');
  FROM fp_predict('m', 'new.csv');"""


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
    with _opened(arguments.database, arguments.read_only) as con, _interruptible(con):
        # DuckDB draws its bar on standard output, so only a terminal may have it.
        con.execute(f"SET enable_progress_bar = {sys.stdout.isatty() and progress.wanted()}")
        if arguments.command:
            for script in arguments.command:
                _execute(con, script)
        elif sys.stdin.isatty():
            _prompt(con)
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
    for statement in con.extract_statements(script):
        result = con.sql(statement)
        only_a_receipt = statement.type != duckdb.StatementType.SELECT and result.columns in (
            ["Success"],
            ["Count"],
        )
        if statement.type == duckdb.StatementType.EXPLAIN:
            print(*(plan for _, plan in result.fetchall()), sep="\n")
        elif not only_a_receipt:
            output.show(result)


def _prompt(con: duckdb.DuckDBPyConnection) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives input() its editing and history)
    print(_HELP, file=sys.stderr)
    script = ""
    while True:
        try:
            line = input("   ...> " if script else "fpduck> ")
            if not script and line.strip().rstrip(";").lower() in (".quit", ".exit", "quit", "exit", "\\q"):
                return
            if not script and line.lstrip().startswith((".", "\\")):
                print(_HELP, file=sys.stderr)
            elif script or line.strip():
                script += line + "\n"
            if is_complete(script):
                complete, script = script, ""
                _execute(con, complete)
        except EOFError:
            print()
            return
        except (KeyboardInterrupt, Error, duckdb.Error, OSError, RuntimeError) as error:
            script = ""
            if refusal := one_line(error):
                say(refusal)
            else:
                print()


def is_complete(script: str) -> bool:
    """Whether it ends with a semicolon that is not inside a text or a comment."""
    import sqlite3

    return sqlite3.complete_statement(script)
