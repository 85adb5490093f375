"""Floors under the default rule's accuracy. benchmarks/accuracy.py has the full comparison."""

import numpy as np
import pytest

import fpduck
from benchmarks.accuracy import CachedSet
from benchmarks.accuracy_sets import FOLDS, SPLITS, from_folder, with_splits
from benchmarks.accuracy_simulated import SIMULATED
from benchmarks.accuracy_tables import Result, Run, tables
from tests.shared_data import shared

# What a plain, untuned statement of the rule gets on each set's own folds.
PLAIN_RULE = {
    "toy1": 0.645,
    "toy2": 0.870,
    "toy4": 0.945,
    "toy5": 0.970,
    "toy7": 0.995,
    "stages": 0.950,
    "mice_protein": 0.736,
    "turbofan": 0.810,
    "classrooms": 0.663,
    "vowels": 0.835,
    "building_comfort": 0.680,
    "flights": 0.850,
    "travellers": 0.867,
}
# On these two sets, one split's luck decides which of the two is ahead, so the mean of all three is compared.
PLAIN_RULE_OVER_SPLITS = {"schools": 0.904, "car_lineups": 0.826}
# How far the rule may trail. On these sets, settings that leave log loss the same move accuracy by a point.
MARGIN, WIDER_MARGINS = 0.015, {"turbofan": 0.02, "building_comfort": 0.025, "car_lineups": 0.02}
# The best of the benchmark's five peers on each case's own split.
BEST_PEER = {
    "plain": 0.617,
    "heavy_tails": 0.537,
    "skewed": 0.617,
    "counts": 0.593,
    "bag_offsets": 0.537,
    "useless_factors": 0.617,
    "useless_features": 0.537,
    "more_features_than_bags": 0.633,
    "few_telling_rows": 0.767,
    "fifty_classes": 0.292,
    "rare_class": 0.952,
}


def verdicts_right(con, bags, split=0):
    rows = with_splits(bags)
    rows["tested"] = rows[f"fold_{split}"].where(rows[f"fold_{split}"].isin(bags.test_folds))
    roles = {"factors": bags.factors, "features": bags.features, "split_by": "unit"}
    found = fpduck.cross_validate(con, rows, bag="bag", label="label", fold="tested", **roles)
    return np.array(
        [label == prediction for label, prediction in found.select("label, prediction").fetchall()]
    )


@pytest.mark.parametrize("name", PLAIN_RULE)
def test_the_rule_keeps_up_with_its_plain_statement(con, name):
    shared("bags", name)
    right = verdicts_right(con, from_folder(name))
    rounding = 0.0005
    assert right.mean() >= PLAIN_RULE[name] - max(WIDER_MARGINS.get(name, MARGIN), 2 / len(right)) - rounding


@pytest.mark.parametrize("name", PLAIN_RULE_OVER_SPLITS)
def test_the_rule_keeps_up_with_its_plain_statement_over_splits(con, name):
    shared("bags", name)
    right = [verdicts_right(con, from_folder(name), split) for split in range(SPLITS)]
    assert np.mean(right) >= PLAIN_RULE_OVER_SPLITS[name] - WIDER_MARGINS.get(name, MARGIN)


@pytest.mark.parametrize("name", SIMULATED)
def test_the_rule_keeps_up_with_the_best_peer_on_hard_cases(con, name):
    right = verdicts_right(con, SIMULATED[name]())
    assert right.mean() >= BEST_PEER[name] - right.std() / len(right) ** 0.5


def test_every_split_keeps_related_bags_together():
    shared("bags", "car_lineups")
    rows = with_splits(from_folder("car_lineups"))
    folds = rows.filter(like="fold_")
    assert (folds.groupby(rows["unit"]).nunique() == 1).all(axis=None)
    assert (folds.nunique() == FOLDS).all() and not folds.T.duplicated().any()


def test_a_peer_runs_once_and_is_then_read_from_the_cache(tmp_path, monkeypatch):
    first = CachedSet("simulated", "plain", tmp_path).peer("logistic", 1)
    monkeypatch.delattr(CachedSet, "run")
    result = CachedSet("simulated", "plain", tmp_path).peer("logistic", 1)
    assert len(first.label) == 300 and np.array_equal(result.probability, first.probability)


def test_the_summary_is_against_each_sets_best_peer():
    def runs(wrong, sureness=0.95):
        prediction = (np.arange(200) < wrong).astype(int)
        probability = np.where(np.eye(2)[prediction] == 1, sureness, 1 - sureness)
        return [Run(np.zeros(200, int), prediction, probability, 1.0)]

    results = [
        Result("core", "won", 200, runs(9), {"a": runs(79), "b": runs(99)}),
        Result("core", "lost", 200, runs(39), {"a": runs(79), "b": runs(19)}),
    ]
    assert "| core | 2 | 0.50 | 1 | 0.45 (`b`) | 1 | 88.0% of 400 |" in tables(results)
