"""A number as the outcome, through every call and interface."""

import csv
import io

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import cross_val_score

import fpduck
from fpduck.cli import main
from tests.plants import plants, refused, rows_of

ROLES = {"bag": "plant", "target": "rate", "factors": ["machine", "shift"], "features": ["speed", "waste"]}


def rated(bags, seed=0, first=0):
    """A plant's rate shows in its speed, on either machine."""
    rows = plants(bags, 8, seed, first, classes="A").drop(columns=["segment", "hour"])
    rate = np.random.default_rng(seed).uniform(50, 90, bags).repeat(8)
    return rows.assign(rate=rate, speed=rows["speed"] + rate / 10)


TRAIN, NEW = rated(150), rated(100, seed=1, first=200)


@pytest.fixture(scope="module")
def fitted():
    with fpduck.connect() as con:
        fpduck.fit(con, "m", TRAIN, **ROLES)
        yield con


def test_the_fit_reports_errors_and_skill(fitted):
    summary = rows_of(fpduck.models(fitted))[0]
    assert summary["baseline_rmse"] == pytest.approx(TRAIN["rate"].std(ddof=0))
    assert summary["cv_skill"] == pytest.approx(
        1 - (summary["cv_rmse"] / summary["baseline_rmse"]) ** 2, abs=0.01
    )
    assert summary["cv_skill"] > 0.7
    assert [summary[name] for name in ("target", "cv_accuracy", "notes")] == ["rate", None, ""]


def test_predictions_have_intervals_and_the_figures_follow_from_them(fitted):
    found = fpduck.predict(fitted, "m", NEW, keep="rate", coverage=0.8).df()
    assert (
        " ".join(found)
        == "plant rate prediction low high status rows known_share measured_share model_version"
    )
    wider = fpduck.predict(fitted, "m", NEW).df()
    assert (wider["low"] <= found["low"]).all() and (found["high"] <= wider["high"]).all()
    assert (wider["high"] - wider["low"] > found["high"] - found["low"]).all()
    pair = found["rate"], found["prediction"]
    assert rows_of(fpduck.evaluate(fitted, "m", NEW, coverage=0.8))[0] == pytest.approx(
        {
            "bags": 100,
            "seen_bags": 0,
            "rmse": metrics.root_mean_squared_error(*pair),
            "mae": metrics.mean_absolute_error(*pair),
            "r2": metrics.r2_score(*pair),
            "coverage": found["rate"].between(found["low"], found["high"]).mean(),
            "baseline_rmse": found["rate"].std(ddof=0),
            "unclassified": 0,
        }
    )


def test_a_withheld_number_is_null_and_an_empty_source_has_no_rows(fitted):
    blank = fpduck.predict(fitted, "m", NEW.assign(speed=None, waste=None))
    assert set(blank.select("prediction, low, high, status").fetchall()) == {
        (None, None, None, "missing_features")
    }
    nothing = fitted.from_df(NEW).filter("false")
    assert (
        fpduck.predict(fitted, "m", nothing).fetchall()
        == fpduck.explain(fitted, "m", nothing).fetchall()
        == []
    )
    assert rows_of(fpduck.evaluate(fitted, "m", nothing))[0]["rmse"] is None


@pytest.mark.parametrize("form", [{}, {"per": "feature", "top": 1}])
def test_supports_add_up_to_the_prediction(fitted, form):
    reasons = fpduck.explain(fitted, "m", NEW, **form).df()
    expected = fpduck.predict(fitted, "m", NEW).df()["prediction"]
    assert reasons.groupby("plant")["support"].sum().tolist() == pytest.approx(expected.tolist())


def test_calls_about_classes_are_refused(fitted):
    for call in (fpduck.scores, fpduck.confusion, fpduck.class_metrics):
        refused(lambda call=call: call(fitted, "m", NEW), "predicts a number", f"fp_{call.__name__}")
    refused(lambda: fpduck.predict(fitted, "m", NEW, positive=True), "positive names a class")
    refused(lambda: fpduck.predict(fitted, "m", NEW, coverage=90), "between 0 and 1")
    refused(lambda: fpduck.cross_validate(fitted, TRAIN, **ROLES, method="forest"), "not numbers")


def test_a_fold_equals_a_fit_on_the_other_bags(fitted):
    both = pd.concat([TRAIN.assign(part=None), NEW.assign(part="test")])
    found = fpduck.cross_validate(fitted, both, **ROLES, fold="part", coverage=0.5).df()
    assert list(found) == ["plant", "fold", "target", "prediction", "low", "high"]
    expected = fpduck.predict(fitted, "m", NEW, coverage=0.5).df()
    ends = ["prediction", "low", "high"]
    assert found[ends].to_numpy() == pytest.approx(expected[ends].to_numpy())
    compared = fpduck.compare(fitted, both, **ROLES, fold="part", methods=["evidence", "ridge"]).df()
    assert compared["rmse"][0] == pytest.approx(rows_of(fpduck.evaluate(fitted, "m", NEW))[0]["rmse"])
    assert compared["coverage"].isna().tolist() == [False, True]


def test_a_backtest_gives_numbers(con):
    rows = TRAIN.assign(day=TRAIN["plant"].str[1:].astype(int))
    found = fpduck.backtest(con, rows, **ROLES, time="day", folds=1).df()
    assert found["moment"].tolist() == list(range(75, 150))
    assert metrics.r2_score(found["target"], found["prediction"]) > 0.6


def test_the_notes_name_noise_and_leaks(con):
    noise = TRAIN.assign(rate=np.random.default_rng(5).normal(size=150).repeat(8))
    assert "better than the mean" in rows_of(fpduck.fit(con, "m", noise, **ROLES))[0]["notes"]
    leaky = TRAIN.assign(bonus=np.log(TRAIN["rate"]) + TRAIN["waste"] / 1e4)
    notes = rows_of(fpduck.fit(con, "m", leaky, bag="plant", target="rate"))[0]["notes"]
    assert "possible leak" in notes and '"bonus"' in notes and '"speed"' not in notes


def test_a_model_is_exported_updated_restored_and_published(fitted, tmp_path):
    expected = fpduck.predict(fitted, "m", NEW).df()["prediction"].tolist()
    fpduck.export(fitted, "m", tmp_path / "m.fpduck")
    with fpduck.connect(tmp_path / "plants.duckdb") as con:
        con.from_df(NEW).create("new")
        fpduck.import_(con, "m", tmp_path / "m.fpduck")
        con.execute("CREATE VIEW rates AS FROM fp_predict('m', 'new')")
        assert rows_of(fpduck.update(con, "m", "new"))[0]["bags"] == 250
        updated = con.table("rates").df()["prediction"].tolist()
        fpduck.fit(con, "refit", pd.concat([TRAIN, NEW]), **ROLES)
        assert updated == pytest.approx(fpduck.predict(con, "refit", NEW).df()["prediction"].tolist())
        assert updated != pytest.approx(expected)
        fpduck.restore(con, "m", 1)
    assert main(["publish", str(tmp_path / "plants.duckdb"), str(tmp_path / "snapshot.duckdb")]) == 0
    with duckdb.connect(tmp_path / "snapshot.duckdb", read_only=True) as plain:
        assert plain.sql("FROM rates ORDER BY plant").df()["prediction"].tolist() == pytest.approx(expected)


def test_the_command_line_regresses(fitted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TRAIN.drop(columns="rate").to_csv("train.csv", index=False)
    TRAIN[["plant", "rate"]].drop_duplicates().to_csv("rates.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    flags = ["--bag", "plant", "--target", "rate", "--labels", "rates.csv"]
    assert main(["regress", "train.csv", "new.csv", *flags, "--coverage", "0.5"]) == 0
    out, summary = capsys.readouterr()
    expected = fpduck.predict(fitted, "m", NEW, coverage=0.5).df()["low"].tolist()
    assert [float(row["low"]) for row in csv.DictReader(io.StringIO(out))] == pytest.approx(expected)
    assert "Predicted 100 bags" in summary and "RMSE" in summary
    assert main(["regress", "train.csv", *flags, "--folds", "2"]) == 0
    assert capsys.readouterr().out.startswith("plant,fold,target,prediction,low,high")


def test_the_regressor_equals_sql(fitted):
    (X, y), (new, _) = (
        ([bag for _, bag in rows.groupby("plant")], rows.groupby("plant")["rate"].first())
        for rows in (TRAIN, NEW)
    )
    model = fpduck.FingerprintRegressor(**ROLES).fit(X, y)
    expected = fpduck.predict(fitted, "m", NEW, coverage=0.5).df()
    assert model.predict(new) == pytest.approx(expected["prediction"])
    assert model.predict_interval(new, 0.5) == pytest.approx(expected[["low", "high"]].to_numpy())
    with pytest.warns(UserWarning, match="no verdict"):
        assert model.predict([new[0].assign(speed=np.nan, waste=np.nan)]) == pytest.approx([y.mean()])


def test_the_estimators_see_the_order_of_rows():
    random = np.random.default_rng(0)
    slope = random.uniform(-1, 1, 120)
    cube = slope[:, None, None] * np.linspace(-1, 1, 10)[:, None] + random.normal(0, 0.05, (120, 10, 1))
    assert cross_val_score(fpduck.FingerprintRegressor(time="step"), cube, slope, cv=2).min() > 0.8
    days = pd.date_range("2024-01-01", periods=10, name="day")
    frames = [pd.DataFrame({"x": rows[:, 0]}, days) for rows in cube]
    model = fpduck.FingerprintClassifier(time="day").fit(frames[:80], slope[:80] > 0)
    assert model.score(frames[80:], slope[80:] > 0) > 0.85
