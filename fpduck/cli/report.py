"""Write one HTML page: whether the bags of SOURCE can be classified, by what, and what is amiss."""

import argparse

import fpduck
from fpduck import files
from fpduck.cli import roles
from fpduck.cli.labels import labelled
from fpduck.cli.messages import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE --bag COLUMN... --label COLUMN [options]"
    option = parser.add_argument
    option("source", metavar="SOURCE", help="labelled rows: a CSV, TSV, Parquet or xlsx file, or a pattern")
    roles.add_arguments(parser)
    option("--folds", type=int, default=5, metavar="N", help="the number of folds (default: %(default)s)")
    option("--seed", type=int, default=0, metavar="N", help="gives other folds and samples")
    option("--title", metavar="TEXT", help="the page's heading")
    option("--out", default="report.html", metavar="FILE", help="the page to write (default: %(default)s)")


def run(arguments: argparse.Namespace) -> None:
    given = {name: getattr(arguments, name) for name in ("folds", "seed", "title", "out")}
    given |= roles.from_arguments(arguments)
    with fpduck.connect() as con, roles.remedies_as_flags(arguments):
        files.require(con, arguments.source)
        source = labelled(con, arguments.source, arguments.labels, given)
        say(f"Wrote {fpduck.report(con, source, **given)}")
