"""The one place where users' names and values become SQL."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any


def quote(*names: str) -> str:
    """An identifier, qualified if given in parts."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(value: Any) -> str:
    """None, a boolean, a number, a text, a path, a date or a timedelta, or a list or dict of them."""
    if (kind := str(getattr(value, "dtype", ""))).endswith("[ns]"):  # numpy would give these as integers
        value = value.astype(kind.replace("[ns]", "[us]"))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None:
        return "NULL"
    if isinstance(value, bool | int) or (isinstance(value, Decimal) and value.is_finite()):
        return str(value)
    if isinstance(value, float):
        return f"'{value!r}'::DOUBLE"
    if isinstance(value, timedelta):
        return f"INTERVAL '{value.days} days {value.seconds} seconds {value.microseconds} microseconds'"
    if isinstance(value, date):
        kind = "DATE" if not isinstance(value, datetime) else "TIMESTAMPTZ" if value.tzinfo else "TIMESTAMP"
        return f"{kind} '{value.isoformat()}'"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        pairs = ", ".join(f"{literal(str(key))}: {literal(item)}" for key, item in value.items())
        return f"{{{pairs}}}" if pairs else "NULL"
    pieces = ["'" + piece.replace("'", "''") + "'" for piece in str(value).split("\0")]
    return pieces[0] if len(pieces) == 1 else f"({' || chr(0) || '.join(pieces)})"


def sql_file(name: str) -> str:
    """The text of a file in `sql/`, which a wheel holds inside the package and a checkout beside it."""
    package = Path(__file__).parent.parent
    folder = package / "sql" if (package / "sql").is_dir() else package.parent / "sql"
    return (folder / name).read_text(encoding="utf-8")
