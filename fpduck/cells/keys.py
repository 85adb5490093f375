"""Bags' keys as text, and when two texts stand for one value."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpduck.core.arrays import Array, take, to_arrow, to_numpy

SEPARATOR = "\x1f"  # between the columns of a key

_WHOLE = r"(-?\d+)\.0+"
_WIDENED = r"-?[\d.]{13,}(?:e[-+]\d+)?"  # more digits than a FLOAT has
_MOMENT = r"(\d{4}-\d\d-\d\d[ t]\d\d:\d\d:\d\d)(\.\d+)?(z|[-+]\d\d(?::?\d\d)?)?"
_RESPELLABLE = f"(?i)(^|{SEPARATOR})(true|false|{_WHOLE}|{_WIDENED}|{_MOMENT})({SEPARATOR}|$)"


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
            moment = datetime.fromisoformat((parts[1] + (parts[3] or "z")).upper()).astimezone(UTC)
            return f"{moment.replace(tzinfo=None)}{(parts[2] or '').rstrip('0').rstrip('.')}".removesuffix(
                " 00:00:00"
            )
    except (ValueError, OverflowError):  # it only looked like one
        pass
    return text


def positions(keys: pa.Array, among: pa.Array) -> Array:
    """Each key's place among the others, or -1. Where none is spelt alike, one of the same value counts."""
    place = to_numpy(pc.index_in(keys, among), -1).astype(np.int64)
    if len(lost := np.flatnonzero(place < 0)):
        place[lost] = to_numpy(pc.index_in(_plain(take(keys, lost)), _plain(among)), -1)
    return place


def _plain(keys: pa.Array) -> pa.Array:
    if not (odd := to_numpy(pc.match_substring_regex(keys, _RESPELLABLE), False)).any():
        return keys
    parts = [key.split(SEPARATOR) for key in keys.filter(to_arrow(odd)).to_pylist()]
    plain = {text: plain_spelling(text) for text in {text for key in parts for text in key}}
    texts = to_arrow([SEPARATOR.join(map(plain.__getitem__, key)) for key in parts])
    return pc.replace_with_mask(keys, to_arrow(odd), texts.cast(keys.type))
