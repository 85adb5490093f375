"""The query that reads a source, in the caller's own statement, and hands it to Python.

Python takes the rows in as they stream by, and tells which are the first with their keys. The query
keeps those alone, so it needs no GROUP BY, and the result can have the keys in their own types.
"""

import re

from fpduck.core.errors import PREFIX
from fpduck.core.sql import literal, quote
from fpduck.schema.inference import SAMPLE_ROWS
from fpduck.schema.kinds import kind
from fpduck.schema.reading import key_columns
from fpduck.schema.roles import Scan

# Types of at most 64 bits, on which DuckDB's hash is one-to-one.
_HASHED_EXACTLY = re.compile(
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)|BOOLEAN|FLOAT|DOUBLE|DATE|TIMESTAMP|ENUM\(.*", re.S
)
_HASHED_BYTES = 8  # so it is on texts up to this long, which are one word to it


def as_text(value: str, sql_type: str) -> str:
    """One spelling for a key or level, whatever its type: 7, 7.0 and '7' are all '7'."""
    if kind(sql_type) != "real":
        return f"{value}::VARCHAR"
    fraction = f"{value}::DOUBLE" if sql_type.startswith("DECIMAL") else value
    return (
        f"CASE WHEN isnan({value}::DOUBLE) THEN NULL "
        f"WHEN {value} = trunc({value}) AND abs({value}::DOUBLE) < 1e37 THEN {value}::HUGEINT::VARCHAR "
        f"ELSE {fraction}::VARCHAR END"
    )


def as_number(name: str, sql_type: str) -> str:
    value = f"__fp_source.{quote(name)}"
    if kind(sql_type) in ("whole", "real") or sql_type == "BOOLEAN":
        return f"{value}::DOUBLE"
    if sql_type.startswith(("DATE", "TIME", "INTERVAL")):
        return f"epoch({value})"
    cause = f'the feature "{name}" holds text that is no number'
    return _parsed(_trimmed(name), cause, "Clean it, or cast it with TRY_CAST to make such values missing.")


def _as_time(name: str, sql_type: str) -> str:
    """As a number. Text may hold ISO dates too; in any other form, day and month would be a guess."""
    if kind(sql_type) not in ("text", "category") or sql_type == "BOOLEAN":
        return as_number(name, sql_type)
    text, cause = _trimmed(name), f'the time column "{name}" holds text that is no number or ISO date'
    date = (
        f"CASE WHEN regexp_matches({text}, '^[0-9]{{4}}-.*:.*[Z+-]') "
        f"THEN epoch(try_cast({text} AS TIMESTAMPTZ)) "
        f"WHEN regexp_matches({text}, '^[0-9]{{4}}-') THEN epoch(try_cast({text} AS TIMESTAMP)) END"
    )
    return _parsed(text, cause, "Turn it into a DATE or TIMESTAMP, as with strptime.", date)


def _trimmed(name: str) -> str:
    return f"nullif(trim(__fp_source.{quote(name)}::VARCHAR), '')"


def _parsed(text: str, cause: str, remedy: str, *otherwise: str) -> str:
    """The text as a number, or else the first other reading that is not NULL, or else a refusal."""
    start, end = literal(f"{PREFIX}{cause}, such as '"), literal(f"'. {remedy}")
    readings = ", ".join([f"try_cast({text} AS DOUBLE)", *otherwise])
    return f"coalesce({readings}, error({start} || left({text}, 40) || {end}))"


def _key(scan: Scan, name: str) -> str:
    value = f"__fp_source.{quote(scan.column(name))}"
    if name in scan.guessed_text:
        return f"CASE WHEN __fp_run.use_{scan.guessed_text.index(name)} THEN {value} END"
    return value


def _hashable(scan: Scan, name: str) -> str:
    """Text is hashed as bytes, which no collation applies to."""
    key = _key(scan, name)
    return key if _HASHED_EXACTLY.fullmatch(scan.type_of(name)) else f"encode({key}::VARCHAR)"


def _spelt_out(scan: Scan, names: list[str]) -> str:
    """The keys as one text, in rows where DuckDB's hash cannot be trusted to tell them apart."""
    doubtful = [name for name in names if not _HASHED_EXACTLY.fullmatch(scan.type_of(name))]
    long = [
        f"strlen({_key(scan, name)}) > {_HASHED_BYTES}" if scan.type_of(name) == "VARCHAR" else "true"
        for name in doubtful
    ]
    # No separator is needed: the hash tells apart texts that are cut in other places.
    texts = ", ".join(f"{_key(scan, name)}::VARCHAR" for name in doubtful)
    return f"CASE WHEN {' OR '.join(long)} THEN concat({texts}) END" if doubtful else "NULL::VARCHAR"


def row_sql(scan: Scan) -> str:
    """A struct, in the order of `cells.chunks.Layout`."""

    def number(name: str) -> str:
        return as_number(scan.column(name), scan.type_of(name))

    names = key_columns(scan.roles)
    fields = {
        "hash": f"hash({', '.join(_hashable(scan, name) for name in names) or 0})",
        "text": _spelt_out(scan, names),
        **{f"x{at}": number(name) for at, name in enumerate(scan.features)},
    }
    if scan.multiplicity:
        fields["weight"] = f"coalesce({number(scan.multiplicity)}, 1)"
    if scan.roles.time:
        fields["time"] = _as_time(scan.column(scan.roles.time), scan.type_of(scan.roles.time))
    return "{" + ", ".join(f"'{name}': {value}" for name, value in fields.items()) + "}"


def _opening(token: int, scan: Scan, source: str) -> str:
    if not scan.guessed_text:
        return f"SELECT __fp_open({token}, []::VARCHAR[][]) AS run"
    columns = [quote(scan.column(name)) for name in scan.guessed_text]
    lists = ", ".join(f"coalesce(list({column}::VARCHAR), [])" for column in columns)
    sample = f"(SELECT {', '.join(columns)} FROM {source} LIMIT {SAMPLE_ROWS})"
    return f"SELECT __fp_open({token}, [{lists}]) AS run FROM {sample}"


def scan_steps(token: int, scan: Scan, source: str) -> dict[str, str]:
    """Named steps. `__fp_cells` has the typed keys k0, k1, …, and `__fp_answer` what the call gave."""
    names = key_columns(scan.roles)
    keys = "".join(f", {_key(scan, name)} AS k{at}" for at, name in enumerate(names))
    uses = "".join(f", run.use[{at + 1}] AS use_{at}" for at in range(len(scan.guessed_text)))
    texts = "".join(f", 'k{at}': {as_text(f'k{at}', scan.type_of(name))}" for at, name in enumerate(names))
    slot = f"coalesce(__fp_feed(__fp_run.id, {row_sql(scan)}), error(__fp_refusal(__fp_run.id)))"
    return {
        "__fp_opened": _opening(token, scan, source),
        "__fp_run": f"SELECT run.id{uses} FROM __fp_opened WHERE error(run.refusal) IS NULL",
        "__fp_cells": f"""
            FROM (SELECT {slot} AS entry{keys} FROM {source} AS __fp_source, __fp_run)
            WHERE entry >= 0""",
        "__fp_answer": f"""
            SELECT __fp_finish((SELECT id FROM __fp_run), list({{'entry': entry{texts}}})) AS answer
            FROM __fp_cells""",
    }
