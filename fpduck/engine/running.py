"""The functions that a call's query uses while it runs: open, feed, finish, poll, and lines.

Each gets whole Arrow batches, whose first column is a token. One that refuses returns NULL, for SQL's own
error() to raise the refusal: DuckDB would put its own words before an exception's.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fpduck.calls.request import Plan
from fpduck.core.arrays import Array, take, to_arrow, to_numpy
from fpduck.core.errors import Error, InputError
from fpduck.core.interrupts import Job
from fpduck.engine import sessions
from fpduck.queries.answer import NO_BAG, Lines

if TYPE_CHECKING:
    from fpduck.schema.intake import Intake
    from fpduck.schema.reading import Reading

_NOTHING_NEW = to_arrow(np.full(2048, -1))
_ANEW_FOR_EACH_ROW = (
    "this call is in a subquery that reads its source anew for each row of the outer query. Put the call in "
    "a MATERIALIZED CTE before that query, or store its result."
)


@dataclass
class Run:
    """One execution of a plan."""

    plan: Plan
    intake: "Intake | None" = None
    job: Job[Callable[[Array], pa.Array]] | None = None  # its result gives some bags' lines; None if refused
    bag_of_entry: Array | None = None  # for each row of `__fp_cells`: the bag that it stands for, or NO_BAG

    def abandon(self) -> None:
        if self.job is not None:
            self.job.abandon()


def open_run(tokens: pa.ChunkedArray, memory_limit: pa.ChunkedArray) -> pa.Array:
    """From a plan's token to that of a new run."""
    from fpduck.schema.intake import Intake

    session, plan = _held(tokens)
    try:
        intake = Intake(plan.scan, memory_limit=memory_limit[0].as_py())
        return to_arrow(np.full(len(tokens), session.hold(Run(plan, intake))))
    except (Error, MemoryError) as error:
        session.refuse(error)
        return pa.nulls(len(tokens), pa.int64())


def feed(tokens: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    """For each row, what `Intake.feed` says of it."""
    session, run = _held(tokens)
    try:
        if rows.type[0].name == "keys" and len(rows) > 1:
            raise InputError(_ANEW_FOR_EACH_ROW)
        slots = run.intake.feed(rows.chunk(0))
    except (Error, MemoryError) as error:
        session.refuse(error)
        return pa.nulls(len(rows), pa.int64())
    if slots is None and len(rows) == len(_NOTHING_NEW):
        return _NOTHING_NEW
    return to_arrow(np.full(len(rows), -1) if slots is None else slots)


def finish(tokens: pa.ChunkedArray, _counts: pa.ChunkedArray) -> pa.Array:
    """Once all is fed, starts the call's work, and returns the run's token."""
    session, run = _held(tokens)
    if isinstance(run, Plan):  # one that reads no source is not opened
        run = Run(run, job=Job(partial(_all_at_once, run)))
        return to_arrow(np.full(len(tokens), session.hold(run)))
    intake, run.intake = run.intake, None
    try:
        if intake is None or len(tokens) > 1:
            raise InputError(_ANEW_FOR_EACH_ROW)
        reading, run.bag_of_entry = _reading(intake)
        run.job = Job(partial(_on_demand if run.plan.by_bag else _all_at_once, run.plan, reading))
    except (Error, MemoryError) as error:
        session.refuse(error)
        run.job = None
    return to_arrow(tokens)


def poll(tokens: pa.ChunkedArray) -> pa.Array:
    """Whether the work has ended."""
    session, run = _held(tokens)
    try:
        if run.job is not None:
            if is_done := run.job.poll():
                run.job.result()
            return to_arrow(np.full(len(tokens), is_done))
    except (Error, MemoryError) as error:
        session.refuse(error)
    return pa.nulls(len(tokens), pa.bool_())


def last_refusal(tokens: pa.ChunkedArray) -> pa.Array:
    return to_arrow([str(_held(tokens)[0].refusal)] * len(tokens))


def is_bag(tokens: pa.ChunkedArray, entries: pa.ChunkedArray) -> pa.Array:
    """Picks one entry for each bag, and the one for lines that have no bag."""
    entry = to_numpy(entries)
    return to_arrow((entry == NO_BAG) | (_held(tokens)[1].bag_of_entry[entry] != NO_BAG))


def lines(tokens: pa.ChunkedArray, entries: pa.ChunkedArray) -> pa.Array:
    session, run = _held(tokens)
    entry = to_numpy(entries)
    try:
        return run.job.result()(entry if run.bag_of_entry is None else run.bag_of_entry[entry])
    except (Error, MemoryError) as error:
        session.refuse(error)
        raise session.refusal from None  # type: ignore[misc]


def _held(tokens: pa.ChunkedArray) -> tuple[sessions.Session, Any]:
    session = sessions.owner(token := tokens[0].as_py())
    return session, session.held[token]


def _reading(intake: "Intake") -> tuple["Reading", Array]:
    reading, entries = intake.finish(), intake.slots
    bag_of_entry = np.full(entries.max(initial=-1) + 2, NO_BAG)  # the last place is that of the entry -1
    bag_of_entry[entries[reading.entry]] = np.arange(len(reading.entry))
    return reading, bag_of_entry


def _all_at_once(plan: Plan, *reading: "Reading") -> Callable[[Array], pa.Array]:
    return Lines(plan.columns, plan.run(*reading)).of


def _on_demand(plan: Any, reading: "Reading") -> Callable[[Array], pa.Array]:
    def lines_of(bags: Array) -> pa.Array:
        wanted = np.zeros(reading.data.bags, bool)
        wanted[bags[bags != NO_BAG]] = True
        chosen = np.flatnonzero(wanted)
        kept = {name: take(values, chosen) for name, values in reading.kept.items()}
        some = replace(reading, data=reading.data.take(wanted), kept=kept, entry=reading.entry[chosen])
        result = plan.run(some) if len(chosen) else {}
        return Lines(plan.columns, result).of(np.where(bags == NO_BAG, NO_BAG, np.searchsorted(chosen, bags)))

    return lines_of
