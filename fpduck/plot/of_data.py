"""Pictures of a source. `where` holds factors at one level each, as in {'machine': 'A3'}."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection as Connection
from matplotlib.figure import Figure

from fpduck import api
from fpduck.api import Names, Source
from fpduck.calls.scoring import group_names
from fpduck.cells.accumulate import moments_of
from fpduck.cells.combine import positions
from fpduck.cells.data import Data, Rows
from fpduck.core.arrays import Array, to_arrow
from fpduck.core.codes import rank
from fpduck.core.errors import InputError, nearest
from fpduck.engine.invoke import named
from fpduck.plot import charts, clouds, style
from fpduck.plot.clouds import ONE_COLOUR, Palette, Viewpoint
from fpduck.plot.sources import lines_of, spelt
from fpduck.plot.style import BLUE, plain
from fpduck.schema.kinds import lookup, names
from fpduck.schema.levels import folded
from fpduck.schema.reading import SEPARATOR
from fpduck.stats.spread import drawn

Levels = Mapping[str, Any] | None


def groups(
    con: Connection,
    source: Source,
    *,
    features: Names,
    label: str | None = None,
    by: str | None = None,
    factors: Names = (),
    where: Levels = None,
    axes: str = "lda",
    most: int = 5,
    seed: int = 0,
) -> Figure:
    """All rows together, then the `most` largest groups, coloured by the label or else by the factor `by`.

    `axes` is 'lda', 'pca', or 'features' for the first two.
    """
    colouring = names(by or label, "by")
    data, viewpoint, chosen = _read(
        con, source, features, [*colouring, *names(label, "label"), *names(factors, "factors")], where
    )
    words, sizes = data.vocabulary, data.cell_sizes() * chosen
    colour, palette, fixed = np.zeros(len(sizes), np.int64), ONE_COLOUR, words.factor_order
    if colouring:
        at, fixed = fixed[0], fixed[1:]
        colour = data.codes[:, at]
        palette = Palette.by_size(words.factors[at], words.levels[at], np.bincount(colour, sizes))
    group, example = rank([data.codes[:, at] for at in fixed], len(sizes))
    titles = group_names(replace(words, factor_order=fixed), data.codes[example]).to_pylist()
    rows = np.bincount(group, sizes)
    largest = [g for g in np.argsort(-rows, kind="stable")[:most] if rows[g] and fixed]
    panels = [(titles[g], chosen & (group == g)) for g in largest]
    if np.count_nonzero(rows) > 1 or not panels:
        panels.insert(0, (_describe(where), chosen))
    assert data.rows is not None
    return clouds.groups(data.rows, colour, panels, palette, replace(viewpoint, kind=axes), seed)


def density(
    con: Connection, source: Source, *, features: Names, where: Levels = None, seed: int = 0
) -> Figure:
    """A kernel estimate of one group's density, on its first two principal components."""
    from scipy.stats import gaussian_kde

    rows, viewpoint = _one_group(con, source, features, where)
    sample = clouds.tame_sample(rows, 2 * clouds.POINTS, seed)
    view = viewpoint.of(moments_of(sample.cell, sample.x, sample.weight, 1))
    points = view.project(sample.x)
    if len(points) < 5 or np.linalg.matrix_rank(np.cov(points.T), 1e-9) < 2:
        raise InputError(
            "a density needs five rows that vary in two directions. Add features, or widen where."
        )
    margin = 0.15 * np.ptp(points, axis=0)
    grid = np.meshgrid(*np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 70).T)
    height = gaussian_kde(points.T)(np.reshape(grid, (2, -1))).reshape(grid[0].shape)
    figure, (ax,) = style.canvas(1, 5.2, 4.4)
    ax.contourf(*grid, height, np.linspace(0.03, 1, 9) * height.max(), cmap="Blues")
    clouds.dots(ax, points[:600], {"color": style.INK, "marker": "o"}, size=2)
    style.name_axes(ax, *view.names, plain(_describe(where), 50, 2))
    return figure


def qq(con: Connection, source: Source, *, features: Names, where: Levels = None, seed: int = 0) -> Figure:
    """One group's squared Mahalanobis distances against chi-square quantiles. Normal rows follow the line."""
    from scipy.stats import chi2

    from fpduck.stats.normality import SAMPLE_ROWS, Usable

    rows, _ = _one_group(con, source, features, where)
    group = Usable.of(rows.x, rows.weight)
    if not group.is_enough:
        raise InputError("there are too few distinct, complete rows for these features. List fewer of them.")
    z = group.whitened()[drawn(group.x, group.weight, SAMPLE_ROWS, seed)]
    expected = chi2.ppf((np.arange(len(z)) + 0.5) / len(z), z.shape[1])
    figure, (ax,) = style.canvas(1, 5.2, 4.4)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=style.MUTED, linestyle="--", linewidth=1)
    ax.plot(expected, np.sort((z**2).sum(axis=1)), "o", color=BLUE, markersize=3)
    title = plain(f"{_describe(where)} ({len(z):,} of {group.weight.sum():,.0f} rows)", 50, 2)
    quantile = f"chi-square quantile, {z.shape[1]} degrees of freedom"
    style.name_axes(ax, quantile, "squared Mahalanobis distance", title)
    return figure


def pareto(con: Connection, source: Source, factors: Names | None = None, **arguments: Any) -> Figure:
    """Each factor's levels, commonest first. Takes the arguments of `fpduck.pareto`."""
    if not (lines := lines_of(api.pareto(con, source, factors, **arguments))):
        raise InputError("there is nothing to draw: the source has no rows, or no factor.")
    return charts.pareto(lines)


def archetypoids(
    con: Connection, source: Source, k: int = 3, *, label: str | None = None, **arguments: Any
) -> Figure:
    """The k most extreme real bags or rows, and the others as blends of them, coloured by a label if given.

    Takes the arguments of `fpduck.archetypoids`.
    """
    keys = names(arguments.get("bag") or arguments.get("key"), "bag")
    with named(con, source) as name:
        found = api.archetypoids(con, name, k, **arguments, output="weights")
        lines, at = found.fetchall(), {column: place for place, column in enumerate(found.columns)}
        colour, palette = np.zeros(len(lines) // k, np.int64), ONE_COLOUR
        if label is not None:
            data = api.read(con, name, bag=keys, label=label, factors=[], features=[])
            texts = [SEPARATOR.join(map(str, map(spelt, line[: len(keys)]))) for line in lines[::k]]
            place = positions(to_arrow(texts), data.key)
            classes = (*data.vocabulary.classes, None)
            colour = np.where(place < 0, len(classes) - 1, data.label[place])
            palette = Palette.by_size(label, classes, np.bincount(colour))
    corners = [line[at["archetypoid_key"]] for line in lines[:k]]
    corners = [f"archetype {number + 1}" if key is None else str(key) for number, key in enumerate(corners)]
    weights = np.array([line[at["weight"]] for line in lines]).reshape(-1, k)
    return clouds.blends(weights, corners, colour, palette)


def _read(
    con: Connection, source: Source, features: Names, factors: list[str], where: Levels
) -> tuple[Data, Viewpoint, Array]:
    """Also gives the mask of the cells at the levels in `where`."""
    listed = list(names(features, "features"))
    reading = api.reading(con, source, needs="rows", factors=[*factors, *(where or ())], features=listed)
    data, words = reading.data, reading.data.vocabulary
    chosen = np.ones(len(data.bag), bool)
    for factor, level in (where or {}).items():
        at = words.factors.index(str(lookup(factor, dict.fromkeys(words.factors, ""))))
        known, wanted = [folded(name) for name in words.levels[at]], spelt(level)
        if wanted and folded(wanted) not in known:
            wanted = wanted.removesuffix(" 00:00:00")  # a date, as pandas has it
        if folded(wanted) not in known:
            raise InputError(
                f"\"{factor}\" has no level '{wanted}'. {nearest(str(wanted), map(str, words.levels[at]))}"
            )
        chosen &= data.codes[:, at] == known.index(folded(wanted))
    if not data.measured()[chosen].any():
        raise InputError("there is nothing to draw: no row has a value. Check features and where.")
    return (
        data,
        Viewpoint("pca", words.features, tuple(map(words.features.index, reading.roles.features))),
        chosen,
    )


def _one_group(con: Connection, source: Source, features: Names, where: Levels) -> tuple[Rows, Viewpoint]:
    data, viewpoint, chosen = _read(con, source, features, [], where)
    assert data.rows is not None
    rows = data.rows.take(np.flatnonzero(chosen[data.rows.cell]))
    return replace(rows, cell=np.zeros_like(rows.cell)), viewpoint


def _describe(where: Levels) -> str:
    return ", ".join(f"{name}={level}" for name, level in (where or {}).items()) or "All rows together"
