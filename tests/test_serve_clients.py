"""Real clients list and read what the server holds."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import sqlalchemy

from tests.serving import PASSWORD, client, plants_server, rows

JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")
VERDICTS = "SELECT plant, prediction, probability FROM segment_now ORDER BY plant"


@pytest.fixture(scope="module")
def plants():
    with plants_server() as both:
        yield both


@pytest.fixture
def server(plants):
    return plants[1]


@pytest.fixture
def psql(server):
    if not shutil.which("psql"):
        pytest.skip("psql is not installed: run .ci/clients")

    def run(command):
        login = ["-h", server.host, "-p", str(server.port), "-U", "fpduck"]
        done = subprocess.run(
            ["psql", "-XAt", *login, "-c", command],
            env={**os.environ, "PGPASSWORD": PASSWORD, "PGCLIENTENCODING": "UTF8"},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return run


def test_views_and_calls_give_what_they_give_in_the_database(plants):
    con, server = plants
    assert rows(server, VERDICTS) == con.sql(VERDICTS).fetchall()
    for sql in [
        "SELECT plant, segment FROM fp_predict('segments', 'readings', keep := ['segment']) ORDER BY 1",
        "WITH few AS (FROM readings WHERE plant = 'P1') SELECT class, rank FROM fp_scores('segments', 'few')",
        "SELECT model, bags FROM fp_models()",
        "SELECT * FROM fp_project('main.readings', ['shift']) ORDER BY 1",
        "SELECT * FROM fp_join('readings', tag := {'site': 'north'}) ORDER BY ALL LIMIT 1",
        "SELECT fp_mahalanobis([1, 1], fp_fingerprint(list([load, heat] ORDER BY load, heat))) FROM readings",
    ]:
        assert rows(server, sql) == con.sql(sql).fetchall()


@pytest.mark.parametrize(
    "call",
    [
        "fp_cells('readings', bag := 'plant')",
        "fp_features('readings', bag := 'plant')",
        "fp_effects('segments')",
        "fp_drift('segments', 'readings')",
        "fp_thresholds('scored', positive := 'A')",
        "fp_windows('daily', unit := 'plant', time := 'day', lookback := INTERVAL '7 days', "
        "every := INTERVAL '7 days')",
    ],
)
def test_psql_reads_the_reading_calls(plants, psql, call):
    sql = f"""
        WITH scored AS (
            SELECT plant, segment AS label, prediction, positive_probability
            FROM fp_predict('segments', 'readings', keep := ['segment'], positive := 'A')),
        daily AS (SELECT 'P' || g % 2 AS plant, DATE '2024-01-01' + g::int AS day, g AS load
                  FROM generate_series(1, 60) days(g))
        SELECT count(*) FROM {call}"""
    ((count,),) = plants[0].sql(sql).fetchall()
    assert count > 0
    assert psql(sql) == [str(count)]


def test_a_call_takes_parameters(server):
    with client(server) as connection:
        asked = "SELECT prediction FROM fp_predict(%s, %s, version := %s) WHERE plant = %s"
        assert connection.execute(asked, ["segments", "readings", 1, "P4"]).fetchall() == [("B",)]


def test_a_refusal_of_fpducks_is_one_line(server):
    with pytest.raises(Exception, match=r"^fpduck: [^\n]*'segments'[^\n]*$"):
        rows(server, "SELECT * FROM fp_predict('segmnets', 'readings')")


def test_psql_lists_tables_without_those_of_the_models(psql):
    assert psql(r"\dt") == ["main|readings|table|fpduck"]
    assert psql(r"\d") == ["main|readings|table|fpduck", "main|segment_now|view|fpduck"]
    assert psql(r"\dt *.*") == ["main|readings|table|fpduck", "sales|Order lines|table|fpduck"]
    assert psql(r"\dn") == ["main|fpduck", "sales|fpduck"]
    assert psql(r"\l")[0].startswith("memory|fpduck|UTF8")


def test_psql_describes_tables_and_views(psql):
    assert psql(r"\d segment_now")[:3] == [
        "plant|text|||",
        "prediction|text|||",
        "probability|double precision|||",
    ]
    assert psql(r"\d+ segment_now")[0].startswith("plant|text|")
    price = psql(r'\d+ sales."Order lines"')[2]
    assert price.startswith("price|numeric(9,2)||not null|")
    assert price.endswith("In euros")
    assert psql("SELECT 1; SELECT count(*) FROM segment_now") == ["1", "30"]


def test_sqlalchemy_reflects(server):
    url = sqlalchemy.URL.create("postgresql+psycopg", "fpduck", PASSWORD, server.host, server.port, "memory")
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        inspector = sqlalchemy.inspect(connection)
        assert inspector.default_schema_name == "main"
        assert inspector.get_schema_names() == ["main", "sales"]
        assert inspector.get_table_names() == ["readings"]
        assert inspector.get_view_names() == ["segment_now"]
        assert "fp_predict" in inspector.get_view_definition("segment_now")
        assert not inspector.has_table("missing")

        lines = sqlalchemy.Table(
            "Order lines", sqlalchemy.MetaData(), schema="sales", autoload_with=connection
        )
        assert [str(column.type) for column in lines.c][:3] == ["INTEGER", "SMALLINT", "NUMERIC(9, 2)"]
        assert [column.name for column in lines.primary_key] == ["id", "line"]
        assert (lines.comment, lines.c.price.comment) == ("One row for each item", "In euros")

        verdicts = sqlalchemy.Table("segment_now", sqlalchemy.MetaData(), autoload_with=connection)
        counts = sqlalchemy.select(sqlalchemy.func.count()).where(verdicts.c.prediction.in_(["A", "B"]))
        assert connection.scalar(counts) == 20


def test_the_listing_follows_the_database(plants):
    con, server = plants
    listed = (
        "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'wide' ORDER BY 1"
    )
    con.execute("CREATE TABLE narrow (a INT); CREATE VIEW wide AS FROM narrow")
    assert rows(server, listed) == [("a", "integer")]
    con.execute("ALTER TABLE narrow ADD b DATE")
    assert rows(server, listed) == [("a", "integer"), ("b", "date")]
    con.execute("DROP TABLE narrow")
    assert rows(server, listed) == []
    con.execute("DROP VIEW wide")


def test_jdbc_reads_metadata_and_rows(server):
    if not (shutil.which("javac") and JDBC_DRIVER.exists()):
        pytest.skip("a JDK or the PostgreSQL JDBC driver is not installed: run .ci/clients")
    source, url = (
        Path(__file__).with_name("ServeJdbcCheck.java"),
        f"jdbc:postgresql://{server.host}:{server.port}/memory",
    )
    options = ["-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Duser.timezone=GMT+05:30"]
    done = subprocess.run(["java", *options, "-cp", JDBC_DRIVER, source, url], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = dict(line.split("=", 1) for line in done.stdout.splitlines())
    assert {"int4", "float8", "text"} <= set(seen.pop("types").split("|"))
    assert seen == {
        "product": "PostgreSQL 15",
        "keywords": "true",
        "name_length": "63",
        "isolation": "2",
        "catalogs": "memory",
        "schemas": "main|pg_catalog|sales",
        "tables": "main:readings:TABLE:null|sales:Order lines:TABLE:One row for each item"
        "|main:segment_now:VIEW:null",
        "view": "plant:text|prediction:text|probability:float8",
        "columns": "id:int4:NO|line:int2:NO|price:numeric:NO|sold:timestamptz:YES|tags:_text:YES",
        "price": "9:2:In euros",
        "keys": "id:1|line:2",
        "foreign_keys": "",
        "indexes": "id|line",
        "functions": "",
        "procedures": "",
        "prepared": "1 2.50 2024-03-01T12:00:00Z [a, b c] numeric",
        "paged": "30",
        "valid": "true",
    }
