"""What the tests of the server share: a small database with a model, and ways to connect to it."""

import socket
import struct
import time
from contextlib import contextmanager

import psycopg
from psycopg.generators import execute

import fpduck

PASSWORD = "sécret word"
PLANTS = """
    CREATE TABLE readings AS
    SELECT 'P' || (range % 30) AS plant, ['A', 'B', 'C'][range % 3 + 1] AS segment,
        ['day', 'night'][range // 30 % 2 + 1] AS shift,
        range % 3 * 4 + hash(range) % 1000 / 1000 AS load, hash(range, 1) % 1000 / 1000 AS heat
    FROM range(1200);
    CALL fp_fit('segments', 'readings', bag := 'plant', label := 'segment');
    CREATE VIEW segment_now AS FROM fp_predict('segments', 'readings');
    CREATE SCHEMA sales;
    CREATE TABLE sales."Order lines" (
        id INT, line SMALLINT, price DECIMAL(9, 2) NOT NULL, sold TIMESTAMPTZ, tags TEXT[],
        PRIMARY KEY (id, line));
    INSERT INTO sales."Order lines" VALUES (1, 1, 2.5, '2024-03-01 12:00:00+00', ['a', 'b c']);
    COMMENT ON TABLE sales."Order lines" IS 'One row for each item';
    COMMENT ON COLUMN sales."Order lines".price IS 'In euros'"""
SLOW = "SELECT sleep_ms(60000)"


def started(con_or_path, **options):
    return fpduck.serve(con_or_path, port=0, password=PASSWORD, **options)


@contextmanager
def plants_server():
    with fpduck.connect() as con, started(con.execute(PLANTS)) as server:
        yield con, server


def client(server, **options):
    login = {"host": server.host, "port": server.port, "user": "fpduck", "password": PASSWORD}
    return psycopg.connect(**{**login, "autocommit": True, "connect_timeout": 30, **options})


def rows(server, sql):
    with client(server) as connection:
        return connection.execute(sql).fetchall()


def described(connection, sql, types=()):
    # The blocking forms of these calls would keep the interpreter from the server's threads.
    libpq = connection.pgconn
    libpq.send_prepare(b"", sql.encode(), types)
    connection.wait(execute(libpq))
    libpq.send_describe_prepared(b"")
    (description,) = connection.wait(execute(libpq))
    assert not description.error_message, description.error_message
    return description


def parameter_types(connection, sql):
    description = described(connection, sql)
    return [description.param_type(at) for at in range(description.nparams)]


def raw_socket(connection):
    """The socket of a client that has logged in, for messages that no driver would send."""
    raw = socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM)
    raw.settimeout(30)
    return raw


def message(kind, body=b""):
    return kind + struct.pack("!i", len(body) + 4) + body


def until_closed(raw):
    received = b""
    try:
        while piece := raw.recv(1 << 16):
            received += piece
    except ConnectionResetError:
        pass
    return received


def eventually(attempt, error):
    """Repeats while the server may not yet have noticed something."""
    deadline = time.monotonic() + 30
    while True:
        try:
            return attempt()
        except error:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
