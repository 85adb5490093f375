"""Values, parameters, the dialect, and the protocol's ways of asking."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest

import fpduck
from tests.serving import client, described, started

ID = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
NUMERICS = [
    "0",
    "0.00",
    "1",
    "-1.5",
    "10000",
    "100000000.0001",
    "0.00001200",
    "-12345678901234567890.123456789",
]
VALUES = {
    "true": True,
    "false": False,
    "(-128)::TINYINT": -128,
    "255::UTINYINT": 255,
    "(-2147483648)::INT": -(2**31),
    "4294967295::UINTEGER": 2**32 - 1,
    "9223372036854775807": 2**63 - 1,
    "18446744073709551615::UBIGINT": Decimal(2**64 - 1),
    f"{-(2**126)}::HUGEINT": Decimal(-(2**126)),
    **{f"'{text}'::DECIMAL(38, {len(text.partition('.')[2])})": Decimal(text) for text in NUMERICS},
    "1.5::FLOAT": 1.5,
    "0.1::DOUBLE + 0.2": 0.1 + 0.2,
    "'-inf'::DOUBLE": float("-inf"),
    "''": "",
    r"'naïve \ ''€'''": "naïve \\ '€'",
    "'b'::ENUM('a', 'b')": "b",
    r"'\x00\xFF'::BLOB": b"\0\xff",
    f"'{ID}'::UUID": ID,
    "DATE '1999-12-31'": date(1999, 12, 31),
    "TIME '23:59:01.5'": time(23, 59, 1, 500000),
    "TIMESTAMP '1969-07-20 20:17:40.000001'": datetime(1969, 7, 20, 20, 17, 40, 1),
    "TIMESTAMP_NS '2024-02-29 01:02:03.123456'": datetime(2024, 2, 29, 1, 2, 3, 123456),
    "TIMESTAMPTZ '2024-02-29 01:00:00+02'": datetime(2024, 2, 28, 23, tzinfo=UTC),
    "INTERVAL '2 months 3 days 100:05:06.5'": timedelta(63, 100 * 3600 + 306.5),
    "INTERVAL '-90 minutes'": timedelta(minutes=-90),
    "[1, NULL, 3]": [1, None, 3],
    "[]::INT[]": [],
    "[1.5, 20000.0]": [Decimal("1.5"), Decimal("20000.0")],
    r"""['a b', '', 'null', NULL, 'q"\,{']""": ["a b", "", "null", None, 'q"\\,{'],
    "[1e0, 2]::DOUBLE[2]": [1.0, 2.0],
    "[[1], [2, 3]]": [[1], [2, 3]],
    "{'a': [1], 'b': 'x'}": {"a": [1], "b": "x"},
    """'{"a": 1}'::JSON""": {"a": 1},
    "NULL": None,
}


@pytest.fixture(scope="module")
def served():
    with fpduck.connect() as con, started(con) as server:
        columns = ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(VALUES))
        con.execute(f"CREATE VIEW every_type AS SELECT {columns}")
        con.execute("CREATE TABLE t AS FROM (VALUES (1, 'a_b'), (2, 'axb'), (NULL, NULL)) t(n, s)")
        con.execute("CREATE SCHEMA other; CREATE TABLE other.t AS SELECT 7 AS n")
        yield con, server


@pytest.fixture
def connection(served):
    with client(served[1]) as connection:
        yield connection


@pytest.mark.parametrize("binary", [False, True])
def test_every_type_arrives_as_it_is_and_as_null(connection, binary):
    asked = "SELECT v.* FROM (VALUES (1), (2)) r(n) LEFT JOIN every_type v ON n = 1 ORDER BY n"
    values, nulls = connection.execute(asked, binary=binary).fetchall()
    assert dict(zip(VALUES, values)) == VALUES
    assert [str(value) for value in values if isinstance(value, Decimal)][2:] == NUMERICS
    assert set(nulls) == {None}


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_parameters_come_back_unchanged(connection, placeholder):
    values = [value for value in VALUES.values() if not isinstance(value, dict) and value != [[1], [2, 3]]]
    values = [value for value in values if not isinstance(value, list) or (value and value[0] != "a b")]
    values += ["'); DROP TABLE t; --", "$1 pg_catalog.x", -5]
    assert connection.execute(f"SELECT {', '.join([placeholder] * len(values))}", values).fetchone() == (
        *values,
    )
    texts = ["a_b", 'q"\\,{', None]
    assert connection.execute(f"SELECT n FROM t WHERE s = ANY({placeholder})", [texts]).fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT 7 / 2, -7 / 2, 7.0 / 2, (1 + 6) / (1 + 1) * 2", [(3, -3, 3.5, 6)]),
        ("SELECT total / 2 FROM (SELECT sum(n::bigint) AS total FROM t) sums", [(1.5,)]),
        ("SELECT n / 2 AS half, count(*) FROM t WHERE n > 0 GROUP BY n / 2 ORDER BY 1", [(0, 1), (1, 1)]),
        ("SELECT extract(month FROM DATE '2024-03-01') / 2", [(1.5,)]),
        ("SELECT n FROM t ORDER BY n DESC", [(None,), (2,), (1,)]),
        ("SELECT 0.123456::numeric, (1 / 3.0)::numeric", [(Decimal("0.123456"), Decimal("0." + "3" * 15))]),
        ("SELECT 9007199254740993::int8::numeric, 1::numeric / 2, '1e2'::numeric", [(2**53 + 1, 0.5, 100)]),
        ("SELECT to_char(DATE '2024-03-01', 'DD TMMon')", [("01 Mar",)]),
        (
            "SELECT s[1], user FROM string_to_array(current_setting('search_path'), ',') s",
            [("main", "fpduck")],
        ),
        (
            "SELECT proname FROM pg_type JOIN pg_proc p ON p.oid = typreceive WHERE typname = '_int4'",
            [("array_recv",)],
        ),
        ("SELECT 0.1::float", [(0.1,)]),
        (r"SELECT s FROM t WHERE s LIKE 'a\_b'", [("a_b",)]),
        (r"SELECT s FROM t WHERE s NOT LIKE 'a\_b'", [("axb",)]),
        ("SELECT s FROM t WHERE s ~ 'x' AND n = ANY('{2,3}') AND n <> ALL('{1}')", [("axb",)]),
        ("SELECT (ARRAY[5, 6])[1], '{1,2}'::int[]", [(5, [1, 2])]),
        ("SELECT g FROM generate_series(1, 2) g", [(1,), (2,)]),
        ("SELECT to_char(DATE '2024-03-01', 'YYYY-MM'), E'a\\nb', $$;$$", [("2024-03", "a\nb", ";")]),
        ("/* a tool's note */ SELECT 1 -- and another", [(1,)]),
        ("SELECT current_database(), current_schema(), current_user", [("memory", "main", "fpduck")]),
        ("SELECT * EXCLUDE (s) FROM t WHERE n = 1", [(1,)]),
        ("SELECT list_transform([1], lambda x: x + 1)", [([2],)]),
        ("SELECT 7 // 2, count(*) FROM range(1000) USING SAMPLE 10", [(3, 10)]),
        ("SELECT q.a / 2, 255::UTINYINT * 2, 5 AS b, b / 2 FROM (SELECT {'a': 3} AS q)", [(1, 510, 5, 2)]),
        ("SELECT round(n * random() * 0 + 0.5), format('{}', n) FROM t WHERE n = 1", [(0, "1")]),
        ("SHOW transaction isolation level", [("read committed",)]),
    ],
)
def test_queries_mean_what_they_mean_in_postgres(connection, sql, expected):
    assert connection.execute(sql).fetchall() == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("Mon YY", "Mar 24"),
        ("YYYY-Q", "2024-1"),
        ('"Q"Q yyyy-mm-01 %', "Q1 2024-03-01 %"),
        ("Month|FMMONTH|day|Dy|FMDD", "March    |MARCH|sunday   |Sun|3"),
        ("D ID DDD W WW IYYY-IW", "1 7 063 1 09 2024-09"),
        ('HH:MI am"T"HH24:MI:SS.MS', "03:04 pmT15:04:05.060"),
    ],
)
def test_to_char_gives_what_postgres_does(connection, pattern, expected):
    query = "SELECT to_char(TIMESTAMP '2024-03-03 15:04:05.06', %s), to_char(NULL::date, %s)"
    cursor = connection.execute(query, [pattern, pattern])
    assert (cursor.description[0].name, cursor.fetchall()) == ("to_char", [(expected, None)])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("now(), 'DD RM'", "'RM'"),
        ("now(), 'HH24 TZ'", "'TZ'"),
        ("now(), s", "not a constant"),
        ("1.5, '9.9EEEE'", "'EEEE'"),
    ],
)
def test_a_format_with_no_translation_is_refused(connection, arguments, words):
    with pytest.raises(psycopg.NotSupportedError, match=words):
        connection.execute(f"SELECT to_char({arguments}) FROM t")


def test_columns_are_named_as_in_postgres(connection):
    described = connection.execute(
        'SELECT count(*), n, n::text, 1, 2 AS Low, 3 AS "Up" FROM t GROUP BY n'
    ).description
    assert [column.name for column in described] == ["count", "n", "n", "?column?", "low", "Up"]


def test_a_wide_table_and_a_long_ordered_one(served, connection):
    served[0].execute(f"CREATE TABLE wide AS SELECT {', '.join(f'{n} AS c{n}' for n in range(1100))}")
    assert connection.execute("SELECT * FROM wide").fetchone() == tuple(range(1100))
    found = connection.execute("SELECT n FROM range(200000) r(n) ORDER BY -n").fetchall()
    assert [n for (n,) in found] == list(range(199999, -1, -1))


def test_cursors_stream_results_that_have_no_end(connection):
    with connection.transaction(), connection.cursor("a") as a, connection.cursor("b") as b:
        a.execute("SELECT * FROM range(1000000000000)")
        b.execute("SELECT n FROM t WHERE n > %s ORDER BY n", [0])
        assert (a.fetchmany(2), b.fetchone(), a.fetchone()) == ([(0,), (1,)], (1,), (2,))
        assert (b.fetchall(), b.fetchall()) == ([(2,)], [])


def test_repeatable_read_sees_one_state_until_it_ends(served, connection):
    con, count = served[0], "SELECT count(*) FROM growing"
    con.execute("CREATE TABLE growing AS FROM range(50000) r(n)")
    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    with connection.cursor("a") as first, connection.cursor("b") as second:
        assert first.execute("SELECT n FROM growing ORDER BY n").fetchone() == (0,)
        con.execute("INSERT INTO growing VALUES (-1)")
        assert second.execute("SELECT n FROM growing ORDER BY n").fetchone() == (0,)
        assert connection.execute(count).fetchone() == (50000,)
        assert first.fetchall() == second.fetchall() == [(n,) for n in range(1, 50000)]
    assert connection.execute("SHOW transaction_isolation").fetchone() == ("repeatable read",)
    connection.execute("COMMIT; BEGIN")
    assert connection.execute(count).fetchone() == (50001,)
    con.execute("INSERT INTO growing VALUES (-2)")
    assert connection.execute(count).fetchone() == (50002,)


def test_a_query_that_cannot_be_read_never_runs_with_duckdbs_meanings(connection):
    with pytest.raises(psycopg.errors.SyntaxError, match="cannot be read as PostgreSQL's SQL"):
        connection.execute("SELECT half: 7 / 2")


def test_an_expression_that_doubles_at_each_level_is_refused(connection):
    sql = "1.5"
    for _ in range(20):
        sql = f"round(1.5, {sql}::int)"
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        connection.execute(f"SELECT {sql}")


def test_dividing_by_zero_is_an_error_for_every_type(connection):
    for number in ["n", "n::float8", "n::numeric", "INTERVAL '1 day' * n"]:
        with pytest.raises(psycopg.errors.DivisionByZero, match="nullif"):
            connection.execute(f"SELECT {number} / 0 FROM t")


def test_the_owners_settings_change_no_answer():
    with fpduck.connect() as con, started(con) as server, client(server) as connection:
        con.execute("""
            SET GLOBAL default_order = 'DESC'; SET GLOBAL default_null_order = 'NULLS FIRST';
            SET GLOBAL integer_division = true""")
        asked = "SELECT n / 2.0 FROM (VALUES (3), (NULL), (1)) t(n) ORDER BY n"
        assert connection.execute(asked).fetchall() == [(0.5,), (1.5,), (None,)]


def test_an_error_in_the_middle_of_a_result_is_not_its_end(connection):
    with pytest.raises(psycopg.DataError, match="far in"):
        connection.execute(
            "SELECT CASE WHEN n < 900000 THEN n ELSE error('far in') END FROM range(1000000) r(n)"
        )
    assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_failed_pipeline_is_skipped_to_its_end(connection):
    with pytest.raises(psycopg.errors.UndefinedTable, match="Did you mean 't'"), connection.pipeline():
        connection.execute("SELECT * FROM tt")
        connection.execute("SET application_name = 'ran'")
    assert connection.execute("SHOW application_name").fetchone() == ("",)


def test_a_prepared_statement_is_never_misread_after_its_table_changes(served, connection):
    served[0].execute("CREATE TABLE changing AS SELECT 1 AS n")
    asked = "SELECT n FROM changing"
    assert connection.execute(asked, prepare=True, binary=True).fetchone() == (1,)
    served[0].execute("CREATE OR REPLACE TABLE changing AS SELECT 1.5::FLOAT AS n")
    assert connection.execute(asked, prepare=True, binary=True).fetchone() == (1.5,)


def test_a_statement_is_described_without_being_run(connection):
    told = described(connection, "SELECT n, sleep_ms(60000) FROM t WHERE s = $1 AND n > $2", [0, 23])
    assert [told.param_type(0), told.param_type(1), told.ftype(0)] == [25, 23, 23]


def test_settings_belong_to_one_client(served, connection):
    con, server = served
    asked = "SELECT n, '2024-01-01 00:00:00+00'::timestamptz::text FROM t ORDER BY n LIMIT 1"
    before = connection.execute(asked).fetchone()
    with client(server, options="-c search_path=other") as another:
        another.execute("SET TIME ZONE 'Asia/Tokyo'")
        assert another.execute(asked).fetchone() == (7, "2024-01-01 09:00:00+09")
        assert another.info.parameter_status("TimeZone") == "Asia/Tokyo"
        assert connection.execute(asked).fetchone() == before == con.sql(asked).fetchall()[0]
        another.execute("SET search_path TO public")
        assert another.execute(asked).fetchone()[0] == 1
