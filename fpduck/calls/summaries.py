"""fp_cells and fp_features."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np

from fpduck.calls.request import BAG, Plan, Request, Result
from fpduck.cells.data import Vocabulary
from fpduck.core.arrays import take, to_arrow
from fpduck.core.errors import InputError, LimitError, nearest
from fpduck.core.limits import require_memory
from fpduck.core.sql import literal, quote
from fpduck.features import pooled
from fpduck.features.table import Layout, cell_statistics
from fpduck.queries.answer import without_clashes
from fpduck.queries.scan import as_text
from fpduck.schema.kinds import is_instant, lookup
from fpduck.schema.levels import Level, encode
from fpduck.schema.reading import Reading
from fpduck.schema.roles import Scan, assign, by_name

MAX_SUMMARIES = 25_000  # 1,000 features have about 20,000; DuckDB takes seconds to plan so many columns
_STATISTICS = {"feature": "VARCHAR", "rows": "BIGINT", "measured": "BIGINT"}
_STATISTICS |= dict.fromkeys(["mean", "sd", "min", "max"], "DOUBLE")


def cells(request: Request) -> Plan:
    scan = _scan(request, request.arguments)
    if not scan.roles.features:
        raise InputError("fp_cells needs numeric columns. List them in features, or use fp_composition.")
    factors = [name for name in scan.roles.factors if name not in scan.roles.bag]
    shown = dict(zip(factors, without_clashes(factors, list(_STATISTICS))))

    def run(reading: Reading) -> Result:
        data, words = reading.data, reading.data.vocabulary
        order = [words.features.index(name) for name in reading.roles.features]
        cell = np.repeat(np.arange(len(data.bag)), len(order))
        found = cell_statistics(data)
        summaries = {"mean": found.mean, "min": found.low, "max": found.high}
        with np.errstate(all="ignore"):
            summaries |= {"sd": pooled.sd(found), "measured": found.measured.astype(np.int64)}
        return {
            BAG: data.bag[cell],
            **{
                shown[name]: take(levels, codes[cell])
                for name, levels, codes in zip(words.factors, words.levels, data.codes.T)
                if name in shown
            },
            "feature": take(words.features, np.tile(np.array(order, np.int64), len(data.bag))),
            "rows": found.rows[cell].astype(np.int64),
            **{name: values[:, order].ravel() for name, values in summaries.items()},
        }

    return Plan({BAG: "BIGINT", **{shown[f]: scan.type_of(f) for f in factors}, **_STATISTICS}, run, scan)


def features(request: Request) -> Plan:
    # An inferred factor could be the label, which its columns would then give away.
    scan = _scan(request, {**request.arguments, "factors": request.value("factors") or []})
    dates = [name for name in scan.possible_times if is_instant(scan.type_of(name))]
    roles = replace(scan.roles, time=dates[0]) if len(dates) == 1 else scan.roles
    listed = _listed_levels(request, scan)
    looked_up = _stored_levels(request, scan, [name for name in roles.factors if name not in listed])
    levels = {name: _distinct((listed | looked_up)[name]) for name in roles.factors}
    layout, factors = Layout(roles.features, levels, roles.time is not None), by_name(roles.factors)
    per_level = sum(map(len, levels.values())) * (1 + len(roles.features) * len(pooled.POOLED))
    if per_level > MAX_SUMMARIES or len(names := layout.names()) > MAX_SUMMARIES:
        raise LimitError(
            f"fp_features would have more than {MAX_SUMMARIES:,} columns, which is the limit. "
            "List fewer factors, features or levels, or use fp_cells."
        )
    order = tuple(map(factors.index, roles.factors))
    known = Vocabulary(factors, scan.features, tuple(levels[name] for name in factors), (), order)

    def run(reading: Reading) -> Result:
        data = reading.data
        found = dict(zip(factors, data.vocabulary.levels))
        if any(len(found[name]) > len(levels[name]) for name in looked_up):
            raise InputError(
                "fp_features needs its columns before it runs, when it cannot read a source that is "
                f"temporary or not yet committed. Store it, or add levels := {literal(found | listed)}."
            )
        require_memory(8 * data.bags * len(names), "the summaries", "Use fewer bags, factors or features.")
        return {BAG: np.arange(data.bags), **dict(zip(names, layout.columns(data)))} if data.bags else {}

    scan = replace(scan, roles=roles, known=known, possible_times=(), inferred=frozenset())
    return Plan({BAG: "BIGINT", **dict.fromkeys(names, "DOUBLE")}, run, scan)


def _scan(request: Request, arguments: Mapping[str, Any]) -> Scan:
    """Rows with a NULL key are a bag, as they are in a GROUP BY."""
    if not arguments.get("bag"):
        raise InputError(
            f"fp_{request.call} needs bag := 'column', the column that says which thing a row is of."
        )
    return replace(assign(arguments, request.columns), call=request.call, learns=False)


def _listed_levels(request: Request, scan: Scan) -> dict[str, list[Level]]:
    given, factors, listed = request.value("levels") or {}, dict.fromkeys(scan.roles.factors, ""), {}
    if not isinstance(given, dict) or not all(isinstance(values, list) for values in given.values()):
        raise InputError("levels takes a list for each factor, as in levels := {'shift': ['day', 'night']}.")
    for name, values in given.items():
        if (factor := lookup(name, factors)) is None:
            raise InputError(f"levels names '{name}', which is not in factors. {nearest(name, factors)}")
        listed[factor] = [_spelt(value) for value in values]
    return listed


def _spelt(level: Any) -> Level:
    """As a scan spells it."""
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return level if level is None or isinstance(level, str) else str(level).lower()


def _stored_levels(request: Request, scan: Scan, factors: list[str]) -> dict[str, list[Level]]:
    """The levels that another connection sees. The run checks them against the source's own."""
    if not factors:
        return {}
    texts = (as_text(quote(name), scan.type_of(name)) for name in factors)
    lists = ", ".join(f"coalesce(list(DISTINCT {text}), [])[:{MAX_SUMMARIES + 1}]" for text in texts)
    with request.cursor(snapshot=True, with_calls=True) as cursor:
        try:
            cursor.execute(f"USE {quote(request.store.current)}")
            [found] = cursor.execute(f"SELECT {lists} FROM {request.source}").fetchall()
        except duckdb.InterruptException:
            raise
        except duckdb.Error:
            found = ([],) * len(factors)
    return dict(zip(factors, found))


def _distinct(levels: list[Level]) -> tuple[Level, ...]:
    return encode(to_arrow(levels), np.ones(len(levels)), exact=False).names
