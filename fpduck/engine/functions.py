"""The functions that turn a call into SQL, while its statement is bound. `running` has the rest.

A refusal is returned as SQL that raises it: DuckDB would put its own words before an exception's.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import duckdb

from fpduck.calls import CALLS, planner, writes
from fpduck.calls.request import Plan, Request
from fpduck.core.assumptions import ONLY_BINDING, unfolded
from fpduck.core.errors import Error, UnknownModel
from fpduck.core.sql import literal
from fpduck.engine import ctrl_c, public, running, sessions
from fpduck.engine.arguments import received, refuse_conditions
from fpduck.engine.sources import source_sql, stand_in_sql
from fpduck.queries.answer import LINES_TYPE, answer_sql
from fpduck.store.home import is_marked


def begin(message: str) -> str:
    """SQL that plans the call, after a probe that tells the source's columns."""
    asked = json.loads(message)
    session, call = sessions.numbered(asked["session"]), asked["call"]
    session.enter(asked["query"])
    if call in CALLS and not CALLS[call].served and asked["query"] != ONLY_BINDING:  # it fits or writes
        ctrl_c.listen(session.interrupt)
    try:
        if writes(call):
            refuse_conditions(call, asked["text"] or "")
        arguments = received(call, asked["arguments"], asked["types"], session.cursor)
        request = replace(
            session.request(call, arguments, asked["database"], asked["home"]),
            models=session.models,
            horizons=session.horizons,
        )
        if "outline" in asked:
            from fpduck.store.outline import OutlineStore

            request = replace(request, store=OutlineStore(asked["outline"], asked["missing"]), models={})
        if "source" not in arguments:
            return _planned(session, request)
        source = stand_in_sql(request) if asked.get("fault") == "catalog" else None
        request = replace(request, source=source or source_sql(request, session.restricted))
        if "fault" not in asked and _is_imported(session, asked):
            # Views come in the order of their names, so the source may be yet to come.
            trial = f"json_serialize_plan({literal(f'FROM {request.source}')})"
            return _again(asked, "fault", f"coalesce({trial} ->> 'error_type', '')")
    except (Error, MemoryError) as error:
        return _failing(session, error, asked)
    token = session.hold((request, asked))
    # struct_extract needs its key while it is bound, so the note is taken before the plan is asked for.
    return f"""
        SELECT __fp_result.* FROM (
            SELECT struct_extract({{'k': 1}}, __fp_note({token}, typeof(__fp_probe)))
            FROM {request.source} AS __fp_probe LIMIT 0)
        RIGHT JOIN query(__fp_plan({token})) AS __fp_result ON true"""


def note(token: int, row_type: str) -> str:
    """It does next to nothing, since DuckDB drops its exceptions, Ctrl-C's too."""
    sessions.owner(token).held[token][1]["row_type"] = row_type
    return "k"


def plan(token: int) -> str:
    session = sessions.owner(token)
    request, asked = session.held[token]
    if session.last_source[0] != (row_type := asked["row_type"]):  # dashboards repeat their table
        with session.cursor(snapshot=True) as cursor:
            columns = {name: str(kind) for name, kind in cursor.sqltype(row_type).children}
        session.last_source = row_type, columns
    request = replace(request, columns=dict(session.last_source[1]))
    try:
        return _planned(session, request)
    except (Error, MemoryError) as error:
        return _failing(session, error, asked)


def _failing(session: sessions.Session, error: Error | MemoryError, asked: dict[str, Any]) -> str:
    """SQL that raises the refusal. A model that seems to be missing may be on its way in, from a backup."""
    refusal = session.refuse(error)
    if (
        isinstance(error, UnknownModel)
        and asked["home"]
        and "outline" not in asked
        and not writes(asked["call"])
    ):
        return _again({**asked, "missing": refusal}, "outline", "__fp_outline()")
    return f"FROM query(error({literal(refusal)}))"


def _again(asked: dict[str, Any], name: str, expression: str) -> str:
    """SQL that begins the call anew, with a value that only the caller's statement can find."""
    message = f"json_merge_patch({literal(json.dumps(asked))}, {{{literal(name)}: {expression}}}::JSON)"
    return f"FROM query(__fp_begin({message}::VARCHAR))"


def _is_imported(session: sessions.Session, asked: dict[str, Any]) -> bool:
    """Whether the statement is a view of IMPORT DATABASE: the mark of its models is not yet committed."""
    if not (asked["home"] and (asked["text"] or "").lstrip().startswith("CREATE VIEW ")):
        return False
    with session.cursor(snapshot=True) as cursor:
        return not is_marked(cursor, asked["database"])


def _planned(session: sessions.Session, request: Request) -> str:
    planned = planner(request.call)(request)
    if isinstance(planned, str):
        return planned
    if missing := request.store.missing:
        planned = replace(planned, run=partial(_raise, missing), by_bag=False)
    if writes(request.call):
        session.receipt = tuple(planned.columns)
    return _query(session, planned, request.source)


def _query(session: sessions.Session, planned: Plan, source: str) -> str:
    token, scan = session.hold(planned), planned.scan
    if scan is None:
        # To count an earlier plan's lines is to wait for it.
        counts = [f"(SELECT count(*) FROM ({_query(session, earlier, source)}))" for earlier in planned.after]
        start = f"SELECT __fp_finish(plan, [{', '.join(counts)}]) AS answer FROM {unfolded(token)} AS t(plan)"
        return answer_sql({"__fp_answer": start}, planned.columns, {}, [])
    from fpduck.queries.scan import scan_steps
    from fpduck.schema.reading import key_columns

    aliases = {name: f"k{at}" for at, name in enumerate(key_columns(scan.roles))}
    keys = {
        aliases[name]: scan.column(name) for name in (*scan.roles.bag, *scan.roles.keep[: planned.shown_keep])
    }
    # Text is sorted as bytes, which no collation applies to.
    order = [
        ("encode({})" if scan.type_of(name) == "VARCHAR" else "{}").format(aliases[name])
        for name in scan.roles.bag
    ]
    return answer_sql(scan_steps(token, scan, planned.source or source), planned.columns, keys, order)


def _raise(error: Error, *_: Any) -> NoReturn:
    raise error


def unmarked() -> str:
    """Stands in for the macros of `store.home`, where no database on the search path has them."""
    return ""


def create_functions(cursor: duckdb.DuckDBPyConnection) -> None:
    """None is declared volatile: in a correlated subquery, DuckDB would then run it for each outer row."""

    def scalar(name: str, function: Callable[..., str], parameters: list[Any]) -> None:
        cursor.create_function(name, function, parameters, cursor.sqltype("VARCHAR"))

    def arrow(name: str, function: Callable[..., Any], parameters: Any, returns: Any) -> None:
        special: Any = {"type": "arrow", "null_handling": "special"}
        cursor.create_function(name, function, parameters, returns, **special)

    scalar("__fp_begin", begin, ["VARCHAR"])
    scalar("__fp_note", note, ["BIGINT", "VARCHAR"])
    scalar("__fp_plan", plan, ["BIGINT"])
    scalar("__fp_home", unmarked, [])
    scalar("__fp_outline", unmarked, [])
    arrow("__fp_open", running.open_run, ["BIGINT", "DOUBLE"], "BIGINT")
    arrow("__fp_feed", running.feed, None, "BIGINT")
    arrow("__fp_finish", running.finish, None, "BIGINT")
    arrow("__fp_poll", running.poll, ["BIGINT"], "BOOLEAN")
    arrow("__fp_refusal", running.last_refusal, ["BIGINT"], "VARCHAR")
    arrow("__fp_is_bag", running.is_bag, ["BIGINT", "BIGINT"], "BOOLEAN")
    arrow("__fp_lines", running.lines, ["BIGINT", "BIGINT"], LINES_TYPE)
    public.create_functions(arrow)
