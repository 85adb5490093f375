"""Fitting the evidence rule: each term without each fold, their weights, and then the terms on all bags."""

from dataclasses import dataclass, replace

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.codes import scramble
from fpduck.core.errors import LimitError
from fpduck.core.threads import parallel_map
from fpduck.learners.folds import stratified_group_folds
from fpduck.methods.evidence.calibration import Calibration, blended, even, scaled
from fpduck.methods.evidence.cells import Cells, Units
from fpduck.methods.evidence.centres import Centres
from fpduck.methods.evidence.fingerprints import Fingerprints
from fpduck.methods.evidence.ladder import Ladder, by_name
from fpduck.methods.evidence.look import CELL_TERMS, Look
from fpduck.methods.evidence.mix import Mix, mixes
from fpduck.methods.evidence.novelty import Novelty
from fpduck.methods.evidence.profile import Profile
from fpduck.methods.evidence.regimes import Regimes
from fpduck.methods.evidence.rule import Rule
from fpduck.methods.evidence.watch import Seen, Watch
from fpduck.methods.evidence.whole import WHOLE_TERMS, Whole

FOLDS = 5
MAX_BAGS = 6000  # that are held out, and that the profile's learners see
SAMPLE_BUDGET = 1_000_000  # those bags x classes
MAX_CELLS = 30_000  # that the units and the folds' fingerprints are read from
MAX_FINAL_CELLS = 100_000  # that the model's fingerprints are read from
MAX_MODEL = 20_000_000  # classes x (features squared, or levels)
MAX_PROFILED_CLASSES = 100
RESIDUAL_FENCE = 8.0001  # standard deviations
TRIMMING_GAIN = 0.9501  # of the mean absolute residual: what trimming must get it down to
MANY_BAGS = 1000  # from here on, the weights no longer flatter the bags that they were fitted on
NOTHING_LEFT = 0.02  # of the base rates' log loss: below it, the profile is not tried
WORTHWHILE = 0.003  # of the base rates' log loss: with many bags, a learner that saves less is dropped
# Folds share their luck: weights that gain less than this log-likelihood would flatter the fold left out.
LUCK = 8.0
NOT_TRIED = -2


@dataclass(frozen=True)
class Split:
    """The bags' classes and folds, and the sample of them that is held out."""

    classes: Array  # the codes of those that have bags, by name
    label: Array  # (b,) index into `classes`
    unit: Array  # (b,)
    fold: Array  # (b,)
    sampled: Array  # (b,) bool: a fair sample, and enough of each rare class
    fair: Array  # (b,) bool: the fair sample alone

    @staticmethod
    def of(data: Data) -> "Split":
        classes = by_name(data.vocabulary.classes, data.label) if data.vocabulary.classes else np.array([-1])
        label = np.argsort(classes)[np.searchsorted(np.sort(classes), data.label)]
        lot = scramble(np.arange(data.bags))
        unit = data.cv_group if (data.cv_group != data.cv_group[0]).any() else lot
        size, most = np.bincount(label), min(MAX_BAGS, SAMPLE_BUDGET // len(classes))
        turn = np.zeros(data.bags)
        if data.bags > most:
            order = np.lexsort((lot, label))
            turn[order] = np.arange(data.bags) - np.repeat(np.cumsum(size) - size, size)
        fair = turn + scramble(label) / 2.0**64 < (size * most / data.bags)[label]
        sampled = fair | (turn < min(30, most // len(classes)))
        return Split(classes, label, unit, stratified_group_folds(label, unit, FOLDS), sampled, fair)

    def rare(self, share: float) -> Array:
        """(b,) bool: the bags of classes that a sample of this share would leave too little of."""
        return (np.bincount(self.label) * share < 10)[self.label]

    def judged(self) -> Array:
        """(b,) bool: the bags whose class is also in another fold. Only they show what a term is worth."""
        slot = self.label * FOLDS + self.fold
        return np.bincount(slot)[slot] < np.bincount(self.label)[self.label]


def train(data: Data, *, balanced: bool) -> tuple[Rule, Array]:
    """The rule, and the class that it gives each bag without that bag's fold."""
    assert data.moments is not None
    split, ladder = Split.of(data), Ladder.of(data)
    classes, everything = len(split.classes), np.arange(len(data.bag))
    _check_size(classes, len(data.vocabulary.features), ladder.levels)
    units = Units.of(data.moments, _bags_for_units(data))
    cells = units.cells(ladder, data)
    # A cell's lot follows from its bag and its group, whatever the order of a bag's cells.
    lot = scramble(cells.bag * len(ladder.key) + cells.node[-1]) / 2.0**64 * len(cells.bag)
    drawn = everything[(lot < MAX_FINAL_CELLS) | split.rare(MAX_FINAL_CELLS / len(lot))[cells.bag]]
    centres = Centres.fit(ladder, cells, drawn)
    if (heavy := _heavy_tailed(cells, centres, drawn[lot[drawn] < MAX_CELLS])).any():
        units = replace(units, trimmed=heavy)
        cells = units.cells(ladder, data)
        centres = Centres.fit(ladder, cells, drawn)
    cells, centres, limit = _fenced(ladder, cells, centres, drawn)
    regimes = Regimes.choose(ladder, cells, classes)
    *fold_mixes, mix = mixes(ladder, cells, split.label, classes, split.fold)
    prints = Fingerprints.fit(centres, regimes, cells, drawn, split.label, classes)
    terms, watch = _held_out(ladder, regimes, limit, cells, split, lot, fold_mixes, centres.variance)

    sample = Sample(split, balanced)
    families, whole = [terms], None
    alone = [sample.scaled(terms)]
    if 1 < classes <= MAX_PROFILED_CLASSES and not sample.settled(alone[0]):
        at = everything[split.sampled[cells.bag]]
        profile = Profile.choose(ladder, cells, at)
        rows = profile.of(units, Look.at(prints, regimes, limit, cells, at))
        kind, unit = profile.columns(ladder, len(limit)).kind, split.unit[split.sampled]
        if fitted := Whole.fit(profile, rows, kind, sample.label, classes, unit, sample.fold):
            whole, families = fitted[0], [terms, *fitted[1][:, None]]
            alone += [sample.scaled(family) for family in families[1:]]
    found, verdict = sample.calibrate(families, alone)

    weight = np.zeros(len(CELL_TERMS) + len(WHOLE_TERMS))
    weight[: len(found.weight)] = found.weight
    whole = whole and whole.keeping(weight[len(CELL_TERMS) :])
    held_out = np.full(data.bags, NOT_TRIED)
    held_out[split.fair] = split.classes[verdict[split.fair[split.sampled]]]
    novelty = Novelty.fit(ladder, cells, centres, split.fold)
    own = alone[0] if whole else found
    parts = ladder, units, regimes, prints, limit, mix, whole, watch, novelty
    odds = weight, found.intercept + sample.tilt, own.weight[: len(CELL_TERMS)], own.intercept + sample.tilt
    return Rule(*parts, *odds, split.classes, len(data.vocabulary.classes)), held_out


class Sample:
    """Calibration on the sampled bags."""

    def __init__(self, split: Split, balanced: bool) -> None:
        self.label, self.fold = split.label[split.sampled], split.fold[split.sampled]
        self.judged, self.size = split.judged()[split.sampled], np.bincount(split.label)
        self.base = self._base(self.judged)
        # From the base rates of the judged bags to those of all bags, or to equal ones.
        self.wanted = np.zeros(len(self.size)) if balanced else np.log(self.size + 0.5)
        self.tilt = self.wanted - self.base
        self.chance_loss = self._chance(self.judged)
        self.many = self.judged.sum() >= MANY_BAGS

    def _base(self, used: Array) -> Array:
        return np.log(np.bincount(self.label[used], minlength=len(self.size)) + 0.5)

    def _chance(self, used: Array) -> float:
        """The log loss of the base rates."""
        base = self._base(used)
        return (np.log(np.exp(base).sum()) - base[self.label[used]]).sum()

    def scaled(self, family: Array, used: Array | None = None) -> Calibration:
        used = self.judged if used is None else used
        return scaled(family[:, used], self.label[used], self._base(used))

    def blended(self, families: list[Array], alone: list[Calibration], used: Array) -> Calibration:
        return blended([family[:, used] for family in families], alone, self.label[used], self._base(used))

    def settled(self, found: Calibration) -> bool:
        return bool(self.many and found.loss < NOTHING_LEFT * self.chance_loss)

    def calibrate(self, families: list[Array], alone: list[Calibration]) -> tuple[Calibration, Array]:
        """With each bag's verdict, by weights that owe it nothing, or next to nothing."""
        found, evidence = self.blended(families, alone, self.judged), np.concatenate(families)
        if self.many:
            found = self._pruned(families, alone, found)
        logits = found.logits(evidence) + self.tilt
        for fold in () if self.many or len(self.size) == 1 else np.unique(self.fold):
            out, used = self.fold == fold, self.judged & (self.fold != fold)
            without = self.blended(families, [self.scaled(family, used) for family in families], used)
            if without.loss > self._chance(used) - LUCK:
                without = even(evidence, self._base(used))
            logits[out] = without.logits(evidence[:, out]) + self.wanted - self._base(used)
        return found, (logits - 1e-10 * np.arange(len(self.size))).argmax(axis=1)

    def _pruned(self, families: list[Array], alone: list[Calibration], found: Calibration) -> Calibration:
        """Drops the profile's learners that do not earn their time, the dearest first."""
        kept, enough = list(range(len(families))), found.loss + WORTHWHILE * self.chance_loss
        sizes = [len(family) for family in families]
        for family in range(1, len(families)):
            rest = [other for other in kept if other != family]
            trial = self.blended([families[i] for i in rest], [alone[i] for i in rest], self.judged)
            if trial.loss < enough:
                weight = np.zeros(sum(sizes))
                weight[np.isin(np.repeat(np.arange(len(sizes)), sizes), rest)] = trial.weight
                kept, found = rest, replace(trial, weight=weight)
        return found


def _check_size(classes: int, features: int, levels: int) -> None:
    if classes * max(features**2, levels) > MAX_MODEL:
        raise LimitError(
            f"a model of {classes:,} classes, {features:,} features and {levels:,} levels would not fit in "
            f"memory: the limit is {MAX_MODEL:,} for classes times features squared, and for classes times "
            "levels. List fewer features or factors, or merge classes."
        )


def _bags_for_units(data: Data) -> Array:
    """The cells of a sample of the bags."""
    order = np.argsort(scramble(np.arange(data.bags)))
    enough = int(np.searchsorted(np.cumsum(np.bincount(data.bag)[order]), MAX_CELLS)) + 1
    return np.flatnonzero(np.isin(data.bag, order[: max(enough, 20)], kind="table"))


def _heavy_tailed(cells: Cells, centres: Centres, at: Array) -> Array:
    """(d,) bool: the features whose cells lie clearly closer to their centres once they are trimmed."""
    residual = cells.mean[at] - centres.of(cells, at)
    plain, trimmed = (np.nansum(np.abs(gap), axis=0) for gap in (residual, residual + cells.trimming(at)))
    # Where a feature often stands still, as a count of faults does, its extremes are all that it has to say.
    several = cells.moments.measured[at] > 2
    still = (several & (cells.moments.low[at] == cells.moments.high[at])).sum(axis=0)
    return (trimmed < TRIMMING_GAIN * plain) & (20 * still < several.sum(axis=0))


def _fenced(ladder: Ladder, cells: Cells, centres: Centres, at: Array) -> tuple[Cells, Centres, Array]:
    """A value can be wild for its regime though not for the whole table."""
    limit = RESIDUAL_FENCE * np.sqrt(centres.variance)
    wild = np.abs(cells.mean - centres.of(cells, np.arange(len(cells.bag)))) > limit
    if wild.any():
        cells = replace(cells, mean=np.where(wild, np.nan, cells.mean))
        centres = Centres.fit(ladder, cells, at)
    return cells, centres, limit


def _held_out(
    ladder: Ladder,
    regimes: Regimes,
    limit: Array,
    cells: Cells,
    split: Split,
    lot: Array,
    fold_mixes: list[Mix],
    variance: Array,
) -> tuple[Array, Watch]:
    """The sampled bags' (CELL_TERMS, bags, classes), each by fingerprints made without its fold."""
    classes, fold, sampled = len(split.classes), split.fold[cells.bag], split.sampled[cells.bag]
    terms = np.zeros((len(CELL_TERMS), split.sampled.sum(), classes))
    drawn = (lot < MAX_CELLS) | split.rare(MAX_CELLS / len(lot))[cells.bag]

    def without(left_out: int) -> Seen:
        used, out = np.flatnonzero((fold != left_out) & drawn), np.flatnonzero((fold == left_out) & sampled)
        used = used if len(used) else out  # a lone bag can only be compared with itself
        prints = Fingerprints.fit(
            Centres.fit(ladder, cells, used), regimes, cells, used, split.label, classes
        )
        look = Look.at(prints, regimes, limit, cells, out)
        sums, few = look.sums(np.ones((3, 2), bool)), drawn[out]
        terms[:, split.fold[split.sampled] == left_out] = look.terms(sums, fold_mixes[left_out])
        few[0] |= not few.any()
        return Seen.of(look, sums, few, split.label[cells.bag[out]])

    found = parallel_map(
        without, np.unique(split.fold[split.sampled]), worthwhile=cells.moments.scatter.size > 50_000
    )
    return terms, Watch.fit(Seen(*map(np.concatenate, zip(*found))), variance)
