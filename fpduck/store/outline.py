"""Models as far as their outline tells: enough to bind a view, while IMPORT DATABASE has yet to load them."""

import json
from typing import Any

import pyarrow as pa

from fpduck.core.arrays import table
from fpduck.core.errors import UnknownModel
from fpduck.store.catalogue import Store
from fpduck.store.record import CATALOGUE, Record, chosen, named
from fpduck.store.stored import Stored

_OLD_BACKUP = " To import a backup made by 0.1.0, use fpduck.import_database(con, folder)."


class OutlineStore(Store):
    database = ""
    missing: UnknownModel

    def __init__(self, outline: str, missing: str) -> None:
        """`outline` is the text of `__fp_outline()`, and `missing` is what the real store said."""
        self.current, self.missing = "", UnknownModel(missing + ("" if outline else _OLD_BACKUP))
        self._outlined = [dict.fromkeys(CATALOGUE) | record for record in json.loads(outline or "[]")]

    def records(self, model: str | None = None) -> list[Record]:
        if not (versions := named(self._outlined, model or "")):
            raise self.missing
        return versions

    def load(self, model: str, version: int | None = None) -> Stored:
        record = chosen(self.records(model), version)
        return Stored(record, lambda name: _empty(json.loads(record["settings"]), name), verified=False)


def _empty(settings: dict[str, Any], name: str) -> pa.Table:
    """A table's columns with no rows. The classes are there, since an argument may name one."""
    if name == "data_classes":
        return table({"class": settings.get("classes", [])})
    columns = settings.get("columns", {}).get(name) or {"factor": "string", "level": "string"}
    return pa.table({column: pa.nulls(0, _type(spelt)) for column, spelt in columns.items()})


def _type(spelt: str) -> pa.DataType:
    return pa.null() if "<" in spelt else pa.type_for_alias(spelt)  # no call shows a list
