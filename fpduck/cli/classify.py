"""Fit a model on TRAIN and predict the bags of NEW. Without NEW, cross-validate TRAIN."""

import argparse
from typing import Any

from duckdb import DuckDBPyRelation

import fpduck
from fpduck import files
from fpduck.cli import output, roles
from fpduck.cli.labels import labelled
from fpduck.cli.messages import say
from fpduck.core.errors import InputError

MODEL = "classify"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TRAIN [NEW] --bag COLUMN... --label COLUMN [options]"
    option = parser.add_argument
    option(
        "train", metavar="TRAIN", help="labelled rows: a CSV, TSV, Parquet or xlsx file, or a quoted pattern"
    )
    option("new", metavar="NEW", nargs="?", help="the rows to classify")
    roles.add_arguments(parser)
    option(
        "--keep",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="columns of NEW to show with each verdict",
    )
    option("--folds", type=int, metavar="N", help="without NEW: the number of folds (default: 5)")
    option("--out", metavar="FILE", help="write a .csv, .tsv, .parquet or .xlsx file in place of printing")


def run(arguments: argparse.Namespace) -> None:
    from fpduck.files import writing

    train, new = arguments.train, arguments.new
    if arguments.keep and not new:
        raise InputError("--keep shows columns of NEW. Name a file to classify, or leave it out.")
    if arguments.folds is not None and new:
        raise InputError("--folds is for cross-validation. Leave out NEW, or leave out --folds.")
    if arguments.out:
        writing.check_target(arguments.out)
        output.refuse_overwriting(arguments.out, [train, new, arguments.labels])
    given = roles.from_arguments(arguments)
    with fpduck.connect() as con, roles.remedies_as_flags(arguments):
        output.keep_pipes_clean(con)
        for path in filter(None, [train, new]):
            files.require(con, path)
        train = labelled(con, train, arguments.labels, given)
        model = fpduck.fit(con, MODEL, train, **given)
        summary = dict(zip(model.columns, model.fetchall()[0]))
        if new:
            result = fpduck.predict(con, MODEL, new, keep=roles.column_list(arguments.keep))
            outcome = _verdicts(result, summary)
        else:
            folds = 5 if arguments.folds is None else arguments.folds
            result = fpduck.cross_validate(con, train, **given, folds=folds)
            outcome = _validation(result, summary)
        for line in [*_description(summary), *outcome]:
            say(line)
        if arguments.out:
            writing.write(result, arguments.out)
            say(f"Wrote {arguments.out}")
        else:
            output.show(result)


def _description(model: dict[str, Any]) -> list[str]:
    size = f"{model['bags']:,} bags, {model['rows']:,} rows, {model['classes']:,} classes"
    listed = {
        "Factors": model["factors"] or "none",
        "Features": model["features"] or "none",
        "Left out": model["ignored"],
        "Missing values": model["missing_values"],
        "Notes": model["notes"],
    }
    return [
        f"Fitted {model['method']} on {size}",
        *(f"{name}: {what}" for name, what in listed.items() if what),
    ]


def _accuracy(accuracy: float, model: dict[str, Any]) -> str:
    majority = model["majority_accuracy"]
    return f"Cross-validated accuracy: {accuracy:.3f} (the majority class gives {majority:.3f})"


def _validation(result: DuckDBPyRelation, model: dict[str, Any]) -> list[str]:
    # By position, since a bag's column may itself be called label.
    label, prediction = (f"#{len(result.columns) - back}" for back in (2, 1))
    right = result.project(f"{label} IS NOT DISTINCT FROM {prediction} AS hit").aggregate("avg(hit::INTEGER)")
    return [_accuracy(right.fetchall()[0][0], model)]


def _verdicts(result: DuckDBPyRelation, model: dict[str, Any]) -> list[str]:
    status = len(result.columns) - result.columns[::-1].index("status")
    counts = (
        result.project(f"#{status} AS status").aggregate("status, count(*)").order("#2 DESC, #1").fetchall()
    )
    by_status = ", ".join(f"{bags:,} {name}" for name, bags in counts)
    validated = [] if model["cv_accuracy"] is None else [_accuracy(model["cv_accuracy"], model)]
    return [
        *validated,
        f"Classified {sum(bags for _, bags in counts):,} bags{': ' * bool(counts)}{by_status}",
    ]
