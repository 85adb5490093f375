"""What the commands classify and regress share: fit on one file, and predict another or cross-validate."""

import argparse
from typing import Any

from duckdb import DuckDBPyRelation

import fpduck
from fpduck import files
from fpduck.cli import output, roles
from fpduck.cli.labels import labelled
from fpduck.cli.messages import say
from fpduck.core.errors import InputError

MODEL = "model"


def add_arguments(parser: argparse.ArgumentParser, outcome: str) -> None:
    parser.usage = f"%(prog)s TRAIN [NEW] --bag COLUMN... --{outcome} COLUMN [options]"
    option = parser.add_argument
    option(
        "train", metavar="TRAIN", help="labelled rows: a CSV, TSV, Parquet or xlsx file, or a quoted pattern"
    )
    option("new", metavar="NEW", nargs="?", help="the rows to predict")
    roles.add_arguments(parser, [outcome])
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
        raise InputError("--keep shows columns of NEW. Name a file to predict, or leave it out.")
    if arguments.folds is not None and new:
        raise InputError("--folds is for cross-validation. Leave out NEW, or leave out --folds.")
    if arguments.out:
        writing.check_target(arguments.out)
        output.refuse_overwriting(arguments.out, [train, new, arguments.labels])
    given = roles.from_arguments(arguments)
    shown = {name: value for name, value in vars(arguments).items() if name in ("positive", "coverage")}
    with fpduck.connect() as con, roles.remedies_as_flags(arguments):
        output.keep_pipes_clean(con)
        for path in filter(None, [train, new]):
            files.require(con, path)
        train = labelled(con, train, arguments.labels, given)
        model = fpduck.fit(con, MODEL, train, **given)
        summary = dict(zip(model.columns, model.fetchall()[0]))
        if new:
            result = fpduck.predict(con, MODEL, new, keep=roles.column_list(arguments.keep), **shown)
            lines = [*_judgement(summary), _verdicts(result, summary)]
        else:
            folds = 5 if arguments.folds is None else arguments.folds
            result = fpduck.cross_validate(con, train, **given, folds=folds, **shown)
            lines = _judgement(summary | _validation(result, summary))
        for line in [*_description(summary), *lines]:
            say(line)
        if arguments.out:
            writing.write(result, arguments.out)
            say(f"Wrote {arguments.out}")
        else:
            output.show(result)


def _description(model: dict[str, Any]) -> list[str]:
    size = f"{model['bags']:,} bags, {model['rows']:,} rows"
    size += "" if model["target"] else f", {model['classes']:,} classes"
    listed = {
        "Factors": model["factors"] or "none",
        "Features": model["features"] or "none",
        "Time": model["time"],
        "Split by": model["split_by"],
        "Left out": model["ignored"],
        "Missing values": model["missing_values"],
        "Notes": model["notes"],
    }
    return [
        f"Fitted {model['method']} on {size}",
        *(f"{name}: {what}" for name, what in listed.items() if what),
    ]


def _judgement(model: dict[str, Any]) -> list[str]:
    lines = {
        "cv_accuracy": "Cross-validated accuracy: {cv_accuracy:.3f} "
        "(the majority class gives {majority_accuracy:.3f})",
        "cv_rmse": "Cross-validated RMSE: {cv_rmse:.4g} (the mean gives {baseline_rmse:.4g})",
        "cv_skill": "Skill: {cv_skill:.3f} (0 is useless, 1 perfect)",
        "forward_skill": "Skill on later bags: {forward_skill:.3f}",
    }
    return [line.format(**model) for figure, line in lines.items() if model[figure] is not None]


def _validation(result: DuckDBPyRelation, model: dict[str, Any]) -> dict[str, float]:
    """From the rows that are shown, in place of the fit's own figure."""
    if model["target"]:
        return {"cv_rmse": result.aggregate("sqrt(avg((target - prediction) ** 2))").fetchall()[0][0]}
    return {
        "cv_accuracy": result.aggregate("avg((label IS NOT DISTINCT FROM prediction)::INT)").fetchall()[0][0]
    }


def _verdicts(result: DuckDBPyRelation, model: dict[str, Any]) -> str:
    counts = result.aggregate("status, count(*)").order("#2 DESC, #1").fetchall()
    by_status = ", ".join(f"{bags:,} {name}" for name, bags in counts)
    done = "Predicted" if model["target"] else "Classified"
    return f"{done} {sum(bags for _, bags in counts):,} bags{': ' * bool(counts)}{by_status}"
