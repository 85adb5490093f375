"""Fitting the evidence rule: each term without each fold, their weights, and then the terms on all bags."""

from dataclasses import dataclass, replace

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.options import Options
from fpduck.features.sequences import Sequences
from fpduck.learners.conformal import ConformalIntervals
from fpduck.learners.stacking import Stack
from fpduck.methods.evidence.cell_training import CellTraining
from fpduck.methods.evidence.departures import watched_trends
from fpduck.methods.evidence.ensemble_training import EnsembleTraining
from fpduck.methods.evidence.forward import Forward
from fpduck.methods.evidence.gaps import GapCounts
from fpduck.methods.evidence.residuals import CELL_TERMS
from fpduck.methods.evidence.rule import Rule, difficulty_signs
from fpduck.methods.evidence.sample import Sample
from fpduck.methods.evidence.scorer import standing
from fpduck.methods.evidence.silences import Silences
from fpduck.methods.evidence.stuck import StuckLimits
from fpduck.methods.evidence.weighing import CELLS, Weighing

NOT_TRIED = -2
ONE_GROUP = "the split_by column has one value, so the model was validated bag by bag"
SIZE_LEAKS = (
    "a bag's size alone tells the outcome about as well as the model, as when failures cut bags short, so "
    "size was left out (if new bags will be cut the same way, options := {'trust_size': true} keeps it)"
)


@dataclass(frozen=True)
class Trained:
    rule: Rule
    held_out: Array | None  # as in `Fit`
    figures: dict[str, float]
    notes: tuple[str, ...]


def train(data: Data, options: Options) -> Trained:
    sample = Sample.of(data)
    cells, weighing = CellTraining(data, sample), Weighing(sample)
    sequences = Sequences.of(data, cells.sampled, cells.adjuster.caps) if data.series else None
    held_out = cells.held_out(watched_trends(sequences) if sequences else np.zeros((len(sample.outcome), 0)))
    weighing.add(CELLS, held_out.terms)
    learners = EnsembleTraining(cells.hierarchy, cells.sampled, sequences, weighing)
    learners.search(trust_size=options["trust_size"])

    # Within a cross-validation nobody reads the figures, and only intervals need the weights held out too.
    nested = options.get("figures", True) or sample.target is not None
    scores = weighing.held_out() if nested else weighing.scores() + weighing.tilt
    baseline = sample.all_outcomes.baseline()
    figures = {"cv_skill": sample.skill(scores)} if sample.outcome.classes > 1 and sample.judged.any() else {}
    stack, fallback = (
        replace(s, intercept=s.intercept + weighing.tilt) for s in (weighing.stack(), weighing.alone[CELLS])
    )
    notes = [SIZE_LEAKS] * learners.size_leaks + [ONE_GROUP] * bool(
        data.bags > 1 and not np.ptp(data.cv_group)
    )
    if forward := figures and Forward.of(data, options.get("gap"), cells, learners, weighing):
        figures["forward_skill"] = forward.skill
        stack, fallback = forward.humbled(stack, baseline), forward.humbled(fallback, baseline)
        notes = [_worse_going_forward(figures, sample)] * forward.is_worse + notes

    # For 'balanced', from the base rates of the bags to equal ones.
    balance = -baseline * (options["class_weight"] == "balanced" and sample.target is None)
    ensemble, (model, novelty) = learners.final(stack.weight[len(CELL_TERMS) :]), cells.final()
    absences = replace(cells.absences, relevance=learners.level_relevance()[cells.absences.level])
    rule = Rule(
        hierarchy=cells.hierarchy,
        scaler=cells.scaler,
        adjuster=cells.adjuster,
        cells=model,
        ensemble=ensemble,
        stack=Stack(stack.weight[: len(CELL_TERMS)], stack.intercept + balance),
        baseline=baseline + balance,
        fallback=Stack(fallback.weight, fallback.intercept + balance),
        fallback_error=float(np.sqrt(sample.outcome.losses(fallback.scores(held_out.terms))).mean()),
        outliers=held_out.outliers,
        novelty=novelty,
        gaps=GapCounts.fit(data),
        absences=absences,
        silences=Silences.fit(sequences, absences, len(data.vocabulary.features)),
        stuck=StuckLimits.fit(cells.drawn.raw, cells.hierarchy.levels),
        classes=sample.classes,
        target=sample.target,
        intervals=_intervals(scores, forward or None, learners, weighing) if sample.target else None,
    )
    if sample.target and data.target is not None:
        error = sample.target.in_users_units(scores[:, 0]) - data.target[sample.sampled]
        return Trained(rule, None, figures | {"cv_rmse": float(np.sqrt(np.mean(error**2)))}, tuple(notes))
    verdict = np.full(data.bags, NOT_TRIED)
    verdict[sample.sampled] = np.where(held_out.withheld, -1, sample.classes[standing(scores + balance)[0]])
    verdicts = np.where(sample.fair, verdict, NOT_TRIED) if data.vocabulary.classes else None
    return Trained(rule, verdicts, figures, tuple(notes))


def _intervals(
    scores: Array, forward: Forward | None, learners: EnsembleTraining, weighing: Weighing
) -> ConformalIntervals:
    """From the errors on later bags, where those are clearly larger."""
    sample = weighing.sample
    judged = np.ones(len(scores), bool)
    if forward and forward.is_worse:
        judged, baseline = forward.tested, sample.all_outcomes.baseline()
        scores = baseline + forward.trust * (scores - baseline)
        scores[judged] = forward.scores
    terms = np.array([family[0] for name, family in weighing.families.items() if name != CELLS])
    signs = difficulty_signs(
        scores[:, 0], terms, learners.inputs if len(terms) else None, learners.bags.raw.rows_per_bag()
    )
    error = (sample.outcome.response - sample.bounded(scores))[:, 0]
    return ConformalIntervals.fit(signs, scores[:, 0], error, sample.cv_group, judged)


def _worse_going_forward(figures: dict[str, float], sample: Sample) -> str:
    return (
        f"clearly worse on later bags: skill is {figures['forward_skill']:.2f} going forward, against "
        f"{figures['cv_skill']:.2f} on random folds, so go by forward_skill (the "
        f"{'intervals' if sample.target else 'probabilities'} are calibrated on it, "
        "and fp_backtest shows each period)"
    )
