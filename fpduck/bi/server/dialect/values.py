"""An expression in DuckDB's SQL, with the type that PostgreSQL would give it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from fpduck.bi.server.pgtypes import columns_of
from fpduck.bi.server.wire import Refusal, State
from fpduck.core.sql import literal

INTEGERS = ("int2", "int4", "int8")
# In each, a type is silently widened to any later one.
NUMBERS = (*INTEGERS, "numeric", "float4", "float8")
MOMENTS = ("date", "timestamp", "timestamptz")
MOST_DIGITS = 38  # in a DECIMAL
# Past this many decimals, a DECIMAL would leave too little room before the point.
MOST_DECIMALS = 18
# An operand longer than this is not repeated, or nested calls would grow exponentially.
LONG_OPERAND = 400
# A few rules must repeat an operand. This is twice the longest statement that a client can send by default.
MOST_CHARACTERS = 10 << 20

_STORED = {
    **{"int2": "SMALLINT", "int4": "INTEGER", "int8": "BIGINT", "float4": "FLOAT", "float8": "DOUBLE"},
    **{"numeric": "DOUBLE", "bool": "BOOLEAN", "bytea": "BLOB", "int2vector": "SMALLINT[]"},
    **dict.fromkeys(["text", "bpchar", "char", "unknown"], "VARCHAR"),
    **dict.fromkeys(["oid", "regclass", "regtype", "regnamespace", "regproc"], "BIGINT"),
}
_SLOT = re.compile(r"'(?:[^']|'')*'|\$(\d+)")
VOLATILE = re.compile(r"(?i)random|uuid")


@dataclass(frozen=True)
class Type:
    """DuckDB has no unbounded numeric. A quotient or a mean is stored as a DOUBLE, and is still numeric."""

    name: str  # PostgreSQL's, with _ before an array's. A quoted constant's is "unknown".
    stored: str
    scale: int | None = None  # the decimals of a numeric, where they are known

    @staticmethod
    def named(name: str) -> "Type":
        if name.startswith("_"):
            return Type.named(name[1:]).array
        return Type(name, _STORED.get(name, name.upper()))

    @staticmethod
    def decimal(digits: int, scale: int) -> "Type":
        return Type("numeric", f"DECIMAL({min(max(digits, scale, 1), MOST_DIGITS)},{scale})", scale)

    @staticmethod
    def inexact(scale: int | None = None) -> "Type":
        return Type("numeric", "DOUBLE", scale)

    @property
    def is_inexact(self) -> bool:
        return self.name == "numeric" and self.stored == "DOUBLE"

    @property
    def is_array(self) -> bool:
        return self.name.startswith("_")

    @property
    def array(self) -> "Type":
        return Type(f"_{self.name}", f"{self.stored}[]", self.scale)

    @property
    def element(self) -> "Type":
        return Type(self.name[1:], self.stored.rpartition("[")[0], self.scale)

    @property
    def digits(self) -> int:
        width = re.match(r"DECIMAL\((\d+)", self.stored)
        return int(width[1]) if width else {"int2": 5, "int4": 10, "int8": 19}.get(self.name, MOST_DIGITS)


UNKNOWN = Type.named("unknown")
OTHER = Type("other", "VARCHAR")  # what only DuckDB has, such as COLUMNS(*)


def types_of(relation: Any) -> list[Type]:
    types = []
    for column, stored in zip(columns_of(relation), map(str, relation.types)):
        scale = re.match(r"DECIMAL\(\d+,(\d+)", stored)
        is_numeric = column.type.name.lstrip("_") == "numeric"
        types.append(Type(column.type.name, stored, int(scale[1]) if scale else 0 if is_numeric else None))
    return types


class Value:
    """Its type may be a function, which is called only if the type is needed: that can cost a query."""

    def __init__(self, sql: str, kind: Type | Callable[[], Type], constant: str | None = None) -> None:
        self.sql, self._kind, self.constant = sql, kind, constant
        self.is_nearest = False  # a DOUBLE with no error beyond its own rounding
        self.on_cast: Callable[[str], object] | None = None  # for a parameter whose type is being inferred

    @cached_property
    def type(self) -> Type:
        return self._kind if isinstance(self._kind, Type) else self._kind()

    def __deepcopy__(self, _: object) -> "Value":
        return self


def text(constant: str) -> Value:
    return Value(literal(constant), Type.named("text"), constant)


def number(written: str) -> Value:
    if re.fullmatch(r"-?\d{1,19}", written) and abs(int(written)) < 2**63:
        name = "int4" if abs(int(written)) < 2**31 else "int8"
        return Value(f"({written})" if written[0] == "-" else written, Type.named(name), written)
    exact = Decimal(written)
    if exact.is_finite() and abs(exact.adjusted()) <= MOST_DIGITS:
        whole, _, fraction = f"{exact:f}".lstrip("-").partition(".")
        if len(whole + fraction) <= MOST_DIGITS:
            kind = Type.decimal(len(whole + fraction), len(fraction))
            return Value(f"CAST('{exact:f}' AS {kind.stored})", kind, written)
    return Value(f"CAST('{exact}' AS DOUBLE)", Type.inexact(), written)


def fill(template: str, kind: Type | str, *operands: Value) -> Value:
    """The template with $0, $1… replaced. Each operand is in effect computed once, outside any lambda."""
    uses = Counter(int(slot) for slot in _SLOT.findall(template) if slot)
    has_lambda, makes_rows = "lambda" in template, "unnest(" in template
    held = {
        at: operand.sql
        for at, operand in enumerate(operands)
        if at in uses and operand.constant is None and not makes_rows
        if has_lambda or (uses[at] > 1 and (len(operand.sql) > LONG_OPERAND or VOLATILE.search(operand.sql)))
    }
    slots = [f"_held.v{at}" if at in held else operand.sql for at, operand in enumerate(operands)]
    sql = _SLOT.sub(lambda found: slots[int(found[1])] if found[1] else found[0], template)
    if held:
        fields = ", ".join(f"'v{at}': {operand}" for at, operand in held.items())
        sql = f"list_transform([{{{fields}}}], lambda _held: {sql})[1]"
    if len(sql) > MOST_CHARACTERS:
        raise Refusal(
            State.PAST_LIMIT, "an expression is too large to translate. Name its parts in a subquery."
        )
    return Value(f"({sql})", Type.named(kind) if isinstance(kind, str) else kind)


def slots(count: int, first: int = 0) -> str:
    return ", ".join(f"${first + at}" for at in range(count))


def common_type(types: Sequence[Type]) -> Type | None:
    """The type of a column that holds values of each of these, as under UNION or CASE."""
    known = [kind for kind in types if kind != UNKNOWN]
    names = {kind.name for kind in known}
    if len(set(known)) <= 1:
        return known[0] if known else Type.named("text")
    for family in (NUMBERS, MOMENTS):
        if names <= {*family} and (widest := max(names, key=family.index)) != "numeric":
            return Type.named(widest)
    if not names <= {*NUMBERS}:
        return None
    scale = max(kind.scale or 0 for kind in known)
    if any(kind.is_inexact for kind in known):
        return Type.inexact(None if Type.inexact() in known else scale)
    return Type.decimal(max(kind.digits - (kind.scale or 0) for kind in known) + scale, scale)
