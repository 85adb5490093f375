"""From the text of a `source` argument to a relation in SQL."""

import re
from pathlib import Path

from fpduck import files
from fpduck.calls.request import Request
from fpduck.core.errors import InputError
from fpduck.core.sql import literal, quote
from fpduck.schema.kinds import names

_PART = r'"(?:[^"]|"")+"|[^".]+'
_KEY_ARGUMENTS = ("bag", "key", "label", "factors", "split_by", "keep", "fold")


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


def _file_sql(request: Request, path: str) -> str:
    arguments = request.arguments
    keys = [name for argument in _KEY_ARGUMENTS for name in names(arguments.get(argument), argument)]
    numbers = list(names(arguments.get("features"), "features"))
    numbers += [name for argument in ("time", "target") for name in names(arguments.get(argument), argument)]
    if "model" in arguments and request.call != "fit":
        roles = request.model().roles
        keys += [*roles.bag, *roles.factors, *filter(None, [roles.label, roles.split_by])]
        numbers += [*roles.features, *filter(None, [roles.time, roles.target])]
    with request.cursor() as cursor:
        return f"({files.relation_sql(cursor, path, text=keys, names=keys + numbers)})"
