"""The default rule with a number for a target: its accuracy, its intervals, and its drivers."""

import numpy as np
import pandas as pd
import pytest

import fpduck
from tests.fleet import fit, units

SHAPES = {
    "plain": lambda y: y,
    "skewed": np.exp,
    "capped": lambda y: np.minimum(y, 0.3),
    "mostly zero": lambda y: np.maximum(y - 0.7, 0),
}


def batches(count, seed, shape=SHAPES["plain"]):
    """The rate follows temp up and vib down, and is noisier where press is high."""
    table, random = units(count, seed, rows=12), np.random.default_rng(seed + 50)
    state = random.normal(size=(count, 3))
    table[["press", "temp", "vib"]] += 3 * state[table["unit"]]
    rate = (
        0.8 * state[:, 1]
        - 0.4 * state[:, 2]
        + np.where(state[:, 0] > 0.5, 0.7, 0.15) * random.normal(size=count)
    )
    return table.assign(rate=shape(rate)[table["unit"]])


def predicted(con, table, **arguments):
    return fpduck.predict(con, "m", table, keep=["rate"], **arguments).df()


def covered(found):
    return (found["low"] <= found["rate"]) & (found["rate"] <= found["high"])


@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_cover_what_they_say_in_each_third(con, shape):
    train = batches(800, 0, SHAPES[shape])
    summary, found = fit(con, train, target="rate"), predicted(con, batches(1500, 1, SHAPES[shape]))
    error = np.sqrt(np.mean((found["prediction"] - found["rate"]) ** 2))
    assert error < 0.8 * found["rate"].std() and summary["cv_rmse"] < 0.8 * summary["baseline_rmse"]
    # Where nearly all values are 0 and so is the prediction, no interval can cover as little as 0.9.
    assert 0.87 < covered(found).mean() < (0.95 if shape == "mostly zero" else 0.93)
    thirds = covered(found).groupby(found["prediction"].rank(method="first") * 3 // 1501).mean()
    assert thirds.min() > 0.84
    if shape != "plain":
        bound = train["rate"].max() if shape == "capped" else train["rate"].min()
        assert (found["high"].max() if shape == "capped" else found["low"].min()) == pytest.approx(bound)


def test_intervals_are_wider_for_harder_bags_and_follow_the_coverage(con):
    fit(con, batches(800, 0), target="rate")
    new = batches(600, 1)
    found, noisy = predicted(con, new), new.groupby("unit")["press"].mean().to_numpy() > 27
    width = found["high"] - found["low"]
    assert width[noisy].mean() > 1.8 * width[~noisy].mean()
    assert covered(predicted(con, new, coverage=0.5)).mean() == pytest.approx(0.5, abs=0.07)
    assert covered(predicted(con, new.assign(temp=np.nan))).mean() > 0.85


def test_one_wild_target_spoils_nothing(con):
    train, new = batches(200, 0), batches(200, 1)
    fit(con, train, target="rate")
    expected = predicted(con, new)["prediction"]
    fit(con, train.assign(rate=train["rate"].mask(train["unit"] == 7, 1e9)), target="rate")
    assert np.sqrt(np.mean((predicted(con, new)["prediction"] - expected) ** 2)) < 0.2


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1.8, 32), (1e12, 0)])
def test_results_follow_the_targets_units(con, scale, offset):
    train, new = batches(120, 0, SHAPES["capped"]), batches(50, 1)
    fit(con, train, target="rate")
    expected = predicted(con, new)[["prediction", "low", "high"]]
    fit(con, train.assign(rate=train["rate"] * scale + offset), target="rate")
    np.testing.assert_allclose((predicted(con, new)[expected.columns] - offset) / scale, expected, atol=1e-6)


def test_supports_add_up_to_the_prediction_from_one_baseline(con):
    fit(con, batches(200, 0, SHAPES["capped"]), target="rate", time="day")
    new = batches(60, 1)
    new.loc[new["unit"] < 5, "vib"] = np.nan
    reasons = fpduck.explain(con, "m", new).df()
    np.testing.assert_allclose(
        reasons.groupby("unit")["support"].sum(), predicted(con, new)["prediction"], atol=1e-9
    )
    baseline = reasons.query("reason == 'baseline'")["support"]
    assert len(baseline) == 60 and np.ptp(baseline) < 1e-5


@pytest.mark.parametrize("rate", [[0, 0, 0, 1], [1, 2, 3, 4]])
def test_a_tiny_table_works(con, rate):
    table = units(4).assign(rate=lambda rows: np.array(rate, float)[rows["unit"]])
    fit(con, table, target="rate")
    found = predicted(con, table)
    assert (found["low"] <= found["prediction"]).all() and (found["prediction"] <= found["high"]).all()
    assert found["prediction"].between(min(rate) - 1, max(rate) + 1).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("outcome", ["target", "label"])
def test_effects_find_the_true_drivers_and_not_a_correlated_bystander(con, seed, outcome):
    random, count = np.random.default_rng(seed), 800
    unit, state = np.repeat(np.arange(count), 20), random.normal(size=(count, 4))
    x = 10 * state[unit] + random.normal(size=(len(unit), 4))
    table = pd.DataFrame(x, columns=["temp", "vib", "echo", "idle"]).assign(
        unit=unit, mode=random.choice(["a", "b"], len(unit))
    )
    table["echo"] = 0.85 * table["temp"] + 0.5 * table["echo"]
    table["temp"] += 300 + 40 * (table["mode"] == "a")
    drive = 2 * state[:, 0] - state[:, 1]
    truth = (
        drive + 0.5 * random.normal(size=count)
        if outcome == "target"
        else drive > random.logistic(size=count)
    )
    fpduck.fit(con, "m", table.assign(y=truth[unit]), bag="unit", **{outcome: "y"})
    found = fpduck.effects(con, "m").filter("class IS NULL OR class::VARCHAR = 'true'").df()
    assert list(zip(found["feature"], found["summary"]))[:2] == [("temp", "mean"), ("vib", "mean")]
    assert (found["low"][0], found["high"][0]) == pytest.approx((320 - 12.8, 320 + 12.8), abs=2)

    def true_effect(slope, others):
        ends = slope * np.array([[-1.28], [1.28]]) + others
        return np.diff((ends if outcome == "target" else 1 / (1 + np.exp(-ends))).mean(axis=1))[0]

    assert found["effect"][0] == pytest.approx(true_effect(2, -state[:, 1]), rel=0.2)
    assert found["effect"][1] == pytest.approx(true_effect(-1, 2 * state[:, 0]), rel=0.3)
    assert found["effect"][2:].abs().max() < 0.25 * found["effect"][0]


def test_a_counter_that_is_mostly_zero_has_its_effect_in_counts(con):
    table, random = units(1500, share=0, rows=6), np.random.default_rng(1)
    errors = np.exp(random.normal(3, 1.5, 1500)).round() * (random.random(1500) < 0.06)
    failing = random.random(1500) < np.where(errors > 0, 0.5, 0.01)
    fit(con, table.assign(vib=errors[table["unit"]] * (1 + table["day"]), failing=failing[table["unit"]]))
    found = fpduck.effects(con, "m").filter("class").df()
    assert (found["feature"][0], found["low"][0]) == ("vib", 0) and found["high"][0] > 10
    assert 0.3 < found["effect"][0] < 0.7 and (found["feature"] == "vib").sum() == 1


def test_a_new_level_widens_the_interval(con):
    def lines(seed, names):
        table = batches(300, seed)
        return table.assign(line=np.array(names)[table["unit"] % len(names)])

    fit(con, lines(0, ["L1", "L2"]), target="rate", factors=["mode", "line"])
    known, new = (predicted(con, lines(1, [name])) for name in ("L1", "L3"))
    assert (new["high"] - new["low"]).median() > 2 * (known["high"] - known["low"]).median()


@pytest.mark.parametrize("seed", range(3))
def test_the_effect_on_a_mostly_zero_target_is_that_of_moving_the_feature(con, seed):
    table, level = units(1500, seed, rows=8), np.random.default_rng(seed).normal(size=1500)
    table = table.assign(temp=table["temp"] / 3 + level[table["unit"]])
    table["scrap"] = 100 * np.maximum(level - 1.7, 0)[table["unit"]]
    fit(con, table, target="scrap")
    top = fpduck.effects(con, "m").df().iloc[0]
    centred = table["temp"] - table.groupby("unit")["temp"].transform("mean")
    low, high = (
        fpduck.predict(con, "m", table.assign(temp=centred + top[end])).df()["prediction"].mean()
        for end in ("low", "high")
    )
    assert top["feature"] == "temp" and top["effect"] == pytest.approx(high - low, rel=0.4) and high > low
