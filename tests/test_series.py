"""Rows in time order, as `Data.series` holds them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fpduck import api
from fpduck.cells import series as building
from fpduck.cells.combine import same_rows, unite
from fpduck.cells.trends import trends_of
from fpduck.schema import intake
from fpduck.store.data_tables import describing_tables, training_of, training_tables
from tests.plants import fit, plants, predict, refused

ROLES = {"bag": "unit", "factors": ["mode"], "features": ["a", "b"], "time": "at"}
START = pd.Timestamp("2024-01-01")


def readings(sizes=(1, 7, 40, 700, 3000), seed=0, modes=3):
    """Times tie, rows repeat, and some values and times are missing."""
    random = np.random.default_rng(seed)
    unit = np.repeat(np.arange(len(sizes)), sizes)
    hours = random.integers(0, np.repeat(sizes, sizes))
    rows = pd.DataFrame(
        {
            "unit": unit,
            "mode": [f"m{code}" for code in random.integers(0, modes, len(unit))],
            "at": START + pd.to_timedelta(hours + 1000 * unit, "h"),
            "a": np.where(random.random(len(unit)) < 0.1, np.nan, hours + random.integers(0, 2, len(unit))),
            "b": 0.1,
        }
    )
    return rows.assign(at=rows["at"].mask(rows.index % 50 == 9))


def assert_same(one, other):
    for name, values in vars(one).items():
        np.testing.assert_array_equal(values, getattr(other, name), name)


def test_short_bags_keep_their_rows_and_long_ones_their_trends(con):
    rows = readings()
    series = api.read(con, rows, **ROLES).series
    assert series.thinned.tolist() == [3, 4] and np.diff(series.starts).max() <= 512
    for unit, own in rows.dropna(subset="at").sort_values(["at", "mode", "a"]).groupby("unit"):
        days = ((own["at"] - own["at"].max()) / pd.Timedelta(days=1)).to_numpy()
        x, part = own[["a", "b"]].to_numpy(), slice(*series.starts[unit : unit + 2])
        expected = trends_of(np.array([0, len(own)]), days, x, np.ones(len(own)))[0]
        assert np.array(series.trends())[:, unit] == pytest.approx(expected, 1e-12, 1e-9, nan_ok=True)
        assert (series.end[unit], series.span[unit]) == pytest.approx(
            (own["at"].max().timestamp() / 86400, -days[0])
        )
        assert series.weight[part].sum() == len(own) and (np.diff(series.time[part]) >= 0).all()
        assert (series.x[part, 1] == 0.1).all()
        if unit < 3:
            np.testing.assert_array_equal(
                np.repeat(series.x[part], series.weight[part].astype(int), axis=0), x
            )


def test_storage_order_threads_batches_and_multiplicities_leave_no_trace(con, monkeypatch):
    rows = readings((5, 600, 130_000, 130_000))
    expected = api.read(con, rows, **ROLES).series
    assert_same(api.read(con, rows, needs=["cells", "rows"], **ROLES).series, expected)
    counted = rows.groupby(list(rows), dropna=False).size().rename("multiplicity").reset_index()
    assert_same(api.read(con, counted, **ROLES).series, expected)
    # All rows are held; DuckDB keeps some and sorts them; it keeps all, unsorted.
    for threads, held, batch in (3, 2**29, 20_000), (1, 10**6, 20_000), (3, 10**6, 20_000), (3, 0, 2**21):
        monkeypatch.setattr(building, "BATCH_VALUES", batch)
        monkeypatch.setattr(intake, "HELD_BYTES", held)
        con.execute(f"SET threads = {threads}; SET preserve_insertion_order = false")
        assert_same(api.read(con, rows.sample(frac=1, random_state=threads), **ROLES).series, expected)


def test_bags_are_taken_in_as_they_become_whole(con, monkeypatch):
    monkeypatch.setattr(building, "BATCH_VALUES", 40_000)
    monkeypatch.setattr(intake, "HELD_BYTES", 10**6)
    waiting, take_in = [], building.SeriesBuilder._take_in
    monkeypatch.setattr(
        building.SeriesBuilder, "_take_in", lambda *a: waiting.append(len(a[1].cell)) or take_in(*a)
    )
    con.execute("CREATE TABLE t AS SELECT range % 100 AS unit, range AS t, random() AS a FROM range(1000000)")
    assert api.read(con, "t", bag="unit", time="t").series.weight.sum() == 1_000_000
    assert max(waiting) < 300_000


def test_a_source_that_differs_each_time_is_read_once(con):
    con.execute("CREATE VIEW noise AS SELECT range % 5 AS unit, range AS t, random() AS a FROM range(500)")
    data = api.read(con, "noise", bag="unit", time="t")
    assert data.series.trends().mean == pytest.approx(data.moments.mean)


@pytest.mark.parametrize("tags", [3, 100])
def test_thinning_keeps_each_tag_to_its_own_scale_and_trend(con, tags):
    step, tag = np.divmod(np.arange(1000 * tags), tags)
    rows = pd.DataFrame({"unit": 1, "tag": tag, "step": step, "value": step * (-1.2) ** tag})
    data = api.read(con, rows, bag="unit", factors="tag", features="value", time="step")
    series = data.series
    assert np.bincount(series.cell, minlength=tags).min() >= 0.9 * (512 // tags)
    assert series.x[:, 0] == pytest.approx((series.time + 999) * (-1.2) ** series.cell)
    assert series.weight.sum() == pytest.approx(len(rows))


@pytest.mark.parametrize("as_of", ["DATE '2024-03-01'", "TIMESTAMP '2024-03-01'", "'2024-03-01'"])
@pytest.mark.parametrize("kind", ["DATE", "DATE::VARCHAR"])
def test_times_count_back_from_as_of(con, as_of, kind):
    rows = con.sql(
        f"SELECT 1 AS unit, {as_of} AS As_Of, (DATE '2024-02-20' + range::INT)::{kind} AS day FROM range(3)"
    )
    data = api.read(con, rows, bag=["unit", "as_of"], time="day")
    assert (data.series.time.tolist(), data.series.span.tolist()) == ([-10, -9, -8], [10])
    assert data.as_of().tolist() == [19783]


def test_a_union_equals_one_reading_and_survives_storage(con):
    rows = readings((600, 30, 9, 900, 40))
    whole = api.read(con, rows, **ROLES)
    first = (rows["unit"] % 2 == 0) & ((rows["unit"] < 4) | (rows.index % 2 == 0))  # the last is in both
    old, new = (api.read(con, part, **ROLES) for part in (rows[first], rows[~first]))
    stored = training_of({**describing_tables(old, None), **training_tables(old)}, old.vocabulary)
    assert_same(stored.series, old.series)
    united = unite(stored, new).series
    assert united.time == pytest.approx(whole.series.time, abs=1e-9)
    assert united.span == pytest.approx(whole.series.span, abs=1e-9)
    assert_same(replace(united, time=whole.series.time, span=whole.series.span), whole.series)


def test_a_bag_with_other_times_has_other_rows(con):
    rows = readings()
    moved = rows.assign(at=rows["at"].mask(rows.index == 20, START))
    assert same_rows(*(api.read(con, one, **ROLES) for one in (rows, moved))).tolist() == [1, 1, 0, 1, 1]


@pytest.mark.parametrize("needs", ["cells", "rows"])
def test_time_is_the_one_calendar_that_varies_within_bags(con, needs):
    def roles(rows, **more):
        found = api.reading(con, rows, bag="unit", factors="mode", time=None, needs=needs, **more)
        assert (found.data.series is None) == (found.roles.time is None)
        assert found.data.vocabulary.features == found.roles.features
        return found.roles.time, found.roles.features, found.roles.ignored

    rows = readings((9, 20, 30)).assign(built=START)
    assert roles(rows) == ("at", ("a", "b"), ("built",))
    assert roles(rows, ignore="at") == roles(rows, features=["a", "b"]) == (None, ("a", "b"), ("at", "built"))
    assert roles(rows.assign(logged=rows["at"]))[0] is None
    unix = rows.drop(columns="at").assign(_ts=1.7e12 + rows.index, cycle_time=35.5)
    assert roles(unix) == ("_ts", ("a", "b", "cycle_time"), ("built",))
    assert roles(unix.assign(_ts=1.7e9 + unix["unit"])) == (None, ("a", "b", "cycle_time"), ("built", "_ts"))
    assert roles(unix.rename(columns={"_ts": "bytes"}))[0] is None


def test_unix_time_leaves_the_other_features_as_they_are(con):
    rows = readings().drop(columns="at").assign(a_time=lambda rows: 1.7e9 + rows.index)
    inferred = api.read(con, rows, bag="unit", time=None)
    named = api.read(con, rows, **{**ROLES, "time": "a_time"})
    assert_same(inferred.series, named.series)
    assert_same(inferred.moments.gaps, named.moments.gaps)
    assert same_rows(inferred, named).all()


def test_no_rows_and_no_times_give_an_empty_series(con):
    rows = readings((3, 4))
    assert api.read(con, con.from_df(rows).limit(0), **ROLES).series.starts.tolist() == [0]
    data = api.read(con, rows.assign(at=pd.NaT), **ROLES)
    assert data.series.starts.tolist() == [0, 0, 0] and data.as_of() is None


def test_a_target_is_one_finite_number_per_bag(con):
    rows = readings((2, 3, 4, 5, 6))
    rows["rate"] = rows["unit"].map({0: 0.1, 1: None, 2: np.inf, 3: -1e-300, 4: 7})
    for source in (rows, rows.assign(rate=rows["rate"].map(repr))):
        reading = api.reading(con, source, target="rate", **ROLES)
        assert reading.data.target.tolist() == [0.1, -1e-300, 7] and set(reading.data.label) == {-1}
        assert reading.notes == ("7 rows with a NULL or infinite target left out",)
        assert reading.data.series.weight.sum() == 12
    refused(
        lambda: api.read(con, rows.assign(rate=rows.index), target="rate", **ROLES), "unit '0'", "one target"
    )
    refused(lambda: api.read(con, rows.assign(rate="high"), target="rate", **ROLES), "'high'", "label")
    refused(lambda: api.read(con, rows, target="rate", label="mode", bag="unit"), "both given")
    rows["percent"] = 100 * rows["rate"]
    refused(lambda: api.read(con, rows, target="rate", bag="unit", factors=[]), '"percent" is the target')


def test_a_label_of_measurements_is_refused_with_the_call_for_a_target(con):
    con.register("t", readings([2] * 30).assign(rate=lambda rows: rows["unit"] / 7))
    call = "CALL fp_fit('m', 't', bag := 'unit', target := 'rate')"
    refused(lambda: api.fit(con, "m", "t", bag="unit", label="rate"), "30 different numbers", call)
    refused(
        lambda: api.fit(con, "m", "t", bag="unit", target="rate", method="forest"), "classes, not numbers"
    )


def drifts(bags=60, first=0):
    """Only the order of its rows tells a bag's rate. Every fifth bag is long enough to be thinned."""
    unit = np.repeat(numbers := np.arange(first, first + bags), np.where(numbers % 5, 20, 600))
    random = np.random.default_rng(first)
    share, rate = random.random(len(unit)), np.sin(unit)
    mode = random.choice(["z", "a" if first else "m"], len(unit))
    a = rate * (share - 0.5) + 5 * (mode == "z") + random.normal(0, 0.05, len(unit))
    at = START + pd.to_timedelta((share * 500).round(), "h")
    return pd.DataFrame(
        {"unit": unit, "mode": mode, "at": at, "a": a, "b": random.random(len(unit)), "rate": rate}
    )


def test_an_update_with_time_and_a_target_equals_a_refit(con):
    old, more, new = drifts(), drifts(20, first=7000), drifts(30, first=200)
    api.fit(con, "refitted", pd.concat([more, old]), target="rate", **ROLES)
    api.fit(con, "updated", old, target="rate", **ROLES)
    assert api.update(con, "updated", pd.concat([more, old[:620]])).select("added, skipped").fetchall() == [
        (20, 2)
    ]
    refitted, updated = (api.predict(con, model, new).df()["prediction"] for model in ("refitted", "updated"))
    assert updated.tolist() == pytest.approx(refitted.tolist(), abs=1e-6)
    assert np.corrcoef(updated, np.sin(np.arange(200, 230)))[0, 1] > 0.9
    refused(lambda: api.update(con, "updated", more.assign(rate=2.0), existing="add"), "another target")
    refused(lambda: api.predict(con, "updated", new.assign(at=new.index)), "fitted on dates")
    refused(lambda: api.predict(con, "updated", new.drop(columns="at")), 'no column "at"')


def test_a_model_that_order_did_not_help_predicts_without_time(con):
    fit(con, plants(), time="hour")
    assert len(predict(con, plants(seed=1).drop(columns="hour"))) == 36
    assert api.anomalies(con, "m", plants(seed=1).drop(columns="hour")).df()["p_value"].median() > 0.2
