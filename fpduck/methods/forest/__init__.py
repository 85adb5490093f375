"""A random forest whose size and attributes per split are searched for. Rows vote for their bag."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data
from fpduck.core import progress
from fpduck.core.arrays import Array, table, to_numpy
from fpduck.core.errors import InputError
from fpduck.core.options import Option, Options
from fpduck.learners.folds import stratified_group_folds
from fpduck.learners.metrics import log_loss_skill
from fpduck.learners.ranking import best_two, class_order
from fpduck.methods.forest.limits import Limits
from fpduck.methods.forest.sample import POOL_ROWS, Sample, thin, voters_of
from fpduck.methods.forest.search import STEP, Choice, Search, forest_sizes
from fpduck.methods.forest.trees import TreeGrower, Trees, from_tables, to_tables
from fpduck.methods.holdout import NOT_TRIED, sample_bags
from fpduck.methods.protocol import Ability, Fit, Model, Scores

INNER_FOLDS = 3  # of the searches that are repeated for `cv_accuracy`: ten would triple their cost
HELD_OUT_BAGS, HELD_OUT_ROWS = 20_000, 100_000  # they measure accuracy to within half a point


class Forest:
    needs: Literal["rows"] = "rows"
    can: frozenset[Ability] = frozenset({"probabilities", "unit_free", "independent", "total"})
    keeps_data = False
    max_factors = 1_000
    options: ClassVar = {
        "trees": Option(1_000, int, low=1, high=10_000),
        "tries": Option(0, int, low=0),
        "folds": Option(10, int, low=2, high=100),
        "outer_folds": Option(5, int, low=0, high=100),
        "cfs": Option(True, bool),
        "tree_rows": Option(10_000, int, low=2, high=250_000),
        "seed": Option(0, int, low=0, high=2**31),
    }
    scores: ClassVar[dict[str, str]] = {}
    reasons: ClassVar[dict[str, str]] = {}
    details = ("grid", "trials", "attributes", "fences")

    def fit(self, data: Data, options: Options) -> Fit:
        assert data.rows is not None
        if not data.vocabulary.factors + data.vocabulary.features:
            raise InputError("a forest needs a column to split on. Give factors or features.")
        rows, everything = data.rows.canonical(), np.ones(data.bags, bool)
        with (
            progress.counting("forest search", unit="trees") as bar,
            ThreadPoolExecutor(os.cpu_count()) as workers,
        ):
            search = Search(data, rows, Sample.of(data, rows), options, workers, bar.update)
            choice = search.choose(everything, options["folds"])
            held_out, figures = _held_out(search)
            parts, gains, limits = _grow(search, choice, everything)
        prior = np.bincount(data.label, minlength=len(data.vocabulary.classes)) / data.bags
        tables = to_tables(parts) | _details(data, choice, gains, options)
        tables |= {"prior": table({"share": prior}), **limits.to_tables(data.vocabulary.features)}
        return Fit(tables, held_out, _notes(search, choice), figures)

    def load(self, model: Model) -> "ForestScorer":
        return ForestScorer(model)


class ForestScorer:
    def __init__(self, model: Model) -> None:
        factors = len(model.vocabulary.factors)
        self.prior = to_numpy(model.tables["prior"]["share"])
        self.limits = Limits.from_tables(model.tables)
        self.trees = from_tables(
            model.tables, factors, factors + len(model.vocabulary.features), len(self.prior)
        )

    def score(self, data: Data) -> Scores:
        assert data.rows is not None
        votes = np.zeros((data.bags, len(self.prior)))
        self.trees.vote_on_threads(voters_of(data, data.rows), votes)
        unusual, withheld = self.limits.flags(data, data.rows)
        first, second = best_two(class_order(votes, np.sign(self.prior)), self.prior > 0)
        probability = _probability(votes, len(self.trees.roots), self.prior > 0)
        return Scores(first, second, probability, unusual=unusual, withheld=withheld)


def _grow(search: Search, choice: Choice, bags: Array) -> tuple[list[Trees], Array, Limits]:
    options, sample = search.options, search.sample
    grower = TreeGrower(
        sample, choice.attributes, sample.pool(bags), options["tree_rows"], choice.tries, options["seed"]
    )
    parts, gains = [], np.zeros(len(sample.codes))
    starts = range(0, choice.trees, STEP)
    for part, gain in search.workers.map(
        lambda first: grower.grow(first, min(first + STEP, choice.trees)), starts
    ):
        parts.append(part)
        gains[choice.attributes] += gain
        search.grown(len(part.roots))
    seen = thin(search.data, search.rows, bags, POOL_ROWS)
    return parts, gains, Limits.of(search.data, seen, gains[sample.factors :] > 0)


def _held_out(search: Search) -> tuple[Array | None, dict[str, float]]:
    """Each fold's classes and the skill, by a selection, a search and a forest that never saw the fold."""
    data, options = search.data, search.options
    folds = max(options["outer_folds"], 1)
    fold = stratified_group_folds(data.label, data.cv_group, folds, options["seed"] + 2)
    if fold.max() == 0:
        return None, {}
    tested = sample_bags(data, HELD_OUT_BAGS, options["seed"] + 3)
    rows = thin(data, search.rows, tested, HELD_OUT_ROWS)
    row_fold = fold[data.bag[rows.cell]]
    held_out, probability = np.full(data.bags, NOT_TRIED), np.zeros((data.bags, len(data.vocabulary.classes)))
    for k in np.unique(row_fold):
        choice = search.choose(fold != k, min(INNER_FOLDS, options["folds"]))
        parts, _, limits = _grow(search, choice, fold != k)
        held, bags = rows.take(np.flatnonzero(row_fold == k)), tested & (fold == k)
        voters, votes = voters_of(data, held), np.zeros(probability.shape)
        for part in parts:
            part.vote(voters, votes)
        held_out[bags] = np.where(limits.flags(data, held)[1], -1, votes.argmax(axis=1))[bags]
        trained = np.bincount(data.label[fold != k], minlength=votes.shape[1]) > 0
        probability[bags] = _probability(votes[bags], choice.trees, trained)
    return held_out, {"cv_skill": log_loss_skill(data.label[tested], probability[tested])}


def _probability(votes: Array, trees: int, trained: Array) -> Array:
    """One more vote, spread over the classes, keeps a unanimous forest short of certainty."""
    return (trees * votes / votes.sum(axis=1, keepdims=True) + trained / trained.sum()) / (trees + 1)


def _details(data: Data, choice: Choice, gains: Array, options: Options) -> dict[str, pa.Table]:
    sizes = forest_sizes(options["trees"])
    tries = np.repeat(np.array(list(choice.grid), np.int64), len(sizes))
    trees = np.tile(sizes, len(choice.grid))
    return {
        "grid": table(
            {
                "tries": tries,
                "trees": trees,
                "accuracy": np.array(list(choice.grid.values()), float).ravel(),
                "chosen": (tries == choice.tries) & (trees == choice.trees),
            }
        ),
        "trials": table(
            {
                "tries": np.array(list(choice.trials), np.int64),
                "trees": np.full(len(choice.trials), sizes[0]),
                "accuracy": np.array(list(choice.trials.values()), float),
            }
        ),
        "attributes": table(
            {
                "attribute": data.vocabulary.factors + data.vocabulary.features,
                "selected": np.isin(np.arange(len(gains)), choice.attributes),
                "importance": gains / (gains.sum() or 1.0),
            }
        ),
    }


def _notes(search: Search, choice: Choice) -> tuple[str, ...]:
    notes = [f"the forest has {choice.trees} trees and tries {choice.tries} of its attributes per split"]
    if len(choice.attributes) < len(search.sample.codes):
        notes.append(f"CFS kept {len(choice.attributes)} of {len(search.sample.codes)} attributes")
    if (rows := int(search.sample.copies.sum())) > search.draws:
        final = min(rows, search.options["tree_rows"])
        notes.append(f"each tree draws {final:,} rows (option tree_rows), and {search.draws:,} in the search")
    return tuple(notes)
