"""Fuzzy pattern matching, and its improved form that also asks for a training row in the same joint bin."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data
from fpduck.core.arrays import Array, table
from fpduck.core.options import Option, Options
from fpduck.learners.folds import stratified_group_folds
from fpduck.methods.fuzzy.bins import Extent
from fpduck.methods.fuzzy.counts import Counts
from fpduck.methods.fuzzy.kernels import AGGREGATES
from fpduck.methods.fuzzy.scorer import FuzzyScorer
from fpduck.methods.fuzzy.validation import BIN_COUNTS, SEARCH_ROWS, ErrorRates, Setting, Validator
from fpduck.methods.holdout import NOT_TRIED, sample_bags
from fpduck.methods.protocol import Ability, Fit, Model

OUTER_FOLDS = 5  # as in fp_cross_validate
# Leave-one-out is tried on about this many rows, but on enough bags to mean something.
TESTED_ROWS, FEWEST_TESTED = 20_000, 50


class Fpm:
    needs: Literal["rows"] = "rows"
    can: frozenset[Ability] = frozenset({"update", "explain", "unit_free", "independent"})
    keeps_data = False
    max_factors = 1_000
    options: ClassVar = {
        "bins": Option(None, int, low=1, high=10_000),
        "tolerance": Option(None, float, low=0, high=100),
        "aggregate": Option("min", str, AGGREGATES),
        "bounds": Option(None, list),
    }
    scores: ClassVar = {"possibility": "DOUBLE", "votes": "DOUBLE"}
    reasons: ClassVar = dict.fromkeys(("possibility", "runner_up_possibility", "best_possibility"), "DOUBLE")
    details = ("histograms", "outside", "bounds", "settings", "search")
    joint = False

    def fit(self, data: Data, options: Options) -> Fit:
        validator = Validator(data, Extent.of(data, options["bounds"]), options, self.joint)
        rows = data.cell_sizes().sum()
        most = max(int(TESTED_ROWS * data.bags / rows), FEWEST_TESTED)
        searches = bool(data.vocabulary.features) and None in (options["bins"], options["tolerance"])
        # A large table can spare bags that the search never sees. A small one is searched again per fold.
        spares = searches and rows > 3 * SEARCH_ROWS and data.bags >= 2 * FEWEST_TESTED
        tested = sample_bags(data, min(most, data.bags // 2) if spares else most, seed=1)
        spares = spares and not tested.all()

        tried = validator.search(~tested if spares else np.ones(data.bags, bool)) if searches else {}
        setting = next(iter(tried), (options["bins"] or BIN_COUNTS[0], options["tolerance"] or 0.0))
        counts = validator.count(setting)
        left_out = np.full(data.bags, NOT_TRIED)
        bags, verdicts = validator.leave_out(counts, setting[1], validator.rows_of(tested))
        left_out[bags] = verdicts
        held_out = _nested(validator, tested, setting, left_out) if searches and not spares else left_out

        rates = ErrorRates.of(left_out, data.label)
        tables = counts.to_tables(data.vocabulary)
        tables |= {"settings": _rates_table({setting: rates}), "search": _rates_table(tried)}
        notes = [f"chose {setting[0]} bins and tolerance {setting[1]:g}"] * searches
        if rates.rejected:
            notes.append(
                f"leave-one-out rejects {rates.rejected:.1%} of bags, which cv_accuracy counts as wrong"
            )
        return Fit(tables, held_out, (*notes, *(_uncounted(data, counts) if options["bounds"] else ())))

    def update(self, model: Model, added: Data) -> Fit:
        old = Counts.from_tables(model.tables, model.vocabulary)
        sizes = old.bins.sizes.copy()
        sizes[: old.bins.factors] = [len(levels) for levels in added.vocabulary.levels]
        new = Counts.of(added, replace(old.bins, sizes=sizes), self.joint)
        settings = model.tables["settings"]
        setting = settings["bins"][0].as_py(), settings["tolerance"][0].as_py()
        tables = old.plus(new).to_tables(added.vocabulary)
        tables |= {
            "settings": _rates_table({setting: ErrorRates(np.nan, np.nan)}),
            "search": model.tables["search"],
        }
        return Fit(tables, None, _uncounted(added, new))

    def load(self, model: Model) -> FuzzyScorer:
        counts = Counts.from_tables(model.tables, model.vocabulary)
        return FuzzyScorer(counts.bins, counts.rule(model.options["aggregate"]))


class Ifpm(Fpm):
    joint = True


def _nested(validator: Validator, tested: Array, chosen: Setting, left_out: Array) -> Array | None:
    """Leave-one-out verdicts, each under the setting that a search without its fold would choose."""
    fold = stratified_group_folds(validator.data.label, validator.data.cv_group, OUTER_FOLDS)
    if fold.max() == 0:
        return None
    settings = [next(iter(validator.search(fold != k))) for k in range(fold.max() + 1)]
    held_out = left_out.copy()
    for setting in set(settings) - {chosen}:
        if (bags := tested & np.array([own == setting for own in settings])[fold]).any():
            at, verdicts = validator.leave_out(validator.count(setting), setting[1], validator.rows_of(bags))
            held_out[at] = verdicts
    return held_out


def _rates_table(by_setting: dict[Setting, ErrorRates]) -> pa.Table:
    return table(
        {
            "bins": np.array([bins for bins, _ in by_setting], np.int64),
            "tolerance": np.array([tolerance for _, tolerance in by_setting], float),
            "wrong": np.array([rates.wrong for rates in by_setting.values()], float),
            "rejected": np.array([rates.rejected for rates in by_setting.values()], float),
        }
    )


def _uncounted(data: Data, counts: Counts) -> tuple[str, ...]:
    """A note on the values that fell in no bin."""
    bins = counts.bins
    counted = np.add.reduceat(counts.counts.sum(axis=1), bins.starts[:-1])[bins.factors :]
    lost = data.measured().sum(axis=0) - counted
    if not lost.any():
        return ()
    return (
        f"{lost.sum():,.0f} values lie outside the bounds, in no bin, most of them in "
        f'"{data.vocabulary.features[lost.argmax()]}": fit again with wider bounds to learn from them',
    )
