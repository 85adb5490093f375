"""Bags' keys as text, and when two texts stand for one value."""

import os
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpduck.core.arrays import Array, take, to_arrow, to_numpy

SEPARATOR = "\x1f"  # between the columns of a key

_WHOLE = r"(-?\d+)\.0+"
_WIDENED = r"-?[\d.]{13,}(?:e[-+]\d+)?"  # more digits than a FLOAT has
_CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d)(\.\d+)?)?"
_MOMENT = rf"(\d{{4}})[-/](\d\d?)[-/](\d\d?)(?:[ t]{_CLOCK}(z| utc|[-+]\d\d(?::?\d\d)?)?)?"
# An interval as DuckDB or pandas writes it, or a time of day.
_PERIODS = r"(-?\d+) (year|month|day)s? ?"
_DURATION = rf"(?:{_PERIODS})+(?:[-+]?{_CLOCK})?|-?{_CLOCK}"
_DAYS = {"year": 360, "month": 30, "day": 1}  # as DuckDB compares intervals
# Any moment but a date such as 2024-01-31, which is in its plain spelling already.
_ODD_MOMENT = r"\d{4}(-\d\d?-\d\d?[ t].+|-\d-\d\d?|-\d\d-\d|[-/\d]*/.+)"
_RESPELLABLE = f"true|false|{_WHOLE}|{_WIDENED}|{_ODD_MOMENT}|{_DURATION}"
_PADDED_DECIMAL = r"(-?\d+\.\d*[1-9])0+"


def plain_spelling(text: str) -> str:
    """One text for a value, whatever type or time zone it was written in."""
    lower = text.lower()
    if lower in ("false", "true"):
        return "1" if lower == "true" else "0"
    if whole := re.fullmatch(_WHOLE, lower):
        return whole[1]
    try:
        if "." in lower and re.fullmatch(_WIDENED, lower) and abs(number := float(lower)) < 1e38:
            return repr(float(str(np.float32(number)))) if float(np.float32(number)) == number else text
        if parts := re.fullmatch(_MOMENT, lower):
            moment = datetime(int(parts[1]), int(parts[2]), int(parts[3]))
            moment += timedelta(seconds=_seconds(*parts.groups()[3:6]))
            zone = (parts[8] or "z").replace(" utc", "z").upper()
            utc = datetime.fromisoformat(f"{moment}{zone}").astimezone(UTC).replace(tzinfo=None)
            return f"{utc}{(parts[7] or '').rstrip('0').rstrip('.')}".removesuffix(" 00:00:00")
        if re.fullmatch(_DURATION, lower):
            total = Decimal(86_400 * sum(int(n) * _DAYS[unit] for n, unit in re.findall(_PERIODS, lower)))
            for sign, *clock, fraction in re.findall(f"(-?){_CLOCK}", lower):
                total += Decimal(f"{sign}{_seconds(*clock)}{fraction}")
            return f"PT{total.normalize():f}S"
    except (ValueError, OverflowError):  # it only looked like one
        pass
    return text


def _seconds(*clock: str | None) -> int:
    return sum(int(part or 0) * size for part, size in zip(clock, (3600, 60, 1)))


def unpadded(text: str) -> str:
    """A decimal without the zeros that a DECIMAL ends in. As text, 1.10 may be another thing than 1.1."""
    return padded[1] if (padded := re.fullmatch(_PADDED_DECIMAL, text)) else text


def loose_spelling(text: str) -> str:
    """One text for a value and for its copy in a file. Values that truly differ may share it too."""
    plain = plain_spelling(unicodedata.normalize("NFC", text.strip()))
    return f"{Decimal(plain):f}" if re.fullmatch(r"-?\d(\.\d+)?e-\d\d", plain) else unpadded(plain)


def positions(keys: pa.Array, among: pa.Array) -> Array:
    """Each key's place among the others, or -1. Where none is spelt alike, one of the same value counts."""
    place = to_numpy(pc.index_in(keys, among), -1).astype(np.int64)
    if len(lost := np.flatnonzero(place < 0)):
        place[lost] = _positions_as(plain_spelling, _RESPELLABLE, take(keys, lost), among)
    return place


def lookalikes(keys: pa.Array, among: pa.Array) -> Array:
    """Each key's place among the others by `loose_spelling`, or -1."""
    odd = rf"{_RESPELLABLE}|{_PADDED_DECIMAL}|[-\d.]+e-\d\d|\s.*|.*\s|.*[^\x00-\x7f].*"
    return _positions_as(loose_spelling, odd, keys, among)


def same_files(keys: pa.Array, among: pa.Array, column: int) -> Array:
    """Each key's place among the others, or -1, where that `column` of the key is a path."""

    def absolute(key: str) -> str:
        parts = key.split(SEPARATOR)
        return SEPARATOR.join([*parts[:column], os.path.abspath(parts[column]), *parts[column + 1 :]])

    return positions(*(to_arrow(list(map(absolute, side.to_pylist()))) for side in (keys, among)))


def _positions_as(spelling: Callable[[str], str], pattern: str, keys: pa.Array, among: pa.Array) -> Array:
    """`pattern` matches every text that `spelling` changes, so that Python sees few."""

    def respelt(keys: pa.Array) -> pa.Array:
        found = pc.match_substring_regex(keys, f"(?is)(^|{SEPARATOR})({pattern})({SEPARATOR}|$)")
        if not (odd := to_numpy(found, False)).any():
            return keys
        parts = [key.split(SEPARATOR) for key in keys.filter(to_arrow(odd)).to_pylist()]
        plain = {text: spelling(text) for text in {text for key in parts for text in key}}
        texts = to_arrow([SEPARATOR.join(map(plain.__getitem__, key)) for key in parts])
        return pc.replace_with_mask(keys, to_arrow(odd), texts.cast(keys.type))

    return to_numpy(pc.index_in(respelt(keys), respelt(among)), -1).astype(np.int64)
