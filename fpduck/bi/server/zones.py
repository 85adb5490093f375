"""Time zones as PostgreSQL names them.

In a POSIX name such as UTC+2, east of Greenwich is negative. An abbreviation is a fixed offset, where DuckDB
takes PST for Los Angeles with its summers, and BST for Bangladesh.
"""

import re

from fpduck.core.sql import literal

_POSIX = r"(?:[A-Z]{3,}|<[^>]*>)?([-+]?)(\d\d?)(?::(\d\d))?"
# From PostgreSQL's default set: the common ones, and all that DuckDB would take for something else.
_OFFSETS = {
    **{"+00:00": "Z ZULU UT WET", "+01:00": "BST CET MET MEZ WAT WETDST", "+03:00": "EAT EEST MSK IDT"},
    **{"+02:00": "CEST MEST MESZ EET IST SAST", "+05:00": "PKT", "+05:45": "NPT", "+07:00": "ICT"},
    **{"+08:00": "AWST HKT SGT MYT PHT", "+09:00": "JST KST", "+09:30": "ACST", "+10:00": "AEST"},
    **{"+10:30": "ACDT", "+11:00": "AEDT", "+12:00": "NZST", "+13:00": "NZDT", "-02:30": "NDT"},
    **{"-03:00": "ADT ART BRT", "-03:30": "NST", "-04:00": "AST EDT", "-05:00": "ACT CDT EST"},
    **{"-06:00": "CST MDT", "-07:00": "MST PDT", "-08:00": "AKDT PST", "-09:00": "AKST", "-10:00": "HST"},
}
ABBREVIATIONS = {name: f"GMT{offset}" for offset, names in _OFFSETS.items() for name in names.split()}


def fixed_zone(minutes_east: int) -> str:
    return f"GMT{'-' if minutes_east < 0 else '+'}{abs(minutes_east) // 60:02}:{abs(minutes_east) % 60:02}"


def posix_zone(name: str) -> str | None:
    if not (found := re.fullmatch(_POSIX, name.upper())):
        return None
    return fixed_zone((int(found[2]) * 60 + int(found[3] or 0)) * (1 if found[1] == "-" else -1))


def duckdb_zone(name: str) -> str:
    return ABBREVIATIONS.get(name.upper()) or posix_zone(name) or name


def duckdb_zone_sql(name: str) -> str:
    """The same, for a name that differs from row to row."""
    sign, hours, minutes = (f"regexp_extract(upper({name}), '^{_POSIX}$', {part})" for part in (1, 2, 3))
    fixed = f"'GMT' || if({sign} = '-', '+', '-') || lpad({hours}, 2, '0') || ':' || lpad({minutes}, 2, '0')"
    known = f"map({literal([*ABBREVIATIONS])}, {literal([*ABBREVIATIONS.values()])})[upper({name})]"
    return f"coalesce({known}, if({hours} = '', {name}, {fixed}))"
