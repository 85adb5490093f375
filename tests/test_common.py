"""What every method does with odd input, as far as it says that it can."""

import math
import re

import duckdb
import numpy as np
import pandas as pd
import pytest

import fpduck
from fpduck.methods import method_named
from fpduck.store.data_tables import BULKY
from tests.plants import (
    ROLES,
    assert_same_verdicts,
    column,
    fit,
    methods,
    options_for,
    plants,
    predict,
    refused,
    rows_of,
)

TRAIN, NEW = plants(), plants(bags=12, seed=1, first=100)
INFER = {"factors": None, "features": None, "ignore": ["hour"]}
_plain = {}


def verdicts(con, method, train=TRAIN, new=NEW, **arguments):
    fit(con, train, method, **arguments)
    return predict(con, new)


def plain(con, method):
    if method not in _plain:
        _plain[method] = verdicts(con, method)
    return _plain[method]


def assert_sound(con, method, source):
    """Every bag has a verdict or a status that says why not, and probabilities are probabilities."""
    can, rows = method_named(method).can, predict(con, source)
    assert len(rows) == source["plant"].nunique()
    for row in rows:
        assert row["prediction"] is not None or row["status"] != "ok"
        assert row["status"] != "unclassified" or "total" not in can
    if "probabilities" in can:
        totals = fpduck.scores(con, "m", source).aggregate(
            "sum(probability), count(probability) = count(*)", "plant"
        )
        assert totals.fetchall() == [(pytest.approx(1), True)] * len(rows)
    return rows


# Names


@methods()
def test_it_learns(con, method):
    right = np.array(column(plain(con, method), "prediction")) == NEW.groupby("plant")["segment"].first()
    assert right.mean() > 0.5


@methods()
def test_odd_names_and_levels_stay_text(con, method):
    names = {
        "plant": 'the plant\'s "id"',
        "segment": "select",
        "machine": "a.b; DROP TABLE t; --",
        "shift": "смена",
        "speed": "speed (m/s)",
        "waste": "無駄",
    }
    for table, frame in {"my.train 'x'": TRAIN, 'new "rows"': NEW}.items():
        odd = frame.assign(machine=frame["machine"] + "'); DROP TABLE t; --").rename(columns=names)
        con.from_df(odd).create_view("odd")
        con.execute('CREATE TABLE "' + table.replace('"', '""') + '" AS FROM odd')
    roles = {
        role: names[v].upper() if isinstance(v, str) else [names[n].upper() for n in v]
        for role, v in ROLES.items()
    }
    fit(con, "my.train 'x'", method, model='o\'dd "model".1/2', **roles)
    rows = predict(con, 'new "rows"', model='O\'DD "model".1/2')
    assert_same_verdicts(rows, plain(con, method))
    assert next(iter(rows[0])) == names["plant"]


@methods()
def test_columns_named_like_results_or_internals(con, method):
    names = {
        "plant": "rows",
        "segment": "class",
        "machine": "hash",
        "shift": "k0",
        "speed": "entry",
        "waste": "x",
    }
    roles = {"bag": "rows", "label": "class", "factors": ["hash", "k0"], "features": ["entry", "x"]}
    fit(con, TRAIN.rename(columns=names), method, **roles)
    new = NEW.rename(columns=names).assign(prediction="mine", source_rows=1, id=2, run=3, answer=4)
    rows = predict(con, new, keep=["prediction", "source_rows"])
    assert_same_verdicts(rows, plain(con, method))
    assert (rows[0]["source_source_rows"], rows[0]["source_rows"], rows[0]["rows"]) == ("P100", 1, 24)
    assert rows[0]["source_prediction"] == "mine"


@methods()
def test_unknown_names_get_the_nearest_and_the_model_stays(con, method):
    before = verdicts(con, method)
    refused(lambda: fit(con, TRAIN, method, features=["sped"]), "'sped'", "'speed'")
    refused(lambda: fit(con, TRAIN, method, options={"keep_version": 2}), "'keep_versions'")
    refused(lambda: fit(con, TRAIN, method, options={"keep_versions": "two"}), "whole number")
    refused(lambda: fpduck.fit(con, "m", TRAIN, **ROLES, method=method + "x"), f"'{method}'")
    refused(lambda: predict(con, NEW, model="mm"), "'mm'", "'m'")
    refused(lambda: predict(con, NEW.drop(columns="waste")), '"waste"')
    assert predict(con, NEW.assign(extra=1.5)) == before


# Missing values and levels


@methods()
def test_null_nan_and_infinity_are_one_missing_value(con, method):
    results = []
    for spelt in ("NULL", "'nan'", "'inf'", "'-inf'"):
        source = con.from_df(TRAIN).select(f"* REPLACE (if(hour = 3, {spelt}::DOUBLE, speed) AS speed)")
        summary = fit(con, source, method)
        assert (summary["rows"], summary["missing_values"]) == (len(TRAIN), 36)
        results.append(predict(con, NEW))
        assert_same_verdicts(results[0], results[-1])
    first = predict(con, source)[0]
    assert (first["rows"], first["measured_share"]) == (24, pytest.approx(47 / 48))


@methods()
def test_levels_are_told_apart(con, method):
    def renamed(frame):
        return frame.assign(
            machine=frame["machine"].map({"lathe": "a", "press": "ab"}),
            shift=frame["shift"].map({"day": "bc", "night": "c"}),
        )

    assert_same_verdicts(verdicts(con, method, renamed(TRAIN), renamed(NEW)), plain(con, method))
    fit(con, TRAIN.assign(machine="NULL"), method)
    assert set(column(predict(con, NEW.assign(machine="NULL")), "known_share")) == {1}
    assert set(column(predict(con, NEW.assign(machine=None)), "known_share")) == {0}


@methods()
def test_a_new_level_shows_in_known_share(con, method):
    fit(con, TRAIN, method)
    rows = assert_sound(con, method, NEW.assign(shift=NEW["shift"].mask(NEW["hour"] < 6, "weekend")))
    assert set(column(rows, "known_share")) == {0.75}
    if "total" in method_named(method).can:
        assert None not in column(rows, "prediction")


@methods()
def test_case_and_outer_spaces_make_no_new_level(con, method):
    def untidy(frame):
        odd = frame["hour"] % 5 == 0
        return frame.assign(
            **{n: frame[n].mask(odd, " " + frame[n].str.swapcase()) for n in ("machine", "segment")}
        )

    summary = fit(con, untidy(TRAIN), method)
    assert summary["classes"] == 3 and '"machine"' in summary["notes"] and '"segment"' in summary["notes"]
    assert_same_verdicts(predict(con, untidy(NEW)), plain(con, method))
    two_cases = NEW.assign(plant=NEW["plant"].mask(NEW["hour"] < 12, NEW["plant"].str.lower()))
    assert len(predict(con, two_cases)) == 24
    fit(con, TRAIN.assign(machine="mW"), method, options={"exact_levels": True})
    assert set(column(predict(con, NEW.assign(machine="MW")), "known_share")) == {0}


@methods()
def test_a_level_or_key_is_the_same_in_any_type(con, method):
    def typed(frame, kind):
        machine, plant = "if(machine = 'lathe', 7, 8)", "plant[2:]::INTEGER"
        machine += "::VARCHAR" * kind.startswith("ENUM")
        key = "INTEGER" if kind.startswith("ENUM") else kind
        return con.from_df(frame).select(f"* REPLACE ({machine}::{kind} AS machine, {plant}::{key} AS plant)")

    expected = verdicts(con, method, typed(TRAIN, "INTEGER"), typed(NEW, "INTEGER"))
    for kind in ("BIGINT", "DOUBLE", "DECIMAL(9, 2)", "VARCHAR", "ENUM('8', '7')", "DOUBLE::VARCHAR"):
        rows = predict(con, typed(NEW, kind))
        assert_same_verdicts(rows, expected)
        assert set(column(rows, "known_share")) == {1}
    assert rows_of(fpduck.evaluate(con, "m", typed(TRAIN, "DOUBLE")))[0]["seen_bags"] == 36


# Bags unlike the training bags


@methods("robust")
def test_verdicts_are_withheld_far_from_training(con, method):
    assert set(column(verdicts(con, method), "status")) == {"ok"}
    for status, new in {
        "unusual": NEW.assign(speed=NEW["speed"] * 3.6),
        "unknown_levels": NEW.assign(machine=NEW["machine"] + " 2", shift=NEW["shift"] + " 2"),
    }.items():
        assert {(row["prediction"], row["probability"], row["status"]) for row in predict(con, new)} == {
            (None, None, status)
        }
        assert len(fpduck.scores(con, "m", new).filter("isfinite(probability)")) == 12 * 3


@methods()
def test_features_that_are_null_throughout(con, method):
    fit(con, TRAIN, method)
    rows = predict(con, NEW.assign(speed=None, waste=None))
    assert {(row["prediction"], row["status"]) for row in rows} == {(None, "missing_features")}
    rows = assert_sound(con, method, NEW.assign(waste=None))
    if "total" in method_named(method).can:
        assert {(row["prediction"] is None, row["status"]) for row in rows} == {(False, "missing_features")}


@methods("robust")
@pytest.mark.parametrize("wild", [9999, 1e12, -1e300])
def test_one_wild_value_moves_no_other_bag(con, method, wild):
    train = TRAIN.assign(speed=TRAIN["speed"].mask(TRAIN.index == 5, wild))
    assert_same_verdicts(verdicts(con, method, train), plain(con, method), tolerance=0.05)


# Multiplicities and numbers


@methods()
def test_multiplicity_stands_for_copies(con, method):
    counted = TRAIN.assign(multiplicity=TRAIN["hour"] % 3)
    copies = TRAIN.loc[TRAIN.index.repeat(counted["multiplicity"])]
    assert "multiplicity" in fit(con, counted.replace({"multiplicity": {1: None}}), method)["notes"]
    assert_same_verdicts(predict(con, counted), verdicts(con, method, copies, copies))
    for bad in (-1, 0.5):
        refused(lambda bad=bad: fit(con, TRAIN.assign(multiplicity=bad), method), '"multiplicity"', str(bad))


DEGENERATE = {
    "constant": (TRAIN.assign(waste=3.5), {}),
    "all constant": (TRAIN.assign(waste=3.5, speed=0.0), {}),
    "duplicated": (TRAIN.assign(waste=TRAIN["speed"]), {}),
    "all NULL": (TRAIN.assign(waste=None), {}),
    "one-row bags": (TRAIN[TRAIN["hour"] == 0], {}),
    "one feature": (TRAIN, {"features": ["speed"]}),
    "no factors": (TRAIN, {"factors": []}),
    "no features": (TRAIN, {"features": []}),
    "more features than rows": (
        plants(6, 2).join(pd.DataFrame(np.random.default_rng(0).normal(size=(12, 20))).add_prefix("x")),
        {"features": [f"x{at}" for at in range(20)]},
    ),
}


@methods()
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_tables(con, method, case):
    source, roles = DEGENERATE[case]
    try:
        fit(con, source, method, **roles)
    except fpduck.InputError as error:
        assert case == "no features" and "feature" in str(error) and "total" not in method_named(method).can
    else:
        assert_sound(con, method, source)


@methods()
def test_number_types_agree(con, method):
    def typed(frame, kind):
        casts = ", ".join(f"round({name} * 64)::{kind} AS {name}" for name in ROLES["features"])
        return con.from_df(frame).select(f"* REPLACE ({casts})")

    expected = verdicts(con, method, typed(TRAIN, "DOUBLE"), typed(NEW, "DOUBLE"))
    for kind in ("DECIMAL(12, 3)", "INTEGER", "FLOAT"):
        assert_same_verdicts(verdicts(con, method, typed(TRAIN, kind), typed(NEW, kind)), expected)


@methods("unit_free")
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (0.1, 1e9)])
def test_units_do_not_matter(con, method, scale, offset):
    train, new = (frame.assign(speed=frame["speed"] * scale + offset) for frame in (TRAIN, NEW))
    assert_same_verdicts(verdicts(con, method, train, new), plain(con, method), 0.02 if offset else 1e-6)


@methods()
def test_order_of_rows_and_columns_does_not_matter(con, method):
    train, new = (frame.sample(frac=1, random_state=0).iloc[:, ::-1] for frame in (TRAIN, NEW))
    con.execute("SET threads = 1")
    assert_same_verdicts(verdicts(con, method, train, new, features=["waste", "speed"]), plain(con, method))


@methods("independent")
def test_a_verdict_depends_on_its_own_bag_alone(con, method):
    everything = verdicts(con, method, factors=["shift", "machine"])
    assert_same_verdicts(everything, plain(con, method))
    assert_same_verdicts(predict(con, NEW[NEW["plant"] == "P103"]), everything[3:4], 1e-9)


# Inferred columns


@methods()
def test_what_is_no_condition_is_left_out(con, method):
    rows = np.arange(len(TRAIN))
    train = TRAIN.assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(TRAIN["hour"], "D"),
        spelt_day=[f"2024-01-{hour + 1:02}" for hour in TRAIN["hour"]],
        tags=[[1]] * len(TRAIN),
        remark=[f"note {row}" for row in rows],
        owner=TRAIN["plant"] + " Ltd",
        shift=TRAIN["shift"].astype("category"),
    )
    summary = fit(con, train, method, **INFER)
    assert (summary["factors"], summary["features"]) == ("machine, shift", "speed, waste")
    assert set(summary["ignored"].split(", ")) - {"hour", "day"} == {"spelt_day", "tags", "remark", "owner"}
    assert ("day" in summary["ignored"].split(", ")) != (summary["time"] == "day")
    fit(con, train, method, **INFER | {"ignore": ["hour", "day"]})
    assert_same_verdicts(predict(con, NEW), plain(con, method))


@methods()
@pytest.mark.parametrize("odd", ["n/a", "?", "12,5"])
def test_numbers_in_text_are_never_a_factor(con, method, odd):
    train = TRAIN.assign(waste=TRAIN["waste"].round(1).astype(str).mask(TRAIN.index == 7, odd))
    refused(lambda: fit(con, train, method, **INFER), '"waste"', odd)
    refused(lambda: fit(con, train, method), '"waste"', odd)


@methods()
def test_whole_numbers_are_refused_with_a_call_to_paste(con, method):
    coded = TRAIN.assign(machine=(TRAIN["machine"] == "press") + 3, year=2020.0 + TRAIN["hour"] % 2)
    con.from_df(coded.reset_index(names="row")).create("t")
    message = refused(lambda: fit(con, "t", method, **INFER), '"machine"', '"year"', '"row"')
    summary = rows_of(con.sql(re.search("CALL .*", message)[0]))[0]
    assert (summary["factors"], summary["features"]) == ("machine, shift, year", "speed, waste")
    assert summary["method"] == method


@methods()
def test_the_label_under_other_names_is_refused(con, method):
    for names in (["x", "y", "z"], [0.5, 7.0, 2.0]):
        train = TRAIN.assign(tier=TRAIN["segment"].map(dict(zip("ABC", names))))
        refused(lambda train=train: fit(con, train, method, **INFER), '"tier"', "ignore")


@methods()
def test_a_column_that_alone_does_as_well_is_named(con, method):
    train = TRAIN.assign(bonus=TRAIN["segment"].map(ord) + np.linspace(0, 0.1, len(TRAIN)))
    assert re.search('possible leak.*"bonus"', fit(con, train, method, **INFER)["notes"])


def test_the_only_column_is_no_leak(con):
    train = TRAIN.assign(bonus=TRAIN["segment"].map(ord) + np.linspace(0, 0.1, len(TRAIN)), flat=0.5)
    train["tier"] = train["segment"] + (train.index // 24 % 2).astype(str)
    for columns in (["bonus"], ["bonus", "flat", "shift"], ["tier"]):
        summary = fit(con, train[["plant", "segment", "hour", *columns]], **INFER)
        assert summary["cv_accuracy"] > 0.9 and "leak" not in summary["notes"]
    assert 'model: "tier"' in fit(con, train[["plant", "segment", "hour", "tier", "waste"]], **INFER)["notes"]


# Labels


@methods()
def test_sources_that_cannot_be_fitted(con, method):
    two_labels = TRAIN.assign(segment=TRAIN["segment"].mask(TRAIN.index == 30, "C"))
    message = refused(lambda: fit(con, two_labels, method), "plant 'P001'", "'B', 'C'")
    refused(lambda: fit(con, TRAIN.assign(segment="A"), method), "one class", "'A'")
    refused(lambda: fit(con, con.from_df(TRAIN).filter("false"), method), "no rows")
    con.register("t", two_labels)
    with pytest.raises(duckdb.Error) as caught:
        con.execute(
            "CALL fp_fit('m', 't', bag := 'plant', label := 'segment', features := ['speed'], method := ?, "
            "time := 'hour', options := ?)",
            [method, options_for(method, keep_versions=5)],
        )
    assert str(caught.value).endswith(message)
    assert fpduck.models(con).fetchall() == []


@methods()
def test_rows_with_no_label_or_bag_are_left_out(con, method):
    train = pd.concat([TRAIN, NEW[:5].assign(plant="P000", segment=None), NEW[:3].assign(plant=None)])
    summary = fit(con, train, method)
    assert summary["rows"] == len(TRAIN)
    assert "5 rows with a NULL label" in summary["notes"] and "3 rows with a NULL bag" in summary["notes"]
    assert_same_verdicts(predict(con, NEW), plain(con, method))


@methods()
@pytest.mark.parametrize(
    "train", [plants(4, classes="AB"), pd.concat([TRAIN, plants(1, first=90, classes="D")])]
)
def test_too_little_to_validate_on(con, method, train):
    assert "too little to validate on" in fit(con, train, method)["notes"]
    assert_sound(con, method, train)


@methods()
def test_noise_is_called_no_better_than_the_majority(con, method):
    noise = plants(60, 24, classes="A")
    noise["segment"] = np.repeat(np.random.default_rng(2).choice(list("AAAB"), 60), 24)
    assert re.search("(no|not clearly) better than the majority", fit(con, noise, method)["notes"])


@methods()
def test_an_empty_source_gives_no_rows(con, method):
    fit(con, TRAIN, method)
    for call in (fpduck.predict, fpduck.scores):
        empty, full = call(con, "m", con.from_df(NEW).filter("false")), call(con, "m", NEW)
        assert (empty.fetchall(), empty.columns, empty.types) == ([], full.columns, full.types)


@methods()
def test_limits_are_stated(con, method):
    wide = TRAIN[:48].join(pd.DataFrame(np.zeros((48, 1001))).add_prefix("x"))
    refused(lambda: fit(con, wide, method, features=None), "limit is 1,000")
    many = con.sql("SELECT range plant, 'c' || range segment, 0.5 speed, 0 AS hour FROM range(10001)")
    refused(lambda: fit(con, many, method, factors=[], features=["speed"]), "limit is 10,000")
    if (limit := method_named(method).max_factors) < 1000:
        refused(lambda: fit(con, wide, method, factors=[f"x{at}" for at in range(limit + 1)]), f"is {limit}")


# A model's life


@methods()
def test_a_call_is_served_or_refused_in_one_line(con, method):
    fit(con, TRAIN, method)
    for ability, call in {
        "explain": fpduck.explain,
        "anomalies": fpduck.anomalies,
        "update": fpduck.update,
    }.items():
        if ability in method_named(method).can:
            assert len(call(con, "m", NEW)) > 0
        else:
            refused(lambda call=call: call(con, "m", NEW), f"fp_{ability}", method)
    refused(lambda: fpduck.details(con, "m", "nothing"), "'nothing'")


@methods("explain", "probabilities")
def test_supports_add_up_to_the_log_odds(con, method):
    fit(con, TRAIN, method)
    best = (
        fpduck.scores(con, "m", NEW).filter("rank <= 2").order("plant, rank").select("probability").fetchall()
    )
    total = fpduck.explain(con, "m", NEW).aggregate("plant, sum(support)").order("plant").fetchall()
    odds = [math.log(first / second) for (first,), (second,) in zip(best[::2], best[1::2])]
    assert [support for _, support in total] == pytest.approx(odds, abs=1e-6)


@methods()
def test_an_exported_model_gives_the_same_verdicts(con, method, tmp_path):
    expected = verdicts(con, method)
    fpduck.export(con, "m", tmp_path / "m.fpduck")
    with fpduck.connect(tmp_path / "other.duckdb") as other:
        fpduck.import_(other, "copy", tmp_path / "m.fpduck")
    with fpduck.connect(tmp_path / "other.duckdb", read_only=True) as other:
        assert predict(other, NEW, model="copy") == expected


@methods()
def test_damage_to_any_table_is_refused(con, method):
    fit(con, TRAIN, method)
    tables = "SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'm/1/%' AND estimated_size > 0"
    names = [name for (name,) in con.sql(tables).fetchall() if not name.endswith(BULKY)]
    for name in names:
        con.execute(
            f'CREATE OR REPLACE TABLE whole AS FROM fp."{name}"; DELETE FROM fp."{name}" WHERE fp_row = 0'
        )
        refused(lambda: predict(con, NEW), "'m' is damaged")
        con.execute(f'INSERT INTO fp."{name}" FROM whole WHERE fp_row = 0')
    assert_same_verdicts(predict(con, NEW), plain(con, method))


@methods("update")
def test_an_update_equals_a_refit(con, method):
    later = plants(12, seed=2, first=50, classes="0ABC").replace({"shift": {"day": "dawn"}})
    first = TRAIN.assign(speed=TRAIN["speed"].mask(TRAIN["hour"] == 3))
    # A method that keeps no data cannot move its bounds, nor choose its settings again.
    if not method_named(method).keeps_data:
        later = later.assign(**{n: later[n].clip(first[n].min(), first[n].max()) for n in ROLES["features"]})
    expected = verdicts(con, method, pd.concat([first, later]))
    fit(con, first, method)
    summary = rows_of(fpduck.update(con, "m", later))[0]
    assert [summary[name] for name in ("added", "bags", "classes", "missing_values")] == [12, 48, 4, 36]
    assert_same_verdicts(predict(con, NEW), expected)


@methods("update")
def test_bags_that_the_model_has(con, method):
    fit(con, TRAIN[TRAIN["hour"] < 16], method)
    again = rows_of(fpduck.update(con, "m", TRAIN[TRAIN["hour"] < 16].sample(frac=1, random_state=0)))[0]
    assert (again["skipped"], again["added"], again["model_version"]) == (36, 0, 1)
    rest = TRAIN[TRAIN["hour"] >= 16]
    refused(lambda: fpduck.update(con, "m", rest), "plant 'P000'", "existing := 'replace'")
    refused(lambda: fpduck.update(con, "m", rest.assign(segment="A"), existing="add"), "'P001'", "label")
    assert rows_of(fpduck.update(con, "m", rest, existing="add"))[0]["rows"] == len(TRAIN)
    assert rows_of(fpduck.update(con, "m", TRAIN))[0]["skipped"] == 36
    if not method_named(method).keeps_data:
        refused(lambda: fpduck.update(con, "m", rest, existing="replace"), "Fit the model again")
        return
    added = predict(con, NEW)
    other = plants(seed=5)
    assert rows_of(fpduck.update(con, "m", other, existing="replace"))[0]["replaced"] == 36
    assert_same_verdicts(predict(con, NEW), verdicts(con, method, other))
    assert_same_verdicts(added, plain(con, method))
