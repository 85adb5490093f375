"""Numbers that may be no measurements: codes, ids, and stand-ins for a missing value."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fpduck.cells.data import Data
from fpduck.cells.survey import MOST_CODES, Survey, Tally
from fpduck.core.errors import first_few
from fpduck.core.sql import quote
from fpduck.schema import times
from fpduck.schema.counters import counter
from fpduck.schema.inference import steady_columns
from fpduck.schema.kinds import kind
from fpduck.schema.roles import AmbiguousColumns, Roles, Scan

# A value is frequent from this many rows, and this share of them, on.
FREQUENT_ROWS, FREQUENT_SHARE = 5, 0.001
# It is far at the others' whole range from them, or at this share of it if it looks made up, as -200 does.
MADE_UP_GAP = 0.1
FEW_CODES = 5  # as few values have no shape that would tell a measurement
_ID_WORDS = {"id", "no", "nr", "serial", "number", "key", "machine", "unit", "device", "engine", "asset"}
_CODE_WORDS = {"code", "type", "kind", "mode", "regime", "line", "shift", "site", "station", "year", "month"}
_TIME_WORDS = {"time", "timestamp", "t", "ts"}


def survey_for(scan: Scan) -> Survey:
    is_unlisted = scan.inferred == {"factors", "features"}
    return Survey(len(scan.features), extremes=scan.trains, whole_numbers=is_unlisted)


def sentinel_notes(scan: Scan, roles: Roles, survey: Survey) -> list[str]:
    """Names the exact values that are frequent and far from the rest of their feature."""
    if (ends := survey.extremes()) is None:
        return []
    found = []
    for at, name in enumerate(scan.features):
        low, high = ends.next_value[:, at]
        for value, rows, nearest in zip(ends.value[:, at], ends.rows[:, at], (low, high)):
            share = rows / max(ends.measured[at], 1)
            if name not in roles.features or not low < high or rows < FREQUENT_ROWS or share < FREQUENT_SHARE:
                continue
            text = repr(float(value) + 0.0).removesuffix(".0")
            gap = abs(value - nearest) / (high - low)
            is_made_up = re.fullmatch(r"-?99[9.]+|32767|65535" + r"|-\d+" * bool(low >= 0), text)
            if gap > MADE_UP_GAP if is_made_up else gap > 1 and share < 0.5:  # else it is the usual value
                found.append((name, text, rows))
    if not found:
        return []
    name, text, rows = found[0]
    others = [f'{text} in "{name}"' for name, text, _ in found[1:]]
    return [
        f'"{name}" is exactly {text} in {rows:,.0f} rows, far from its other values: if that means '
        f"missing, select nullif({quote(name)}, {text}) in its place"
        + (f" (likewise {first_few(others, 5)})" if others else "")
    ]


def refuse_codes(scan: Scan, roles: Roles, data: Data, survey: Survey) -> None:
    """Refuses whole numbers that may be codes or ids, with the call for their likeliest reading."""
    whole = {scan.features[at]: tally for at, tally in survey.tallies.items() if len(tally.values) > 1}
    whole = {name: tally for name, tally in whole.items() if name in roles.features}
    doubtful = [name for name, tally in whole.items() if _is_few(tally) or _numbers_rows(scan, name, tally)]
    if not doubtful:
        return
    likeliest = _likeliest(scan, roles, data, whole)
    shown = first_few((f'"{name}"' for name in doubtful), 5)
    cause = (
        f"the whole numbers in {shown} may be codes, ids or measurements, and a wrong guess spoils the model."
    )
    call = scan.call_with(factors=likeliest.factors, features=likeliest.features, time=likeliest.time)
    error = AmbiguousColumns(f"{cause} Say which; the likeliest reading is: {call}")
    error.cause, error.factors, error.features = cause, likeliest.factors, likeliest.features
    error.time = likeliest.time
    error.ignore = tuple(name for name in whole if name not in likeliest.used())
    raise error


def _is_few(tally: Tally) -> bool:
    return tally.repeats and len(tally.values) <= MOST_CODES


def _numbers_rows(scan: Scan, name: str, tally: Tally) -> bool:
    return not tally.repeats and (
        kind(scan.type_of(name)) == "whole" or np.ptp(tally.values) < 2 * tally.rows
    )


def _likeliest(scan: Scan, roles: Roles, data: Data, whole: Mapping[str, Tally]) -> Roles:
    steady = steady_columns(data)
    codes: list[str] = []
    unused: list[str] = []
    for name, tally in whole.items():
        last_word = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)[-1].lower()
        names_bags = name in steady and len(tally.values) > data.bags / 2
        if times.is_unix_time(tally.values[0], tally.values[-1]) or _numbers_rows(scan, name, tally):
            unused.append(name)
        elif last_word in _ID_WORDS:
            (codes if _is_few(tally) and not names_bags else unused).append(name)
        elif _is_few(tally) and (last_word in _CODE_WORDS or name in steady or not _looks_measured(tally)):
            codes.append(name)
    clocks = [name for name in roles.features if name.lower() in _TIME_WORDS and name not in steady]
    if "time" in scan.arguments and not roles.time and len(clocks) == 1:
        roles = replace(roles, time=clocks[0])
    elif counting := counter(scan, roles, data):
        roles = replace(roles, time=counting)
    # With no label to name, a column that is constant in each bag may be it.
    unfit = {roles.time, *(steady if scan.call == "archetypoids" else ())}
    return replace(
        roles,
        factors=tuple(
            name for name in scan.columns if name in (*roles.factors, *codes) and name not in unfit
        ),
        features=tuple(name for name in roles.features if name not in (*codes, *unused, roles.time)),
    )


def _looks_measured(tally: Tally) -> bool:
    """A coarse sensor gives a run of neighbouring values. So do codes, but they count from 0 or 1."""
    values, counts = tally.values, tally.counts
    is_run, are_years = np.ptp(values) < 2 * len(values), values[0] >= 1900 and values[-1] <= 2100
    if values[0] not in (0, 1):
        return bool(len(values) > 3 and is_run and not are_years)
    if not is_run:
        return len(values) > FEW_CODES
    # The square root of a count has a standard error of one half, so a ragged histogram climbs much more.
    height = np.sqrt(counts)
    has_one_peak = np.diff(height, prepend=0).clip(0).sum() < height.max() + len(values) / 2
    return bool(len(values) > FEW_CODES and has_one_peak and counts[-1] < counts.max() / 20)
