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
from fpduck.learners.ranking import best_two, class_order
from fpduck.methods.fences import Fences
from fpduck.methods.forest.sample import POOL_ROWS, Sample, ballots_of, thin
from fpduck.methods.forest.search import STEP, Choice, Search, forest_sizes
from fpduck.methods.forest.trees import Nursery, Trees, from_tables, to_tables
from fpduck.methods.holdout import NOT_TRIED, sample_bags
from fpduck.methods.protocol import Ability, Fit, Model, Scores

INNER_FOLDS = 3  # of the searches that are repeated for `cv_accuracy`
HELD_OUT_BAGS, HELD_OUT_ROWS = 20_000, 100_000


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
            held_out = _held_out(search)
            parts, gains = _grow(search, choice, everything)
        prior = np.bincount(data.label, minlength=len(data.vocabulary.classes)) / data.bags
        seen = thin(data, rows, everything, POOL_ROWS)
        fences = Fences.of(seen.x, seen.weight, data.bags).only(gains[search.sample.factors :] > 0)
        tables = to_tables(parts) | _details(data, choice, gains, options)
        tables |= {"prior": table({"share": prior}), **fences.to_tables(data.vocabulary.features)}
        return Fit(tables, held_out, _notes(search, choice))

    def load(self, model: Model) -> "ForestScorer":
        return ForestScorer(model)


class ForestScorer:
    def __init__(self, model: Model) -> None:
        factors = len(model.vocabulary.factors)
        self.prior = to_numpy(model.tables["prior"]["share"])
        self.fences = Fences.from_tables(model.tables)
        self.trees = from_tables(
            model.tables, factors, factors + len(model.vocabulary.features), len(self.prior)
        )

    def score(self, data: Data) -> Scores:
        assert data.rows is not None
        votes = np.zeros((data.bags, len(self.prior)))
        ballots = ballots_of(data, data.rows)
        self.trees.vote_on_threads(ballots, votes)
        unusual, withheld = self.fences.flags(data.rows.x, ballots.bag, ballots.weight, data.bags)
        first, second = best_two(class_order(votes, np.sign(self.prior)), self.prior > 0)
        # One more vote, spread over the classes, keeps a unanimous forest short of certainty.
        count = len(self.trees.roots)
        extra = (self.prior > 0) / np.count_nonzero(self.prior)
        probability = (count * votes / votes.sum(axis=1, keepdims=True) + extra) / (count + 1)
        return Scores(first, second, probability, unusual=unusual, withheld=withheld)


def _grow(search: Search, choice: Choice, bags: Array) -> tuple[list[Trees], Array]:
    options, sample = search.options, search.sample
    nursery = Nursery(
        sample, choice.attributes, sample.pool(bags), options["tree_rows"], choice.tries, options["seed"]
    )
    parts, gains = [], np.zeros(len(sample.codes))
    starts = range(0, choice.trees, STEP)
    for part, gain in search.workers.map(
        lambda first: nursery.grow(first, min(first + STEP, choice.trees)), starts
    ):
        parts.append(part)
        gains[choice.attributes] += gain
        search.grown(len(part.roots))
    return parts, gains


def _held_out(search: Search) -> Array | None:
    """Each fold's classes, by a selection, a search and a forest that never saw it."""
    data, options = search.data, search.options
    if options["outer_folds"] < 2:
        return None
    fold = stratified_group_folds(data.label, data.cv_group, options["outer_folds"], options["seed"] + 2)
    if fold.max() == 0:
        return None
    tested = sample_bags(data, HELD_OUT_BAGS, options["seed"] + 3)
    rows = thin(data, search.rows, tested, HELD_OUT_ROWS)
    row_fold = fold[data.bag[rows.cell]]
    held_out = np.full(data.bags, NOT_TRIED)
    for k in np.unique(row_fold):
        parts, _ = _grow(search, search.choose(fold != k, min(INNER_FOLDS, options["folds"])), fold != k)
        ballots = ballots_of(data, rows.take(np.flatnonzero(row_fold == k)))
        bags, bag = np.unique(ballots.bag, return_inverse=True)
        votes = np.zeros((len(bags), len(data.vocabulary.classes)))
        for part in parts:
            part.vote(ballots._replace(bag=bag), votes)
        held_out[bags] = votes.argmax(axis=1)
    return held_out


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
