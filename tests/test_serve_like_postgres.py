"""The server and a real PostgreSQL answer alike on the same table, to written and generated queries."""

import os
import random
import re
from pathlib import Path

import psycopg
import pytest

import fpduck
from tests.serving import PASSWORD, client, parameter_types, started
from tests.serving_postgres import answer, difference, postgres, table_sql

SEEDS = range(int(os.environ.get("FPDUCK_SERVE_SEEDS", "8")))
ZONES = ["UTC", "Europe/Rome", "America/New_York", "GMT-05:30"]
FIELDS = "year|quarter|month|week|day|dow|isodow|doy|isoyear|decade|century|epoch"
CLOCK = "hour|minute|second|milliseconds|microseconds"
UNITS = "year|quarter|month|week|day|hour|minute|second|decade|century"
NAMED_ZONES = "'UTC+2'|'Asia/Kolkata'|'America/New_York'|'PST'|'-03:30'|'utc'|INTERVAL '-90 minutes'"
DATE_FORMATS = "'YYYY-MM-DD HH24:MI:SS.MS'|'FMDay, FMDDth Mon YY'|'IYYY-IW ID Q WW'|'HH12 am DDD'"
NUMBER_FORMATS = (
    "'999.99'|'FM999,990.00'|'FM9999.99'|'0000'|'S9G999D9'|'9999MI'|'$9,999.0PR'|'FM990.0%'|'999S'"
)
# <kind> is an expression of that kind, and {a|b} is a choice. The first of each kind has no operands.
# A `ratio` is a numeric of unbounded digits: the two agree on its first 15, so it is not made text.
GRAMMAR = {
    "int": [
        "{n|small|id|7|(-3)|100|big}",
        "(<int> {+|-|*|/|%} <int>)",
        "(<int> / {2|3|7|(-4)})",
        "<{exact|ratio|float}>::int",
        "{abs|-}(<int>)",
        "{length|ascii}(<text>)",
        "position({'a'|' '} IN <text>)",
        "(<date> - <date>)",
        "CASE WHEN <bool> THEN <int> ELSE <int> END",
        "{coalesce|nullif|greatest|least|mod}(<int>, <int>)",
        "width_bucket(<{exact|float}>, {0|-2.5}, {3|500}, {5|30})",
    ],
    "exact": [
        "{price|rate|2.5|0.1|1e2|n::numeric}",
        "(<exact> {+|-|*|%} <{exact|int}>)",
        "{round|trunc}(<{exact|ratio}>, {0|1|3|-1})",
        "round(<float>::numeric, 2)",
        "{round|floor|ceil|trunc|sign}(<{exact|ratio}>)",
        "<{exact|float|ratio}>::numeric(12, 1)",
        f"extract({{{FIELDS}}} FROM <date>)",
        f"extract({{{FIELDS}|{CLOCK}}} FROM <{{stamp|zoned}}>)",
        f"extract({{year|month|day|epoch|{CLOCK}}} FROM <span>)",
    ],
    "ratio": [
        "({price|rate|n} / {0.1|2.5|3.0|7::numeric})",
        "(<exact> / <{exact|int}>)",
        "(<ratio> {+|-} <{exact|int}>)",
        "{sqrt|ln}(abs(<exact>))",
        "coalesce(<ratio>, <{int|exact}>)",
    ],
    "float": [
        "{x|r::float8|450.5::float8|15::float8}",
        "(<float> {+|-|*|/} <{float|int|exact}>)",
        "(r {+|*|/} <{int|exact}>)",
        "{round|floor|ceil|trunc|abs|sign}(<{float|int}>::float8)",
        "{round|floor|sqrt}(<int>)",
        "(<int> ^ 2)",
        f"date_part('{{{FIELDS}|{CLOCK}}}', <{{stamp|zoned}}>)",
    ],
    "text": [
        "{s|s|kind|'alpha'::text}",
        "(<text> || <{text|int|float|date|bool}>)",
        "<{int|exact|float|date|stamp|zoned|span|bool}>::text",
        "concat(<text>, <{int|exact|float|bool|span}>)",
        "{upper|lower|initcap|trim|ltrim|md5|reverse|quote_literal|quote_ident}(<text>)",
        "substring(<text> FROM {small|2|0} FOR {3|id})",
        "{left|right|substr|lpad|rpad|repeat}(<text>, {small|2})",
        "substring(<text> FROM {'[a-z]+'|'(\\d+)\\.'|'^.(.)'|'\\w+$'})",
        "(regexp_match(<text>, {'(a)(l)?'|'\\d+'}))[{1|2}]",
        "regexp_replace(<text>, {'a'|'\\s+'|'(\\d)\\M'}, {'_'|'[\\&]'}{|, 'g'|, 'gi'})",
        "split_part(<text>, {' '|'a'}, {1|2|-1})",
        "<text>::varchar(3)",
        "format({'%s: %s'|'%L %5s'|'%2$s%%'}, <text>, <{int|exact|date}>)",
        f"to_char(<{{date|stamp|zoned}}>, {{{DATE_FORMATS}}})",
        f"to_char(<{{int|exact|ratio|float}}>, {{{NUMBER_FORMATS}}})",
    ],
    "bool": [
        "{ok|ok IS NOT TRUE|r = 0.1|r > 2.3}",
        *(
            f"<{kind}> {{<|=|>=|IS DISTINCT FROM}} <{kind}>"
            for kind in ("int", "exact", "text", "date", "span")
        ),
        "<{date|stamp|zoned}> {<|>=} {'2024-02-29'|'2024-03-10 08:00:00 +02:00'|d|ts|tz}",
        "<text> {LIKE|NOT LIKE|ILIKE|SIMILAR TO|NOT SIMILAR TO} {'a%'|'%\\_%'|'_e%'|'[a-c]+%'|s}",
        "<text> {~|~*|!~|!~*} {'^a'|'b.c'|'[[:upper:]]'}",
        "<bool> {AND|OR} NOT <bool>",
        "{r|r * 1::real|x|price} {IN|NOT IN} ({0.1|'5.4'|r|price}, {-4.3|2.5|n|NULL|0.3::float8}{|, 5.4})",
        "<int> {IN (1, 7, NULL)|BETWEEN -5 AND 50|= ANY(ARRAY[7, 100])}",
    ],
    "date": ["{d|DATE '2024-01-31'}", "<{stamp|zoned}>::date", "(<date> {+|-} {small|30})"],
    "stamp": [
        "{ts|TIMESTAMP '2024-03-31 02:30:00+05'}",
        "(<{stamp|date}> {+|-} <span>)",
        f"date_trunc('{{{UNITS}}}', <stamp>)",
        f"(<{{zoned|date}}> AT TIME ZONE {{{NAMED_ZONES}}})",
        "<zoned>::timestamp",
    ],
    "zoned": [
        "{tz|TIMESTAMPTZ '2024-06-01 12:00 PST'}",
        "(<zoned> {+|-} <span>)",
        f"date_trunc('{{{UNITS}}}', <{{zoned|date}}>)",
        f"(<stamp> AT TIME ZONE {{{NAMED_ZONES}}})",
        "<stamp>::timestamptz",
        "to_timestamp(<int> % 100000)",
    ],
    "span": [
        "{span|INTERVAL '1 month'|INTERVAL '1.5 days'|INTERVAL '-1 day +2:30'|"
        "'P1Y2DT3H'::interval|INTERVAL '2' hour}",
        "(<span> {+|-} <span>)",
        "(<span> {*|/} {2|small|1.5})",
        "(<stamp> - <stamp>)",
        "(<zoned> - <zoned>)",
        "age(<stamp>, <stamp>)",
        "justify_{hours|days|interval}(<span>)",
    ],
}
AGGREGATES = [
    "{sum|avg|min|max}(<{int|exact|float|span}>)",
    "{sum|count|max}(<int>) {/|%} {count(*)|3|count(DISTINCT n)}",
    "100 * sum(CASE WHEN <bool> THEN 1 ELSE 0 END) / count(*)",
    "{sum|avg}(<{int|exact}>) FILTER (WHERE <bool>) / 2",
    "round(avg(<{int|exact}>){|, 2})",
    "{stddev|var_pop}({n|price|x})",
    "percentile_{cont|disc}({0.5|0.9}) WITHIN GROUP (ORDER BY <{int|exact|float}>{| DESC})",
    "string_agg(<text>, ',' ORDER BY id)",
    "{bool_and|bool_or|every}(<bool>)",
    "sum(sum(<int>)) OVER (ORDER BY kind) / 7",
]


def generated(form, chance, depth):
    form = re.sub(r"\{([^{}]*)\}", lambda choice: chance.choice(choice[1].split("|")), form)

    def operand(kind):
        forms = GRAMMAR[kind[1]]
        sql = generated(chance.choice(forms) if chance.random() < depth / 2 else forms[0], chance, depth - 1)
        return f"({sql})" if kind[1] == "bool" else sql

    return re.sub(r"<([a-z]+)>", operand, form)


@pytest.fixture(scope="module")
def pair():
    with postgres() as theirs, fpduck.connect() as con, started(con.execute(table_sql())) as server:
        theirs.execute(table_sql())
        with client(server) as ours:
            yield ours, theirs, con, server


def in_zone(pair, zone):
    for connection in pair[:2]:
        connection.execute(f"SET TIME ZONE '{zone}'")
    return pair[:2]


def differences(ours, theirs, sql):
    expected = answer(theirs, sql)
    try:
        given = answer(ours, sql)
    except psycopg.Error as error:
        return [str(error)]
    return list(filter(None, (difference(*columns) for columns in zip(given, expected, strict=True))))


def accepted(connection, sql):
    """Generated expressions can overflow, or divide by zero."""
    try:
        return bool(connection.execute(sql))
    except psycopg.DataError:
        return False


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_expressions(pair, seed):
    ours, theirs = in_zone(pair, ZONES[seed % len(ZONES)])
    chance, wrong, compared = random.Random(seed), {}, 0
    groups = [(forms, "SELECT {} FROM t ORDER BY id") for forms in GRAMMAR.values()]
    for forms, query in [*groups, (AGGREGATES, "SELECT {} FROM t GROUP BY kind ORDER BY kind")]:
        expressions = [generated(form, chance, 2) for form in forms]
        expressions = [sql for sql in expressions if accepted(theirs, query.format(sql))]
        compared += len(expressions)
        if differences(ours, theirs, query.format(", ".join(expressions))):
            found = {sql: differences(ours, theirs, query.format(sql)) for sql in expressions}
            wrong |= {sql: how for sql, how in found.items() if how} or {"together": expressions}
    assert not wrong, "\n".join(f"{sql}  {how}" for sql, how in wrong.items())
    assert compared > 70


def written_queries():
    text = Path(__file__).with_name("serving_queries.sql").read_text(encoding="utf-8")
    return [" ".join(sql.split()) for sql in re.sub(r"(?m)^--.*", "", text).split(";\n") if sql.strip()]


@pytest.mark.parametrize("sql", written_queries(), ids=lambda sql: sql[:60])
def test_written_queries(pair, sql):
    assert not differences(*in_zone(pair, "Europe/Rome"), sql)


def test_extract_refuses_what_would_be_infinite(pair):
    with pytest.raises(psycopg.Error, match="Use date_part"):
        pair[0].execute("SELECT extract(year FROM 'infinity'::date)")


@pytest.mark.parametrize("written", ["'24-10-11'", "'10/11/24 at noon'", "concat('24/10/', 11)"])
def test_a_short_first_field_is_never_the_year(pair, written):
    for connection in pair[:2]:
        with pytest.raises(psycopg.DataError):
            connection.execute(f"SELECT {written}::date")


def test_numbers_are_written_digit_for_digit(pair):
    sql = """
        SELECT x, r, price, rate, x * 1e12, r * 1e6::real, round(x::numeric, 2), round(price / 3, 1) * 100,
            extract(second FROM ts), round('NaN'::float8::numeric, 2), span
        FROM t ORDER BY id"""
    ours, theirs = pair[:2]
    assert answer(ours, sql) == answer(theirs, sql)
    binary = [repr(connection.execute(sql, binary=True).fetchall()) for connection in (ours, theirs)]
    assert binary[0] == binary[1]


def test_columns_have_the_same_names(pair):
    sql = """
        SELECT count(*), n::text, 1, -n, 2 AS Low, extract(day FROM d), trim(s),
            d AT TIME ZONE 'UTC', ceiling(1.5), CASE WHEN n > 0 THEN 1 END,
            (SELECT max(x) FROM t), ARRAY[1], n > 0 AND true, 1 AS select
        FROM t GROUP BY n, d, s"""
    ours, theirs = ([column.name for column in side.execute(sql).description] for side in pair[:2])
    assert ours == theirs


@pytest.mark.parametrize(
    "zone", ["'GMT-05:30'", "'utc+3'", "-7", "5.5", "INTERVAL '-03:30' HOUR TO MINUTE", "'+02:00'", "'CET'"]
)
def test_a_sessions_zone(pair, zone):
    for connection in pair[:2]:
        connection.execute(f"SET TIME ZONE {zone}")
    assert not differences(*pair[:2], "SELECT tz, tz::date, current_setting('TimeZone') FROM t ORDER BY id")


@pytest.mark.parametrize(
    "options",
    ["", "(FORMAT binary)", "WITH CSV HEADER", "(FORMAT csv, DELIMITER ' ', NULL 'NA', ESCAPE '\\')"],
)
@pytest.mark.parametrize("source", ["t", "t (s, id)", "(SELECT s FROM t WHERE id < 0)"])
def test_copy_writes_the_same_bytes(pair, source, options):
    written = []
    for connection in in_zone(pair, "UTC"):
        with connection.cursor().copy(f"COPY {source} TO STDOUT {options}") as copy:
            written.append([bytes(piece) for piece in copy])
    assert written[0] == written[1]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT $1::date, $2::int[], $3",
        "SELECT 1 FROM t WHERE d > $1 AND $2 = n AND x BETWEEN $3 AND $4 AND s LIKE $5 LIMIT $6 OFFSET $7",
        "SELECT id FROM t WHERE id = ANY($1) OR big IN ($2, $3) OR kind <> ALL($4) OR $5",
        "SELECT x * $1, ts + $2, coalesce(tz, $3), round(price, $4), left(s, $5), date_trunc($6, ts) FROM t",
        "WITH few AS (SELECT d, sum(n) FROM t GROUP BY 1) SELECT * FROM few WHERE d < $1 AND sum > $2",
    ],
)
def test_untyped_parameters_take_the_same_types(pair, sql):
    ours, theirs = (parameter_types(connection, sql) for connection in pair[:2])
    assert ours == theirs


def test_postgres_fdw_imports_and_joins(pair):
    _, theirs, con, server = pair
    con.execute("CREATE OR REPLACE TABLE many AS SELECT range::INT AS id FROM range(20000)")
    theirs.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER duck FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.host}', port '{server.port}');
        CREATE USER MAPPING FOR tester SERVER duck OPTIONS (user 'fpduck', password '{PASSWORD}');
        CREATE SCHEMA duck;
        IMPORT FOREIGN SCHEMA main FROM SERVER duck INTO duck""")
    for sql in [
        "SELECT * FROM {} WHERE d > '2021-01-01' AND n / 2 <> 3 ORDER BY id",
        "SELECT kind, sum(n) / count(*), avg(price) FROM {} GROUP BY kind ORDER BY kind",
    ]:
        far, near = (answer(theirs, sql.format(table)) for table in ("duck.t", "public.t"))
        assert not any(difference(*columns) for columns in zip(far, near))
    # Two cursors at once, in one snapshot.
    nested = """
        SELECT sum(id + (SELECT count(*) FROM duck.t WHERE t.id = many.id)) FROM duck.many
        WHERE id % 9999 < 2 + random() * 0"""
    assert theirs.execute(nested).fetchone() == (0 + 1 + 9999 + 10000 + 19998 + 19999 + 2,)
