"""The evidence rule's fast parts against plain statements of them, and its steadiness."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_info

import fpduck
from fpduck import api
from fpduck.api import read
from fpduck.cells.moments import STATISTICS
from fpduck.core import threads
from fpduck.methods.evidence import Evidence, calibration, profile, rule, training
from fpduck.methods.evidence.forest import Forest
from fpduck.methods.evidence.grades import MIDDLE, Grades
from fpduck.methods.evidence.look import Look
from fpduck.methods.evidence.smoothers import SHRINKAGE, Discriminant, Summary
from fpduck.methods.evidence.soundness import sound
from fpduck.methods.evidence.training import train
from fpduck.methods.protocol import Model
from tests.plants import ROLES, plants


def noisy(bags=60, seed=0):
    """Whole numbers, so that there are ties; gaps; and classes that overlap."""
    table, random = plants(bags, rows=12, seed=seed), np.random.default_rng(seed)
    table[["speed", "waste"]] = (
        table[["speed", "waste"]] + random.normal(0, 5, (len(table), 2))
    ).round() / 10
    table.loc[random.random(len(table)) < 0.1, "waste"] = np.nan
    return table


def cells_of(con, table):
    return read(con, table, needs="cells", **ROLES)


def fitted(data):
    options = {"class_weight": "none"}
    return Evidence().load(Model(Evidence().fit(data, options).tables, options, data.vocabulary, None))


def test_rounding_in_the_cells_moves_no_probability(con):
    data, random = cells_of(con, noisy()), np.random.default_rng(0)
    moments = {name: getattr(data.moments, name) for name in STATISTICS if name not in ("n", "measured")}
    shaken = {
        name: values * (1 + 1e-15 * random.normal(size=values.shape)) for name, values in moments.items()
    }
    other = replace(data, moments=replace(data.moments, **shaken))
    np.testing.assert_allclose(
        fitted(other).score(other).probability, fitted(data).score(data).probability, atol=1e-8
    )


def test_the_numbering_of_levels_and_classes_moves_no_probability(con):
    data = cells_of(con, noisy())
    names, codes = data.vocabulary, 1 - data.codes
    order = np.lexsort((*codes.T[::-1], data.bag))
    names = replace(names, levels=tuple(levels[::-1] for levels in names.levels), classes=names.classes[::-1])
    other = replace(
        data, vocabulary=names, label=2 - data.label, codes=codes[order], moments=data.moments.take(order)
    )
    np.testing.assert_allclose(
        fitted(other).score(other).probability[:, ::-1], fitted(data).score(data).probability, atol=1e-8
    )


def test_runs_and_threads_move_nothing(con, monkeypatch):
    data, before = cells_of(con, noisy()), threadpool_info()
    model = fitted(data)
    scores, anomalies, reasons = model.score(data), model.anomalies(data), model.explain(data)
    assert threadpool_info() == before
    monkeypatch.setattr(rule, "MAX_RUN", 7)
    np.testing.assert_allclose(model.score(data).probability, scores.probability, atol=1e-12)
    assert np.array_equal(model.anomalies(data).cell, anomalies.cell)
    again = model.explain(data)
    np.testing.assert_allclose(
        np.bincount(again.cell + 1, again.support), np.bincount(reasons.cell + 1, reasons.support)
    )
    monkeypatch.setattr(threads, "MAX_THREADS", 1)
    np.testing.assert_allclose(fitted(data).score(data).probability, scores.probability, atol=1e-12)


def test_a_large_table_is_validated_on_a_sample_that_keeps_its_rare_class(con, monkeypatch):
    for name, limit in {"MAX_BAGS": 100, "MAX_CELLS": 300, "MAX_FINAL_CELLS": 600, "MANY_BAGS": 50}.items():
        monkeypatch.setattr(training, name, limit)
    data = cells_of(con, plants(600).query("segment != 'C' or plant < 'P030'"))
    held_out = Evidence().fit(data, {"class_weight": "none"}).held_out
    tried = held_out != training.NOT_TRIED
    assert 97 <= tried.sum() <= 103 and np.array_equal(held_out[tried], data.label[tried])
    assert np.array_equal(fitted(data).score(data).prediction, data.label)


def test_the_profile_pools_cells_into_the_statistics_of_the_rows(con):
    table = noisy()
    data = cells_of(con, table)
    model = fitted(data)
    cells, at = model.units.cells(model.ladder, data), np.arange(len(data.bag))
    look = Look.at(model.prints, model.regimes, model.limit + np.inf, cells, at)
    rows = model.whole.profile.of(model.units, replace(look, centre=0 * look.centre))
    kind = model.whole.profile.columns(model.ladder, 2).kind
    standard = (table[["speed", "waste"]] - model.units.origin) / model.units.unit
    bags = standard.groupby(table["plant"])
    shares = [
        (table[f] == level).groupby(table["plant"]).mean()
        for f, level in [("machine", "lathe"), ("shift", "day")]
    ]
    expected = {
        profile.MEAN: bags.mean(),
        profile.SD: bags.std(),
        profile.LOWEST: bags.min(),
        profile.HIGHEST: bags.max(),
        profile.MEASURED: bags.count() / 12,
    }
    for which, values in expected.items():
        np.testing.assert_allclose(rows[:, kind == which], values, atol=1e-9)
    concentration = np.column_stack([share**2 + (1 - share) ** 2 for share in shares])
    np.testing.assert_allclose(rows[:, kind == profile.CONCENTRATION][:, :2], concentration)
    whole = (bags.count()["waste"] == 12).to_numpy()
    correlation = bags.apply(lambda bag: bag["speed"].corr(bag["waste"]))
    np.testing.assert_allclose(rows[whole][:, kind == profile.CORRELATION][:, 0], correlation[whole])


def test_grades_keep_order_and_ties_and_drop_constant_columns():
    values = np.column_stack([np.arange(200) // 20 * 0.1, np.full(200, 0.3), np.arange(200.0)])
    values[::2] *= 1 + 1e-15
    values[-1, 2] = 1e12
    grades = Grades.fit(values)
    ranks, scores = grades.of(values)
    assert grades.column.tolist() == [0, 2] and len(np.unique(ranks[0])) == 10
    assert (np.diff(ranks.astype(int)) >= 0).all() and len(np.unique(scores[1])) > 100
    assert (grades.of(np.full((1, 3), np.nan)) == MIDDLE).all()


def test_trees_learn_an_interaction_and_vote_only_on_units_that_they_did_not_see():
    random = np.random.default_rng(0)
    grades = np.repeat(random.integers(0, 256, (4, 300), np.uint8), 2, axis=1)
    unit = np.repeat(np.arange(300, dtype=np.uint64), 2)

    def held_out(label):
        return np.mean(
            Forest.fit(grades, label, 2, unit, np.ones(4), roots=2.0, most=1500)[1].argmax(axis=1) == label
        )

    assert held_out(((grades[0] > 127) ^ (grades[1] > 127)).astype(np.int64)) > 0.9
    assert held_out(np.repeat(random.integers(0, 2, 300), 2)) < 0.6


@pytest.mark.parametrize("columns", [5, 80])
def test_the_discriminant_is_the_same_with_fewer_or_more_columns_than_bags(columns):
    x, label = np.random.default_rng(0).normal(size=(40, columns)).astype(np.float32), np.arange(40) % 3
    bags, weight = Summary.of(x, label, 3), np.ones(columns)
    rest = x - bags.mean - bags.class_mean[label]
    ridge = np.diag(SHRINKAGE / bags.scale(np.sqrt(bags.relevance)) ** 2)
    plain = 40 * np.linalg.solve(rest.T @ rest + ridge, bags.class_mean.T)
    np.testing.assert_allclose(Discriminant.fit(bags, weight).slope, plain, atol=1e-4)


def test_calibration_finds_the_optimum_with_no_negative_weight():
    random, label = np.random.default_rng(0), np.arange(150) % 3
    evidence = random.normal(size=(3, 150, 3)) + np.multiply.outer([1.0, 0.3, -1.0], np.eye(3)[label])
    evidence -= evidence.mean(axis=2, keepdims=True)
    evidence /= np.sqrt(np.square(evidence).mean(axis=(1, 2), keepdims=True))

    def loss(x):
        fit = log_softmax(np.tensordot(x[:3], evidence, 1) + x[3:], axis=1)[np.arange(150), label].sum()
        of_weights = calibration.TERM_PENALTY * np.square(x[:3] - calibration.TERM_PRIOR).sum()
        return (of_weights + calibration.INTERCEPT_PENALTY * np.square(x[3:]).sum()) / 2 - fit

    plain = minimize(loss, np.zeros(6), bounds=[(0, None)] * 3 + [(None, None)] * 3, tol=1e-14).x
    found = calibration.scaled(evidence, label, np.zeros(3))
    np.testing.assert_allclose(np.append(found.weight, found.intercept), plain, atol=1e-4)
    assert found.weight[2] == 0


def test_a_model_that_would_read_out_of_bounds_is_refused(con):
    data = api.read(con, plants(), **ROLES)
    rule = train(data, balanced=False)[0]
    trees = rule.whole.keen_trees
    assert sound(rule, data.vocabulary) is rule
    for changes in (
        {"regimes": replace(rule.regimes, of_node=rule.regimes.of_node + 1)},
        {"prints": replace(rule.prints, linear=rule.prints.linear[..., :1])},
        {"whole": replace(rule.whole, keen_trees=replace(trees, split=trees.split + np.array([999, 0, 0])))},
        {"whole": replace(rule.whole, keen_trees=replace(trees, split=np.minimum(trees.split, 1)))},
    ):
        with pytest.raises(fpduck.Error, match="damaged"):
            sound(replace(rule, **changes), data.vocabulary)
