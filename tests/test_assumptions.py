"""Each point of fpduck/core/assumptions.py, on a DuckDB that knows nothing of fpduck."""

import json
import os
import signal
import subprocess
import sys

import duckdb
import pytest

from fpduck.core import assumptions
from fpduck.core.assumptions import row_by_row, unfolded


@pytest.fixture
def seen():
    return []


@pytest.fixture
def db(seen):
    """`say(x, answer)` notes x while binding. `see(x)` and `see_volatile(x)` note and return x."""

    def see(values):
        seen.extend(values.to_pylist())
        return values

    with duckdb.connect() as con:
        con.create_function("say", lambda x, answer: seen.append(x) or answer, ["VARCHAR"] * 2, "VARCHAR")
        con.create_function("see", see, ["BIGINT"], "BIGINT", type="arrow")
        con.create_function("see_volatile", see, ["BIGINT"], "BIGINT", type="arrow", side_effects=True)
        con.execute("CREATE TABLE t AS SELECT range AS k FROM range(5)")
        yield con


def test_1_functions_are_called_while_binding_from_left_to_right(db, seen):
    db.sql("""FROM (SELECT struct_extract({'k': 1}, say(typeof(r), 'k')) FROM t AS r LIMIT 0)
        RIGHT JOIN query(say('then', 'SELECT 1')) ON true""")
    assert list(dict.fromkeys(seen)) == ["STRUCT(k BIGINT)", "then"]


def test_2_a_prepared_statement_that_reads_a_variable_is_bound_anew(db, seen):
    db.execute("PREPARE s AS FROM query(say(coalesce(getvariable('unset'), 'bound'), 'SELECT 1'))")
    seen.clear()
    db.execute("EXECUTE s").fetchall()
    assert "bound" in seen


def test_3_a_statement_that_is_only_bound_has_its_own_query_id(db, seen):
    relation = db.sql("FROM query(say(current_query_id()::VARCHAR, 'SELECT 1'))")
    assert set(seen) == {assumptions.ONLY_BINDING}
    relation.fetchall()
    assert seen[-1] != assumptions.ONLY_BINDING


def test_4_a_view_finds_the_macro_of_its_own_database(db):
    db.execute("""
        CREATE MACRO home() AS 'here'; ATTACH ':memory:' AS other; USE other;
        CREATE MACRO home() AS 'there'; CREATE VIEW v AS SELECT home(); USE memory""")
    assert db.sql("FROM other.v").fetchall() == [("there",)]


def test_5_an_import_binds_views_after_macros_and_before_rows(db, seen, tmp_path):
    db.execute(f"""
        CREATE MACRO z() AS 'macro';
        CREATE VIEW a AS FROM query(say(z(), 'FROM t'));
        EXPORT DATABASE '{tmp_path}'; DROP VIEW a; DROP MACRO z; DROP TABLE t""")
    seen.clear()
    db.execute(f"IMPORT DATABASE '{tmp_path}'")
    schema = (tmp_path / "schema.sql").read_text()
    assert "macro" in seen and "CREATE VIEW" in schema and "COPY" not in schema


@pytest.mark.parametrize(
    ("value", "times"),
    [("see_volatile(k)", 5), ("coalesce(see(k), error('no'))", 1), ("max(coalesce(see(k), error('no')))", 5)],
)
def test_6_what_is_volatile_runs_for_each_outer_row(db, seen, value, times):
    inner = f"WITH a AS MATERIALIZED (SELECT {value} AS v FROM t) FROM a WHERE v < o.k"
    db.execute(f"FROM t AS o WHERE EXISTS ({inner})").fetchall()
    assert len(seen) == 5 * times


def test_6_no_filter_is_moved_below_error(db, seen):
    db.execute("FROM (SELECT coalesce(see(k), error('no')) AS v FROM t) WHERE v > 0").fetchall()
    assert seen == [0, 1, 2, 3, 4]


def test_6_a_function_of_an_unfolded_number_is_not_called_ahead(db, seen):
    db.execute(f"EXPLAIN SELECT see(n) FROM {unfolded(7)} AS one(n)").fetchall()
    assert seen == []


def test_6_a_function_gets_each_row_of_constants(db, seen):
    db.execute(f"""
        WITH run AS MATERIALIZED (SELECT coalesce(see(n), error('no')) AS id FROM {unfolded(7)} AS one(n))
        SELECT see({row_by_row("id")}) FROM range(3000), run""").fetchall()
    assert len(seen) == 1 + 3000


def test_7_an_interrupt_stops_a_recursion_at_its_next_step(db, seen):
    db.create_function("step", lambda k: seen.append(k) or (k == 3 and db.interrupt()) or k + 1, [int], int)
    with pytest.raises(duckdb.InterruptException):
        db.execute(
            "WITH RECURSIVE r(k) AS (SELECT 0::BIGINT UNION ALL SELECT step(k) FROM r WHERE k < 9) FROM r"
        ).fetchall()
    assert seen == [0, 1, 2, 3]


def test_8_an_unnest_keeps_the_order_and_follows_a_filter(db, seen):
    db.execute("SET preserve_insertion_order = false")
    lines = "SELECT k, unnest([see(k), -1]) AS line FROM (FROM range(300000) r(k) ORDER BY k DESC)"
    assert db.execute(f"SELECT line FROM ({lines}) WHERE k = 2").fetchall() == [(2,), (-1,)] and seen == [2]
    assert db.sql(lines).fetchnumpy()["line"][::2].tolist() == list(range(299999, -1, -1))


@pytest.mark.parametrize(
    "values",
    [
        "(range << 40) + range % 7",
        "(range / 7)::DOUBLE",
        "DATE '1000-01-01' + range::INT",
        "make_timestamptz(range << 30)",
        f"encode(lpad(range::VARCHAR, {assumptions.HASHED_BYTES}, '0'))",
        f"encode(rpad(range::VARCHAR, {assumptions.HASHED_BYTES}, ' '))",
    ],
)
def test_9_short_values_have_distinct_hashes(db, values):
    """No sample can prove it, but a hash that lost half of the bits would give about 100 collisions here."""
    assert db.sql(f"SELECT count(DISTINCT hash({values})) FROM range(1000000)").fetchall() == [(1000000,)]


def test_10_the_wording_of_errors(db):
    def raising(error):
        raise {"fault": ValueError, "stop": KeyboardInterrupt}[error]

    db.create_function("raising", raising, [str], int)
    for query, words in [
        ("SELECT raising('fault')", assumptions.PYTHON_FAULT),
        ("SELECT raising('stop')", assumptions.CTRL_C_IN_A_FUNCTION),
        ("SELECT __fp_sql(1)", assumptions.MISSING_MACRO),
        ("FROM fp_union(1)", assumptions.MISSING_MACRO),
    ]:
        with pytest.raises(duckdb.Error, match=words):
            db.execute(query).fetchall()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell to send the signal")
def test_10_the_wording_of_ctrl_c(db):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    sender = subprocess.Popen(["sh", "-c", f"sleep 0.5; kill -INT {os.getpid()}"])
    try:
        with pytest.raises(RuntimeError, match=f"^{assumptions.CTRL_C}$"):
            db.execute("SELECT sum(hash(range)) FROM range(10000000000)").fetchall()
    finally:
        sender.wait()
        signal.signal(signal.SIGINT, previous)


def test_10_the_wording_of_a_lock(tmp_path):
    with duckdb.connect(path := tmp_path / "a.duckdb"):
        script = f"import duckdb; duckdb.connect({str(path)!r})"
        other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert assumptions.FILE_IS_LOCKED in other.stderr


def test_11_the_keys_of_a_parse_tree(db):
    query = "WITH c AS (FROM s.t) SELECT 1::TEXT FROM f('x', a := 1)"
    [(text,)] = db.execute("SELECT json_serialize_sql(?, skip_null := true)", [query]).fetchall()
    node = json.loads(text)["statements"][0]["node"]
    [cte], call = node["cte_map"]["map"], node["from_table"]["function"]
    table = cte["value"]["query_node"]["from_table"]
    assert (node["type"], node["from_table"]["type"], cte["key"]) == ("SELECT_NODE", "TABLE_FUNCTION", "c")
    assert (table["type"], table["qualified_name"]["path"]) == ("BASE_TABLE", ["s", "t"])
    assert "query_location" in table and "class" not in table
    assert call["function_name"] == "f" and [argument["name"] for argument in call["arguments"]] == ["", "a"]
    assert call["arguments"][0]["expression"]["literal"] == {"kind": "STRING", "text": "x"}
    assert node["select_list"][0]["type_expr"]["class"] == "TYPE"
