"""Which column is the time, where none is named, and where each bag ends."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.schema.kinds import holds_dates, is_number
from fpduck.schema.levels import spellings
from fpduck.schema.roles import Roles, Scan

SECONDS_PER_DAY = 86_400
# Seconds from 1990 to 2100. Unix time also comes in thousandths, millionths and billionths of them.
UNIX_SECONDS = (6.3e8, 4.1e9)


def is_calendar(scan: Scan, name: str, low: float, high: float) -> bool:
    """Whether one of `scan.times` is a time, given its least and greatest value."""
    if name == scan.roles.time or not is_number(scan.type_of(name)):
        return True
    return is_unix_time(low, high)


def is_unix_time(low: float, high: float) -> bool:
    return any(
        UNIX_SECONDS[0] * ticks <= low <= high <= UNIX_SECONDS[1] * ticks for ticks in (1, 1e3, 1e6, 1e9)
    )


def with_time(scan: Scan, roles: Roles, calendars: list[str], varying: list[str]) -> Roles:
    """The one calendar that varies within bags is the time. None is a feature: dates are no evidence."""
    time = varying[0] if len(varying) == 1 else None
    return replace(
        roles,
        time=time,
        dated=holds_dates(scan.type_of(time)) if time else None,
        features=tuple(name for name in roles.features if name not in calendars),
        ignored=tuple(name for name in dict.fromkeys([*roles.ignored, *calendars]) if name != time),
    )


def varies_within_bags(data: Data, cell: Array, low: Array, high: Array) -> bool:
    """Given the least and greatest value of some parts of cells, infinite for a part that has none."""
    least, greatest = np.full(data.bags, np.inf), np.full(data.bags, -np.inf)
    np.minimum.at(least, data.bag[cell], low)
    np.maximum.at(greatest, data.bag[cell], high)
    return bool((least < greatest).any())


def as_of_values(texts: pa.Array, dated: bool) -> Array:
    """Seconds if the time is `dated`, or else numbers; NaN for a text that is not of that kind."""

    def parsed(text: str | None) -> float:
        try:
            if not dated:
                return float(text or "")
            instant = datetime.fromisoformat(text or "")
            return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()
        except ValueError:
            return np.nan

    index, spelt = spellings(texts)
    values = np.array(list(map(parsed, spelt)), float)
    return np.where(np.isfinite(values), values, np.nan)[index]
