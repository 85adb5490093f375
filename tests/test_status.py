"""When a verdict is withheld or flagged, for the methods that leave that to the calls or to fences."""

import numpy as np
import pytest

import fpduck
from tests.plants import column, fit, options_for, plants, predict, roles_for

TRAIN, NEW = plants(), plants(bags=12, seed=1, first=100)


def outcomes(con, source):
    return {(row["prediction"] is not None, row["status"]) for row in predict(con, source)}


@pytest.mark.parametrize("method", ["forest", "pareto", "fpm"])
def test_respelt_levels_get_no_verdict_where_they_decide_the_readings(con, method):
    fit(con, TRAIN, method)
    respelt = NEW.assign(machine=NEW["machine"] + " 2", shift=NEW["shift"] + " 2")
    assert outcomes(con, respelt) == {(False, "unknown_levels")}
    assert outcomes(con, NEW.assign(shift="weekend")) == {(True, "unknown_levels")}


def test_new_levels_are_ordinary_where_each_site_brings_its_own(con):
    def sited(rows):
        return rows.assign(machine=rows["plant"], speed=rows["speed"] + rows["plant"].str[1:].astype(int) % 7)

    fit(con, sited(TRAIN[TRAIN["machine"] == "press"]), "forest", factors=["machine"])
    assert outcomes(con, sited(NEW[NEW["machine"] == "press"])) == {(True, "unknown_levels")}


def test_a_feature_that_is_null_under_some_conditions_is_flagged(con):
    fit(con, TRAIN, "forest")
    gaps = NEW.assign(waste=NEW["waste"].mask(NEW["machine"] == "press"))
    assert outcomes(con, gaps) == {(True, "missing_features")}


def test_a_bag_with_no_reading_gets_no_verdict_though_each_feature_had_gaps(con):
    first, second = (TRAIN["plant"] == name for name in ("P000", "P001"))
    fit(con, TRAIN.assign(speed=TRAIN["speed"].mask(first), waste=TRAIN["waste"].mask(second)), "forest")
    assert outcomes(con, NEW.assign(speed=None, waste=None)) == {(False, "missing_features")}


def test_a_forest_without_its_only_useful_feature_is_unsure(con):
    rows = plants(200, 1, classes="AB")
    rows["speed"] = 5.0 * (rows["segment"] == "A") + np.random.default_rng(0).normal(size=200)
    rows["waste"] = np.random.default_rng(1).normal(size=200)
    assert fit(con, rows, "forest", factors=[])["cv_accuracy"] > 0.95
    assert np.mean(column(predict(con, rows.assign(speed=None)), "probability")) < 0.6


def test_a_forest_withholds_readings_that_belong_to_other_conditions(con):
    fit(con, TRAIN, "forest")
    assert outcomes(con, NEW) == {(True, "ok")}
    assert outcomes(con, NEW.assign(speed=240 - NEW["speed"])) == {(False, "unusual")}


@pytest.mark.parametrize("method", ["evidence", "forest", "pareto", "paper"])
def test_cv_accuracy_counts_withheld_bags_as_cross_validation_does(con, method):
    rows = plants(120, 12, classes="AB")
    rows["speed"] += 10.0 * (rows["segment"] == "A")
    rows = rows[(rows["plant"] != "P007") | (rows["hour"] == 0)]
    rows.loc[rows["plant"] == "P007", "speed"] = -1e6
    found = fpduck.cross_validate(
        con, rows, method=method, options=options_for(method), **roles_for(method)
    ).df()
    assert found["prediction"].isna().tolist() == (found["plant"] == "P007").tolist()
    expected = (found["prediction"] == found["label"]).mean()
    assert fit(con, rows, method)["cv_accuracy"] == pytest.approx(expected)
