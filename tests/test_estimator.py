import copy

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict, cross_val_score

import fpduck
from fpduck import FingerprintClassifier
from fpduck.estimator.stacking import stacked
from tests.plants import ROLES, assert_same_verdicts, fit, plants, predict, refused, rows_of

ROWS = plants(bags=45, rows=16).drop(columns="hour")
ROWS["speed"] += np.random.default_rng(0).normal(0, 8, len(ROWS))
X = [rows for _, rows in ROWS.groupby("plant")]
Y = np.array([rows["segment"].iloc[0] for rows in X])
FOLD = np.arange(45) // 15


def sql_probabilities(con, source):
    scores = fpduck.scores(con, "m", source).df()
    return scores.pivot(index=scores.columns[0], columns="class", values="probability").to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return FingerprintClassifier(**ROLES).fit(X, Y)


def test_probabilities_equal_those_of_sql(con, fitted):
    summary = fit(con, ROWS)
    expected = sql_probabilities(con, ROWS)
    assert fitted.predict_proba(X) == pytest.approx(expected, abs=1e-9)
    assert copy.deepcopy(fitted).predict_proba(X[::-1] + X[:1]) == pytest.approx(
        expected[[*range(44, -1, -1), 0]]
    )
    assert fitted.predict(X).tolist() == fpduck.predict(con, "m", ROWS).df()["prediction"].tolist()
    assert fitted.summary_["cv_accuracy"] == summary["cv_accuracy"]


def test_scikit_learns_searches_equal_cross_validation_in_sql(con):
    model, folds = FingerprintClassifier(**ROLES), PredefinedSplit(FOLD)
    rows = ROWS.assign(part=FOLD.repeat(16))
    expected = {
        name: fpduck.cross_validate(con, rows, fold="part", method=name, **ROLES).df()
        for name in ("evidence", "paper")
    }
    accuracy = [np.mean(found["label"] == found["prediction"]) for found in expected.values()]
    probability = cross_val_predict(model, X, Y, cv=folds, method="predict_proba")
    assert probability.max(axis=1) == pytest.approx(expected["evidence"]["probability"], abs=1e-9)
    assert cross_val_score(model, X, Y, cv=folds).mean() == pytest.approx(accuracy[0])
    search = GridSearchCV(model, {"method": list(expected)}, cv=folds, error_score="raise").fit(X, Y)
    assert search.cv_results_["mean_test_score"] == pytest.approx(accuracy)


def test_a_stored_estimator_serves_sql(con, fitted):
    expected = fit(con, ROWS)
    assert rows_of(fitted.store(con, "m")) == [{**expected, "model_version": 2}]
    assert_same_verdicts(predict(con, ROWS), predict(con, ROWS, version=1))


def test_arrays_are_bags_keyed_by_position(con):
    bags = [rows[["machine", "speed", "waste"]].to_numpy() for rows in X]
    y = np.searchsorted(["A", "B", "C"], Y) * 5
    rows = ROWS.rename(columns={"machine": "x0", "speed": "x1", "waste": "x2"})
    rows = rows.assign(bag=np.arange(45).repeat(16), label=y.repeat(16))
    fit(con, rows, bag="bag", label="label", factors=["x0"], features=["x1", "x2"])
    expected = sql_probabilities(con, rows)
    assert FingerprintClassifier().fit(bags, y).predict_proba(bags) == pytest.approx(expected, abs=1e-9)
    cube = np.stack([np.column_stack([bag[:, 0] == "press", bag[:, 1:]]) for bag in bags]).astype(float)
    model = FingerprintClassifier(factors=[0]).fit(cube, y)
    assert model.summary_["features"] == "x1, x2" and set(model.predict(cube)) == {0, 5, 10}


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda rows: rows.astype({"shift": "category"})]
)
def test_other_frames(fitted, convert):
    assert fitted.predict_proba(map(convert, X[:5])) == pytest.approx(fitted.predict_proba(X[:5]))


def test_a_bag_without_a_verdict_is_a_guess_with_a_warning(fitted):
    bags = [X[0], X[1].assign(speed=np.nan, waste=np.nan)]
    assert fitted.verdicts(bags)["status"].to_pylist() == ["ok", "missing_features"]
    with pytest.warns(UserWarning, match="1 of 2 bags have no verdict"):
        assert fitted.predict(bags).tolist() == fitted.classes_[fitted.predict_proba(bags).argmax(1)].tolist()


def test_a_masked_value_is_missing():
    cube = np.stack([rows[["speed", "waste"]].to_numpy() for rows in X])
    cube[:, 0, 0] = np.nan
    hidden = np.arange(cube.size).reshape(cube.shape) % 5 == 3
    masked, gaps = np.ma.array(np.where(hidden, -9999, cube), mask=hidden), np.where(hidden, np.nan, cube)
    model, expected = (FingerprintClassifier().fit(bags, Y) for bags in (masked, gaps))
    assert model.summary_["missing_values"] == expected.summary_["missing_values"] == np.isnan(gaps).sum()
    for bags in (masked, [list(bag) for bag in masked]):
        assert model.predict_proba(bags) == pytest.approx(expected.predict_proba(gaps))


@pytest.mark.parametrize(
    ("values", "kind"),
    [([7, -1], int), (["a", "?"], str), ([0.5, "?"], object), (["2024-01-01", "1900"], "M8[D]")],
)
def test_masks_of_every_type(values, kind):
    bag = np.ma.array(np.array(values, kind), mask=[False, True])[:, None]
    rows, _ = stacked([bag, bag.data[:1]], None)
    assert rows["x0"].to_pylist() == [bag.data.item(0), None, bag.data.item(0)]


def test_nat_is_missing():
    assert stacked([np.array([["NaT"], ["2024-01-01"]], "M8[s]")], None)[0]["x0"].null_count == 1


@pytest.mark.parametrize("estimator", [FingerprintClassifier, fpduck.FingerprintRegressor])
def test_a_masked_outcome_is_refused(estimator):
    refused(lambda: estimator().fit(X, np.ma.masked_equal(FOLD, 2)), "masked at position 30")


def test_arrays_of_another_width_are_refused():
    cube = np.stack([rows[["speed", "waste"]].to_numpy() for rows in X])
    model = FingerprintClassifier().fit(cube, Y)
    for other in (cube.transpose(0, 2, 1), cube[..., :1]):
        refused(lambda other=other: model.predict(other), "the fit had 2")


def test_clone_forgets_the_fit_and_the_papers_rule_has_no_probabilities(fitted):
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)
    assert not hasattr(clone(fitted).set_params(method="paper"), "predict_proba")


@pytest.mark.parametrize(
    ("bags", "words"),
    [
        (X[1:], "44 bags and y has 45"),
        ([X[1], *X[1:]], "position 1 of X has no single value"),
        ([X[0][:0], *X[1:]], "position 0 of X has no rows"),
        ([X[0].drop(columns="waste"), *X[1:]], "lacks a column"),
        ([X[0].assign(waste="none"), *X[1:]], "such as 'none'"),
        ([X[0].rename(columns={"waste": "loss"}), *X[1:]], "names"),
        (np.zeros((45, 3)), "no table"),
        (ROWS[:45], "one table"),
    ],
)
def test_refusals(bags, words):
    refused(lambda: FingerprintClassifier(**ROLES).fit(bags, Y), words)
