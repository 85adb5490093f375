"""Which terms earn a weight, how much, and how well the result does on bags that were held out."""

from collections.abc import Collection

import numpy as np

from fpduck.core.arrays import Array
from fpduck.learners.stacking import Stack, blend, calibrate, even, null_loss
from fpduck.methods.evidence.sample import Sample

MANY_BAGS = 1000  # from here on, the weights no longer flatter the bags that they were fitted on
# Of the baseline's loss: below it, no further term is tried. Order may tell plainly what levels only hint at.
NOTHING_LEFT, NOTHING_LEFT_WITH_TIME = 0.02, 0.005
WORTHWHILE = 0.003  # of the baseline's loss: with many bags, a term that saves less is dropped
PROMISE = 0.5  # log-likelihood: what a useless term gains by luck, on average
# Folds share their luck: weights that gain less than this log-likelihood would flatter the fold left out.
LUCK = 8.0
CLEAR = 1.5  # standard errors; weights fitted to pure noise gain about one
MUCH = 0.15  # of the loss: a gain that is no luck, however uneven
CELLS = "cells"  # the family of CELL_TERMS


class Weighing:
    """Collects families of held-out (terms, bags, width) scores, by name."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.outcome = sample, sample.outcome[sample.judged]
        self.families: dict[str, Array] = {}
        self.alone: dict[str, Stack] = {}
        self._odds: dict[str, float] = {}
        self.many = len(self.outcome) >= MANY_BAGS
        self.baseline_loss = self.outcome.losses(self.outcome.baseline()).sum()
        # From the base rates of the judged bags to those of all.
        self.tilt = (sample.all_outcomes.baseline() - self.outcome.baseline()) * (sample.target is None)
        self._stacks: dict[tuple[str, ...], Stack] = {}

    def add(self, name: str, terms: Array, odds: float = 1.0) -> None:
        self.families[name], self._odds[name] = terms, odds
        self.alone[name] = calibrate(terms[:, self.sample.judged], self.outcome)

    def drop(self, names: Collection[str]) -> None:
        self.families = {name: terms for name, terms in self.families.items() if name not in names}
        self._stacks = {key: stack for key, stack in self._stacks.items() if set(key).isdisjoint(names)}

    def stack(self, without: Collection[str] = ()) -> Stack:
        if (names := self._names(without)) not in self._stacks:
            families = [self.families[name][:, self.sample.judged] for name in names]
            odds = np.array([self._odds[name] for name in names])
            self._stacks[names] = blend(families, [self.alone[name] for name in names], self.outcome, odds)
        return self._stacks[names]

    def scores(self, without: Collection[str] = ()) -> Array:
        """(bags, width) at the judged bags' base rates."""
        terms = [term for name in self._names(without) for term in self.families[name]]
        stack = self.stack(without)
        weighted = (weight * term for weight, term in zip(stack.weight, terms) if weight)
        return sum(weighted, np.broadcast_to(stack.intercept, terms[0].shape).copy())

    def losses(self, without: Collection[str] = ()) -> Array:
        """Of each judged bag."""
        return self.outcome.losses(self.scores(without)[self.sample.judged])

    def least_loss(self, names: Collection[str]) -> float:
        """That of the best of these families on its own."""
        alone = (self._loss_alone(name) for name in names if name in self.families)
        return min(alone, default=np.inf)

    def weights(self) -> dict[str, Array]:
        sizes = [len(terms) for terms in self.families.values()]
        return dict(zip(self.families, np.split(self.stack().weight, np.cumsum(sizes))))

    def is_settled(self, timed: bool) -> bool:
        # A number that is nearly right can still be made much more exact.
        least = (NOTHING_LEFT_WITH_TIME if timed else NOTHING_LEFT) * self.baseline_loss
        return bool(self.many and self.sample.target is None and self.losses().sum() < least)

    def is_promising(self, rows: Array, scores: Array, by: float = PROMISE) -> bool:
        """Whether a new term's scores for some bags add to those of the terms so far."""
        terms, outcome = np.array([self.scores()[rows], scores]), self.sample.outcome[rows]
        return calibrate(terms, outcome).loss < calibrate(terms[:1], outcome).loss - by

    def earn_their_place(self, names: Collection[str]) -> bool:
        """Whether these families together lower the loss, by more than luck would."""
        before = self.losses(without=names)
        gain = before - self.losses()
        luck = CLEAR * standard_error(gain, self.sample.cv_group[self.sample.judged])
        # Where a few groups make all the errors, even mending every one is within its standard error.
        luck = min(luck, max(MUCH * before.sum(), LUCK / 4 * (self.sample.target is None)))
        return bool(gain.sum() > max(luck, self._worthwhile()))

    def prune(self, names: list[str]) -> None:
        """With many bags, drops those of these families that do not earn their time, trying them in order."""
        enough = self.losses().sum() + self._worthwhile()
        for name in names if self.many else ():
            if name in self.families and self.losses(without=[name]).sum() < enough:
                self.drop([name])

    def held_out(self) -> Array:
        """(bags, width) out of fold for the weights too, where that matters; at all the bags' base rates."""
        sample, scores = self.sample, self.scores() + self.tilt
        terms, alone = (
            np.concatenate(list(self.families.values())),
            [self.alone[name] for name in self.families],
        )
        for fold in () if self.many or sample.outcome.classes == 1 else np.unique(sample.fold):
            out, used = sample.fold == fold, sample.judged & (sample.fold != fold)
            outcome, families = sample.outcome[used], [family[:, used] for family in self.families.values()]
            own = [calibrate(family, outcome, near) for family, near in zip(families, alone)]
            stack = blend(families, own, outcome, np.array([self._odds[name] for name in self.families]))
            if stack.loss > null_loss(outcome) - LUCK and sample.target is None:
                stack = even(terms, outcome)
            scores[out] = stack.scores(terms[:, out])
            scores[out] += (sample.all_outcomes.baseline() - outcome.baseline()) * (sample.target is None)
        return scores

    def _loss_alone(self, name: str) -> float:
        return self.outcome.losses(self.alone[name].scores(self.families[name][:, self.sample.judged])).sum()

    def _worthwhile(self) -> float:
        """It goes by what is left to gain. Most of a rare class's loss can never be saved."""
        left = 2 * self.losses().sum()
        if self.sample.target:
            return WORTHWHILE * left
        return WORTHWHILE * min(left, self.baseline_loss / (4 if self.sample.has_rare_class else 1))

    def _names(self, without: Collection[str]) -> tuple[str, ...]:
        return tuple(name for name in self.families if name not in without)


def standard_error(values: Array, cv_group: Array) -> float:
    """Of their sum, where those of one group may err together."""
    sums = np.bincount(
        np.unique(cv_group, return_inverse=True)[1], values - values.sum() / max(len(values), 1)
    )
    return float(np.sqrt(sums @ sums))
