"""What the values of inferred columns say against the roles that their types gave them."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fpduck.cells.accumulate import moments_of
from fpduck.cells.data import Data
from fpduck.cells.moments import Moments
from fpduck.core.arrays import Array, take
from fpduck.core.errors import InputError
from fpduck.core.limits import MAX_INFERRED_LEVELS
from fpduck.core.sql import literal
from fpduck.schema.kinds import kind
from fpduck.schema.levels import Level, folded, spellings
from fpduck.schema.roles import Scan, by_name, check_factor_count
from fpduck.schema.spellings import is_date, is_gap, is_number

# Enough rows to show too many levels, so that such a column is dropped before it splits every cell.
SAMPLE_ROWS = 2 * MAX_INFERRED_LEVELS
NEARLY_ALL = 0.9
FEW_LEVELS = 20  # as many texts like 5mg may be doses; more are readings
FEWEST_GROUPS = 5  # one for each fold
_DIGITS = r"(\d[\d.,'’ \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s?%?"
# A number with a bound, a currency, a unit or a mark: <0.5, ($3), EUR 5, 2.5 kg, 7 m3/h, 1.2*
_QUANTITY = re.compile(rf"(\W{{0,4}}|[A-Z]{{3}} -?){_DIGITS}(\D{{0,12}}|\D{{1,8}}[23](/\D+)?|± ?[\d.,]+)")
_PERIOD = re.compile(
    r"(?i)(^|[\W_])(as_of|year|quarter|month|week|day|date|hour|time|period|window)s?([\W_]|$)"
)


def ruled_out(scan: Scan, sample: Mapping[str, pa.Array]) -> tuple[str, ...]:
    """The inferred factors that their first values show to be none."""

    def judged(firmly: bool) -> tuple[str, ...]:
        return tuple(
            name
            for name, texts in sample.items()
            if is_no_factor(scan, name, texts, np.ones(len(texts)), None, firmly)
        )

    found = judged(firmly=False)
    if len(scan.roles.factors) - len(found) > scan.max_factors:  # not worth a pass, only to be refused
        check_factor_count(scan.roles.without(judged(firmly=True)), scan.max_factors)
    return found


def is_no_factor(
    scan: Scan, name: str, texts: pa.Array, rows: Array, bag: Array | None, firmly: bool = True
) -> bool:
    """Whether an inferred factor holds dates, names or too many values. Numbers as text are refused.

    Unless `firmly`, the texts are a sample, and only too many values count.
    """
    index, spelt = spellings(texts)
    many = len(spelt) > MAX_INFERRED_LEVELS
    private = not many and bag is not None and _is_private(scan, index, spelt, bag, rows)
    if kind(scan.type_of(name)) != "text" or name in scan.categorical or not (firmly or many):
        return many or private
    weight = np.bincount(index, rows, len(spelt))
    values = [(text or "").strip() for text in spelt]
    present = np.array([not is_gap(value) for value in values], bool)
    enough = max(NEARLY_ALL * weight[present].sum(), 1)
    # A few times of day, such as 06:00 and 14:00, may name shifts.
    dates = [is_date(value) and (len(spelt) > FEW_LEVELS or ":" not in value[:3]) for value in values]
    if weight[dates].sum() >= enough:
        return True
    numbers = np.array(list(map(is_number, values)), bool)
    is_serial = (many or private) and not any(re.search(r"\d[.,]\d", value) for value in values)  # '#1042A'
    if weight[numbers].sum() >= enough or (
        not is_serial and _are_quantities(values, present, weight, enough)
    ):
        odd = sorted(value for value in values if value and not re.fullmatch(r"-?\d+(\.\d+)?", value))
        shown = literal((odd or sorted(filter(None, values)))[0])
        raise InputError(
            f'"{name}" is text, but nearly all numbers (one value is {shown}). If it is a measurement, '
            "clean it and cast it to DOUBLE; if a code, list it in factors; or else list it in ignore."
        )
    return many or private


def _are_quantities(values: list[str], present: Array, weight: Array, enough: float) -> bool:
    """Whether they are readings, whatever is written around or among them. A few, as 5mg and 9mg, are not."""
    fits = np.array([len(value) < 50 and bool(_QUANTITY.fullmatch(value)) for value in values], bool)
    if fits.sum() > FEW_LEVELS:
        return bool(fits.sum() >= 0.8 * present.sum())
    decimals = sum(bool(re.fullmatch(r"-?\d+[.,]\d+", value)) for value in values)
    return decimals > 2 and bool(weight[fits].sum() >= enough)


def _is_private(scan: Scan, index: Array, spelt: list[Level], bag: Array, rows: Array) -> bool:
    """Whether a factor's levels belong to single bags, as names do, so that no two bags can be compared."""
    codes: dict[Level, int] = {None: 0}
    level = np.array([codes.setdefault(folded(text, scan.exact_levels), len(codes)) for text in spelt], int)[
        index
    ]
    present = level > 0
    if bag.max(initial=0) == 0 or not present.any():
        return False
    owner = np.empty(level.max() + 1, bag.dtype)
    owner[level] = bag
    shared = np.bincount(level, owner[level] != bag)[level] > 0
    return bool(rows[present & shared].sum() < (1 - NEARLY_ALL) * rows[present].sum())


def refuse_label_aliases(scan: Scan, data: Data) -> None:
    """Refuses an inferred column whose values and the classes stand for each other."""
    words = data.vocabulary
    if data.target is not None and data.moments is not None and "features" in scan.inferred:
        _refuse_target_aliases(scan, data.target[data.bag], data.moments, words.features)
    label = data.label[data.bag]
    if len(words.classes) < 2 or data.bags == len(words.classes):
        return
    suspects = dict(zip(words.factors, data.codes.T)) if "factors" in scan.inferred else {}
    if "features" in scan.inferred:
        if data.moments is not None:
            steady = ~(data.moments.low < data.moments.high).any(axis=0)
            values, value_label = data.moments.low, label
        else:
            assert data.rows is not None
            steady, values, value_label = (
                np.ones(len(words.features), bool),
                data.rows.x,
                label[data.rows.cell],
            )
        for at in np.flatnonzero(steady):
            if _stand_for_each_other(values[:, at], value_label, len(words.classes)):
                _refuse_alias(words.features[at], scan)
    for name, codes in suspects.items():
        if _stand_for_each_other(codes, label, len(words.classes)):
            _refuse_alias(name, scan)


def _refuse_target_aliases(scan: Scan, target: Array, cells: Moments, features: tuple[str, ...]) -> None:
    """Refuses a feature that is the target, perhaps in other units."""
    for at in np.flatnonzero((cells.low == cells.high).all(axis=0)):
        values = cells.low[:, at]
        varied = len(np.unique(target)) > 2 and np.ptp(values) > 0  # any two points lie on a line
        if varied and abs(np.corrcoef(values, target)[0, 1]) > 1 - 1e-12:
            _refuse_alias(features[at], scan)


def _stand_for_each_other(values: Array, label: Array, classes: int) -> bool:
    value_of = np.full(classes, np.nan)
    for part in (slice(1000), slice(None)):  # most columns are cleared by their first values
        known = ~np.isnan(values[part])
        value_of[label[part][known]] = values[part][known]
        if (value_of[label[part][known]] != values[part][known]).any():
            return False
    return len(np.unique(value_of[~np.isnan(value_of)])) == classes


def _refuse_alias(name: str, scan: Scan) -> None:
    what = 'target "{}" in disguise' if scan.roles.target else 'label "{}" under other names'
    raise InputError(
        f'"{name}" is the {what.format(scan.roles.outcome)}, so a model would learn nothing else. '
        f"Leave it out with ignore := {literal([name])}."
    )


def steady_columns(data: Data) -> set[str]:
    """The factors and features that never change within a bag, as a label does not."""
    cells = data.moments
    if cells is None:
        assert data.rows is not None
        cells = moments_of(data.rows.cell, data.rows.x, None, len(data.bag))
    starts = np.flatnonzero(np.diff(data.bag, prepend=-1))
    low = np.fmin.reduceat(np.hstack([data.codes, cells.low]), starts)
    high = np.fmax.reduceat(np.hstack([data.codes, cells.high]), starts)
    names = data.vocabulary.factors + data.vocabulary.features
    return {names[at] for at in np.flatnonzero(~(low < high).any(axis=0))}


def related_by(scan: Scan, texts: Mapping[str, pa.Array], first: Array) -> str | None:
    """The column of a key such as (engine, month) whose bags are related. `first`: an entry per bag."""
    roles, counts = scan.roles, {}
    if len(roles.bag) < 2 or scan.arguments.get("split_by", ()) is not None or roles.keep:
        return None
    for name in by_name(roles.bag):
        if name in (roles.outcome, roles.time, *roles.factors) or _PERIOD.search(name):
            continue
        values = take(texts[name], first).unique().drop_null()
        is_dated = kind(scan.type_of(name)) == "date" or any(map(is_date, values[:1].to_pylist()))
        if not is_dated and FEWEST_GROUPS <= len(values) < len(first):
            counts[name] = len(values)
    return max(counts, key=counts.__getitem__, default=None)
