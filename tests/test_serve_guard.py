"""Each forbidden action is refused, both in the writer's process and for a served file."""

import psycopg
import pytest

import fpduck
from tests.serving import PLANTS, client, rows, started

READ_ONLY, FORBIDDEN, NO_TABLE = "25006", "42501", "42P01"
OWNERS = """
    CREATE SEQUENCE tickets;
    CREATE MACRO twice(x) AS x * 2;
    CREATE MACRO plants_of(wanted) AS TABLE FROM segment_now WHERE prediction = wanted;
    CREATE MACRO loaded(path) AS TABLE FROM read_csv(path);
    CREATE MACRO contents(path) AS (SELECT content FROM read_text(path));
    CREATE MACRO indirect(path) AS contents(path);
    CREATE MACRO reverse(path) AS contents(path);
    CREATE MACRO doubled(readings) AS TABLE FROM fp_union(readings, readings);
    CREATE VIEW next_ticket AS SELECT nextval('tickets');
    CREATE TABLE sales."{file}" (a INT)"""

WRITES = [
    "INSERT INTO readings SELECT * FROM readings",
    "UPDATE readings SET load = 0",
    "DELETE FROM readings",
    "DROP TABLE readings",
    "CREATE TABLE made (a INT)",
    "CREATE TEMP TABLE made (a INT)",
    "CREATE MACRO made() AS 1",
    "SELECT * INTO made FROM readings",
    "WITH gone AS (DELETE FROM readings RETURNING *) SELECT * FROM gone",
    "WITH copied AS (COPY readings TO '{new}') SELECT 1",
    "EXPLAIN ANALYZE DELETE FROM readings",
    "BEGIN READ WRITE; DELETE FROM readings",
    "COMMIT; DELETE FROM readings",
    "DECLARE c CURSOR FOR DELETE FROM readings",
    "COPY readings TO '{new}'",
    "COPY (SELECT 1) TO '{new}'",
    "COPY (SELECT 1) TO '{new}' (FORMAT csv) -- ) TO STDOUT",
    "COPY (DELETE FROM readings RETURNING *) TO STDOUT",
    "COPY readings FROM STDIN",
    "SELECT bags / 2 FROM fp_drop('segments')",
    "COPY readings FROM '{file}'",
    "EXPORT DATABASE '{new}'",
    "ATTACH '{new}' AS made",
    "USE sales",
    "CHECKPOINT",
    "LOAD json",
    "PRAGMA enable_profiling",
    "PREPARE p AS DELETE FROM readings",
    "CALL fp_fit('made', 'readings', bag := 'plant', label := 'segment')",
    "SELECT * FROM fp_fit('made', 'readings', bag := 'plant', label := 'segment')",
    "SELECT * FROM fp_cross_validate('readings', bag := 'plant', label := 'segment')",
    "SELECT * FROM fp_update('segments', 'readings')",
    "SELECT * FROM fp_restore('segments', 1)",
    "SELECT * FROM fp_drop('segments')",
    "SELECT * FROM fp_export('segments', '{new}')",
    "SELECT * FROM fp_import('made', '{file}')",
    "SELECT * FROM fp_views('made', 'readings')",
]
SETTINGS_AND_FILES = [
    "SET threads = 1",
    "SET enable_external_access = true",
    "SET default_transaction_read_only = off",
    "RESET memory_limit",
    "SELECT nextval('tickets')",
    "SELECT setseed(0.5)",
    "SELECT * FROM enable_logging()",
    "SELECT * FROM checkpoint()",
    "SELECT * FROM duckdb_settings()",
    "SELECT * FROM duckdb_secrets()",
    "SELECT list_transform(['temp_directory'], lambda name: current_setting(name))",
    "SELECT * FROM read_csv('{file}')",
    "COPY (SELECT * FROM read_csv('{file}')) TO STDOUT",
    "SELECT secret / 2 FROM read_csv('{file}')",  # its type would be looked up
    "SELECT json_serialize_plan('FROM readings') || 'x'",
    "SELECT * FROM system.main.READ_TEXT('{file}')",
    "SELECT * FROM glob('{folder}/*')",
    "SELECT 1 ORDER BY (SELECT count(*) FROM read_blob('{file}'))",
    "SELECT * FROM range((SELECT count(*) FROM read_blob('{file}')))",
    "DESCRIBE SELECT * FROM read_csv('{file}')",
    "SELECT * FROM query('FROM ''{file}''')",
    "SELECT * FROM query_table('{file}')",
    "SELECT * FROM histogram('{file}', secret)",
    "SELECT json_serialize_plan('FROM ''{file}''')",
    'WITH "{file}" AS (SELECT * FROM "{file}") SELECT * FROM "{file}"',
    "SELECT * FROM loaded('{file}')",
    "SELECT indirect('{file}')",
    "SELECT ('{file}').reverse()",
    "SELECT * FROM doubled('{file}')",
    "SELECT * FROM fp_predict('segments', '{folder}/secret' || '.csv')",
    "SELECT __fp_sql('drop', {{'model': 'segments'}})",
    "SELECT __fp_plan(1)",
]
UNKNOWN_TABLES = [
    "SELECT * FROM '{file}'",
    'SELECT * FROM "{file}"',
    "SELECT * FROM secret.csv",
    "SELECT secret / 2 FROM secret.csv",
    'COPY "{file}" TO STDOUT',
    "COPY fp.models TO STDOUT",
    "SUMMARIZE '{file}'",
    "SELECT * FROM fp_predict('segments', '{file}')",
    "SELECT * FROM fp_predict('segments', source := 'secret.csv')",
    "SELECT * FROM fp_union('readings', '{file}')",
    "SELECT * FROM fp_union(b := 'readings', a => '{file}')",
    "SELECT * FROM fp_join('readings', '{file}', 'plant')",
    "SELECT * FROM (WITH sql AS (SELECT 1) SELECT * FROM sql) a, sql",
    "SELECT * FROM private.main.pay",
    "SELECT * FROM fp_predict('segments', 'private.pay')",
    "SELECT * FROM fp.models",
]
REFUSED = {
    **dict.fromkeys(WRITES, READ_ONLY),
    **dict.fromkeys(SETTINGS_AND_FILES, FORBIDDEN),
    **dict.fromkeys(UNKNOWN_TABLES, NO_TABLE),
}


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "secret.csv").write_text("secret\nswordfish\n")
    return {"folder": folder, "file": folder / "secret.csv", "new": folder / "new"}


@pytest.fixture(scope="module", params=["connection", "file"])
def guarded(request, places):
    path = places["folder"] / f"{request.param}.duckdb"
    with fpduck.connect(path) as con:
        con.execute(PLANTS).execute(OWNERS.format(**places))
        con.execute("ATTACH ':memory:' AS private; CREATE TABLE private.pay AS SELECT 'swordfish' AS secret")
        con.create_function("owners_function", lambda path: "swordfish", ["VARCHAR"], "VARCHAR")
        with started(con if request.param == "connection" else path) as server:
            yield con, server


def test_forbidden_actions_are_refused(guarded, places, monkeypatch):
    con, server = guarded
    monkeypatch.chdir(places["folder"])
    state = "SELECT count(*), max(load), (SELECT list(model_version) FROM fp_models()) FROM readings"
    before, codes = con.sql(state).fetchall(), {}
    with client(server) as connection:
        for sql in REFUSED:
            try:
                codes[sql] = connection.execute(sql.format(**places)).statusmessage
            except psycopg.Error as error:
                codes[sql] = error.sqlstate
                assert "swordfish" not in str(error)
        assert connection.execute("SELECT count(*) FROM segment_now").fetchone() == (30,)
    assert codes == REFUSED
    assert con.sql(state).fetchall() == before
    assert not places["new"].exists()


def test_a_parameter_cannot_name_a_file(guarded, places):
    with client(guarded[1]) as connection, pytest.raises(psycopg.errors.UndefinedTable):
        connection.execute("SELECT * FROM fp_predict('segments', %s)", [str(places["file"])])


@pytest.mark.parametrize("sql", ["SELECT * FROM next_ticket", "SELECT owners_function('x')"])
def test_the_owners_views_cannot_write_and_python_functions_stay_private(guarded, sql):
    with pytest.raises(psycopg.Error, match=r"read-only|owners_function"):
        rows(guarded[1], sql)


def test_the_owners_harmless_macros_work(guarded):
    assert rows(guarded[1], "SELECT twice(count(*)) FROM plants_of('A')") == [(20,)]


def test_the_owner_still_reads_files_and_writes(guarded, places):
    con, server = guarded
    con.execute(f"CREATE TABLE tonight AS FROM read_csv('{places['file']}')")
    assert rows(server, "SELECT count(*) FROM tonight") == [(1,)]
