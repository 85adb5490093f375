"""fp_drift."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.validate import moments_as
from fpduck.cells.data import Data, Vocabulary
from fpduck.cells.keys import SEPARATOR
from fpduck.core.arrays import Array, take, to_arrow, to_numpy
from fpduck.core.codes import rank
from fpduck.core.errors import InputError, ModelError
from fpduck.core.progress import track
from fpduck.queries.answer import without_clashes
from fpduck.schema.kinds import find, find_one, is_instant, is_number, lookup
from fpduck.schema.levels import encode, shown_level
from fpduck.schema.reading import Reading
from fpduck.schema.roles import Scan, checked
from fpduck.stats.drift import Drift, drifts
from fpduck.stats.missing import missing
from fpduck.store.stored import Stored


def drift(request: Request) -> Plan:
    stored, columns = request.model(), request.columns
    if not stored.method.keeps_data:
        raise stored.cannot("drift")
    if not stored.roles.features:
        raise ModelError(f"the model '{stored.name}' has no features that could drift. Fit one with some.")
    per = find(request.value("per"), columns, "per")
    label = lookup(stored.roles.label or "", columns)  # read as a kept column, so that it may be NULL
    # A column of `per` that varies within a bag cuts it into pieces.
    added = tuple(name for name in per if name not in [lookup(key, columns) for key in stored.roles.bag])
    roles = replace(
        stored.roles,
        label=None,
        target=None,
        bag=(*stored.roles.bag, *added),
        time=_time(request, stored),
        keep=tuple(dict.fromkeys([*per, *filter(None, [label])])),
    )
    scan = checked(Scan(roles, columns, exact_levels=stored.options["exact_levels"], known=stored.vocabulary))
    own = {
        "feature": "VARCHAR",
        "bags": "BIGINT",
        **dict.fromkeys(["shift", "spread_ratio", "p_value"], "DOUBLE"),
    }
    if roles.time:
        time_type = scan.type_of(roles.time)
        own |= {"since": time_type if is_instant(time_type) else "DOUBLE", "shift_since": "DOUBLE"}
    own |= dict.fromkeys(["missing_share", "training_missing_share"], "DOUBLE")
    own["levels"] = "VARCHAR"
    names = [lookup(name, columns) for name in stored.vocabulary.factors]
    factors = {name: names.index(name) for name in per if name in names}
    # An ENUM may lack a level that has stopped arriving.
    types = {
        name: "VARCHAR" if name in factors and columns[name].startswith("ENUM") else columns[name]
        for name in per
    }
    shown = dict(zip(per, without_clashes(per, list(own))))

    def run(reading: Reading) -> Result:
        if (new := reading.data).bags == 0:
            return {}
        old, features = stored.training(), stored.vocabulary.features
        part, example = _ranked([reading.kept[name] for name in per], new.bags)
        known = _classes(stored, reading.kept[label]) if label else np.full(new.bags, -1)
        tests = drifts(old, new, _units(stored, old, new, len(added)), known, part)
        found = [next(tests) for _ in track(features, "testing", "feature")]

        slices, of_slice = _ranked([reading.kept[name] for name in per if name not in factors], new.bags)
        whole = _numbered(_own_keys(new, len(added)))
        gaps = missing(old, new, list(factors.values()), part, slices, whole)
        lost = {name: take(reading.kept[name], of_slice[gaps.lost_slice]) for name in per}
        for (name, at), codes in zip(factors.items(), gaps.lost_codes.T):
            lost[name] = pa.array([old.vocabulary.levels[at][code] for code in codes], pa.large_string())
        keys = {name: _joined(take(reading.kept[name], example), lost[name]) for name in per}

        figures = {"missing_share": gaps.share, "training_missing_share": gaps.training_share}
        for name in {*own, "factor", "code"} & {*Drift._fields}:
            blank = {"bags": 0, "factor": -1, "code": -1}.get(name, np.nan)
            untested = np.full((len(gaps.lost_slice), len(features)), blank)
            figures[name] = np.vstack([np.column_stack([getattr(one, name) for one in found]), untested])
        lines = np.argsort(_ranked(list(keys.values()), len(gaps.share))[0], kind="stable")
        order = np.array([features.index(name) for name in stored.roles.features])
        result = {name: values[np.ix_(lines, order)].ravel() for name, values in figures.items()}
        result["levels"] = level_names(new.vocabulary, result.pop("factor"), result.pop("code"))
        if roles.time:
            is_null = np.isnan(result["since"])
            since = moments_as(np.nan_to_num(result["since"]), own["since"])
            result["since"] = take(since, np.where(is_null, -1, np.arange(len(is_null))))
        keys = {shown[name]: take(keys[name], np.repeat(lines, len(order))) for name in per}
        return {**keys, "feature": take(features, np.tile(order, len(lines))), **result}

    return Plan({**{shown[name]: types[name] for name in per}, **own}, run, scan)


def level_names(words: Vocabulary, factor: Array, code: Array) -> list[str | None]:
    return [
        None if at < 0 else f"{words.factors[at]}={shown_level(words.levels[at][level])}"
        for at, level in zip(factor.tolist(), code.tolist())
    ]


def _time(request: Request, stored: Stored) -> str | None:
    """The one given, or else the model's if the source has it. Text would leave the type of `since` open."""
    given = find_one(request.value("time"), request.columns, "time")
    time = given or lookup(stored.roles.time or "", request.columns)
    if time and not (is_instant(request.columns[time]) or is_number(request.columns[time])):
        if given:
            raise InputError(
                f'the time "{time}" is a {request.columns[time]}. Cast it to a date or a number.'
            )
        return None
    return time


def _classes(stored: Stored, labels: pa.Array) -> Array:
    """(b,) -1 for NULL, or for a class that training did not have."""
    classes = stored.vocabulary.classes
    codes = encode(labels, np.ones(len(labels)), exact=stored.options["exact_levels"], known=classes).codes
    return np.where(codes < len(classes), codes, -1)


def _units(stored: Stored, old: Data, new: Data, added: int) -> Array:
    """For the training bags and then the new: related bags share a number, as do the pieces of one bag."""
    if stored.roles.split_by:
        return np.unique(np.append(old.cv_group, new.cv_group), return_inverse=True)[1]
    keys = _joined(old.key, _own_keys(new, added))
    # With too few units for `split_by` to be inferred, they are the part of the key that comes again.
    parts, columns = pc.split_pattern(keys, SEPARATOR), len(stored.roles.bag)
    codes = [_numbered(pc.list_element(parts, at)) for at in range(columns)] if columns > 1 else []
    again = [own for own in codes if own.max() > 0 and np.isin(own[old.bags :], own[: old.bags]).mean() > 0.5]
    return min(again, key=np.max) if again else _numbered(keys)


def _own_keys(new: Data, added: int) -> pa.Array:
    """Without the columns that `per` has added."""
    pattern = f"({SEPARATOR}[^{SEPARATOR}]*){{{added}}}$"
    return pc.replace_substring_regex(new.key, pattern, "") if added else new.key


def _ranked(columns: list[pa.Array], length: int) -> tuple[Array, Array]:
    return rank([encode(texts, np.ones(length), exact=True).codes for texts in columns], length)


def _joined(*texts: pa.Array) -> pa.Array:
    return pa.concat_arrays([to_arrow(part).cast(pa.large_string()) for part in texts])


def _numbered(texts: pa.Array) -> Array:
    return to_numpy(texts.dictionary_encode().indices).astype(np.int64)
