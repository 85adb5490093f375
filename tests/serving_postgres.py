"""A real PostgreSQL of the tests' own, and the table on which its answers are compared with the server's."""

import math
import os
import random
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import psycopg
import pytest

from tests.serving import eventually

COLUMNS = """id INT PRIMARY KEY, small SMALLINT, n INT, big BIGINT, price DECIMAL(9, 2), rate DECIMAL(4, 4),
    x FLOAT8, r FLOAT4, ok BOOL, kind TEXT, s TEXT, d DATE, ts TIMESTAMP, tz TIMESTAMPTZ, span INTERVAL"""
_TEXTS = ["alpha", "Beta gamma", " pad ", "", "a_b%c", "naïve Éa", "x-12.50,y", "it's", "a\\b\nc", "007"]
# Ends of years and months, and the hours at which clocks change in Rome and New York.
_MOMENTS = ["2023-12-31 23:59:59.999999", "2024-01-31", "2024-02-29 12:00:32.75", "2021-01-03 00:00:00.5"]
_MOMENTS += [
    "2024-03-31 02:30",
    "2024-10-27 02:30",
    "2024-03-10 07:00",
    "2024-11-03 05:30",
    "1969-07-20 20:17",
]
_SPANS = [
    "1 day",
    "-3 hours",
    "14 months 3 days",
    "1 day -02:00:00",
    "36:05:06.5",
    "-1 months 2 days",
    "0 days",
]
_INTEGERS, _FRACTIONS = {20, 21, 23}, {700: 1e-6, 701: 1e-11, 1700: 1e-11}  # type oids, and how near is equal


def table_sql(count=40):
    chance = random.Random(1)

    def moment():
        at_random = datetime(2020, 1, 1) + timedelta(seconds=chance.randrange(6 * 365 * 86_400))
        return chance.choice([chance.choice(_MOMENTS), str(at_random)])

    rows = []
    for at in range(count):
        values = [
            *(chance.randint(-bound, bound) for bound in (9, 500, 10**11)),
            chance.choice([chance.randint(-99999, 99999) / 100, chance.randint(0, 30) / 10]),
            chance.randint(-9999, 9999) / 10**4,
            chance.choice(
                [chance.uniform(-1000, 1000), chance.randint(-900, 900) / 2, 10.0 ** chance.randint(-6, 6)]
            ),
            chance.randint(-90, 90) / 10,
            chance.random() < 0.4,
            chance.choice("ABC"),
            chance.choice(_TEXTS).replace("'", "''"),
            *(moment()[:10], moment(), _in_utc(moment())),
            chance.choice(_SPANS),
        ]
        cells = ["NULL" if chance.random() < 0.08 else f"'{value}'" for value in values]
        rows.append(f"({at}, {', '.join(cells)})")
    return f"CREATE TABLE t ({COLUMNS}); INSERT INTO t VALUES {', '.join(rows)}"


def _in_utc(moment):
    return f"{datetime.fromisoformat(moment)}+00"


@contextmanager
def postgres():
    """A connection to a new cluster, which listens only on a socket in its own folder."""
    programs = max((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)
    if not programs:
        pytest.skip("PostgreSQL is not installed: run .ci/clients")
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, options.setdefault("user", "nobody"))
        setup = ["-U", "tester", "--auth=trust", "--no-sync", "--locale=C.UTF-8"]
        subprocess.run([programs / "initdb", "-D", "data", *setup], check=True, **options)
        settings = ["-k", folder, "-c", "listen_addresses=", "-c", "fsync=off", "-c", "jit=off"]
        command = [programs / "postgres", "-D", "data", *settings]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
            try:
                login = {
                    "host": folder,
                    "port": 5432,
                    "user": "tester",
                    "dbname": "postgres",
                    "autocommit": True,
                }
                with eventually(lambda: psycopg.connect(**login), psycopg.OperationalError) as connection:
                    yield connection
            finally:
                process.terminate()


def answer(connection, sql):
    """Each column's type, and its values as the text that was sent."""
    result = connection.execute(sql).pgresult
    return [
        (result.ftype(column), [result.get_value(row, column) for row in range(result.ntuples)])
        for column in range(result.nfields)
    ]


def difference(ours, theirs):
    """Between two columns. Integers may be wider, and a fraction may differ in its last digits."""
    (our_type, our_values), (kind, values) = ours, theirs
    if our_type != kind and not any({our_type, kind} <= alike for alike in (_INTEGERS, {19, 25, 1042, 1043})):
        return f"the type is {our_type}, not {kind}"
    if len(our_values) != len(values):
        return f"{len(our_values)} rows, not {len(values)}"
    for row, (our_value, value) in enumerate(zip(our_values, values)):
        if our_value == value:
            continue
        bound = _FRACTIONS.get(kind) if None not in (our_value, value) else None
        if not bound or not math.isclose(float(our_value), float(value), rel_tol=bound, abs_tol=bound):
            return f"row {row} is {our_value}, not {value}"
    return None
