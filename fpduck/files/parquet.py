"""Parquet files, which bring their own types."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from duckdb import DuckDBPyConnection

from fpduck.cells.keys import loose_spelling, plain_spelling
from fpduck.core.errors import InputError
from fpduck.core.sql import literal, quote
from fpduck.files import paths


def table_sql(
    cursor: DuckDBPyConnection,
    files: list[str],
    text: Sequence[str],
    names: Sequence[str],
    ignore: Sequence[str] | None,
) -> str:
    """Folders such as year=2024 become columns, as in DuckDB, but never in place of a file's own."""
    described = cursor.execute(f"DESCRIBE FROM {_reader(files)}").fetchall()
    own = {name.lower(): sql_type for name, sql_type, *_ in described}
    if len(files) > 1:
        inferred = [] if ignore is None else [name for name in own if own[name] == "VARCHAR"]
        keys = {*map(str.lower, text), *set(inferred) - set(map(str.lower, [*names, *(ignore or ())]))}
        _check_keys(cursor, files, {name: own[name] for name in own if name in keys})
    partitions = {key.lower(): key for key in re.findall(r"([^/\\=]+)=[^/\\=]*[/\\]", files[0])}
    added = {name: sql for name, sql in paths.PLACES.items() if name in map(str.lower, names)}
    if clash := own.keys() & partitions.keys():
        for key in partitions.values():
            pattern = literal(rf".*(?:^|[/\\]){re.escape(key)}=([^/\\]*)[/\\]")
            added[key] = f"url_decode(regexp_extract(filename, {pattern}, 1))"
    extra = "".join(f", {sql} AS {quote(name)}" for name, sql in added.items() if name.lower() not in own)
    return f"SELECT *{extra} FROM {_reader(files, with_folders=not clash)}"


def _reader(files: Sequence[str], with_folders: bool = False) -> str:
    options = "union_by_name = true" + ", hive_partitioning = false" * (not with_folders)
    return f"read_parquet({literal(list(map(paths.exactly, files)))}, {options})"


def _check_keys(cursor: DuckDBPyConnection, files: list[str], keys: Mapping[str, str]) -> None:
    """DuckDB casts a column to one type for all files, given in `keys`. That can split or merge keys."""
    schemas = f"""SELECT lower(name), duckdb_type, list(file_name ORDER BY file_name)
        FROM parquet_schema({literal(list(map(paths.exactly, files)))}) GROUP BY ALL ORDER BY ALL"""
    holders: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name, sql_type, alike in cursor.execute(schemas).fetchall():
        holders[name][sql_type] = alike
    for name, common in keys.items():
        if len(types := holders[name]) > 1 and not _survives_cast(cursor, name, types, common):
            found = " and ".join(f"{sql_type} in '{alike[0]}'" for sql_type, alike in types.items())
            raise InputError(
                f'"{name}" is {found}, and as one type its values would split or merge. '
                "Save it with the same type in every file."
            )


def _survives_cast(
    cursor: DuckDBPyConnection, name: str, types: Mapping[str, list[str]], common: str
) -> bool:
    """Whether each value keeps its meaning, and ends up in one spelling."""
    spelt: dict[str, str] = {}
    meaning = plain_spelling if common == "VARCHAR" else loose_spelling  # a DECIMAL pads with zeros
    for files in types.values():
        values = f"SELECT DISTINCT {quote(name)} AS v FROM {_reader(files)}"
        pairs = f"SELECT v::VARCHAR, v::{common}::VARCHAR FROM ({values}) WHERE v IS NOT NULL"
        for own, cast in cursor.execute(pairs).fetchall():
            if meaning(own) != meaning(cast) or spelt.setdefault(meaning(own), cast) != cast:
                return False
    return True
