"""Nearest neighbours of rows, with k chosen over inner folds of bags."""

from collections.abc import Iterator

import numpy as np
from sklearn.neighbors import NearestNeighbors

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.methods.baselines.inputs import inner_splits, matrices, training_rows, vote, voting_rows
from fpduck.methods.out_of_fold import FoldResult

ROWS, VOTERS = 10_000, 100  # a search costs their product for each bag
LARGEST_K = 15


def knn(train: Data, test: Data) -> FoldResult:
    return _fit_and_score(train, test, power=0)


def fuzzy_knn(train: Data, test: Data) -> FoldResult:
    """Keller, Gray and Givens (1985), with crisp labels and m = 2: a vote falls with the squared distance."""
    return _fit_and_score(train, test, power=2)


def _fit_and_score(train: Data, test: Data, power: int) -> FoldResult:
    rows, voters = training_rows(train, ROWS), voting_rows(test, VOTERS)
    x, new = matrices(rows, voters)
    classes = len(train.vocabulary.classes)
    right = np.zeros(LARGEST_K)
    for inside, held in inner_splits(train, rows.bag):
        for i, shares in enumerate(_memberships(x[inside], rows.label[inside], x[held], classes, power)):
            right[i] += np.sum(shares.argmax(axis=1) == rows.label[held])
    by_k = _memberships(x, rows.label, new, classes, power)
    for _ in range(right.argmax() + 1):
        shares = next(by_k)
    return FoldResult(vote(voters, shares), rows.notes + voters.notes)


def _memberships(x: Array, label: Array, new: Array, classes: int, power: int) -> Iterator[Array]:
    """The new rows' shares of the vote, for k = 1, 2, and so on."""
    distances, neighbours = NearestNeighbors(n_neighbors=min(LARGEST_K, len(x))).fit(x).kneighbors(new)
    votes = np.zeros((len(new), classes))
    for distance, neighbour in zip(distances.T, neighbours.T):
        votes[np.arange(len(new)), label[neighbour]] += np.maximum(distance, 1e-6) ** -power
        yield votes / votes.sum(axis=1, keepdims=True)
