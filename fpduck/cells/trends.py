"""Statistics of rows in time order, per bag and feature, from which `features/` makes named summaries."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fpduck.core.arrays import Array, frozen


class Trends(NamedTuple):
    """Each is (bags, d), NaN where the bag never measured the feature.

    A *point* is the mean of a feature's values at one time, so the order of tied rows never matters.
    """

    points: Array
    first: Array
    last: Array
    first_time: Array
    last_time: Array
    mean: Array  # this and the sums of squares and products are over rows, as SQL's regr_slope has them
    mean_time: Array
    rows: Array
    value_squares: Array
    time_squares: Array
    products: Array
    recent: Array  # the mean, with weights that grow as the cube of the time since `first_time`
    last_step: Array  # this and the rest are over points
    absolute_steps: Array
    squared_steps: Array
    largest_rise: Array
    largest_fall: Array
    lowest_time: Array  # the latest, if several points tie
    highest_time: Array
    changed_time: Array  # of the last point that differs from the one before it, or else of the first
    point_squares: Array  # about `mean`
    lag_products: Array


def trends_of(starts: Array, time: Array, x: Array, weight: Array) -> Array:
    """(bags, Trends, d). A bag's rows run from its entry in `starts` to the next, in the order of `time`."""
    found = np.full((len(starts) - 1, len(Trends._fields), x.shape[1]), np.nan)
    _fill(frozen(starts, np.int64), frozen(time), frozen(x), frozen(weight), found)
    return found


@njit(cache=True, nogil=True, error_model="numpy")
def _fill(starts: Array, time: Array, x: Array, weight: Array, found: Array) -> None:
    for b in range(len(found)):
        begin, end = starts[b], starts[b + 1]
        for j in range(x.shape[1]):
            rows = total = total_time = shift = first_time = last_time = 0.0
            for r in range(begin, end):
                if x[r, j] == x[r, j]:
                    shift = x[r, j] if rows == 0 else shift  # keeps the digits of values like 1e9 ± 0.1
                    first_time, last_time = time[r] if rows == 0 else first_time, time[r]
                    rows += weight[r]
                    total += weight[r] * (x[r, j] - shift)
                    total_time += weight[r] * time[r]
            if rows == 0:
                continue
            mean, mean_time = total / rows, total_time / rows
            points = squares = time_squares = products = tied = tied_rows = tie_shift = 0.0
            step = absolute = squared = rise = fall = point_squares = lagged = 0.0
            first = last = low = high = low_time = high_time = changed = recent = recency = 0.0
            pace = 1 / (last_time - first_time) if last_time > first_time else 0.0
            for r in range(begin, end):
                if x[r, j] == x[r, j]:
                    gap, lapse = x[r, j] - shift - mean, time[r] - mean_time
                    squares += weight[r] * gap * gap
                    time_squares += weight[r] * lapse * lapse
                    products += weight[r] * gap * lapse
                    late = weight[r] * ((time[r] - first_time) * pace) ** 3
                    recent, recency = recent + late * gap, recency + late
                    tie_shift = x[r, j] if tied_rows == 0 else tie_shift
                    tied += weight[r] * (x[r, j] - tie_shift)
                    tied_rows += weight[r]
                if tied_rows == 0 or (r + 1 < end and time[r + 1] == time[r]):
                    continue
                value = tie_shift + tied / tied_rows if tied != 0 else tie_shift
                tied = tied_rows = 0.0
                if points == 0:
                    first = low = high = value
                    changed = time[r]
                else:
                    step = value - last
                    absolute, squared = absolute + abs(step), squared + step * step
                    rise, fall = max(rise, step), max(fall, -step)
                    lagged += (value - shift - mean) * (last - shift - mean)
                    changed = time[r] if step != 0 else changed
                low_time = time[r] if value <= low else low_time
                high_time = time[r] if value >= high else high_time
                low, high = min(low, value), max(high, value)
                point_squares += (value - shift - mean) * (value - shift - mean)
                points, last = points + 1, value
            recent = shift + mean + (recent / recency if pace else 0.0)
            # In the order of Trends.
            statistics = (
                *(points, first, last, first_time, last_time, shift + mean, mean_time, rows),
                *(squares, time_squares, products, recent),
                *(step, absolute, squared, rise, fall),
                *(low_time, high_time, changed, point_squares, lagged),
            )
            for s in range(len(statistics)):
                found[b, s, j] = statistics[s]
