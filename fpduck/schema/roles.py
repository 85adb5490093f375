"""What a source's columns are for, as far as their names and types tell."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fpduck.cells.data import Vocabulary
from fpduck.core.errors import InputError, LimitError, nearest
from fpduck.core.limits import MAX_COLUMNS, MAX_INFERRED_LEVELS
from fpduck.core.sql import literal
from fpduck.schema.kinds import (
    NUMBERS,
    Columns,
    find,
    find_one,
    holds_dates,
    is_instant,
    is_number,
    kind,
    lookup,
)

MULTIPLICITY = "multiplicity"
AS_OF = "as_of"  # in a key, the moment at which the bag ends
_NAMED_AS_TIME = re.compile(r"(?i)time|date|epoch|unix|stamp|(^|[\W_])(t|ts|dt|utc|at|when)([\W_]|$)")
# Arguments that the Python twins add: a frame's categorical columns, and those that are its index.
CATEGORICAL, INDEX = "categorical", "index"
# Roles that one column may have. ['label', 'number'] is a common key, and an age in cycles a fair input.
_COMPATIBLE = [{"bag", role} for role in ("label", "target", "factors", "time")] + [
    {"time", role} for role in ("features", "ignore")
]


@dataclass(frozen=True)
class Roles:
    bag: tuple[str, ...]  # with none, the source is one bag
    label: str | None = None
    factors: tuple[str, ...] = ()  # in the user's order
    features: tuple[str, ...] = ()
    split_by: str | None = None
    time: str | None = None
    keep: tuple[str, ...] = ()  # constant within a bag
    ignored: tuple[str, ...] = ()
    target: str | None = None  # a number to predict, in place of the label
    dated: bool | None = None  # whether the time is dates or numbers, where its type tells

    @property
    def outcome(self) -> str | None:
        return self.label or self.target

    def used(self) -> list[str]:
        single = [name for name in (self.outcome, self.split_by, self.time) if name is not None]
        return list(dict.fromkeys([*self.bag, *single, *self.factors, *self.features, *self.keep]))

    def without(self, names: Collection[str]) -> "Roles":
        factors = tuple(name for name in self.factors if name not in names)
        return replace(self, factors=factors, ignored=(*self.ignored, *names))


@dataclass(frozen=True)
class Scan:
    """How to read a source."""

    roles: Roles
    columns: Columns
    needs: tuple[str, ...] = ("cells",)  # "cells", "rows", "sequences", or several
    learns: bool = False  # leaves out the rows that have no bag
    inferred: frozenset[str] = frozenset()  # of "factors" and "features"
    max_factors: int = MAX_COLUMNS
    exact_levels: bool = False
    known: Vocabulary | None = None  # a model's codes, to go on from
    arguments: Mapping[str, Any] = field(default_factory=dict)  # the call's, to offer it back corrected
    call: str = "fit"
    trains: bool = False  # a method is fitted on it
    possible_times: tuple[str, ...] = ()  # where none is named: their values tell which, if any, is the time

    def column(self, name: str) -> str:
        """The source's spelling of a role's column, which a model may know in another letter case."""
        return lookup(name, self.columns) or name

    def type_of(self, name: str) -> str:
        return self.columns[self.column(name)]

    @property
    def multiplicity(self) -> str | None:
        return lookup(MULTIPLICITY, self.columns)

    @property
    def categorical(self) -> Collection[str]:
        return self.arguments.get(CATEGORICAL) or ()

    @property
    def features(self) -> tuple[str, ...]:
        """In the order of the values that are read."""
        return self.known.features if self.known else by_name(self.roles.features)

    @property
    def times(self) -> tuple[str, ...]:
        return (self.roles.time,) if self.roles.time else self.possible_times

    @property
    def reads_twice(self) -> bool:
        """Whether the rows are needed again for `Data.series`, though the method does not keep them."""
        return bool(self.times) and self.needs == ("cells",)

    def untimed(self) -> "Scan":
        """For a method that has no use for a time. Numbers that may be Unix time are still looked into."""
        roles = self.roles
        unused = [name for name in self.times if name not in (*roles.bag, *roles.features, *roles.ignored)]
        numbers = tuple(name for name in self.possible_times if name in roles.features)
        return replace(self, roles=replace(roles.without(unused), time=None), possible_times=numbers)

    def call_with(self, **changes: Any) -> str:
        """The call as SQL, with these arguments changed."""
        given = {**self.arguments, **changes, CATEGORICAL: None, INDEX: None}
        positional = [literal(given.pop(name)) for name in ("model", "source") if name in given]
        named = [f"{name} := {literal(value)}" for name, value in given.items() if value is not None]
        verb = "CALL" if self.call in ("fit", "views") else "FROM"
        return f"{verb} fp_{self.call}({', '.join(positional + named)})"

    @property
    def guessed_text(self) -> tuple[str, ...]:
        """Inferred factors that their values may yet rule out."""
        if "factors" not in self.inferred:
            return ()
        return tuple(name for name in self.roles.factors if self.type_of(name) != "BOOLEAN")

    @property
    def sampled_text(self) -> tuple[str, ...]:
        """Those of them that may have so many values that they must be ruled out early in the pass."""
        levels = {name: self.type_of(name).count("'") // 2 for name in self.guessed_text}  # of an ENUM
        return tuple(name for name, count in levels.items() if not 0 < count <= MAX_INFERRED_LEVELS)


class AmbiguousColumns(InputError):
    """Whole numbers may be codes or measurements. The attributes hold the likeliest reading."""

    cause: str
    factors: tuple[str, ...]
    features: tuple[str, ...]
    ignore: tuple[str, ...]
    time: str | None

    def in_python(self) -> "AmbiguousColumns":
        """The same, for a source that SQL has no name for."""
        likeliest = f"factors={list(self.factors)}, features={list(self.features)}"
        likeliest += f", time={self.time!r}" if self.time else ""
        self.args = InputError(f"{self.cause} Say which; for the likeliest reading, add: {likeliest}").args
        return self


def by_name(names: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: (name.casefold(), name)))


def assign(arguments: Mapping[str, Any], columns: Columns) -> Scan:
    """The scan for a call that names its columns. A time is inferred only if the call has that argument."""
    given = {
        name: find(arguments.get(name), columns, name) for name in ("bag", "factors", "features", "ignore")
    }
    label, target, time, split_by, fold = (
        find_one(arguments.get(name), columns, name)
        for name in ("label", "target", "time", "split_by", "fold")
    )
    if label and target:
        raise InputError("label and target are both given. Keep label for a class, or target for a number.")
    single = {
        role: (name,) for role, name in {"label": label, "target": target, "time": time}.items() if name
    }
    _refuse_two_roles({**given, **single}, lookup(MULTIPLICITY, columns))
    taken = {label, target, split_by, fold, time, lookup(MULTIPLICITY, columns)}.union(*given.values())
    free = [name for name in columns if name not in taken and name not in (arguments.get(INDEX) or ())]
    inferred = frozenset(name for name in ("factors", "features") if arguments.get(name) is None)
    kinds = {name: kind(columns[name]) for name in free}
    kinds |= {name: "category" for name in arguments.get(CATEGORICAL) or () if kinds.get(name) in NUMBERS}
    for role, fitting in {"factors": ("text", "category"), "features": NUMBERS}.items():
        if role in inferred:
            given[role] = tuple(name for name in free if kinds[name] in fitting)
    keep = (fold,) if fold else ()
    roles = Roles(
        given["bag"], label, given["factors"], given["features"], split_by, time, keep, target=target
    )
    roles = replace(roles, dated=holds_dates(columns[time]) if time else None)
    used = {*roles.used(), lookup(MULTIPLICITY, columns)}
    roles = replace(roles, ignored=tuple(name for name in columns if name not in used))
    scan = Scan(roles, columns, learns=True, inferred=inferred, arguments=arguments)
    if "time" in arguments and arguments["time"] is None and "features" in inferred:
        named = [name for name in roles.features if _NAMED_AS_TIME.search(name)]
        scan = replace(scan, possible_times=(*(name for name in free if is_instant(columns[name])), *named))
    return checked(scan)


def checked(scan: Scan) -> Scan:
    """The scan, once its columns are found to be there, few enough, and of types that suit their roles."""
    roles = scan.roles
    if len(used := roles.used()) > MAX_COLUMNS:
        raise LimitError(
            f"{len(used):,} columns are in use, and the limit is {MAX_COLUMNS:,}. List fewer in features."
        )
    for name in used:
        if lookup(name, scan.columns) is None:
            others = [column for column in scan.columns if lookup(column, dict.fromkeys(used, "")) is None]
            hint = nearest(name, others) if others else ""
            hint = f" {hint}" if hint.startswith("Did") else ""
            raise InputError(
                f'the source has no column "{name}", which the model needs. Add or rename it.{hint}'
            )
        if kind(scan.type_of(name)) == "nested":
            raise InputError(
                f'"{name}" has the nested type {scan.type_of(name)}. Unnest it, or leave it out.'
            )
    for name in roles.features:
        if kind(scan.type_of(name)) in ("date", "other"):
            raise InputError(f'the feature "{name}" is a {scan.type_of(name)}. Turn it into a number first.')
    for role, column, unfit in ("target", roles.target, ("date", "other")), ("time", roles.time, ("other",)):
        if column and kind(scan.type_of(column)) in unfit:
            raise InputError(
                f'the {role} "{column}" is a {scan.type_of(column)}. Turn it into a number first.'
            )
    if roles.time and {roles.dated, holds_dates(scan.type_of(roles.time))} == {True, False}:
        wanted = "dates or timestamps" if roles.dated else "numbers"
        raise InputError(
            f'the time "{roles.time}" is a {scan.type_of(roles.time)}, but the model was fitted on {wanted}, '
            "so its trends would be in other units. Convert it, as with to_timestamp or epoch."
        )
    if scan.multiplicity and not is_number(scan.columns[scan.multiplicity]):
        raise InputError(
            f'"{scan.multiplicity}" counts copies of a row, so it must be a number. Rename or cast it.'
        )
    if "factors" not in scan.inferred:
        check_factor_count(scan.roles, scan.max_factors)
    return scan


def check_factor_count(roles: Roles, limit: int) -> None:
    if len(roles.factors) > limit:
        raise LimitError(
            f"{len(roles.factors)} factors are in use, and this method's limit is {limit}. List fewer."
        )


def _refuse_two_roles(given: Mapping[str, tuple[str, ...]], multiplicity: str | None) -> None:
    role_of: dict[str | None, str] = {}
    for role, listed in given.items():
        for name in listed:
            if name == multiplicity:
                raise InputError(f'"{name}" counts copies of a row, so it cannot be in {role}. Rename it.')
            if name in role_of and {role, role_of[name]} not in _COMPATIBLE:
                raise InputError(f'"{name}" is in both {role_of[name]} and {role}. Give it one role.')
            role_of[name] = role
