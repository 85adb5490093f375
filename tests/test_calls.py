"""The calls as SQL and Python see them: sources, keys, types and statements."""

import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import fpduck
from fpduck.calls.leaks import _vote_of_the_others
from tests.plants import ROLES, assert_same_verdicts, column, fit, plants, predict, refused, rows_of

TRAIN, NEW = plants().drop(columns="hour"), plants(bags=6, seed=1, first=100).drop(columns="hour")
FIT = "CALL fp_fit('m', 'train', bag := 'plant', label := 'segment')"


@pytest.fixture
def fitted(con):
    con.from_df(TRAIN).create("train")
    con.from_df(NEW).create("new")
    con.sql(FIT)
    return con


def test_the_columns_of_a_fit_and_a_prediction(fitted):
    summary = rows_of(fitted.sql(FIT))[0]
    assert summary.pop("cv_accuracy") > 0.9
    assert list(summary.items())[:11] == [
        ("model", "m"),
        ("model_version", 2),
        ("method", "evidence"),
        ("bags", 36),
        ("rows", 864),
        ("classes", 3),
        ("factors", "machine, shift"),
        ("features", "speed, waste"),
        ("ignored", ""),
        ("missing_values", 0),
        ("majority_accuracy", pytest.approx(1 / 3)),
    ]
    rows = rows_of(fitted.sql("FROM fp_predict('m', 'new', keep := 'segment')"))
    assert " ".join(rows[0]) == (
        "plant segment prediction probability runner_up status rows known_share measured_share model_version"
    )
    assert column(rows, "prediction") == column(rows, "segment")
    refused(lambda: predict(fitted, "new", keep=["shift"]), "plant 'P100'", '"shift"', "constant")


def test_every_kind_of_source(fitted, tmp_path):
    expected = predict(fitted, "new")
    fitted.execute(f"""
        CREATE TEMP TABLE passing AS FROM new;
        CREATE SCHEMA "odd.schema"; CREATE VIEW "odd.schema".csv AS FROM new;
        CREATE SCHEMA sales; CREATE TABLE sales.csv AS FROM new;
        COPY new TO '{tmp_path}/new.parquet'; COPY new TO '{tmp_path}/new.csv'""")
    fitted.register("frame", NEW)
    arrow = pa.Table.from_pandas(NEW)
    names = ["passing", "temp.passing", "memory.main.new", '"odd.schema".csv', "sales.csv", "frame"]
    files = [tmp_path / "new.parquet", str(tmp_path / "new.csv")]
    frames = [
        NEW,
        arrow,
        arrow.to_reader(),
        pl.from_arrow(arrow),
        fitted.table("new"),
        duckdb.connect().from_df(NEW),
    ]
    for source in names + files + frames:
        assert_same_verdicts(predict(fitted, source), expected, 1e-9)
    assert rows_of(fitted.sql("WITH source AS (FROM new) FROM fp_predict('m', 'source')")) == expected
    refused(lambda: predict(fitted, "nwe"), "nwe")
    refused(lambda: predict(fitted, 7), "the source must be")
    assert fitted.sql("FROM duckdb_views() WHERE view_name LIKE 'frame_%'").fetchall() == []


@pytest.mark.parametrize(
    ("label", "kind"),
    [
        ("ascii(segment)::UTINYINT", "UTINYINT"),
        ("segment = 'A'", "BOOLEAN"),
        ("(ascii(segment) / 2)::DECIMAL(5, 2)", "DECIMAL(5,2)"),
        ("ascii(segment) / 10", "DOUBLE"),
        ("segment::ENUM('C', 'B', 'A', 'it''s')", "ENUM('C', 'B', 'A', 'it''s')"),
        ("DATE '2020-01-01' + ascii(segment)", "DATE"),
    ],
)
def test_keys_and_labels_keep_their_types(con, label, kind):
    keys = "md5(plant[:3])::UUID AS site, make_date(2020, 1, 1 + plant[4]::INT) AS day"
    con.from_df(TRAIN).select(f"* EXCLUDE (plant, segment), {keys}, {label} AS segment").create("t")
    assert fit(con, "t", bag=["site", "day"])["bags"] == 36
    verdicts = fpduck.predict(con, "m", "t", keep="segment")
    assert list(map(str, verdicts.types[:4])) == ["UUID", "DATE", kind, kind]
    assert len(verdicts.filter("prediction = segment")) == 36


def test_bags_come_in_the_order_of_their_keys_and_null_is_one(fitted):
    fitted.execute(
        "CREATE TABLE t AS SELECT nullif(range, 5) AS plant, n.* "
        "FROM range(9000), (SELECT * EXCLUDE plant FROM new LIMIT 1) n"
    )
    rows = fitted.sql("SELECT plant FROM fp_predict('m', 't')").fetchall()
    assert [plant for (plant,) in rows] == [*range(5), *range(6, 9000), None]


def test_writes_happen_once_however_they_are_fetched(fitted):
    for result in (fitted.sql(FIT), fpduck.fit(fitted, "m", "train", **ROLES)):
        assert result.fetchall() == result.fetchall() and len(result.df()) == 1
    fitted.execute(f"EXPLAIN {FIT}").fetchall()
    assert column(rows_of(fpduck.history(fitted, "m")), "model_version") == [1, 2, 3]


def test_a_twin_may_follow_an_unread_call_but_takes_no_other_rows_away(fitted):
    fitted.execute(FIT)
    assert len(predict(fitted, "new")) == len(predict(fitted, "new")) == 6
    fitted.execute("FROM range(3)")
    refused(lambda: predict(fitted, "new"), "unfinished result")
    assert len(fitted.fetchall()) == 3


def test_a_prepared_statement_follows_refits(fitted):
    fitted.execute("PREPARE s AS SELECT min(prediction), min(model_version) FROM fp_predict('m', 'new')")
    assert fitted.execute("EXECUTE s").fetchall() == [("A", 1)]
    fit(fitted, TRAIN.assign(segment=TRAIN["segment"].map(ord)), features=["speed"])
    assert fitted.execute("EXECUTE s").fetchall() == [(65, 2)]


def test_calls_compose_in_one_statement(fitted):
    query = """
        WITH verdicts AS (FROM fp_predict('m', 'new')), sure AS (FROM new SEMI JOIN verdicts USING (plant))
        SELECT count(*) FROM verdicts v JOIN fp_scores('m', 'sure') s USING (plant)
        WHERE s.rank = 1 AND s.class = v.prediction AND s.probability = v.probability"""
    assert fitted.sql(query).fetchall() == [(6,)]
    fitted.execute("PRAGMA disable_optimizer")
    assert fitted.sql(query).fetchall() == [(6,)]


def test_a_source_may_hold_another_call(fitted):
    simulated = (
        "WITH w AS (FROM fp_simulate(bags := 30)) FROM fp_cross_validate('w', bag := 'bag', label := 'label')"
    )
    assert len(fitted.sql(simulated).fetchall()) == 30
    fitted.execute("CREATE VIEW sure AS FROM new SEMI JOIN fp_predict('m', 'new') USING (plant)")
    assert len(fitted.sql("FROM fp_anomalies('m', 'sure')").fetchall()) == len(predict(fitted, "sure")) == 6


def test_a_remark_per_row_is_dropped_before_it_splits_the_cells(con):
    source = con.from_df(plants(36, 700)).select("* EXCLUDE hour, 'note ' || row_number() OVER () AS remark")
    assert fit(con, source, factors=None, features=None)["ignored"] == "remark"


def test_a_restricted_connection_neither_writes_nor_reads_files(fitted, tmp_path):
    fitted.execute(f"COPY new TO '{tmp_path}/new.csv'; COPY new TO '{tmp_path}/new.json'")
    guest = fpduck.register(fitted.cursor(), restricted=True)
    assert len(predict(guest, "new")) == 6
    refused(lambda: fpduck.drop(guest, "m"), "only read")
    for name in ("new.csv", "new.json"):
        refused(lambda name=name: predict(guest, tmp_path / name), "may not read files")


def test_registering_and_transactions():
    con = duckdb.connect()
    con.execute("BEGIN; CREATE TABLE t AS SELECT abs(-1)")
    refused(lambda: fpduck.register(con), "before BEGIN")
    con.rollback()
    assert fpduck.models(con).fetchall() == []


def test_the_default_method_needs_no_large_library():
    script = """
__file__ = "no progress bar"
import sys, fpduck
con = fpduck.connect()
con.execute("CREATE TABLE t AS FROM fp_simulate(bags := 40)")
fpduck.fit(con, "m", "t", bag="bag", label="label")
fpduck.predict(con, "m", "t")
print(sorted({"pandas", "sklearn", "sqlglot", "matplotlib"} & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_a_column_gets_no_credit_for_a_bags_own_vote():
    value, label = np.repeat([0, 1, 2, 3], [4, 3, 2, 1]), np.array([0, 0, 0, 1, 0, 0, 1, 0, 1, 0])
    assert _vote_of_the_others(value, label).mean() == pytest.approx((3 + 2 * 0.5) / 10)


def test_too_many_inferred_factors_are_refused_before_the_pass(con):
    factors = ", ".join(f"'level ' || range % 2 AS q{at}" for at in range(40))
    late = "if(range < 5000000, 0.5, error('the pass began')) AS x"
    con.execute(
        f"CREATE VIEW v AS SELECT range % 9 AS bag, range % 3 AS y, {late}, {factors} FROM range(10e6::INT)"
    )
    with pytest.raises(fpduck.LimitError, match="40 factors"):
        fpduck.fit(con, "m", "v", bag="bag", label="y")


def test_the_connections_arrow_settings_change_nothing(con):
    fit(con, plants(), factors=None, ignore=["hour"])
    expected = predict(con, plants(seed=1))
    con.execute("SET GLOBAL arrow_output_version = '1.5'")
    for setting in "produce_arrow_string_view", "arrow_output_list_view", "arrow_large_buffer_size":
        con.execute(f"SET GLOBAL {setting} = true")
        fit(con, plants(), model=setting, factors=None, ignore=["hour"])
        assert fpduck.update(con, setting, plants()).select("skipped").fetchall() == [(36,)]
        assert_same_verdicts(predict(con, plants(seed=1), setting), expected)
