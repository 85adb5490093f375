"""The Pareto ensemble."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from scipy.stats.contingency import association
from threadpoolctl import threadpool_limits

import fpduck
from examples import pareto_study
from fpduck.api import read
from fpduck.methods.pareto import network
from fpduck.methods.pareto.ensemble import NONE, Ensemble, best_point
from fpduck.methods.pareto.readings import last_readings
from fpduck.methods.pareto.smote import balanced
from fpduck.stats.counts import pareto_kept
from tests.shared_data import SHARED, shared

ROLES = {"bag": "meter", "label": "faulty", "factors": ["make", "site"], "features": ["flow"]}
QUICK = {"epochs": 10, "learning_rate": 0.01, "folds": 2}


def meters(count=400, seed=0):
    """A faulty meter's readings fall and a sound one's rise, so that only their order tells them apart."""
    random = np.random.default_rng(seed)
    meter, step = np.divmod(np.arange(count * 5), 5)
    faulty = meter % 5 == 0
    return pd.DataFrame(
        {
            "meter": meter,
            "faulty": faulty,
            "make": random.choice(list("ABCD"), count, p=[0.6, 0.34, 0.03, 0.03])[meter],
            "site": random.choice(list("uvw"), count, p=[0.94, 0.03, 0.03])[meter],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(step * 30, "D"),
            "flow": np.where(faulty, 4 - step, step) + random.normal(0, 1.5, len(meter)),
        }
    )


def fit(con, rows, roles=None, **options):
    fitted = fpduck.fit(
        con, "m", rows, **ROLES | {"time": "day"} | (roles or {}), method="pareto", options=QUICK | options
    )
    return dict(zip(fitted.columns, fitted.fetchall()[0]))


def details(con, name):
    return fpduck.details(con, "m", name).df()


def auc(con, rows):
    return fpduck.evaluate(con, "m", rows).select("auc").fetchall()[0][0]


def random_inputs(bags, random):
    return network.Inputs(
        random.normal(size=(bags, 3, 2)).astype(np.float32), np.zeros((bags, 0), np.float32)
    )


@pytest.fixture(scope="module")
def fitted():
    with fpduck.connect() as con:
        fit(con, meters())
        yield con


def test_it_reads_the_rows_in_order(fitted):
    new = meters(seed=1)
    assert auc(fitted, new.sample(frac=1, random_state=0)) > 0.95
    assert auc(fitted, new.assign(day=new["day"].to_numpy()[::-1])) < 0.1


def test_each_network_trains_on_its_factors_commonest_levels(fitted):
    kept = details(fitted, "selection").query("kept")
    assert list(zip(kept["factor"], kept["level"])) == [("make", "A"), ("make", "B"), ("site", "u")]
    assert details(fitted, "networks")["bags"].tolist() == [*kept.groupby("factor")["bags"].sum(), 400]


def test_a_bag_gets_the_models_whose_levels_it_has(fitted):
    one = meters(1)
    levels = [("A", "u"), ("A", "w"), ("unseen", "u"), ("D", "w"), ("unseen", "unseen")]
    new = pd.concat([one.assign(meter=at, make=make, site=site) for at, (make, site) in enumerate(levels)])
    scores = fpduck.scores(fitted, "m", new).filter("class").order("meter").df()
    p = scores["probability"]
    assert scores["models"].tolist() == [2, 1, 1, 0, 0]
    assert p[0] == pytest.approx((p[1] + p[2]) / 2, rel=1e-12)
    assert p[3] == pytest.approx(p[4], rel=1e-12) and len({p[1], p[2], p[3]}) == 3


def test_the_threshold_is_the_folds_mean_and_decides(fitted):
    scores = fpduck.scores(fitted, "m", meters(seed=1)).filter("class").df()
    assert scores["threshold"].to_numpy() == pytest.approx(details(fitted, "validation")["threshold"].mean())
    assert ((scores["rank"] == 1) == (scores["probability"] > scores["threshold"])).all()


def test_a_meter_in_other_units_gets_no_verdict(fitted):
    new = meters(50, seed=1)
    new.loc[:5, "flow"] += 273
    found = fpduck.predict(fitted, "m", new).order("meter").select("prediction IS NULL, status").fetchall()
    assert found == [(True, "unusual"), (False, "unusual"), *[(False, "ok")] * 48]


def test_a_history_that_is_short_or_in_no_order_gets_no_verdict(fitted):
    def found(rows):
        return set(fpduck.predict(fitted, "m", rows).select("prediction IS NULL, status").fetchall())

    new = meters(20, seed=1)
    step = new.index % 5
    for day in (pd.NaT, new["day"][0], new["day"].mask(step > 1)):
        assert found(new.assign(day=day)) == {(True, "unusual")}
    assert found(new[step < 2]) == {(True, "unusual")}
    assert found(new[step < 4]) == {(False, "unusual")}


def test_times_may_be_iso_text(fitted):
    def scores(day):
        rows = fitted.from_df(meters(10, seed=1)).select(f"* REPLACE ({day} AS day)")
        return fpduck.scores(fitted, "m", rows).fetchall()

    zoned = (
        "if(month(day) = 3, strftime(day, '%Y-%m-%dT02:00:00+02:00'), strftime(day, '%Y-%m-%dT00:00:00Z'))"
    )
    for text in ("day::DATE::VARCHAR", "day::VARCHAR", "epoch(day)::VARCHAR", zoned):
        assert scores(text) == scores("day")
    with pytest.raises(Exception, match=r'the time column "day".*DATE'):
        scores("strftime(day, '%d-%m-%y')")


def test_a_wild_reading_does_not_drown_the_others(con):
    rows = meters()
    rows.loc[7, "flow"] = 1e90
    fit(con, rows, {"factors": []}, folds=0)
    assert auc(con, meters(seed=1)) > 0.95
    assert con.sql('SELECT sd FROM fp."m/1/scaling" ORDER BY fp_row').fetchall()[0][0] < 1.1


def test_coherence_and_association_match_scipy(fitted):
    bags = meters().groupby("meter").agg({"flow": "mean", "make": "first", "faulty": "first"})
    chosen, line = bags.query("make < 'C'")["flow"], details(fitted, "coherence").iloc[0]
    z = (chosen.mean() - bags["flow"].mean()) / bags["flow"].std() * np.sqrt(len(chosen))
    t = stats.ttest_1samp(chosen, bags["flow"].mean())
    expected = [z, 2 * stats.norm.sf(abs(z)), t.statistic, t.pvalue]
    assert line[["z", "z_p_value", "t", "t_p_value"]].tolist() == pytest.approx(expected)
    counts = pd.crosstab(bags["make"], bags["faulty"])
    assert details(fitted, "association")["cramers_v"][0] == pytest.approx(association(counts))


def test_a_giveaway_and_a_shifted_selection_are_noted(con):
    rows = meters()
    rows = rows.assign(
        make=np.where(rows["faulty"], "bad", "good"), flow=rows["flow"] + 50 * (rows["site"] > "u")
    )
    notes = fit(con, rows, epochs=1, folds=0)["notes"]
    assert '"make" nearly gives the label away' in notes and "1 of 2 coherence tests fail" in notes


def test_noise_is_not_learnt_from_synthetic_bags(con):
    rows = meters()
    fit(con, rows.assign(flow=np.random.default_rng(5).normal(size=len(rows))), {"factors": []})
    assert details(con, "validation")["auc"].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("kind", ["one_hot", "pca", "kept"])
def test_the_baselines_take_factors_as_a_second_input(con, kind):
    def rows(seed):
        return meters(seed=seed).assign(faulty=lambda rows: rows["make"] == "B")

    fit(con, rows(0), factors_as=kind, folds=0)
    assert auc(con, rows(1).replace({"site": {"w": "unseen"}})) > 0.95


def test_the_last_readings_and_their_gaps(con):
    con.execute("""CREATE TABLE t AS FROM (VALUES (1, 9, 3, 1), (1, 0, 1, 1), (1, 4, 2, 1), (1, 10, NULL, 1),
                   (2, 5, 7, 2), (3, NULL, 8, 1), (3, 1, 9, 1)) v(bag, day, x, multiplicity)""")
    data = read(con, "t", bag="bag", factors=[], features=["x"], needs="sequences", time="day")
    values, exists = last_readings(data, 3)
    n = np.nan
    expected = [[[2, 4], [3, 5], [n, 1]], [[n, n], [7, n], [7, 0]], [[n, n], [8, n], [9, n]]]
    np.testing.assert_array_equal(values, expected)
    assert exists.sum(axis=1).tolist() == [3, 2, 2]


def test_smote_balances_between_near_neighbours_of_one_class():
    random = np.random.default_rng(0)
    inputs, label = random_inputs(100, random), (np.arange(100) % 5 == 0).astype(int)
    examples = balanced(inputs, label, np.arange(80), random)
    assert np.bincount(label[examples.start]).tolist() == [64, 64]
    assert max(examples.start.max(), examples.end.max()) < 80
    flat, made = inputs.readings.reshape(100, -1), examples.inputs(inputs, np.arange(128)).readings
    for start, end, point in list(zip(examples.start, examples.end, made.reshape(128, -1)))[80:]:
        distances = np.linalg.norm(flat[:80:5] - flat[start], axis=1)
        assert end in 5 * np.argsort(distances)[1:6]
        legs = np.linalg.norm(point - flat[[start, end]], axis=1)
        assert legs.sum() == pytest.approx(distances[end // 5], rel=1e-5)


def test_the_network_is_an_lstm_and_survives_its_table():
    random = np.random.default_rng(0)
    inputs = random_inputs(1, random)
    weights = network.initial(inputs, np.ones(2, bool), random)
    output = memory = np.zeros(32)
    for reading in inputs.readings[0]:
        enter, forget, leave, new = np.split(np.r_[output, reading, 1] @ weights["lstm"], 4)
        memory = expit(forget) * memory + expit(enter) * np.tanh(new)
        output = expit(leave) * np.tanh(memory)
    for layer in ("narrow", "wide"):
        output = np.maximum(np.r_[output, 1] @ weights[layer], 0)
    odds = np.exp(np.r_[output, 1] @ weights["output"])
    stored = Ensemble(network.from_table(network.to_table([weights])), np.array([NONE, 0]))
    assert stored.mean(inputs, np.ones((1, 1), bool))[0][0] == pytest.approx(odds / odds.sum())


def test_the_best_roc_point_and_the_pareto_cut():
    positive = np.array([0, 0, 1, 0, 1, 1], bool)
    assert best_point(positive[1:], np.array([0.2, 0.4, 0.5, 0.7, 0.9]))[:3] == pytest.approx((0.6, 2 / 3, 0))
    assert pareto_kept(np.array([1, 6, 3, 0]), 0.9).tolist() == [False, True, True, False]
    assert pareto_kept(np.array([1, 6, 3, 0]), 1).tolist() == [True, True, True, False]


def test_time_is_asked_for(con):
    with pytest.raises(fpduck.Error, match="time := 'column'"):
        fit(con, meters(20), {"time": None})
    with pytest.raises(fpduck.Error, match="out of options"):
        fit(con, meters(20), time="day")
    with pytest.raises(fpduck.Error, match="no row has a time"):
        fit(con, meters(20).assign(day=pd.NaT))


def test_progress_is_shown(con, monkeypatch, capsys):
    monkeypatch.setenv("FPDUCK_PROGRESS", "1")
    monkeypatch.setattr(fpduck.core.progress, "QUIET_SECONDS", 0)
    fit(con, meters(), epochs=1, folds=0)
    assert "Pareto networks" in capsys.readouterr().err


def test_without_the_extra_a_model_scores_and_a_fit_says_what_to_install(fitted, tmp_path):
    fpduck.export(fitted, "m", tmp_path / "m.fp")
    meters(10).to_parquet(tmp_path / "rows.parquet")
    script = f"""
import sys; sys.modules["jax"] = None
import fpduck
con = fpduck.connect()
fpduck.import_(con, "m", "m.fp")
print(len(fpduck.predict(con, "m", "rows.parquet").fetchall()))
try:
    fpduck.fit(con, "m", "rows.parquet", **{ROLES}, method="pareto", options={QUICK})
except fpduck.Error as error:
    print(error)"""
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    scored, refusal = ran.stdout.splitlines()
    assert scored == "10" and 'pip install ".[pareto]"' in refusal


def test_the_example_on_held_out_drives(monkeypatch, capsys):
    shared("tables", "drives_units.parquet")
    monkeypatch.setattr("sys.argv", ["pareto_study", str(SHARED)])
    monkeypatch.setattr(pareto_study, "NETWORKS", pareto_study.NETWORKS[-1:])
    with threadpool_limits(1):  # idle threads spin, which on a busy machine costs more than the work
        pareto_study.main()
    ensemble, *others = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[-4:])
    assert ensemble >= 0.87
    assert min(others) > 0.8
