"""What time adds: typical traces, the periods of the backtest, and drift."""

from datetime import datetime, timedelta

import numpy as np

from fpduck.calls.drift import level_names
from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.reporting.task import Task
from fpduck.reporting.validation import Line
from fpduck.stats.drift import SIGNIFICANT, drifts

FEWEST_STEPS, MOST_STEPS = 8, 64  # along a trace: enough for a shape, and as many as a panel shows
ROWS_PER_STEP = 100  # of each group, unless it has fewer bags: fewer make a ragged line
FEWEST_BAGS = 10  # behind one point, or half of a small group


def moment_text(task: Task, moment: float) -> str:
    if not task.has_dates:
        return f"{moment:,.12g}"
    # The hour matters only in a short history.
    moments = task.reading.data.as_of()
    is_short = moments is not None and np.nanmax(moments) - np.nanmin(moments) < 30
    instant = datetime.fromisoformat("1970-01-01") + timedelta(seconds=round(moment * 86_400))
    return f"{instant:%Y-%m-%d %H:%M}" if is_short and moment % 1 else f"{instant:%Y-%m-%d}"


def traces(data: Data, feature: int, cells: Array, group: Array) -> dict[int, Array]:
    """For each group of bags (b,): rows of time, and the quartiles of its bags' means at that time."""
    series = data.series
    assert series is not None
    rows = np.flatnonzero(cells[series.cell] & ~np.isnan(series.x[:, feature]))
    bag, time, weight = data.bag[series.cell[rows]], series.time[rows], series.weight[rows]
    if not len(rows) or not np.ptp(time):
        return {}
    grouped = (bag[group[bag] == code] for code in np.unique(group[bag]))
    room = min(len(bags) / min(len(np.unique(bags)), ROWS_PER_STEP) for bags in grouped)
    steps = int(np.clip(room, FEWEST_STEPS, MOST_STEPS))
    times, step = np.unique(time, return_inverse=True)
    if len(times) > steps:
        start = np.quantile(time, 0.02)  # a few long bags must not squeeze the others into a corner
        rows, bag, time, weight = (column[time >= start] for column in (rows, bag, time, weight))
        edges = np.linspace(start, times[-1], steps + 1)
        step = np.searchsorted(edges[1:-1], time)
        times = np.bincount(step, time) / np.bincount(step).clip(1)
    pairs, pair = np.unique(bag * len(times) + step, return_inverse=True)
    mean = np.bincount(pair, weight * series.x[rows, feature]) / np.bincount(pair, weight)
    (bag, step), found = np.divmod(pairs, len(times)), {}
    for code in np.unique(group[bag][group[bag] >= 0]):
        own, own_step = mean[group[bag] == code], step[group[bag] == code]
        kept = np.flatnonzero((counts := np.bincount(own_step)) >= min(FEWEST_BAGS, counts.max() / 2))
        if len(kept) > 1:
            quartiles = [np.quantile(own[own_step == at], [0.25, 0.5, 0.75]) for at in kept]
            found[int(code)] = np.vstack([times[kept], np.transpose(quartiles)])
    return found


def drift(task: Task, data: Data) -> list[Line]:
    """The lines of fp_drift for the judged bags against the earlier ones, where the change is clear."""
    later, features = task.splits.fold >= 0, data.vocabulary.features
    old, new = data.take(~later), data.take(later)
    unit = np.unique(np.append(old.cv_group, new.cv_group), return_inverse=True)[1]
    tests = drifts(old, new, unit, new.label, np.zeros(new.bags, np.int64)) if features else ()
    lines = [
        {"feature": feature, "levels": level_names(data.vocabulary, test.factor, test.code)[0]}
        | {name: values[0] for name, values in test._asdict().items()}
        for feature, test in zip(features, tests)
    ]
    clear = [line for line in lines if line["p_value"] * len(features) < SIGNIFICANT]  # by Bonferroni
    return sorted(clear, key=lambda line: line["p_value"])
