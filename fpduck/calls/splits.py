"""Which bags are judged, and by a fit on which others: random folds, the user's own, or periods of time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta

import duckdb
import numpy as np

from fpduck.calls.request import Request
from fpduck.calls.training import Choice, check_trainable
from fpduck.cells.horizon import default_gap
from fpduck.core.arrays import Array, to_numpy
from fpduck.core.errors import InputError
from fpduck.core.sql import literal
from fpduck.learners.folds import later_periods, stratified_group_folds
from fpduck.schema.kinds import is_number
from fpduck.schema.reading import Reading, describe_bag

DAY = timedelta(days=1)
ROUNDING = 1e-14  # of a moment's size: a gap of exactly the asked length must count, in any units


@dataclass(frozen=True)
class Splits:
    fold: Array  # (b,) -1 for a bag that is not judged
    training: Callable[[int], Array] | None = None  # a fold's (b,) training bags, if not all the others
    gap: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def tested(self) -> Array:
        return np.flatnonzero(self.fold >= 0)


def random_folds(reading: Reading, folds: int, seed: int) -> Splits:
    """Or those of the column `fold`, where a bag with NULL only trains."""
    check_trainable(reading)
    data, roles = reading.data, reading.roles
    if roles.keep:
        fold = to_numpy(reading.kept[roles.keep[0]].dictionary_encode().indices, -1)
        _refuse_parted_groups(reading, fold)
    else:
        fold = stratified_group_folds(data.label, data.cv_group, min(folds, data.bags), seed)
    if np.ptp(fold) == 0:
        column = roles.keep[0] if roles.keep else roles.split_by
        raise InputError(
            f'"{column}" has one value only, so no bag is left to train on. Name a column with several.'
        )
    return Splits(fold)


def periods(reading: Reading, folds: int, gap: float | None) -> Splits:
    """Each is judged by the bags whose moment is at least `gap` before its start."""
    check_trainable(reading)
    moment, notes = _moments(reading), []
    fold, starts = later_periods(moment, folds)
    if not len(starts):
        raise InputError("all bags have one moment, so none is later. Cut windows with fp_windows' every.")
    if gap is None and (gap := default_gap(reading.data)):
        notes.append(f"gap is {gap:g}, as far as the bags show: give gap if the outcome looks further ahead")
    latest = starts - gap + ROUNDING * np.abs(starts)
    if not (moment <= latest[0]).any():
        raise InputError(
            f"no bag is a gap of {gap:g} or more before the first period, so there is none to train on. "
            "Give a shorter gap, or a longer history."
        )
    return Splits(fold, lambda k: (moment <= latest[k]) & (moment < starts[k]), gap, tuple(notes))


def asked_gap(request: Request) -> timedelta | float | None:
    gap = request.value("gap")
    if isinstance(gap, str):
        try:
            with request.cursor() as cursor:
                [(gap,)] = cursor.execute(f"SELECT {literal(gap)}::INTERVAL").fetchall()
        except duckdb.ConversionException:
            pass
    length = gap / DAY if isinstance(gap, timedelta) else gap
    if gap is not None and not (isinstance(length, int | float) and 0 <= length < np.inf):
        raise InputError(
            f"gap must be an interval or a number from 0 up, as in INTERVAL 30 DAY, not '{gap}'."
        )
    return gap


def gap_length(gap: timedelta | float | None, request: Request, reading: Reading) -> float | None:
    """In the units of `Series`; by default the horizon of fp_windows. The time may be known only now."""
    if gap is None:
        return request.horizon
    if (time := reading.roles.time) is None:
        raise InputError("gap is a length of time, and no time is in use. Give time := 'column', or no gap.")
    if not isinstance(gap, timedelta):
        return float(gap)
    if is_number(request.columns[time]):
        raise InputError(f'"{time}" is a number, so give gap as a number too, in the same units.')
    return gap / DAY


def with_gap(choice: Choice, gap: float | None) -> Choice:
    return replace(choice, options={**choice.options, "gap": gap})


def _moments(reading: Reading) -> Array:
    if reading.roles.time is None:
        raise InputError("a test forward in time needs time := 'column', the column that dates the rows.")
    if (moment := reading.data.as_of()) is None:
        raise InputError(
            f'"{reading.roles.time}" restarts in each bag, so no bag is later than another. '
            "Give a time that all bags share, or add a column as_of to bag; or use fp_cross_validate."
        )
    return moment


def _refuse_parted_groups(reading: Reading, fold: Array) -> None:
    data, roles = reading.data, reading.roles
    _, first, group = np.unique(data.cv_group, return_index=True, return_inverse=True)
    if len(parted := np.flatnonzero(fold != fold[first][group])):
        both = (describe_bag(roles, data.key[at].as_py()) for at in (first[group[parted[0]]], parted[0]))
        raise InputError(
            f'{" and ".join(both)} share their "{roles.split_by}", but "{roles.keep[0]}" puts them in two '
            "folds. Correct the folds, or leave out fold or split_by."
        )
