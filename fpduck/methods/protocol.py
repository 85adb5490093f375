"""What a method is. One that follows this gets SQL, Python, storage, evaluation and the common checks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

import pyarrow as pa

from fpduck.cells.data import Data, Vocabulary
from fpduck.core.arrays import Array
from fpduck.core.options import Option, Options

Tables = Mapping[str, pa.Table]
Ability = Literal[
    "probabilities",  # finite, and they sum to 1
    "target",  # predicts numbers too
    "time",  # uses `Data.series`
    "update",  # by a refit on the kept data, or by its own `update`
    "explain",
    "effects",
    "anomalies",  # so it also fits without a label
    "unit_free",  # verdicts do not depend on the features' units
    "robust",  # one wild training value moves no other bag, and a bag far from training is withheld
    "backs_off",  # its own rule drops the factors whose levels it does not know
    "independent",  # a verdict depends neither on the other bags scored nor on the factors' order
    "total",  # gives a verdict on degenerate bags too: one row, constant features, new levels
]


@dataclass(frozen=True)
class Scores:
    prediction: Array  # (b,) class, or -1 for unclassified
    runner_up: Array  # (b,) class, or -1
    probability: Array | None = None  # (b, classes)
    rank: Array | None = None  # (b, classes) from 1, where the probabilities do not give it; 0 is no row
    own: Mapping[str, Any] = field(default_factory=dict)  # `Method.scores`: (b,) or (b, classes) arrays
    unusual: Array | None = None  # (b,) bool: the status says so
    withheld: Array | None = None  # (b,) bool: too far from the training bags for a verdict
    incomplete: Array | None = None  # (b,) bool: it lacks rows of a kind that every training bag had
    # For a numeric target, `prediction` is all 0 and `runner_up` all -1.
    value: Array | None = None  # (b,)
    interval: Callable[[float], tuple[Array, Array]] | None = None  # (b,) low and high, for a coverage


@dataclass(frozen=True)
class Reasons:
    """One entry per line of `fp_explain`.

    A bag's supports add up to the log-odds of prediction over runner-up, or to a predicted number.
    """

    bag: Array  # (r,)
    cell: Array  # (r,) the cell whose levels it is about, or -1 for the bag as a whole
    reason: pa.Array  # (r,) text
    feature: pa.Array  # (r,) text: a column's name, or NULL
    support: Array  # (r,)
    own: Mapping[str, Any] = field(default_factory=dict)  # `Method.reasons`: (r,) arrays


@dataclass(frozen=True)
class Anomalies:
    score: Array  # (b,)
    p_value: Array  # (b,)
    cell: Array  # (b,) the cell that departs most, or -1
    feature: Array  # (b,) the feature that departs most, or -1
    summary: pa.Array | None = None  # (b,) text: what about it departs, such as 'mean', 'sd' or 'slope'
    value: Array | None = None  # (b,) of that summary, in the user's units
    typical: Array | None = None  # (b,)


@dataclass(frozen=True)
class Fit:
    """Tables hold numbers, booleans, texts, or equally long lists of numbers, and keep their row order."""

    tables: Tables
    held_out: Array | None = None  # (b,) class predicted without the bag; -1 for none; -2 if not tried
    notes: tuple[str, ...] = ()
    figures: Mapping[str, float] = field(
        default_factory=dict
    )  # cv_skill, forward_skill and cv_rmse, if known
    uses_time: bool = False  # whether scoring needs `Data.series`


@dataclass(frozen=True)
class Model:
    """A fitted model, as a method gets it back. Each table is read when it is first asked for."""

    tables: Tables
    options: Options
    vocabulary: Vocabulary
    training: Callable[[], Data]  # only where the method `keeps_data`


class Scorer(Protocol):
    """Is built once per stored model and shared between threads, so it must not change."""

    def score(self, data: Data) -> Scores: ...


@runtime_checkable
class Explainer(Protocol):
    def explain(self, data: Data, positive: int | None = None) -> Reasons:
        """With `positive`, the supports are for that class over the likeliest other one."""


@runtime_checkable
class EffectsFinder(Protocol):
    def effects(self, training: Data) -> pa.Table:
        """The columns of `fp_effects`, in its order of rows. `class` is a code, or -1 for a number."""


@runtime_checkable
class Watcher(Protocol):
    def anomalies(self, data: Data) -> Anomalies: ...


class Method(Protocol):
    """A class with no state. Sequences are rows with their time."""

    needs: Literal["cells", "rows", "sequences"]
    can: frozenset[Ability]
    keeps_data: bool  # the model holds its training cells or rows: for updates and `fp_fingerprints`
    max_factors: int
    options: Mapping[str, Option]
    scores: Mapping[str, str]  # its own columns of `fp_scores`, and their SQL types
    reasons: Mapping[str, str]  # its own columns of `fp_explain`
    details: tuple[str, ...]  # the tables that `fp_details` shows: scalar columns, in the user's names

    def fit(self, data: Data, options: Options) -> Fit: ...

    def load(self, model: Model) -> Scorer: ...


@runtime_checkable
class Updater(Protocol):
    """For a method that updates without keeping its data. New levels and classes follow the old codes."""

    def update(self, model: Model, added: Data) -> Fit: ...
