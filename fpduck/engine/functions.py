"""The functions behind every call. Some run while a statement is bound, and the rest while it executes.

A refusal is returned, for SQL's own error() to raise: DuckDB would wrap an exception in a traceback.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from fpduck.calls import planner, writes
from fpduck.calls.request import BAG, Plan, Request
from fpduck.core.arrays import take, to_arrow, to_numpy
from fpduck.core.errors import Error, LimitError
from fpduck.core.sql import literal
from fpduck.engine import sessions
from fpduck.engine.arguments import received
from fpduck.engine.sources import source_sql
from fpduck.queries.answer import ANSWER_TYPE, answer_sql, pack

_NOTHING_NEW = to_arrow(np.full(2048, -1))


def _refusal(session: sessions.Session, error: Error | MemoryError) -> str:
    if not isinstance(error, Error):
        error = LimitError(
            "this needs more memory than the process has. Use fewer features, factors or rows."
        )
    session.refusal = error.with_traceback(None)
    return str(error)


def _failing(session: sessions.Session, error: Error | MemoryError) -> str:
    return f"FROM query(error({literal(_refusal(session, error))}))"


def begin(message: str) -> str:
    """SQL that plans the call, after a probe that tells the source's columns."""
    asked = json.loads(message)
    session, call = sessions.numbered(asked["session"]), asked["call"]
    session.enter(asked["query"])
    try:
        arguments = received(call, asked["arguments"], asked["types"], session.cursor)
        request = replace(
            session.request(call, arguments, asked["database"], asked["home"]),
            models=session.models,
            horizons=session.horizons,
        )
        if "source" not in arguments:
            return _planned(session, request)
        request = replace(request, source=source_sql(request, session.restricted))
    except (Error, MemoryError) as error:
        return _failing(session, error)
    token = session.hold(request)
    # struct_extract needs its key while it is bound, so the note is taken before the plan is asked for.
    return f"""
        SELECT __fp_result.* FROM (
            SELECT struct_extract({{'k': 1}}, __fp_note({token}, typeof(__fp_probe)))
            FROM {request.source} AS __fp_probe LIMIT 0)
        RIGHT JOIN query(__fp_plan({token})) AS __fp_result ON true"""


def note(token: int, row_type: str) -> str:
    session = sessions.owner(token)
    with session.cursor(snapshot=True) as cursor:
        columns = {name: str(kind) for name, kind in cursor.sqltype(row_type).children}
    session.held[token] = replace(session.held[token], columns=columns)
    return "k"


def plan(token: int) -> str:
    session = sessions.owner(token)
    try:
        return _planned(session, session.held[token])
    except (Error, MemoryError) as error:
        return _failing(session, error)


def _planned(session: sessions.Session, request: Request) -> str:
    planned = planner(request.call)(request)
    if isinstance(planned, str):
        return planned
    token = session.hold(planned)
    if writes(request.call):
        session.receipt = tuple(planned.columns)
    if planned.scan is None:
        return answer_sql(
            {"__fp_answer": f"SELECT __fp_finish({token}, NULL) AS answer"}, planned.columns, [], 0
        )
    from fpduck.queries.scan import scan_steps
    from fpduck.schema.reading import key_columns

    roles = planned.scan.roles
    shown = dict.fromkeys([*roles.bag, *roles.keep[: planned.shown_keep]])
    keys = [(f"k{key_columns(roles).index(name)}", planned.scan.column(name)) for name in shown]
    return answer_sql(
        scan_steps(token, planned.scan, planned.source or request.source),
        planned.columns,
        keys,
        len(roles.bag),
    )


def open_run(tokens: pa.ChunkedArray, samples: pa.ChunkedArray) -> pa.Array:
    from fpduck.schema.intake import Intake

    session = sessions.owner(token := tokens[0].as_py())
    planned = session.held[token]
    guessed, run, use, refusal = planned.scan.guessed_text, 0, [], None
    try:
        intake = Intake(
            planned.scan, {name: to_arrow(texts.values) for name, texts in zip(guessed, samples[0])}
        )
        run, use = session.hold((planned, intake)), [name not in intake.dropped for name in guessed]
    except (Error, MemoryError) as error:
        refusal = _refusal(session, error)
    fields = [to_arrow(np.array([run])), to_arrow(np.array([use], bool)), to_arrow([refusal])]
    return pa.StructArray.from_arrays(fields, ["id", "use", "refusal"])


def feed(runs: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    """A slot where a row is the first with its keys, or else -1; NULL on a refusal."""
    session = sessions.owner(run := runs[0].as_py())
    try:
        slots = session.held[run][1].feed(rows.chunk(0))
    except (Error, MemoryError) as error:
        _refusal(session, error)
        return pa.nulls(len(rows), pa.int64())
    if slots is None and len(rows) == len(_NOTHING_NEW):
        return _NOTHING_NEW
    return to_arrow(np.full(len(rows), -1) if slots is None else slots)


def last_refusal(runs: pa.ChunkedArray) -> pa.Array:
    return to_arrow([str(sessions.owner(runs[0].as_py()).refusal)] * len(runs))


def finish(tokens: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.Array:
    session = sessions.owner(token := tokens[0].as_py())
    held = session.held[token]
    planned = held if isinstance(held, Plan) else held[0]
    try:
        if isinstance(held, Plan):
            result = {name: to_arrow(values) for name, values in planned.run().items()}  # type: ignore[call-arg]
        else:
            session.release(token)
            result = _run_on(planned, held[1], cells.chunk(0).flatten())
        return pack(planned.columns, result)
    except (Error, MemoryError) as error:
        return pack(planned.columns, {}, _refusal(session, error))


def _run_on(planned: Any, intake: Any, cells: pa.StructArray) -> dict[str, pa.Array]:
    from fpduck.schema.reading import key_columns

    texts = {name: to_arrow(cells.field(f"k{at}")) for at, name in enumerate(key_columns(planned.scan.roles))}
    reading = intake.finish(to_numpy(cells.field("entry")), texts)
    result = {name: to_arrow(values) for name, values in planned.run(reading).items()}
    if BAG in result:
        result[BAG] = take(to_numpy(cells.field("entry"))[reading.entry], to_numpy(result[BAG]))
    return result


def no_home() -> str:
    """Found only where no database on the search path has models, and so a macro of this name."""
    return ""


def create_functions(cursor: duckdb.DuckDBPyConnection) -> None:
    def scalar(name: str, function: Callable[..., str], parameters: list[Any]) -> None:
        cursor.create_function(name, function, parameters, cursor.sqltype("VARCHAR"))

    def arrow(
        name: str, function: Callable[..., Any], parameters: Any, returns: Any, volatile: bool = False
    ) -> None:
        special: Any = {"type": "arrow", "null_handling": "special", "side_effects": volatile}
        cursor.create_function(name, function, parameters, returns, **special)

    scalar("__fp_begin", begin, ["VARCHAR"])
    scalar("__fp_note", note, ["BIGINT", "VARCHAR"])
    scalar("__fp_plan", plan, ["BIGINT"])
    scalar("__fp_home", no_home, [])
    arrow("__fp_open", open_run, None, "STRUCT(id BIGINT, use BOOLEAN[], refusal VARCHAR)", volatile=True)
    arrow("__fp_feed", feed, None, "BIGINT", volatile=True)
    arrow("__fp_refusal", last_refusal, None, "VARCHAR", volatile=True)
    arrow("__fp_finish", finish, None, ANSWER_TYPE, volatile=True)
    from fpduck.engine import public

    public.create_functions(arrow)
