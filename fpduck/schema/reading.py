"""A source's keys and collected rows, checked and put together as `Data`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpduck.cells.data import Data, Rows, Vocabulary
from fpduck.cells.hashing import hash_texts
from fpduck.cells.keys import SEPARATOR
from fpduck.cells.moments import Moments
from fpduck.cells.series import SeriesBuilder
from fpduck.cells.survey import Survey
from fpduck.core.arrays import Array, take, to_arrow, to_numpy
from fpduck.core.codes import rank
from fpduck.core.errors import InputError
from fpduck.core.sql import literal
from fpduck.schema import inference, numbers, times
from fpduck.schema.counters import counter_notes
from fpduck.schema.kinds import kind, lookup
from fpduck.schema.levels import Coded, encode, spellings
from fpduck.schema.outcomes import encode_label, target_values
from fpduck.schema.roles import AS_OF, Roles, Scan, by_name, check_factor_count


class Collected(Protocol):
    """Rows or moments, held in slots: one per distinct spelling of the keys."""

    def moments(self, slot: Array, cell: Array, cells: int) -> Moments | None: ...

    def rows(self, slot: Array, cell: Array) -> Rows | None: ...


@dataclass(frozen=True)
class Keys:
    """One entry per slot."""

    texts: Mapping[str, pa.Array]  # by column: bag, label or target, factors, split_by and keep
    slot: Array
    rows: Array


@dataclass(frozen=True)
class Reading:
    data: Data
    roles: Roles  # less the inferred columns that their values ruled out
    notes: tuple[str, ...]
    kept: Mapping[str, pa.Array]  # (b,) each `keep` column as text
    entry: Array  # (b,) one of the bag's entries in the keys
    cell: Array  # for each entry in the keys: its cell, or -1 if it is left out


def key_columns(roles: Roles) -> list[str]:
    single = [name for name in (roles.outcome, roles.split_by) if name is not None]
    return list(dict.fromkeys([*roles.bag, *single, *roles.factors, *roles.keep]))


def describe_bag(roles: Roles, key: str) -> str:
    """For messages: plant 'P-17', year '2024'."""
    parts = ["NULL" if part == "\0" else literal(part) for part in key.split(SEPARATOR)]
    return ", ".join(f"{name} {part}" for name, part in zip(roles.bag, parts))


def assemble(scan: Scan, keys: Keys, collected: Collected, dropped: tuple[str, ...] = ()) -> Reading:
    roles, known = scan.roles.without(dropped), scan.known
    notes = [f'"{scan.multiplicity}" counts copies of each row'] if scan.multiplicity else []
    target = None if roles.target is None else target_values(scan, keys.texts[roles.target])
    entry = _usable(scan, keys, target, notes)
    everything = len(entry) == len(keys.rows)
    texts = {name: column if everything else take(column, entry) for name, column in keys.texts.items()}
    rows = keys.rows[entry]
    bag, key = _bags([_as_key(scan, name, texts[name]) for name in roles.bag], len(entry))
    first = np.empty(len(key), np.int64)
    first[bag] = np.arange(len(bag))

    def constant(name: str, codes: Array, remedy: str) -> None:
        if len(clashes := np.flatnonzero(codes != codes[first][bag])):
            at = clashes[np.argmin(bag[clashes])]
            both = ", ".join(
                sorted(literal(texts[name][int(where)].as_py()) for where in (at, first[bag[at]]))
            )
            what = "labels" if name == roles.label else "values"
            culprit = describe_bag(roles, key[bag[at]].as_py())
            raise InputError(f'{culprit} has two {what} in "{name}" ({both}). {remedy}')

    label, classes = np.full(len(key), -1), known.classes if known else ()
    if roles.label is not None:
        coded = encode_label(scan, texts[roles.label], rows, len(key))
        notes += [_respelling(roles.label, coded)] if coded.respelt else []
        remedy = "A bag has one label: correct the rows, or add a column to bag that tells them apart."
        constant(roles.label, coded.codes, remedy)
        label, classes = coded.codes[first].astype(np.int64), tuple(map(str, coded.names))
    if roles.target is not None and target is not None:
        remedy = "A bag has one target: correct the rows, or add a column to bag that tells them apart."
        constant(roles.target, target[entry], remedy)
        target = target[entry[first]]
    for name in [*roles.keep, *filter(None, [roles.split_by])]:
        constant(name, spellings(texts[name])[0], "It must be constant within a bag.")

    levels = _encode_factors(scan, roles, texts, bag, rows)
    roles = roles.without([name for name in roles.factors if name not in levels])
    check_factor_count(roles, scan.max_factors)
    notes += [_respelling(name, level) for name, level in levels.items() if level.respelt]
    factors = tuple(levels)
    vocabulary = Vocabulary(
        factors,
        scan.features,
        tuple(level.names for level in levels.values()),
        classes,
        tuple(map(factors.index, roles.factors)),
    )
    cell, example = rank([bag, *(level.codes for level in levels.values())], len(bag))
    codes = np.empty((len(example), len(factors)), np.int32)
    for at, level in enumerate(levels.values()):
        codes[:, at] = level.codes[example]
    roles = replace(roles, split_by=roles.split_by or inference.related_by(scan, texts, first))
    group = hash_texts(pc.utf8_lower(key))  # so that a file saved in capitals gives the same folds
    if roles.split_by is not None:  # a bag with no value there is related to no other
        related = _as_key(scan, roles.split_by, take(texts[roles.split_by], first))
        group = np.where(to_numpy(related.is_null()), group, hash_texts(pc.utf8_lower(related)))
    slot = keys.slot[entry]
    moments = collected.moments(slot, cell, len(example))
    data = Data(
        vocabulary, key, label, group, bag[example], codes, moments, collected.rows(slot, cell), target
    )
    inference.refuse_label_aliases(scan, data)
    kept = {name: take(texts[name], first) for name in roles.keep}
    cell_of_entry = np.full(len(keys.rows), -1)
    cell_of_entry[entry] = cell
    return Reading(data, roles, tuple(notes), kept, entry[first], cell_of_entry)


def surveyed(scan: Scan, reading: Reading, survey: Survey) -> Reading:
    """With the notes that the features' values call for, unless they call for a refusal."""
    numbers.refuse_codes(scan, reading.roles, reading.data, survey)
    notes = numbers.sentinel_notes(scan, reading.roles, survey)
    return replace(reading, notes=(*reading.notes, *notes, *counter_notes(scan, reading.roles, reading.data)))


def series_builder(
    scan: Scan, reading: Reading, texts: Mapping[str, pa.Array], has_dates: bool
) -> SeriesBuilder:
    """`has_dates` tells whether a time that is text holds dates."""
    data, roles = reading.data, reading.roles
    dated = has_dates or kind(scan.type_of(str(roles.time))) == "date"
    column = lookup(AS_OF, dict.fromkeys(roles.bag, ""))
    as_of = None if column is None else times.as_of_values(take(texts[column], reading.entry), dated)
    features = 0 if data.moments is None else len(data.vocabulary.features)
    return SeriesBuilder(data, features, as_of, times.SECONDS_PER_DAY if dated else 1)


def _usable(scan: Scan, keys: Keys, target: Array | None, notes: list[str]) -> Array:
    usable, absent = keys.rows > 0, {}
    nulls = [keys.texts[name].is_null() for name in scan.roles.bag if keys.texts[name].null_count]
    if scan.learns and nulls:
        absent["NULL bag"] = np.any([to_numpy(column) for column in nulls], axis=0)
    if scan.roles.label is not None:
        trimmed = pc.utf8_trim_whitespace(keys.texts[scan.roles.label])
        absent["NULL label"] = to_numpy(pc.binary_length(trimmed), 0) == 0
    if target is not None:
        absent["NULL or infinite target"] = np.isnan(target)
    for what, lacking in absent.items():
        if lost := int(keys.rows[usable & lacking].sum()):
            notes.append(f"{lost:,} {'row' if lost == 1 else 'rows'} with a {what} left out")
        usable &= ~lacking
    return np.flatnonzero(usable)


def _as_key(scan: Scan, name: str, texts: pa.Array) -> pa.Array:
    """Folds follow from the keys' text, and must be the same for true and false as for 1 and 0."""
    return (
        texts.cast(pa.bool_()).cast(pa.int8()).cast(texts.type) if scan.type_of(name) == "BOOLEAN" else texts
    )


def _bags(parts: list[pa.Array], length: int) -> tuple[Array, pa.Array]:
    """Each entry's bag, and the bags' keys in sorted order."""
    if not parts:
        return np.zeros(length, np.int64), to_arrow([""] * min(length, 1))
    null, separator = (to_arrow([text]).cast(parts[0].type)[0] for text in ("\0", SEPARATOR))
    parts = [pc.coalesce(part, null) if part.null_count else part for part in parts]
    if len(parts) > 1:
        escaped = [pc.replace_substring_regex(part, "[\x1e\x1f]", "\x1e\\0") for part in parts]
        parts = [pc.binary_join_element_wise(*escaped, separator)]
    encoded = parts[0].dictionary_encode()
    order = to_numpy(pc.sort_indices(encoded.dictionary)).astype(np.int64)
    place = np.empty(len(order), np.int64)
    place[order] = np.arange(len(order))
    return place[to_numpy(encoded.indices)], take(encoded.dictionary, order).cast(pa.large_string())


def _encode_factors(
    scan: Scan, roles: Roles, texts: Mapping[str, pa.Array], bag: Array, rows: Array
) -> dict[str, Coded]:
    known = dict(zip(scan.known.factors, scan.known.levels)) if scan.known else {}
    return {
        name: encode(texts[name], rows, exact=scan.exact_levels, known=known.get(name, ()))
        for name in by_name(roles.factors)
        if name not in scan.guessed_text or not inference.is_no_factor(scan, name, texts[name], rows, bag)
    }


def _respelling(name: str, coded: Coded) -> str:
    assert coded.respelt
    first, second = map(literal, coded.respelt)
    return f'spellings in "{name}" that differ in case or spaces are one level, such as {first} and {second}'
