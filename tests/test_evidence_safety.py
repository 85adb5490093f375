"""The default rule gives no sure, wrong verdicts on bags unlike those of training."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fpduck
from tests.fleet import ROLES, fit, risk, sure_and_wrong, units
from tests.shared_data import load_bags, shared

SEEDS = pytest.mark.parametrize("seed", range(3))


@pytest.mark.parametrize(("share", "hotter"), [(0.05, 3), (0.3, 1.5), (0.5, -0.8), (0.02, 10)])
def test_further_in_a_classs_direction_is_never_safer(con, share, hotter):
    fit(con, units(600, share=share, hotter=hotter))
    risks = [
        risk(con, units(40, 1, 1, hotter * times))["positive_probability"] for times in (1, 2, 3, 5, 20, 1e6)
    ]
    assert (np.diff(risks, axis=0) > -0.02).all() and np.min(risks[2:]) > 0.9


@SEEDS
def test_a_gap_that_training_never_had_is_no_evidence(con, seed):
    def hot_when_high(table):
        return table.assign(temp=table["temp"] + 10 * (table["failing"] & (table["mode"] == "high")))

    fit(con, hot_when_high(units(1500, seed, 0.02)))
    new = hot_when_high(units(200, 9))
    for gaps in new["mode"] == "low", new["mode"] == "mid":
        found = risk(con, new.assign(temp=new["temp"].mask(gaps), vib=new["vib"].mask(gaps)))
        assert (found["prediction"] == found["failing"]).mean() > 0.97
        assert (found["status"] == "missing_features").mean() > 0.95
    blind = risk(con, new.assign(temp=new["temp"].mask(new["mode"] == "high")))
    assert 0.002 < blind["positive_probability"].mean() < 0.08


@SEEDS
@pytest.mark.parametrize("lost", [["temp"], ["vib"], ["press"], ["temp", "vib"]])
def test_probabilities_stay_calibrated_when_features_go_missing(con, seed, lost):
    def table(count, seed):
        plain = units(count, seed, hotter=1.5)
        return plain.assign(vib=plain["vib"] + 0.5 * plain["failing"])

    fit(con, table(400, seed))
    found = risk(con, table(600, 9).assign(**dict.fromkeys(lost, np.nan)))
    right = found["prediction"] == found["failing"]
    assert found["probability"].mean() == pytest.approx(right.mean(), abs=0.06)
    assert right.mean() > {0: 0.95, 1: 0.75, 2: 0.64}[len(lost) * ("temp" in lost)]


@pytest.mark.parametrize(("scale", "offset"), [(1e5, 0), (1e-6, 0), (1, 1e6), (30, 273)])
def test_each_levels_unit_is_free(con, scale, offset):
    def long_form(seed, scale=1, offset=0):
        table = units(200, seed, 0.5, 0.9).melt(["unit", "failing", "mode"], ROLES["features"], "tag")
        return table.assign(
            value=table["value"].mask(table["tag"] == "press", table["value"] * scale + offset)
        )

    def accuracy(*change):
        fit(con, long_form(0, *change), factors=["tag", "mode"], features=["value"])
        return fpduck.evaluate(con, "m", long_form(1, *change)).df()["accuracy"][0]

    assert accuracy() - 0.03 < accuracy(scale, offset) > 0.8
    new = long_form(1, scale, offset)
    new.loc[(new["tag"] == "vib") & (new["unit"] == 0), "value"] *= 10
    worst = fpduck.anomalies(con, "m", new).df().nlargest(1, "score").iloc[0]
    assert worst["unit"] == 0 and "tag=vib" in worst["levels"] and worst["value"] > 5 * worst["typical"]
    assert risk(con, new)["status"][0] == "unusual"


def test_a_biased_or_stuck_sensor_and_a_new_class_are_unusual_and_keep_a_verdict(con):
    fit(con, units(hotter=1.5).assign(mode="one", vib=lambda rows: rows["vib"] % 2))
    new = units(100, 1, hotter=1.5).assign(mode="one", vib=lambda rows: rows["vib"] % 2)
    assert (risk(con, new)["status"] == "ok").mean() >= 0.98
    for odd in new.assign(temp=new["temp"] + 7), new.assign(temp=22.0), new.assign(vib=new["vib"] + 1):
        found = risk(con, odd)
        assert (found["status"] == "unusual").mean() > 0.95 and found["prediction"].notna().all()
    stuck = fpduck.anomalies(con, "m", new.assign(temp=22.0)).df()
    assert set(zip(stuck["feature"], stuck["summary"], stuck["value"].round(6))) == {("temp", "sd", 0)}


def test_a_record_of_a_heavy_tailed_counter_keeps_its_verdict(con):
    def table(seed):
        plain, random = units(1000, seed, 0.1, rows=6), np.random.default_rng(seed)
        errors = np.exp(random.normal(1, 2, 1000)).round() * (random.random(1000) < 0.05)
        return plain.assign(
            vib=errors[plain["unit"]]
            + plain["failing"] * np.exp(random.normal(4, 2, 1000)).round()[plain["unit"]]
        )

    fit(con, table(0))
    assert risk(con, table(1))["prediction"].notna().all()
    record = risk(con, table(1).query("unit < 20").assign(vib=1e7))
    assert record["prediction"].all() and set(record["status"]) == {"unusual"}


def test_a_size_that_gives_the_label_away_is_left_out(con):
    def cut_short(failing, random):
        return np.where(failing, random.integers(5, 22, len(failing)), 24)

    train = units(hotter=1, rows=cut_short)
    assert "trust_size" in fit(con, train)["notes"]
    for new in units(600, 1, 0, rows=20), units(600, 1, 0, rows=12), units(600, 1, 1, 1):
        assert sure_and_wrong(con, new) < 0.05
    trusting = fit(con, train, options={"trust_size": True})
    assert trusting["cv_accuracy"] > 0.99 and "trust_size" not in trusting["notes"]


@SEEDS
def test_cv_accuracy_agrees_with_cross_validation(con, seed):
    table = units(300, seed, hotter=0.7)
    verdicts = fpduck.cross_validate(con, table, label="failing", **ROLES).df()
    assert fit(con, table)["cv_accuracy"] == pytest.approx(
        (verdicts["label"] == verdicts["prediction"]).mean(), abs=0.025
    )


@pytest.mark.parametrize("trained_on", [30, lambda failing, random: random.integers(1, 60, len(failing))])
def test_small_bags_are_no_stranger_than_others(con, trained_on):
    fit(con, units(600, share=0, rows=trained_on), label=None)
    for rows in 1, 2, 3, 5:
        assert (
            fpduck.anomalies(con, "m", units(600, rows, 0, rows=rows)).df()["p_value"] <= 0.05
        ).mean() < 0.08
    hot = fpduck.anomalies(con, "m", units(100, 1, 1, 6, rows=3)).df()
    assert (hot["p_value"] <= 0.05).mean() > 0.95


@pytest.mark.parametrize("fold", range(5))
def test_turbofan_wear_is_an_anomaly_to_a_model_of_healthy_engines(con, fold):
    _, roles = load_bags(con, "turbofan")
    healthy = con.sql(f"FROM turbofan WHERE fold <> {fold} AND wear_stage = 'healthy'")
    fpduck.fit(con, "m", healthy, **{**roles, "label": None}, split_by="engine")
    found = fpduck.anomalies(con, "m", con.sql(f"FROM turbofan WHERE fold = {fold}"), keep="wear_stage").df()
    found = found[found["wear_stage"].isin(["healthy", "critical"])]
    assert roc_auc_score(found["wear_stage"] == "critical", found["score"]) >= 0.99
    assert 0.02 < (found.query("wear_stage == 'healthy'")["p_value"] <= 0.05).mean() < 0.08


def test_ordinary_bags_of_many_sparse_features_keep_their_verdicts(con):
    task = json.loads(shared("instances", "elephant", "task.json").read_text())
    table = pd.read_parquet(shared("instances", "elephant", "data.parquet"))
    roles = {role: task[role] for role in ("bag", "label", "factors", "features")}
    found = fpduck.cross_validate(con, table, fold="fold", **roles).df()
    assert (
        found["prediction"].isna().mean() <= 0.01 and (found["prediction"] == found["label"]).mean() >= 0.88
    )


def test_a_tag_that_stops_arriving_is_a_gap_and_an_anomaly(con):
    def long_form(seed):
        return units(200, seed, 0.5, 1.5).melt(["unit", "failing", "mode"], ROLES["features"], "tag")

    fit(con, long_form(0), factors=["tag", "mode"], features=["value"])
    for tag in "temp", "vib":
        new = long_form(1).query(f"tag != '{tag}'")
        found, strange = risk(con, new), fpduck.anomalies(con, "m", new).df()
        accuracy = (found["prediction"] == found["failing"]).mean()
        assert set(found["status"]) == {"missing_features"}
        assert found["probability"].max() < 0.6 if tag == "temp" else accuracy > 0.95
        assert set(strange["summary"]) == {f"share of tag={tag}"} and (strange["p_value"] < 0.01).all()


def test_a_dead_sensor_is_an_anomaly(con):
    fit(con, units(200, share=0), label=None)
    new = units(20, 1, 0)
    found = fpduck.anomalies(con, "m", new.assign(vib=new["vib"].mask(new["unit"] == 3))).df()
    first = found.nlargest(1, "score").iloc[0]
    assert (
        tuple(first[["unit", "feature", "summary", "value"]]) == (3, "vib", "measured_share", 0)
        and first["p_value"] < 0.01
    )


def test_a_heavy_upper_tail_does_not_excuse_a_change_of_units_downwards(con):
    fit(con, units(600, share=0.02, hotter=25).assign(mode="one", temp=lambda rows: rows["temp"] + 100))
    new = units(50, 1, 0).assign(mode="one", temp=lambda rows: (rows["temp"] + 100) / 3)
    assert risk(con, new)["prediction"].isna().all()


def test_one_stuck_tag_is_unusual_and_named(con):
    def long_form(table):
        return table.melt(["unit", "failing"], ROLES["features"], "tag")

    fit(con, long_form(units(200, share=0)), label=None, factors=["tag"], features=["value"])
    new = units(100, 1, 0)
    found = fpduck.anomalies(con, "m", long_form(new.assign(vib=new["vib"].mask(new["unit"] < 10, 0.1)))).df()
    stuck, rest = found.query("unit < 10"), found.query("unit >= 10")
    assert stuck[["levels", "summary"]].drop_duplicates().values.tolist() == [["tag=vib", "sd"]]
    assert stuck["p_value"].max() < 0.01 and stuck["score"].min() > rest["score"].max()

    fit(con, long_form(units(200, 0, 0.5, 1.5)), factors=["tag"], features=["value"])
    assert set(risk(con, long_form(new.assign(vib=0.1)))["status"]) == {"unusual"}


def tagged(seed, readings=7):
    """Three tags read on a schedule, of which `temp` tells."""
    table = units(200, seed, 0.5, 4, rows=readings)
    return table.melt(["unit", "failing"], ROLES["features"], "tag")


def test_a_tag_on_a_schedule_is_missed_in_a_short_bag(con):
    fit(con, tagged(0, 4), factors=["tag"], features=["value"])
    assert (risk(con, tagged(1, 4))["status"] == "ok").mean() > 0.97
    found = risk(con, tagged(1, 4).query("tag != 'temp'"))
    assert set(found["status"]) == {"missing_features"} and found["probability"].max() < 0.7


@pytest.mark.parametrize("tag", ROLES["features"])
def test_one_tag_in_other_units_withholds_the_verdict(con, tag):
    fit(con, tagged(0), factors=["tag"], features=["value"])
    new = tagged(1)
    assert risk(con, new)["prediction"].notna().all()
    new.loc[new["tag"] == tag, "value"] *= 1000
    assert risk(con, new)["prediction"].isna().all()
