"""The search for the number of attributes tried per split and the number of trees."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from math import ceil, log2

import numpy as np

from fpduck.cells.data import Data, Rows
from fpduck.core.arrays import Array
from fpduck.core.options import Options
from fpduck.learners.folds import stratified_group_folds
from fpduck.methods.forest import cfs
from fpduck.methods.forest.sample import Sample, thin, voters_of
from fpduck.methods.forest.trees import TreeGrower
from fpduck.methods.holdout import sample_bags

FEWEST_TREES, STEP = 100, 25  # the study's grid
# What keeps the search's cost level on large tables: the rows and values per tree, and what it is tested on.
SEARCH_ROWS, SEARCH_VALUES, FEWEST_ROWS = 1_000, 64_000, 200
TEST_BAGS, TEST_ROWS = 4_000, 12_000


@dataclass(frozen=True)
class Choice:
    attributes: Array
    tries: int
    trees: int
    trials: dict[int, float]  # accuracy by tries
    grid: dict[int, Array]  # accuracy by tries, for each of `forest_sizes`


def default_tries(attributes: int) -> int:
    """The largest integer below log2(attributes) + 1, and at least 1."""
    return max(ceil(log2(attributes)), 1)


def halvings(start: int) -> list[int]:
    return [start] if start == 1 else [start, *halvings(ceil(start / 2))]


def forest_sizes(most: int) -> list[int]:
    return [*range(FEWEST_TREES, most, STEP), most]


@dataclass(frozen=True)
class Search:
    data: Data
    rows: Rows  # canonical
    sample: Sample
    options: Options
    workers: Executor
    grown: Callable[[int], object]  # is told of trees, for the progress bar

    @property
    def wide(self) -> bool:
        return len(self.sample.codes) > self.rows.weight.sum()

    @property
    def draws(self) -> int:
        affordable = max(SEARCH_VALUES // len(self.sample.codes), FEWEST_ROWS)
        return min(affordable, SEARCH_ROWS, self.options["tree_rows"])

    def choose(self, bags: Array, folds: int) -> Choice:
        """The whole procedure, on the bags in this mask and no others."""
        attributes = np.arange(len(self.sample.codes))
        if self.wide and self.options["cfs"]:
            pool = self.sample.pool(bags)
            attributes = cfs.select(self.sample.codes[:, pool], self.sample.factors, self.sample.label[pool])
        count, sizes = len(attributes), forest_sizes(self.options["trees"])

        fold = np.full(len(bags), -1)
        part = self.data.take(bags)
        fold[bags] = stratified_group_folds(part.label, part.cv_group, folds, self.options["seed"])
        if fold.max() == 0:  # one group of related bags, so nothing to validate on
            return Choice(
                attributes, min(self.options["tries"] or default_tries(count), count), sizes[0], {}, {}
            )
        tested = bags.copy()
        tested[bags] = sample_bags(part, TEST_BAGS, self.options["seed"] + 1)
        accuracy = partial(
            self._accuracy, attributes, fold, tested, thin(self.data, self.rows, tested, TEST_ROWS)
        )

        trials: dict[int, float] = {}
        if self.options["tries"]:
            candidates = [min(self.options["tries"], count)]
        elif self.wide and not self.options["cfs"]:
            candidates = sorted({count, ceil(count / 3)}, reverse=True)
        else:
            default = default_tries(count)
            # The later of equal trials loses, so a tie never starts the grid at its dearest point.
            trials = {tries: accuracy(tries, sizes[:1])[0] for tries in dict.fromkeys([default, 1, count])}
            candidates = halvings(
                count if max(trials, key=trials.__getitem__) == count else min(2 * default, count)
            )
        grid = {tries: accuracy(tries, sizes) for tries in candidates}
        row, column = divmod(int(np.argmax(list(grid.values()))), len(sizes))
        return Choice(attributes, candidates[row], sizes[column], trials, grid)

    def predict(self, grower: TreeGrower, rows: Rows, sizes: list[int]) -> tuple[Array, Array]:
        """The bags of these rows, and (sizes, bags) their classes by the first so many trees."""
        voters = voters_of(self.data, rows)
        bags, bag = np.unique(voters.bag, return_inverse=True)
        voters = voters._replace(bag=bag)
        votes = np.zeros((len(bags), len(self.data.vocabulary.classes)))
        verdicts, done = [], 0
        for size in sizes:
            for first in range(done, size, STEP):
                grower.grow(first, min(first + STEP, size))[0].vote(voters, votes)
            verdicts.append(votes.argmax(axis=1))
            done = size
        return bags, np.array(verdicts)

    def _accuracy(
        self, attributes: Array, fold: Array, tested: Array, rows: Rows, tries: int, sizes: list[int]
    ) -> Array:
        """Cross-validated, for each size. A smaller forest is the start of the largest, which grows once."""
        row_fold = fold[self.data.bag[rows.cell]]

        def right(k: int) -> Array:
            pool = self.sample.pool((fold >= 0) & (fold != k))
            grower = TreeGrower(self.sample, attributes, pool, self.draws, tries, self.options["seed"])
            bags, verdicts = self.predict(grower, rows.take(np.flatnonzero(row_fold == k)), sizes)
            return (verdicts == self.data.label[bags]).sum(axis=1)

        total = np.zeros(len(sizes))
        for counts in self.workers.map(right, np.unique(row_fold)):
            total += counts
            self.grown(sizes[-1])
        return total / tested.sum()
