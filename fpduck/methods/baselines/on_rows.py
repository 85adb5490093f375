"""Learners on rows, which then vote for their bag. The set-ups follow Spallanzani et al. (2021)."""

from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neural_network import MLPClassifier

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.methods.baselines.inputs import (
    fitted_probabilities,
    fitted_values,
    matrices,
    numbers,
    ranked,
    standardised,
    training_rows,
    vote,
    voting_rows,
)
from fpduck.methods.baselines.on_bags import boosted_trees
from fpduck.methods.out_of_fold import FoldResult

ROWS, NETWORK_ROWS = 30_000, 10_000  # to train on: they keep a fold to seconds


def random_forest(train: Data, test: Data) -> FoldResult:
    return _fit_and_score(RandomForestClassifier(100, criterion="entropy", random_state=0), train, test)


def forest_rows(train: Data, test: Data) -> FoldResult:
    if train.target is not None:
        # Breiman's defaults for regression.
        return _by_mean_value(
            RandomForestRegressor(max_features=1 / 3, min_samples_leaf=5, random_state=0), train, test
        )
    return _by_mean_probability(random_forest(train, test))


def lightgbm_rows(train: Data, test: Data) -> FoldResult:
    if train.target is not None:
        return _by_mean_value(boosted_trees(train), train, test, fill=False)
    return _by_mean_probability(_fit_and_score(boosted_trees(train), train, test, fill=False))


def _by_mean_value(model: Any, train: Data, test: Data, *, fill: bool = True) -> FoldResult:
    assert train.target is not None
    rows, voters = training_rows(train, ROWS), voting_rows(test)
    x, new = matrices(rows, voters, fill=fill)
    sums = np.bincount(voters.bag, fitted_values(model, x, train.target[rows.bag], new))
    return FoldResult(numbers(sums / np.bincount(voters.bag)), rows.notes + voters.notes)


def _by_mean_probability(result: FoldResult) -> FoldResult:
    """The soft vote, which beats the paper's majority on most sets."""
    probability = result.scores.probability
    assert probability is not None
    return FoldResult(ranked(probability, probability), result.notes)


def mlp(train: Data, test: Data) -> FoldResult:
    """scikit-learn's defaults are the paper's Adam at 0.001 and batches of 200."""
    return _fit_and_score(
        MLPClassifier((20, 10), activation="tanh", random_state=0), train, test, limit=NETWORK_ROWS
    )


def lda(train: Data, test: Data) -> FoldResult:
    return _fit_and_score(Discriminant(pooled=True, ridge=1e-6), train, test)


def qda(train: Data, test: Data) -> FoldResult:
    return _fit_and_score(Discriminant(pooled=False, ridge=1e-2), train, test)


class Discriminant:
    """A Gaussian per class. scikit-learn's QDA refuses a class with fewer rows than columns, ridge or not."""

    def __init__(self, *, pooled: bool, ridge: float) -> None:
        self.pooled, self.ridge = pooled, ridge

    def fit(self, x: Array, label: Array) -> None:
        self.classes_, self.sizes = np.unique(label, return_counts=True)
        parts = [x[label == k] for k in self.classes_]
        self.means = [part.mean(axis=0) for part in parts]
        spreads = np.array([np.atleast_2d(np.cov(part, rowvar=False, bias=True)) for part in parts])
        if self.pooled:
            spreads[:] = np.average(spreads, axis=0, weights=self.sizes)
        self.spreads = spreads + self.ridge * np.eye(x.shape[1])

    def predict_proba(self, x: Array) -> Array:
        densities = [
            multivariate_normal.logpdf(x, mean, spread, allow_singular=True)
            for mean, spread in zip(self.means, self.spreads)
        ]
        return softmax(np.column_stack(densities) + np.log(self.sizes), axis=1)


def mixtcomp(train: Data, test: Data) -> FoldResult:
    """Independent columns per class: Gaussian features and smoothed multinomial factors."""
    rows, voters = training_rows(train, ROWS), voting_rows(test)
    x, new = standardised(rows.x, voters.x, fill=False)
    density = np.full((len(new), len(train.vocabulary.classes)), -np.inf)
    for k in np.unique(rows.label):
        own = rows.label == k
        values = np.ma.masked_invalid(x[own])
        mean, variance = np.ma.filled(values.mean(axis=0), 0), np.ma.filled(values.var(axis=0), 1)
        density[:, k] = np.log(own.sum()) + np.nansum(
            norm.logpdf(new, mean, np.sqrt(variance + 1e-6)), axis=1
        )
        for codes, asked in zip(rows.codes.T, voters.codes.T):
            counts = np.bincount(codes[own], minlength=asked.max() + 1) + 1
            share = counts[asked] / (own.sum() + len(np.unique(codes)))
            density[:, k] += np.log(share) * np.isin(asked, codes)
    return FoldResult(vote(voters, softmax(density, axis=1)), rows.notes + voters.notes)


def _fit_and_score(
    model: Any, train: Data, test: Data, *, fill: bool = True, limit: int = ROWS
) -> FoldResult:
    rows, voters = training_rows(train, limit), voting_rows(test)
    x, new = matrices(rows, voters, fill=fill)
    probability = fitted_probabilities(model, x, rows.label, new, train)
    return FoldResult(vote(voters, probability), rows.notes + voters.notes)
