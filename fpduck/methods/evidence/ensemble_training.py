"""Choosing the ensemble: terms are tried from the cheapest up, and stay only if they earn their place."""

from dataclasses import replace

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.caching import cached_property
from fpduck.features.adjusting import Adjusted
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.profile import Column, Profile
from fpduck.features.sequences import Sequences
from fpduck.features.shapes import Grid, Intervals, Patterns
from fpduck.learners.binning import QuantileBinner
from fpduck.learners.extra_trees import grow_extra_trees
from fpduck.learners.linear import relevance
from fpduck.learners.stacking import calibrate
from fpduck.learners.validation import Trial
from fpduck.methods.evidence.ensemble import STATIC_TERMS, TERMS, TIMED_TERMS, BagEnsemble, Encoder, Inputs
from fpduck.methods.evidence.trials import Trials
from fpduck.methods.evidence.weighing import Weighing

MAX_CLASSES = 100  # with more, each has too few sampled bags for the ensemble
BOOSTING_BAGS = 100  # with fewer it does not beat the other trees
SHAPE_TERMS = [name for name, term in TERMS.items() if term.reads in ("intervals", "patterns")]
FAR_BEHIND = 1.2  # times the loss
PILOT_BAGS = 500  # shapes are costly, so with many bags they are first tried on these
PILOT_GAIN = 2.0  # log-likelihood, which a useless term seldom gains there
SIZE_SKILL = 0.15  # what a bag's size alone must tell, to be suspected
AS_WELL = 0.8  # of the model's skill: size that tells this much is taken for a leak
SIZE_FREE = (
    "mean",
    "sd",
    "correlation",
    "measured_share",
    "first",
    "last",
    "slope",
    "trend_end",
    "recent_mean",
    "last_step",
    "mean_abs_step",
    "wait",
)
EVEN_IMPORTANCE = 0.2  # the share that all features get alike, since some tell only in concert


class EnsembleTraining:
    def __init__(
        self, hierarchy: FactorHierarchy, bags: Adjusted, sequences: Sequences | None, weighing: Weighing
    ) -> None:
        self.hierarchy, self.bags, self.sequences, self.weighing = hierarchy, bags, sequences, weighing
        self.sample, self.size_leaks = weighing.sample, False
        self.trials: dict[str, Trial] = {}
        self.inputs: Inputs | None = None
        self._trying: Trials | None = None

    def search(self, *, trust_size: bool) -> None:
        """Adds the terms that earn a weight to the weighing."""
        weighing, sample, timed = self.weighing, self.sample, self.sequences is not None
        if not 1 < sample.outcome.classes <= MAX_CLASSES or weighing.is_settled(timed):
            return
        profile = Profile.choose(self.hierarchy, self.bags.cells, timed=timed)
        values = profile.of(self.bags, self.sequences)
        self._start(profile, values)
        if not trust_size and self._size_tells_as_well():
            values[[_shows_size(column) for column in profile.columns]] = np.nan
            self.size_leaks = True
            weighing.drop(STATIC_TERMS)
            self._start(profile, values)
        if timed and not weighing.is_settled(timed):
            self._try_order()
        if timed and not weighing.earn_their_place(TIMED_TERMS):
            weighing.drop(TIMED_TERMS)
            self._forget_time()
        # For common classes without time, it costs more than all the rest and gained nothing.
        suits = timed or sample.target or sample.has_rare_class
        if suits and len(sample.outcome) >= BOOSTING_BAGS and not self._shapes_lead():
            self._try("boosting")
        weighing.prune([*reversed(TIMED_TERMS), *STATIC_TERMS])
        weighing.drop(
            [name for name, weight in weighing.weights().items() if name in TERMS and not weight.any()]
        )

    def terms(self, training: Array, tested: Array) -> list[Array]:
        """Of the sampled bags at `tested`, by a fit on those at `training`."""
        found = []
        for name in self._kept():
            assert self.inputs is not None
            x, by_column = self.inputs.of(TERMS[name]), TERMS[name].learner in ("trees", "boosting")
            found.append(self.trials[name].refit(training).scores(x.take(tested, axis=int(by_column)))[None])
        return found

    def final(self, weight: Array) -> BagEnsemble | None:
        if not (kept := self._kept()):
            return None
        reads = {TERMS[name].reads for name in kept}
        if reads <= {"basic", "static"}:
            self._forget_time()
        assert self.inputs is not None
        encoder = self.inputs.encoder
        encoder = replace(
            encoder,
            grid=encoder.grid if reads & {"intervals", "patterns"} else None,
            intervals=encoder.intervals if "intervals" in reads else None,
            patterns=encoder.patterns if "patterns" in reads else None,
        )
        learners = {name: self.trials[name].final() for name in TERMS if name in kept}
        weight = weight[[kept.index(name) for name in learners]]
        return BagEnsemble(encoder, learners, weight, self._importance(encoder.profile.features))

    def _shapes_lead(self) -> bool:
        """Where summaries are far behind, no costlier learner on them would catch up."""
        of_summaries = self.weighing.least_loss(TERMS.keys() - SHAPE_TERMS)
        return of_summaries > FAR_BEHIND * self.weighing.least_loss(SHAPE_TERMS)

    def _kept(self) -> list[str]:
        return [name for name in self.weighing.families if name in TERMS]

    def _start(self, profile: Profile, values: Array) -> None:
        self.inputs = Inputs(Encoder(profile, QuantileBinner.fit(values)), values, self.sequences)
        for name in STATIC_TERMS:
            self._try(name)

    def _try(self, name: str) -> None:
        assert self.inputs is not None
        # The others would still tell a small bag by its noisier summaries.
        if self.size_leaks and TERMS[name].learner != "linear":
            return
        # A kernel's few landmarks seldom lie near the bags of a rare class.
        if TERMS[name].learner == "kernel" and self.sample.has_rare_class and self.weighing.many:
            return
        if self._trying is None or self._trying.inputs is not self.inputs:
            self._trying = Trials(self.inputs, self.sample, self.weighing.is_promising)
        if found := self._trying.of(TERMS[name]):
            self.trials[name] = found
            self.weighing.add(name, found.held_out[None], TERMS[name].odds)

    def _try_order(self) -> None:
        self._try("trend_trees")
        self._try("trend_linear")
        self._try_shapes()
        if not self._shapes_lead():
            self._try("trend_likeness")

    def _try_shapes(self) -> None:
        inputs, bags = self.inputs, len(self.sample.outcome)
        assert inputs is not None and self.sequences is not None
        if self.size_leaks or not (grid := Grid.choose(self.sequences)):
            return
        inputs.encoder, many = replace(inputs.encoder, grid=grid), bags > 1.5 * PILOT_BAGS
        at, sample = self.sample.pilot(PILOT_BAGS if many else bags)
        pilot = Inputs(inputs.encoder, inputs.values[:, at], None) if many else inputs
        curves = inputs.curves.take(at, axis=2)
        intervals, pilot.intervals = Intervals.fit(curves)
        patterns, pilot.patterns = Patterns.fit(curves, bags)
        pilot.encoder = inputs.encoder = replace(inputs.encoder, intervals=intervals, patterns=patterns)
        on_pilot = Trials(pilot, sample, lambda *_: True)

        def is_promising(name: str) -> bool:
            found = on_pilot.of(TERMS[name])
            return found is not None and self.weighing.is_promising(at, found.held_out, PILOT_GAIN)

        for name in SHAPE_TERMS:
            if not many or is_promising(name):
                self._try(name)

    def _forget_time(self) -> None:
        """Columns that need time come last, so the others keep their places."""
        assert self.inputs is not None
        if (encoder := self.inputs.encoder).profile.timed:
            profile = replace(encoder.profile, timed=False)
            static = encoder.binner.column < len(profile.columns)
            binner = QuantileBinner(**{name: values[static] for name, values in vars(encoder.binner).items()})
            self.inputs = Inputs(Encoder(profile, binner), self.inputs.values[: len(profile.columns)], None)

    def _size_tells_as_well(self) -> bool:
        """Bags are often cut short by the very event to be predicted, which a new bag has not yet met."""
        sample, weighing, rows = self.sample, self.weighing, self.bags.raw.rows_per_bag()[None]
        if not np.ptp(rows) or len(weighing.outcome) < 30:
            return False
        x = QuantileBinner.fit(rows).of(rows).rank
        _, scores = grow_extra_trees(
            x, sample.outcome, sample.cv_group, np.ones(1), roots=1.0, effort=0.1, smallest=rows.size // 20
        )
        terms = scores[None, sample.judged]
        alone = weighing.outcome.losses(calibrate(terms, weighing.outcome).scores(terms))
        of_size, of_model = (
            1 - losses.sum() / weighing.baseline_loss for losses in (alone, weighing.losses())
        )
        return bool(of_size > max(SIZE_SKILL, AS_WELL * of_model))

    def level_relevance(self) -> Array:
        """(levels,) how much the means within each level tell; 0 for all, where no profile was made."""
        return self._best_told("level", self.hierarchy.levels)[:-1]

    def _importance(self, features: int) -> Array:
        best = self._best_told("feature", features)
        shares = best[:-1] + 1e-9
        return (1 - EVEN_IMPORTANCE) * shares / (shares.sum() + best[-1]) + EVEN_IMPORTANCE / max(features, 1)

    def _best_told(self, field: str, count: int) -> Array:
        """By that field of the columns, and last for those without: what the best one tells, in nats."""
        best = np.zeros(count + 1)
        if self.inputs is not None:
            np.maximum.at(
                best, np.array([getattr(c, field) for c in self.inputs.encoder.columns], np.int64), self._told
            )
        return best

    @cached_property
    def _told(self) -> Array:
        assert self.inputs is not None
        x = self.inputs.binned.normal_scores(np.arange(len(self.inputs.encoder.columns)), np.float32)
        luck = 3 * self.sample.outcome.classes / len(self.sample.outcome)
        # A contrast tells of the other levels as much as of its own.
        own = [column.summary != "contrast" for column in self.inputs.encoder.columns]
        return -np.log1p(-(relevance(x, self.sample.outcome) - luck).clip(0, 0.99)) * own


def _shows_size(column: Column) -> bool:
    """Extremes, counts and spans grow with a bag."""
    return column.summary not in SIZE_FREE
