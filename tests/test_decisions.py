"""From scores to decisions: the class that matters, average precision, short explanations, and the notes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import fpduck
from fpduck.calls import explain
from fpduck.calls.notes import HeldOutAccuracy, cautions
from fpduck.learners import metrics
from tests.plants import ROLES, fit, plants, refused, rows_of

TRAIN, NEW = plants(), plants(bags=12, seed=1, first=100)


def rare(seed, bags=600):
    """One plant in twenty fails, and runs a little fast: too little for any to be called failing."""
    rows = plants(bags, 4, seed, classes="A")
    failing = rows["plant"].str[1:].astype(int) % 20 == 0
    return rows.assign(segment=failing, speed=rows["speed"] + 0.6 * failing)


def test_the_positive_probability_is_that_of_the_scores_also_where_withheld(con):
    fit(con, TRAIN)
    new = NEW.assign(**{name: NEW[name].mask(NEW["plant"] == "P100") for name in ROLES["features"]})
    found = fpduck.predict(con, "m", new, positive=" b ").df()
    scores = fpduck.scores(con, "m", new, keep="segment").filter("class = 'B'").df()
    assert found["prediction"].isna().tolist() == [True] + [False] * 11
    assert found["positive_probability"].tolist() == scores["probability"].tolist()
    assert list(scores) == ["plant", "segment", "class", "probability", "rank", "status", "model_version"]
    assert scores["status"].tolist() == found["status"].tolist()


@pytest.mark.parametrize(
    ("label", "spellings"),
    [
        ("segment = 'B'", ["true", "1", "'TRUE'", "1.0"]),
        ("(segment = 'B')::INTEGER", ["true", "1", "'1'", "1e0"]),
        ("if(segment = 'B', 2.5, 7)::DOUBLE", ["2.5", "2.50", "'2.5'"]),
        ("DATE '2024-01-01' + (segment = 'B')::INTEGER", ["DATE '2024-01-02'", "TIMESTAMP '2024-01-02'"]),
    ],
)
def test_positive_is_a_class_in_any_spelling(con, label, spellings):
    con.from_df(TRAIN).select(f"*, segment = 'B' AS wanted, {label} AS y").create("t")
    fit(con, "t", label="y")
    for spelt in spellings:
        found = con.sql(f"FROM fp_predict('m', 't', keep := 'wanted', positive := {spelt})").df()
        assert ((found["positive_probability"] > 0.5) == found["wanted"]).all()


def test_arguments_that_do_not_apply_are_refused(con):
    fit(con, TRAIN)
    refused(lambda: fpduck.predict(con, "m", NEW, positive="D"), "'D'", "'A', 'B', 'C'")
    refused(lambda: fpduck.cross_validate(con, TRAIN, **ROLES, positive=True), "no class here")
    refused(lambda: fpduck.predict(con, "m", NEW, coverage=0.5), "coverage is for a target")
    refused(lambda: fpduck.explain(con, "m", NEW, per="features"), "'feature'")
    refused(lambda: fpduck.explain(con, "m", NEW, top=0), "from 1 up")
    fit(con, TRAIN, "paper")
    refused(lambda: fpduck.predict(con, "m", NEW, positive="A"), "no probabilities")


def test_average_precision_equals_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    for size in (5, 50, 500):
        actual, score = np.arange(size) % 4 == 0, random.random(size).round(1)
        assert metrics.average_precision(actual, score) == pytest.approx(
            average_precision_score(actual, score)
        )


def test_average_precision_is_of_the_rare_class_in_every_call(con):
    fit(con, train := rare(0, 300))
    found = fpduck.predict(con, "m", new := rare(1, 300), keep="segment", positive=True).df()
    expected = pytest.approx(average_precision_score(found["segment"], found["positive_probability"]))
    assert rows_of(fpduck.evaluate(con, "m", new))[0]["average_precision"] == expected
    common, failing = fpduck.class_metrics(con, "m", new).order("class").df()["average_precision"]
    assert failing == expected
    assert rows_of(fpduck.evaluate(con, "m", new, positive=False))[0]["average_precision"] == common
    held = fpduck.cross_validate(con, train, **ROLES, folds=2, positive=True).df()
    compared = rows_of(fpduck.compare(con, train, **ROLES, folds=2, methods="evidence"))[0]
    assert compared["average_precision"] == pytest.approx(
        average_precision_score(held["label"], held["positive_probability"])
    )


def test_the_short_explanation_sums_the_long_one(con, monkeypatch):
    fit(con, TRAIN)
    long = fpduck.explain(con, "m", NEW).df()
    monkeypatch.setattr(explain, "BLOCK_VALUES", 30)
    pd.testing.assert_frame_equal(fpduck.explain(con, "m", NEW).df(), long)
    for per, keys in {"feature": ["plant", "feature"], "reason": ["plant", long.index]}.items():
        short = fpduck.explain(con, "m", NEW, per=per, top=2).df()
        sums = long.groupby(keys)["support"].sum()
        for plant, rows in short.groupby("plant"):
            assert rows["support"][:2].tolist() == pytest.approx(sorted(sums[plant], key=abs)[::-1][:2])
            assert len(rows) == 3 and rows["reason"].iloc[2] == "the rest"
            assert rows["support"].sum() == pytest.approx(long["support"][long["plant"] == plant].sum())
    assert fpduck.explain(con, "m", con.from_df(NEW).filter("false"), per="feature").fetchall() == []


@pytest.mark.parametrize("method", ["evidence", "fpm"])
def test_the_supports_of_positive_are_for_that_class(con, method):
    fit(con, plants(classes="AB"), method)
    new = plants(8, seed=1, classes="AB")
    a, b = (
        fpduck.explain(con, "m", new, positive=name).df().groupby("plant")["support"].sum() for name in "AB"
    )
    assert (a > 0).tolist() == [True, False] * 4 and b.tolist() == pytest.approx((-a).tolist())


def test_an_anomaly_shows_its_value_and_the_typical_one(con):
    fit(con, TRAIN)
    new = NEW.assign(waste=NEW["waste"] + 9 * ((NEW["plant"] == "P102") & (NEW["machine"] == "press")))
    worst = rows_of(fpduck.anomalies(con, "m", new).order("score DESC"))[0]
    assert [worst[name] for name in ("plant", "feature", "summary")] == ["P102", "waste", "mean"]
    assert (worst["value"], worst["typical"]) == pytest.approx((29, 19.5), abs=1.5)


def test_a_useful_model_of_a_rare_class_is_not_called_no_better(con):
    summary = fit(con, rare(0, 1500))
    assert summary["cv_accuracy"] < summary["majority_accuracy"] + 0.005
    assert summary["cv_skill"] > 0.05 and summary["notes"] == ""


def test_a_model_is_judged_by_skill_where_that_is_known(con):
    data = fpduck.api.read(con, rare(0), **ROLES)
    as_majority = HeldOutAccuracy(0.95, 0.95, 600, False)
    assert cautions(data, as_majority, frozenset({"features"}), skill=0.1) == []
    assert cautions(data, as_majority, frozenset(), skill=-0.01) == [
        "no better than the majority class (a skill of -0.010)"
    ]
    assert cautions(data, as_majority, frozenset(), skill=0.01)[0].startswith("not clearly better")


def test_a_column_that_gives_a_rare_class_away_is_named_alone(con):
    rows = rare(0).drop(columns="hour")
    rows["repair_cost"] = 100.0 * rows["segment"] + np.random.default_rng(0).normal(size=len(rows))
    assert fit(con, rows, features=None)["notes"].endswith('as the model: "repair_cost" (1.000)')
