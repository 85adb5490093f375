"""How a rule does on later bags when it is fitted on earlier ones, which is how it will be used."""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.cells.horizon import default_gap
from fpduck.core.arrays import Array
from fpduck.learners.stacking import Stack, calibrate
from fpduck.methods.evidence.cell_training import CellTraining
from fpduck.methods.evidence.ensemble_training import EnsembleTraining
from fpduck.methods.evidence.weighing import Weighing, standard_error

LATER = 0.3  # the share of the bags that is judged
FEWEST_BAGS = 10  # on each side
# A fit on fewer bags is always somewhat worse. It is clearly worse beyond this share of the skill, and this.
SHARE_LOST, SKILL_LOST = 0.1, 0.05
LEAST_TRUST = 0.05  # in scores that told nothing of later bags: the bags' order is still kept


@dataclass(frozen=True)
class Forward:
    tested: Array  # (sampled bags,) bool
    scores: Array  # (tested, width) at the earlier bags' base rates
    skill: float
    is_worse: bool
    trust: float  # what the scores' departures from the baseline are best multiplied by

    @staticmethod
    def of(
        data: Data, gap: float | None, cells: CellTraining, ensemble: EnsembleTraining, weighing: Weighing
    ) -> "Forward | None":
        if (moment := data.as_of()) is None:
            return None
        sample, start = weighing.sample, np.nanquantile(moment, 1 - LATER, method="higher")
        earlier = (moment < start) & (
            moment <= start - (default_gap(data) if gap is None else gap) + 1e-14 * abs(start)
        )
        training, tested = earlier[sample.sampled], (moment >= start)[sample.sampled]
        before, outcome = sample.outcome[training], sample.outcome[tested]
        if min(len(before), len(outcome)) < FEWEST_BAGS or not np.ptp(before.label):
            return None
        terms = np.concatenate(
            [cells.terms(earlier, tested), *ensemble.terms(*map(np.flatnonzero, (training, tested)))]
        )
        baseline, weight = sample.all_outcomes[earlier].baseline(), sample.weight[tested]
        tilt = (baseline - weighing.outcome.baseline()) * (sample.target is None)
        scores = weighing.stack().scores(terms) + tilt
        losses, plain = (
            outcome.losses(sample.bounded(scores)) * weight,
            outcome.losses(baseline) @ weight + 1e-12,
        )
        lost = losses - outcome.losses(sample.bounded(weighing.scores()[tested] + tilt)) * weight
        skill, drop = 1 - losses.sum() / plain, lost.sum() / plain
        is_worse = drop > SKILL_LOST + SHARE_LOST * max(skill + drop, 0) and lost.sum() > 2 * standard_error(
            lost, sample.cv_group[tested]
        )
        trust = (
            float(np.clip(calibrate((scores - baseline)[None], outcome).weight[0], LEAST_TRUST, 1))
            if is_worse
            else 1.0
        )
        return Forward(tested, baseline + trust * (scores - baseline), float(skill), bool(is_worse), trust)

    def humbled(self, stack: Stack, baseline: Array) -> Stack:
        return Stack(self.trust * stack.weight, baseline + self.trust * (stack.intercept - baseline))
