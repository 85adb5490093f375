"""The paper's objects as queries that need no macro and no function of fpduck's."""

from fpduck.core.sql import literal, quote
from fpduck.schema.roles import Roles

_BAD_COUNT = (
    'fpduck: "multiplicity" counts copies of a row: make it a whole number of at least 0, or rename it.'
)


def view_queries(source: str, roles: Roles, multiplicity: str | None) -> dict[str, str]:
    label = (roles.label,) if roles.label else ()
    copies = "1"
    if multiplicity:
        given = f"coalesce({quote(multiplicity)}, 1)"
        copies = (
            f"CASE WHEN {given} >= 0 AND {given} % 1 = 0 THEN {given} ELSE error({literal(_BAD_COUNT)}) END"
        )

    def projection(*keys: str, parts: bool = False) -> str:
        keys = tuple(dict.fromkeys([*keys, *roles.factors]))
        columns = [_shown(name, parts, roles) for name in keys]
        if parts:
            order = ", ".join(f"source.{quote(name)} ASC NULLS LAST" for name in roles.factors)
            columns.append(f"dense_rank() OVER (ORDER BY {order or 1}) AS part")
        columns += [_shown(name, parts, roles) for name in roles.features]
        grouping = ", ".join(f"source.{quote(name)}" for name in (*keys, *roles.features))
        return (
            f"SELECT {', '.join([*columns, f'sum({copies})::BIGINT AS multiplicity'])} "
            f"FROM {source} AS source WHERE {copies} > 0 GROUP BY {grouping or '()'}"
        )

    return {
        "bags": projection(*roles.bag, *label),
        "class_bags": projection(*label),
        "bag_groups": projection(*roles.bag, parts=True),
        "class_groups": projection(*label, parts=True),
    }


def _shown(name: str, parts: bool, roles: Roles) -> str:
    """The user's own `part` gives way, as it does in fp_partition."""
    alias = name
    if parts and name.lower() == "part":
        taken = {column.lower() for column in roles.used()}
        alias = next(f"{name}_{n}" for n in range(1, len(taken) + 1) if f"part_{n}" not in taken)
    return f"source.{quote(name)} AS {quote(alias)}"
