"""The compiled pass and the merge, against plain numpy."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fpduck
from fpduck import api
from fpduck.cells import stream
from fpduck.cells.accumulate import moments_of
from fpduck.cells.hashing import hash_rows, hash_texts
from fpduck.cells.merge import merge
from fpduck.cells.moments import STATISTICS
from fpduck.core.arrays import to_arrow


def plain(x, weight):
    x = np.repeat(x, weight.astype(int), axis=0)
    there = np.isfinite(x)
    values = np.ma.masked_array(np.where(there, x, 0), ~there)
    centred = (values - values.mean(axis=0)).filled(0)
    return {
        "n": len(x),
        "measured": there.sum(axis=0),
        "mean": values.mean(axis=0).filled(np.nan),
        "scatter": (centred.T @ centred)[np.triu_indices(x.shape[1])],
        "low": values.min(axis=0).filled(np.nan),
        "high": values.max(axis=0).filled(np.nan),
    }


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.integers(1, 19), st.sampled_from([0, 0.05, 0.7]), st.integers(12, 400))
def test_moments_and_their_merges_are_exact(seed, features, missing, rows):
    random = np.random.default_rng(seed)
    x, weight = random.normal(3, 2, (rows, features)), random.integers(1, 4, rows).astype(float)
    x[random.random(x.shape) < missing] = random.choice([np.nan, np.inf, -np.inf])
    part = random.permutation(rows) % 12
    twice = merge(merge(moments_of(part, x, weight, 12), np.arange(12) % 6, 6), np.arange(6) % 3, 3)
    for moments in (moments_of(part % 3, x, weight, 3), twice):
        for cell in range(3):
            expected = plain(x[part % 3 == cell], weight[part % 3 == cell])
            for name in STATISTICS:
                np.testing.assert_allclose(getattr(moments, name)[cell], expected[name], 1e-9, 1e-9)


def test_many_batches_on_several_threads_equal_a_group_by(con):
    con.execute("""
        SET threads = 4;
        CREATE TABLE t AS SELECT hash(range) % 3000 AS bag, 'level ' || range % 3 AS q, sin(range) AS y,
            if(range % 11 = 0, NULL, 1e6 + cos(range)) AS x FROM range(900000)""")
    moments = api.read(con, "t", bag="bag", factors=["q"], features=["x", "y"]).moments
    query = """
        SELECT count(*) n, avg(x) mean, var_pop(x) * count(x) squares
        FROM t GROUP BY bag, q ORDER BY bag::TEXT, q"""
    expected = con.sql(query).fetchnumpy()
    np.testing.assert_array_equal(moments.n, expected["n"])
    np.testing.assert_allclose(moments.mean[:, 0], expected["mean"], 1e-13)
    np.testing.assert_allclose(moments.squares[:, 0], expected["squares"], 1e-7)


def test_numacc4_keeps_eight_digits(con):
    """NIST's Statistical Reference Datasets: mean 10000000.2, standard deviation 0.1."""
    con.execute("""
        CREATE TABLE t AS SELECT range % 7 AS bag,
            if(range = 0, 10000000.2, if(range % 2 = 1, 10000000.1, 10000000.3)) AS x FROM range(1001)""")
    fpduck.fit(con, "m", "t", bag="bag", features=["x"])
    assert fpduck.fingerprints(con, "m").select("mean, sd").fetchall() == [
        (pytest.approx(10000000.2, rel=1e-15), pytest.approx(0.1, rel=1e-8))
    ]


@pytest.mark.parametrize(
    "key",
    [
        "'engine-' || chr(48 + a) || 'window-' || chr(48 + b)",
        "'engin' || lpad(a::TEXT, 3, '0') || 'windo' || lpad(b::TEXT, 3, '0')",
        "(a * 70 + b - 500)::HUGEINT",
        "repeat('x', a) || repeat(chr(0), b)",
        "(chr(65 + a) || '-' || chr(65 + b)) COLLATE NOCASE",
        "'abc' || chr(48 + a) || 'def' || chr(48 + b)",
    ],
)
def test_keys_that_duckdb_would_hash_alike_stay_apart(con, key):
    source = con.sql(
        f"SELECT {key} AS bag, 0.5 AS x FROM range(70) r(i), range(70) s(j), (SELECT i::INT a, j::INT b)"
    )
    assert api.read(con, source, bag="bag").bags == 4900


@pytest.mark.parametrize(
    "setting",
    [
        "threads = 1",
        "arrow_large_buffer_size = true",
        "arrow_output_version = '1.4'; SET produce_arrow_string_view = true",
    ],
)
def test_texts_that_are_cut_in_other_places_stay_apart(con, setting):
    con.execute(f"""
        SET {setting};
        CREATE TABLE t AS SELECT 1 AS bag, left(text, i) AS p, text[i + 1:] AS q, i / 2 AS x
        FROM range(41) r(i), (SELECT repeat('ab', 20) AS text)
        UNION ALL VALUES (1, NULL, 'one long text', 50), (1, 'one long text', NULL, NULL)""")
    moments = api.read(con, "t", bag="bag", factors=["p", "q"], features=["x"]).moments
    np.testing.assert_array_equal(np.sort(moments.mean[:, 0]), [*np.arange(41) / 2, 50, np.nan])


def test_stored_hashes_never_change():
    assert hash_texts(to_arrow(["", None, "plant 17", "a longer text"])).tolist() == [
        13443595272661289223,
        10815670676177254353,
        4239274223986697538,
        14021659199374752134,
    ]
    assert hash_rows(np.array([[0.0, np.nan], [-0.0, -np.nan], [1.5, 2]])).tolist() == [
        5377713329339572684,
        5377713329339572684,
        16057673970406801859,
    ]


@pytest.mark.parametrize("spellings", [["a", "b", "c"], ["a", "A", "c"]])
@pytest.mark.parametrize("bags", [20, 9000])
def test_rows_that_wait_and_rows_added_early_give_the_same_cells(con, monkeypatch, spellings, bags):
    """Some rows are left out, some cells have one row, and two spellings may share a cell."""
    random = np.random.default_rng(bags)
    n = 60_000
    bag, x = (bags * random.random(n) ** 4).astype(int), random.normal(1e6, 1, (n, 3))
    x[random.random(x.shape) < 0.2] = np.nan
    keys = {"bag": bag, "label": np.where(bag % 7, "x", None), "level": random.choice(spellings, n)}
    rows = pa.table({**keys, "multiplicity": random.integers(0, 3, n), **dict(zip("uvw", x.T))})
    roles = {"bag": "bag", "label": "label", "features": list("uvw")}
    held = api.read(con, rows, needs="rows", **roles)
    monkeypatch.setattr(stream, "BATCH_VALUES", 2**14)
    cells = api.read(con, rows, **roles).moments
    for cell in range(0, len(cells), len(cells) // 30):
        own = held.rows.take(np.flatnonzero(held.rows.cell == cell))
        for name, expected in plain(own.x, own.weight).items():
            np.testing.assert_allclose(getattr(cells, name)[cell], expected, 1e-9, 1e-6, err_msg=name)
