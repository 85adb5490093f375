import os
import signal
import subprocess
import sys
from datetime import UTC, datetime

import duckdb
import pytest

import fpduck
from fpduck.bi.publish import contents
from fpduck.cli import main
from tests.processes import running

FIT = "CALL fp_fit('m', 'rows', bag := 'plant', label := 'segment')"
OURS = {"fp.models", "fp.fingerprints", "fp.published"}


@pytest.fixture
def live(tmp_path):
    with fpduck.connect(tmp_path / "live.duckdb") as con:
        con.execute(f"""
            CREATE TABLE rows AS
            SELECT 'P' || i // 10 AS plant, ['a', 'b'][i // 10 % 2 + 1] AS segment,
                ['day', 'night'][i % 2 + 1] AS shift, i // 10 % 2 * 3 + sin(i) AS x, cos(i * 7) AS y
            FROM range(200) t(i);
            {FIT};
            CREATE VIEW now AS FROM fp_predict('m', 'rows')""")
        yield con


@pytest.fixture
def snapshot(tmp_path):
    return tmp_path / "snapshot.duckdb"


def read(path, query):
    with duckdb.connect(path, read_only=True) as stock:
        return stock.sql(query).fetchall()


def tables(path):
    listed = read(path, "SELECT table_schema || '.' || table_name, table_type FROM information_schema.tables")
    assert {kind for _, kind in listed} == {"BASE TABLE"}
    return {name.removeprefix("main.") for name, _ in listed}


def test_views_that_need_fpduck_become_tables(live, snapshot):
    live.execute("""
        CREATE SCHEMA "my reports";
        CREATE VIEW "my reports"."by ""segment" AS SELECT prediction, count(*) FROM now GROUP BY ALL;
        CREATE MACRO verdicts() AS TABLE SELECT plant FROM query_table('now');
        CREATE VIEW through_a_macro AS FROM verdicts();
        CREATE VIEW own_rule AS SELECT fp_fingerprint(list([x, y])).mean[1] AS centre FROM rows;
        CREATE VIEW over_own_rule AS FROM own_rule;
        CREATE VIEW shifts AS FROM fp_project('rows', ['shift']);
        CREATE TABLE kept AS FROM now;
        CREATE VIEW plain AS SELECT x AS now FROM rows;
        CREATE TABLE gone(x INT); CREATE VIEW broken AS FROM gone; DROP TABLE gone""")
    listing = fpduck.publish(live, snapshot).fetchall()
    views = {"now", 'my reports.by "segment', "through_a_macro", "own_rule", "over_own_rule", "shifts"}
    assert tables(snapshot) == {name for name, *_ in listing} == views | {"kept"} | OURS
    for query in ("FROM now ORDER BY plant", "DESCRIBE now"):
        assert read(snapshot, query) == live.sql(query).fetchall()
    assert read(snapshot, "FROM fp.models") == live.sql("FROM fp_models()").fetchall()
    assert sorted(read(snapshot, "SELECT * EXCLUDE (model, model_version) FROM fp.fingerprints")) == sorted(
        live.sql("FROM fp_fingerprints('m')").fetchall()
    )
    [(when,)] = read(snapshot, "FROM fp.published")
    assert abs((datetime.now(UTC).replace(tzinfo=None) - when).total_seconds()) < 300


def test_training_data_stays_out_even_through_a_view(live, snapshot):
    live.execute("""
        CREATE VIEW cells AS FROM fp."m/1/data_cells";
        CREATE VIEW cells_and_verdicts AS SELECT mean, prediction FROM cells, now;
        CREATE VIEW by_name AS SELECT mean, 1 AS model_version FROM query_table('cells');
        CREATE VIEW doubled AS FROM fp_union('rows', 'rows');
        CREATE TABLE joined AS FROM rows JOIN now USING (plant)""")
    listing = fpduck.publish(live, snapshot).fetchall()
    assert tables(snapshot) == {"now"} | OURS
    held_back = {name for name, rows, why in listing if rows is None and why.startswith("left out")}
    assert held_back == {"cells_and_verdicts", "by_name", "doubled", "joined"}
    for name in ("cells", 'fp."m/1/data_cells"'):
        with pytest.raises(fpduck.InputError, match="cannot be published"):
            fpduck.publish(live, snapshot, include=name)


def test_windows_of_raw_readings_stay_out_unless_included(live, snapshot):
    live.execute("""
        CREATE TABLE readings AS SELECT * EXCLUDE (segment), row_number() OVER () AS step FROM rows;
        CREATE VIEW latest AS FROM fp_windows('readings', 'plant', 'step', lookback := 5, as_of := 'last');
        CREATE VIEW risks AS FROM fp_predict('m', 'latest', keep := ['as_of'])""")
    fpduck.publish(live, snapshot)
    assert tables(snapshot) == {"now", "risks"} | OURS
    fpduck.publish(live, snapshot, include="latest")
    assert "latest" in tables(snapshot)


def test_include(live, snapshot):
    fpduck.publish(live, snapshot, include=["MAIN.Rows"])
    assert read(snapshot, "SELECT count(*) FROM rows") == [(200,)]
    with pytest.raises(fpduck.InputError, match="Did you mean 'rows'"):
        fpduck.publish(live, snapshot, include=["row"])


def test_a_view_that_would_fit_is_not_run(live, snapshot):
    live.execute(f"CREATE VIEW refit AS {FIT.replace('CALL', 'FROM')}")
    fpduck.publish(live, snapshot)
    assert live.sql("SELECT model_version FROM fp_models()").fetchall() == [(1,)]


@pytest.mark.parametrize("fault", ["FROM fp_predict('m', 'lost')", "SELECT error('no ' || plant) FROM now"])
@pytest.mark.parametrize("name", ["snapshot.duckdb", "folder"])
def test_a_failing_view_leaves_the_old_snapshot(live, tmp_path, fault, name):
    fpduck.publish(live, tmp_path / name)
    live.execute(f"CREATE TABLE lost AS FROM rows; CREATE VIEW z AS {fault}; DROP TABLE lost; {FIT}")

    def state():
        return {
            file: file.is_file() and file.read_bytes()
            for file in tmp_path.rglob("*")
            if "live" not in file.name
        }

    before = state()
    with pytest.raises(fpduck.Error, match=r"lost|no P"):
        fpduck.publish(live, tmp_path / name)
    assert state() == before
    assert live.sql("SHOW DATABASES").fetchall() == [("live",)]


def test_only_a_snapshot_is_ever_replaced(live, tmp_path):
    with duckdb.connect(tmp_path / "other.duckdb") as other:
        other.execute("CREATE TABLE precious AS SELECT 1")
    for name, cause in (("other.duckdb", "is not a snapshot"), ("live.duckdb", "has open")):
        with pytest.raises(fpduck.InputError, match=cause):
            fpduck.publish(live, tmp_path / name)
    assert tables(tmp_path / "other.duckdb") == {"precious"}


@pytest.mark.parametrize("name", ["x.sqlite", "x.JSON", "x.csv", "x.hyper"])
def test_a_name_that_promises_another_format_is_refused(live, tmp_path, name):
    with pytest.raises(fpduck.InputError, match="named as neither"):
        fpduck.publish(live, tmp_path / name)
    assert not (tmp_path / name).exists()


def test_a_refit_meanwhile_does_not_mix_versions(live, snapshot, monkeypatch):
    choose, refits = contents.choose, [FIT]

    def choose_then_refit(*arguments):
        chosen = choose(*arguments)
        while refits:
            live.execute(refits.pop())
        return chosen

    monkeypatch.setattr(contents, "choose", choose_then_refit)
    fpduck.publish(live, snapshot)
    assert read(
        snapshot, "SELECT model_version FROM now UNION SELECT model_version FROM fp.fingerprints"
    ) == [(2,)]


def test_a_folder_of_parquet_files(live, tmp_path):
    folder = tmp_path / "out"
    live.execute('CREATE VIEW "../up" AS FROM now')
    fpduck.publish(live, folder, include="rows")
    assert (folder / "%2E%2E%2Fup.parquet").exists()
    live.execute(f"DROP VIEW \"../up\"; COPY rows TO '{folder}/mine.parquet'")
    fpduck.publish(live, folder)
    assert {file.stem for file in folder.iterdir()} == {"now", "mine"} | OURS
    assert sorted(duckdb.sql(f"FROM '{folder}/now.parquet'").fetchall()) == sorted(
        live.sql("FROM now").fetchall()
    )


WIDE = {
    "sum(9007199254740993) OVER ()": "DECIMAL(38,0)",
    "9007199254740993::UHUGEINT": "DECIMAL(38,0)",
    f"{-(2**127) + 1}::HUGEINT": "VARCHAR",
    "md5_number(plant)": "VARCHAR",
    "[9007199254740993::HUGEINT, NULL]": "DECIMAL(38,0)[]",
    "{'HUGEINT': map {9007199254740993::HUGEINT: 1}}": "STRUCT(HUGEINT MAP(DECIMAL(38,0), INTEGER))",
    "'HUGEINT'::ENUM('HUGEINT', 'HUGEINT,')": "VARCHAR",
    "18446744073709551615::UBIGINT": "UBIGINT",
    "12345678901234567890.123456789012345678": "DECIMAL(38,18)",
    f"'{10**45 + 1}'::BIGNUM": "VARCHAR",
    "'2024-01-01 00:00:00.123456789'::TIMESTAMP_NS": "TIMESTAMP_NS",
    "INTERVAL '1 month 2 days 3.004 seconds'": "INTERVAL",
    "INTERVAL '1.000001 seconds'": "VARCHAR",
    "-INTERVAL 1 DAY": "VARCHAR",
}


def test_no_snapshot_loses_a_digit(live, snapshot, tmp_path):
    columns = ", ".join(f'{sql} AS "c {at}"' for at, sql in enumerate(WIDE))
    live.execute(f"CREATE VIEW wide AS SELECT {columns} FROM now")
    fpduck.publish(live, snapshot)
    fpduck.publish(live, tmp_path / "out")
    parquet = duckdb.sql(f"FROM '{tmp_path}/out/wide.parquet'")
    as_text = "SELECT COLUMNS(*)::VARCHAR FROM wide"
    assert (
        parquet.query("wide", as_text).fetchall() == read(snapshot, as_text) == live.sql(as_text).fetchall()
    )
    assert [str(kind).replace('"', "") for kind in parquet.types] == list(WIDE.values())


@pytest.mark.parametrize(
    "added",
    [
        "CREATE TABLE mine AS FROM now",
        "CREATE VIEW mine AS FROM now",
        "CREATE MACRO mine() AS 1",
        "ALTER TABLE now RENAME TO mine",
    ],
)
def test_what_a_user_added_to_a_snapshot_is_not_lost(live, snapshot, added):
    fpduck.publish(live, snapshot)
    with duckdb.connect(snapshot) as theirs:
        theirs.execute(added)
    before = snapshot.read_bytes()
    with pytest.raises(fpduck.InputError, match=r"would lose it: mine\. "):
        fpduck.publish(live, snapshot)
    assert snapshot.read_bytes() == before


def test_a_renamed_parquet_file_is_the_users(live, tmp_path):
    fpduck.publish(live, folder := tmp_path / "out")
    kept = (folder / "now.parquet").rename(folder / "march.parquet")
    fpduck.publish(live, folder)
    assert kept.exists()


def test_a_connection_without_file_access_cannot_publish(live, tmp_path):
    live.execute("SET enable_external_access = false")
    with pytest.raises(fpduck.Error, match="Permission"):
        fpduck.publish(live, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_database_without_models(con, snapshot):
    con.execute("BEGIN; CREATE TABLE uncommitted AS SELECT 1 AS model_version")
    fpduck.publish(con, snapshot)
    assert tables(snapshot) == OURS


def test_the_command_only_reads_the_database(live, snapshot, tmp_path, capsys):
    live.close()
    before = (tmp_path / "live.duckdb").read_bytes()
    assert main(["publish", str(tmp_path / "live.duckdb"), str(snapshot), "--include", "rows"]) == 0
    assert "rows,200,included" in capsys.readouterr().out
    assert (tmp_path / "live.duckdb").read_bytes() == before


OLD_READER = """
import duckdb, importlib.util, sys
assert duckdb.__version__.startswith("1.4.") and importlib.util.find_spec("fpduck") is None
def look(con):
    for schema, name in con.sql("SELECT schema_name, table_name FROM duckdb_tables()").fetchall():
        con.sql(f'FROM {schema}."{name}"').fetchall()
    print(*con.sql("SELECT count(*), max(model_version) FROM now").fetchall()[0], flush=True)
with duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True") as con:
    print("open", flush=True)
    input()
    look(con)
with duckdb.connect(sys.argv[1], read_only=True) as con:
    look(con)
"""


@pytest.mark.parametrize("read_only", [True, False])
def test_duckdb_1_4_reads_it_while_it_is_replaced(live, snapshot, read_only):
    python = os.environ.get("FPDUCK_OLD_DUCKDB_PYTHON")
    if not python:
        pytest.skip("needs DuckDB 1.4: set FPDUCK_OLD_DUCKDB_PYTHON to what .ci/old-duckdb FOLDER prints")
    fpduck.publish(live, snapshot)
    command = [python, "-I", "-c", OLD_READER, snapshot, str(read_only)]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "open\n"
        live.execute(FIT)
        fpduck.publish(live, snapshot)
        assert reader.communicate("\n")[0].splitlines() == ["20 1", "20 2"]
    assert reader.returncode == 0


STALLING_PUBLISH = """
__file__ = "no progress bar"
import fpduck, sys, time
def stall(plant: str) -> str:
    print("writing", flush=True)
    time.sleep(300)
con = fpduck.connect(sys.argv[1])
con.create_function("stall", stall, side_effects=True)
con.execute("CREATE VIEW z AS SELECT stall(plant) FROM now")
fpduck.publish(con, sys.argv[2])
"""


def test_a_kill_leaves_the_old_snapshot_whole(live, snapshot, tmp_path):
    fpduck.publish(live, snapshot)
    before = snapshot.read_bytes()
    live.close()
    command = [sys.executable, "-c", STALLING_PUBLISH, tmp_path / "live.duckdb", snapshot]
    with running(command, stdout=subprocess.PIPE, text=True) as publisher:
        line = publisher.stdout.readline()
    assert (line, publisher.returncode) == ("writing\n", -signal.SIGKILL)
    assert snapshot.read_bytes() == before
    with fpduck.connect(tmp_path / "live.duckdb") as con:
        con.execute("DROP VIEW z")
        fpduck.publish(con, snapshot)
    assert tables(snapshot) == {"now"} | OURS
