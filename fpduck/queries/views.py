"""The queries that fp_views stores. They are taken from the definitions in `sql/`."""

import re
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from fpduck.core.sql import literal, quote, sql_file
from fpduck.schema.roles import Roles


def object_views(
    algebra: DuckDBPyConnection, source: str, roles: Roles, multiplicity: str | None
) -> dict[str, str]:
    """The paper's objects. `algebra` has the macros, and spells them out, so that the views need none."""

    def text(expression: str) -> str:
        return str(algebra.execute(f"SELECT {expression}").fetchall()[0][0])

    copies = "1"
    if multiplicity:
        copies = text("macro_definition FROM duckdb_functions() WHERE function_name = 'fp_copies'")

    def view(keys: Sequence[str], partitioned: bool) -> str:
        keys = list(dict.fromkeys([*keys, *roles.factors]))
        shown = {name: _shown(name, roles) if partitioned else name for name in [*keys, *roles.features]}
        chosen = "".join(f"{quote(name)} AS {quote(alias)}, " for name, alias in shown.items())
        columns, factors = list(shown.values()), [shown[name] for name in roles.factors]
        projection = text(f"__fp_project_sql('counted', {literal(columns)})")
        steps = f"WITH counted AS (SELECT {chosen}{copies} AS multiplicity FROM {source} WHERE {copies} > 0)"
        if not partitioned:
            return f"{steps} {projection}"
        partition = text(f"__fp_partition_sql('projected', {literal(factors)})")
        order = [*columns[: len(keys)], "part", *columns[len(keys) :], "multiplicity"]
        return (
            f"{steps}, projected AS ({projection}) SELECT {', '.join(map(quote, order))} FROM ({partition})"
        )

    label = [roles.label] if roles.label else []
    return {
        "bags": view([*roles.bag, *label], partitioned=False),
        "class_bags": view(label, partitioned=False),
        "bag_groups": view(roles.bag, partitioned=True),
        "class_groups": view(label, partitioned=True),
    }


def rule_views(training: str, unlabelled: str, roles: Roles, n_pcs: int, tau: float) -> dict[str, str]:
    """The views of classify.sql, after the two that it reads."""
    levels = ", ".join(f"{quote(name)}::VARCHAR" for name in roles.factors)
    values = ", ".join(f"{quote(name)}::DOUBLE" for name in roles.features)
    key = ", ".join(f"{literal(name)}: {quote(name)}" for name in roles.bag)

    def prepared(first_column: str, source: str) -> str:
        return f"""
            WITH given AS (FROM {source})
            SELECT {first_column}, [{levels}]::VARCHAR[] AS levels, [{values}] AS x, multiplicity
            FROM fp_counted('given')"""

    bag = f"{{{key}}}" if len(roles.bag) > 1 else quote(*roles.bag)
    steps = {
        "training": prepared(f"{quote(str(roles.label))} AS label", training),
        "unlabelled": prepared(f"{bag} AS bag", unlabelled),
        **dict(re.findall(r"^CREATE .*? VIEW (\w+) AS\n(.*?);$", sql_file("classify.sql"), re.M | re.S)),
        "settings": f"SELECT {n_pcs} AS n_pcs, {literal(float(tau))} AS tau",
    }
    # Each repeats the steps before it: IMPORT DATABASE can fail on views that read one another.
    chain = [f"{name} AS ({query})" for name, query in steps.items()]
    return {name: f"WITH {', '.join(chain[: at + 1])} FROM {name}" for at, name in enumerate(steps)}


def _shown(name: str, roles: Roles) -> str:
    """The user's own `part` gives way, as it does in fp_partition."""
    if name.lower() != "part":
        return name
    taken = {column.lower() for column in roles.used()}
    return next(f"{name}_{n}" for n in range(1, len(taken) + 1) if f"part_{n}" not in taken)
