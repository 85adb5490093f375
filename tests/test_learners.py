"""The learners' fast code against plain statements of it."""

import lightgbm
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from fpduck.learners import boosting, linear, stacking
from fpduck.learners.binning import MIDDLE, QuantileBinner
from fpduck.learners.extra_trees import grow_extra_trees
from fpduck.learners.outcome import Outcome
from fpduck.learners.target import TargetScale
from fpduck.learners.validation import cross_fit


def numbers(values):
    return TargetScale.fit(np.asarray(values, float))[1]


def test_bins_keep_order_and_ties_and_drop_constant_columns():
    values = np.array([np.arange(200) // 20 * 0.1, np.full(200, 0.3), np.arange(200.0)])
    values[:, ::2] *= 1 + 1e-15
    values[2, -1] = 1e12
    binner = QuantileBinner.fit(values)
    binned = binner.of(values)
    assert binner.column.tolist() == [0, 2] and len(np.unique(binned.rank[0])) == 10
    assert (np.diff(binned.rank.astype(int)) >= 0).all() and len(np.unique(binned.step[1])) > 100
    missing = binner.of(np.full((3, 1), np.nan))
    assert (missing.rank == MIDDLE).all() and (missing.score_bytes(np.arange(2)) == MIDDLE).all()


def test_trees_learn_an_interaction_and_vote_only_on_groups_that_they_did_not_see():
    random = np.random.default_rng(0)
    x = np.repeat(random.integers(0, 256, (4, 300), np.uint8), 2, axis=1)
    group, either = (
        np.repeat(np.arange(300, dtype=np.uint64), 2),
        ((x[0] > 127) ^ (x[1] > 127)).astype(np.int64),
    )

    def held_out(outcome):
        return grow_extra_trees(x, outcome, group, np.ones(4), roots=2.0)[1]

    noise = np.repeat(random.integers(0, 2, 300), 2)
    assert np.mean(held_out(Outcome(either, 2)).argmax(axis=1) == either) > 0.9
    assert np.mean(held_out(Outcome(noise, 2)).argmax(axis=1) == noise) < 0.6
    assert np.corrcoef(held_out(numbers(either))[:, 0], either)[0, 1] > 0.85


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_boosted_trees_are_copied_out_exactly_and_their_supports_add_up(classes):
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (6, 400), np.uint8)
    signal = x[1] + 0.5 * x[4] + random.normal(0, 20, 400)
    outcome = (
        numbers(signal)
        if classes == 1
        else Outcome((signal * classes // 420).clip(0, classes - 1).astype(int), classes)
    )
    columns = np.array([1, 2, 4])
    [trees] = boosting.fit_boosting(x, outcome, [20], columns)
    start = outcome.baseline() if classes != 2 else np.diff(outcome.baseline())
    objective = [
        {"objective": "regression"},
        {"objective": "binary"},
        {"objective": "multiclass", "num_class": 3},
    ]
    table = lightgbm.Dataset(
        x[columns].T * 1.0, outcome.label if classes > 1 else outcome.value, init_score=np.repeat(start, 400)
    )
    plain = lightgbm.train(boosting.settings_for(400) | objective[classes - 1], table, 20).predict(
        x[columns].T * 1.0, raw_score=True
    )
    scores = trees.scores(x)
    np.testing.assert_allclose(
        (np.diff(scores) if classes == 2 else scores).ravel(), plain.ravel(), atol=1e-5
    )
    contrast = np.tile(np.arange(1.0, classes + 1), (400, 1))
    assert np.ptp((scores * contrast).sum(axis=1) - trees.support(x, contrast).sum(axis=1)) < 1e-9
    assert trees.is_valid(6, classes) and not trees.is_valid(4, classes)


@pytest.mark.parametrize("columns", [5, 80])
def test_the_discriminant_is_the_same_with_fewer_or_more_columns_than_rows(columns):
    x, label = np.random.default_rng(0).normal(size=(40, columns)).astype(np.float32), np.arange(40) % 3
    moments = linear._ClassMoments(x, Outcome(label, 3))
    rest = x - moments.mean - moments.class_mean[label]
    plain = 40 * np.linalg.solve(
        rest.T @ rest + np.diag(1 / moments.scale(np.ones(columns), 0.5) ** 2), moments.class_mean.T
    )
    [found] = linear.fit_discriminant(x, Outcome(label, 3), np.ones(columns), [1.0])
    np.testing.assert_allclose(found.slope, plain, atol=1e-4)


def test_the_wide_ridge_is_a_ridge_on_the_rows_that_it_is_given():
    random = np.random.default_rng(0)
    x, rows = random.normal(size=(50, 200)).astype(np.float32), np.arange(0, 50, 2)
    outcome = numbers(x[:, 0] + random.normal(size=50))[rows]
    [found] = linear.fit_wide_ridge(x, x @ x.T, rows, outcome, [0.1])
    np.testing.assert_allclose(
        found.scores(x)[:, 0], Ridge(20).fit(x[rows], outcome.value).predict(x), atol=1e-4
    )


def test_calibration_finds_the_optimum_with_no_negative_weight():
    random, label = np.random.default_rng(0), np.arange(150) % 3
    terms = random.normal(size=(3, 150, 3)) + np.multiply.outer([1.0, 0.3, -1.0], np.eye(3)[label])
    terms -= terms.mean(axis=2, keepdims=True)
    terms /= np.sqrt(np.square(terms).mean(axis=(1, 2), keepdims=True))
    base = Outcome(label, 3).baseline()

    def loss(x):
        fit = log_softmax(np.tensordot(x[:3], terms, 1) + x[3:], axis=1)[np.arange(150), label].sum()
        of_weights = stacking.TERM_PENALTY * np.square(x[:3] - stacking.TERM_PRIOR).sum()
        return (of_weights + stacking.INTERCEPT_PENALTY * np.square(x[3:] - base).sum()) / 2 - fit

    plain = minimize(
        loss, np.append(np.zeros(3), base), bounds=[(0, None)] * 3 + [(None, None)] * 3, tol=1e-14
    ).x
    found = stacking.calibrate(terms, Outcome(label, 3))
    np.testing.assert_allclose(np.append(found.weight, found.intercept), plain, atol=1e-4)
    assert found.weight[2] == 0


def test_stacking_numbers_recovers_their_weights():
    terms = np.random.default_rng(0).normal(size=(3, 2000, 1))
    value = np.tensordot([0.8, 0.5, -0.2], terms, 1)[:, 0]
    found = stacking.calibrate(terms, Outcome(np.zeros(2000, int), 1, value))
    np.testing.assert_allclose(found.weight, [0.8, 0.5, 0], atol=0.02)


def test_a_learner_with_no_promise_is_dropped_after_the_first_folds():
    x, fitted = np.random.default_rng(0).normal(size=(1000, 3)).astype(np.float32), []
    outcome = numbers(x[:, 0])

    def fit(rows, penalties):
        fitted.append(len(penalties))
        return linear.fit_ridge(x[rows], outcome[rows], np.ones(3), penalties)

    arguments = fit, x.__getitem__, [1e5, 0.01], outcome, np.arange(1000) % 5
    assert cross_fit(*arguments, lambda rows, scores: False) is None and fitted == [2, 2]
    trial = cross_fit(*arguments, lambda rows, scores: True)
    assert fitted[2:] == [2, 2, 1, 1, 1] and outcome.losses(trial.held_out).mean() < 1e-3
