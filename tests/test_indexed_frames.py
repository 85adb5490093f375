"""A pandas index serves as columns in the calls that summarise, as it does in a fit."""

import pandas as pd

import fpduck

ROWS = pd.DataFrame(
    {
        "engine": ["a", "a", "b", "b"],
        "day": pd.to_datetime(["2021-01-01", "2021-01-03"] * 2),
        "line": range(4),
        "gear": pd.Categorical([1, 2, 1, 2]),
        "heat": [1.0, 2.0, 5.0, 9.0],
    }
).set_index(["engine", "day", "line"])


def test_features_take_their_key_and_time_from_the_index(con):
    for factors in (None, ["gear"]):
        found = fpduck.features(con, ROWS, "engine", factors, time="day")
        assert found.select("engine, heat__slope").fetchall() == [("a", 0.5), ("b", 2.0)]
        assert not {"line__mean", "gear__mean"} & {*found.columns}


def test_windows_take_only_the_levels_that_are_named(con):
    found = fpduck.windows(con, ROWS, unit="engine", time="day", lookback="1 day", as_of="last")
    assert sorted(found.columns) == ["as_of", "day", "engine", "gear", "heat"]
    assert sorted(found.select("engine, heat").fetchall()) == [("a", 2.0), ("b", 9.0)]
