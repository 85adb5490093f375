"""PostgreSQL's formats for numbers: to_char and to_number, in the C locale."""

import re

from fpduck.bi.server.dialect.casts import cast, rounded, shown
from fpduck.bi.server.dialect.patterns import constant
from fpduck.bi.server.dialect.values import Type, Value, fill
from fpduck.bi.server.wire import Refusal, State
from fpduck.core.sql import literal

ORDINAL_SUFFIX = "if({0} % 100 // 10 = 1 OR {0} % 10 NOT IN (1, 2, 3), 'th', ['st', 'nd', 'rd'][{0} % 10])"
_PIECE = re.compile(r'(?is)"[^"]*"|FM|MI|PL|SG|PR|TH|RN|EEEE|.')
_SAME = {"D": ".", "G": ","}
_SIGNS = {"MI": ("-", " "), "PL": (" ", "+"), "SG": ("-", "+")}  # for a negative number, and for any other


def unknown_pattern(pattern: str) -> Refusal:
    return Refusal(
        State.UNSUPPORTED, f"the pattern {literal(pattern)} is not taken here. Use strftime or printf."
    )


def number_to_char(value: Value, form: str) -> Value:
    written = _PIECE.findall(form)
    trims = "FM" in map(str.upper, written)
    written = [piece for piece in written if piece.upper() != "FM"]
    pieces = [_SAME.get(piece.upper(), piece.upper()) for piece in written]
    if unknown := {"RN", "EEEE", "V"} & {*pieces}:
        raise unknown_pattern(unknown.pop())
    point = pieces.index(".") if "." in pieces else len(pieces)
    before, after = ("".join(p for p in part if p in ("0", "9")) for part in (pieces[:point], pieces[point:]))
    if not before + after:
        raise unknown_pattern(form)
    digits = _digits(value, before, after, trims)
    # $0 is the number's text, $1 its digits before the point, padded with blanks, and $2 those after.
    negative, blank = "$0 ^@ '-'", "" if trims else " "
    last_digit = max(at for at, piece in enumerate(pieces) if piece in ("0", "9", "."))
    sign_after = "S" in pieces[last_digit:]
    if sign_after or {"MI", "SG"} & {*pieces}:
        sign = "''"
    else:
        sign = f"if({negative}, '{'<' if 'PR' in pieces else '-'}', '{'+' if 'S' in pieces else blank}')"
    parts, seen = [], 0
    for at, piece in enumerate(pieces):
        # The sign stands just before the first digit that is shown.
        begins = f"if($1[{seen}] IN ('', ' ') AND $1[{seen + 1}] != ' ', {sign}, '')" if at <= point else "''"
        if piece in ("0", "9") and at < point:
            seen += 1
            parts += [begins, f"replace($1[{seen}], ' ', '{blank}')"]
        elif piece in ("0", "9"):
            seen += 1
            parts.append(f"$2[{seen - len(before)}]")
        elif piece == ".":
            parts += [begins, "'.'"]
        elif piece == ",":
            parts.append(f"if($1[{seen}] IN ('', ' '), '{blank}', ',')" if at < point else "','")
        elif piece in _SIGNS:
            if_negative, otherwise = (mark.replace(" ", blank) for mark in _SIGNS[piece])
            parts.append(f"if({negative}, '{if_negative}', '{otherwise}')")
        elif piece == "TH":
            suffix = ORDINAL_SUFFIX.format("try_cast(right($1, 2) AS INT)")
            suffix = f"upper({suffix})" if written[at] == "TH" else suffix
            parts.append("''" if after else f"if({negative} OR $1 ^@ '#', '', {suffix})")
        elif piece not in ("S", "PR"):
            parts.append(literal(" " if piece == "L" else written[at].strip('"')))
        if at == last_digit and sign_after:
            parts.append(f"if({negative}, '-', '+')")
        if at == last_digit and "PR" in pieces:
            parts.append(f"if({negative}, '>', '{blank}')")
    # Through a lambda, so that the digits are worked out once.
    template = f"list_transform([0], lambda _: if($0 IS NULL, NULL, concat({', '.join(parts)})))[1]"
    return fill(template, "text", *digits)


def _digits(value: Value, before: str, after: str, trims: bool) -> tuple[Value, Value, Value]:
    if value.type.name.startswith("float"):
        number = fill(f"printf('%.{len(after)}f', $0)", "text", value)
    else:
        number = shown(rounded(cast(value, "numeric"), len(after)))
    whole, fraction = (f"split_part(ltrim($0, '-'), '.', {part})" for part in (1, 2))
    zeros = len(before.lstrip("9"))
    if trims:
        kept = len(after.rstrip("9"))
        fraction = f"left({fraction}, greatest(length(rtrim({fraction}, '0')), {kept}))"
    # A lone zero before the point is left out, unless nothing else would be shown.
    lead = f"if({whole} = '0' AND {fraction} != '', '', {whole})" if after else whole
    too_long = f"(length({lead}) > {len(before)} OR {whole} ^@ 'I' OR {whole} ^@ 'inf')"
    padded = f"lpad(lpad({lead}, greatest(length({lead}), {zeros})::INT, '0'), {len(before)}, ' ')"
    return (
        number,
        fill(f"if({too_long}, '{'#' * len(before)}', {padded})", "text", number),
        fill(f"if({too_long}, '{'#' * len(after)}', {fraction})", "text", number),
    )


def to_number(written: Value, form: Value) -> Value:
    pieces = [
        _SAME.get(piece.upper(), piece.upper()) for piece in _PIECE.findall(constant(form, "the format"))
    ]
    if unknown := {"RN", "EEEE", "V"} & {*pieces}:
        raise unknown_pattern(unknown.pop())
    before, _, after = "".join(piece for piece in pieces if piece in ("0", "9", ".")).partition(".")
    shape = rf"^\d{{0,{len(before)}}}" + (rf"(\.\d{{0,{len(after)}}})?" if after else "")
    digits = f"regexp_extract(regexp_replace($0, '[^0-9.]', '', 'g'), '{shape}')::DOUBLE"
    template = f"if(regexp_matches($0, '^[^0-9]*[-<]|- *$'), -1, 1) * {digits}"
    return fill(template, Type.inexact(), cast(written, "text"))
