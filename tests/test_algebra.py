"""The laws of the bag algebra, in a DuckDB with no Python functions, against Python's Counter."""

from collections import Counter
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fpduck
from fpduck.core.sql import literal, sql_file
from fpduck.files.writing import write

laws = settings(max_examples=25, derandomize=True, deadline=None, database=None)
NAMES = ["bag", 'it\'s "{odd}" $$', "select"]
TYPES = [pa.int64(), pa.string(), pa.float64(), pa.int64()]
rows = st.tuples(
    st.sampled_from([1, 2, None]),
    st.sampled_from(["a", "ab", "NULL", None]),
    st.sampled_from([0.5, -1.0, None]),
    st.sampled_from([0, 1, 2, 7, None]),
)
bags = st.tuples(st.lists(rows, max_size=12), st.booleans())
some_columns = st.lists(st.sampled_from(NAMES), unique=True)


@pytest.fixture(scope="module")
def stock():
    with duckdb.connect() as connection:
        connection.execute(sql_file("algebra.sql"))
        yield connection


def put(con, name, bag):
    """Makes a table of the bag, with or without multiplicities, and returns its counts."""
    values, counted = bag
    columns = [pa.array([row[at] for row in values], kind) for at, kind in enumerate(TYPES)]
    con.register(name, pa.table(dict(zip([*NAMES, *["multiplicity"] * counted], columns))))
    return counts(con, f"FROM {name}", NAMES)


def counts(con, query, columns):
    found = Counter()
    for row in con.sql(query).to_arrow_table().to_pylist():
        copies = row.get("multiplicity")
        found[tuple(row[name] for name in columns)] += 1 if copies is None else copies
    return +found


@laws
@given(bags, bags)
def test_union_adds_multiplicities_in_either_order(stock, a, b):
    both = put(stock, "a", a) + put(stock, "b", b)
    assert counts(stock, "FROM fp_union('a', 'b')", NAMES) == both
    assert counts(stock, "FROM fp_union('b', 'a')", NAMES) == both
    assert len(stock.sql("FROM fp_union('a', 'b')")) == len(both)


@laws
@given(bags, some_columns)
def test_the_union_of_a_partitions_parts_is_the_bag(stock, bag, columns):
    whole = put(stock, "a", bag)
    steps = [f"parts AS (FROM fp_partition('a', {literal(columns)}))"]
    for part in (1, 2):
        steps.append(f"part{part} AS (SELECT * EXCLUDE (part) FROM parts WHERE part = {part})")
    steps += ["rest AS (SELECT * EXCLUDE (part) FROM parts WHERE part > 2)"]
    steps += ["two AS (FROM fp_union('part1', 'part2'))"]
    assert counts(stock, f"WITH {', '.join(steps)} FROM fp_union('two', 'rest')", NAMES) == whole


@laws
@given(bags, some_columns)
def test_parts_are_numbered_in_the_order_of_their_values(stock, bag, columns):
    put(stock, "a", bag)
    values = sorted(counts(stock, "FROM a", columns), key=lambda row: [(v is None, v) for v in row])
    found = counts(stock, f"FROM fp_partition('a', {literal(columns)})", ["part", *columns])
    assert set(found) == {(part, *value) for part, value in enumerate(values, 1)}


@laws
@given(bags, some_columns)
def test_projection_keeps_the_total_multiplicity(stock, bag, columns):
    whole, query = put(stock, "a", bag), f"FROM fp_project('a', {literal(columns)})"
    projected = counts(stock, query, columns)
    assert projected.total() == whole.total()
    assert projected == counts(stock, "FROM a", columns)
    assert stock.sql(query).columns == [*columns, "multiplicity"]
    assert len(stock.sql(query)) == len(projected)


@laws
@given(bags, bags)
def test_tagging_uniting_and_partitioning_recovers_both_bags(stock, a, b):
    given_bags = [bag for bag in (put(stock, "a", a), put(stock, "b", b)) if bag]
    query = """
        WITH one AS (FROM fp_join('a', tag := {'plant': 'P1'})),
             two AS (FROM fp_join('b', tag := {'plant': 'P2'})),
             united AS (FROM fp_union('one', 'two'))
        FROM fp_partition('united', ['plant'])"""
    for part, bag in enumerate(given_bags, 1):
        assert counts(stock, f"{query} WHERE part = {part}", NAMES) == bag


@laws
@given(bags, st.sets(st.sampled_from([1, 2, 3, None])))
def test_projection_undoes_a_join(stock, bag, keys):
    whole, keys = put(stock, "a", bag), list(keys)
    labels = {
        "bag": pa.array(keys, pa.int64()),
        "label": pa.array([f"of {key}" for key in keys], pa.string()),
    }
    stock.register("labels", pa.table({**labels, "multiplicity": pa.array([5] * len(keys), pa.int64())}))
    for joined in ("fp_join('a', 'labels', 'bag')", "fp_join('a', tag := {'label': 1})"):
        query = f"WITH joined AS (FROM {joined}) FROM fp_project('joined', {literal(NAMES)})"
        assert counts(stock, query, NAMES) == whole
    for key, label in counts(stock, "FROM fp_join('a', 'labels', ['bag'])", ["bag", "label"]):
        assert label == (f"of {key}" if key in keys else None)


@laws
@given(bags)
def test_composition_counts_each_cell(stock, bag):
    whole = put(stock, "a", bag)
    query = f"FROM fp_composition('a', 'bag', {literal(NAMES[1:2])}, sub_bag := 'select')"
    found = stock.sql(query).fetchall()
    assert len(found) == len({row[:2] for row in whole})
    for key, level, size, share, sub_bags in found:
        assert size == sum(n for row, n in whole.items() if row[:2] == (key, level))
        assert share == pytest.approx(size / sum(n for row, n in whole.items() if row[0] == key))
        assert sub_bags == len({row[2] for row in whole if row[:2] == (key, level)} - {None})


@pytest.mark.parametrize("method", ["evidence", "paper"])
@settings(laws, max_examples=3)
@given(seed=st.integers(0, 1000))
def test_fitting_on_a_projection_equals_fitting_on_the_rows(method, seed):
    with fpduck.connect() as con:
        con.execute(f"""
            CREATE TABLE spelt AS SELECT bag, label, q2, round(x1) AS x1, round(x2) AS x2
            FROM fp_simulate(bags := 40, levels := [1, 2], rows := 20, volume := 4, seed := {seed});
            CREATE TABLE projected AS FROM fp_project('spelt', ['bag', 'label', 'q2', 'x1', 'x2'])""")
        assert len(con.table("projected")) < 0.7 * len(con.table("spelt"))
        results = []
        for source in ("spelt", "projected"):
            fpduck.fit(con, source, source, bag="bag", label="label", features=["x1", "x2"], method=method)
            score = "probability" if method == "evidence" else "alpha"
            found = fpduck.scores(con, source, source).order("bag, class").select(f"rank, {score}").fetchall()
            results.append([value for row in found for value in row])
        assert len(results[0]) > 200
        assert results[1] == pytest.approx(results[0], abs=1e-6)


@pytest.mark.parametrize(
    "query, columns, expected",
    [
        ("fp_partition('t', 'part')", "part_1 rows part", [("nut", 7, 1)]),
        ("fp_composition('t', 'part', 'rows')", "part rows_1 rows share", [("nut", 7, 1, 1.0)]),
        ("fp_composition('t', ['part'], [])", "part rows share", [("nut", 1, 1.0)]),
        ("fp_project('t', ['ROWS', 'multiplicity'])", "rows multiplicity", [(7, 1)]),
        ("fp_union('t', 'u')", "part rows more multiplicity", [("nut", 7, None, 1), ("nut", 8, 1, 3)]),
    ],
)
def test_names_that_clash_or_differ(stock, query, columns, expected):
    sources = """t AS (SELECT 'nut' AS part, 7 AS rows),
                 u AS (SELECT 3 AS "Multiplicity", 8 AS rows, 1 AS more, 'nut' AS part)"""
    result = stock.sql(f"WITH {sources} FROM {query} ORDER BY 2")
    assert (result.columns, result.fetchall()) == (columns.split(), expected)


def test_views_over_the_macros_chain(stock):
    stock.execute("""
        CREATE TEMP VIEW tagged AS WITH t AS (SELECT 1 AS k) FROM fp_join('t', tag := {'plant': 'P1'});
        CREATE TEMP VIEW doubled AS FROM fp_union('tagged', 'tagged');
        CREATE TEMP VIEW parted AS FROM fp_partition('doubled', 'plant');
        CREATE TEMP VIEW counted AS FROM fp_project('parted', ['k', 'part'])""")
    assert stock.sql("FROM fp_composition('counted', 'k', 'part')").fetchall() == [(1, 1, 2, 1.0)]
    assert stock.sql("WITH rows AS (FROM counted) FROM fp_project('rows', 'k')").fetchall() == [(1, 2)]


def test_a_repeated_key_is_an_error_even_if_no_label_is_selected(stock):
    with pytest.raises(duckdb.Error, match=r"the key \(1,\) is repeated"):
        stock.sql("""
            WITH t AS (SELECT 1 AS k), labels AS (SELECT 1 AS k, unnest(['a', 'b']) AS label)
            SELECT count(*) FROM fp_join('t', 'labels', 'k')""").fetchall()


@pytest.mark.parametrize("bad", ["-1", "1.5", "'nan'::DOUBLE", "'many'"])
@pytest.mark.parametrize("call", ["fp_project('t', [])", "fp_partition('t', 'k')", "fp_join('t', {'a': 1})"])
def test_a_multiplicity_must_be_a_count(stock, bad, call):
    with pytest.raises(duckdb.Error, match="whole number"):
        stock.sql(f"WITH t AS (SELECT 1 AS k, {bad} AS multiplicity) FROM {call}").fetchall()


def test_twins_take_frames_relations_and_files(con, tmp_path):
    frame = pa.table({"k": [1, 1, 2], "a b": ["x", "x", "y"]})
    con.from_arrow(frame).to_parquet(str(path := tmp_path / "it's.parquet"))
    projected = fpduck.project(con, frame, ["k", "a b"])
    assert fpduck.union(con, projected, path).order("k").fetchall() == [(1, "x", 4), (2, "y", 2)]
    assert fpduck.partition(con, projected, "k").order("k").fetchall() == [(1, "x", 2, 1), (2, "y", 1, 2)]
    assert fpduck.join(con, frame, tag={"plant": "P1"}).fetchall()[0] == (1, "x", "P1")
    lazy = con.sql("WITH t AS (SELECT 1 AS k) FROM fp_project('t', 'k')")
    assert fpduck.project(con, lazy, []).fetchall() == [(1,)]
    labels = pa.table({"k": [2], "label": ["two"]})
    assert fpduck.join(con, frame, labels, "k").order("k DESC").fetchall()[:2] == [
        (2, "y", "two"),
        (1, "x", None),
    ]
    assert fpduck.composition(con, frame, "k", [], "a b").order("k").fetchall()[0] == (1, 2, 1.0, 1)
    with pytest.raises(fpduck.Error, match="repeated"):
        fpduck.join(con, frame, frame, "k")
    with pytest.raises(fpduck.Error, match="either"):
        fpduck.join(con, frame, labels)


def test_the_macros_read_files_as_the_calls_do(con, stock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("it's.CSV").write_text("Report\n\nlot;x\n1.10;2,5\n1.1;2,5\nTotal;5\n")
    write(con.sql("SELECT '1.10' AS lot, 2.5::DOUBLE AS x"), "b.xlsx")
    con.execute("CREATE VIEW united AS FROM fp_union('it''s.CSV', 'b.xlsx')")
    assert con.sql("FROM fp_project('united', 'x')").fetchall() == [(2.5, 3)]
    assert con.sql("FROM fp_project('it''s.CSV', 'x')").fetchall() == [(2.5, 2)]
    assert fpduck.partition(con, "b.xlsx", "x").select("x, part").fetchall() == [(2.5, 1)]
    assert fpduck.join(con, "b.xlsx", tag={"n": 1}).select("x, n").fetchall() == [(2.5, 1)]
    joined = fpduck.join(con, "it's.CSV", "b.xlsx", "lot")
    assert joined.order("lot").fetchall() == [("1.1", 2.5, None), ("1.10", 2.5, 2.5)]
    assert len(fpduck.composition(con, "it's.CSV", "lot", []).fetchall()) == 2
    with pytest.raises(duckdb.Error, match="there is no file"):
        con.sql("FROM fp_project('typo.csv', 'x')")
    Path("plain.csv").write_text("x\n2.5\n")
    assert stock.sql("FROM fp_union('plain.csv', 'plain.csv')").fetchall() == [(2.5, 2)]
