"""What the default rule makes of order, and of the calendar."""

import numpy as np
import pandas as pd
import pytest

import fpduck
from fpduck.api import read
from fpduck.cells.horizon import default_gap
from tests.fleet import ROLES, fit, risk, units


def trending(seed, count=200, slope=0.15, rows=24):
    """Failing units warm up and healthy ones cool down, so only the order tells them apart."""
    table = units(count, seed, 0.5, rows=rows)
    return table.assign(
        temp=table["temp"] + slope * (table["day"] - (rows - 1) / 2) * np.where(table["failing"], 1, -1)
    )


def accuracy(con, table):
    return fpduck.evaluate(con, "m", table).df()["accuracy"][0]


def test_a_trend_is_found_under_the_conditions_and_named_per_day(con):
    def dated(seed):
        table = trending(seed)
        table["temp"] += 50 * (table["mode"] == "high")
        return table.assign(day=pd.Timestamp("2024-03-01") + pd.to_timedelta(table["day"], "D"))

    assert fit(con, dated(0))["cv_accuracy"] < 0.65
    assert fit(con, dated(0), time="day")["cv_accuracy"] > 0.97
    new = dated(1).query("failing")
    reasons, verdicts = fpduck.explain(con, "m", new).df(), risk(con, new).set_index("unit")
    rises = reasons.query("feature == 'temp' and reason == 'rises'")
    assert rises["value"].mean() == pytest.approx(0.15, abs=0.015) and rises["support"].mean() > 0
    np.testing.assert_allclose(
        1 / (1 + np.exp(-reasons.groupby("unit")["support"].sum())), verdicts["probability"]
    )
    top = fpduck.effects(con, "m").filter("class").df().iloc[0]
    assert (top["feature"], top["summary"]) == ("temp", "slope") and top["effect"] > 0.8
    assert (top["low"], top["high"]) == pytest.approx((-0.175, 0.175), abs=0.025)


def test_a_frequency_is_found_at_any_phase_with_uneven_times_and_gaps(con):
    def waves(seed):
        table, random = units(160, seed, 0.5, rows=60), np.random.default_rng(seed)
        day = table["day"] + random.uniform(-0.4, 0.4, len(table))
        wave = 2 * np.sin(
            day * np.where(table["failing"], 0.75, 0.55) + random.uniform(0, 7, 160)[table["unit"]]
        )
        return table.assign(day=day, vib=(table["vib"] + wave).mask(random.random(len(table)) < 0.1))

    fit(con, waves(0), time="day")
    assert accuracy(con, waves(1)) > 0.95


def test_neither_the_stored_order_nor_the_calendar_nor_the_unit_of_time_matters(con):
    train, new = (trending(seed, 100, 0.03).assign(day=lambda rows: rows["day"] // 2) for seed in (0, 1))
    fit(con, train, time="day")
    expected = risk(con, new)["positive_probability"]
    moved = new.assign(day=new["day"] + 1000 * new["unit"]).sample(frac=1, random_state=0)
    np.testing.assert_allclose(risk(con, moved)["positive_probability"], expected, atol=1e-6)
    fit(con, train.assign(day=train["day"] * 3600, temp=train["temp"] * 1e6)[::-1], time="day")
    other = risk(con, new.assign(day=new["day"] * 3600, temp=new["temp"] * 1e6))
    np.testing.assert_allclose(other["positive_probability"], expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_where_order_tells_nothing_no_time_is_needed_to_predict(con, seed):
    fit(con, units(300, seed, hotter=0.8), time="day")
    assert accuracy(con, units(300, 9, hotter=0.8).drop(columns="day")) > 0.8


def test_an_update_equals_a_refit_with_bags_that_are_thinned(con):
    table, new = trending(0, 40, 0.0004, 700), trending(1, 10, 0.0004, 700)
    fit(con, table, time="day")
    expected = risk(con, new)
    assert (expected["prediction"] == expected["failing"]).mean() >= 0.8
    fit(con, table.query("unit < 25"), time="day")
    fpduck.update(con, "m", table.query("unit >= 25"))
    np.testing.assert_allclose(
        risk(con, new)["positive_probability"], expected["positive_probability"], atol=1e-6
    )


def test_anomalies_see_order(con):
    def noise(rows):
        return np.random.default_rng(len(rows)).normal(size=len(rows))

    fit(con, units(300, share=0).assign(vib=noise), label=None, time="day")
    new = units(30, 1, 0).assign(vib=noise)
    new["vib"] = new.groupby("unit")["vib"].transform(np.sort)
    found = fpduck.anomalies(con, "m", new).df()
    assert (found["p_value"] < 0.02).all() and len(found := found.query("feature == 'vib'")) >= 21
    assert len(rising := found.query("summary in ('slope', 'autocorrelation')")) >= 20
    assert (rising["value"] > rising["typical"]).all()
    assert (fpduck.anomalies(con, "m", new.drop(columns="day")).df()["p_value"] < 0.02).mean() < 0.15


def test_a_model_that_fails_on_later_bags_says_so_and_is_humbled(con):
    def lots(count, seed, start=0):
        """Each lot has its own sensor offsets and its own outcome, so random folds can look it up."""
        table, random = units(count, seed), np.random.default_rng(seed)
        lot = table["unit"] // 20
        table[ROLES["features"]] += random.normal(0, 3, (count, 3))[lot]
        return table.assign(
            failing=(random.random(count) < 0.5)[lot], day=table["day"] + 30 * (table["unit"] + start)
        )

    summary = fit(con, lots(600, 0), time="day")
    assert summary["cv_skill"] > 0.6 and summary["forward_skill"] < 0.1
    assert summary["notes"].startswith("clearly worse on later bags")
    assert risk(con, lots(200, 1, 600))["probability"].mean() < 0.7
    steady = units(hotter=1).assign(day=lambda rows: rows["day"] + 30 * rows["unit"])
    summary = fit(con, steady, time="day")
    assert (
        summary["forward_skill"] == pytest.approx(summary["cv_skill"], abs=0.12)
        and "later" not in summary["notes"]
    )


@pytest.mark.parametrize("role", ["label", "target"])
def test_windows_stored_as_a_table_still_get_their_horizon_as_the_gap(con, role):
    outcome = "event" if role == "label" else "time_left"
    con.execute(f"""
        CREATE TABLE readings AS FROM fp_simulate_fleet('readings');
        CREATE TABLE failures AS FROM fp_simulate_fleet('failures');
        CREATE TABLE stored AS FROM fp_windows('readings', unit := 'engine', time := 'day',
            events := 'failures', lookback := INTERVAL 14 DAY, every := INTERVAL 5 DAY,
            horizon := INTERVAL 60 DAY, outcome := '{outcome}')""")
    data = read(
        con,
        "stored",
        bag=["engine", "as_of"],
        time="day",
        split_by="engine",
        factors=["regime"],
        **{role: outcome},
    )
    assert default_gap(data) == 60


def test_a_silent_or_timeless_bag_is_incomplete_and_its_interval_is_wide(con):
    def windows(seed):
        table, slope = units(200, seed), np.random.default_rng(seed).normal(0, 0.2, 200)
        rate = slope[table["unit"]]
        return table.assign(rate=rate, temp=table["temp"] + rate * (table["day"] - 11.5), as_of=23)

    fit(con, windows(0), bag=["unit", "as_of"], target="rate", time="day")
    new = windows(1)
    assert (fpduck.predict(con, "m", new).df()["status"] == "ok").mean() > 0.97
    for odd in new.query("day < 10"), new.assign(day=np.nan):
        found = fpduck.predict(con, "m", odd, keep="rate").df()
        assert set(found["status"]) == {"missing_features"}
        assert found["rate"].between(found["low"], found["high"]).mean() > 0.85
    assert set(fpduck.anomalies(con, "m", new.query("day < 10")).df()["summary"]) == {"wait"}


@pytest.mark.parametrize("is_long", [False, True])
def test_a_sensor_that_died_midway_is_missing_and_no_reason_to_be_sure(con, is_long):
    def rows(seed, dies=99):
        table = trending(seed)
        table["temp"] = table["temp"].mask(table["day"] >= dies)
        keys = ["unit", "failing", "mode", "day"]
        return table.melt(keys, ROLES["features"], "tag").dropna() if is_long else table

    fit(con, rows(0), time="day", **({"factors": ["tag"], "features": ["value"]} if is_long else {}))
    assert (risk(con, rows(1))["status"] == "ok").mean() > 0.97
    assert (risk(con, rows(1, dies=23))["status"] == "ok").mean() > 0.9
    found = risk(con, rows(1, dies=8))
    assert set(found["status"]) == {"missing_features"}
    assert (found["probability"][found["prediction"] != found["failing"]] > 0.95).mean() < 0.05
    strange = fpduck.anomalies(con, "m", rows(1, dies=8)).df()
    assert set(strange["summary"]) == {"wait"} and set(strange["value"]) == {16}
    assert set(strange["levels" if is_long else "feature"]) == {"tag=temp" if is_long else "temp"}


@pytest.mark.parametrize("seed", range(4))
def test_a_flat_curve_is_explained_by_its_level(con, seed):
    table, level = units(800, seed), np.random.default_rng(seed).normal(size=(2, 800))
    temp, vib = level[:, table["unit"]]
    table = table.assign(temp=table["temp"] / 2 + temp, vib=table["vib"] / 2 + vib)
    fit(con, table := table.assign(failing=(temp > 0.7) & (vib < -0.7)), time="day")
    found = fpduck.explain(con, "m", table.query("failing"), positive=True, per="feature", top=1).df()
    assert found.dropna(subset="feature")["reason"].isin(["high", "low"]).mean() > 0.9


def test_a_frequency_is_not_judged_from_sparse_readings_nor_put_down_to_noise(con):
    def waves(seed):
        table, random = units(400, seed, 0.5, rows=40), np.random.default_rng(seed)
        phase = table["day"] * np.where(table["failing"], 1.5, 0.9) + random.uniform(0, 7, 400)[table["unit"]]
        return table.assign(vib=table["vib"] + 3 * np.sin(phase))

    fit(con, waves(0), time="day")
    new = waves(1)
    assert set(risk(con, new.assign(vib=new["vib"].mask(new["day"] % 4 > 0)))["status"]) == {
        "missing_features"
    }
    assert fpduck.effects(con, "m").filter("feature <> 'vib'").df()["effect"].abs().max() < 0.02
