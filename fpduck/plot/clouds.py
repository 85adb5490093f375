"""Pictures of rows and fingerprints, drawn from arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fpduck.calls.scoring import group_names
from fpduck.cells.accumulate import moments_of
from fpduck.cells.data import Data, Rows
from fpduck.cells.merge import merge
from fpduck.cells.moments import Moments
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.core.errors import InputError
from fpduck.plot import style
from fpduck.plot.style import COLOURS, INK, look, plain
from fpduck.stats.planes import Plane, plane
from fpduck.stats.spread import covariances, drawn, wild

TITLE = 28, 3  # a panel's: letters across, and lines
POINTS = 1200  # in one panel
FITTED_ROWS = 20_000  # behind one panel's axes and ellipses
RADIUS = float(np.sqrt(-2 * np.log(0.1)))  # an ellipse holds 90% of a normal cloud


@dataclass(frozen=True)
class Viewpoint:
    """Which plane to show."""

    kind: str
    features: tuple[str, ...]
    shown: tuple[int, ...]  # the features in the user's order

    def of(self, classes: Moments) -> Plane:
        return plane(self.kind, classes, self.features, self.shown)


@dataclass(frozen=True)
class Palette:
    """The largest classes get a colour each, in the order of their names. The others share a grey."""

    title: str
    names: Sequence[str | None]
    coloured: Mapping[int, int]  # a class's code, and its place among the colours

    @staticmethod
    def by_size(title: str, names: Sequence[str | None], sizes: Array) -> "Palette":
        largest = np.argsort(-sizes, kind="stable")[: min(len(COLOURS), int(np.count_nonzero(sizes)))]
        return Palette.of(title, names, style.reading_order(names, largest))

    @staticmethod
    def of(title: str, names: Sequence[str | None], codes: Sequence[int]) -> "Palette":
        return Palette(title, names, {code: at for at, code in enumerate(codes)})

    def only(self, codes: Sequence[int]) -> "Palette":
        """For a picture of these few classes. Those that have a colour keep it."""
        taken = {self.coloured.get(code) for code in codes}
        spare = (at for at in range(len(COLOURS)) if at not in taken)
        places = {code: self.coloured[code] if code in self.coloured else next(spare) for code in codes}
        return Palette(self.title, self.names, places)

    def places(self, codes: Array) -> Array:
        """Each code's place in the palette, or -1."""
        place = np.full(len(self.names), -1)
        place[list(self.coloured)] = list(self.coloured.values())
        return place[codes]

    def entries(self, codes: Array) -> list[tuple[str, dict[str, Any]]]:
        others = len(np.setdiff1d(codes, list(self.coloured)))
        entries = [(self.names[code], look(at)) for code, at in self.coloured.items()]
        named = [("NULL" if name is None else name, shape) for name, shape in entries]
        return named + [(f"{others:,} more", look(-1))] * bool(others)


ONE_COLOUR = Palette.of("", [""], [0])


def tame_sample(rows: Rows, size: int, seed: int) -> Rows:
    """A seeded sample, without the rows whose wild values would shrink the others to a dot."""
    sample = rows.take(drawn(np.column_stack([rows.x, rows.cell]), rows.weight, size, seed))
    tame = ~wild(sample.x, sample.x).any(axis=1) & ~np.isnan(sample.x).all(axis=1)
    return Rows(sample.cell[tame], sample.x[tame], np.ones(tame.sum()))


def groups(
    rows: Rows,
    colour: Array,
    panels: Sequence[tuple[str, Array]],
    palette: Palette,
    axes: Viewpoint,
    seed: int,
) -> Figure:
    """Each panel is a title and a mask of cells. `colour` (c,) is each cell's class."""
    figure, places = style.canvas(len(panels), 3.3, 3.0, 4 if len(panels) == 4 else 3, extra=0.6)
    for ax, (_, cells), title in zip(places, panels, style.distinct([name for name, _ in panels], *TITLE)):
        chosen = rows.take(np.flatnonzero(cells[rows.cell]))
        sample = tame_sample(Rows(colour[chosen.cell], chosen.x, chosen.weight), FITTED_ROWS, seed)
        names = _draw_classes(ax, sample, palette, axes) if len(sample.x) else ("", "")
        _name(ax, names, title)
    if palette.title:
        style.legend(figure, palette.entries(colour), palette.title)
    return figure


def _name(ax: Axes, axes: tuple[str, str], title: str) -> None:
    style.name_axes(ax, plain(axes[0], 32), plain(axes[1], 30), title)


def _draw_classes(ax: Axes, sample: Rows, palette: Palette, axes: Viewpoint) -> tuple[str, str]:
    member, example = rank([sample.cell], len(sample.cell))
    view = axes.of(moments_of(member, sample.x, sample.weight, len(example)))
    points, place = view.project(sample.x), palette.places(sample.cell)
    known = ~np.isnan(points).any(axis=1)
    points, place = points[known], place[known]
    for at in np.unique(place):
        own = points[place == at]
        if not view.names[1]:
            bins = np.histogram_bin_edges(points[:, 0], 30).tolist()
            ax.hist(own[:, 0], bins, density=True, histtype="step", color=look(at)["color"], linewidth=1.5)
            continue
        # The sample comes shuffled, so its head is a sample too. A rare class still gets some dots.
        shown = own[: max(POINTS * len(own) // len(points), 40)]
        dots(ax, shown, look(at), *((0.7, 4.0) if len(points) < POINTS / 2 else (0.45, 3.0)))
        if at >= 0 and len(own) >= 5:
            ellipse(ax, own.mean(axis=0), np.cov(own.T), look(at)["color"])
    return view.names[0], view.names[1] or "density"


def dots(ax: Axes, points: Array, shape: dict[str, Any], alpha: float = 0.45, size: float = 3.0) -> None:
    ax.plot(
        *points.T, **shape, linestyle="", markersize=size, markeredgewidth=0, alpha=alpha, rasterized=True
    )


def ellipse(ax: Axes, centre: Array, covariance: Array, colour: str, width: float = 1.6) -> None:
    values, vectors = np.linalg.eigh(covariance)
    turn = np.linspace(0, 2 * np.pi, 73)
    ring = (RADIUS * vectors * np.sqrt(values.clip(0))) @ [np.cos(turn), np.sin(turn)]
    ax.plot(*(ring + centre[:, None]), color=colour, linewidth=width, zorder=3)


def overlay(training: Data, one: Data, palette: Palette, axes: Viewpoint, most: int) -> Figure:
    """The largest cells of the one bag, each over the classes' rows in the same group. The codes agree."""
    assert training.moments is not None and one.moments is not None
    place = palette.places(training.label[training.bag])
    usable = (place >= 0) & ~wild(training.moments.low, training.moments.high).any(axis=1)
    group = rank(list(np.concatenate([training.codes, one.codes]).T), len(place) + len(one.bag))[0]
    theirs, own = np.where(usable, group[: len(place)], -1), group[len(place) :]
    cells = [cell for cell in np.argsort(-one.moments.n, kind="stable") if (theirs == own[cell]).any()][:most]
    if not cells:
        raise InputError("the bag shares no group with the classes, so there is nothing to lay it over.")
    figure, places = style.canvas(len(cells), 3.3, 3.0, extra=1.0)
    figure.set_figwidth(max(figure.get_figwidth(), 5.0))
    names = [name or "All rows" for name in group_names(one.vocabulary, one.codes[cells]).to_pylist()]
    for ax, cell, title in zip(places, cells, style.distinct(names, *TITLE)):
        peers = np.flatnonzero(theirs == own[cell])
        member, example = rank([place[peers]], len(peers))
        classes = merge(training.moments.take(peers), member, len(example))
        view = axes.of(classes)
        for k, at in enumerate(place[peers][example]):
            means = view.project(training.moments.mean[peers[member == k][: POINTS // len(example)]])
            dots(ax, means, look(at), alpha=0.6)
            _fingerprint(ax, view, classes.take(np.array([k])), look(at)["color"], 1.6)
        if one.rows is not None:
            points = view.project(one.rows.x[one.rows.cell == cell][:POINTS])
            ax.plot(*points.T, "+", color=INK, markersize=4, markeredgewidth=0.7, zorder=4)
        _fingerprint(ax, view, one.moments.take(np.array([cell])), INK, 2.2)
        ax.plot(
            *view.project(one.moments.mean[[cell]]).T, "*", color=INK, markersize=13, mec="white", zorder=5
        )
        _name(ax, view.names, title)
    mine = ("this bag", {"color": INK, "marker": "*", "markersize": 10})
    style.legend(figure, [mine, *palette.entries(np.zeros(0))])
    return figure


def _fingerprint(ax: Axes, view: Plane, moments: Moments, colour: str, width: float) -> None:
    covariance = view.basis.T @ covariances(moments)[0] @ view.basis
    ellipse(ax, view.project(moments.mean)[0], covariance, colour, width)


def blends(weights: Array, corners: Sequence[str], colour: Array, palette: Palette) -> Figure:
    """Each object between the corners, as near to each as its weight (n, k) on it."""
    figure, (ax,) = style.canvas(1, 7.0, 4.4, extra=0.6 * bool(palette.title))
    k = len(corners)
    turn = np.pi / 2 * (k > 2) - 2 * np.pi * np.arange(k) / k
    points = np.column_stack([np.cos(turn), np.sin(turn)])
    ax.fill(*points.T, facecolor="#f5f7f9", edgecolor=style.FAINT)
    shown = drawn(weights, np.ones(len(weights)), 2 * POINTS)
    place = palette.places(colour[shown])
    for at in np.unique(place):
        dots(ax, weights[shown[place == at]] @ points, look(at), alpha=0.7, size=4.5)
    ax.plot(*points.T, "o", color=INK, markersize=11, markerfacecolor="none", markeredgewidth=1.6)
    for name, (x, y) in zip(corners, points):
        side = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        level = "center" if side != "center" else "bottom" if y > 0 else "top"
        offset = (11 * x, 11 * y)
        text = plain(name, 20, 3 if k < 9 else 1)
        ax.annotate(text, (x, y), offset, textcoords="offset points", ha=side, va=level, size=style.NORMAL)
    ax.set(aspect="equal", xlim=(-1.75, 1.75), ylim=(points[:, 1].min() - 0.3, points[:, 1].max() + 0.3))
    ax.set_axis_off()
    if palette.title:
        style.legend(figure, palette.entries(colour), palette.title)
    return figure
