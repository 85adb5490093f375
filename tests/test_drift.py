"""fp_drift on generated fleets, with and without a planted change."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

import fpduck

SENSORS = [f"s{at}" for at in range(120)]  # independent, so one call gives that many p-values


def fleet(
    seed, units=range(40), bags=1, *, sensors=SENSORS[:3], high=0.5, offsets=1.0, memory=0.0, gain=1, worn=0.0
):
    """Eight daily rows a bag. The regime moves readings by 100, and multiplies their noise by `gain`.

    A unit keeps its offset whatever the seed. Each bag's own effect keeps `memory` of the one before it.
    """
    random, d = np.random.default_rng(seed), len(sensors)
    effect = random.normal(size=(len(units), bags, d))
    for at in range(1, bags):
        effect[:, at] = memory * effect[:, at - 1] + (1 - memory**2) ** 0.5 * effect[:, at]
    offset = np.array([np.random.default_rng([9, unit]).normal(size=(1, d)) for unit in units])
    x = np.repeat((0.5 * effect + offsets * offset).reshape(-1, d), 8, axis=0)
    is_high, is_worn = random.random(len(x)) < high, np.repeat(random.random(len(x) // 8) < worn, 8)
    x = (x + random.normal(size=x.shape)) * np.where(is_high, gain, 1)[:, None] + 100 * is_high[:, None]
    x[:, :2] += 4 * is_worn[:, None]
    step = np.tile(np.arange(8 * bags), len(units))
    keys = {
        "unit": np.repeat(units, 8 * bags),
        "week": 100 + step // 8,
        "regime": np.where(is_high, "high", "low"),
    }
    keys |= {
        "state": np.where(is_worn, "worn", "sound"),
        "day": pd.Timestamp(2021, 1, 1) + pd.to_timedelta(step, "D"),
    }
    return pd.DataFrame(keys | dict(zip(sensors, x.T)))


def fit(con, frame, **given):
    features = [name for name in SENSORS if name in frame]
    roles = {"bag": ["unit", "week"], "factors": ["regime"], "features": features, "split_by": "unit"}
    fpduck.fit(con, "m", frame, **roles | given)


def drift(con, frame, **given):
    return fpduck.drift(con, "m", frame, **given).df()


def assert_uniform(p_values):
    assert kstest(p_values, "uniform").statistic < 0.15
    assert (p_values < 0.01).mean() <= 0.035


@pytest.mark.parametrize(
    "old, new, per",
    [
        pytest.param({}, {"units": range(100, 140), "high": 0.9}, None, id="another mix of conditions"),
        pytest.param(
            {"gain": 50}, {"units": range(100, 140), "gain": 50, "high": 0.1}, None, id="two scales"
        ),
        pytest.param({"offsets": 0}, {"offsets": 0}, None, id="keys that only happen to repeat"),
        pytest.param({"bags": 8}, {"bags": 8}, None, id="the same units"),
        pytest.param({"bags": 8}, {"bags": 5, "units": range(100, 130)}, None, id="new units"),
        pytest.param({"bags": 8}, {"bags": 5, "units": range(25, 55)}, None, id="some of each"),
        pytest.param({"bags": 8, "memory": 0.8}, {"bags": 8, "memory": 0.8}, None, id="alike in a row"),
        pytest.param({"bags": 8}, {"bags": 8, "units": range(30, 50)}, "unit", id="per unit"),
        pytest.param({"bags": 16, "memory": 0.6}, {"bags": 8, "memory": 0.6}, "unit", id="per unit, alike"),
        pytest.param({"bags": 30, "units": range(4)}, {"bags": 9, "units": range(4)}, None, id="few units"),
        pytest.param({"bags": 4}, {"bags": 2}, ["regime", "week"], id="per level and week"),
    ],
)
def test_p_values_are_uniform_under_no_drift(con, old, new, per):
    sensors = SENSORS[:40] if per else SENSORS
    fit(con, fleet(1, sensors=sensors, **old))
    found = drift(con, fleet(2, sensors=sensors, **new), per=per)
    assert_uniform(found.p_value)
    assert found.spread_ratio.mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("gain", [1, 1000])
def test_a_planted_bias_and_a_planted_noise_are_sized(con, gain):
    old, new = fleet(1, bags=8, gain=gain), fleet(2, bags=8, gain=gain, high=0.7)
    new["s0"] += 2
    new["s1"] += np.random.default_rng(3).normal(0, 3**0.5, len(new)) * np.where(
        new.regime == "high", gain, 1
    )
    old.loc[5, "s0"], new.loc[7, "s0"], new.loc[::3, "s2"] = 1e12, -1e9, np.nan
    fit(con, old)
    found = drift(con, new)
    assert list(found.columns)[:5] == ["feature", "bags", "shift", "spread_ratio", "p_value"]
    assert list(found.missing_share) == pytest.approx([0, 0, 1 / 3], abs=0.001)
    assert list(found.training_missing_share) == [0, 0, 0]
    assert list(found["shift"]) == pytest.approx([2, 0, 0], abs=0.3)
    assert list(found.spread_ratio) == pytest.approx([1, 2, 1], rel=0.06)
    assert list(found.p_value < 1e-4) == [True, True, False]


def test_per_finds_the_unit_and_the_level(con):
    fit(con, fleet(1, bags=8))
    new = fleet(2, bags=8)
    new.loc[(new.unit == 12) & (new.regime == "low"), "s1"] += 5
    found = drift(con, new, per=["unit", "regime"])
    assert list(found.unit) == sorted(found.unit) and len(found) == 40 * 2 * 3
    alarms = found[found.p_value < 1e-5]
    assert alarms[["unit", "regime", "feature"]].values.tolist() == [[12, "low", "s1"]]
    assert list(alarms["shift"]) == pytest.approx([5], rel=0.15)


@pytest.mark.parametrize("bag", [["unit", "week"], ["unit"]])
def test_since_dates_a_change(con, bag):
    fit(con, fleet(1, bags=8), bag=bag, time="day" if bag == ["unit"] else None)
    new = fleet(2, bags=8)
    is_late = new.day >= "2021-02-12"
    new["s0"] += 2 * is_late
    new["s1"] += is_late * np.random.default_rng(3).normal(0, 3, len(new))
    source = con.from_df(new).select("* REPLACE (day::DATE AS day)")
    level, noise, steady = (
        fpduck.drift(con, "m", source, time=None if bag == ["unit"] else "day")
        .select("since, shift_since")
        .fetchall()
    )
    assert level == (date(2021, 2, 12), pytest.approx(2, rel=0.15))
    assert abs((noise[0] - date(2021, 2, 12)).days) <= 1
    assert steady == (None, None)


@pytest.mark.parametrize("labels", ["given", "absent", "partly NULL"])
@pytest.mark.parametrize("bias", [0, 3])
def test_another_mix_of_classes_is_no_drift(con, labels, bias):
    shape = {"units": range(300), "offsets": 0}
    fit(con, fleet(1, **shape, worn=0.15), label="state")
    new = fleet(2, **shape, worn=0.7)
    new["s0"] += bias
    new["state"] = new.state.mask((new.unit % 2 == 0) & (labels == "partly NULL"))
    found = drift(con, new.drop(columns=["state"] * (labels == "absent")))
    assert list(found.bags) == [300] * 3
    assert list(found["shift"]) == pytest.approx([bias, 0, 0], abs=0.2)
    assert list(found.p_value < 0.01) == [bias > 0, False, False]


def test_factors_with_too_many_combinations_are_still_taken_out(con):
    def with_settings(seed, skew):
        frame, random = (
            fleet(seed, range(100 * seed, 100 * seed + 80), offsets=0),
            np.random.default_rng(seed),
        )
        settings = (12 * random.random((len(frame), 4)) ** skew).astype(int)
        frame[list("abcd")] = settings.astype(str)
        return frame.assign(s0=frame.s0 + 5 * settings.sum(axis=1), s1=frame.s1 + seed)

    fit(con, with_settings(1, 1), factors=["regime", *"abcd"])
    found = drift(con, with_settings(2, 2))
    assert list(found["shift"]) == pytest.approx([0, 1, 0], abs=0.3)
    assert list(found.p_value < 0.001) == [False, True, False]


def test_constants_gaps_new_levels_and_models_that_keep_rows(con):
    old = fleet(1, worn=0.5).assign(s1=0.1, s2=1e9 + 0.1)
    fit(con, old, label="state", method="paper", features=["s0"])
    by_rows = drift(con, fleet(2))
    fit(con, old, label="state")
    pd.testing.assert_frame_equal(drift(con, fleet(2))[:1], by_rows)

    found = drift(con, old.assign(s0=np.nan, s1=0.3))
    assert list(found.bags) == [0, 40, 40]
    assert list(found["shift"]) == pytest.approx([np.nan, 0.2, 0], nan_ok=True)
    assert list(found.p_value) == pytest.approx([np.nan, 0, 1], nan_ok=True)
    assert list(drift(con, old.assign(regime="other")).bags) == [0, 0, 0]
    assert len(drift(con, old[:0], per="unit")) == 0
    with pytest.raises(fpduck.InputError, match="no column 'site', named in per"):
        drift(con, old, per="site")


def test_heavy_tails_in_small_groups_raise_no_false_alarms(con):
    def counters(seed):
        frame = fleet(seed, range(300 * seed, 300 * seed + 300), sensors=SENSORS[:30], high=0)
        frame[SENSORS[:30]] = np.exp(1.5 * frame[SENSORS[:30]])
        return frame.assign(regime=(frame.unit % 40).astype(str))

    fit(con, counters(1))
    assert (drift(con, counters(2)).p_value < 0.05).sum() <= 4


@pytest.mark.parametrize("factor", [0, 1000])
def test_a_stuck_sensor_or_a_change_of_units_shows_in_a_few_bags(con, factor):
    fit(con, fleet(1, bags=4))
    new = fleet(2, range(3), bags=4, high=0)
    found = drift(con, new.assign(s0=new.s0 * factor))
    assert list(found.p_value < 1e-6) == [True, False, False]
    assert found.spread_ratio[0] == pytest.approx(factor, rel=0.2)


def test_labels_serve_where_classes_overlap_and_the_latest_are_unknown(con):
    def overlapping(seed, worn):
        frame = fleet(seed, range(100), bags=8, offsets=0, worn=worn)
        frame[["s0", "s1"]] -= 3.3 * (frame[["state"]] == "worn").to_numpy()
        return frame

    fit(con, overlapping(1, 0.2), label="state")
    new = pd.concat([overlapping(2, 0.8).query("week < 107"), overlapping(3, 0.2).query("week == 107")])
    assert (drift(con, new.drop(columns="state")).p_value[:2] < 1e-6).all()
    new["state"] = new.state.mask(new.week == 107)
    assert (drift(con, new).p_value > 0.001).all()
    weekly = drift(con, new, per="week")
    assert (weekly.p_value > 0.001).all() and (weekly.bags == 100).all()


def test_a_sparse_counters_shift_is_in_counts_whichever_level_is_quietest(con):
    def counted(seed, share):
        frame, random = fleet(seed, range(600), sensors=["s0", "s1"]), np.random.default_rng(seed)
        size = np.where(frame["regime"] == "high", 100.0, 0.01)
        return frame.assign(s0=size * (random.random(600) < share)[frame["unit"]])

    fit(con, counted(0, 0.1))
    assert fpduck.drift(con, "m", counted(1, 0.3)).df()["shift"][0] == pytest.approx(10, rel=0.3)


@pytest.mark.parametrize("kind", [str, "category"])
def test_a_tag_that_stops_arriving_is_missing(con, kind):
    def long(frame):
        return frame.melt(["unit", "week"], SENSORS[:3], var_name="tag")

    fit(con, long(fleet(1, bags=4)), factors=["tag"], features=["value"])
    new = long(fleet(2, bags=4)).query("tag == 's2' or tag == 's1' and week < 103").astype({"tag": kind})
    found = drift(con, new, per="tag")
    assert found[["tag", "bags", "missing_share", "training_missing_share"]].values.tolist() == [
        ["s0", 0, 1, 0],
        ["s1", 120, 0.25, 0],
        ["s2", 160, 0, 0],
    ]
    weekly = drift(con, new, per=["week", "tag"])
    assert list(weekly.missing_share) == [1, 0, 0] * 3 + [1, 1, 0]
    assert list(weekly.p_value.isna()) == list(weekly.missing_share == 1)


def test_opposite_drifts_of_two_tags_do_not_cancel(con):
    def long(frame):
        return frame.melt(["unit", "week"], SENSORS[:3], var_name="tag")

    fit(con, long(fleet(1, bags=8, high=0)), factors=["tag"], features=["value"])
    new = fleet(2, bags=8, high=0)
    for moved, levels, shift in [
        ({}, None, 0),
        ({"s0": 1, "s1": -1.5, "s2": 0.5}, "tag=s1", -1.5),
        ({"s0": 1, "s1": 1, "s2": 1}, None, 1),
    ]:
        source = long(new.assign(**{name: new[name] + by for name, by in moved.items()}))
        [found] = fpduck.drift(con, "m", source).select("bags, levels, shift, p_value < 0.01").fetchall()
        assert found == (320, levels, pytest.approx(shift, abs=0.15), bool(moved))


@pytest.mark.parametrize("later, per", [(64, None), (64, "week"), (64, "unit"), (0, None)])
def test_weather_that_all_units_share_is_no_drift(con, later, per):
    sensors = SENSORS[:60] if per else SENSORS
    weather = np.random.default_rng(0).normal(size=(128, len(sensors)))

    def at_one_site(seed, start):
        frame = fleet(seed, bags=8, sensors=sensors)
        frame[sensors] += weather[start + (frame.day - frame.day[0]).dt.days]
        return frame.assign(day=frame.day + pd.Timedelta(days=start))

    fit(con, at_one_site(1, 0), time="day")
    new = at_one_site(2, later)
    assert_uniform(drift(con, new, per=per).p_value)
    found = drift(con, new.assign(s0=new.s0 + 2))
    assert found.p_value[0] < 1e-4 and found["shift"][0] == pytest.approx(2, abs=0.5)


def test_a_few_units_keep_their_offsets_without_split_by(con):
    shape = {"units": range(3), "sensors": SENSORS[:60]}
    fit(con, fleet(1, bags=40, **shape), split_by=None)
    new = fleet(2, bags=10, **shape)
    assert_uniform(drift(con, new.assign(week=new.week + 40), per="unit").p_value)


def test_since_dates_more_noise_in_bags_that_are_thinned(con):
    random = np.random.default_rng(0)

    def rows(first):
        step = np.tile(np.arange(3000), 12)
        keys = {"unit": np.repeat(np.arange(12) + first, 3000), "step": step + 1000 * first}
        return pd.DataFrame(keys | {"s0": random.normal(size=len(step))})

    fit(con, rows(0), bag="unit", factors=[], split_by=None, time="step")
    new = rows(12)
    new.loc[new.step >= 14_000, "s0"] *= 2
    assert drift(con, new).since[0] == pytest.approx(14_000, abs=30)


def test_a_model_without_its_training_bags_is_refused(con):
    fit(con, fleet(1, worn=0.5), label="state", method="fpm")
    with pytest.raises(fpduck.ModelError, match="cannot serve fp_drift"):
        drift(con, fleet(2))
