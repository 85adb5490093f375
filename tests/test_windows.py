"""fp_windows against a naive version, which tries every pair of a reading and a moment."""

from datetime import date, timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest

import fpduck
from fpduck.calls import summaries
from fpduck.core.sql import literal, sql_file

# How a tick from 0 to 99 becomes a time, and then the lookback, the grid's step and the horizon.
CLOCKS = {
    "dates": ("DATE '2021-03-01' + tick", "10 DAY", "3 DAY", "7 DAY"),
    "months": ("DATE '2020-01-01' + 9 * tick", "2 MONTH", "1 MONTH", "1 MONTH"),
    "short windows": ("TIMESTAMP '1969-12-30' + to_hours(tick)", "2 HOUR", "7 HOUR", "1 DAY"),
    "nanoseconds": ("make_timestamp(tick * 1000000)::TIMESTAMP_NS", "9 SECOND", "4 SECOND", "5 SECOND"),
    "spring": ("TIMESTAMPTZ '2021-03-26 00:00+00' + to_hours(tick)", "1 DAY", "1 HOUR", "1 DAY"),
    "autumn": ("TIMESTAMPTZ '2021-10-20 00:00+00' + to_hours(5 * tick)", "3 DAY", "1 DAY", "48 HOUR"),
    "whole numbers": ("tick - 40", "10", "4", "6"),
    "unsigned": ("tick::UTINYINT", "30", "2.5", "6"),
    "fractions": ("tick / 8", "1.5", "0.25", "0.875"),
}


def fleet(con, clock, seed):
    """Units that start late and stop early, with gaps, ties, repeated events, and NULLs in keys and times."""
    random = np.random.default_rng(seed)
    readings, events = [], [("never", 9, 5)]
    for site, number in [("a", 1), ("a", 2), ("b", 1), ("b", None), (None, None)]:
        first, last = random.integers(0, 30), random.integers(40, 100)
        readings += [(site, number, tick) for tick in [*random.integers(first, last, 25), None]]
        events += [(site, number, tick) for tick in [*random.integers(0, 110, random.integers(4)), None] * 2]
    events.append(readings[0])
    for name, rows in {"readings": readings, "events": events}.items():
        con.register("ticks", pd.DataFrame(rows, columns=["site", "n", "tick"]).convert_dtypes())
        con.execute(f"""
            CREATE OR REPLACE TABLE {name} AS SELECT site, n, {clock} AS t, row_number() OVER () AS line
            FROM (SELECT * REPLACE (tick::INTEGER AS tick) FROM ticks)""")


def naive(moments, lookback, horizon, outcome):
    def of_unit(table):
        return f"FROM {table} o WHERE (o.site, o.n) IS NOT DISTINCT FROM (r.site, r.n)"

    def days(value):
        return f"epoch({value}) / 86400" if "INTERVAL" in lookback else f"({value})::DOUBLE"

    end, following = f"as_of + {horizon}", f"(SELECT min(o.t) {of_unit('events')} AND o.t > as_of)"
    event = f"coalesce({following} <= {end}, false)"
    left = f"least({days(following)} - {days('as_of')}, {days(horizon)})"
    heard = of_unit("(FROM readings UNION ALL FROM events)")
    return f"""
        SELECT r.*, as_of,
               CASE WHEN {end} <= (SELECT max(t) FROM readings)
                    AND ({event} OR EXISTS ({heard} AND o.t >= {end}))
                    THEN {event if outcome == "event" else f"round({left}, 6)"} END AS {outcome}
        FROM readings r, LATERAL ({moments.format(of_unit=of_unit("readings"))}) AS moments(as_of)
        WHERE as_of - {lookback} < t AND t <= as_of
          AND NOT EXISTS ({of_unit("events")} AND o.t <= as_of AND o.t >= r.t)"""


@pytest.mark.parametrize("seed, name", list(enumerate(CLOCKS)))
def test_windows_equal_the_naive_version(con, seed, name):
    clock, *lengths = CLOCKS[name]
    lookback, every, horizon = (f"INTERVAL {length}" if " " in length else length for length in lengths)
    fleet(con, clock, seed)
    point = f"time_bucket({every}, {clock})" if "INTERVAL" in every else f"(tick - 50) * {every}"
    middle = "(SELECT quantile_disc(t, 0.5) FROM readings)"
    ways = {
        f"every := {every}": f"""
            SELECT DISTINCT {point} AS point FROM (SELECT range::INTEGER AS tick FROM range(120))
            WHERE point <= (SELECT max(t) FROM readings)""",
        "as_of := 'last'": "SELECT max(o.t) {of_unit}",
        f"as_of := {middle}": f"SELECT {middle}",
    }
    for (way, moments), outcome in zip([*ways.items()] * 2, ["event", "time_left"] * 2):
        shown = "*" if outcome == "event" else "* REPLACE (round(time_left, 6) AS time_left)"
        con.execute("SET TimeZone = 'Europe/Rome'")  # its clock changes must not show
        con.execute(f"""
            CREATE OR REPLACE TABLE found AS
            SELECT {shown} FROM fp_windows('readings', ['site', 'n'], 't', {lookback}, {way},
                events := 'events', horizon := {horizon}, outcome := '{outcome}')""")
        con.execute("SET TimeZone = 'UTC'")
        found, expected = con.table("found"), con.sql(naive(moments, lookback, horizon, outcome))
        assert found.columns == expected.columns
        assert (
            found.order("line, as_of")
            .df()
            .equals(expected.order("line, as_of").df().astype(found.df().dtypes))
        )
        assert len(found) > 0


def test_windows_keep_their_keys_and_rows_as_data_arrives(con):
    fleet(con, "tick", 0)
    con.execute("""CREATE VIEW w AS FROM fp_windows(
        'readings', ['site', 'n'], 't', 10, every := 3, events := 'events', horizon := 5)""")
    later = set(con.table("w").fetchall())
    con.execute("DELETE FROM readings WHERE t > 50; DELETE FROM events WHERE t > 50")
    earlier, [(now,)] = set(con.table("w").fetchall()), con.sql("SELECT max(t) FROM readings").fetchall()
    assert {row[:-1] for row in earlier} == {row[:-1] for row in later if row[-2] <= now}
    assert {row[-1] for row in earlier} == {True, False, None}
    assert {row for row in earlier if row[-1] is not None} <= later


def test_plain_duckdb_stacks_the_macros_and_keeps_clashing_names():
    con = duckdb.connect()
    con.execute(sql_file("algebra.sql") + sql_file("windows.sql"))
    con.execute("""
        CREATE TABLE raw AS FROM (VALUES (1, 1, 'x', 2), (1, 2, 'y', 0), (1, 4, 'z', 1))
            AS v("the ""unit""\", "time", as_of, multiplicity);
        CREATE TABLE events AS SELECT '1' AS "the ""unit""\", 3 AS "time";
        CREATE VIEW readings AS FROM fp_join('raw', tag := {'event': 'own'});
        CREATE VIEW w AS FROM fp_windows(
            'readings', 'The "unit"', 'time', 2, every := 2, events := 'events', horizon := 1)""")
    found = con.sql("FROM fp_project('w', ['as_of', 'event', 'as_of_1', 'event_1']) ORDER BY as_of")
    assert found.fetchall() == [(2, True, "x", "own", 2), (4, None, "z", "own", 1)]


def test_the_python_twin_takes_frames_files_and_python_times(con, tmp_path):
    readings = pd.DataFrame({"unit": "007", "day": pd.date_range("2021-01-01", periods=20), "x": range(20)})
    (tmp_path / "events.csv").write_text("unit,day\n007,2021-01-12\n")
    given = {"events": tmp_path / "events.csv", "horizon": np.timedelta64(5, "D"), "outcome": "time_left"}
    for lookback, as_of in [(timedelta(days=2), date(2021, 1, 9)), ("2 days", pd.Timestamp("2021-01-09"))]:
        found = fpduck.windows(con, readings, "unit", "day", lookback, as_of=as_of, **given)
        assert found.select("x, time_left").order("x").fetchall() == [(7, 3), (8, 3)]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"every": None}, "either every"),
        ({"as_of": "last"}, "either every"),
        ({"unit": []}, "needs a unit"),
        ({"lookback": None}, "needs a lookback"),
        ({"lookback": "-3 days"}, "lookback must be above 0"),
        ({"every": "weekly"}, "every must be above 0"),
        ({"every": 5}, "one is an interval and one a number"),
        ({"every": "12 hours"}, "whole number of days"),
        ({"lookback": 30, "every": 5}, "is DATE. Give .* as intervals"),
        ({"lookback": 30, "every": None, "as_of": date(2021, 1, 1)}, "is DATE. Give .* as intervals"),
        ({"time": "line"}, "is BIGINT. Give .* as numbers"),
        ({"time": "site"}, "is VARCHAR. Cast it"),
        ({"time": "line", "lookback": 3, "every": None, "as_of": 2.5}, "as_of is 'last' or"),
        ({"every": None, "as_of": "latest"}, "as_of is 'last' or"),
        ({"time": "lines"}, "readings have no column 'lines', named in time. Did you mean 'line'"),
        ({"unit": ["n", "sight"]}, "no column 'sight', named in unit. Did you mean 'site'"),
        ({"horizon": "3 days"}, "needs events"),
        ({"outcome": "time_left"}, "needs a horizon"),
        ({"outcome": "failure"}, "not 'failure'"),
    ],
)
def test_refusals(con, arguments, message):
    fleet(con, CLOCKS["dates"][0], 0)
    usual = {"unit": "n", "time": "t", "lookback": "9 days", "every": "3 days"}
    with pytest.raises(fpduck.InputError, match=message):
        fpduck.windows(con, "readings", **usual | arguments)


def test_a_call_learns_the_horizon_of_its_own_source_only(con, monkeypatch):
    fleet(con, CLOCKS["dates"][0], 0)
    windows = """fp_windows(
        'readings', 'n', 't', '9 days', every := '3 days', events := 'events', horizon := '36 hours')"""
    con.execute(f"CREATE VIEW w AS FROM {windows}; CREATE VIEW stacked AS FROM w WHERE line > 0")
    monkeypatch.setattr(summaries, "cells", lambda request: f"SELECT {literal(request.horizon)}")
    assert con.sql("FROM fp_cells('stacked', 'n')").fetchall() == [(1.5,)]
    assert con.sql("FROM fp_cells('readings', 'n')").fetchall() == [(None,)]
    assert con.sql(f"WITH own AS (FROM {windows}) FROM fp_cells('own', 'n')").fetchall() == [(1.5,)]
    assert fpduck.cells(con, con.table("w").limit(9), "n").fetchall() == [(1.5,)]


def labelled(con, events, horizon="INTERVAL 2 DAY"):
    """The windows of two pumps, by outcome."""
    con.execute(f"""
        CREATE OR REPLACE VIEW readings AS
        SELECT 1 AS site, pump, TIMESTAMPTZ '2021-01-01 00:00+00' + to_hours(24 * range) AS t
        FROM range(9), (VALUES ('P-1'), ('P-2')) AS pumps(pump);
        CREATE OR REPLACE VIEW events(site, pump, t) AS {events}""")
    counts = con.sql(f"""
        SELECT {"NULL" if horizon == "NULL" else "event"}, count(*)
        FROM fp_windows('readings', ['site', 'pump'], 't', INTERVAL 1 DAY, every := INTERVAL 1 DAY,
            events := 'events', horizon := {horizon}) GROUP BY 1""")
    return dict(counts.fetchall())


def log(*pumps):
    return f"SELECT 1, unnest({literal(pumps)}), TIMESTAMPTZ '2021-01-05 12:00+00'"


@pytest.mark.parametrize(
    "events, message",
    [
        (log("P-1", "P-2 "), "unit '1', 'P-2 ' where the readings have '1', 'P-2'"),
        (log("P-1", "\u00a0p-1"), "where the readings have '1', 'P-1'"),
        (log("pump 1", "pump 2"), "no event is of a unit that has readings.*'pump 1'.*'P-1'"),
        ("SELECT 1, 'P-1', 1609848000", "INTEGER in the events, but TIMESTAMP WITH TIME ZONE .*to_timestamp"),
        ("SELECT 1, 'P-1', '2021-01-05'", "VARCHAR in the events"),
    ],
)
def test_events_that_would_be_lost_are_refused(con, events, message):
    with pytest.raises(duckdb.Error, match=message):
        labelled(con, events)


def test_events_of_other_units_and_an_empty_log_are_ordinary(con):
    assert labelled(con, log("P-1", "P-3")) == {True: 2, False: 12, None: 4}
    assert labelled(con, log("P-3"), horizon="NULL") == {None: 18}
    con.register("empty", pd.DataFrame([], columns=["site", "pump", "t"]))
    for events in "FROM empty", "SELECT 1, 1, 1 LIMIT 0", "SELECT '', '', '' LIMIT 0":
        assert labelled(con, events) == {False: 14, None: 4}
