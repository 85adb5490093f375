"""Pictures of a model at work. `key` names one bag: a value, or a tuple where the bag has several columns."""

from dataclasses import replace
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection as Connection
from matplotlib.figure import Figure

from fpduck import api
from fpduck.api import Source
from fpduck.cells.accumulate import moments_of
from fpduck.cells.data import Data
from fpduck.core.errors import InputError, ModelError
from fpduck.methods.out_of_fold import COVERAGE
from fpduck.plot import charts, clouds, curves, style
from fpduck.plot.clouds import Palette, Viewpoint
from fpduck.plot.sources import lines_of, one_bag, open_model, spelt
from fpduck.schema.levels import folded, sort_key
from fpduck.store.stored import Stored


def bag(
    con: Connection,
    model: str,
    source: Source,
    key: Any,
    *,
    axes: str = "lda",
    most: int = 6,
    version: int | None = None,
) -> Figure:
    """One bag over each class's fingerprint, in its `most` largest groups. `axes` is as for `groups`."""
    stored = open_model(con, model, version)
    _require_classes(stored, "bag", instead="explanation")
    if not stored.method.keeps_data:
        raise stored.cannot("fingerprints")
    roles, words = stored.roles, stored.vocabulary
    if not roles.features:
        raise ModelError(f"the model '{stored.name}' has no features, so it has no fingerprints to draw.")
    with one_bag(con, stored, source, key) as rows:
        listed = {"factors": roles.factors, "features": roles.features}
        one = api.read(
            con, rows, needs=["cells", "rows"], exact_levels=stored.options["exact_levels"], **listed
        )
        ranked = lines_of(api.scores(con, model, rows, version=stored.version).order("rank"))
        (verdict,) = lines_of(api.predict(con, model, rows, version=stored.version))
    code = {name: k for k, name in enumerate(words.classes)}
    nearest = [code[name] for line in ranked if (name := spelt(line["class"])) in code]
    coloured = sorted(list(dict.fromkeys([*nearest, *code.values()]))[: len(style.COLOURS)])
    viewpoint = Viewpoint(axes, words.features, tuple(map(words.features.index, roles.features)))
    palette = Palette.of("", words.classes, coloured)
    figure = clouds.overlay(
        _with_cells(stored.training()), _in_codes_of(stored, one), palette, viewpoint, most
    )
    style.headline(figure, _verdict(stored, key, verdict))
    return figure


def explanation(
    con: Connection, model: str, source: Source, key: Any, *, version: int | None = None
) -> Figure:
    """One bag's strongest reasons: for the prediction and for the runner-up, or for a number."""
    stored = open_model(con, model, version)
    with one_bag(con, stored, source, key) as rows:
        reasons = lines_of(api.explain(con, model, rows, version=stored.version))
        (verdict,) = lines_of(api.predict(con, model, rows, version=stored.version))
        if stored.roles.target:
            figure = charts.contributions(reasons, stored.roles.target)
        else:
            ranked = lines_of(api.scores(con, model, rows, version=stored.version).order("rank"))
            figure = charts.explanation(reasons, ranked[0]["class"], ranked[1]["class"])
    style.headline(figure, _verdict(stored, key, verdict))
    return figure


def confusion(con: Connection, model: str, source: Source, *, version: int | None = None) -> Figure:
    """Bags by label and prediction; for the paper's rule, stage by stage as well."""
    _require_classes(open_model(con, model, version), "confusion", instead="calibration")
    lines = _some(lines_of(api.confusion(con, model, source, version=version)))
    labels = [line["label"] for line in lines]
    named = {line["prediction"] for line in lines} - {None} | set(labels)
    code = {name: at for at, name in enumerate(sorted(named, key=lambda name: sort_key(spelt(name))))}
    bags, stage = (
        np.array([line["bags"] for line in lines]),
        np.array([line.get("stage") or 0 for line in lines]),
    )
    parts = {f"Stage {number}": bags * (stage == number) for number in np.unique(stage[stage > 0])}
    prediction = np.array([code.get(line["prediction"], -1) for line in lines])
    label = np.array([code[name] for name in labels])
    return charts.confusion(list(code), label, prediction, {"All stages" if parts else "": bags, **parts})


def calibration(con: Connection, model: str, source: Source, *, version: int | None = None) -> Figure:
    """Whether verdicts given at 80% are right 80% of the time. Give labelled bags that it has not seen.

    For a number: predicted against actual, the errors, and the coverage of the intervals.
    """
    stored = open_model(con, model, version)
    if target := stored.roles.target:
        given = api.predict(con, model, source, keep=target, version=stored.version)
        at = stored.roles.bag.index(target) if target in stored.roles.bag else len(stored.roles.bag)
        rows = given.select(f"try_cast(#{at + 1} AS DOUBLE), prediction, low, high").fetchall()
        known = _some([row for row in np.array(rows, float) if np.isfinite(row[:2]).all()])
        return curves.predictions(np.array(known), target, COVERAGE)
    stored.require_label("evaluate")
    if "probabilities" not in stored.method.can:
        raise ModelError(
            f"the model '{stored.name}' gives no probabilities. Fit one with method := 'evidence'."
        )
    label, exact = str(stored.roles.label), stored.options["exact_levels"]
    given = api.predict(con, model, source, keep=label, version=stored.version)
    at = stored.roles.bag.index(label) if label in stored.roles.bag else len(stored.roles.bag)
    lines = [
        (spelt(line[given.columns[at]]), line) for line in lines_of(given) if line["prediction"] is not None
    ]
    lines = _some([(truth, line) for truth, line in lines if folded(truth) is not None])
    right = [folded(truth, exact) == folded(spelt(line["prediction"]), exact) for truth, line in lines]
    return charts.calibration(np.array([line["probability"] for _, line in lines]), np.array(right))


def compare(con: Connection, source: Source, **arguments: Any) -> Figure:
    """Methods' accuracy, or error, on the same folds. Takes the arguments of `fpduck.compare`."""
    return charts.compare(lines_of(api.compare(con, source, **arguments)))


def _require_classes(stored: Stored, picture: str, instead: str) -> None:
    if stored.roles.target:
        raise InputError(
            f"the model '{stored.name}' predicts a number, and plot.{picture} draws classes. "
            f"Use plot.{instead}."
        )
    stored.require_label("scores" if picture == "bag" else picture)


def _some(lines: list[Any]) -> list[Any]:
    if not lines:
        raise InputError("there is nothing to draw: no bag in the source has both an outcome and a verdict.")
    return lines


def _verdict(stored: Stored, key: Any, line: dict[str, Any]) -> str:
    name = f"{', '.join(stored.roles.bag)} {key}"
    if line["prediction"] is None:
        return f"{name}: no verdict ({line['status'].replace('_', ' ')})"
    if stored.roles.target:
        value, low, high = (style.number(line[column], 4) for column in ("prediction", "low", "high"))
        return f"{name}: {value} ({low} to {high})"
    return f"{name}: {line['prediction']}" + (
        "" if line["probability"] is None else f" ({style.percent(min(line['probability'], 0.999))})"
    )


def _with_cells(data: Data) -> Data:
    if data.rows is None:
        return data
    return replace(data, moments=moments_of(data.rows.cell, data.rows.x, data.rows.weight, len(data.bag)))


def _in_codes_of(stored: Stored, one: Data) -> Data:
    """A level that the model has not seen gets the code after its last."""
    words, codes, exact = stored.vocabulary, one.codes.copy(), stored.options["exact_levels"]
    for at, (known, own) in enumerate(zip(words.levels, one.vocabulary.levels)):
        code = {folded(level, exact): k for k, level in enumerate(known)}
        codes[:, at] = np.array([code.get(folded(level, exact), len(known)) for level in own])[codes[:, at]]
    levels = tuple((*known, "(new)") for known in words.levels)
    return replace(one, vocabulary=replace(words, levels=levels), codes=codes)
