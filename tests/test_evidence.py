"""What the evidence rule promises, through the calls that users make."""

import numpy as np
import pandas as pd
import pytest

import fpduck
from tests.plants import column, fit, plants, predict, refused, rows_of
from tests.shared_data import load_bags

FEATURES = ["speed", "temperature", "waste"]


def works(bags=120, seed=0, shares=(0.5, 0.5), rows=30):
    """Segments that do not differ, until a test makes them."""
    random = np.random.default_rng(seed)
    plant = np.repeat(np.arange(bags), rows)
    segment = np.searchsorted(np.cumsum(shares), (plant + 0.5) / bags)
    machine = random.integers(0, 3, len(plant))
    noise = random.normal(size=(len(plant), 3)) + 0.2 * random.normal(size=(bags, 3))[plant]
    table = pd.DataFrame(
        noise * [2, 5, 0.1] + [100, 300, 4] + np.outer(machine, [60, -90, 3]), columns=FEATURES
    )
    return table.assign(
        plant=plant,
        segment=np.array(list("ABCD"))[segment],
        machine=np.array(["A1", "A2", "A3"])[machine],
        shift=np.array(["day", "night"])[random.integers(0, 2, len(plant))],
    )


def shifted(table, where, **steps):
    chosen = table.eval(where)
    return table.assign(**{name: table[name] + step * chosen for name, step in steps.items()})


def accuracy(con, table):
    truth = table.groupby("plant")["segment"].first()
    return np.mean([row["prediction"] == truth[row["plant"]] for row in predict(con, table)])


def first_reasons(con, table):
    reasons = fpduck.explain(con, "m", table).df()
    return reasons.loc[reasons.groupby("plant")["support"].idxmax()]


def test_a_shift_in_one_group_is_the_first_reason_in_the_users_units(con):
    where = "segment == 'B' and machine == 'A3' and shift == 'night'"
    fit(con, shifted(works(), where, waste=0.3), features=FEATURES)
    first = first_reasons(con, shifted(works(seed=1), where, waste=0.3).query("segment == 'B'"))
    named = first.query("levels == 'machine=A3, shift=night' and feature == 'waste'")
    assert len(named) >= 0.9 * len(first)
    named = named.query("reason == 'high'")
    assert named["value"].mean() == pytest.approx(10.3, abs=0.03)
    assert named["typical"].mean() == pytest.approx(10.15, abs=0.03)


def test_a_wider_spread_is_found_and_named(con):
    def widened(seed):
        table = works(seed=seed, rows=60)
        extra = np.random.default_rng(seed + 9).normal(0, 15, len(table))
        return shifted(table, "segment == 'B' and machine == 'A2'", temperature=extra)

    fit(con, widened(0), features=FEATURES)
    assert accuracy(con, widened(1)) > 0.95
    first = first_reasons(con, widened(1).query("segment == 'B'"))
    assert (first["feature"] == "temperature").mean() > 0.9
    assert first["reason"].str.contains("spread").mean() > 0.8


def test_the_mix_of_levels_alone_tells_classes_apart(con):
    def uneven(seed):
        return works(seed=seed).query(
            "(segment == 'A' and machine != 'A1') or (segment == 'B' and machine != 'A2')"
        )

    fit(con, uneven(0), features=FEATURES)
    assert accuracy(con, uneven(1)) == 1
    assert (first_reasons(con, uneven(1))["reason"] == "mix").mean() > 0.9


def test_a_contrast_between_cells_shows_through_large_offsets_of_whole_bags(con):
    def table(seed):
        plain = works(200, seed)
        plain["speed"] += np.random.default_rng(seed + 9).normal(0, 20, 200)[plain["plant"]]
        return shifted(plain, "segment == 'B' and shift == 'night'", speed=4)

    fit(con, table(0), features=FEATURES)
    assert accuracy(con, table(1)) > 0.95


def test_supports_add_up_and_owe_little_to_the_base_rate_with_gaps_and_new_levels(con):
    def dirty(seed):
        table = shifted(works(seed=seed, shares=(1 / 3,) * 3), "segment == 'B'", speed=1.0, waste=-0.04)
        return table.mask(
            (np.random.default_rng(seed).random(table.shape) < 0.2) & table.columns.isin(FEATURES)
        )

    fit(con, dirty(0), features=FEATURES)
    new = dirty(1).replace({"shift": {"night": "late"}})
    new.loc[new["plant"] < 5, "waste"] = np.nan
    new.loc[200, "speed"] = 1e12
    scores, reasons = fpduck.scores(con, "m", new).df(), fpduck.explain(con, "m", new).df()
    odds = np.log(scores.pivot(index="plant", columns="rank", values="probability"))
    np.testing.assert_allclose(reasons.groupby("plant")["support"].sum(), odds[1] - odds[2], atol=1e-9)
    # The base rate is what the other reasons leave over, so it must depend on the two classes alone.
    pair = scores.pivot(index="plant", columns="rank", values="class")
    base = reasons.query("reason == 'base rate'").set_index("plant")["support"]
    assert base.groupby([pair[1], pair[2]]).agg(np.ptp).max() < 1e-6


def test_validation_is_at_chance_on_small_sets_without_signal(con):
    found = [fit(con, works(24, seed), features=FEATURES)["cv_accuracy"] for seed in range(25)]
    assert 0.4 < np.mean(found) < 0.56


def test_split_by_stops_related_bags_from_vouching_for_each_other(con):
    table = works(160).assign(site=lambda rows: rows["plant"] // 4)
    table[FEATURES] += np.random.default_rng(1).normal(size=(40, 3))[table["site"]] * [10, 25, 0.5]
    table["segment"] = np.where(table["site"] % 2, "A", "B")
    assert fit(con, table, features=FEATURES)["cv_accuracy"] > 0.8
    assert fit(con, table, features=FEATURES, split_by="site")["cv_accuracy"] < 0.7


def test_one_unit_is_validated_bag_by_bag(con):
    summary = fit(con, plants().assign(site="only"), split_by="site")
    assert summary["cv_accuracy"] == 1 and "bag by bag" in summary["notes"]


def test_two_bags_make_a_model_that_knows_them(con):
    fit(con, plants(bags=2, classes="AB"))
    assert column(predict(con, plants(bags=2, classes="AB")), "prediction") == ["A", "B"]


def test_balanced_weights_find_more_of_a_rare_class(con):
    train, new = (shifted(works(400, seed, (0.95, 0.05)), "segment == 'B'", speed=0.8) for seed in (0, 1))
    recall = {}
    for weight in "none", "balanced":
        fit(con, train, features=FEATURES, options={"class_weight": weight})
        recall[weight] = accuracy(con, new.query("segment == 'B'"))
    assert recall["balanced"] >= max(0.6, recall["none"] + 0.25)
    assert accuracy(con, new) > 0.65


def test_a_rare_class_far_off_is_neither_wild_nor_withheld(con):
    train, new = (shifted(works(300, seed, (0.98, 0.02)), "segment == 'B'", speed=9000) for seed in (0, 1))
    fit(con, train, features=FEATURES)
    assert accuracy(con, new) == 1


def test_a_bag_between_all_classes_is_an_anomaly(con):
    fit(con, shifted(works(), "segment == 'B'", speed=40), features=FEATURES)
    new = shifted(shifted(works(seed=1), "segment == 'B'", speed=40), "plant == 0", speed=20)
    found = fpduck.anomalies(con, "m", new).df().set_index("plant")
    assert found["score"].idxmax() == 0 and found["p_value"][0] < 0.01
    assert (found["p_value"] <= 0.05).mean() < 0.12


def test_an_anomaly_names_its_group_and_feature(con):
    fit(con, works(), features=FEATURES, label=None)
    new = shifted(works(3, seed=1), "plant == 1 and machine == 'A2' and shift == 'day'", temperature=30)
    odd = rows_of(fpduck.anomalies(con, "m", new).filter("plant = 1"))[0]
    assert (odd["levels"], odd["feature"]) == ("machine=A2, shift=day", "temperature")
    assert odd["p_value"] < 0.01


def test_one_wild_reading_makes_a_bag_unusual_and_keeps_its_verdict(con):
    fit(con, plants())
    new = plants(seed=1)
    before = predict(con, new)
    new.loc[0, "speed"] = 9999
    after = predict(con, new)
    assert column(after, "prediction") == column(before, "prediction")
    assert column(after, "status") == ["unusual"] + ["ok"] * 35


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_other_units_are_withheld_though_the_feature_is_centred_on_zero(con, scale):
    train, new = (works(seed=seed).assign(machine="A1") for seed in (0, 1))
    for table in train, new:
        table["waste"] = np.random.default_rng(0).normal(size=len(table))
    fit(con, train, features=FEATURES)
    new.loc[new["plant"] < 10, "waste"] *= scale
    assert column(predict(con, new), "status") == ["unusual"] * 10 + ["ok"] * 110
    assert [verdict is None for verdict in column(predict(con, new), "prediction")] == [True] * 10 + [
        False
    ] * 110
    found = fpduck.anomalies(con, "m", new).df().nlargest(10, "score")
    assert set(found["plant"]) == set(range(10)) and set(found["feature"]) == {"waste"}


def test_a_new_level_keeps_its_verdict_only_if_its_readings_fit(con):
    def table(seed):
        plain = works(40, seed)
        plain[FEATURES] -= plain.groupby("machine")[FEATURES].transform("mean")
        return shifted(shifted(plain, "machine == 'A1'", speed=6), "machine == 'A3'", speed=-6)

    fit(con, table(0), features=FEATURES)
    respelt = predict(con, table(1).assign(machine=lambda rows: rows["machine"] + "_"))
    assert set(column(respelt, "prediction")) == {None}
    assert set(column(respelt, "status")) == {"unknown_levels"}
    assert None not in column(predict(con, table(1).assign(shift="late")), "prediction")


def test_an_update_tells_of_bags_in_other_units(con):
    fit(con, works(), features=FEATURES)
    new = works(20, seed=1).assign(plant=lambda rows: rows["plant"] + 1000)
    assert "far" not in rows_of(fpduck.update(con, "m", new))[0]["notes"]
    new = shifted(new.assign(plant=new["plant"] + 1000), "plant > 2016", temperature=273)
    notes = rows_of(fpduck.update(con, "m", new))[0]["notes"]
    assert "3 of the new bags, such as plant '2017'" in notes and "fp_restore('m', 2)" in notes


def test_rows_on_a_new_machine_do_not_sway_the_verdict(con):
    train, new = (shifted(works(seed=seed), "segment == 'B'", speed=1.5) for seed in (0, 1))
    fit(con, train, features=FEATURES)
    some = new.query("machine == 'A1' and shift == 'day'")
    more = pd.concat([new, some.assign(machine="A4", speed=some["speed"] + 65)])
    assert accuracy(con, more) >= accuracy(con, new) - 0.02 > 0.85
    reasons = fpduck.explain(con, "m", more).df()
    assert reasons["levels"].str.contains("A3").any() and not reasons["levels"].str.contains("A4").any()
    sure = fpduck.predict(con, "m", more).df().set_index("plant")["probability"]
    np.testing.assert_allclose(1 / (1 + np.exp(-reasons.groupby("plant")["support"].sum())), sure)


@pytest.mark.parametrize("rows", [12, 300])
def test_a_size_outside_the_training_range_is_no_evidence(con, rows):
    train = shifted(works(rows=40), "segment == 'B'", speed=2)
    fit(con, train[(train["segment"] == "B") | (train.index % 40 < 25)], features=FEATURES)
    assert accuracy(con, shifted(works(seed=1, rows=rows), "segment == 'B'", speed=2)) > 0.8


def test_much_smaller_bags_get_humbler_probabilities(con):
    fit(con, shifted(works(), "segment == 'B'", speed=1.5), features=FEATURES)
    new = shifted(works(400, seed=1, rows=2), "segment == 'B'", speed=1.5)
    assert np.mean(column(predict(con, new), "probability")) < accuracy(con, new) + 0.05


def test_a_model_of_single_rows_takes_larger_bags_for_ordinary(con):
    fit(con, shifted(works(200, rows=1), "segment == 'B'", speed=3), features=FEATURES)
    assert set(column(predict(con, shifted(works(seed=1), "segment == 'B'", speed=3)), "status")) == {"ok"}


def test_values_too_small_to_invert_give_probabilities(con):
    fit(con, plants().assign(waste=1e-310))
    assert min(column(predict(con, plants(seed=1).assign(waste=1e-310)), "probability")) > 0.5


def test_the_weights_can_be_read(con):
    fit(con, plants())
    weights = dict(fpduck.details(con, "m", "weights").select("term, weight").fetchall())
    assert min(weights.values()) >= 0 and weights["shift"] > 0


def test_a_model_too_large_for_memory_is_refused(con):
    names = [f"x{at}" for at in range(150)]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 150)), columns=names)
    table = table.assign(plant=np.arange(1000), segment=[f"class {at}" for at in range(1000)])
    refused(lambda: fit(con, table, factors=[], features=names), "1,000 classes", "memory")


def test_turbofan_verdicts_are_withheld_for_any_sensor_in_other_units(con):
    _, roles = load_bags(con, "turbofan")
    fpduck.fit(con, "m", con.sql("FROM turbofan WHERE fold = 1"), **roles, split_by="engine")
    new = con.sql("FROM turbofan WHERE fold = 0").df()

    def withheld(table):
        return fpduck.predict(con, "m", table).df()["prediction"].isna().mean()

    assert withheld(new) < 0.01
    few = new[new["engine_window"].isin(new["engine_window"].unique()[::20])]
    assert withheld(few.assign(regime=few["regime"].astype(str) + " (new)")) == 1
    for sensor in roles["features"]:
        assert withheld(few.assign(**{sensor: few[sensor] * 5 / 9})) == 1
