"""Pictures of rankings, predicted numbers and traces in time, drawn from arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from fpduck.core.arrays import Array
from fpduck.plot import style
from fpduck.plot.clouds import POINTS, Palette, dots
from fpduck.plot.style import BLUE, COLOURS, FAINT, INK, MUTED, ORANGE, SMALL, number, plain
from fpduck.stats.spread import drawn, wilson

GUIDE: dict[str, Any] = {"color": MUTED, "linestyle": "--", "linewidth": 1}


def gains(inspected: Array, found: Array, marked: tuple[float, float]) -> Figure:
    """The share of the positive bags that is found by inspecting the likeliest first."""
    figure, (ax,) = style.canvas(1, 4.7, 3.6, extra=0.3)
    share = np.geomspace(marked[0] / 10, 1, 400)
    ax.plot(share, np.interp(share, inspected, found), color=BLUE, linewidth=2)
    ax.plot(share, share, **GUIDE)
    ax.plot(*marked, "o", color=INK)
    ax.annotate(style.percent(marked[1]), marked, (-7, 5), textcoords="offset points", ha="right", color=INK)
    ax.set(xscale="log", xlim=(share[0], 1), ylim=(0, 1.08))
    _in_percent(ax)
    style.name_axes(ax, "share of all bags inspected", "share found")
    style.legend(figure, [("likeliest first", {"color": BLUE, "linestyle": "-"}), ("at random", GUIDE)])
    return figure


def costs(thresholds: Array, by_miss_cost: Mapping[float, Array]) -> Figure:
    """Each curve is a share of what raising no alarm would cost."""
    figure, (ax,) = style.canvas(1, 4.7, 3.6, extra=0.3)
    entries, lowest = [], 0.1
    for (miss_cost, cost), colour in zip(by_miss_cost.items(), COLOURS):
        best = len(cost) - 1 - cost[::-1].argmin()
        ax.plot(thresholds, cost, color=colour, linewidth=2)
        ax.plot(thresholds[best], cost[best], "o", color=colour, markeredgecolor="white", markersize=8)
        entries.append((f"miss = {number(miss_cost)}", {"color": colour, "linestyle": "-"}))
        lowest = min(lowest, thresholds[best])
    ax.axhline(1, **GUIDE)
    ax.set(xscale="log", xlim=(max(lowest / 10, thresholds[0]), 1), ylim=(0, 1.3))
    _in_percent(ax)
    style.name_axes(ax, "alarm at or above this probability", "cost, against no alarms")
    style.legend(figure, entries)
    return figure


def _in_percent(ax: Axes) -> None:
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))


def predictions(numbers: Array, name: str, coverage: float) -> Figure:
    """Predicted against actual, the errors, and how often the intervals hold the target.

    `numbers` has a row per bag: its target, prediction, low and high.
    """
    target, value, low, high = numbers.T
    figure, (both, errors, covered) = style.canvas(3, 3.25, 3.3, extra=0.4)
    inside, name = (low <= target) & (target <= high), plain(name, 24)
    shown = drawn(np.column_stack([target, value]), np.ones(len(target)), POINTS)
    for holds, colour in (True, BLUE), (False, ORANGE):
        at, shape = shown[inside[shown] == holds], {"color": colour, "marker": "o"}
        dots(both, np.column_stack([value[at], target[at]]), shape, 0.6, 3.5)
        dots(errors, np.column_stack([value[at], (target - value)[at]]), shape, 0.6, 3.5)
    both.plot(*[[value.min(), value.max()]] * 2, **GUIDE)
    errors.axhline(0, **GUIDE)
    style.name_axes(both, "predicted", "actual", name)
    style.name_axes(errors, "predicted", "actual less predicted", "Errors")

    third = np.argsort(np.argsort(value, kind="stable")) * min(3, len(value)) // len(value)
    count = np.bincount(third)
    share = np.bincount(third, inside) / count
    covered.bar(range(len(count)), share, 0.6, color=FAINT)
    covered.vlines(range(len(count)), *wilson(share, count), color=INK, linewidth=1)
    covered.axhline(coverage, **GUIDE)
    for at, own in enumerate(share):
        covered.text(at, 0.04, style.percent(own), ha="center", size=SMALL, color=INK)
    covered.set_xticks(range(len(count)), ["lowest", "middle", "highest"][: len(count)])
    covered.set_ylim(0, 1.02)
    covered.yaxis.set_major_formatter(PercentFormatter(1, 0))
    style.name_axes(covered, "third of the predictions", "within the interval", "Coverage")
    marks = ("within its interval", BLUE), ("outside it", ORANGE)
    style.legend(figure, [(text, {"color": colour, "marker": "o"}) for text, colour in marks])
    return figure


def traces(
    panels: Sequence[tuple[str, str | None, Mapping[int, Array]]], time: str, palette: Palette
) -> Figure:
    """A panel is a feature, its conditions, and for each place in the palette rows of time and quartiles."""
    figure, places = style.canvas(len(panels), min(9.75 / len(panels), 6), 3.1, extra=0.6)
    for ax, (feature, levels, lines) in zip(places, panels):
        for place, (times, low, median, high) in lines.items():
            ax.fill_between(times, low, high, color=COLOURS[place], alpha=0.15, linewidth=0)
            ax.plot(times, median, **style.look(place), linewidth=1.6, markersize=4, markevery=0.2)
        title = "\n".join(plain(text, 30, 2) for text in (feature, levels) if text)
        style.name_axes(ax, plain(time, 36), "", title)
    style.legend(figure, palette.entries(np.zeros(0)), palette.title)
    return figure
