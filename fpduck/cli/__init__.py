"""The command line: a table of subcommands, and how each one ends."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import duckdb

from fpduck.cli.messages import one_line, say
from fpduck.core.errors import PREFIX, Error

# Each is a module of fpduck.cli with `add_arguments(parser)` and `run(arguments)`.
COMMANDS = {
    "classify": "predict a class for each bag of a file, or cross-validate",
    "regress": "predict a number for each bag of a file, or cross-validate",
    "report": "write an HTML report on a file",
    "sql": "run SQL with the fp_ calls loaded",
    "publish": "write a snapshot that any BI tool opens",
    "serve": "serve a database over the PostgreSQL protocol",
}
REFUSED, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(REFUSED, f"{PREFIX}{message}. See {self.prog} --help.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version

        print(f"fpduck {version('fpduck')}, DuckDB {duckdb.__version__}")
        parser.exit()


def parser_for(words: Sequence[str]) -> argparse.ArgumentParser:
    """Only the subcommand in use is imported."""
    parser = _Parser(prog="fpduck", description="Classify bags of measurements from SQL, inside DuckDB.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary)
        if name in words[:1]:
            module = import_module(f"fpduck.cli.{name}")
            subparser.description = module.__doc__
            subparser.set_defaults(run=module.run)
            module.add_arguments(subparser)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    if words is None:
        words = sys.argv[1:]
        # Walking numba's modules for garbage, as they load and again at exit, takes a third of a short run.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # CSV is UTF-8 in any locale; a terminal shows what it can.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    arguments = parser_for(words).parse_args(words or ["--help"])
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (
        KeyboardInterrupt,
        Error,
        duckdb.Error,
        OSError,
        MemoryError,
        RuntimeError,
        UnicodeError,
    ) as error:
        line = one_line(error)
        say(line or f"{PREFIX}interrupted.")
        return REFUSED if line else INTERRUPTED
    return 0
