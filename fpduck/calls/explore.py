"""fp_manova, fp_normality, fp_association and fp_pareto. They know no bags: every row counts alike."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from fpduck.calls.request import Plan, Request, Result
from fpduck.calls.scoring import group_names
from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.core.errors import InputError
from fpduck.core.limits import LARGEST_VALUE
from fpduck.core.progress import track
from fpduck.core.sql import quote
from fpduck.core.threads import single_threaded_blas
from fpduck.queries.scan import as_number
from fpduck.schema.kinds import kind
from fpduck.schema.reading import Reading
from fpduck.schema.roles import Scan, assign
from fpduck.stats import counts
from fpduck.stats.spread import independent, members
from fpduck.store.record import as_columns

_TEST = {"test": "VARCHAR", "statistic": "DOUBLE", "p_value": "DOUBLE"}


@dataclass(frozen=True)
class _LabelFirst(Scan):
    """Reads the label as the first factor: it varies within the one bag, and it is never a guess."""

    @property
    def guessed_text(self) -> tuple[str, ...]:
        return tuple(name for name in super().guessed_text if name != self.roles.factors[0])


def manova(request: Request) -> Plan:
    from fpduck.stats import manova as anova

    scan = _with_label(request, _with_features(request, factors=[]))
    columns = _TEST | dict.fromkeys(["f_value", "df1", "df2"], "DOUBLE")
    columns |= {"rows": "BIGINT", "features": "VARCHAR", "notes": "VARCHAR"}

    def run(reading: Reading) -> Result:
        data, features = reading.data, reading.data.vocabulary.features
        assert data.moments is not None
        classes = data.moments.take(np.flatnonzero(_labels(data) >= 0))
        if len(classes) < 2:
            raise InputError(
                f'fp_manova needs two classes in "{scan.roles.factors[0]}" among the rows that have every '
                f"feature, and there {'is one' if len(classes) else 'are none'}. Check label and features."
            )
        rows, notes = classes.n.sum(), [*reading.notes, *_skipped(scan)]
        if lost := int(data.cell_sizes().sum() - rows):
            notes.append(f"rows left out for a NULL label or a missing value: {lost:,}")
        hypothesis = anova.between(classes.n, np.nan_to_num(classes.mean))
        error = classes.matrices().sum(axis=0)
        kept = independent(hypothesis + error)
        found = {}
        if kept.any() and kept.sum() <= rows - len(classes):
            both = np.ix_(kept, kept)
            found = vars(anova.tests(hypothesis[both], error[both], len(classes), rows))
        notes += _limits(features, kept, bool(found), rows)
        same = {"rows": int(rows), "features": ", ".join(compress(features, kept)), "notes": "; ".join(notes)}
        return {"test": anova.TESTS, **found, **{name: [value] * 4 for name, value in same.items()}}

    return Plan(columns, run, scan, source=_labelled_if_complete(request.source, scan))


def normality(request: Request) -> Plan:
    from fpduck.stats.normality import TESTS, Usable, tests

    scan, seed = replace(_with_features(request), needs=("rows",)), request.whole("seed", 0)
    columns = {"levels": "VARCHAR", **_TEST, "rows": "BIGINT", "sample_rows": "BIGINT"}
    columns |= {"features": "VARCHAR", "notes": "VARCHAR"}

    @single_threaded_blas()
    def run(reading: Reading) -> Result:
        data, rows, features = reading.data, reading.data.rows, reading.data.vocabulary.features
        assert rows is not None
        names, parts, lines = group_names(data.vocabulary, data.codes), members(rows.cell, len(data.bag)), []
        for cell in track(_in_users_order(data), "testing", "group"):
            weight = rows.weight[parts[cell]]
            group = Usable.of(rows.x.take(parts[cell], axis=0), weight)
            lost = int(weight.sum() - group.weight.sum())
            notes = _skipped(scan) + [f"rows left out for a missing value: {lost:,}"] * bool(lost)
            notes += _limits(features, group.features, group.is_enough, group.weight.sum())
            if group.is_enough and group.is_thin:
                notes.append("few rows for so many features, so the p-values are rough")
            same = {
                "levels": names[cell].as_py(),
                "rows": int(group.weight.sum()),
                "features": ", ".join(compress(features, group.features)),
                "notes": "; ".join(notes),
            }
            for test, (statistic, p_value, used) in zip(TESTS, tests(group, seed)):
                lines.append(
                    {**same, "test": test, "statistic": statistic, "p_value": p_value, "sample_rows": used}
                )
        return as_columns(lines, columns)

    return Plan(columns, run, scan)


def association(request: Request) -> Plan:
    scan = _with_label(request, _with_factors(request))
    columns = {"factor": "VARCHAR", "levels": "BIGINT"}
    columns |= dict.fromkeys(["cramers_v", "theils_u", "theils_u_reverse"], "DOUBLE")

    def run(reading: Reading) -> Result:
        data = reading.data
        if data.bags == 0:
            return {}
        lines = associations(data, _labels(data), data.vocabulary.factor_order[1:])
        return as_columns(sorted(lines, key=lambda line: (-line["theils_u"], line["factor"])), columns)

    return Plan(columns, run, scan)


def associations(data: Data, label: Array, factors: Iterable[int]) -> list[dict[str, Any]]:
    """A line of fp_association for each of these factors. `label` (c,) is -1 for a cell to leave out."""
    lines, cells = [], np.flatnonzero(label >= 0)
    for at in factors if len(cells) else ():
        level, example = rank([data.codes[cells, at]], len(cells))
        table = np.zeros((len(example), label.max() + 1))
        np.add.at(table, (level, label[cells]), data.cell_sizes()[cells])
        lines.append(
            {
                "factor": data.vocabulary.factors[at],
                "levels": len(table),
                "cramers_v": counts.cramers_v(table),
                "theils_u": counts.theils_u(table),
                "theils_u_reverse": counts.theils_u(table.T),
            }
        )
    return lines


def pareto(request: Request) -> Plan:
    scan, coverage = _with_factors(request), request.arguments.get("coverage")
    coverage = 0.9 if coverage is None else coverage
    if isinstance(coverage, bool) or not isinstance(coverage, int | float) or not 0 < coverage <= 1:
        raise InputError(f"coverage is a share of the rows, above 0 and up to 1, not {coverage!r}.")
    columns = {"factor": "VARCHAR", "level": "VARCHAR", "count": "BIGINT"}
    columns |= {"cumulative_share": "DOUBLE", "kept": "BOOLEAN"}

    def run(reading: Reading) -> Result:
        data, words, lines = reading.data, reading.data.vocabulary, []
        for at in words.factor_order if data.bags else ():
            count = np.bincount(data.codes[:, at], data.cell_sizes())
            order, kept = np.argsort(-count, kind="stable"), counts.pareto_kept(count, coverage)
            for level, share in zip(order, np.cumsum(count[order]) / count.sum()):
                values = words.factors[at], words.levels[at][level], int(count[level]), share, kept[level]
                lines.append(dict(zip(columns, values)))
        return as_columns(lines, columns)

    return Plan(columns, run, scan)


def _with_features(request: Request, **given: Any) -> Scan:
    """With no bag to name, a whole-number column is as likely an id as a measurement, so it is no guess."""
    scan = replace(assign({**request.arguments, **given}, request.columns), call=request.call)
    if "features" in scan.inferred:
        real = tuple(name for name in scan.roles.features if kind(scan.type_of(name)) == "real")
        scan = replace(scan, roles=replace(scan.roles, features=real), inferred=scan.inferred - {"features"})
    if not scan.roles.features:
        raise InputError(f"fp_{request.call} needs numeric columns. List them in features.")
    return scan


def _skipped(scan: Scan) -> list[str]:
    """A note on the columns that `_with_features` took out."""
    placed = {*scan.roles.used(), *scan.roles.ignored, scan.multiplicity}
    names = ", ".join(f'"{name}"' for name in scan.columns if name not in placed)
    return [f"whole numbers left out, unless listed in features: {names}"] * bool(names)


def _with_factors(request: Request) -> Scan:
    scan = replace(assign({**request.arguments, "features": []}, request.columns), call=request.call)
    if not scan.roles.factors:
        raise InputError(f"fp_{request.call} needs categorical columns. List them in factors.")
    return scan


def _with_label(request: Request, scan: Scan) -> Scan:
    if scan.roles.label is None:
        raise InputError(f"fp_{request.call} needs label := 'column', the column that holds the classes.")
    roles = replace(scan.roles, label=None, factors=(scan.roles.label, *scan.roles.factors))
    return _LabelFirst(**{**vars(scan), "roles": roles})


def _labels(data: Data) -> Array:
    """(c,) each cell's level of the first factor, or -1 for NULL."""
    at = data.vocabulary.factor_order[0]
    is_null = np.array([level is None for level in data.vocabulary.levels[at]], bool)
    return np.where(is_null[data.codes[:, at]], -1, data.codes[:, at])


def _labelled_if_complete(source: str, scan: Scan) -> str:
    """The source, with no label on the rows that lack a value: cells would keep their other values."""
    label, features = quote(scan.roles.factors[0]), scan.roles.features
    numbers = (as_number(name, scan.type_of(name)) for name in features)
    present = [f"coalesce(abs({number}) <= {LARGEST_VALUE}, false)::INTEGER" for number in numbers]
    # A feature that no row has is not held against any.
    wanted = (
        f"SELECT list_sum([{', '.join(f'max({test})' for test in present)}]) FROM {source} AS __fp_source"
    )
    return f"""(
        SELECT CASE WHEN list_sum([{", ".join(present)}]) = ({wanted}) THEN {label} END AS {label},
               {", ".join(map(quote, [*features, *filter(None, [scan.multiplicity])]))}
        FROM {source} AS __fp_source)"""


def _in_users_order(data: Data) -> Array:
    """The cells, sorted by the factors as they were listed."""
    return rank([data.codes[:, at] for at in data.vocabulary.factor_order], len(data.bag))[1]


def _limits(features: tuple[str, ...], kept: Array, tested: bool, rows: float) -> list[str]:
    if not tested and (kept.any() or rows < 2):
        return ["too few distinct rows for these features"]
    idle = ", ".join(f'"{name}"' for name in compress(features, ~kept))
    return [f"left out as empty, constant or a function of the others: {idle}"] * bool(idle)
