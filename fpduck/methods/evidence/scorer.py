"""What the calls ask of a fitted rule: scores, reasons, anomalies and effects."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data, Vocabulary
from fpduck.core.arrays import Array, take
from fpduck.core.caching import cached_property
from fpduck.features.profile import Column
from fpduck.learners.outcome import softmax
from fpduck.learners.ranking import best_two, class_order
from fpduck.methods.evidence import outliers as signs
from fpduck.methods.evidence.anomalies import SUMMARIES, anomalies_of
from fpduck.methods.evidence.departures import (
    Departures,
    watched_trends,
)
from fpduck.methods.evidence.effects import effects_of
from fpduck.methods.evidence.reasons import explained, joined
from fpduck.methods.evidence.rule import Block, Rule, difficulty_signs
from fpduck.methods.evidence.units import column_names
from fpduck.methods.protocol import Anomalies, Reasons, Scores

BASELINE_ERROR = 0.8  # the mean error of predicting the mean, in standard units, for a normal target


def standing(logits: Array) -> tuple[Array, Array]:
    """The best two classes. Exact ties go by the classes' names, whatever the rounding."""
    return best_two(class_order(logits - 1e-10 * np.arange(logits.shape[1])))


@dataclass(frozen=True)
class EvidenceScorer:
    rule: Rule
    vocabulary: Vocabulary

    def score(self, data: Data) -> Scores:
        rule = self.rule
        scores, error, unusual, withheld, incomplete = map(
            np.concatenate, zip(*rule.blocks(data, self._judge))
        )
        flags: dict = {"unusual": unusual, "withheld": withheld, "incomplete": incomplete}
        if (target := rule.target) is None:
            probability = np.zeros((data.bags, len(self.vocabulary.classes) or 1))
            probability[:, rule.classes] = softmax(np.ascontiguousarray(scores.T)).T
            first, second = standing(scores)
            return Scores(
                rule.classes[first], np.where(second < 0, -1, rule.classes[second]), probability, **flags
            )
        value = target.bounded(scores[:, 0])

        def interval(coverage: float) -> tuple[Array, Array]:
            assert rule.intervals is not None
            half = error * rule.intervals.multiplier(scores[:, 0], coverage)
            return target.in_users_units(value - half), target.in_users_units(value + half)

        none = np.zeros(data.bags, np.int64)
        return Scores(none, none - 1, value=target.in_users_units(value), interval=interval, **flags)

    def explain(self, data: Data, positive: int | None = None) -> Reasons:
        def explain(block: Block) -> list[list[Array]]:
            if self.rule.target is not None:
                return explained(block, None)
            first, second = standing(block.scores)
            if positive is not None:
                chosen = np.flatnonzero(self.rule.classes == positive)[0]
                first, second = np.full(len(first), chosen), np.where(first == chosen, second, first)
            return explained(block, (first, np.where(second < 0, first, second)))

        return joined(self.rule.blocks(data, explain), data.vocabulary)

    def anomalies(self, data: Data) -> Anomalies:
        used = (np.arange(len(signs.SIGNS)) != signs.TREND) | (data.series is not None)
        found = self.rule.blocks(data, lambda block: anomalies_of(block, used), every_cell=True)
        score, cell, feature, summary, value, typical = map(np.concatenate, zip(*found))
        shares = [Column("share", level=level) for level in self.rule.absences.level.tolist()]
        absent = [f"share of {name}" for name in column_names(self.rule, self.vocabulary, shares)["levels"]]
        named = take([*SUMMARIES, *absent], summary)
        return Anomalies(score, self.rule.outliers.p_value(score, used), cell, feature, named, value, typical)

    def effects(self, training: Data) -> pa.Table:
        return effects_of(self.rule, training)

    @cached_property
    def _status_signs(self) -> Array:
        """Those that cost little beside the verdict."""
        return np.arange(len(signs.SIGNS)) < signs.TREND + self.rule.uses_time

    @cached_property
    def _unusual_above(self) -> float:
        return self.rule.outliers.unusual_above(self._status_signs)

    def _judge(self, block: Block) -> tuple[Array, ...]:
        rule, found = self.rule, Departures.of(block.residuals)
        trends = watched_trends(block.sequences) if rule.uses_time and block.sequences else None
        strangeness = rule.outliers.score(rule.outliers.signs(found.bags, None, trends), self._status_signs)
        unusual = strangeness > self._unusual_above
        unusual[block.bags.raw.bag[rule.stuck.cells(block.bags.raw)[0]]] = True
        withheld = rule.outliers.withheld(block.residuals, found, rule.absences)
        incomplete = block.lacks_rows | block.stale.any(axis=1)
        return block.scores, _expected_error(block), unusual, withheld, incomplete


def _expected_error(block: Block) -> Array:
    """What held-out bags never showed makes for a larger error than theirs: few rows, gaps and new levels."""
    rule = block.rule
    if rule.intervals is None:
        return np.zeros(len(block.rows))
    signs = difficulty_signs(
        block.scores[:, 0], block.ensemble_terms, block.inputs if rule.ensemble else None, block.rows
    )
    usual = rule.intervals.expected_error(signs)
    with_few_rows = np.minimum(
        usual**2 * np.maximum(rule.novelty.small / block.rows, 1), np.maximum(usual, BASELINE_ERROR) ** 2
    )
    unknown = np.maximum(block.lost, rule.novelty.new_share(block.bags.raw))
    return np.sqrt(
        with_few_rows + (1 - block.trust[:, 0]) * rule.fallback_error**2 + unknown * BASELINE_ERROR**2
    )
