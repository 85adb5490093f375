"""Write one HTML page: how well the bags of SOURCE can be predicted, by what, and what is amiss."""

import argparse
from collections.abc import Callable
from contextlib import suppress

import fpduck
from fpduck import files
from fpduck.api.glossary import ARGUMENTS
from fpduck.cli import roles
from fpduck.cli.labels import labelled
from fpduck.cli.messages import say


def _number_or_interval(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


# The calls' arguments that `roles` has no flag for, with their placeholders and types.
_DECLARED: dict[str, tuple[str, Callable[[str], object]]] = {
    "positive": ("CLASS", str),
    "gap": ("LENGTH", _number_or_interval),
    "coverage": ("SHARE", float),
    "folds": ("N", int),
    "seed": ("N", int),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE --bag COLUMN... (--label COLUMN | --target COLUMN) [options]"
    option = parser.add_argument
    option("source", metavar="SOURCE", help="labelled rows: a CSV, TSV, Parquet or xlsx file, or a pattern")
    roles.add_arguments(parser, ["label", "target"])
    for name, (placeholder, convert) in _DECLARED.items():
        purpose = ARGUMENTS[name].replace("`", "").rstrip(".")
        option(f"--{name}", type=convert, metavar=placeholder, help=purpose[0].lower() + purpose[1:])
    option("--miss-cost", type=float, metavar="N", help="what a missed positive bag costs, in false alarms")
    option("--title", metavar="TEXT", help="the page's heading")
    option("--out", default="report.html", metavar="FILE", help="the page to write (default: %(default)s)")


def run(arguments: argparse.Namespace) -> None:
    given = {name: getattr(arguments, name) for name in (*_DECLARED, "miss_cost", "title", "out")}
    given |= roles.from_arguments(arguments)
    with fpduck.connect() as con, roles.remedies_as_flags(arguments):
        files.require(con, arguments.source)
        source = labelled(con, arguments.source, arguments.labels, given)
        say(f"Wrote {fpduck.report(con, source, **given)}")
