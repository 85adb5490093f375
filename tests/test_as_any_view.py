"""A prediction view behaves as any view: in every query, in backups, under settings, and when interrupted."""

import os
import signal
import threading
import time
from contextlib import suppress

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fpduck
from fpduck import engine
from fpduck.core import interrupts
from fpduck.core.threads import parallel_map
from fpduck.methods import method_named
from tests.plants import fit, plants, refused

TRAIN, NEW = plants(), plants(bags=12, seed=1, first=100)
FIT = "CALL fp_fit('m', 'train', bag := 'plant', label := 'segment', method := 'fpm', ignore := 'hour')"
VIEWS = {
    "predicted": "SELECT plant, prediction AS word, probability AS number FROM fp_predict('m', 'new')",
    "explained": "SELECT plant, reason AS word, support AS number FROM fp_explain('m', 'new')",
    "timed": """SELECT plant, 'A' AS word, speed__slope AS number
        FROM fp_features('new', 'plant', time := 'hour')""",
    "windowed": """WITH w AS (FROM fp_windows('new', 'plant', 'hour', 9, as_of := 'last'))
        SELECT plant, prediction AS word, probability AS number FROM fp_predict('m', 'w')""",
    "listed": "SELECT 'P101' AS plant, class AS word, mean AS number FROM fp_fingerprints('m')",
}
# Each makes a relation of (plant, word, number) from one or two others, so they nest to any depth.
SHAPES = [
    "FROM {a} WHERE plant >= 'P104'",
    "FROM {a} WHERE plant = 'P101' AND word <> 'B'",
    "FROM {a} ORDER BY ALL LIMIT 7 OFFSET 1",
    "FROM {a} UNION ALL FROM {b}",
    "FROM {a} EXCEPT FROM {b} WHERE word = 'A'",
    "SELECT plant, min(word) AS word, count(*) AS number FROM {a} GROUP BY plant",
    "SELECT plant, word, rank() OVER (PARTITION BY word ORDER BY plant) AS number FROM {a}",
    "SELECT plant, y.word, x.number FROM {a} x FULL JOIN (FROM {b} WHERE word = 'A') y USING (plant)",
    "WITH c AS (FROM {a}) FROM c WHERE number >= (SELECT median(number) FROM c)",
    "WITH c AS NOT MATERIALIZED (FROM {a}) FROM c SEMI JOIN c AS d USING (plant)",
    "FROM {a} WHERE plant IN (SELECT plant FROM {b} WHERE word < 'C')",
    "FROM {a} x WHERE EXISTS (FROM {b} y WHERE y.plant = x.plant AND y.word <> 'A')",
    "FROM {a} x WHERE NOT EXISTS (FROM {b} y WHERE y.plant > x.plant AND y.word = x.word)",
    "FROM {a} x WHERE number >= ALL (SELECT number FROM {b} y WHERE y.plant = x.plant)",
    "SELECT p.*, (SELECT max(word) FROM {a} y WHERE y.plant = p.plant) AS word, 0 AS number FROM plants p",
    "SELECT y.* FROM plants p, LATERAL (FROM {a} y WHERE y.plant <= p.plant ORDER BY ALL DESC LIMIT 2) y",
    """WITH RECURSIVE r(plant, word, number) AS (
        SELECT 'P100', '', 0 UNION
        SELECT y.plant, y.word, r.number + 1
        FROM r JOIN {a} y ON y.plant > r.plant WHERE r.number < 3) FROM r""",
]
QUERIES = st.recursive(
    st.sampled_from([f"<{name}>" for name in VIEWS]),
    lambda inner: st.builds(
        lambda shape, a, b: f"({shape.format(a=a, b=b)})", st.sampled_from(SHAPES), inner, inner
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def viewing():
    with fpduck.connect() as con:
        con.from_df(NEW).create("new")
        fit(con, TRAIN)
        con.execute("CREATE TABLE plants AS SELECT DISTINCT plant FROM new")
        for name, query in VIEWS.items():
            con.execute(
                f"CREATE VIEW {name}_view AS SELECT * REPLACE (round(number, 6) AS number) FROM ({query})"
            )
            con.execute(f"CREATE TABLE {name}_table AS FROM {name}_view")
        yield con


def assert_as_over_tables(con, query):
    def rows(kind):
        spelt = query
        for name in VIEWS:
            spelt = spelt.replace(f"<{name}>", f"{name}_{kind}")
        return con.execute(f"FROM {spelt} ORDER BY ALL").fetchall()

    assert rows("view") == rows("table")


@pytest.mark.parametrize("shape", SHAPES, ids=range(len(SHAPES)))
def test_each_shape_gives_what_it_gives_over_a_table(viewing, shape):
    for name in VIEWS:
        assert_as_over_tables(viewing, f"({shape.format(a=f'<{name}>', b='<predicted>')})")


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(QUERIES)
def test_nested_shapes_give_what_they_give_over_tables(viewing, query):
    assert_as_over_tables(viewing, query)


def test_an_update_may_set_from_a_view(viewing):
    viewing.execute("CREATE TEMP TABLE marks AS SELECT plant, '' AS word FROM plants")
    viewing.execute("UPDATE marks SET word = (SELECT word FROM predicted_view v WHERE v.plant = marks.plant)")
    expected = viewing.sql("SELECT plant, word FROM predicted_table").fetchall()
    assert viewing.sql("FROM marks ORDER BY plant").fetchall() == expected


@pytest.mark.parametrize("source", ["FROM new WHERE new.plant = p.plant", "FROM new WHERE random() < 2"])
def test_a_source_that_is_read_anew_for_each_outer_row_is_refused(viewing, source):
    inner = f"WITH s AS ({source}) FROM fp_predict('m', 's') v WHERE v.plant = p.plant"
    with pytest.raises(duckdb.Error, match="MATERIALIZED"):
        viewing.execute(f"FROM plants p, LATERAL ({inner})").fetchall()


def test_rows_of_constants_all_count(viewing):
    constants = (
        "SELECT 'P' AS plant, 'press' AS machine, 'day' AS shift, 100 AS speed, 20 AS waste FROM range(5000)"
    )
    assert viewing.sql(f"WITH s AS ({constants}) SELECT rows FROM fp_predict('m', 's')").fetchall() == [
        (5000,)
    ]


def test_only_the_bags_asked_for_are_explained(viewing, monkeypatch):
    scorer, asked = type(fpduck.engine.invoke.request_on(viewing, "plot", {"model": "m"}).model().scorer), []
    explain = scorer.explain
    monkeypatch.setattr(
        scorer, "explain", lambda self, data, *rest: asked.append(data.bags) or explain(self, data, *rest)
    )
    assert_as_over_tables(viewing, "(FROM <explained> WHERE plant IN ('P103', 'P107'))")
    assert asked == [2]


@pytest.mark.parametrize(
    "setting",
    [
        "default_order = 'DESC'",
        "default_null_order = 'NULLS_FIRST'",
        "default_collation = 'nocase.noaccent'",
        "integer_division = true",
        "preserve_insertion_order = false",
        "preserve_identifier_case = 'lowercase'",
        "ieee_floating_point_ops = false",
        "enable_optimizer = false",
        "threads = 1",
        "TimeZone = 'Asia/Tokyo'",
    ],
)
def test_settings_change_no_result(con, setting):
    def results():
        con.execute("CREATE OR REPLACE TABLE t AS SELECT * EXCLUDE sub_bag FROM fp_simulate(bags := 24)")
        con.execute("UPDATE t SET x1 = x1 + bag")
        con.execute(
            "CREATE OR REPLACE VIEW s AS SELECT * REPLACE (['a', 'A', 'á', 'b'][bag % 5] AS bag) FROM t"
        )
        fpduck.fit(con, "M", "t", bag="bag", label="label", method="fpm")
        calls = "predict", "scores", "explain"
        return [
            con.sql(f"SELECT COLUMNS(lambda c: c != 'model_version') FROM fp_{call}('M', 's')").fetchall()
            for call in calls
        ]

    expected = results()
    con.execute(f"SET GLOBAL {setting}")
    for rows, before in zip(results(), expected):
        assert rows == [pytest.approx(row) for row in before]


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_backup_comes_back_with_its_views(con, tmp_path, form):
    con.from_df(NEW).create("new")
    fit(con, TRAIN)
    fit(con, TRAIN, features=["speed"])
    views = [
        "SELECT plant, positive_probability FROM fp_predict('m', 'new', positive := 'B', version := 1)",
        "FROM v0 JOIN fp_anomalies('m', 'new') USING (plant) ORDER BY plant",
        "SELECT term, weight FROM fp_details('m', 'weights')",
        "SELECT model_version, is_current FROM fp_history('m') UNION ALL SELECT bags, true FROM fp_models()",
    ]
    for at, query in enumerate(views):
        con.execute(f"CREATE VIEW v{at} AS {query}")
    con.execute(f"EXPORT DATABASE '{tmp_path}/backup' (FORMAT {form})")
    with fpduck.connect(tmp_path / "restored.duckdb") as restored:
        restored.execute(f"IMPORT DATABASE '{tmp_path}/backup'")
        for at in range(len(views)):
            assert restored.table(f"v{at}").types == con.table(f"v{at}").types
            assert restored.table(f"v{at}").fetchall() == con.table(f"v{at}").fetchall()
    con.execute("DROP SCHEMA fp CASCADE")  # the outline is left, and serves no verdict
    refused(lambda: fpduck.predict(con, "m", "new"), "no model 'm'")


def test_a_stream_that_can_be_read_once_loses_no_row(con):
    reader = pa.Table.from_pandas(TRAIN.drop(columns="hour")).to_reader(100)
    stream = type(
        "Stream", (), {"__arrow_c_stream__": lambda self, schema=None: reader.__arrow_c_stream__(schema)}
    )
    assert fit(con, stream(), "fpm", factors=None)["rows"] == len(TRAIN)


@pytest.fixture
def slowed(con, monkeypatch):
    """A model, and a way to make its next fit run something first."""
    con.from_df(TRAIN).create("train")
    con.sql(FIT)
    method = type(method_named("fpm"))
    plain = method.fit
    return lambda first: monkeypatch.setattr(method, "fit", lambda *given: (first(), plain(*given))[1])


def assert_stops_and_stores_nothing(con, run):
    start = time.monotonic()
    with pytest.raises((duckdb.Error, fpduck.Error, KeyboardInterrupt, RuntimeError)):
        run()
    assert time.monotonic() - start < 10
    for worker in [thread for thread in threading.enumerate() if thread.name == "fpduck job"]:
        worker.join(10)
        assert not worker.is_alive()
    assert fpduck.history(con, "m").select("model_version").fetchall() == [(1,)]


@pytest.mark.parametrize("steps", [0, 6000], ids=["just before the commit", "early in a long fit"])
@pytest.mark.parametrize("way", ["interrupt", "Ctrl-C"])
@pytest.mark.parametrize("twin", [False, True])
def test_an_interrupted_fit_stops_and_stores_nothing(con, slowed, way, steps, twin):
    def work():
        con.interrupt() if way == "interrupt" else os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0 if way == "interrupt" else 0.3)  # until the main thread has taken the signal
        parallel_map(time.sleep, [0.01] * steps)

    slowed(work)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert_stops_and_stores_nothing(
            con, (lambda: fit(con, "train", "fpm")) if twin else lambda: con.sql(FIT)
        )
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("becomes", [None, RuntimeError("Query interrupted"), duckdb.Error("Traceback")])
@pytest.mark.parametrize("where", ["invoke.readable", "functions.received", "functions._planned"])
def test_ctrl_c_is_heard_though_duckdb_drops_or_rewords_it(con, monkeypatch, where, becomes):
    fit(con, TRAIN, "fpm")
    module, name = where.split(".")
    step = getattr(getattr(engine, module), name)

    def interrupted(*arguments):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        if becomes:
            raise becomes
        return step(*arguments)

    monkeypatch.setattr(f"fpduck.engine.{where}", interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(con, TRAIN, "fpm")
        with pytest.raises(KeyboardInterrupt):
            fpduck.predict(con, "m", NEW)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    monkeypatch.undo()
    assert fpduck.history(con, "m").select("model_version").fetchall() == [(1,)]


def test_work_that_was_given_up_in_error_is_done_after_all(monkeypatch):
    monkeypatch.setattr(interrupts, "SILENCE_SECONDS", 0.01)
    commits = []
    job = interrupts.Job(lambda: interrupts.before_commit() or commits.append(1) or "stored")
    time.sleep(0.2)
    assert commits == []
    while not job.poll():
        pass
    assert (job.result(), job.result(), commits) == ("stored", "stored", [1])


def test_a_result_that_is_being_read_survives_a_call_that_has_to_wait(con):
    con.execute("CREATE TABLE t AS SELECT * EXCLUDE sub_bag FROM fp_simulate(bags := 9000, rows := 2)")
    fpduck.fit(con, "m", con.sql("FROM t WHERE bag < 40"), bag="bag", label="label", method="fpm")
    con.execute("SET threads = 1; SET streaming_buffer_size = '10kB'")
    reader = con.sql("FROM fp_scores('m', 't')").to_arrow_reader(100)
    first = reader.read_next_batch()
    refused(lambda: fpduck.models(con), "open result")
    assert len(first) + sum(map(len, reader)) == 9000 * 4
