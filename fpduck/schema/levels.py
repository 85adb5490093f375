"""Texts to codes. Spellings that differ only in letter case or outer spaces are one level."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fpduck.cells.keys import plain_spelling, unpadded
from fpduck.core.arrays import Array, to_numpy

Level = str | None


@dataclass(frozen=True)
class Coded:
    codes: Array
    names: tuple[Level, ...]
    respelt: tuple[str, str] | None = None  # two spellings that became one level


def spellings(texts: pa.Array) -> tuple[Array, list[Level]]:
    encoded = texts.dictionary_encode(null_encoding="encode")
    return to_numpy(encoded.indices), encoded.dictionary.to_pylist()


def folded(text: Level, exact: bool = False) -> Level:
    """What makes two spellings one level. Blank text is NULL, as it is in a file."""
    if text is None or exact:
        return text
    return unicodedata.normalize("NFC", text.strip().casefold()) or None


def shown_level(level: Level) -> str:
    """For results, where NULL must differ from the text 'NULL'."""
    return "NULL" if level is None else "'NULL'" if level == "NULL" else level


def sort_key(level: Level, exact: bool = False) -> tuple[int, float, str]:
    """Numbers by value, then texts, then NULL: the same order whatever the column's type."""
    if (text := folded(level, exact)) is None:
        return 2, 0.0, ""
    return (0, float(text), text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else (1, 0.0, text)


def _decimal_copies(levels: Sequence[str], known: Mapping[Level, int]) -> dict[Level, int]:
    """The known codes, if the levels or the known ones are a DECIMAL as text, so that 0.10 is 0.1.

    That takes several levels, each a known number, and equally many decimals wherever one is padded.
    """
    code_of = {plain_spelling(unpadded(level)): code for level, code in known.items() if level}
    padded = levels if any(unpadded(level) != level for level in levels) else filter(None, known)
    if len(levels) < 2 or len({len(level.partition(".")[2]) for level in padded}) > 1:
        return {}
    numbers = {level: plain_spelling(unpadded(level)) for level in levels}
    are_known = code_of.keys() >= set(numbers.values())
    return {level: code_of[number] for level, number in numbers.items()} if are_known else {}


def encode(
    texts: pa.Array, rows: Array, *, exact: bool, known: Sequence[Level] = (), trim: bool = True
) -> Coded:
    """Known levels keep their codes. New ones follow, sorted, each under its commonest spelling."""
    index, spelt = spellings(texts)
    weight = np.bincount(index, rows, len(spelt))
    code_of = {folded(level, exact): code for code, level in enumerate(known)}
    variants: dict[Level, list[int]] = {}
    for at, text in enumerate(spelt):
        variants.setdefault(folded(text, exact), []).append(at)
    names, codes, respelt = list(known), np.empty(len(spelt), np.int32), None
    is_new = variants.keys() - code_of.keys()
    by_value = {plain_spelling(level): code for level, code in code_of.items() if level and is_new}
    if by_value:
        code_of = _decimal_copies(list(filter(None, variants)), code_of) | code_of
    for level in sorted(variants, key=lambda level: sort_key(level, exact)):
        members = sorted(variants[level], key=lambda at: (-weight[at], spelt[at] or ""))
        code = code_of.get(level)
        if code is None and level and by_value:  # training may have had this value in another type
            code = by_value.get(plain_spelling(level))
        if code is None:
            code, name = len(names), spelt[members[0]] or ""
            names.append(None if level is None else name.strip() if trim and not exact else name)
        codes[members] = code
        if len(members) > 1 and level is not None and respelt is None:
            respelt = (spelt[members[0]] or "", spelt[members[1]] or "")
    return Coded(codes[index], tuple(names), respelt)
