"""From the text of a `source` argument to a relation in SQL."""

import re
from pathlib import Path

from fpduck import files
from fpduck.calls.request import Request
from fpduck.core.errors import InputError
from fpduck.core.sql import literal, quote
from fpduck.schema.kinds import names

_PART = r'"(?:[^"]|"")+"|[^".]+'
_KEY_ARGUMENTS = ("bag", "key", "unit", "label", "factors", "split_by", "keep", "fold")


def source_sql(request: Request, restricted: bool) -> str:
    source = request.text("source")
    parts = _name_parts(request, source)
    if (
        files.is_file(source)
        and (len(parts) == 1 or Path(source).exists())
        and not _is_stored(request, [source])
    ):
        if restricted:
            raise InputError("this connection may not read files. Name a table or view as the source.")
        return _file_sql(request, source)
    # DuckDB reads a name that it does not know as the path of a file.
    if restricted and re.search(r"[./\\:]", ".".join(parts)) and not _is_stored(request, parts):
        raise InputError(
            f"there is no table or view {literal(source)}, and this connection may not read files."
        )
    return quote(*parts)


def _name_parts(request: Request, source: str) -> list[str]:
    """Dots qualify a name only after a schema or database that exists; otherwise they are part of it."""
    if not re.fullmatch(rf"({_PART})(\.({_PART})){{0,2}}", source):
        return [source]
    parts = [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in re.findall(_PART, source)]
    if len(parts) == 1:
        return parts
    with request.cursor(snapshot=True) as cursor:
        qualifiers = cursor.execute("SELECT database_name, schema_name FROM duckdb_schemas()").fetchall()
    known = parts[0].lower() in {name.lower() for pair in qualifiers for name in pair}
    return parts if known else [source]


def _is_stored(request: Request, parts: list[str]) -> bool:
    with request.cursor(snapshot=True) as cursor:
        found = cursor.execute(
            "SELECT table_catalog, table_schema FROM information_schema.tables "
            f"WHERE lower(table_name) = lower({literal(parts[-1])})"
        ).fetchall()
    given, current = [part.lower() for part in parts[:-1]], request.store.current.lower()
    places = [(database.lower(), schema.lower()) for database, schema in found]
    meant = [[current, *given], [*given, "main"], given] if given else [[current, "main"]]
    return any(list(place) in meant for place in places)


def stand_in_sql(request: Request) -> str:
    """No rows, in the columns that the call is known to read. DuckDB lets a bare NULL be of any type."""
    keys, numbers = _named_columns(request)
    # But a time needs a type, since NULL + INTERVAL is ambiguous.
    times = ["as_of", *names(request.arguments.get("time"), "time")]
    if _uses_model(request):
        roles = request.model().roles
        times = ["as_of", str(roles.time)] if roles.dated else []
    columns = {
        name.casefold(): f"NULL{'::TIMESTAMP' * (name in times)} AS {quote(name)}"
        for name in [*keys, *numbers]
    }
    return f"(SELECT {', '.join(columns.values()) or 'NULL'} WHERE false)"


def _file_sql(request: Request, path: str) -> str:
    arguments = request.arguments
    keys, numbers = _named_columns(request)
    are_all_named = _uses_model(request) or arguments.get("features") is not None
    ignore = None if are_all_named else names(arguments.get("ignore"), "ignore")
    with request.cursor() as cursor:
        return f"({files.relation_sql(cursor, path, text=keys, names=keys + numbers, ignore=ignore)})"


def _named_columns(request: Request) -> tuple[list[str], list[str]]:
    """The keys and the measurements that the arguments or the model name."""
    keys, numbers = (
        [name for argument in group for name in names(request.arguments.get(argument), argument)]
        for group in (_KEY_ARGUMENTS, ("features", "time", "target"))
    )
    if _uses_model(request):
        roles = request.model().roles
        keys += [*roles.bag, *roles.factors, *filter(None, [roles.label, roles.split_by])]
        numbers += [*roles.features, *filter(None, [roles.time, roles.target])]
    return keys, numbers


def _uses_model(request: Request) -> bool:
    return "model" in request.arguments and request.call != "fit"
