"""Validation forward in time: no judged bag's future may reach its model."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import fpduck
from fpduck.learners.folds import later_periods
from tests.plants import ROLES, assert_same_verdicts, fit, plants, predict, refused, rows_of

START = pd.Timestamp("2024-01-01")


def daily(bags=80):
    """Plant number n is measured on day n."""
    rows = plants(bags, 6, classes="AB")
    rows["day"] = rows["plant"].str[1:].astype(int)
    return rows.assign(at=START + pd.to_timedelta(rows["day"] * 24 + rows["hour"], "h"))


def backtest(con, rows, time="day", **arguments):
    return fpduck.backtest(con, rows, **{**ROLES, **arguments}, time=time)


def test_periods_cut_the_later_half_and_keep_ties_together():
    assert later_periods(np.arange(8.0)[::-1], 2)[0].tolist() == [1, 1, 0, 0, -1, -1, -1, -1]
    assert later_periods(np.array([0, 0, 0, 0, 5, np.nan]), 4)[0].tolist() == [-1, -1, -1, -1, 0, -1]
    assert len(later_periods(np.zeros(4), 4)[1]) == 0


@pytest.mark.parametrize("method", ["evidence", "paper"])
def test_a_period_equals_a_fit_on_the_bags_a_gap_before_it(con, method):
    rows = daily()
    rows["speed"] += np.random.default_rng(0).normal(0, 4, len(rows))
    found = backtest(con, rows, gap=10, folds=2, method=method)
    assert found.select("fold, moment").fetchall() == [(day // 20 - 2, day) for day in range(40, 80)]
    timed = {"time": "day", "gap": 10} if "time" in fpduck.methods.method_named(method).can else {}
    fit(con, rows[rows["day"] <= 50], method, **timed)
    assert_same_verdicts(rows_of(found.filter("fold = 1")), predict(con, rows[rows["day"] >= 60]))


def test_it_shows_what_random_folds_hide(con):
    rows = daily(160)
    rows["segment"] = rows["day"] // 20 % 2 == 0  # it comes in runs, which a drifting sensor dates
    rows["speed"], rows["waste"] = rows["day"] + rows["hour"] / 10, 0.0
    asked = {**ROLES, "time": "at", "methods": "extra_trees", "factors": []}
    mixed, forward = (rows_of(fpduck.compare(con, rows, **asked, forward=f))[0] for f in (False, True))
    assert (mixed["bags"], forward["bags"]) == (160, 80)
    assert mixed["accuracy"] > 0.9 and forward["accuracy"] < 0.1


def test_a_model_that_fails_going_forward_says_so_first(con):
    rows = daily(320).assign(multiplicity=1)  # which has a note of its own
    rows["segment"] = rows["day"] // 40 % 2 == 0
    rows["speed"], rows["waste"] = rows["day"] + rows["hour"] / 10, 0.0
    summary = fit(con, rows, time="at", factors=[])
    assert summary["cv_skill"] > 0.5 > 0 > summary["forward_skill"]
    assert summary["notes"].startswith("clearly worse on later bags") and "multiplicity" in summary["notes"]


def test_an_update_keeps_the_gap(con):
    rows = daily(160)
    rows["speed"] += np.random.default_rng(0).normal(0, 3, len(rows))
    near, far = (fit(con, rows, time="at", gap=timedelta(days))["forward_skill"] for days in (0, 30))
    fit(con, rows[rows["day"] < 150], time="at", gap=timedelta(30))
    updated = rows_of(fpduck.update(con, "m", rows[rows["day"] >= 150]))[0]["forward_skill"]
    assert updated == pytest.approx(far) and updated != pytest.approx(near)


def test_moments_keep_their_type_and_gaps_take_any_form(con):
    con.execute("SET TimeZone = 'Asia/Tokyo'")
    con.from_df(daily(40)).create("t")
    for time, gap, first in [
        ('"at"', "INTERVAL 36 HOUR", datetime(2024, 1, 21, 5)),
        ('"at"::DATE', "1.5", date(2024, 1, 21)),
        ("timezone('UTC', \"at\")", "'36 hours'", datetime(2024, 1, 21, 5, tzinfo=UTC)),
    ]:
        found = con.sql(f"""WITH dated AS (SELECT *, {time} AS stamp FROM t)
            FROM fp_backtest('dated', bag := 'plant', label := 'segment', time := 'stamp',
                features := ['speed'], gap := {gap}, folds := 1, positive := 'A')""").to_arrow_table()
        assert (found["moment"][0].as_py(), found["gap"][0].as_py(), len(found)) == (first, 1.5, 20)


def test_overlapping_windows_are_a_span_apart_by_default(con):
    rows = daily().assign(site=lambda rows: rows["day"] % 8, day=lambda rows: rows["day"] - rows["hour"])
    assert backtest(con, rows, folds=1).max("gap").fetchall() == [(0,)]
    assert backtest(con, rows, folds=1, split_by="site").max("gap").fetchall() == [(5,)]
    found = fpduck.compare(con, rows, **ROLES, time="day", split_by="site", methods="lda", forward=True)
    assert "gap is 5" in rows_of(found)[0]["notes"]


def test_the_horizon_of_windows_is_the_default_gap(con):
    con.execute("""
        CREATE TABLE readings AS SELECT *, sin(unit * day) AS x FROM range(6) u(unit), range(90) d(day);
        CREATE TABLE failures AS SELECT unit, day FROM readings WHERE (day + 7 * unit) % 40 = 39;
        CREATE VIEW history AS FROM fp_windows('readings', unit := 'unit', time := 'day', lookback := 5,
            every := 5, events := 'failures', horizon := 12)""")
    found = con.sql("""SELECT DISTINCT gap FROM fp_backtest('history', bag := ['unit', 'as_of'],
        label := 'event', time := 'day', folds := 1)""")
    assert found.fetchall() == [(12,)]


def test_trends_let_a_baseline_see_order(con):
    rows = plants(40, 6, classes="AB")
    rows["speed"] = np.where(rows["segment"] == "A", rows["hour"], 5 - rows["hour"]) * 1.0
    asked = {**ROLES, "factors": [], "features": ["speed"], "folds": 2}
    found = fpduck.compare(con, rows, **asked, time="hour", methods=["lightgbm", "lightgbm_trends"]).df()
    assert found["accuracy"].tolist() == [0.5, 1]
    refused(lambda: fpduck.compare(con, rows, **asked, methods="lightgbm_trends"), "needs time")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"time": None}, ["needs time"]),
        ({"time": "hour"}, ['"hour" restarts in each bag']),
        ({"gap": 41}, ["none to train on", "shorter gap"]),
        ({"gap": -1}, ["from 0 up"]),
        ({"gap": "soon"}, ["'soon'"]),
        ({"gap": timedelta(3)}, ['"day" is a number']),
    ],
)
def test_refusals(con, arguments, words):
    refused(lambda: backtest(con, daily(), **arguments), *words)


def test_a_gap_that_would_do_nothing_is_refused(con):
    refused(lambda: fit(con, daily(), gap=3), "no time is in use")
    refused(lambda: fpduck.compare(con, daily(), **ROLES, time="day", gap=3), "forward := true")
