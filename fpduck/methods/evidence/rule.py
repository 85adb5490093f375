"""A fitted evidence rule: all that is stored, and the scores that it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.caching import cached_property
from fpduck.core.threads import parallel_map, single_threaded_blas
from fpduck.features.adjusting import Adjuster
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.profile import SIZES
from fpduck.features.scaling import Scaler
from fpduck.features.sequences import Sequences
from fpduck.learners.conformal import ConformalIntervals
from fpduck.learners.stacking import Stack
from fpduck.learners.target import TargetScale
from fpduck.methods.evidence.absences import Absences
from fpduck.methods.evidence.ensemble import BagEnsemble, Inputs
from fpduck.methods.evidence.gaps import GapCounts
from fpduck.methods.evidence.novelty import Novelty
from fpduck.methods.evidence.outliers import OutlierDetector
from fpduck.methods.evidence.residuals import CellModel, Residuals
from fpduck.methods.evidence.silences import Silences, lags
from fpduck.methods.evidence.stuck import StuckLimits

T = TypeVar("T")
BLOCK_BUDGET = 2_000_000  # numbers at a time, so that memory does not grow with the bags
MAX_BLOCK = 25_000  # cells, whose arrays then stay in the processor's cache
# Weights fitted with a telling feature overstate the rest, so they shrink by this power of what remains.
HUMILITY = 0.7
INCOMPLETE = 0.25  # the trust that is left where rows are absent: most summaries are then distorted
SOME_ROWS = 1 / 3  # to the ensemble, a feature that is missing in this share of a bag's rows is lost


@dataclass(frozen=True)
class Rule:
    hierarchy: FactorHierarchy
    scaler: Scaler
    adjuster: Adjuster
    cells: CellModel
    ensemble: BagEnsemble | None
    stack: Stack  # of the CELL_TERMS, beside the ensemble
    baseline: Array  # the scores of a bag of which nothing is known
    fallback: Stack  # of the CELL_TERMS alone: it takes over as far as the ensemble is not trusted
    fallback_error: float  # its mean error on held-out bags, for a number
    outliers: OutlierDetector
    novelty: Novelty
    gaps: GapCounts
    absences: Absences
    silences: Silences
    stuck: StuckLimits
    classes: Array  # the codes of those that had bags
    target: TargetScale | None
    intervals: ConformalIntervals | None

    @property
    def uses_time(self) -> bool:
        return self.ensemble is not None and self.ensemble.encoder.profile.timed

    def blocks(self, data: Data, work: Callable[["Block"], T], *, every_cell: bool = False) -> list[T]:
        """`work` on blocks of whole bags."""
        d, classes = len(self.scaler.by), len(self.classes)
        # A cell with an unfamiliar gap may need fingerprints of its own.
        per_cell = (
            10 * (d + classes) + 4 * classes * d * d * self.gaps.unfamiliar(data.measured(), data.bag).any()
        )
        starts = data.bag[:: int(np.clip(BLOCK_BUDGET // per_cell, 1, MAX_BLOCK))]
        if self.ensemble:
            starts = np.append(
                starts, np.arange(0, data.bags, max(BLOCK_BUDGET // self.ensemble.encoder.width, 1))
            )
        starts = np.searchsorted(data.bag, np.unique(starts)).tolist()

        def run(span: tuple[int, int]) -> T:
            with np.errstate(all="ignore"):  # wild values may overflow, and what is missing is NaN
                return work(Block(self, data, np.arange(*span), every_cell))

        with single_threaded_blas():
            return parallel_map(run, zip(starts, [*starts[1:], len(data.bag)]))


class Block:
    """Some whole bags under a rule. Each part is worked out when it is first needed."""

    def __init__(self, rule: Rule, data: Data, place: Array, every_cell: bool) -> None:
        raw = rule.scaler.cells(rule.hierarchy, data, place)
        self.rule, self.data, self.first_bag = rule, data, int(data.bag[place[0]])
        self.cut = np.zeros(raw.bags, bool)  # it lost cells of unknown conditions
        if not every_cell and not (usable := rule.novelty.usable(raw)).all():
            self.cut[raw.bag[~usable]] = True
            raw = rule.scaler.cells(rule.hierarchy, data, place[usable])
        self.bags, self.rows = rule.adjuster.of(raw), raw.rows_per_bag()
        self.gaps = rule.gaps.unfamiliar(raw.measured, raw.bag)

    @cached_property
    def residuals(self) -> Residuals:
        return self.rule.cells.residuals(self.bags, gaps=self.gaps)

    @cached_property
    def sequences(self) -> Sequences | None:
        return (
            None if self.data.series is None else Sequences.of(self.data, self.bags, self.rule.adjuster.caps)
        )

    @cached_property
    def lacking(self) -> Array:
        """(bags, d) the share of rows in which each feature is missing in an unfamiliar way."""
        if not self.gaps.any():
            return np.zeros((len(self.rows), self.gaps.shape[1]))
        rows = self.residuals.per_bag(self.gaps * self.bags.raw.n[:, None])
        return rows / self.rows[:, None]

    @cached_property
    def inputs(self) -> Inputs:
        """A summary that an odd size or an unfamiliar gap would distort is that of a typical bag."""
        assert self.rule.ensemble is not None
        encoder, sequences = self.rule.ensemble.encoder, self.sequences if self.rule.uses_time else None
        values, columns = encoder.profile.of(self.bags, sequences), encoder.profile.columns
        if (odd := self.cut | self.rule.novelty.odd_size(self.rows)).any():
            at = np.flatnonzero([column.summary in SIZES for column in columns])
            values[np.ix_(at, odd)] = encoder.typical[at, None]
        if self.unmeasured.any():
            lacks = np.vstack([self.unmeasured.T > 0, np.zeros(len(odd), bool)])
            paired = [column.other if column.summary == "correlation" else -1 for column in columns]
            raw = np.array([not column.adjusted for column in columns])[:, None]
            distorted = (lacks[[column.feature for column in columns]] | lacks[paired]) & (
                raw | np.isnan(values)
            )
            values = np.where(distorted, encoder.typical[:, None], values)
        return Inputs(encoder, values, sequences)

    @cached_property
    def absent_levels(self) -> Array:
        return self.rule.absences.of_levels(self.bags.raw, self.rows)

    @cached_property
    def lags(self) -> Array:
        assert self.sequences is not None
        return lags(self.sequences, self.rule.absences)

    @cached_property
    def stale(self) -> Array:
        """bool, as `lags`. It counts only where order does."""
        silences = self.rule.silences
        if not self.rule.uses_time or self.sequences is None:
            return np.zeros((len(self.rows), len(silences.longest_lag)), bool)
        return silences.stale(self.sequences, self.lags)

    @cached_property
    def unmeasured(self) -> Array:
        """(bags, d) as `lacking`, but a feature that has gone stale is wholly lost."""
        return np.maximum(self.lacking, self.stale[:, : self.gaps.shape[1]])

    @cached_property
    def lost_levels(self) -> Array:
        return self.absent_levels | self.stale[:, self.gaps.shape[1] :]

    @cached_property
    def lacks_rows(self) -> Array:
        """(bags,) bool: those of some level, or any recent ones."""
        lacks = np.asarray(self.lost_levels.any(axis=1))
        if self.rule.uses_time and self.sequences:
            lacks |= self.rule.silences.of_bags(self.sequences)
        return lacks

    @cached_property
    def lost(self) -> Array:
        """(bags,) the share of what the readings tell that is missing."""
        return np.maximum(self._share_told_by(self.unmeasured), self.rule.absences.lost(self.lost_levels))

    def _share_told_by(self, features: Array) -> Array:
        ensemble = self.rule.ensemble
        return features @ ensemble.importance if ensemble else features.max(axis=1, initial=0)

    @cached_property
    def trust(self) -> Array:
        """(bags, 1) in the ensemble, which cannot allow for few rows or for gaps as the cells' terms do."""
        told = self._share_told_by(np.minimum(self.unmeasured / SOME_ROWS, 1))
        trust = self.rule.novelty.trust(self.rows) * np.square(1 - np.maximum(told, self.lost))
        return (trust * np.where(self.lacks_rows, INCOMPLETE, 1))[:, None]

    @cached_property
    def cell_weights(self) -> Array:
        """(bags, CELL_TERMS)."""
        fallback = np.maximum(1 - self.lost[:, None], 0) ** HUMILITY * self.rule.fallback.weight
        return self.trust * self.rule.stack.weight + (1 - self.trust) * fallback

    @cached_property
    def fallback_intercept(self) -> Array:
        """(bags, width)."""
        lost = self.lost[:, None]
        return (1 - lost) * self.rule.fallback.intercept + lost * self.rule.baseline

    @cached_property
    def ensemble_terms(self) -> Array:
        """(terms, bags, width)."""
        if self.rule.ensemble is None:
            return np.zeros((0, len(self.rows), len(self.rule.stack.intercept)))
        return self.rule.ensemble.terms(self.inputs)

    @cached_property
    def ensemble_scores(self) -> Array:
        """(bags, width) with the intercept."""
        weight = self.rule.ensemble.weight if self.rule.ensemble else np.zeros(0)
        return Stack(weight, self.rule.stack.intercept).scores(self.ensemble_terms)

    @cached_property
    def scores(self) -> Array:
        """(bags, width) logits, or the number in standard units."""
        rule, weight = self.rule, self.cell_weights
        terms = self.residuals.terms(self.residuals.sums(weight[:, :6].any(axis=0).reshape(3, 2)))
        of_cells = np.einsum("bt,tbk->bk", weight, terms)
        of_cells = of_cells if rule.target is None else of_cells @ rule.target.band_mean[:, None]
        return of_cells + self.trust * self.ensemble_scores + (1 - self.trust) * self.fallback_intercept


def difficulty_signs(prediction: Array, terms: Array, inputs: Inputs | None, rows: Array) -> Array:
    """(signs, bags) of how hard a bag is: the prediction, the terms' disagreement, and its profile."""
    disagreement = terms[..., 0].std(axis=0) if len(terms) else np.zeros(len(rows))
    basic = (
        np.zeros((0, len(rows)))
        if inputs is None
        else inputs.values[inputs.encoder.binner.column[inputs.encoder.chosen_basic]]
    )
    return np.vstack([prediction.round(6), disagreement.round(6), rows, basic])
