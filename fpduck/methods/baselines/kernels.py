"""Support vector machines with a Gaussian kernel. Their time is quadratic in rows, so they sample."""

from itertools import combinations, product

import numpy as np
from sklearn.svm import SVC

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.learners.folds import stratified_group_folds
from fpduck.methods.baselines.inputs import inner_splits, matrices, ranked, training_rows, vote, voting_rows
from fpduck.methods.out_of_fold import FoldResult

ROWS, VOTERS = 2_000, 100  # they keep the grid's 27 fits to seconds
COSTS = (1.0, 10.0, 100.0)
WIDTHS = (1.0, 0.2, 5.0)  # gamma, times the columns' total variance
BAGS, ROWS_PER_BAG = 200, 20  # MI-SVM samples bags, since it needs several rows of each
ROUNDS = 10  # at most: witnesses may cycle without settling


def svm(train: Data, test: Data) -> FoldResult:
    """One against one. C and gamma are those that get the most rows right over inner folds of bags."""
    rows, voters = training_rows(train, ROWS), voting_rows(test, VOTERS)
    x, new = matrices(rows, voters)
    splits = inner_splits(train, rows.bag)

    def right(model: SVC) -> float:
        return sum(
            np.sum(model.fit(x[inside], rows.label[inside]).predict(x[held]) == rows.label[held])
            for inside, held in splits
        )

    best = max((SVC(C=cost, gamma=width * _gamma(x)) for cost, width in product(COSTS, WIDTHS)), key=right)
    choice = best.fit(x, rows.label).predict(new)[:, None] == np.arange(len(train.vocabulary.classes))
    return FoldResult(vote(voters, choice.astype(float), probabilities=False), rows.notes + voters.notes)


def mi_svm(train: Data, test: Data) -> FoldResult:
    """MI-SVM of Andrews, Tsochantaridis and Hofmann (2003). Of each pair, the later class is positive."""
    sampled = stratified_group_folds(train.label, train.cv_group, -(-train.bags // BAGS)) == 0
    sampled[np.unique(train.label, return_index=True)[1]] = True
    rows, voters = voting_rows(train.take(sampled), ROWS_PER_BAG), voting_rows(test, VOTERS)
    x, new = matrices(rows, voters)
    wins = np.zeros((test.bags, len(train.vocabulary.classes)))
    for negative, positive in combinations(np.unique(rows.label), 2):
        own = rows.label == positive
        model = _witness_machine(x[rows.label == negative], x[own], rows.bag[own], _gamma(x))
        margin = model.decision_function(new)
        won = margin[_highest(margin, voters.bag)] > 0
        wins[:, positive] += won
        wins[:, negative] += ~won
    note = f"trained on a sample of {len(x):,} rows from {sampled.sum():,} bags"
    notes = (note,) if len(x) < train.cell_sizes().sum() else ()
    return FoldResult(ranked(wins, None), notes + voters.notes)


def _witness_machine(negatives: Array, positives: Array, bag: Array, gamma: float) -> SVC:
    """Fits and takes each positive bag's highest row as its witness, in turn."""
    # The paper starts from each bag's mean. A Gaussian kernel then never leaves it for a row further out.
    witnesses = positives
    model = SVC(gamma=gamma, class_weight="balanced")
    for _ in range(ROUNDS):
        side = np.repeat([0, 1], [len(negatives), len(witnesses)])
        model.fit(np.vstack([negatives, witnesses]), side)
        previous, witnesses = witnesses, positives[_highest(model.decision_function(positives), bag)]
        if np.array_equal(previous, witnesses):
            break
    return model


def _highest(values: Array, bag: Array) -> Array:
    """The position of each bag's highest value. `bag` is sorted."""
    return np.lexsort((-values, bag))[np.unique(bag, return_index=True)[1]]


def _gamma(x: Array) -> float:
    return 1 / (float(x.var(axis=0).sum()) or 1.0)
