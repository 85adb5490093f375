"""What a column's SQL type makes it fit for, and how names find columns."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from fpduck.core.errors import InputError, nearest
from fpduck.core.sql import literal

Columns = Mapping[str, str]  # name to SQL type, in the source's order
Kind = Literal["whole", "real", "text", "category", "date", "nested", "other"]

NUMBERS = ("whole", "real")
_WHOLE = {
    sign + size for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
}


def kind(sql_type: str) -> Kind:
    head = sql_type.split("(")[0].split(" ")[0]
    if sql_type.endswith("]") or head in ("STRUCT", "MAP", "UNION", "VARIANT", "JSON", "TUPLE"):
        return "nested"
    if head in _WHOLE or head == "BIGNUM":
        return "whole"
    if head in ("FLOAT", "DOUBLE", "DECIMAL", '"NULL"'):
        return "real"
    if head == "VARCHAR":
        return "text"
    if head in ("ENUM", "BOOLEAN"):
        return "category"
    return "date" if head.startswith(("DATE", "TIME", "INTERVAL")) else "other"


def is_number(sql_type: str) -> bool:
    return kind(sql_type) in NUMBERS


def is_instant(sql_type: str) -> bool:
    """A date or a timestamp, as against a time of day or an interval."""
    return kind(sql_type) == "date" and sql_type.startswith(("DATE", "TIMESTAMP"))


def holds_dates(sql_type: str) -> bool | None:
    """None for text, which may hold dates or numbers, and for a column of NULLs."""
    return None if sql_type == '"NULL"' else {"date": True, "whole": False, "real": False}.get(kind(sql_type))


def names(value: Any, argument: str) -> tuple[str, ...]:
    """An argument that is one name, a list of them, or absent."""
    listed = [] if value is None else value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in listed):
        raise InputError(f"{argument} takes column names as text, not {value!r}.")
    return tuple(listed)


def lookup(name: str, columns: Columns) -> str | None:
    """The source's own spelling of a name, in any letter case."""
    if name in columns:
        return name
    wanted = name.strip().casefold()
    return next((column for column in columns if column.strip().casefold() == wanted), None)


def find(value: Any, columns: Columns, argument: str) -> tuple[str, ...]:
    """The columns that an argument names, each once."""
    found = []
    for name in names(value, argument):
        if (column := lookup(name, columns)) is None:
            remedy = _as_list(name, columns, argument) or nearest(name, columns)
            raise InputError(f"the source has no column '{name}', named in {argument}. {remedy}")
        found.append(column)
    return tuple(dict.fromkeys(found))


def _as_list(text: str, columns: Columns, argument: str) -> str | None:
    """The remedy for several names in one text."""
    parts = [part.strip(" []'\"") for part in re.split(r"[,;]" if re.search("[,;]", text) else r"\s+", text)]
    if len(parts) < 2 or not all(lookup(part, columns) for part in parts):
        return None
    return f"Give several columns as a list: {argument} := {literal(parts)}."


def find_one(value: Any, columns: Columns, argument: str) -> str | None:
    found = find(value, columns, argument)
    if len(found) > 1:
        raise InputError(f"{argument} takes one column, not {len(found)}. Join them into one in a view.")
    return found[0] if found else None
