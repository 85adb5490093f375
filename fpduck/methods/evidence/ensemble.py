"""The terms that judge a bag as a whole: a learner each, on some of the bag's summaries.

No one learner suits all data. Keen trees seek out the few columns that matter most, and even trees listen
to many a little. Plain trees see only the basic columns, so they alone have bags enough for fine detail.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.caching import cached_property
from fpduck.features.profile import SIZES, Column, Profile
from fpduck.features.sequences import Sequences
from fpduck.features.shapes import Grid, Intervals, Patterns
from fpduck.learners.binning import KNOTS, Binned, QuantileBinner
from fpduck.learners.validation import Learner


class Term(NamedTuple):
    learner: Literal["trees", "boosting", "kernel", "linear", "wide"]
    reads: Literal["basic", "static", "profile", "intervals", "patterns"]  # "profile" has trends too
    ranks: bool  # or else standard scores
    roots: float = 1.0  # for trees: the columns that a split tries, in square roots of their number
    odds: float = 1.0  # in the stack's prior: more for a term that held-out folds tend to underrate


STATIC_TERMS = {
    "keen_trees": Term("trees", "static", ranks=True, roots=5.0),
    "even_trees": Term("trees", "static", ranks=False),
    "plain_trees": Term("trees", "basic", ranks=False),
    "likeness": Term("kernel", "static", ranks=False),
    "linear": Term("linear", "static", ranks=True),
}
TIMED_TERMS = {
    "trend_trees": Term("trees", "profile", ranks=True, roots=4.0),
    "trend_likeness": Term("kernel", "profile", ranks=False),
    "trend_linear": Term("linear", "profile", ranks=False),
    "interval_trees": Term("trees", "intervals", ranks=True, roots=2.0),
    "interval_linear": Term("wide", "intervals", ranks=True),
    "convolutions": Term("wide", "patterns", ranks=False, odds=3.0),
}
TERMS = {**STATIC_TERMS, **TIMED_TERMS, "boosting": Term("boosting", "profile", ranks=True)}
BASIC = ("mean", "sd", "measured_share", "share", *SIZES)


@dataclass(frozen=True)
class Encoder:
    """All that makes the learners' inputs. None of it knows a label."""

    profile: Profile
    binner: QuantileBinner
    grid: Grid | None = None
    intervals: Intervals | None = None
    patterns: Patterns | None = None

    @cached_property
    def columns(self) -> list[Column]:
        """Those that the binner kept."""
        return [self.profile.columns[at] for at in self.binner.column.tolist()]

    @cached_property
    def typical(self) -> Array:
        """The training bags' median of each of the profile's columns; NaN for one that did not vary."""
        typical = np.full(len(self.profile.columns), np.nan)
        typical[self.binner.column] = self.binner.knots[:, KNOTS // 2]
        return typical

    @cached_property
    def weight(self) -> Array:
        """Per binned column. A kind of many columns counts for more, but not in proportion."""
        kinds = [_kind(column) for column in self.columns]
        counts = Counter(kinds)
        return np.array([counts[kind] for kind in kinds], float) ** -0.5

    @property
    def width(self) -> int:
        """The numbers that a bag's inputs take, about."""
        of_shapes = len(self.patterns.mean) if self.patterns else 0
        of_curves = 4 * self.grid.length * self.profile.features if self.grid else 0
        return 2 * len(self.profile.columns) + of_shapes + of_curves + 256  # and a kernel's landmarks

    @property
    def chosen_basic(self) -> Array:
        return self._chosen["basic", False]

    @cached_property
    def group(self) -> Array:
        """Per binned column, a number that it shares with the same summary of the other features; or -1."""
        numbers: dict[Column, int] = {}
        alike = [
            column._replace(feature=0) if column.feature >= 0 > column.other else None
            for column in self.columns
        ]
        return np.array(
            [numbers.setdefault(column, len(numbers)) if column else -1 for column in alike], np.int64
        )

    def chosen(self, term: Term) -> Array:
        """The binned columns that a term reads."""
        if term.reads == "intervals":
            assert self.intervals is not None
            return np.arange(len(self.intervals.binner.column))
        return self._chosen[term.reads, term.learner in ("kernel", "linear")]

    @cached_property
    def _chosen(self) -> dict[tuple[str, bool], Array]:
        static = np.array([not column.timed for column in self.columns], bool)
        basic = np.array([_is_basic(column) for column in self.columns], bool)
        # Contrasts are differences of other columns, which a learner that adds columns up can take itself.
        own = np.array([column.summary != "contrast" for column in self.columns], bool)
        masks = {"basic": basic & static, "static": static, "profile": np.ones_like(static)}
        return {
            (name, adds): np.flatnonzero(mask & (own | (not adds)))
            for name, mask in masks.items()
            for adds in (False, True)
        }


def _is_basic(column: Column) -> bool:
    return column.summary in BASIC and (
        not column.adjusted or (column.summary == "mean" and column.level < 0)
    )


def _kind(column: Column) -> tuple[str, bool, bool]:
    name = "size" if column.summary in SIZES else "max" if column.summary == "min" else column.summary
    return name, column.adjusted, column.level >= 0


@dataclass
class Inputs:
    """Some bags, as the learners take them. Each part is worked out when a term first needs it."""

    encoder: Encoder
    values: Array  # (profile's columns, bags)
    sequences: Sequences | None

    @cached_property
    def binned(self) -> Binned:
        return self.encoder.binner.of(self.values)

    @cached_property
    def curves(self) -> Array:
        assert self.encoder.grid is not None and self.sequences is not None
        return self.encoder.grid.curves(self.sequences)

    @cached_property
    def intervals(self) -> Binned:
        assert self.encoder.intervals is not None
        return self.encoder.intervals.of(self.curves)

    @cached_property
    def patterns(self) -> Array:
        assert self.encoder.patterns is not None
        return self.encoder.patterns.of(self.curves)

    def of(self, term: Term, kind: type = np.float64) -> Array:
        """(columns, bags) bytes for trees, and else (bags, columns) numbers."""
        if term.reads == "patterns":
            return self.patterns.astype(kind, copy=False)
        binned, chosen = (
            self.intervals if term.reads == "intervals" else self.binned,
            self.encoder.chosen(term),
        )
        if term.learner == "boosting":
            return np.vstack([binned.rank[chosen], binned.score_bytes(chosen)])
        if term.learner == "trees":
            return binned.rank[chosen] if term.ranks else binned.score_bytes(chosen)
        return binned.normal_scores(chosen, kind) if term.ranks else binned.standard_scores(chosen, kind)


@dataclass(frozen=True)
class BagEnsemble:
    encoder: Encoder
    learners: Mapping[str, Learner]  # by term, in the order of TERMS; only those with weight
    weight: Array  # one for each
    importance: Array  # (d,) each feature's share of what the columns tell, roughly

    def terms(self, inputs: Inputs) -> Array:
        """(terms, bags, width)."""
        return np.array([learner.scores(inputs.of(TERMS[name])) for name, learner in self.learners.items()])

    def support(self, inputs: Inputs, contrast: Array) -> tuple[Array, Array]:
        """(bags, profile's columns), and (bags, d) for the shape of each feature's curve."""
        encoder, d = self.encoder, self.encoder.profile.features
        of_columns, of_shapes = np.zeros(inputs.values.shape[::-1]), np.zeros((len(contrast), d))
        for (name, learner), weight in zip(self.learners.items(), self.weight):
            term = TERMS[name]
            support = weight * learner.support(inputs.of(term), contrast)
            if shapes := {"intervals": encoder.intervals, "patterns": encoder.patterns}.get(term.reads):
                of_shapes += shapes.by_feature(support * (1 - shapes.level_share), d)
                of_columns[:, :d] += shapes.by_feature(
                    support * shapes.level_share, d
                )  # the means come first
            else:
                of_columns[:, encoder.binner.column[encoder.chosen(term)]] += support
        return of_columns, of_shapes
