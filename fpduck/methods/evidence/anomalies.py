"""Each bag's anomaly score, and what about it departs most."""

from typing import NamedTuple

import numpy as np

from fpduck.core.arrays import Array
from fpduck.methods.evidence.departures import (
    DISTANCES,
    WATCHED_TRENDS,
    Departures,
    class_distances,
    watched_trends,
)
from fpduck.methods.evidence.outliers import FEATURE, SD, TREND
from fpduck.methods.evidence.rule import SOME_ROWS, Block
from fpduck.methods.evidence.units import cell_scale, feature_scale

SUMMARIES = ("mean", "sd", "measured_share", "wait", *(summary.name for summary in WATCHED_TRENDS))
MEAN, SPREAD, MEASURED, WAIT, FIRST_TREND = range(5)
UNHEARD_OF = 100.0  # added to a sign for what no training bag did: far above any ordinary bag's


class Departing(NamedTuple):
    """One entry per bag. A summary past the SUMMARIES is the absence of one of `Absences.level`."""

    cell: Array | int
    feature: Array | int
    summary: Array | int
    value: Array | float
    typical: Array | float


NOTHING = Departing(-1, -1, -1, np.nan, np.nan)


def anomalies_of(block: Block, used: Array) -> tuple[Array, ...]:
    """The score by the signs in the mask `used`, and then the fields of `Departing`."""
    detector, residuals, absences = block.rule.outliers, block.residuals, block.rule.absences
    found, bags = Departures.of(residuals), np.arange(len(block.rows))
    trends = watched_trends(block.sequences) if block.sequences and len(detector.trends.median) else None
    signs = detector.signs(found.bags, class_distances(residuals, residuals.sums(DISTANCES)), trends)
    collapsed, dead = detector.collapsed(found.bags), block.lacking * (block.rule.gaps.in_a_cell == 0)
    silent = block.rule.silences.of_bags(block.sequences) if block.sequences else np.zeros(len(bags), bool)
    is_dead, lacks_level = (dead >= SOME_ROWS).any(axis=1), block.absent_levels.any(axis=1)
    (is_stuck, stuck), (is_stale, stale) = _stuck_cell(block, found), _stale_reading(block)
    unheard_of = collapsed.any(axis=1) | is_dead | silent | lacks_level | is_stuck | is_stale
    signs[:, FEATURE] += UNHEARD_OF * unheard_of
    score, sign = detector.score(signs, used), detector.excess(signs, used).argmax(axis=1)

    # Later entries take the place of earlier ones, for the bags in their masks.
    causes: list = [(np.ones(len(bags), bool), NOTHING)]
    if d := dead.shape[1]:
        unit, distance = feature_scale(block.rule.scaler)[1], detector.sd_distance(found.bags)
        causes.append((found.bags.worst.any(axis=1), _furthest_cell(block, found)))
        if trends is not None:
            scale = np.concatenate(
                [unit if s.dimension == "difference" else np.ones(d) for s in WATCHED_TRENDS]
            )
            at = detector.trends.distance(trends).argmax(axis=1)
            trend = Departing(
                -1,
                at % d,
                FIRST_TREND + at // d,
                trends[bags, at] * scale[at],
                (detector.trends.median * scale)[at],
            )
            causes.append(
                ((sign == TREND) & np.isfinite(unit[at % d]), trend)
            )  # else a level's cell says more
        # A wide bag is told by its cell, whose far mean may be the cause.
        narrow = (found.bags.sd < detector.typical_sd) * distance + UNHEARD_OF * collapsed
        at, is_narrowest = narrow.argmax(axis=1), narrow.max(axis=1) >= distance.max(axis=1)
        spread = Departing(
            -1, at, SPREAD, found.bags.sd[bags, at] * unit[at], (detector.typical_sd * unit)[at]
        )
        causes.append((((sign == SD) & is_narrowest | collapsed.any(axis=1)) & np.isfinite(unit[at]), spread))
        causes.append((is_stuck, stuck))
        causes.append((is_dead, Departing(-1, dead.argmax(axis=1), MEASURED, 1 - dead.max(axis=1), 1.0)))
    causes.append((is_stale, stale))
    if lacks_level.any():
        at = block.absent_levels.argmax(axis=1)
        causes.append((lacks_level, Departing(-1, -1, len(SUMMARIES) + at, 0.0, absences.share[at])))
    if block.sequences:
        causes.append((silent, Departing(-1, -1, WAIT, block.sequences.wait, np.nan)))
    masks, lines = zip(*reversed(causes))
    return score, *(np.select(masks, field) for field in zip(*lines))


def _furthest_cell(block: Block, found: Departures) -> Departing:
    residuals, raw = block.residuals, block.bags.raw
    cell = np.lexsort((-found.worst.max(axis=1), raw.bag))[residuals.starts]
    feature = found.worst[cell].argmax(axis=1)
    wide = found.worst[cell, feature] > np.abs(found.of_mean[cell, feature])
    return _of_cells(block, cell, feature, wide)


def _stuck_cell(block: Block, found: Departures) -> tuple[Array, Departing]:
    """A feature that stands still in the whole bag is told as that."""
    raw, place = block.bags.raw, np.full(len(block.rows), -1)
    cell, feature = block.rule.stuck.cells(raw)
    moves = found.bags.extent[raw.bag[cell], feature] > 0
    if not moves.any():
        return place >= 0, NOTHING
    place[raw.bag[cell[moves]]] = np.flatnonzero(moves)
    return place >= 0, _of_cells(block, cell[place], feature[place], np.ones(len(place), bool))


def _stale_reading(block: Block) -> tuple[Array, Departing]:
    """The feature, or a cell of the level, whose last reading is the most overdue."""
    raw, absences, limit = block.bags.raw, block.rule.absences, block.rule.silences.longest_lag
    if block.sequences is None or not (stale := block.lags > limit).any():
        return np.zeros(len(block.rows), bool), NOTHING
    at, d = np.where(stale, block.lags, 0).argmax(axis=1), raw.mean.shape[1]
    cell = np.full(len(at), -1)
    for which in np.unique(at[at >= d]):
        own = (at[raw.bag] == which) & (raw.level[absences.step[which - d]] == absences.level[which - d])
        cell[raw.bag[own]] = raw.place[own]
    wait = block.lags[np.arange(len(at)), at] + block.sequences.wait
    return np.asarray(stale.any(axis=1)), Departing(cell, np.where(at < d, at, -1), WAIT, wait, np.nan)


def _of_cells(block: Block, cell: Array, feature: Array, by_spread: Array) -> Departing:
    """Their spread where `by_spread`, and else their mean."""
    residuals, raw = block.residuals, block.bags.raw
    at, (origin, unit) = (cell, feature), cell_scale(raw, cell, feature)
    sd = raw.sd[at] * np.sqrt(raw.measured[at] / np.maximum(raw.measured[at] - 1, 1))
    usual_sd = residuals.model.prints.within_sd[residuals.batch.regime[cell], feature]
    pairs = (sd, raw.mean[at]), (usual_sd, residuals.centre[at])
    value, typical = (np.where(by_spread, spread * unit, mean * unit + origin) for spread, mean in pairs)
    return Departing(raw.place[cell], feature, np.where(by_spread, SPREAD, MEAN), value, typical)
