"""Finds a function or an operator in sql/postgres_functions.sql, by the types of its arguments."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from fpduck.bi.server.dialect.casts import cast, converts
from fpduck.bi.server.dialect.values import Type, Value, fill
from fpduck.core.sql import sql_file

_DEFINITION = re.compile(r'^FUNCTION "?([^("]+)"?\((.*?)\)\s+RETURNS (\w+)\s+AS\s+(.*?);$', re.M | re.S)


@dataclass(frozen=True)
class _Overload:
    parameters: tuple[str, ...]
    result: str
    template: str


def overload(name: str, arguments: Sequence[Value]) -> Value | None:
    """The first definition that takes these arguments."""
    for each in _overloads().get((name, len(arguments)), []):
        if all(converts(value.type, wanted) for value, wanted in zip(arguments, each.parameters)):
            values = [cast(value, wanted) for value, wanted in zip(arguments, each.parameters)]
            if each.result == "same":
                return fill(each.template, values[0].type, *values)
            result = Type.named(each.result)
            return fill(f"CAST({each.template} AS {result.stored})", result, *values)
    return None


@cache
def _overloads() -> dict[tuple[str, int], list[_Overload]]:
    found = defaultdict(list)
    for name, signature, result, body in _DEFINITION.findall(sql_file("postgres_functions.sql")):
        parameters = dict(parameter.split() for parameter in signature.split(",") if parameter)
        for at, parameter in enumerate(parameters):
            body = re.sub(rf"\${parameter}\b", f"${at}", body)
        found[name, len(parameters)].append(_Overload(tuple(parameters.values()), result, body))
    return found
