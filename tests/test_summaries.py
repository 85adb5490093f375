"""fp_cells and fp_features against the algebra and plain SQL, on generated bags."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fpduck
from fpduck.features.pooled import POOLED
from fpduck.features.trends import TRENDS
from tests.test_properties import seeded

values = st.none() | st.integers(-24, 24).map(lambda eighths: eighths / 8)
levels = st.sampled_from(["a", "b", "NULL", None])
row = st.tuples(
    st.integers(0, 2), levels, st.booleans(), st.integers(0, 6), values, values, st.integers(0, 3)
)
bags = st.lists(row, min_size=1, max_size=30)
CELL = "bag, machine, night, feature"


def store(con, name, rows):
    kinds = {"bag": int, "machine": "string", "night": bool, "t": int, "y": float, "x": float}
    frame = pd.DataFrame(rows, columns=[*kinds, "multiplicity"]).astype(kinds)
    con.register("drawn", frame)
    con.execute(f"CREATE OR REPLACE TABLE {name} AS FROM drawn")


def cells_of(source):
    return f"fp_cells('{source}', 'bag', ['machine', 'night'], ['y', 'x'])"


def spelt_out(source):
    """One row for each copy and feature."""
    return f"FROM {source}, range(multiplicity), (VALUES ('x', x), ('y', y)) AS long(feature, v)"


def assert_same(con, found, expected):
    found, expected = (con.sql(f"FROM ({query}) ORDER BY ALL").fetchall() for query in (found, expected))
    assert found == [pytest.approx(line, abs=1e-7) for line in expected]


@seeded(25)
@given(bags)
def test_cells_are_the_parts_of_a_projection(con, rows):
    store(con, "a", rows)
    algebra = f"""
        WITH projected AS (FROM fp_project('a', ['bag', 'machine', 'night', 'x', 'y'])),
             parts AS (FROM fp_partition('projected', ['bag', 'machine', 'night']))
        SELECT any_value(bag), any_value(machine), any_value(night), feature,
               count(*), count(v), avg(v), stddev(v), min(v), max(v)
        {spelt_out("parts")} GROUP BY part, feature"""
    assert_same(con, f"FROM {cells_of('a')}", algebra)


@seeded(15)
@given(bags, bags)
def test_the_cells_of_a_union_are_the_merged_cells(con, a, b):
    store(con, "a", a)
    store(con, "b", b)
    merged = f"""
        SELECT {CELL}, sum(rows), sum(measured) AS n, sum(measured * mean) / n AS m,
               sqrt(greatest(0, sum(coalesce(sd ** 2, 0) * (measured - 1) + measured * mean ** 2)
                                - n * m ** 2) / CASE WHEN n > 1 THEN n - 1 END),
               min(min), max(max)
        FROM (FROM {cells_of("a")} UNION ALL FROM {cells_of("b")}) GROUP BY {CELL}"""
    assert_same(con, f"WITH united AS (FROM fp_union('a', 'b')) FROM {cells_of('united')}", merged)


OVER_ROWS = {
    "mean": "avg(v)",
    "sd": "stddev(v)",
    "min": "min(v)",
    "max": "max(v)",
    "measured_share": "count(v) / count(*)",
}
TIMES = "count(DISTINCT t) FILTER (v IS NOT NULL)"
RECENT = "sum(v * age ** 3) / sum(0 * v + age ** 3)"
LINE = {
    "slope": f"CASE WHEN {TIMES} > 1 THEN regr_slope(v, t) END",
    "trend_end": f"if({TIMES} > 1, regr_intercept(v, t) + regr_slope(v, t) * max(t + 0 * v), avg(v))",
    "recent_mean": f"if({TIMES} > 1, {RECENT}, avg(v))",
    "recent_change": f"CASE WHEN {TIMES} > 1 THEN {RECENT} - avg(v) END",
    "trend_sd": f"""CASE WHEN {TIMES} > 2 THEN sqrt(greatest(0, round(
        regr_syy(v, t) - regr_slope(v, t) * regr_sxy(v, t), 12)) / (count(v) - 2)) END""",
}
# A point is the mean of the values at one time.
OVER_POINTS = {
    "first": "arg_min(v, t)",
    "last": "arg_max(v, t)",
    "change": "sum(step)",
    "last_step": "arg_max(step, t)",
    "mean_abs_step": "avg(abs(step))",
    "largest_rise": "max((abs(step) + step) / 2)",
    "largest_fall": "max((abs(step) - step) / 2)",
    "autocorrelation": """CASE WHEN count(*) > 2 THEN if(max(abs(step)) = 0, 0,
        sum((v - centre) * (v - step - centre)) / sum((v - centre) ** 2)) END""",
    "time_since_min": "first(moment - t ORDER BY v, t DESC)",
    "time_since_max": "first(moment - t ORDER BY v DESC, t DESC)",
    "time_since_change": "min(moment - t) FILTER (step IS DISTINCT FROM 0)",
    "time_since_measured": "min(moment - t)",
}


def test_every_summary_has_a_twin_here_and_a_line_in_the_manual():
    names = {summary.name for summary in [*POOLED, *TRENDS]}
    assert names == {*OVER_ROWS, *LINE, *OVER_POINTS}
    page = (Path(__file__).parent.parent / "docs" / "summaries.md").read_text(encoding="utf-8")
    assert [name for name in names if f"| `{name}` |" not in page] == []


@seeded(20)
@given(bags)
def test_each_summary_equals_its_plain_sql_twin(con, rows):
    # Multiples of all the small counts, so that the means of tied values are exact, and tie exactly.
    store(con, "a", [(*line[:4], *(v and v * 2520 for v in line[4:6]), line[6]) for line in rows])
    con.execute("""CREATE OR REPLACE TABLE found AS
        FROM fp_features('a', 'bag', ['machine'], ['y', 'x'], 't', levels := {'machine': ['b', NULL]})""")
    long = f"""(
        SELECT *, max(t) OVER whole AS moment, t - min(t + 0 * v) OVER whole AS age
        {spelt_out("a")} WHERE feature = 'x' WINDOW whole AS (PARTITION BY bag))"""
    points = f"""(
        SELECT bag, t, moment, v, v - lag(v) OVER (PARTITION BY bag ORDER BY t) AS step,
               sum(v * copies) OVER (PARTITION BY bag) / sum(copies) OVER (PARTITION BY bag) AS centre
        FROM (SELECT bag, t, moment, avg(v) AS v, count(*) AS copies
              FROM {long} WHERE v IS NOT NULL GROUP BY ALL))"""
    for twins, source, suffix in [
        (OVER_ROWS | LINE, long, ""),
        (OVER_POINTS, points, ""),
        (OVER_ROWS, f"{long} WHERE machine IS NULL", "__machine_NULL"),
    ]:
        assert_same(
            con,
            f"SELECT bag, {', '.join(f'x__{name}{suffix}' for name in twins)} FROM found",
            f"""FROM (SELECT bag FROM found) LEFT JOIN
                (SELECT bag, {", ".join(twins.values())} FROM {source} GROUP BY bag) USING (bag)""",
        )
    shares = f"SELECT bag, count(*), avg(coalesce(machine = 'b', false)::INT) FROM {long} GROUP BY bag"
    assert_same(con, "SELECT bag, rows__count, rows__share__machine_b FROM found", shares)


ROWS = """
    SELECT * FROM (VALUES (1, 'A3', DATE '2021-01-01', 1.0), (1, 'a3 ', DATE '2021-01-03', 2.0),
                          (2, 'B1', DATE '2021-01-01', 4.0)) AS v(plant, machine, day, x)"""


def means(relation):
    return [name for name in relation.columns if name.startswith("x__mean__")]


def test_a_stored_view_gains_columns_for_a_new_level_unless_the_levels_are_listed(con):
    con.execute(f"""
        CREATE TABLE raw AS {ROWS};
        CREATE VIEW w AS FROM fp_windows('raw', 'plant', 'day', '9 days', as_of := DATE '2021-01-05');
        CREATE VIEW growing AS FROM fp_features('w', ['plant', 'as_of'], 'machine');
        CREATE VIEW fixed AS FROM fp_features('w', 'plant', 'machine', 'x', levels := {{'Machine': ['A3']}});
        INSERT INTO raw VALUES (2, 'C2', '2021-01-02', 6)""")
    assert means(con.sql("FROM growing")) == [f"x__mean__machine_{level}" for level in ("A3", "B1", "C2")]
    shown = "x__slope, x__time_since_measured, x__mean__machine_A3, x__mean__machine_C2"
    assert con.sql(f"SELECT {shown} FROM growing").fetchall() == [(0.5, 2, 1.5, None), (2, 3, None, 6)]
    assert means(con.sql("FROM fixed")) == ["x__mean__machine_A3"]
    assert con.sql("SELECT x__mean FROM fixed").fetchall() == [(1.5,), (5,)]


def test_levels_that_cannot_be_looked_up_are_offered_and_never_lost(con):
    con.execute(f"CREATE TEMP TABLE raw AS {ROWS}")
    with pytest.raises(duckdb.Error, match=r"add (levels := .*)\.") as refusal:
        con.sql("FROM fp_features('raw', 'plant', 'machine', 'x')").fetchall()
    offered = str(refusal.value).split("add ")[1].rstrip(".")
    expected = con.sql(f"FROM fp_features('raw', 'plant', 'machine', 'x', {offered})").df()
    for source in ("raw", con.table("raw").df(), con.table("raw").to_arrow_table().to_reader()):
        assert fpduck.features(con, source, "plant", "machine", "x").df().equals(expected)
    assert list(expected["x__mean__machine_B1"]) == pytest.approx([np.nan, 4], nan_ok=True)


def test_an_empty_source_gives_no_rows_and_clashing_names_are_kept(con):
    con.execute("CREATE TABLE t AS SELECT 1 AS mean, 7 AS feature, DATE '2021-01-01' AS rows, 2.5 AS x")
    found = fpduck.cells(con, "t", "mean", ["feature", "rows"], "x")
    assert found.columns[:5] == ["source_mean", "source_feature", "source_rows", "feature", "rows"]
    assert list(map(str, found.types[:3])) == ["INTEGER", "INTEGER", "DATE"]
    con.execute("DELETE FROM t")
    assert len(fpduck.cells(con, "t", "mean", "feature", "x")) == 0
    assert len(fpduck.features(con, "t", "mean", "feature", "x", "rows")) == 0
    assert con.sql("FROM fp_features('t', 'mean', 'feature', 'x', 'rows')").fetchall() == []


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("'bag', 'sub_bag', ['x1', 'x2', 'x3']", "more than 25,000 columns"),
        ("'bag', 'q1', levels := {'q3': ['a']}", "not in factors"),
        ("'bag', 'q1', levels := ['a']", "a list for each factor"),
        ("NULL", "needs bag"),
    ],
)
def test_refusals(con, arguments, message):
    con.execute("CREATE TABLE t AS FROM fp_simulate(rows := 1)")
    with pytest.raises(duckdb.Error, match=message):
        con.sql(f"FROM fp_features('t', {arguments})").fetchall()
