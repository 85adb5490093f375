"""The terms that judge a bag as a whole, from its profile.

No one learner suits all data. Keen trees seek out the few columns that matter most, and even trees listen
to many a little. Plain trees see only the basic columns, so they alone have bags enough for fine detail.
"""

from dataclasses import dataclass, replace

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.codes import scramble
from fpduck.core.threads import parallel_map
from fpduck.methods.evidence.forest import Forest
from fpduck.methods.evidence.grades import Grades, as_numbers
from fpduck.methods.evidence.profile import (
    CONTRAST,
    HIGHEST,
    LOWEST,
    MEAN,
    MEASURED,
    RESIDUAL,
    SD,
    SHARE,
    SIZE,
    Profile,
)
from fpduck.methods.evidence.smoothers import Discriminant, Likeness, Summary

WHOLE_TERMS = ("keen_trees", "even_trees", "plain_trees", "likeness", "linear")
RANKS, SCORES = 0, 1  # the two ways of grading
WAY = (RANKS, SCORES, SCORES, SCORES, RANKS)  # of each term
BASIC = (MEAN, RESIDUAL, SD, MEASURED, SIZE, SHARE)

Learner = Forest | Likeness | Discriminant


@dataclass(frozen=True)
class Whole:
    profile: Profile
    grades: Grades
    smoothed: int  # how many of the graded columns the learners other than trees use
    keen_trees: Forest | None
    even_trees: Forest | None
    plain_trees: Forest | None
    likeness: Likeness | None
    linear: Discriminant | None

    @staticmethod
    def fit(
        profile: Profile, rows: Array, kind: Array, label: Array, classes: int, unit: Array, fold: Array
    ) -> tuple["Whole", Array] | None:
        """With the held-out evidence, (WHOLE_TERMS, bags, classes). None if all profiles are alike."""
        grades = Grades.fit(rows)
        if not len(grades.column):
            return None
        # A kind of many columns counts for more than a kind of few, but not in proportion.
        kind = np.where(kind == HIGHEST, LOWEST, kind)[grades.column]
        weight, graded = np.bincount(kind)[kind] ** -0.5, grades.of(rows)
        held_out, bags = np.zeros((len(WHOLE_TERMS), len(label), classes)), (label, classes, unit)
        keen, held_out[0] = Forest.fit(graded[RANKS], *bags, weight, roots=5.0, most=1500)
        even, held_out[1] = Forest.fit(graded[SCORES], *bags, weight, roots=1.0, most=1500)
        basic = weight * np.isin(kind, BASIC) if np.isin(kind, BASIC).any() else weight
        plain, held_out[2] = Forest.fit(graded[SCORES], *bags, basic, roots=1.0, most=len(label))
        # Contrasts come last. They are differences of other columns, which the rest can take themselves.
        smoothed = int((kind != CONTRAST).sum()) or len(kind)
        x = [as_numbers(graded, way, smoothed, np.float32) for way in (RANKS, SCORES)]
        weight, shuffled = weight[:smoothed], np.argsort(scramble(np.arange(len(label))))

        def without(left_out: int) -> tuple[Likeness, Discriminant]:
            used, out = shuffled[fold[shuffled] != left_out], fold == left_out
            ranks, scores = (Summary.of(numbers[used], label[used], classes) for numbers in x)
            likeness, linear = Likeness.fit(scores, weight), Discriminant.fit(ranks, weight)
            held_out[3, out], held_out[4, out] = (
                likeness.evidence(x[SCORES][out]),
                linear.evidence(x[RANKS][out]),
            )
            return likeness, linear

        smoothers = parallel_map(without, [-1, *np.unique(fold)])[0]
        return Whole(profile, grades, smoothed, keen, even, plain, *smoothers), held_out

    def keeping(self, weight: Array) -> "Whole | None":
        """Without the learners that have no weight."""
        unused: dict = {name: None for name, used in zip(WHOLE_TERMS, weight) if not used}
        return replace(self, **unused) if weight.any() else None

    def evidence(self, rows: Array, weight: Array) -> Array:
        """(bags, classes) the terms' weighted sum."""
        return np.sum([w * learner.evidence(x) for w, learner, x in self._learners(rows, weight)], axis=0)

    def support(self, rows: Array, weight: Array, first: Array, second: Array) -> Array:
        """Shaped as `rows`: each column's part in the evidence for `first` over `second`."""
        support = np.zeros(rows.shape)
        for w, learner, x in self._learners(rows, weight):
            parts = learner.support(x, first, second)
            support[:, self.grades.column[: parts.shape[1]]] += w * parts
        return support

    def _learners(self, rows: Array, weight: Array) -> list[tuple[float, Learner, Array]]:
        graded, found = self.grades.of(rows), []
        for w, name, way in zip(weight, WHOLE_TERMS, WAY):
            if learner := getattr(self, name):
                is_forest = isinstance(learner, Forest)
                found.append(
                    (w, learner, graded[way] if is_forest else as_numbers(graded, way, self.smoothed))
                )
        return found
