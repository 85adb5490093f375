"""Drivers that read binary values, infer parameters or copy: asyncpg, pgx, psqlODBC, ADBC and connectorx."""

import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import adbc_driver_postgresql.dbapi as adbc
import asyncpg
import polars
import pytest

import fpduck
from tests.serving import PASSWORD, PLANTS

LINES = 'SELECT * FROM sales."Order lines"'
LINE = (1, 1, Decimal("2.50"), datetime(2024, 3, 1, 12, tzinfo=UTC), ["a", "b c"])
VERDICTS = "SELECT plant, prediction, probability FROM segment_now ORDER BY plant"
SERVE = """
import sys, fpduck
with fpduck.serve(sys.argv[1], port=0, password=sys.argv[2]) as server:
    print("\\nport", server.port, flush=True)
    sys.stdin.read()"""
GO_PACKAGES = Path("/usr/share/gocode")


@pytest.fixture(scope="module")
def plants(tmp_path_factory):
    """The expected verdicts, and the port of another process: some drivers hold Python while they wait."""
    path = tmp_path_factory.mktemp("drivers") / "plants.duckdb"
    with fpduck.connect(path) as con:
        verdicts = con.execute(PLANTS).sql(VERDICTS).fetchall()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVE, path, PASSWORD], **pipes) as process:
        yield verdicts, next(int(line[5:]) for line in process.stdout if line.startswith(b"port "))


@pytest.fixture
def url(plants):
    return f"postgresql://fpduck:{quote(PASSWORD)}@127.0.0.1:{plants[1]}/plants?sslmode=disable"


def test_asyncpg_with_a_pool_arrays_and_untyped_parameters(url):
    async def ask():
        async with asyncpg.create_pool(url, min_size=1, max_size=1) as pool:
            line = await pool.fetchrow(
                f"{LINES} WHERE id = ANY($1) AND sold > $2 LIMIT $3",
                [1, 2],
                LINE[3].replace(day=1, hour=0),
                5,
            )
            values = await pool.fetchrow(
                'SELECT $1::date + 1, ARRAY[1.5, $2], price / $3 FROM sales."Order lines"',
                date(2024, 2, 29),
                2,
                Decimal("0.1"),
            )
            async with pool.acquire() as connection, connection.transaction(isolation="repeatable_read"):
                plants = [
                    row["plant"]
                    async for row in connection.cursor("SELECT plant FROM segment_now", prefetch=7)
                ]
            called = await pool.fetchval(
                "SELECT prediction FROM fp_predict('segments', 'readings') WHERE plant = $1", "P4"
            )
        return tuple(line), tuple(values), len(plants), called

    assert asyncio.run(ask()) == (LINE, (date(2024, 3, 1), [Decimal("1.5"), 2], 25), 30, "B")


def test_adbc(plants, url):
    with adbc.connect(url) as connection, connection.cursor() as cursor:
        assert cursor.execute(VERDICTS).fetchall() == plants[0]
        assert cursor.execute(LINES).fetchall() == [(1, 1, "2.50", *LINE[3:])]
        assert cursor.execute("SELECT count(*) FROM readings WHERE plant = $1", ["P1"]).fetchall() == [(40,)]
        assert connection.adbc_get_table_schema("readings").names[:2] == ["plant", "segment"]
        (catalog,) = connection.adbc_get_objects(db_schema_filter="sales").read_all().to_pylist()
    (table,) = catalog["catalog_db_schemas"][0]["db_schema_tables"]
    assert [column["column_name"] for column in table["table_columns"]][:2] == ["id", "line"]
    assert sorted(table["table_constraints"][0]["constraint_column_names"]) == ["id", "line"]


@pytest.mark.parametrize("protocol", ["binary", "csv", "cursor"])
def test_polars_through_connectorx(plants, url, protocol):
    frame = polars.read_database_uri(VERDICTS, url, protocol=protocol)
    assert frame.rows() == plants[0]
    assert polars.read_database_uri(
        f"SELECT id FROM ({LINES}) t WHERE false", url, protocol=protocol
    ).shape == (0, 1)


def test_connectorx_in_partitions(url):
    parts = {"partition_on": "n", "partition_num": 2}
    frame = polars.read_database_uri("SELECT g AS n FROM generate_series(1, 100) g", url, **parts)
    assert sorted(frame["n"]) == list(range(1, 101))


def test_psqlodbc(plants):
    pyodbc = pytest.importorskip(
        "pyodbc", exc_type=ImportError, reason="ODBC is not installed: run .ci/clients"
    )
    if "PostgreSQL Unicode" not in pyodbc.drivers():
        pytest.skip("psqlODBC is not installed: run .ci/clients")
    verdicts, port = plants
    login = f"DRIVER={{PostgreSQL Unicode}};SERVER=127.0.0.1;PORT={port};DATABASE=plants"
    with closing(pyodbc.connect(f"{login};UID=fpduck;PWD={PASSWORD}")) as connection:
        cursor, lines = connection.cursor(), {"table": "Order lines", "schema": "sales"}
        assert [row.table_name for row in cursor.tables(schema="main")] == ["readings", "segment_now"]
        assert [row.type_name for row in cursor.columns(**lines)][:3] == ["int4", "int2", "numeric"]
        assert [row.column_name for row in cursor.primaryKeys(**lines)] == ["id", "line"]
        assert [row.column_name for row in cursor.statistics(**lines)] == ["id", "line"]
        assert cursor.foreignKeys(**lines).fetchall() == cursor.procedures(schema="main").fetchall() == []
        assert list(map(tuple, cursor.execute(VERDICTS))) == verdicts
        asked = """SELECT {fn year(sold)}, price FROM sales."Order lines"
            WHERE id = ? AND sold > ? AND sold > {d '2024-01-01'}"""
        assert tuple(cursor.execute(asked, 1, datetime(2024, 1, 1)).fetchone()) == (2024, Decimal("2.50"))


def test_pgx(url):
    if not (shutil.which("go") and (GO_PACKAGES / "src/github.com/jackc/pgx").exists()):
        pytest.skip("Go or pgx is not installed: run .ci/clients")
    offline = {"GOPATH": str(GO_PACKAGES), "GO111MODULE": "off", "GOFLAGS": "", "CGO_ENABLED": "0"}
    program = Path(__file__).with_name("serving_pgx.go")
    done = subprocess.run(
        ["go", "run", program, url], env=os.environ | offline, capture_output=True, text=True
    )
    assert (done.stderr, done.stdout) == ("", "2024-03-01 2.5 [a b c] 2\n")
