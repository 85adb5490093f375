"""The forms of query by which tools that cannot be installed here list a database."""

import pytest

from tests.serving import client, plants_server

LINES = """'sales."Order lines"'::regclass"""
ON_SEARCH_PATH = """
    SELECT CASE WHEN trim(path[nth]) = '"$user"' THEN user ELSE trim(path[nth]) END
    FROM string_to_array(current_setting('search_path'), ',') path,
        generate_series(array_lower(string_to_array(current_setting('search_path'), ','), 1),
                        array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS nth"""
FORMS = {
    "Metabase's privileges": (
        """WITH rights AS (
            SELECT NULL AS role, o.schemaname AS schema, o.name AS table,
                pg_catalog.has_any_column_privilege(current_user, '"' || o.name || '"', 'select') as select,
                pg_catalog.has_table_privilege(current_user, o.name, 'delete') as delete
            FROM (SELECT schemaname, tablename AS name FROM pg_catalog.pg_tables
                  UNION SELECT schemaname, viewname FROM pg_catalog.pg_views
                  UNION SELECT schemaname, matviewname FROM pg_catalog.pg_matviews) o
            WHERE o.schemaname !~ '^pg_|^main'
                AND pg_catalog.has_schema_privilege(current_user, o.schemaname, 'usage'))
        SELECT r.* FROM rights r""",
        [(None, "sales", "Order lines", True, False)],
    ),
    "Metabase's tables": (
        """SELECT c.relname, d.description, nullif(s.n_live_tup, 0) FROM pg_catalog.pg_class c
        JOIN pg_catalog.pg_namespace n ON c.relnamespace = n.oid
        LEFT JOIN pg_description d ON c.oid = d.objoid AND d.objsubid = 0
            AND d.classoid = 'pg_class'::regclass
        LEFT JOIN pg_stat_user_tables s ON n.nspname = s.schemaname AND c.relname = s.relname
        WHERE c.relkind IN ('r', 'v', 'm') AND n.nspname IN ('sales')""",
        [("Order lines", "One row for each item", 1)],
    ),
    "Metabase's fields": (
        """SELECT FORMAT('"%s"."%s"', "c"."udt_schema", "c"."udt_name"),
            "c"."ordinal_position" - 1 AS "position",
            COL_DESCRIPTION(CAST(CAST(FORMAT('%I.%I', CAST("c"."table_schema" AS TEXT), "c"."table_name")
                AS REGCLASS) AS OID), "c"."ordinal_position"),
            ("column_default" IS NULL OR LOWER("column_default") = 'null') AND "is_nullable" = 'NO'
        FROM "information_schema"."columns" AS "c" WHERE "column_name" = 'price'
        UNION ALL
        SELECT FORMAT('%s', a.attname), a.attnum - 1, COL_DESCRIPTION(m.oid, a.attnum), FALSE
        FROM "pg_catalog"."pg_class" m JOIN "pg_catalog"."pg_attribute" a ON a.attrelid = m.oid
        WHERE m.relkind = 'm' ORDER BY "position" ASC""",
        [('"pg_catalog"."numeric"', 2, "In euros", True)],
    ),
    "Metabase's foreign keys": (
        """SELECT a.attname FROM pg_constraint c
        JOIN pg_attribute a ON c.conrelid = a.attrelid AND a.attnum = ANY(c.conkey)
        WHERE c.contype = 'f'::char""",
        [],
    ),
    "DBeaver's start": (
        "SELECT reset_val, current_schema(), session_user FROM pg_settings WHERE name = 'search_path'",
        [("main", "main", "fpduck")],
    ),
    "DBeaver's tables": (
        f"""SELECT relname, pg_catalog.pg_get_expr(relpartbound, oid), pg_catalog.pg_get_partkeydef(oid),
            pg_catalog.pg_relation_size(oid), oid::regclass FROM (SELECT c.oid AS id, c.* FROM pg_class c) c
        WHERE oid = {LINES} AND relkind NOT IN ('i', 'I', 'c')""",
        [("Order lines", None, None, None, 'sales."Order lines"')],
    ),
    "DBeaver's keys": (
        f"""SELECT i.indkey, i.indoption, k.conkey, pg_catalog.pg_stat_get_numscans(i.indexrelid),
            CASE WHEN k.contype = 'p' THEN "substring"(pg_get_constraintdef(k.oid), 9) END shortened
        FROM pg_catalog.pg_index i JOIN pg_constraint k ON k.conindid = i.indexrelid
        LEFT OUTER JOIN pg_shdescription d ON d.objoid = k.oid AND d.classoid = 'pg_constraint'::regclass
        WHERE i.indrelid = {LINES}""",
        [("1 2", "0 0", [1, 2], None, "KEY (id, line)")],
    ),
    "DBeaver's types": (
        """SELECT t.typinput, format_type(nullif(t.typbasetype, 0), t.typtypmod), e.typcategory
        FROM pg_type t LEFT OUTER JOIN pg_type e ON e.oid = t.typelem WHERE t.typname = '_int4'""",
        [("array_in", None, "N")],
    ),
    "Npgsql's types": (
        """SELECT kind, element FROM (
            SELECT typname, CASE WHEN p.proname = 'array_recv' THEN 'a' ELSE t.typtype END AS kind,
                CASE WHEN p.proname = 'array_recv' THEN t.typelem
                     WHEN t.typtype = 'm' THEN (SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid)
                END AS element
            FROM pg_type AS t LEFT JOIN pg_proc AS p ON p.oid = t.typreceive) AS t
        WHERE typname LIKE '%date' ORDER BY CASE WHEN kind IN ('b', 'e') THEN 0 ELSE 1 END""",
        [("b", None), ("a", 1082)],
    ),
    "Power BI's keys": (
        """select k.CONSTRAINT_SCHEMA || '_' || k.CONSTRAINT_NAME as INDEX_NAME, u.COLUMN_NAME
        from INFORMATION_SCHEMA.table_constraints k
        inner join INFORMATION_SCHEMA.key_column_usage u on k.CONSTRAINT_NAME = u.CONSTRAINT_NAME
        where k.CONSTRAINT_TYPE in ('PRIMARY KEY', 'UNIQUE')
        order by k.CONSTRAINT_SCHEMA || '_' || k.CONSTRAINT_NAME, u.ORDINAL_POSITION""",
        [("sales_Order lines_pkey", "id"), ("sales_Order lines_pkey", "line")],
    ),
    "Power BI's rows": (
        """select "rows"."segment" as "segment", count(1) as "a0", cast(sum("rows"."load") as decimal) > 0
        from (select "_"."segment", "_"."load" from "main"."readings" "_" where "_"."segment" = 'A') "rows"
        group by "segment" limit 1000001""",
        [("A", 400, True)],
    ),
    "Grafana's version": ("SELECT current_setting('server_version_num')::int / 100", [(1500,)]),
    "Grafana's tables": (
        f"""SELECT quote_ident(table_name) AS "table" FROM information_schema.tables
        WHERE quote_ident(table_schema) IN ({ON_SEARCH_PATH})
            AND array_length(parse_ident('a.b'), 1) = 2 AND (parse_ident('a.b'))[1] = 'a' ORDER BY 1""",
        [("readings",), ("segment_now",)],
    ),
}


@pytest.fixture(scope="module")
def connection():
    with plants_server() as (_, server), client(server) as connection:
        yield connection


@pytest.mark.parametrize("form", FORMS)
def test_form(connection, form):
    sql, expected = FORMS[form]
    assert connection.execute(sql).fetchall() == expected


def test_every_table_of_the_catalog_can_be_read_whole(connection):
    """DBeaver asks for `*`, in text and in binary."""
    for name in ["class", "type", "attribute", "index", "proc", "constraint", "database", "roles", "trigger"]:
        sql = f"SELECT x.* FROM pg_catalog.pg_{name} x"
        text, binary = (connection.execute(sql, binary=form) for form in (False, True))
        assert len(text.fetchall()) == len(binary.fetchall())
