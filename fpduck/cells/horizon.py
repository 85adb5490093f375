"""How long after a bag's moment it may share rows, or an outcome, with later bags."""

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array


def default_gap(data: Data) -> float:
    """0, unless related bags have several moments. Then the longest span, or a horizon that is longer."""
    assert data.series is not None
    order = np.lexsort((data.series.end, data.cv_group))
    moment, related = data.series.end[order], data.cv_group[order][1:] == data.cv_group[order][:-1]
    if not (np.diff(moment)[related] > 0).any():
        return 0.0
    span = float(np.nanmax(data.series.span))
    if not data.series.has_as_of:
        return span
    if data.target is not None:
        return max(span, _countdown(data.target[order], moment, related))
    return max(span, _warning_time(data.label[order], moment, related))


def _countdown(target: Array, moment: Array, related: Array) -> float:
    """The largest target, if it is a time left: one that mostly falls by just the time that passes."""
    change, lapse = np.diff(target)[related], np.diff(moment)[related]
    counts_down = np.isclose(change, -lapse)[change != 0]
    return float(target.max()) if len(counts_down) and counts_down.mean() > 0.5 else 0.0


def _warning_time(label: Array, moment: Array, related: Array) -> float:
    """With two classes: how long the rarer one usually lasts once it has begun, which is the horizon."""
    if label.max() != 1 or label.min() != 0:
        return 0.0
    rare = label == np.bincount(label).argmin()
    begins = np.flatnonzero(rare[1:] & ~rare[:-1] & related)
    ends = np.flatnonzero(rare & ~np.append(rare[1:] & related, False))
    lasts = moment[ends[np.searchsorted(ends, begins)]] - moment[begins]
    return float(np.nanquantile(lasts, 0.75, method="higher")) if len(begins) else 0.0
