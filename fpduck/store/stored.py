"""One version of one model: its row of the catalogue, and its tables."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

import pyarrow as pa

from fpduck.cells.data import Data, Vocabulary
from fpduck.core.errors import ModelError
from fpduck.core.options import Options
from fpduck.methods import method_named
from fpduck.methods.protocol import Ability, Model, Scorer, Tables
from fpduck.schema.roles import Roles
from fpduck.store import data_tables
from fpduck.store.checksum import checksum
from fpduck.store.record import FORMAT_VERSION, REBUILT_BEFORE, SUMMARY, Record, damaged


def sealed(summary: Record, roles: Roles, label_type: str, options: Options, tables: Tables) -> Record:
    """A new record: what a fit reported, and what it takes to open and verify the model.

    `summary` has the columns of SUMMARY that apply, and `uses_time` if scoring needs the time column.
    """
    settings = json.dumps(
        {
            "roles": asdict(roles),
            "label_type": label_type,
            "classes": tables["data_classes"]["class"].to_pylist(),
            "options": options,
            "uses_time": bool(summary.get("uses_time")),
            "columns": {name: {c.name: str(c.type) for c in table.schema} for name, table in tables.items()},
            "tables": {name: checksum(table) for name, table in tables.items()},
        }
    )
    seal = _seal(summary["method"], settings)
    return {
        **dict.fromkeys(SUMMARY),
        **summary,
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "checksum": seal,
    }


def versions_kept(records: list[Record]) -> int:
    """The option keep_versions of the first record that is whole."""
    whole = (old for old in records if _seal(old["method"], old["settings"]) == old["checksum"])
    return int(json.loads(next(whole)["settings"])["options"]["keep_versions"])


def keeping(record: Record, versions: int) -> Record:
    settings = json.loads(record["settings"])
    settings["options"]["keep_versions"] = versions
    text = json.dumps(settings)
    return {**record, "settings": text, "checksum": _seal(record["method"], text)}


def _seal(method: str, settings: str) -> str:
    return hashlib.sha256(f"{method}\n{settings}".encode()).hexdigest()[:16]


class CheckedTables(Mapping[str, pa.Table]):
    """Reads and verifies each table when it is first asked for."""

    def __init__(
        self, model: str, checksums: Mapping[str, str | None], read: Callable[[str], pa.Table]
    ) -> None:
        self.read = read
        self._model, self._checksums = model, checksums
        self._tables: dict[str, pa.Table] = {}

    def __getitem__(self, name: str) -> pa.Table:
        if name in self._tables:
            return self._tables[name]
        expected, table = self._checksums[name], self.read(name)
        try:
            intact = expected is None or checksum(table) == expected
        except (ValueError, TypeError, pa.ArrowException):
            intact = False
        if not intact:
            raise damaged(self._model, f"its table '{name}' has been changed")
        if name not in data_tables.BULKY:
            self._tables[name] = table
        return table

    def __contains__(self, name: object) -> bool:
        return name in self._checksums

    def __iter__(self) -> Iterator[str]:
        return iter(self._checksums)

    def __len__(self) -> int:
        return len(self._checksums)


class Stored:
    def __init__(self, record: Record, read: Callable[[str], pa.Table], verified: bool = True) -> None:
        """Unless `verified`, the tables are stand-ins, good for planning alone."""
        self.record = record
        self.name: str = record["model"]
        self.version: int = record["model_version"]
        if (record["format_version"] or 0) > FORMAT_VERSION:
            raise ModelError(
                f"the model '{self.name}' has format {record['format_version']}, and this fpduck reads up to "
                f"{FORMAT_VERSION}. Upgrade fpduck, or fit the model again."
            )
        if _seal(record["method"], record["settings"]) != record["checksum"]:
            raise damaged(self.name, "its settings have been changed")
        settings = json.loads(record["settings"])
        roles = {role: tuple(v) if isinstance(v, list) else v for role, v in settings["roles"].items()}
        self.roles = Roles(**roles)  # type: ignore[arg-type]
        self.label_type: str = settings["label_type"]
        self.uses_time: bool = settings.get("uses_time", False)
        self.method = method_named(record["method"])
        defaults = {name: option.default for name, option in self.method.options.items()}
        self.options: dict[str, Any] = defaults | settings["options"]
        self.is_outdated = verified and (record["format_version"] or 1) < REBUILT_BEFORE.get(
            record["method"], 1
        )
        checksums = settings["tables"] if verified else dict.fromkeys(settings["tables"])
        self.tables = CheckedTables(self.name, checksums, read)
        for name in self.tables:
            if name not in data_tables.BULKY:
                self.tables[name]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return data_tables.vocabulary_of(self.tables, self.roles)

    @property
    def model(self) -> Model:
        return Model(self.tables, self.options, self.vocabulary, self.training)

    @cached_property
    def scorer(self) -> Scorer:
        return self.method.load(self.model)

    def training(self) -> Data:
        return data_tables.training_of(self.tables, self.vocabulary)

    def require(self, ability: Ability, call: str) -> None:
        if ability not in self.method.can:
            raise self.cannot(call)

    def cannot(self, call: str) -> ModelError:
        return ModelError(
            f"the model '{self.name}' uses the method '{self.record['method']}', which cannot serve "
            f"fp_{call}. Fit one with method := 'evidence'."
        )

    def require_label(self, call: str) -> None:
        if self.roles.label is None:
            raise ModelError(
                f"the model '{self.name}' has no classes, so it serves fp_anomalies and not fp_{call}. "
                "Fit it with a label."
            )
