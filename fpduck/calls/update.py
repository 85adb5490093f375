"""fp_update: a new version from the stored cells and the new rows."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpduck.calls.fit import fitted
from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.scoring import UNUSUAL, scoring_scan, verdicts
from fpduck.calls.training import Choice, left_out
from fpduck.cells.combine import digests, renumbered, respelt, same_rows, unite
from fpduck.cells.data import Data
from fpduck.cells.keys import lookalikes, plain_spelling, positions, same_files
from fpduck.core.arrays import Array, table, take, to_numpy
from fpduck.core.codes import rank
from fpduck.core.errors import InputError, first_few, nearest
from fpduck.core.sql import literal
from fpduck.methods.protocol import Tables, Updater
from fpduck.queries.scan import as_text
from fpduck.schema.kinds import is_number
from fpduck.schema.levels import Level, sort_key
from fpduck.schema.reading import Reading, describe_bag
from fpduck.schema.roles import checked
from fpduck.store.data_tables import bags_of, describing_tables
from fpduck.store.record import SUMMARY, Record, as_columns, waiting
from fpduck.store.stored import Stored, sealed

COLUMNS = {**SUMMARY, "added": "BIGINT", "replaced": "BIGINT", "skipped": "BIGINT"}
CHOICES = ("replace", "add")


@dataclass(frozen=True)
class Overlap:
    """How the incoming bags stand to the stored ones. One entry per incoming bag."""

    place: Array  # among the stored bags, or -1
    same: Array
    relabelled: Array

    @property
    def changed(self) -> Array:
        return (self.place >= 0) & ~self.same


def update(request: Request) -> Plan:
    promote, named = request.flag("promote"), request.whole("version", low=1)
    stored, start_notes = (request.model(), []) if named else _starting_point(request, promote)
    stored.require("update", "update")
    request.store.require_writable()
    existing = request.arguments.get("existing") and request.text("existing").lower()
    if existing is not None and existing not in CHOICES:
        raise InputError(f"existing cannot be '{existing}'. {nearest(existing, CHOICES)}")
    scan = checked(replace(scoring_scan(request, stored), roles=stored.roles, learns=True))

    def run(reading: Reading) -> Result:
        if reading.data.bags == 0 and (lost := left_out(reading)):
            raise InputError(
                f"the source has no rows to add{lost}. Fill in its bag, and its label or target."
            )
        old = stored.training() if stored.method.keeps_data else None
        new, key_notes = _with_stored_keys(stored, old, reading.data)
        overlap = _overlap(stored, old, new)
        _refuse_changes(stored, old, new, overlap, existing)
        replaced = int(overlap.changed.sum()) if existing == "replace" else 0
        counts = {"added": int((~overlap.same).sum()) - replaced, "replaced": replaced}
        counts["skipped"] = int(overlap.same.sum())
        if overlap.same.all():
            return as_columns([{**stored.record, "notes": "; ".join(reading.notes), **counts}], COLUMNS)
        source_type = scan.type_of(stored.roles.label) if stored.roles.label else stored.label_type
        label_type = _label_type(request, new.vocabulary.classes, stored.label_type, source_type)
        label_notes = _label_notes(stored, new.vocabulary.classes, source_type, label_type)
        new, place = new.take(~overlap.same), overlap.place[~overlap.same]
        notes = (
            *start_notes,
            *reading.notes,
            *key_notes,
            *label_notes,
            *_outlier_notes(stored, new, promote),
        )
        reading = replace(reading, data=new, notes=notes)
        if old is None:
            record, tables = _updated_counts(stored, reading, place, label_type)
        else:
            if replaced:
                old = old.take(~np.isin(np.arange(old.bags), overlap.place[overlap.changed]))
            data = _as_if_read_at_once(unite(old, new), stored.options["exact_levels"])
            del old  # a large model's cells are held once
            choice = Choice(stored.record["method"], stored.method, stored.options)
            record, tables = fitted(stored.name, choice, replace(reading, data=data), label_type)
        saved = request.store.save(record, tables, after=None if named else stored, promote=promote)
        return as_columns([{**saved, **counts}], COLUMNS)

    return Plan(COLUMNS, run, scan)


def _starting_point(request: Request, promote: bool) -> tuple[Stored, list[str]]:
    """Waiting updates build on each other. One that goes live must not take unjudged bags with it."""
    if (record := waiting(request.store.records(request.text("model")))) is None:
        return request.model(), []
    version = record["model_version"]
    if promote:
        return request.model(), [
            f"built on the current version, without what waiting version {version} learnt"
        ]
    return request.model_version(version), [
        f"built on waiting version {version} (give version to start from another)"
    ]


def _with_stored_keys(stored: Stored, old: Data | None, new: Data) -> tuple[Data, list[str]]:
    """Keys that only look like stored ones, as 0.10 and 0.1 do, are those if some have the same rows too."""
    keys = bags_of(stored.tables)[0] if old is None else old.key

    def renamed(data: Data, place: Array) -> Data:
        key = pc.coalesce(take(keys, place), data.key)
        return unite(data.take(np.zeros(data.bags, bool)), replace(data, key=key))

    new = respelt(new, keys)
    if "filename" in (columns := [name.lower() for name in stored.roles.bag]):
        place = same_files(new.key, keys, columns.index("filename"))
        new = renamed(new, np.where(positions(new.key, keys) < 0, place, -1))
    held, place = positions(new.key, keys), lookalikes(new.key, keys)
    place[(held >= 0) | np.isin(place, held)] = -1  # a source that has both tells them apart
    if not (alike := place >= 0).any():
        return new, []
    if _overlap(stored, old, renamed(new.take(alike), place[alike])).same.any():
        return renamed(new, place), []
    at = int(np.argmax(alike))
    one, other = (describe_bag(stored.roles, key.as_py()) for key in (new.key[at], keys[int(place[at])]))
    return new, [f"{one} is added as a new bag, beside {other}: if they are one, spell them alike"]


def _overlap(stored: Stored, old: Data | None, new: Data) -> Overlap:
    keys, labels, _ = (old.key, old.label, None) if old is not None else bags_of(stored.tables)
    place = positions(new.key, keys)
    held = place >= 0
    same = held & (labels[place] == new.label)
    if old is not None and old.target is not None:
        same &= old.target[place] == new.target
    relabelled = held & ~same
    if same.any() and old is not None:
        same[same] = same_rows(old.take(np.isin(np.arange(old.bags), place[same])), new.take(same))
    elif same.any():
        same &= to_numpy(stored.tables["data_bags"]["digest"])[place] == digests(new)
    return Overlap(place, same, relabelled)


def _refuse_changes(
    stored: Stored, old: Data | None, new: Data, overlap: Overlap, existing: str | None
) -> None:
    def refuse(bags: Array, cause: str) -> None:
        if bags.any():
            first = describe_bag(stored.roles, new.key[int(np.argmax(bags))].as_py())
            more = f" (and {bags.sum() - 1:,} more)" * bool(bags.sum() > 1)
            raise InputError(f"{first}{more} is already in the model '{stored.name}' {cause}")

    if existing == "add":
        what = "target" if stored.roles.target else "label"
        refuse(overlap.relabelled, f"with another {what}. A bag has one {what}: use existing := 'replace'.")
    elif existing is None and new.series is not None and new.series.has_as_of:
        # 'add' would double the rows that have not changed.
        refuse(
            overlap.changed,
            "with other rows. Its readings or events have changed, or have no time zone and were read "
            "in another. Use existing := 'replace', or SET TimeZone as for the fit.",
        )
    elif existing is None:
        refuse(overlap.changed, "with other rows. Use existing := 'replace', or 'add' to keep both.")
    elif old is None:
        refuse(overlap.changed, "with other rows, which its method cannot take back. Fit the model again.")


def _outlier_notes(stored: Stored, new: Data, promote: bool) -> list[str]:
    """Once it has learnt from bags in the wrong units, a model takes them for normal."""
    if "robust" not in stored.method.can or stored.roles.outcome is None:
        return []
    given = verdicts(stored, new)
    far = (given.status == UNUSUAL) & (given.prediction < 0) & (new.label < len(stored.vocabulary.classes))
    if not far.any():
        return []
    first = describe_bag(stored.roles, new.key[int(np.argmax(far))].as_py())
    back = f"fp_restore({literal(stored.name)}, {stored.version})"
    remedy = f"go back with {back}" if promote else f"update again with version := {stored.version}"
    return [
        f"{far.sum():,} of the new bags, such as {first}, lie far from all earlier ones: if a unit has "
        f"changed, {remedy}"
    ]


def _as_if_read_at_once(data: Data, exact: bool) -> Data:
    def in_order(names: tuple[Level, ...], codes: Array) -> list[int]:
        return sorted(np.unique(codes[codes >= 0]).tolist(), key=lambda code: sort_key(names[code], exact))

    words = data.vocabulary
    return renumbered(
        data, list(map(in_order, words.levels, data.codes.T)), in_order(words.classes, data.label)
    )


def _label_type(request: Request, classes: tuple[str, ...], *candidates: str) -> str:
    """The first type that holds every class: a new one may not fit the old ENUM or integer."""
    with request.cursor() as cursor:
        for sql_type in candidates:
            cast = as_text(f"try_cast(class AS {sql_type})", sql_type)
            back = cursor.execute(f"SELECT class, {cast} FROM unnest({literal(classes)}::VARCHAR[]) t(class)")
            if all(text and plain_spelling(text) == plain_spelling(name) for name, text in back.fetchall()):
                return sql_type
    return "VARCHAR"


def _label_notes(stored: Stored, classes: tuple[str, ...], source_type: str, label_type: str) -> list[str]:
    if not (fresh := classes[len(stored.vocabulary.classes) :]):
        return []
    shown = first_few(map(literal, fresh), 5)
    notes = [f"{len(fresh):,} new {'class' if len(fresh) == 1 else 'classes'}: {shown}"]
    was, now, given = (name.split("(")[0] for name in (stored.label_type, label_type, source_type))
    if was != now:
        notes.append(f"the label's type changed from {was} to {now}, in every result too")
    elif is_number(source_type) != is_number(label_type):
        notes.append(f"the label's type is {given} in the source and {now} in the model")
    return notes


def _updated_counts(stored: Stored, reading: Reading, place: Array, label_type: str) -> tuple[Record, Tables]:
    """For a method that keeps counts in place of its data. `place` is as in `Overlap`."""
    assert isinstance(stored.method, Updater)
    new = reading.data
    result, added = stored.method.update(stored.model, new), digests(new)
    own, earlier = describing_tables(new, added), stored.tables
    keys, labels, groups_of_bags = bags_of(earlier)
    digest, fresh = np.array(to_numpy(earlier["data_bags"]["digest"])), np.flatnonzero(place < 0)
    np.add.at(digest, place[place >= 0], added[place >= 0])
    labels = np.concatenate([labels, new.label[fresh]])
    own["data_bags"] = table(
        {
            "key": pa.concat_arrays([keys, take(new.key, fresh)]),
            "label": labels,
            "unit": np.concatenate([groups_of_bags, new.cv_group[fresh]]),
            "digest": np.concatenate([digest, added[fresh]]),
        }
    )
    groups = np.concatenate([to_numpy(earlier["data_groups"]["codes"]), new.codes])
    own["data_groups"] = table({"codes": groups[rank(list(groups.T), len(groups))[1]]})
    lacking = sum(to_numpy(tables["data_features"]["bags_lacking"]) for tables in (own, earlier))
    own["data_features"] = table({"feature": new.vocabulary.features, "bags_lacking": np.asarray(lacking)})
    rows = int(new.cell_sizes().sum())
    summary = {
        **{name: stored.record[name] for name in SUMMARY},
        "bags": len(labels),
        "rows": stored.record["rows"] + rows,
        "classes": len(new.vocabulary.classes),
        "missing_values": stored.record["missing_values"] + new.missing_values(),
        "cv_accuracy": None,
        "majority_accuracy": float(np.bincount(labels).max() / len(labels)),
        "notes": "; ".join([*reading.notes, *result.notes]),
    }
    own |= {name: earlier[name] for name in ["scope_factors"] if name in earlier}
    tables = {**result.tables, **own}
    return sealed(summary, stored.roles, label_type, stored.options, tables), tables
