"""Whole numbers that count a bag's rows, as a cycle or an hour does, and so may be its time."""

import re

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.sql import literal
from fpduck.schema.roles import Roles, Scan

FEWEST_STEPS = 5  # fewer are evenly spaced by chance, or number a few sensors
NEARLY_ALL = 0.9  # of the bags: some are short, or have lost a row
PROBED_BAGS = 200  # they tell that share well enough
_NAMED_AS_STEP = re.compile(r"(?i)(^|[\W_])(cycle|step|tick|second|minute|hour|day|week)s?([\W_]|$)")


def counter(scan: Scan, roles: Roles, data: Data) -> str | None:
    """The inferred feature that is likeliest to be the time, where the call could have one and has none."""
    is_open = "time" in scan.arguments and not (roles.time or scan.arguments["time"])
    if not is_open or "features" not in scan.inferred or data.moments is None or data.bags == 0:
        return None
    some = np.arange(np.searchsorted(data.bag, PROBED_BAGS))
    cells, bag = data.moments.take(some), data.bag[some]
    starts, names = np.flatnonzero(np.diff(bag, prepend=-1)), data.vocabulary.features
    low, high = np.fmin.reduceat(cells.low, starts), np.fmax.reduceat(cells.high, starts)
    rows, means = np.add.reduceat(cells.measured, starts), np.nan_to_num(cells.mean)
    mean = np.add.reduceat(cells.measured * means, starts) / np.maximum(rows, 1)
    squares = np.add.reduceat(cells.squares + cells.measured * (means - mean[bag]) ** 2, starts)

    # The rows of a bag, or of each cell where there is one row for each step and tag.
    is_even = _mostly(_evenly_spaced(rows, low, high, mean, squares))
    is_even |= _mostly(_evenly_spaced(cells.measured, cells.low, cells.high, cells.mean, cells.squares))
    # With gaps, only the name tells. An hour of the day comes round again: too many rows for its range.
    has_room = _mostly((rows >= FEWEST_STEPS) & (rows <= high - low + 1))
    is_named = np.array([bool(_NAMED_AS_STEP.search(name)) for name in names], bool)
    is_whole = ~((low % 1 > 0) | (high % 1 > 0)).any(axis=0)
    # A row number of the whole table is an id: no two bags share a value of it.
    is_shared = np.fmax.reduce(high) - np.fmin.reduce(low) < np.nansum(high - low)
    merit = (is_whole & (is_shared | is_named)) * (2 * is_even + (is_named & (has_room | is_even)))
    return names[int(merit.argmax())] if merit.any() else None


def counter_notes(scan: Scan, roles: Roles, data: Data) -> list[str]:
    if not scan.trains or (name := counter(scan, roles, data)) is None:
        return []
    return [
        f'the feature "{name}" counts up within bags: if it orders the rows, give time := {literal(name)}'
    ]


def _evenly_spaced(rows: Array, low: Array, high: Array, mean: Array, squares: Array) -> Array:
    """Whether the mean and the scatter are those of equal steps from `low` to `high`."""
    step = (high - low) / np.maximum(rows - 1, 1)
    is_centred = np.isclose(mean - low, (high - low) / 2)
    is_spread = np.isclose(squares, step**2 * rows * (rows**2 - 1) / 12)
    return (rows >= FEWEST_STEPS) & (step >= 1) & is_centred & is_spread


def _mostly(holds: Array) -> Array:
    return holds.mean(axis=0) >= NEARLY_ALL
