"""Labels that are kept in a file of their own, with a row for each bag."""

import re
from pathlib import PurePath
from typing import Any

from duckdb import DuckDBPyConnection

from fpduck import files
from fpduck.core.errors import InputError
from fpduck.core.sql import literal, quote
from fpduck.files.paths import ENDINGS

_VIEW = "labelled rows"


def labelled(con: DuckDBPyConnection, source: str, labels: str | None, roles: dict[str, Any]) -> str:
    """The source, or a view of it with each named column that only `labels` has. The label always is one."""
    if not labels:
        return source
    outcome = roles.get("label") or roles["target"]
    text = [*roles["bag"], *(roles["factors"] or ()), *filter(None, [roles.get("label"), roles["split_by"]])]
    names = [*text, outcome, *(roles["features"] or ()), *filter(None, [roles["time"]])]
    rows, table = (files.relation_sql(con, path, text=text, names=names) for path in (source, labels))
    own, offered = ({name.lower() for name in con.sql(query).columns} for query in (rows, table))
    keys = [name for name in roles["bag"] if name.lower() in own & offered]
    if not keys or outcome.lower() not in offered:
        lacking = f"no column {quote(outcome)}" if keys else "none of the --bag columns"
        raise InputError(f"'{labels}' has {lacking}. It needs the bag and the label, under the same names.")
    if outcome.lower() in own:
        raise InputError(f"'{source}' has a column {quote(outcome)} of its own. Leave out --labels.")
    taken = dict.fromkeys(name for name in names if name.lower() in offered - own)

    paths = [path for path, *_ in files.require(con, source)]
    spelt = [{"path": path, "spelling": spelling} for path in paths for spelling in _spellings(path)]
    joins, matches, chosen = "", [], []
    for at, key in enumerate(keys):
        # As text, since each file has its own types; 7.0 is 7.
        ours, theirs = (f"regexp_replace({of}.{quote(key)}::VARCHAR, '^(\\d+)\\.0$', '\\1')" for of in "rl")
        if key.lower() == "filename":
            joins = f"""LEFT JOIN (SELECT unnest({literal(spelt)}, recursive := true)) AS s
                ON s.spelling = replace({theirs}, '\\', '/')"""
            theirs = f"coalesce(s.path, {theirs})"
        chosen.append(f"{theirs} AS key{at}")
        matches.append(f"{ours} = l.key{at}")
    chosen += [f"l.{quote(name)} AS value{at}" for at, name in enumerate(taken)]
    added = ", ".join(f"l.value{at} AS {quote(name)}" for at, name in enumerate(taken))
    con.execute(f"""
        CREATE TABLE labels AS SELECT DISTINCT {", ".join(chosen)} FROM ({table}) AS l {joins};
        CREATE VIEW {quote(_VIEW)} AS
        SELECT r.*, {added} FROM ({rows}) AS r LEFT JOIN labels AS l ON {" AND ".join(matches)}""")
    if not con.execute(f"FROM {quote(_VIEW)} WHERE {quote(outcome)} IS NOT NULL LIMIT 1").fetchall():
        raise InputError(f"'{labels}' names no bag of '{source}'. Spell {quote(keys[0])} alike in both.")
    return _VIEW


def _spellings(path: str) -> set[str]:
    """runs/U1.csv is also U1.csv, runs/U1 and U1."""
    parts = PurePath(path).parts
    tails = {PurePath(*parts[at:]).as_posix() for at in range(len(parts))}
    return tails | {re.sub(ENDINGS, "", tail, flags=re.IGNORECASE) for tail in tails}
