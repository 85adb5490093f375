"""Pictures of verdicts and counts, drawn from arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fpduck.core.arrays import Array
from fpduck.plot import style
from fpduck.plot.style import BLUE, FAINT, INK, MUTED, ORANGE, SMALL, plain
from fpduck.stats.spread import wilson

MOST_CLASSES = 32
MOST_REASONS = 10
MOST_LEVELS = 50
FEWEST_IN_A_BIN = 10
Line = Mapping[str, Any]


def largest_classes(names: Sequence[Any], sizes: Array) -> list[int]:
    return style.reading_order(names, np.argsort(-sizes, kind="stable")[:MOST_CLASSES])


def confusion(names: Sequence[Any], label: Array, prediction: Array, parts: Mapping[str, Array]) -> Figure:
    """A matrix for each part: a title, and the bags that each (label, prediction) has there."""
    sizes = np.bincount(label, sum(parts.values()), len(names))
    kept = largest_classes(names, sizes)
    place = np.full(len(names) + 1, len(kept))
    place[kept] = np.arange(len(kept))
    down = [plain(names[k], 22) for k in kept] + [f"{len(names) - len(kept):,} more"] * (
        len(names) > len(kept)
    )
    across = down + ["no verdict"] * bool((prediction < 0).any())
    place[-1] = len(down)
    longest = 0.07 * max(map(len, across))
    side = float(np.clip(2.2 + 0.24 * len(down), 3.2, 7.6))
    slanted = longest > 0.85 * side / len(across)
    figure, places = style.canvas(len(parts), side + longest + 0.6, side + 0.6 + slanted * longest * 0.7, 2)
    for ax, (title, bags) in zip(places, parts.items()):
        table = np.zeros((len(down), len(across)), np.int64)
        np.add.at(table, (place[label], place[prediction]), bags)
        _matrix(ax, table, 72 * side / len(across))
        slant: Any = (
            {"rotation": 45 if len(down) < 16 else 90, "ha": "right", "va": "center"} if slanted else {}
        )
        ax.set_xticks(np.arange(len(across)) + 0.5, across, **slant, rotation_mode="anchor")
        ax.set_yticks(np.arange(len(down)) + 0.5, down)
        style.name_axes(ax, "predicted class", "true class", title)
    return figure


def _matrix(ax: Axes, table: Array, cell_points: float) -> None:
    """Shaded by the share of each true class, so that a rare one reads as well as a common one."""
    share = table / table.sum(axis=1, keepdims=True).clip(1)
    ax.pcolormesh(share, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.8)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelcolor=INK)
    size = min(style.LARGE, 1.3 * cell_points / max(len(f"{table.max():,}"), 3))
    for i, j in np.argwhere(table > 0):
        colour = "white" if share[i, j] > 0.55 else INK
        ax.text(j + 0.5, i + 0.5, f"{table[i, j]:,}", ha="center", va="center", size=size, color=colour).set(
            in_layout=False
        )


def calibration(confidence: Array, right: Array) -> Figure:
    figure, (ax,) = style.canvas(1, 4.3, 3.8)
    bins = int(np.clip(np.sqrt(len(right)) / 2, 3, 10))
    bin_ = np.minimum(confidence * bins, bins - 1).astype(int)
    for at in range(bin_.max()):
        if np.sum(bin_ == at) < FEWEST_IN_A_BIN:
            bin_[bin_ == at] += 1
    bin_ = np.unique(bin_, return_inverse=True)[1]
    count = np.bincount(bin_)
    stated, share = np.bincount(bin_, confidence) / count, np.bincount(bin_, right) / count
    ax.plot([0, 1], [0, 1], color=FAINT, linestyle="--")
    ax.vlines(stated, *wilson(share, count), color=BLUE, alpha=0.4, linewidth=2)
    ax.scatter(stated, share, 30 + 130 * count / count.max(), BLUE, edgecolors="white", zorder=3)
    ax.set(xlim=(0, 1.04), ylim=(-0.02, 1.04))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    style.name_axes(ax, "stated probability", "share of verdicts that were right")
    return figure


def compare(lines: Sequence[Line]) -> Figure:
    """Takes the lines of fp_compare."""
    if "rmse" in lines[0]:
        return _compare_errors(sorted(lines, key=lambda line: line["rmse"]))
    lines = sorted(lines, key=lambda line: -line["accuracy"])
    accuracy, majority = np.array([line["accuracy"] for line in lines]), lines[0]["majority_accuracy"]
    figure, ax = _bars([plain(line["method"]) for line in lines], accuracy, [BLUE] * len(lines))
    low, high = wilson(accuracy, lines[0]["bags"])
    ax.hlines(range(len(lines)), low, high, color=INK, linewidth=1)
    ax.axvline(majority, color=ORANGE, linestyle="--")
    for at, line in enumerate(lines):
        ax.text(1.02, at, f"{line['accuracy']:.1%} in {line['seconds']:.1f} s", va="center", size=SMALL)
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    style.name_axes(ax, "accuracy on unseen bags, with its 95% interval", "")
    style.legend(figure, [(f"majority class ({majority:.0%})", {"color": ORANGE, "linestyle": "--"})])
    return figure


def _compare_errors(lines: Sequence[Line]) -> Figure:
    rmse, baseline = np.array([line["rmse"] for line in lines]), lines[0]["baseline_rmse"]
    figure, ax = _bars([plain(line["method"]) for line in lines], rmse, [BLUE] * len(lines))
    ax.axvline(baseline, color=ORANGE, linestyle="--")
    for at, line in enumerate(lines):
        text = f"{style.number(line['rmse'])} in {line['seconds']:.1f} s"
        ax.text(1.02, at, text, va="center", size=SMALL, transform=ax.get_yaxis_transform())
    style.name_axes(ax, "root mean squared error on unseen bags", "")
    style.legend(figure, [(f"the mean ({style.number(baseline)})", {"color": ORANGE, "linestyle": "--"})])
    return figure


def explanation(
    lines: Sequence[Line], prediction: Any, runner_up: Any, pair: Sequence[str] = (BLUE, ORANGE)
) -> Figure:
    """Takes one bag's lines of fp_explain. The bars add up to the same log-odds."""
    figure, ax, total = _reasons(lines, pair)
    style.name_axes(ax, f"weight of evidence (log-odds; {total:.2f} in all)", "")
    sides = zip((f"→ for {prediction}", f"← for {runner_up}"), pair)
    style.legend(figure, [(name, {"color": colour, "marker": "s"}) for name, colour in sides][::-1])
    return figure


def contributions(lines: Sequence[Line], target: str) -> Figure:
    """Takes one bag's lines of fp_explain for a number. The bars lead from the baseline to the prediction."""
    baseline = sum(line["support"] for line in lines if line["reason"] == "baseline")
    figure, ax, total = _reasons([line for line in lines if line["reason"] != "baseline"], (BLUE, ORANGE))
    start, end = style.number(baseline, 4), style.number(baseline + total, 4)
    style.name_axes(ax, f"change in {plain(target)} (from {start} to {end} in all)", "")
    return figure


def _reasons(lines: Sequence[Line], pair: Sequence[str]) -> tuple[Figure, Axes, float]:
    supports = _summed(lines, ("feature", "reason", "levels"))
    sizes = sorted(map(abs, supports.values()), reverse=True)
    if sum(sizes[:MOST_REASONS]) < 0.6 * sum(sizes):  # spread over many groups, of which none is the story
        supports = _summed(lines, ("feature", "reason"))
    ranked = sorted(supports.items(), key=lambda pair: (-abs(pair[1]), pair[0]))
    if len(rest := ranked[MOST_REASONS:]) > 1:
        ranked[MOST_REASONS:] = [(f"{len(rest):,} smaller reasons", sum(value for _, value in rest))]
    values = np.array([value for _, value in ranked])
    colours = [pair[0] if value > 0 else pair[1] for value in values]
    figure, ax = _bars(style.distinct([name for name, _ in ranked], 52, 2), values, colours)
    ax.axvline(0, color=MUTED, linewidth=0.8)
    return figure, ax, float(values.sum())


def _summed(lines: Sequence[Line], names: tuple[str, ...]) -> dict[str, float]:
    alike: dict[str, list[Line]] = {}
    for line in lines:
        alike.setdefault(" · ".join(line[name] for name in names if line[name]), []).append(line)
    totals = {}
    for name, same in alike.items():
        groups = len({line["levels"] for line in same} - {None}) * ("levels" not in names)
        where = f" · in {groups:,} group{'s' * (groups > 1)}" * bool(groups)
        totals[name + where] = sum(line["support"] for line in same)
    return {name: total for name, total in totals.items() if total}


def _bars(names: Sequence[str], values: Array, colours: Sequence[str]) -> tuple[Figure, Axes]:
    figure, (ax,) = style.canvas(1, 8.0, 0.5 + 0.34 * len(names), extra=0.7)
    ax.barh(range(len(names)), values, 0.62, color=colours)
    ax.set_yticks(range(len(names)), names)
    ax.tick_params(axis="y", length=0, labelcolor=INK)
    ax.spines["left"].set_visible(False)
    ax.invert_yaxis()
    return figure, ax


def pareto(lines: Sequence[Line]) -> Figure:
    """Takes the lines of fp_pareto."""
    factors = list(dict.fromkeys(line["factor"] for line in lines))
    figure, places = style.canvas(len(factors), 8.0, 3.0, 1, extra=0.4)
    for ax, factor in zip(places, factors):
        own = [line for line in lines if line["factor"] == factor]
        shown, kept = own[:MOST_LEVELS], sum(line["kept"] for line in own)
        names = [plain(line["level"], 16) for line in shown] + [f"{len(own) - len(shown):,} more"]
        running = [*(line["cumulative_share"] for line in shown), 1.0][: len(own)]
        colours = [BLUE if line["kept"] else FAINT for line in own[: len(running)]]
        if len(own) > len(shown):
            colours[-1] = BLUE if kept == len(own) else FAINT
        ax.bar(range(len(running)), np.diff(running, prepend=0), color=colours)
        ax.plot(running, color=ORANGE, marker="o", markersize=3.5)
        upright = len(running) * (max(map(len, names[: len(running)])) + 2) > 85
        ax.set_xticks(range(len(running)), names[: len(running)], rotation=90 * upright)
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
        ax.set(xlim=(-0.7, len(running) - 0.3), ylim=(0, 1.04))
        cover = f"{kept:,} of {len(own):,} levels hold {own[kept - 1]['cumulative_share']:.0%} of the rows"
        style.name_axes(ax, "", "share of rows", f"{plain(factor)}: {cover}")
    running_total = ("running total", {"color": ORANGE, "marker": "o", "linestyle": "-"})
    style.legend(figure, [("kept", {"color": BLUE, "marker": "s"}), running_total])
    return figure
