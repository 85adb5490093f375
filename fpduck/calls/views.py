"""fp_views."""

from dataclasses import replace

import duckdb

from fpduck.calls.request import Plan, Request, Result
from fpduck.core.errors import InputError, StorageError
from fpduck.core.sql import literal, quote
from fpduck.files import is_file, relation_sql
from fpduck.queries.views import object_views, rule_views
from fpduck.schema.reading import Reading
from fpduck.schema.roles import Roles, assign

MARK = "Made by fp_views."  # as a view's comment, it lets a later call replace the view


def views(request: Request) -> Plan:
    schema, database = request.text("name"), request.store.current
    if schema.lower() == "fp":
        raise InputError("the schema 'fp' holds the models. Give fp_views another name.")
    if not request.arguments.get("bag"):
        raise InputError("fp_views needs bag := 'column', the column that says which thing a row is of.")
    request.store.require_writable()
    source = _stored_source(request)
    # A corrected call is offered back with `model` and `source` as its first two arguments.
    offered = {("model" if name == "name" else name): value for name, value in request.arguments.items()}
    scan = replace(assign(request.arguments, request.columns), call="views", arguments=offered)
    unlabelled = _stored_unlabelled(request, scan.roles)
    n_pcs, tau = request.whole("n_pcs", low=1), request.value("tau")
    if not isinstance(tau, int | float) or not 0 <= tau <= 1:
        raise InputError(f"tau is a share, from 0 to 1, not {tau!r}.")

    def run(reading: Reading) -> Result:
        with request.cursor(with_calls=True) as cursor:
            queries = object_views(cursor, source, reading.roles, scan.multiplicity)
            if unlabelled:
                queries |= rule_views(source, unlabelled, reading.roles, n_pcs, tau)
            for read in filter(None, [source, unlabelled]):
                if read.lower() in (quote(schema, name).lower() for name in queries):
                    raise InputError(
                        f"the source {read} would be replaced by a view of itself. Use another name."
                    )
            _refuse_overwriting(cursor, database, schema, list(queries))
            try:
                cursor.execute(f"USE {quote(database, 'main')}; BEGIN")
                cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(database, schema)}")
                for name, query in queries.items():
                    view = quote(database, schema, name)
                    cursor.execute(f"CREATE OR REPLACE VIEW {view} AS {query}")
                    cursor.execute(f"COMMENT ON VIEW {view} IS {literal(MARK)}")
                shown = [cursor.sql(f"FROM {quote(database, schema, name)}").columns for name in queries]
                cursor.commit()
            except duckdb.Error as error:
                raise StorageError(f"no view was stored. {str(error).splitlines()[0]}") from None
        return {
            "schema": [schema] * len(queries),
            "view": list(queries),
            "columns": list(map(", ".join, shown)),
        }

    return Plan({"schema": "VARCHAR", "view": "VARCHAR", "columns": "VARCHAR"}, run, scan)


def _stored_source(request: Request) -> str:
    if request.source.startswith("("):  # a query that reads a file
        return request.source
    return _stored(request, "source", request.source, list(request.columns))


def _stored_unlabelled(request: Request, roles: Roles) -> str | None:
    if request.value("unlabelled") is None:
        return None
    if roles.label is None or not roles.features:
        raise InputError("the rule needs a label and features. Give fp_views both, or leave unlabelled out.")
    if is_file(name := request.text("unlabelled")):
        with request.cursor() as cursor:
            keys = [*roles.bag, *roles.factors]
            return f"({relation_sql(cursor, name, text=keys, names=[*keys, *roles.features], ignore=None)})"
    return _stored(request, "unlabelled", name)


def _stored(request: Request, argument: str, name: str, columns: list[str] | None = None) -> str:
    """The table, spelt so that a view in another schema finds it, also when the file is renamed."""
    with request.cursor() as cursor:
        stored = cursor.execute(
            "SELECT table_catalog, table_schema, table_name, list(column_name ORDER BY ordinal_position) "
            "FROM information_schema.columns GROUP BY 1, 2, 3 ORDER BY table_schema != 'main', 1, 2"
        ).fetchall()
    here = request.store.current
    for database, schema, table, found in sorted(stored, key=lambda row: row[0] != here):
        paths = [(database, schema, table), (database, table), (schema, table)]
        paths += [(table,)] if database == here else []
        spellings = [spelt.lower() for path in paths for spelt in (quote(*path), ".".join(path))]
        if name.lower() in spellings and columns in (None, found):
            return quote(schema, table) if database == here else quote(database, schema, table)
    raise InputError(
        f"stored views cannot read {literal(request.text(argument))}, which is absent, temporary or not yet "
        "committed. Store it first, with CREATE TABLE."
    )


def _refuse_overwriting(
    cursor: duckdb.DuckDBPyConnection, database: str, schema: str, names: list[str]
) -> None:
    taken = cursor.execute(f"""
        SELECT table_name FROM information_schema.tables
        WHERE table_catalog = {literal(database)} AND lower(table_schema) = lower({literal(schema)})
          AND lower(table_name) IN {literal(names)}
          AND table_comment IS DISTINCT FROM {literal(MARK)}""").fetchall()
    if taken:
        raise InputError(
            f"{quote(schema, taken[0][0])} exists, and fp_views did not make it. Drop it, or change the name."
        )
