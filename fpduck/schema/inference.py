"""What the values of inferred columns say against the roles that their types gave them."""

import re
from collections.abc import Collection, Mapping
from threading import Lock

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data
from fpduck.cells.moments import Moments
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.core.errors import InputError, first_few
from fpduck.core.limits import MAX_INFERRED_LEVELS
from fpduck.core.sql import literal
from fpduck.schema.kinds import kind
from fpduck.schema.levels import Coded, spellings
from fpduck.schema.roles import AmbiguousColumns, Roles, Scan

# Enough rows to show too many levels, so that such a column is dropped before it splits every cell.
SAMPLE_ROWS = 2 * MAX_INFERRED_LEVELS
MOST_CODES = 50
NEARLY_ALL = 0.9
FEW_LEVELS = 20
_DIGITS = r"(\d[\d.,'’ \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s?%?"
_MINUS = r"[-−\u2010-\u2014]"
_NUMBER = re.compile(rf"(\+|{_MINUS} ?)?{_DIGITS}|\( ?{_DIGITS}\)|{_DIGITS}{_MINUS}")
# A number with a bound, a currency, a unit or a mark: <0.5, ($3), EUR 5, 2.5 kg, 7 m3/h, 1.2*
_QUANTITY = re.compile(rf"(\W{{0,4}}|[A-Z]{{3}} -?){_DIGITS}(\D{{0,12}}|\D{{1,8}}[23](/\D+)?|± ?[\d.,]+)")
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([ T]\d\d?:\d\d.*)?")
_NO_VALUE = {"", "?", "-", "--", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "missing"}


def is_no_condition(
    scan: Scan, name: str, texts: pa.Array, rows: Array, whole_source: bool, private: bool = False
) -> bool:
    """Whether an inferred factor holds dates, names or too many values. Numbers as text are refused."""
    index, spelt = spellings(texts)
    many = len(spelt) > MAX_INFERRED_LEVELS
    if kind(scan.type_of(name)) != "text" or name in scan.categorical or not (whole_source or many):
        return many or private
    weight = np.bincount(index, rows, len(spelt))
    values = [(text or "").strip() for text in spelt]
    present = np.array([value.casefold() not in _NO_VALUE for value in values], bool)
    enough = max(NEARLY_ALL * weight[present].sum(), 1)
    if weight[[bool(_DATE.fullmatch(value)) for value in values]].sum() >= enough:
        return True
    numbers = np.array([bool(_NUMBER.fullmatch(value)) for value in values], bool)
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


def is_private(level: Coded, bag: Array, rows: Array) -> bool:
    """Whether a factor's levels belong to single bags, as names do, so that no two bags can be compared."""
    present = np.array([name is not None for name in level.names], bool)[level.codes]
    if bag.max(initial=0) == 0 or not present.any():
        return False
    shared = np.bincount(level.codes[rank([level.codes, bag], len(bag))[1]])[level.codes] > 1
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
    """The factors and features that never change within a bag, as a label does not. Needs the moments."""
    assert data.moments is not None
    starts = np.flatnonzero(np.diff(data.bag, prepend=-1))
    low = np.fmin.reduceat(np.hstack([data.codes, data.moments.low]), starts)
    high = np.fmax.reduceat(np.hstack([data.codes, data.moments.high]), starts)
    names = data.vocabulary.factors + data.vocabulary.features
    return {names[at] for at in np.flatnonzero(~(low < high).any(axis=0))}


class WholeNumbers:
    """Follows the inferred features for as long as they could be codes or row numbers."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        watched = range(len(scan.features)) if scan.inferred == {"factors", "features"} else []
        self._values: dict[int, list[Array]] = {at: [] for at in watched}
        self._repeats: set[int] = set()
        self._lock = Lock()

    def see(self, x: Array) -> None:
        with self._lock:
            for at in list(self._values):
                values = x[:, at][np.isfinite(x[:, at])] if not (x[:64, at] % 1 > 0).any() else None
                if values is None or (values != np.rint(values)).any():
                    del self._values[at]
                    continue
                self._values[at].append(distinct := np.unique(values))
                if len(distinct) < len(values):
                    self._repeats.add(at)
                if at in self._repeats and len(self._distinct(at)) > MOST_CODES:
                    del self._values[at]

    def _distinct(self, at: int) -> Array:
        every = np.concatenate([np.zeros(0), *self._values[at]])
        self._values[at] = [distinct := np.unique(every)]
        if len(distinct) < len(every):
            self._repeats.add(at)
        return distinct

    def refuse_codes(self, roles: Roles, data: Data) -> None:
        seen = {}
        for at in self._values:
            if self._scan.features[at] in roles.features and len(distinct := self._distinct(at)):
                seen[self._scan.features[at]] = (len(distinct), np.ptp(distinct), at in self._repeats)
        # With no label to name, one of the codes may be it.
        unfit = steady_columns(data) if seen and self._scan.call == "archetypoids" else ()
        refuse_codes(self._scan, roles, seen, unfit)


def refuse_codes(
    scan: Scan, roles: Roles, seen: Mapping[str, tuple[int, float, bool]], unfit: Collection[str] = ()
) -> None:
    """Given, for each feature that is all whole numbers: how many, their range, and whether any repeats.

    The `unfit` columns are not suggested as factors.
    """
    codes, ids = [], []
    for name, (distinct, span, repeats) in seen.items():
        counted = kind(scan.type_of(name)) == "whole" or span < 2 * distinct
        if distinct >= 2 and not repeats and counted:
            ids.append(name)
        elif repeats and 2 <= distinct <= MOST_CODES:
            codes.append(name)
    if codes or ids:
        raise _ambiguous(scan, roles, codes, ids, unfit)


def _ambiguous(
    scan: Scan, roles: Roles, codes: list[str], ids: list[str], unfit: Collection[str]
) -> AmbiguousColumns:
    factors = [name for name in scan.columns if name in (*roles.factors, *codes) and name not in unfit]
    features = [name for name in roles.features if name not in codes + ids]
    call = scan.call_with(factors=factors, features=features)
    shown = first_few((f'"{name}"' for name in codes + ids), 5)
    cause = (
        f"the whole numbers in {shown} may be codes, ids or measurements, and a wrong guess spoils the model."
    )
    error = AmbiguousColumns(f"{cause} Say which; the likeliest reading is: {call}")
    error.cause, error.factors, error.features, error.ignore = (
        cause,
        tuple(factors),
        tuple(features),
        tuple(name for name in codes + ids if name not in factors),
    )
    return error
