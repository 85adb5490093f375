"""Regular expressions and SIMILAR TO. DuckDB's engine is RE2, which spells a few things differently."""

import re

from fpduck.bi.server.dialect.casts import cast
from fpduck.bi.server.dialect.values import Value, fill, text
from fpduck.bi.server.wire import Refusal, State
from fpduck.core.sql import literal

_PIECE = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?|.", re.DOTALL)
_IN_WORD = re.compile(r"\w|\\[wd]|\[\w[\w-]*\]")
_WORD = r"\pL\pN_"
_RE2 = {r"\y": r"\b", r"\m": r"\b", r"\M": r"\b", r"\Y": r"\B", r"\Z": r"\z", r"\w": f"[{_WORD}]"}
_RE2 |= {r"\W": f"[^{_WORD}]"}
_CLASSES = {"[:alpha:]": r"\pL", "[:alnum:]": r"\pL\pN", "[:upper:]": r"\p{Lu}", "[:lower:]": r"\p{Ll}"}
_CLASSES |= {r"\w": _WORD}


def matches(subject: Value, pattern: Value, flags: Value | None = None) -> Value:
    return fill("regexp_matches($0, $1)", "bool", cast(subject, "text"), _for_re2(pattern, flags))


def similar_to(subject: Value, pattern: Value, escape: Value | None = None) -> Value:
    mark = constant(escape, "an escape character") if escape else "\\"
    pieces = (f"{re.escape(mark)}.|" if mark else "") + _PIECE.pattern.removeprefix(r"\\.|")
    meanings = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$", "\\": r"\\"}
    meaning = rf"""if(length(_piece) = 2 AND _piece[1] = $2, '\' || _piece[2],
        coalesce(map({literal([*meanings])}, {literal([*meanings.values()])})[_piece], _piece))"""
    written = f"list_transform(regexp_extract_all($0, $1), lambda _piece: {meaning})"
    template = f"'^(?:' || array_to_string(list_append({written}, ')$'), '') || left($0, 0)"
    return matches(subject, fill(template, "text", cast(pattern, "text"), text(f"(?s){pieces}"), text(mark)))


def substring(subject: Value, pattern: Value) -> Value:
    """The first group of the first match, or all of the match where there is no group."""
    group = (
        r"regexp_matches($2, '(^|[^\\])\([^?]')::INT"
        if pattern.constant is None
        else min(_groups(pattern), 1)
    )
    operands = cast(subject, "text"), _for_re2(pattern), pattern
    return fill(f"regexp_extract_all($0, $1, {group})[1]", "text", *operands)


def regexp_match(subject: Value, pattern: Value, flags: Value | None = None) -> Value:
    template = f"if(regexp_matches($0, $1), {_groups_of_match(pattern, '1')}, NULL)"
    return fill(template, "_text", cast(subject, "text"), _for_re2(pattern, flags))


def regexp_matches(subject: Value, pattern: Value, flags: Value | None = None) -> Value:
    count = "len(regexp_extract_all($0, $1))" if "g" in _flags(flags) else "regexp_matches($0, $1)::INT"
    template = (
        f"list_transform(generate_series(1, {count}), lambda _nth: {_groups_of_match(pattern, '_nth')})"
    )
    return fill(
        "unnest($0)", "_text", fill(template, "other", cast(subject, "text"), _for_re2(pattern, flags))
    )


def regexp_replace(subject: Value, pattern: Value, replacement: Value, flags: Value | None = None) -> Value:
    options = "g" if "g" in _flags(flags) else ""
    operands = cast(subject, "text"), _for_re2(pattern, flags), cast(replacement, "text")
    return fill(rf"regexp_replace($0, $1, replace($2, '\&', '\0'), '{options}')", "text", *operands)


def regexp_count(subject: Value, pattern: Value) -> Value:
    return fill("len(regexp_extract_all($0, $1))::INT", "int4", cast(subject, "text"), _for_re2(pattern))


def regexp_substr(subject: Value, pattern: Value) -> Value:
    return fill("regexp_extract_all($0, $1)[1]", "text", cast(subject, "text"), _for_re2(pattern))


def regexp_split_to_array(subject: Value, pattern: Value, flags: Value | None = None) -> Value:
    return fill("regexp_split_to_array($0, $1)", "_text", cast(subject, "text"), _for_re2(pattern, flags))


def regexp_split_to_table(subject: Value, pattern: Value, flags: Value | None = None) -> Value:
    return fill("unnest($0)", "text", regexp_split_to_array(subject, pattern, flags))


def constant(value: Value, what: str) -> str:
    """NULL counts as empty: it stands for a parameter while a statement is described."""
    if value.constant is None and value.sql not in ("NULL", "CAST(NULL AS VARCHAR)"):
        raise Refusal(State.UNSUPPORTED, f"{what} is not a constant. Give it in quotes or as a parameter.")
    return value.constant or ""


def _flags(flags: Value | None) -> str:
    letters = constant(flags, "a regular expression's flag") if flags else ""
    if set(letters) - set("gicnms"):
        raise Refusal(State.UNSUPPORTED, f"the flags here are g, i, c, n, m and s, not '{letters}'.")
    return letters


def _for_re2(pattern: Value, flags: Value | None = None) -> Value:
    letters = _flags(flags)
    mode = f"(?{'m' if {*letters} & {*'nm'} else 's'}{'i' if 'i' in letters else ''})"
    if pattern.constant is None:
        return fill(f"'{mode}' || $0", "text", cast(pattern, "text"))
    pieces = _PIECE.findall(pattern.constant)
    # RE2 has one mark for both ends of a word. It will do where the pattern says which side the word is on.
    bare = [piece for piece in pieces if piece not in ("(", ")", "+")]
    for before, piece, after in zip(["", *bare], bare, [*bare[1:], ""]):
        if (word := {r"\m": after, r"\M": before}.get(piece)) is not None and not _IN_WORD.fullmatch(word):
            raise Refusal(State.UNSUPPORTED, rf"{piece} must stand beside a letter, a digit or \w. Use \y.")
    return text(mode + "".join(map(_respelt, pieces)))


def _respelt(piece: str) -> str:
    if piece.startswith("["):
        return re.sub(r"\[:\w+:\]|\\.", lambda part: _CLASSES.get(part[0], part[0]), piece)
    return _RE2.get(piece, piece)


def _groups(pattern: Value) -> int:
    return _PIECE.findall(constant(pattern, "the regular expression")).count("(")


def _groups_of_match(pattern: Value, nth: str) -> str:
    groups = range(1, _groups(pattern) + 1) or [0]
    return f"[{', '.join(f'regexp_extract_all($0, $1, {group})[{nth}]' for group in groups)}]"
