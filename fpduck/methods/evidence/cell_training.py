"""Fitting the cells' terms: on all the bags, and without each fold."""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.caching import cached_property
from fpduck.core.codes import scramble
from fpduck.core.errors import LimitError
from fpduck.core.threads import parallel_map
from fpduck.features.adjusting import Adjusted, Adjuster
from fpduck.features.conditions import ConditionEffects
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.scaling import Scaler
from fpduck.methods.evidence.absences import Absences
from fpduck.methods.evidence.departures import BagDepartures, Departures, class_distances
from fpduck.methods.evidence.mix import Mix, mixes
from fpduck.methods.evidence.novelty import Novelty
from fpduck.methods.evidence.outliers import OutlierDetector
from fpduck.methods.evidence.regimes import Regimes
from fpduck.methods.evidence.residuals import CellModel, Residuals
from fpduck.methods.evidence.sample import Sample

# Means and covariances settle long before a large table ends, so they are read from samples of its cells.
FOLD_CELLS, FINAL_CELLS = 20_000, 60_000
RARE_BAGS = 200  # a class keeps the cells of about this many bags, however small its share
MAX_MODEL = 20_000_000  # classes x (features squared, or levels)
EVERY_TERM = np.ones((3, 2), bool)


@dataclass(frozen=True)
class HeldOut:
    terms: Array  # (CELL_TERMS, sampled bags, width)
    outliers: OutlierDetector
    withheld: Array  # (sampled bags,) bool


class CellTraining:
    def __init__(self, data: Data, sample: Sample) -> None:
        self.data, self.sample, self.hierarchy = data, sample, FactorHierarchy.of(data)
        classes, d = sample.outcome.classes, len(data.vocabulary.features)
        _check_size(classes, d, self.hierarchy.levels)
        self.level, self.node = self.hierarchy.locate(data.codes)
        self.absences = Absences.fit(data, self.level)
        self.label, self.fold = sample.all_outcomes.label[data.bag], sample.all_folds[data.bag]
        self.regimes = Regimes.choose(self.hierarchy, self.node, classes, d)
        # A cell's turn follows from its bag and its group, whatever the order of a bag's cells.
        turn = scramble(data.bag * len(self.hierarchy.key) + self.node[-1]) / 2.0**64 * len(data.bag)
        least = RARE_BAGS / np.bincount(sample.all_outcomes.label) * len(data.bag) / FINAL_CELLS
        turn /= np.clip(least, 1, max(len(data.bag) / FINAL_CELLS, 1))[self.label] if classes <= 20 else 1
        drawn = np.flatnonzero(turn < FINAL_CELLS)
        drawn = drawn[np.argsort(turn[drawn])]
        self.scaler = Scaler.fit(self.hierarchy, data, drawn[:FOLD_CELLS])
        raw = self.scaler.cells(self.hierarchy, data, np.sort(drawn))
        self.adjuster, self.tame = Adjuster.fit(
            self.hierarchy, raw, order := np.searchsorted(raw.place, drawn)
        )
        self.drawn, self.for_folds = self.adjuster.of(raw), np.sort(order[:FOLD_CELLS])

    @cached_property
    def sampled(self) -> Adjusted:
        """The sampled bags, whole."""
        place = np.flatnonzero(self.sample.sampled[self.data.bag])
        if np.array_equal(place, self.drawn.raw.place):
            return self.drawn
        return self.adjuster.of(self.scaler.cells(self.hierarchy, self.data, place))

    @cached_property
    def mixes(self) -> list[Mix]:
        return self._mixes(self.fold)

    def final(self) -> tuple[CellModel, Novelty]:
        model = self._model(self.adjuster.effects, self.mixes[-1], np.arange(len(self.tame)))
        rows = np.bincount(self.data.bag, self.data.cell_sizes())
        return model, Novelty.fit(self.hierarchy, self.level, self.adjuster.effects, self.fold, rows)

    def held_out(self, trends: Array) -> HeldOut:
        """`trends` holds the sampled bags' watched trends."""
        sample, bags, folds = self.sample, self.sampled, np.unique(self.sample.fold)

        def without(fold: int) -> tuple[Residuals, Array, Departures]:
            residuals = self._residuals(sample.all_folds != fold, sample.fold == fold, self.mixes[fold])
            with np.errstate(all="ignore"):  # wild values may overflow, and what is missing is NaN
                return residuals, residuals.sums(EVERY_TERM), Departures.of(residuals)

        self.mixes  # noqa: B018  # once, before the threads ask
        found = parallel_map(without, folds, worthwhile=bags.cells.mean.size > 20_000)
        back = np.argsort(np.argsort(sample.fold, kind="stable"))
        terms = np.concatenate([residuals.terms(sums) for residuals, sums, _ in found], axis=1)[:, back]
        distances = np.concatenate([class_distances(residuals, sums) for residuals, sums, _ in found])[back]
        whole = BagDepartures(*(np.concatenate(parts)[back] for parts in zip(*(d.bags for *_, d in found))))
        fair = sample.fair[sample.sampled]
        outliers = OutlierDetector.fit(
            whole, distances, trends, found[0][0], sample.outcome.label, sample.fold, fair
        )
        withheld = np.concatenate(
            [outliers.withheld(residuals, departures, self.absences) for residuals, _, departures in found]
        )
        return HeldOut(sample.as_scores(terms), outliers, withheld[back])

    def terms(self, training: Array, tested: Array) -> Array:
        """Of the sampled bags in the mask `tested`, by a fit on the bags in the mask `training`."""
        residuals = self._residuals(training, tested, self._mixes(1 - training[self.data.bag])[1])
        return self.sample.as_scores(residuals.terms(residuals.sums(EVERY_TERM)))

    def _mixes(self, fold: Array) -> list[Mix]:
        return mixes(self.hierarchy, self.level, self.node, self.label, self.sample.outcome.classes, fold)

    def _residuals(self, training: Array, tested: Array, mix: Mix) -> Residuals:
        used = self.for_folds[training[self.data.bag[self.drawn.raw.place[self.for_folds]]]]
        used = used if len(used) else self.for_folds  # a lone bag can only be compared with itself
        model = self._model(ConditionEffects.fit(self.hierarchy, self.drawn.raw, self.tame, used), mix, used)
        return model.residuals(self.sampled, np.flatnonzero(tested[self.sampled.raw.bag]))

    def _model(self, effects: ConditionEffects, mix: Mix, at: Array) -> CellModel:
        label = self.label[self.drawn.raw.place[at]]
        return CellModel.fit(effects, self.adjuster.residual_range, self.regimes, mix, self.drawn, at, label)


def _check_size(classes: int, features: int, levels: int) -> None:
    if classes * max(features**2, levels) > MAX_MODEL:
        raise LimitError(
            f"a model of {classes:,} classes, {features:,} features and {levels:,} levels would not fit in "
            f"memory: the limit is {MAX_MODEL:,} for classes times features squared, and for classes times "
            "levels. List fewer features or factors, or merge classes."
        )
