"""What is to be predicted: a label's classes, or a target's numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpduck.core.arrays import Array, to_arrow, to_numpy
from fpduck.core.errors import InputError, LimitError
from fpduck.core.limits import LARGEST_VALUE, MAX_CLASSES
from fpduck.core.sql import literal
from fpduck.schema.levels import Coded, encode
from fpduck.schema.roles import Scan

FEW_CLASSES = 10  # as many may be grades, however few bags there are
FEW_FRACTIONS = 50  # as many may be doses or codes, such as 2.5
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"


def encode_label(scan: Scan, texts: pa.Array, rows: Array, bags: int) -> Coded:
    name, distinct = str(scan.roles.label), texts.unique()
    if scan.trains:
        _refuse_numbers(scan, pc.utf8_trim_whitespace(distinct), bags)
    if len(distinct) > 10 * MAX_CLASSES:
        raise _too_many_classes(name, len(distinct))
    known = scan.known.classes if scan.known else ()
    coded = encode(texts, rows, exact=scan.exact_levels, known=known, trim=scan.type_of(name) == "VARCHAR")
    if len(coded.names) > MAX_CLASSES:
        raise _too_many_classes(name, len(coded.names))
    return coded


def target_values(scan: Scan, texts: pa.Array) -> Array:
    """NaN where the target is NULL, blank or infinite."""
    if scan.type_of(name := str(scan.roles.target)) == "BOOLEAN":
        return to_numpy(texts.cast(pa.bool_()).cast(pa.float64()))
    encoded = pc.utf8_trim_whitespace(texts).dictionary_encode()
    spelt = encoded.dictionary
    is_number = _are_numbers(spelt)
    if odd := [text for text in spelt.filter(to_arrow(~is_number)).to_pylist() if text]:
        raise InputError(
            f'the target "{name}" holds text that is no number, such as {literal(min(odd)[:40])}. '
            "Clean it, or if it holds classes, name it in label."
        )
    values = np.full(len(spelt) + 1, np.nan)  # the last is for NULL
    values[:-1][is_number] = to_numpy(spelt.filter(to_arrow(is_number)).cast(pa.float64()))
    return np.where(np.abs(values) < LARGEST_VALUE, values, np.nan)[to_numpy(encoded.indices, -1)]


def _are_numbers(texts: pa.Array) -> Array:
    return to_numpy(pc.match_substring_regex(texts, _NUMBER))


def _refuse_numbers(scan: Scan, distinct: pa.Array, bags: int) -> None:
    """Measurements show by being mostly different, or by having many values with fractions."""
    if len(distinct) <= FEW_CLASSES or not _are_numbers(distinct).all():
        return
    fractions = to_numpy(pc.match_substring_regex(distinct, r"\.\d*[1-9]")).sum()
    if len(distinct) > bags / 2 or fractions > FEW_FRACTIONS:
        raise InputError(
            f'the label "{scan.roles.label}" holds {len(distinct):,} different numbers for {bags:,} bags, '
            "which are hardly classes. To predict a number, name it in target: "
            + scan.call_with(label=None, target=scan.roles.label, method=None)
        )


def _too_many_classes(label: str, count: int) -> LimitError:
    return LimitError(f'"{label}" has {count:,} classes, and the limit is {MAX_CLASSES:,}. Group its values.')
