"""A word typed with a full stop after it, or in full-width letters, where its column also has it plain."""

from duckdb import DuckDBPyConnection

from fpduck.core.sql import literal

_ASCII = "".join(map(chr, range(0x21, 0x7F)))
_FULL_WIDTH = "".join(chr(ord(letter) + 0xFEE0) for letter in _ASCII)


def narrow(text: str) -> str:
    return f"""CASE WHEN strlen({text}) = length({text}) THEN {text}
        ELSE translate({text}, {literal(_FULL_WIDTH + "−")}, {literal(_ASCII + "-")}) END"""


def plain(text: str) -> str:
    return f"regexp_replace({narrow(text)}, '(\\pL\\pL)\\.$', '\\1')"


def slips(cursor: DuckDBPyConnection, text: str, rows: str) -> dict[str, str]:
    """Each such spelling of the expression `text` over `rows`, with the plain one."""
    query = f"""
        WITH seen AS (SELECT DISTINCT {text} AS value FROM {rows})
        SELECT value, {plain("value")} AS meant FROM seen
        WHERE meant <> value AND meant IN (FROM seen) ORDER BY value"""
    return dict(cursor.execute(query).fetchall())
