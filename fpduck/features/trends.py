"""Summaries of each feature over time. A new one is one function here.

Times count back from the bag's moment, in days or in the units of a numeric `time`.
"""

import numpy as np

from fpduck.cells.trends import Trends
from fpduck.core.arrays import Array
from fpduck.features.summary import Summaries

TRENDS: Summaries[Trends] = Summaries()


def _with_steps(of: Trends, values: Array) -> Array:
    return np.where(of.points > 1, values, np.nan)


@TRENDS.add("reading")
def first(of: Trends) -> Array:
    """The earliest value."""
    return of.first


@TRENDS.add("reading")
def last(of: Trends) -> Array:
    """The latest value."""
    return of.last


@TRENDS.add("difference")
def change(of: Trends) -> Array:
    """The latest value less the earliest."""
    return _with_steps(of, of.last - of.first)


@TRENDS.add("difference")
def slope(of: Trends) -> Array:
    """The least-squares slope, per day or per unit of a numeric time."""
    return _with_steps(of, of.products / of.time_squares)


@TRENDS.add("reading")
def trend_end(of: Trends) -> Array:
    """The least-squares line at the time of the latest value."""
    return of.mean + np.nan_to_num(slope(of)) * (of.last_time - of.mean_time)


@TRENDS.add("reading")
def recent_mean(of: Trends) -> Array:
    """The mean, with weights that grow as the cube of the time since the earliest value."""
    return of.recent


@TRENDS.add("difference")
def recent_change(of: Trends) -> Array:
    """That less the plain mean."""
    return _with_steps(of, of.recent - of.mean)


@TRENDS.add("difference")
def trend_sd(of: Trends) -> Array:
    """The standard deviation about that line."""
    rest = of.value_squares - slope(of) * of.products
    rest = np.where(rest > 1e-12 * of.value_squares, rest, 0)  # less is rounding
    return np.where(of.points > 2, np.sqrt(rest / (of.rows - 2)), np.nan)


@TRENDS.add("difference")
def last_step(of: Trends) -> Array:
    """The latest value less the one before it."""
    return _with_steps(of, of.last_step)


@TRENDS.add("difference")
def mean_abs_step(of: Trends) -> Array:
    """The mean size of a step from one value to the next."""
    return _with_steps(of, of.absolute_steps / (of.points - 1))


@TRENDS.add("difference")
def largest_rise(of: Trends) -> Array:
    """The largest step up, or 0."""
    return _with_steps(of, of.largest_rise)


@TRENDS.add("difference")
def largest_fall(of: Trends) -> Array:
    """The size of the largest step down, or 0."""
    return _with_steps(of, of.largest_fall)


@TRENDS.add("ratio")
def autocorrelation(of: Trends) -> Array:
    """The correlation of each value with the next; 0 for a constant."""
    return np.where(
        of.points > 2, np.where(of.squared_steps > 0, of.lag_products / of.point_squares, 0), np.nan
    )


@TRENDS.add("time")
def time_since_min(of: Trends) -> Array:
    """How long ago the value was last at its lowest."""
    return 0 - of.lowest_time


@TRENDS.add("time")
def time_since_max(of: Trends) -> Array:
    """How long ago the value was last at its highest."""
    return 0 - of.highest_time


@TRENDS.add("time")
def time_since_change(of: Trends) -> Array:
    """How long the value has stood still."""
    return 0 - of.changed_time


@TRENDS.add("time")
def time_since_measured(of: Trends) -> Array:
    """The wait since the latest value."""
    return 0 - of.last_time
