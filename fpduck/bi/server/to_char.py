"""PostgreSQL's to_char for dates and times. sqlglot would take many of its patterns for plain text."""

import re

import sqlglot
from sqlglot import exp

from fpduck.bi.server.wire import Refusal, State
from fpduck.core.sql import literal

_CODES = {
    **{"YYYY": "%Y", "YY": "%y", "MM": "%m", "DDD": "%j", "DD": "%d", "IYYY": "%G", "IW": "%V", "ID": "%u"},
    **{"HH24": "%H", "HH12": "%I", "HH": "%I", "MI": "%M", "SS": "%S", "MS": "%g", "US": "%f"},
}
_NUMBERS = {
    **{pattern: f"strftime(x, '{code}')" for pattern, code in _CODES.items()},
    "Q": "quarter(x)::TEXT",
    "D": "(strftime(x, '%w')::INT + 1)::TEXT",
    "WW": "lpad(((dayofyear(x) + 6) // 7)::TEXT, 2, '0')",
    "W": "((day(x) + 6) // 7)::TEXT",
}
_WORDS = {"Month": "%B", "Mon": "%b", "Day": "%A", "Dy": "%a", "AM": "%p", "PM": "%p"}
_SPELT = {spelling: name for name in [*_NUMBERS, *_WORDS] for spelling in (name, name.upper(), name.lower())}
_PATTERNS = "|".join(sorted(_SPELT, key=len, reverse=True))
# SSSS and IDDD are patterns of their own, and TH is a suffix.
_PIECE = re.compile(
    rf'(FM|fm|TM)?(?!(?i:SSSS|IDDD))({_PATTERNS})|"([^"\\]*)"|([^A-Za-z"\\]|T(?![HMZ]))|(.+)', re.DOTALL
)
_FOR_NUMBERS = re.compile(r"(?i)(?=.*[09])(FM|PR|PL|SG|MI|TH|EEEE|[^A-Z]|[DGLSV])*")


def to_char(arguments: list[exp.Expr]) -> exp.Expr:
    if len(arguments) != 2:
        raise Refusal(State.NO_FUNCTION, "to_char takes a date or time, and a format.")
    value, written = arguments
    while isinstance(written, exp.Cast | exp.Paren):
        written = written.this
    if not written.is_string:
        raise _refusal("a format that is not a constant", "strftime")
    if _FOR_NUMBERS.fullmatch(written.name):
        raise _refusal(f"the format {literal(written.name)}, which is for numbers", "round or format")
    pieces = [_piece(*found) for found in _PIECE.findall(written.name)]
    # The first piece is empty: it makes NULL of a NULL, and refuses what is no date.
    text = " || ".join(["left(strftime(x, '%d'), 0)", *pieces])
    tree = sqlglot.parse_one(f"({text})", read="duckdb")
    for column in list(tree.find_all(exp.Column)):
        column.replace(value.copy())
    return tree


def _piece(prefix: str, spelling: str, quoted: str, plain: str, unknown: str) -> str:
    if unknown:
        raise _refusal(f"the pattern at {literal(unknown)}", "strftime")
    if not spelling:
        return literal(quoted or plain)
    if (name := _SPELT[spelling]) in _NUMBERS:
        unpadded = prefix.upper() == "FM" and name not in ("MS", "US")
        return f"({_NUMBERS[name]})::INT::TEXT" if unpadded else _NUMBERS[name]
    word = f"strftime(x, '{_WORDS[name]}')"
    word = f"upper({word})" if spelling.isupper() else f"lower({word})" if spelling.islower() else word
    return f"rpad({word}, 9, ' ')" if name in ("Month", "Day") and not prefix else word


def _refusal(what: str, instead: str) -> Refusal:
    return Refusal(State.UNSUPPORTED, f"to_char here does not take {what}. Use DuckDB's {instead}.")
