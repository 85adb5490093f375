import datetime
import decimal
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import fpduck
from fpduck.schema.roles import assign

pyspark = pytest.importorskip("pyspark")
if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
    pytest.skip("Spark needs Java", allow_module_level=True)

from fpduck.spark import lines  # noqa: E402
from fpduck.spark.frames import Frame  # noqa: E402
from tests.test_series import drifts, readings  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
ROLES = {"bag": ["the.site", "rows"], "label": "kind `of`", "split_by": "farm"}
KEYS = '"the.site", source_rows'


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "500",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with (
            pyspark.sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session
        ):
            session.sparkContext.setLogLevel("OFF")
            yield session


@pytest.fixture(scope="module")
def con():
    """Awkward data, in random order, and the model that DuckDB fits on it."""
    with fpduck.connect() as con:
        for name, first in (("train", 1), ("fresh", 201)):
            con.sql(f"""
                CREATE TABLE {name} AS
                WITH drawn AS (SELECT *, hash(x1) // 7 AS r FROM fp_simulate(bags := 80, first_bag := {first},
                               class_distance := 0.3))
                SELECT CASE WHEN r % 211 > 0 THEN 'site ' || bag // 2 END AS "the.site",
                       (bag % 2)::INTEGER AS rows, right(label, 1)::SMALLINT AS "kind `of`",
                       DATE '2024-01-01' + (bag // 4)::INTEGER AS farm, 'row ' || r AS remark, [1] AS nested,
                       CASE WHEN r % 17 = 0 THEN upper(q1) || ' ' WHEN r % 19 > 0 THEN q1 END AS "sh""ift",
                       CASE WHEN bag = 210 THEN 'new' ELSE q2 END AS "größe",
                       CASE WHEN r % 11 = 0 THEN 'NaN'::DOUBLE WHEN r % 13 > 0 THEN x1 + 1e6 END AS "x 1",
                       CASE WHEN bag <> 220 THEN x2::DECIMAL(12, 4) END AS k0, x3::FLOAT AS "select",
                       nullif(r % 5, 4)::INTEGER AS multiplicity
                FROM drawn ORDER BY r""")
        fpduck.fit(con, "duck", "train", **ROLES)
        yield con


@pytest.fixture(scope="module")
def frames(spark, con, tmp_path_factory):
    """Three files each, so that every bag is split over partitions."""
    made = {}
    for name in ("train", "fresh"):
        folder = tmp_path_factory.mktemp(name)
        for part in range(3):
            con.sql(f"FROM {name} WHERE rowid % 3 = {part}").write_parquet(str(folder / f"{part}.parquet"))
        spark.conf.set("spark.sql.files.minPartitionNum", "3")
        made[name] = spark.read.parquet(str(folder))
        assert made[name].rdd.getNumPartitions() == 3
    return made


@pytest.fixture(scope="module")
def fitted(con, frames):
    return fpduck.spark.fit(con, "spark", frames["train"], **ROLES).to_arrow_table()


def assert_same(con, ours, theirs, order=KEYS):
    tables = [
        table.toArrow() if hasattr(table, "toArrow") else table.to_arrow_table() for table in (ours, theirs)
    ]
    ours, theirs = (con.from_arrow(table).order(order).to_arrow_table() for table in tables)
    assert ours.schema == theirs.schema
    assert len(ours) > 0
    for name in ours.column_names:
        expected = theirs[name].to_pylist()
        if pa.types.is_floating(ours[name].type):
            expected = pytest.approx(expected, abs=1e-6)
        assert ours[name].to_pylist() == expected, name


def test_a_fit_reports_what_duckdb_does(con, fitted):
    theirs = fpduck.models(con).filter("model = 'duck'").to_arrow_table().select(fitted.column_names)
    assert fitted.to_pylist() == [pytest.approx({**theirs.to_pylist()[0], "model": "spark"})]
    assert fitted["ignored"][0].as_py() == "nested, remark"


def test_duckdb_scores_with_sparks_model(con, fitted):
    ours, theirs = (fpduck.scores(con, model, "fresh") for model in ("spark", "duck"))
    assert theirs.filter("probability BETWEEN 0.1 AND 0.9").count("*").fetchall()[0][0] > 10
    assert_same(con, ours, theirs, '"the.site", rows, class')


@pytest.mark.parametrize(
    ("call", "arguments", "order"),
    [
        ("predict", {"keep": "kind `of`"}, KEYS),
        ("scores", {}, '"the.site", rows, class'),
        ("explain", {}, '"the.site", rows, levels, reason, feature, support'),
        ("anomalies", {}, '"the.site", rows'),
    ],
)
def test_spark_scores_with_duckdbs_model(con, frames, call, arguments, order):
    con.sql('CREATE OR REPLACE VIEW named AS FROM fresh WHERE "the.site" IS NOT NULL')
    source = frames["fresh"].where("`the.site` IS NOT NULL") if arguments else frames["fresh"]
    ours = getattr(fpduck.spark, call)(con, "duck", source, **arguments)
    assert_same(
        con, ours, getattr(fpduck, call)(con, "duck", "named" if arguments else "fresh", **arguments), order
    )


def test_an_update_equals_duckdbs(con, frames):
    for model in ("first", "second"):
        fpduck.fit(con, model, "train", **ROLES)
    assert fpduck.spark.update(con, "first", frames["fresh"]).select("added").fetchall() == [(80,)]
    assert fpduck.update(con, "first", "fresh").select("skipped").fetchall() == [(80,)]
    fpduck.update(con, "second", "fresh")
    assert_same(con, fpduck.predict(con, "first", "train"), fpduck.predict(con, "second", "train"))


def test_a_method_that_needs_rows_scores_but_does_not_fit(con, frames):
    arguments = {**ROLES, "method": "fpm", "options": {"bins": 4, "tolerance": 0.1}}
    with pytest.raises(fpduck.InputError, match="fits on rows"):
        fpduck.spark.fit(con, "fuzzy", frames["train"], **arguments)
    fpduck.fit(con, "fuzzy", "train", **arguments)
    assert_same(
        con, fpduck.spark.predict(con, "fuzzy", frames["fresh"]), fpduck.predict(con, "fuzzy", "fresh")
    )


def test_only_cells_are_shuffled_and_collected(con, frames, monkeypatch):
    frame = Frame(con, frames["train"])
    scan = assign({**ROLES, "factors": ["größe"]}, frame.columns)
    cells = con.sql('SELECT DISTINCT "the.site", rows, "kind `of`", farm, größe FROM train').shape[0]
    assert cells < frame.cells_by_bag(frame.reader(scan), []).count() <= 3 * cells
    received = []
    read = lines.Received.reading
    monkeypatch.setattr(
        lines.Received, "reading", lambda self: received.append(len(self.lines)) or read(self)
    )
    frame.reading(scan)
    assert received[0] <= cells


def test_time_and_target_are_read_as_duckdb_reads_them(con, spark):
    rows = readings((3, 9, 40, 700, 1500, 5)).sample(frac=1, random_state=0)
    rows = rows.assign(
        rate=rows["unit"].replace(5, np.inf) / 3, b=np.where(rows.index % 9, rows["a"] / 7, -200)
    )
    source = pa.Table.from_pandas(rows.assign(built=rows["at"].min()), preserve_index=False)
    frame = Frame(con, spark.createDataFrame(source).repartition(3))
    arguments = {"bag": "unit", "target": "rate", "time": None}
    ours = frame.reading(replace(assign(arguments, frame.columns), trains=True))
    theirs = fpduck.api.reading(con, source, **arguments)
    assert ours.roles == theirs.roles and ours.roles.time == "at"
    assert ours.notes[0] == theirs.notes[0] and 'nullif("b", -200)' in ours.notes[1]
    assert ours.data.target.tolist() == theirs.data.target.tolist()
    for name, values in vars(theirs.data.series).items():
        np.testing.assert_array_equal(getattr(ours.data.series, name), values, name)


def test_a_model_with_time_and_a_target_gives_duckdbs_intervals(con, spark):
    rows = pa.Table.from_pandas(drifts())
    frame = spark.createDataFrame(rows).repartition(2)
    fpduck.spark.fit(con, "rates", frame, bag="unit", target="rate")
    fpduck.fit(con, "rates here", rows, bag="unit", target="rate")
    ours = fpduck.spark.predict(con, "rates", frame, coverage=0.5).toArrow().sort_by("unit")
    theirs = fpduck.predict(con, "rates here", rows, coverage=0.5).to_arrow_table()
    for name in ("prediction", "low", "high"):
        assert ours[name].to_pylist() == pytest.approx(theirs[name].to_pylist(), abs=1e-6)


def test_small_chunks_split_no_bag(con, frames, monkeypatch):
    """The executors' own functions, called here, where their chunks can be made small."""
    monkeypatch.setattr(lines, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr("fpduck.spark.partitions.STEP_BYTES", 1)
    frame = Frame(con, frames["train"])
    arguments = {**ROLES, "factors": ['sh"ift', "größe"]}
    reader = frame.reader(assign(arguments, frame.columns))
    rows = con.table("train").to_arrow_table().select(reader.names).to_batches(200)
    made = list(reader.cells(rows, {}))
    by_bag = pa.Table.from_batches(made).sort_by([("k0", "ascending"), ("k1", "ascending")]).to_batches(7)
    chunks = [
        lines.Received(reader.scan, chunk).reading().data for chunk in lines.whole_bags(by_bag, reader.scan)
    ]
    assert len(made) > 3 < len(chunks)
    assert sum(chunk.bags for chunk in chunks) == 80
    ours = lines.Received(reader.scan, pa.Table.from_batches(reader.merged(by_bag))).reading().data.moments
    theirs = fpduck.api.read(con, "train", **arguments).moments
    np.testing.assert_allclose(ours.scatter, theirs.scatter, atol=1e-6)
    np.testing.assert_allclose(ours.gaps.sums, theirs.gaps.sums, atol=1e-6)


@pytest.mark.parametrize("label_type", ["UBIGINT", "ENUM('1', '2')", "TIMESTAMPTZ"])
def test_keys_and_labels_keep_their_types(spark, con, label_type):
    moment = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    rows = [(moment + datetime.timedelta(at), decimal.Decimal("7.50"), at % 2 + at / 99) for at in range(12)]
    source = pa.table(dict(zip(["at", "size", "x"], zip(*rows))))
    label = "to_timestamp(x::INT)" if label_type == "TIMESTAMPTZ" else f"(1 + x::INT)::VARCHAR::{label_type}"
    fpduck.fit(con, "typed", con.from_arrow(source).select(f"*, {label} AS y"), bag=["at", "size"], label="y")
    ours = fpduck.spark.predict(con, "typed", spark.createDataFrame(source)).toArrow().sort_by("at")
    assert ours.to_pylist() == [
        {**row, "probability": pytest.approx(row["probability"])}
        for row in fpduck.predict(con, "typed", source).to_arrow_table().to_pylist()
    ]


def test_an_empty_frame(con, frames):
    empty = frames["fresh"].limit(0)
    result = fpduck.spark.predict(con, "duck", empty)
    assert (result.count(), result.columns) == (0, fpduck.predict(con, "duck", "fresh").columns)
    with pytest.raises(fpduck.InputError, match="no rows to fit on"):
        fpduck.spark.fit(con, "none", empty, **ROLES)


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"multiplicity": "-1"}, {}, "whole number from 0 up"),
        ({"y": "int(rand(0) * 2)"}, {"label": "y", "ignore": "kind `of`"}, "has two labels"),
        ({"k0": "'high'"}, {"features": "k0"}, "text that is no number"),
        ({"code": "int(rand(0) * 3)"}, {}, r"likeliest reading, add: factors=\['sh\"ift', 'größe', 'code'\]"),
        ({}, {"label": "kind"}, "Did you mean"),
    ],
)
def test_a_fit_is_refused_in_one_line(con, frames, changes, arguments, message):
    source = frames["train"].coalesce(1)
    for name, expression in changes.items():
        source = source.withColumn(name, pyspark.sql.functions.expr(expression))
    with pytest.raises(fpduck.InputError, match=message) as refusal:
        fpduck.spark.fit(con, "refused", source, **{**ROLES, **arguments})
    assert "\n" not in str(refusal.value)
    assert ("refused",) not in fpduck.models(con).select("model").fetchall()


def test_scoring_is_refused_at_once_where_the_driver_can_tell(con, frames):
    fpduck.fit(con, "published", "train", **ROLES, method="paper")
    for model, source, message in [
        ("dukc", frames["fresh"], "Did you mean 'duck'"),
        ("duck", frames["fresh"].drop("k0"), 'no column "k0"'),
        ("duck", "fresh", "must be a Spark DataFrame"),
        ("duck", frames["fresh"].limit(1).toPandas(), "not a pandas DataFrame"),
        ("published", frames["fresh"], "depend on the other bags"),
    ]:
        with pytest.raises(fpduck.Error, match=message):
            fpduck.spark.predict(con, model, source)
    result = fpduck.spark.predict(con, "duck", frames["fresh"], keep="größe")
    with pytest.raises(pyspark.errors.PythonException, match=r"fpduck: .* must be constant within a bag"):
        result.collect()


def test_the_manuals_example(spark, con, capsys):
    page = (Path(__file__).parents[1] / "docs" / "spark.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], {"con": con, "fpduck": fpduck})
    assert "runner_up" in capsys.readouterr().out
