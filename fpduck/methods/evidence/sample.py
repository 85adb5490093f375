"""The bags' classes and folds, and the sample of them that is held out and that the ensemble learns from."""

from dataclasses import dataclass, replace

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.caching import cached_property
from fpduck.core.codes import scramble
from fpduck.features.hierarchy import by_name
from fpduck.learners.folds import stratified_group_folds
from fpduck.learners.outcome import Outcome
from fpduck.learners.target import TargetScale

FOLDS = 5
MAX_BAGS = 6000  # more add little accuracy for their time
MAX_BOOSTED_BAGS = 15_000  # with time or a number, where boosting makes use of more
SAMPLE_BUDGET = 1_000_000  # those bags x classes
BAGS_PER_RARE = 40  # the sample grows to this many for each bag of the rarest class, to find its look-alikes
MAX_BAGS_FOR_RARE = 30_000
RARE = 0.05  # the share of the bags under which a class is rare


@dataclass(frozen=True)
class Sample:
    classes: Array  # the codes of those that have bags, by name; for a number, its bands
    target: TargetScale | None
    all_outcomes: Outcome  # this and the next three are of all the bags
    all_folds: Array
    sampled: Array  # bool: a fair sample, and more of each small class
    fair: Array  # bool: the fair sample alone
    cv_group: Array  # this and the rest are of the sampled bags

    @staticmethod
    def of(data: Data) -> "Sample":
        if data.target is not None:
            target, outcome = TargetScale.fit(data.target)
            classes = np.arange(outcome.classes)
        else:
            classes = (
                by_name(data.vocabulary.classes, data.label) if data.vocabulary.classes else np.array([-1])
            )
            label = np.argsort(classes)[np.searchsorted(np.sort(classes), data.label)]
            target, outcome = None, Outcome(label, len(classes))
        label, random_key = outcome.label, scramble(np.arange(data.bags))
        cv_group = data.cv_group if (data.cv_group != data.cv_group[0]).any() else random_key
        size, most = (
            np.bincount(label),
            MAX_BOOSTED_BAGS if target or (data.series and len(classes) > 1) else MAX_BAGS,
        )
        if target is None and size.min() < RARE * data.bags:
            most = int(np.clip(BAGS_PER_RARE * size.min(), most, MAX_BAGS_FOR_RARE))
        most = min(most, SAMPLE_BUDGET // len(classes))
        turn = _turns(label, random_key) if data.bags > most else np.zeros(data.bags)
        fair = turn + scramble(label) / 2.0**64 < (size * most / data.bags)[label]
        sampled = fair | (turn < (target is None) * most // (4 * len(classes)))
        fold = stratified_group_folds(label, cv_group, FOLDS)
        return Sample(classes, target, outcome, fold, sampled, fair, cv_group[sampled])

    def pilot(self, size: int) -> tuple[Array, "Sample"]:
        """About so many of the sampled bags, as many of each class: their places, and them as a sample."""
        label = self.outcome.label
        turn = _turns(label, scramble(np.arange(len(label))))
        at = np.sort(np.argsort(turn, kind="stable")[:size])
        sampled = np.zeros_like(self.sampled)
        sampled[np.flatnonzero(self.sampled)[at]] = True
        return at, replace(self, sampled=sampled, fair=self.fair & sampled, cv_group=self.cv_group[at])

    @cached_property
    def outcome(self) -> Outcome:
        return self.all_outcomes[self.sampled]

    @cached_property
    def fold(self) -> Array:
        return self.all_folds[self.sampled]

    @cached_property
    def judged(self) -> Array:
        """bool: the bags whose class is also in another fold. Only they show what a term is worth."""
        label = self.all_outcomes.label * (self.target is None)
        slot = label * FOLDS + self.all_folds
        return (np.bincount(slot)[slot] < np.bincount(label)[label])[self.sampled]

    @cached_property
    def weight(self) -> Array:
        """The bags that each sampled one stands for."""
        label = self.outcome.label
        return np.bincount(self.all_outcomes.label)[label] / np.bincount(label)[label]

    @property
    def has_rare_class(self) -> bool:
        size = np.bincount(self.all_outcomes.label)
        return self.target is None and bool(size.min() < RARE * size.sum() / (len(size) - 1))

    def bounded(self, scores: Array) -> Array:
        return scores if self.target is None else self.target.bounded(scores)

    def skill(self, scores: Array) -> float:
        """1 less the loss of these scores over that of the base rates, or of the mean, for all the bags."""
        loss, plain = (
            self.outcome.losses(s) @ (self.weight * self.judged)
            for s in (self.bounded(scores), self.all_outcomes.baseline())
        )
        return float(1 - loss / plain)

    def as_scores(self, terms: Array) -> Array:
        """The cells' (terms, bags, classes) evidence, with a number's bands folded into one score."""
        return terms if self.target is None else terms @ self.target.band_mean[:, None]


def _turns(label: Array, random_key: Array) -> Array:
    """Each bag's place in a random order of its class."""
    size, turn = np.bincount(label), np.empty(len(label))
    turn[np.lexsort((random_key, label))] = np.arange(len(label)) - np.repeat(np.cumsum(size) - size, size)
    return turn
