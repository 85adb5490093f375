"""What the calls ask of a fitted rule: scores, reasons, anomalies and effects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data, Vocabulary
from fpduck.core.arrays import Array, take
from fpduck.learners.outcome import softmax
from fpduck.learners.ranking import best_two, class_order
from fpduck.methods.evidence import outliers as signs
from fpduck.methods.evidence.departures import (
    DISTANCES,
    WATCHED_TRENDS,
    Departures,
    class_distances,
    watched_trends,
)
from fpduck.methods.evidence.effects import effects_of
from fpduck.methods.evidence.reasons import explained, joined
from fpduck.methods.evidence.rule import Block, Rule, difficulty_signs
from fpduck.methods.evidence.units import cell_scale, feature_scale
from fpduck.methods.protocol import Anomalies, Reasons, Scores

DEPARTING = ("mean", "sd", *(summary.name for summary in WATCHED_TRENDS))
BASELINE_ERROR = 0.8  # the mean error of predicting the mean, in standard units, for a normal target
COLLAPSED = 100.0  # the sign of a range that has collapsed: far above any ordinary bag's


def standing(logits: Array) -> tuple[Array, Array]:
    """The best two classes. Exact ties go by the classes' names, whatever the rounding."""
    return best_two(class_order(logits - 1e-10 * np.arange(logits.shape[1])))


@dataclass(frozen=True)
class EvidenceScorer:
    rule: Rule
    vocabulary: Vocabulary

    def score(self, data: Data) -> Scores:
        rule = self.rule
        scores, error, unusual, withheld = map(np.concatenate, zip(*rule.blocks(data, self._judge)))
        flags: dict = {"unusual": unusual, "withheld": withheld}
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
        found = self.rule.blocks(data, lambda block: self._departing(block, used), every_cell=True)
        score, cell, feature, summary, value, typical = map(np.concatenate, zip(*found))
        named = take(DEPARTING, np.where(feature < 0, -1, summary))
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
        rule, raw, found = self.rule, block.bags.raw, Departures.of(block.residuals)
        trends = watched_trends(block.sequences) if rule.uses_time and block.sequences else None
        strangeness = rule.outliers.score(rule.outliers.signs(found.bags, None, trends), self._status_signs)
        error = np.zeros(raw.bags)
        if rule.intervals is not None:
            inputs = block.inputs if rule.ensemble else None
            error = rule.intervals.expected_error(
                difficulty_signs(block.scores[:, 0], block.ensemble_terms, inputs, block.rows)
            )
            # What the held-out bags never showed makes for a larger error: fewer rows, and unfamiliar gaps.
            few = np.maximum(rule.novelty.small / block.rows, 1)
            error = np.sqrt(
                np.minimum(error**2 * few, np.maximum(error, BASELINE_ERROR) ** 2)
                + block.lost * BASELINE_ERROR**2
            )
        withheld = rule.outliers.withheld(block.residuals, found)
        return block.scores, error, strangeness > self._unusual_above, withheld

    def _departing(self, block: Block, used: Array) -> tuple[Array, ...]:
        """The score, and what departs most: cell, feature, summary, its value and the typical one."""
        detector, residuals, raw = self.rule.outliers, block.residuals, block.bags.raw
        found, bags, d = Departures.of(residuals), np.arange(raw.bags), raw.mean.shape[1]
        trends = watched_trends(block.sequences) if block.sequences and len(detector.trends.median) else None
        strange = detector.signs(found.bags, class_distances(residuals, residuals.sums(DISTANCES)), trends)
        collapsed = detector.collapsed(found.bags)
        strange[:, signs.SD] += COLLAPSED * collapsed.any(axis=1)
        score, sign = detector.score(strange, used), detector.excess(strange, used).argmax(axis=1)
        if not d:
            return score, *np.full((3, raw.bags), -1), *np.full((2, raw.bags), np.nan)

        cell = np.lexsort((-found.worst.max(axis=1), raw.bag))[residuals.starts]
        feature = found.worst[cell].argmax(axis=1)
        at, (origin, unit) = (cell, feature), cell_scale(raw, cell, feature)
        wide = found.worst[at] > found.of_mean[at]
        sd = raw.sd[at] * np.sqrt(raw.measured[at] / np.maximum(raw.measured[at] - 1, 1))
        usual_sd = residuals.model.prints.within_sd[residuals.batch.regime[cell], feature]
        value, typical = (
            np.where(wide, a * unit, b * unit + origin)
            for a, b in ((sd, raw.mean[at]), (usual_sd, residuals.centre[at]))
        )
        lines = [raw.place[cell], np.where(found.worst[at] > 0, feature, -1), wide * 1, value, typical]

        # The rest are about a bag as a whole. A far mean in one cell widens the bag too, and is the cause.
        unit = feature_scale(self.rule.scaler)[1]
        narrow = (found.bags.sd < detector.typical_sd) * detector.sd_distance(
            found.bags
        ) + COLLAPSED * collapsed
        whole = [
            (
                (sign == signs.SD) & (narrow.max(axis=1) >= detector.sd_distance(found.bags).max(axis=1)),
                narrow,
                found.bags.sd * unit,
                detector.typical_sd * unit,
                1,
            )
        ]
        if trends is not None:
            scale = np.concatenate(
                [unit if s.dimension == "difference" else np.ones(d) for s in WATCHED_TRENDS]
            )
            whole.append(
                (
                    sign == signs.TREND,
                    detector.trends.distance(trends),
                    trends * scale,
                    detector.trends.median * scale,
                    2,
                )
            )
        for chosen, distance, values, usual, first in whole:
            column = distance.argmax(axis=1)
            other = -1, column % d, first + column // d, values[bags, column], usual[column]
            lines = [np.where(chosen, new, old) for new, old in zip(other, lines)]
        return score, *lines
