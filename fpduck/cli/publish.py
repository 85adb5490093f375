"""Write a snapshot of DATABASE that any DuckDB from 1.4 on opens, with fpduck's views as tables."""

import argparse

import fpduck
from fpduck.cli import output
from fpduck.cli.roles import column_list
from fpduck.core.assumptions import FILE_IS_LOCKED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATABASE SNAPSHOT [--include TABLE...]"
    option = parser.add_argument
    option("database", metavar="DATABASE", help="a DuckDB file; it is only read")
    option("snapshot", metavar="SNAPSHOT", help="a DuckDB file, or a folder (ending in /) for Parquet files")
    option("--include", nargs="+", action="extend", metavar="TABLE", help="other tables and views to put in")


def run(arguments: argparse.Namespace) -> None:
    try:
        con = fpduck.connect(arguments.database, read_only=True)
    except fpduck.StorageError as error:
        if FILE_IS_LOCKED not in str(error):
            raise
        raise fpduck.StorageError(
            f"another process is writing '{arguments.database}'. Publish once it is done, "
            "or call fpduck.publish(con, path) in that process."
        ) from None
    with con:
        output.keep_pipes_clean(con)
        output.show(fpduck.publish(con, arguments.snapshot, include=column_list(arguments.include) or ()))
