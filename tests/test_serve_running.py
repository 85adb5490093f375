"""Logging in, limits, misbehaving clients, and living beside the nightly load."""

import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import duckdb
import psycopg
import pytest

import fpduck
from fpduck.bi.server import copying
from tests.processes import running
from tests.serving import (
    PASSWORD,
    SLOW,
    client,
    eventually,
    message,
    plants_server,
    raw_socket,
    rows,
    started,
    until_closed,
)


@pytest.fixture(scope="module")
def plants():
    with plants_server() as both:
        yield both


@pytest.fixture
def server(plants):
    return plants[1]


def written(path, value):
    with duckdb.connect(path) as con:
        con.execute(f"CREATE OR REPLACE TABLE t AS SELECT {value} AS n")
    return path


def write_in_another_process(path, value):
    load = f"import duckdb, sys; duckdb.connect(sys.argv[1]).execute('UPDATE t SET n = {value}').close()"
    return subprocess.run([sys.executable, "-c", load, path], capture_output=True, text=True)


@pytest.mark.parametrize("login", [{"password": "wrong"}, {"user": "postgres"}, {"password": ""}])
def test_a_wrong_login_is_refused(server, login):
    with pytest.raises(psycopg.OperationalError, match="password"):
        client(server, **login)


def test_the_password_comes_from_the_environment_or_is_made_and_printed(con, monkeypatch, capsys):
    monkeypatch.setenv("FPDUCK_PASSWORD", PASSWORD)
    with fpduck.serve(con, port=0) as server:
        assert (server.host, rows(server, "SELECT 1")) == ("127.0.0.1", [(1,)])
    assert PASSWORD not in capsys.readouterr().err
    monkeypatch.setenv("FPDUCK_PASSWORD", "")
    with fpduck.serve(con, port=0) as server:
        client(server, password=capsys.readouterr().err.split()[-1], require_auth="scram-sha-256").close()


def test_bad_arguments_are_refused(con, server, tmp_path):
    (tmp_path / "text.csv").write_text("a\n1\n")
    for target, options, cause in [
        (con, {"host": "0.0.0.0"}, "needs TLS"),
        (con, {"password": ""}, "empty"),
        (con, {"port": server.port}, "cannot listen"),
        (con, {"max_connections": 0}, "positive"),
        (con, {"certificate": tmp_path / "text.csv"}, "PEM"),
        (tmp_path / "missing.duckdb", {}, "no database"),
        (tmp_path / "text.csv", {}, "cannot open"),
    ]:
        with pytest.raises(fpduck.Error, match=cause):
            fpduck.serve(target, **{"port": 0, "password": PASSWORD, **options})


def test_a_certificate_makes_tls_required(con, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed: run .ci/clients")
    certificate, key = tmp_path / "server.crt", tmp_path / "server.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with started(con, certificate=certificate, key=key) as server:
        with client(server, sslmode="verify-full", sslrootcert=certificate) as connection:
            assert connection.pgconn.ssl_in_use
            assert len(connection.execute("SELECT * FROM range(50000)").fetchall()) == 50000
        with pytest.raises(psycopg.OperationalError, match="needs TLS"):
            client(server, sslmode="disable")


def test_twenty_clients_get_their_own_answers_beside_a_slow_one(plants):
    con, server = plants
    expected = con.sql(
        "SELECT plant, prediction, probability FROM segment_now ORDER BY 1 LIMIT 20"
    ).fetchall()

    def ask(pair):
        connection, verdict = pair
        with connection:
            asked = "SELECT plant, prediction, probability FROM segment_now WHERE plant = %s"
            return [
                connection.execute(asked, verdict[:1], binary=binary).fetchone() for binary in (False, True)
            ]

    with client(server) as slow, ThreadPoolExecutor(21) as threads:
        sleeping = threads.submit(slow.execute, SLOW)
        answers = list(threads.map(ask, [(client(server), verdict) for verdict in expected]))
        assert answers == [[verdict, verdict] for verdict in expected]
        assert not sleeping.done()
        while wait([sleeping], 0.1).not_done:
            slow.cancel_safe()
        assert isinstance(sleeping.exception(), psycopg.errors.QueryCanceled)
        assert slow.execute("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize(
    "nonsense",
    [
        b"?" + struct.pack("!i", 4),
        b"Q" + struct.pack("!i", 0),
        b"Q" + struct.pack("!i", 2**31 - 1),
        message(b"Q", b"SELECT 1"),
        message(b"P", b"\0SELECT 1\0\xff\xff"),
        message(b"P", b"\0SELECT $1\0\0\0") + message(b"B", b"\0\0\0\0\0\1\xff\xff\xff\xf0"),
    ],
)
def test_a_malformed_message_ends_only_its_own_connection(server, nonsense):
    with client(server) as bystander, client(server) as culprit, raw_socket(culprit) as raw:
        raw.sendall(nonsense)
        assert b"FATAL" in until_closed(raw)
        assert bystander.execute("SELECT count(*) FROM segment_now").fetchone() == (30,)


def test_strangers_get_nothing_and_are_not_waited_for(con):
    startup = message(b"", struct.pack("!i", 3 << 16) + b"user\0fpduck\0\0")
    with started(con, max_login_seconds=1) as server:
        for opening in [b"GET / HTTP/1.1\r\n\r\n", startup + message(b"Q", b"SELECT 'found'\0"), b"\0\0"]:
            with socket.create_connection((server.host, server.port), timeout=30) as raw:
                raw.sendall(opening)
                assert b"found" not in until_closed(raw)


def test_a_cancel_with_the_wrong_key_does_nothing(server):
    with client(server) as connection, ThreadPoolExecutor() as threads:
        request = message(b"", struct.pack("!iii", 80877102, connection.info.backend_pid, 0))
        sleeping = threads.submit(connection.execute, "SELECT sleep_ms(300)")
        while wait([sleeping], 0.05).not_done:
            with socket.create_connection((server.host, server.port)) as raw:
                raw.sendall(request)
        assert sleeping.exception() is None


@pytest.mark.parametrize("query", [SLOW, "SELECT * FROM range(1000000000000)"])
def test_a_client_that_leaves_mid_query_frees_its_place(con, query):
    with started(con, max_connections=1) as server:
        with client(server) as leaving, raw_socket(leaving) as raw:
            with pytest.raises(psycopg.OperationalError, match="limit of 1 clients"):
                client(server)
            raw.sendall(message(b"Q", query.encode() + b"\0"))
        assert eventually(lambda: rows(server, "SELECT 1"), psycopg.OperationalError) == [(1,)]


def test_a_client_can_shorten_the_time_limit_but_not_lift_it(con):
    with started(con, max_query_seconds=1) as server, client(server) as connection:
        for asked, limit in [("0", "1 s"), ("'1h'", "1 s"), ("200", "0.2 s")]:
            connection.execute(f"SET statement_timeout = {asked}")
            with pytest.raises(psycopg.errors.QueryCanceled, match=f"limit of {limit}"):
                connection.execute(SLOW)


def test_closing_stops_running_queries_and_leaves_the_connection_open(con):
    with ThreadPoolExecutor() as threads:
        with started(con) as server:
            connection = client(server)
            sleeping = threads.submit(connection.execute, SLOW)
            rows(server, "SELECT 1")
        assert isinstance(sleeping.exception(30), psycopg.OperationalError)
    connection.close()
    assert con.sql("SELECT 1").fetchall() == [(1,)]


def test_the_writer_loads_and_refits_under_an_open_cursor(plants):
    con, server = plants
    with client(server, autocommit=False) as connection, connection.cursor("open") as cursor:
        assert cursor.execute("SELECT plant FROM readings, range(1000000)").fetchone()
        con.execute("BEGIN; CREATE TABLE tonight AS FROM readings")
        with pytest.raises(psycopg.errors.UndefinedTable):
            rows(server, "SELECT * FROM tonight")
        con.execute("COMMIT; CALL fp_fit('segments', 'tonight', bag := 'plant', label := 'segment')")
        assert connection.execute("SELECT DISTINCT model_version FROM segment_now").fetchall() == [(2,)]


def test_a_forced_checkpoint_and_a_running_call_do_not_wait_for_each_other(plants):
    con, server = plants
    with client(server) as connection, ThreadPoolExecutor() as threads:
        connection.execute("DECLARE late CURSOR WITH HOLD FOR SELECT * FROM segment_now")
        con.execute("CREATE OR REPLACE TABLE tomorrow (a INT)")
        checkpoint = threads.submit(con.execute, "FORCE CHECKPOINT")
        assert wait([checkpoint], 0.2).not_done
        assert len(connection.execute("FETCH ALL FROM late").fetchall()) == 30
        checkpoint.result(30)


@pytest.mark.parametrize("asks_more", [False, True])
def test_an_unfinished_result_holds_a_checkpoint_up_only_until_the_time_limit(con, monkeypatch, asks_more):
    monkeypatch.setattr("fpduck.bi.server.listener.GRACE_SECONDS", 0)
    con.execute("CREATE TABLE t AS SELECT 1 AS n")
    with started(con, max_query_seconds=2) as server, client(server) as connection:
        connection.execute("DECLARE abandoned CURSOR WITH HOLD FOR SELECT * FROM t")
        with ThreadPoolExecutor() as threads:
            checkpoint = threads.submit(con.execute, "UPDATE t SET n = 2; FORCE CHECKPOINT")
            assert wait([checkpoint], 0.2).not_done
            if asks_more:
                threads.submit(connection.execute, "SELECT * FROM t")
            checkpoint.result(30)


def test_a_served_file_is_never_locked_and_is_followed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    path = written(tmp_path / "plants.duckdb", 1)
    with started(path) as server, client(server, autocommit=False) as connection:
        with connection.cursor("open") as cursor:
            cursor.execute("SELECT n FROM t, range(1000000000)").fetchone()
            assert write_in_another_process(path, 2).stderr == ""
            assert connection.execute("SELECT n FROM t").fetchall() == [(2,)]
            assert set(cursor.fetchmany(20000)) == {(1,)}

        written(tmp_path / "next.duckdb", 3).replace(path)
        assert connection.execute("SELECT n FROM plants.main.t").fetchall() == [(3,)]
        path.write_bytes(b"not a database")
        assert connection.execute("SELECT n FROM t").fetchall() == [(3,)]
        path.unlink()
        assert connection.execute("SELECT n FROM t").fetchall() == [(3,)]
        assert len(os.listdir(tempfile.gettempdir())) == 1
    assert os.listdir(tempfile.gettempdir()) == []


def test_a_file_is_served_while_its_writer_has_it_open_and_keeps_its_lock(tmp_path):
    path = written(tmp_path / "plants.duckdb", 1)
    with duckdb.connect(path) as writer, started(path) as server:
        writer.execute("UPDATE t SET n = 2; BEGIN; UPDATE t SET n = 3")
        assert rows(server, "SELECT n FROM t") == [(2,)]
        assert "lock" in write_in_another_process(path, 4).stderr


STEADY_WRITER = """
__file__ = "no progress bar"
import duckdb, itertools, sys
held = duckdb.connect(sys.argv[1]) if sys.argv[2] == "True" else None
for n in itertools.count(2):
    with duckdb.connect(sys.argv[1]) as con:
        con.execute(f"INSERT INTO t VALUES ({n})")
    print(n, flush=True)
"""


@pytest.mark.parametrize("stays_open", [False, True])
def test_a_query_sees_every_earlier_commit_of_a_steady_writer(tmp_path, stays_open):
    path, progress = written(tmp_path / "plants.duckdb", 1), tmp_path / "committed"
    command = [sys.executable, "-c", STEADY_WRITER, path, str(stays_open)]
    with started(path) as server, client(server) as connection, progress.open("w") as out:

        def check():
            committed = int(["1", *progress.read_text().split()][-1])
            [(count, last)] = connection.execute("SELECT count(*), max(n) FROM t").fetchall()
            assert count == last >= committed
            return committed

        with running(command, stdout=out) as writer:
            seen = set()
            while len(seen) < 6:
                seen.add(check())
                assert writer.poll() is None
        check()


def test_a_file_that_cannot_be_copied_is_refused_and_never_stale(tmp_path, monkeypatch):
    path = written(tmp_path / "plants.duckdb", 1)
    with started(path) as server:
        written(path, 2)
        with monkeypatch.context() as patch, pytest.raises(psycopg.Error, match="faster than it can be"):
            patch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=copying.BUSY))
            rows(server, "SELECT n FROM t")
        assert rows(server, "SELECT n FROM t") == [(2,)]


def test_the_command_serves_until_it_is_stopped(tmp_path):
    path, copies = written(tmp_path / "plants.duckdb", 1), tempfile.mkdtemp(dir=tmp_path)
    command = [sys.executable, "-c", "from fpduck.cli import main; main()", "serve", path, "--port", "0"]
    environment = {**os.environ, "FPDUCK_PASSWORD": PASSWORD, "TMPDIR": copies}
    with running(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        host, port = re.search(r"on (\S+) port (\d+)", process.stderr.readline()).groups()
        assert rows(SimpleNamespace(host=host, port=port), "SELECT n FROM t") == [(1,)]
        process.terminate()
        process.wait(60)
    assert (process.returncode, os.listdir(copies)) == (0, [])


def test_a_file_is_followed_where_ctime_is_its_creation_time(tmp_path, monkeypatch):
    """As on Windows. An update in place changes neither the file's number nor its size."""
    path, stat = written(tmp_path / "plants.duckdb", 1), type(tmp_path).stat

    def as_on_windows(file, **options):
        state = stat(file, **options)
        kept = {name: getattr(state, name) for name in dir(state) if name.startswith("st_")}
        return SimpleNamespace(**kept | {"st_ctime_ns": 0, "st_size": 0}) if file == path else state

    monkeypatch.setattr(type(tmp_path), "stat", as_on_windows)
    with started(path) as server:
        assert rows(server, "SELECT max(n) FROM t") == [(1,)]
        with duckdb.connect(path) as writer:
            writer.execute("UPDATE t SET n = 2")
        assert rows(server, "SELECT max(n) FROM t") == [(2,)]


def test_an_idle_snapshot_does_not_hold_up_the_writer_for_ever(tmp_path):
    with (
        fpduck.connect(written(tmp_path / "plants.duckdb", 1)) as con,
        started(con, max_query_seconds=3) as server,
        client(server) as connection,
    ):
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM t")
        con.execute("UPDATE t SET n = 2; FORCE CHECKPOINT")
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT * FROM t")
