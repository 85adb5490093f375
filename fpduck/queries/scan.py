"""The query that reads a source, in the caller's own statement, and hands it to Python.

Python takes the rows in as they stream by, and tells which are the first with their keys. The query
keeps those alone, so it needs no GROUP BY, and the result can have the keys in their own types.

With a time it also keeps the rows that Python has no room for, in DuckDB's buffers, which spill to disk.
Once Python knows their cells, it gets them again, sorted by bag. The source itself is read only once.
"""

from collections.abc import Sequence

from fpduck.core.assumptions import HASHED_BYTES, HASHED_EXACTLY, row_by_row, unfolded
from fpduck.core.errors import PREFIX
from fpduck.core.sql import literal, quote
from fpduck.schema.intake import BY_BAG, IN_ANY_ORDER, extra_fields
from fpduck.schema.kinds import kind
from fpduck.schema.reading import key_columns
from fpduck.schema.roles import Scan
from fpduck.schema.spellings import date_sql


def as_text(value: str, sql_type: str) -> str:
    """One spelling for a key or level, whatever its type: 7, 7.0 and '7' are all '7'."""
    if sql_type == "TIMESTAMP WITH TIME ZONE":  # in no session's zone
        return f"regexp_replace(timezone('UTC', {value})::VARCHAR, '\\d$', '\\0+00')"
    if kind(sql_type) == "date" and sql_type.startswith("TIMESTAMP"):  # midnight is that date
        return f"regexp_replace({value}::VARCHAR, ' 00:00:00$', '')"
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
        # A cast would pass over a PM or a zone's name.
        f"CASE WHEN regexp_matches({text}, '^[0-9]{{4}}-.*:.*([A-Ya-y]| [+-]|,)') "
        f"THEN epoch({date_sql(text)}) "
        f"WHEN regexp_matches({text}, '^[0-9]{{4}}-.*:.*[Z+-]') "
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
    return f"__fp_source.{quote(scan.column(name))}"


def _hashable(scan: Scan, name: str) -> str:
    """Text is hashed as bytes, which no collation applies to."""
    key = _key(scan, name)
    return key if HASHED_EXACTLY.fullmatch(scan.type_of(name)) else f"encode({key}::VARCHAR)"


def _long_keys(scan: Scan, names: list[str]) -> str:
    """The keys as one text, in rows where DuckDB's hash cannot be trusted to tell them apart."""
    doubtful = [name for name in names if not HASHED_EXACTLY.fullmatch(scan.type_of(name))]
    long = [
        f"strlen({_key(scan, name)}) > {HASHED_BYTES}" if scan.type_of(name) == "VARCHAR" else "true"
        for name in doubtful
    ]
    # No separator is needed: the hash tells apart texts that are cut in other places.
    texts = ", ".join(f"{_key(scan, name)}::VARCHAR" for name in doubtful)
    return f"CASE WHEN {' OR '.join(long)} THEN concat({texts}) END" if doubtful else "NULL::VARCHAR"


def _numbers(scan: Scan) -> dict[str, str]:
    """A row's features and its `extra_fields`."""

    def number(name: str) -> str:
        return as_number(scan.column(name), scan.type_of(name))

    fields = {f"x{at}": number(name) for at, name in enumerate(scan.features)}
    if scan.multiplicity:
        fields["weight"] = f"coalesce({number(scan.multiplicity)}, 1)"
    for at, name in enumerate(scan.times):
        fields[f"time{at}"] = _as_time(scan.column(name), scan.type_of(name))
    if "dated" in extra_fields(scan):
        text = _trimmed(scan.column(scan.times[0]))
        fields["dated"] = f"({text} IS NOT NULL AND try_cast({text} AS DOUBLE) IS NULL)::DOUBLE"
    return fields


def _struct(fields: dict[str, str]) -> str:
    return "{" + ", ".join(f"'{name}': {value}" for name, value in fields.items()) + "}"


def _hash(scan: Scan, names: Sequence[str]) -> str:
    return f"hash({', '.join(_hashable(scan, name) for name in names) or 0})"


def row_sql(scan: Scan) -> str:
    """A struct, in the order of `cells.chunks.Layout`."""
    names = [name for name in key_columns(scan.roles) if name not in scan.sampled_text]
    sampled = {f"text{at}": f"{_key(scan, name)}::VARCHAR" for at, name in enumerate(scan.sampled_text)}
    return _struct({"hash": _hash(scan, names), "text": _long_keys(scan, names), **sampled, **_numbers(scan)})


def _feed(run: str, value: str) -> str:
    return f"coalesce(__fp_feed({row_by_row(run)}, {value}), error(__fp_refusal({run})))"


def scan_steps(token: int, scan: Scan, source: str) -> dict[str, str]:
    """Named steps. `__fp_cells` has the typed keys k0, k1, …, and `__fp_answer` what the call gave."""
    names = key_columns(scan.roles)
    keys = "".join(f", {_key(scan, name)} AS k{at}" for at, name in enumerate(names))
    texts = {f"k{at}": as_text(f"k{at}", scan.type_of(name)) for at, name in enumerate(names)}
    fed = f"SELECT {_feed('__fp_run.id', row_sql(scan))} AS entry{keys}"
    limit = "coalesce(try(parse_formatted_bytes(current_setting('memory_limit'))::DOUBLE), 'inf')"
    opened = f"coalesce(__fp_open(plan, {limit}), error(__fp_refusal(plan)))"
    steps = {"__fp_run": f"SELECT {opened} AS id FROM {unfolded(token)} AS __fp_token(plan)"}
    # Chunk by chunk: to gather the keys in one list would take as long as the pass, where cells are small.
    told = f"""
        SELECT count(taken) AS told FROM (
            SELECT {_feed("id", _struct({"slot": "entry", **texts}))} AS taken FROM __fp_cells, __fp_run)"""
    if not scan.reads_twice:
        return steps | {
            "__fp_cells": f"FROM ({fed} FROM {source} AS __fp_source, __fp_run) WHERE entry >= 0",
            "__fp_keys": told,
            "__fp_answer": "SELECT __fp_finish(id, [told]) AS answer FROM __fp_run, __fp_keys",
        }
    numbers = {"bag": _hash(scan, scan.roles.bag), **_numbers(scan)}
    first_keys = "".join(f", CASE WHEN entry >= 0 THEN {name} END AS {name}" for name in texts)
    again = _struct({"entry": "entry", **{name: name for name in numbers if name != "bag"}})
    kept = f"SELECT entry, {', '.join(numbers)} FROM __fp_rows WHERE (SELECT wanted FROM __fp_keyed) ="
    return steps | {
        "__fp_rows": f"""
            SELECT entry, {", ".join(numbers)}{first_keys}
            FROM ({fed}, {", ".join(f"{value} AS {name}" for name, value in numbers.items())}
                  FROM {source} AS __fp_source, __fp_run)
            WHERE entry <> -1""",
        "__fp_cells": f"SELECT {', '.join(['entry', *texts])} FROM __fp_rows WHERE entry >= 0",
        "__fp_keys": told,
        "__fp_keyed": f"SELECT {_feed('id', _struct({'keys': 'told'}))} AS wanted FROM __fp_run, __fp_keys",
        "__fp_fed": f"""
            SELECT count(taken) AS fed FROM (
                SELECT {_feed("id", again)} AS taken
                FROM ({kept} {IN_ANY_ORDER} UNION ALL ({kept} {BY_BAG} ORDER BY bag)), __fp_run)""",
        # The counts are passed only so that their steps are run, and run first.
        "__fp_answer": "SELECT __fp_finish(id, [wanted, fed]) AS answer FROM __fp_run, __fp_keyed, __fp_fed",
    }
