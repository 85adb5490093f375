"""Types in which values reach a Parquet file whole.

DuckDB would write a 128-bit integer as a DOUBLE, cut an interval to milliseconds, and refuse a negative one.
"""

import re

from duckdb import DuckDBPyRelation

from fpduck.core.sql import literal, quote

# The type to write, and the text of a value that it cannot hold. A column that has one is written as text.
_WRITTEN_AS = {
    "HUGEINT": ("DECIMAL(38, 0)", r"\d{39}"),
    "UHUGEINT": ("DECIMAL(38, 0)", r"\d{39}"),
    "INTERVAL": ("INTERVAL", r"-\d+[ :]|:\d\d\.\d{4}"),
}
# A type, also within a list, struct or map, but neither a field's name nor an enum's value.
_TYPE = re.compile(rf""""[^"]*"|'[^']*'|\b({"|".join(_WRITTEN_AS)})(?=[,)\[]|$)""")


def is_at_risk(rows: DuckDBPyRelation) -> bool:
    return any(any(_TYPE.findall(str(kind))) for kind in rows.types)


def exact_columns(rows: DuckDBPyRelation) -> str:
    """A select list. It reads the rows to find it."""
    return ", ".join(_exact(rows, quote(name), str(kind)) for name, kind in zip(rows.columns, rows.types))


def _exact(rows: DuckDBPyRelation, column: str, kind: str) -> str:
    def written_as(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        usual, unfit = _WRITTEN_AS[found[1]]
        misfits = rows.filter(f"regexp_matches({column}::VARCHAR, {literal(unfit)})")
        return "VARCHAR" if misfits.limit(1).project("1").fetchall() else usual

    written = _TYPE.sub(written_as, kind)
    return column if written == kind else f"{column}::{written} AS {column}"
