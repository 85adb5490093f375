"""Stacks of views and macros come back from a backup, whatever the order of their names."""

import pytest

import fpduck
from fpduck.cli import main

TABLES = """
    CREATE TABLE raw AS
    SELECT 'E' || engine AS engine, DATE '2021-01-01' + tick::INT AS day,
        ['low', 'high'][tick % 2 + 1] AS regime,
        tick / (40 + engine) + hash(engine, tick) % 100 / 500 AS heat
    FROM range(20) AS engines(engine), range(60) AS ticks(tick) WHERE tick < 40 + engine;
    CREATE TABLE failures AS SELECT engine, max(day) + 1 AS day FROM raw GROUP BY engine"""
WINDOWS = (
    "fp_windows('{0}', unit := 'engine', time := 'day', lookback := INTERVAL 10 DAY, events := 'failures', "
)
# Each reads an earlier one, through a call.
STACK = [
    "FROM raw WHERE heat > 0",
    f"FROM {WINDOWS} every := INTERVAL 5 DAY, horizon := INTERVAL 10 DAY)",
    f"FROM {WINDOWS} as_of := DATE '2021-02-05')",
    "SELECT engine, as_of + INTERVAL 1 DAY AS due, positive_probability "
    "FROM fp_predict('risk', '{2}', positive := true) WHERE as_of > DATE '2021-01-01' AND engine LIKE 'E%'",
    "FROM fp_predict('risk', '{1}', keep := ['event'])",
    "FROM fp_explain('risk', '{2}', top := 2)",
    "FROM fp_features('{2}', bag := 'engine', factors := ['regime'], features := ['heat'], time := 'day')",
]


def backup(folder, names, stack):
    with fpduck.connect() as con:
        con.execute(TABLES)
        for at, (name, query) in enumerate(zip(names, stack)):
            con.execute(f"CREATE VIEW {name} AS {query.format(*names)}")
            if at == 1:
                fpduck.fit(con, "risk", name, bag=["engine", "as_of"], label="event", time="day")
        con.execute(f"EXPORT DATABASE '{folder}' (FORMAT parquet)")
        return contents(con, names)


def contents(con, names):
    found = {name: con.sql(f"FROM {name} ORDER BY ALL") for name in names}
    return {name: (view.columns, view.types, view.fetchall()) for name, view in found.items()}


@pytest.mark.parametrize("names", ["abcdefg", "gfedcba"])
def test_import_database_restores_a_stack_of_calls(tmp_path, names):
    expected = backup(tmp_path / "backup", names, STACK)
    with fpduck.connect(tmp_path / "restored.duckdb") as con:
        con.execute(f"IMPORT DATABASE '{tmp_path / 'backup'}'")
    with fpduck.connect(tmp_path / "restored.duckdb") as con:
        assert contents(con, names) == expected
        con.execute(
            "CREATE OR REPLACE TABLE raw AS FROM raw; DROP TABLE failures"
        )  # no view stands in the way
        with pytest.raises(Exception, match="mistyped does not exist"):
            con.execute("CREATE VIEW v AS FROM fp_predict('risk', 'mistyped')")


def test_plain_views_come_back_too_in_python_and_on_the_command_line(tmp_path):
    names, folder = "ihgfedcba", tmp_path / "backup"
    expected = backup(folder, names, [*STACK, "SELECT engine FROM {3}", "FROM {7} JOIN {6} USING (engine)"])
    folder = folder.rename(tmp_path / "moved [1]")
    main(["sql", str(tmp_path / "restored.duckdb"), "-c", f"IMPORT DATABASE '{folder}';"])
    with fpduck.connect(tmp_path / "restored.duckdb") as con:
        assert contents(con, names) == expected


def test_macros_and_views_that_read_one_another(tmp_path):
    stack = [*STACK[:3], "FROM fp_predict('risk', '{2}')"]
    backup(tmp_path / "first", "wxyz", stack)
    with fpduck.connect() as con:
        fpduck.import_database(con, tmp_path / "first")
        con.execute(f"""
            CREATE MACRO twice(n) AS 2 * n;
            CREATE TABLE limits (n INT DEFAULT twice(2) CHECK (twice(n) > 0), more AS (twice(n)));
            INSERT INTO limits DEFAULT VALUES;
            CREATE MACRO risk_of(wanted) AS TABLE FROM z WHERE engine = wanted;
            CREATE VIEW c AS FROM risk_of('E1');
            CREATE MACRO verdicts() AS (SELECT count(*) FROM c);
            CREATE MACRO more_verdicts() AS twice(verdicts());
            CREATE MACRO direct() AS TABLE FROM fp_predict('risk', 'y');
            CREATE VIEW b AS SELECT more_verdicts() AS n, count(*) FROM direct();
            CREATE MACRO top() AS TABLE FROM b, limits;
            EXPORT DATABASE '{tmp_path / "second"}'""")
        expected = contents(con, ["c", "top()"])
    with fpduck.connect() as con:
        fpduck.import_database(con, tmp_path / "second")
        assert contents(con, ["c", "top()"]) == expected


def test_a_backup_in_a_transaction_has_the_models_from_before_it(con, tmp_path):
    fit = "CALL fp_fit('m', 'bags', bag := 'bag', label := 'label', \"ignore\" := ['sub_bag'])"
    con.execute(f"CREATE TABLE bags AS FROM fp_simulate(bags := 24); {fit}")
    con.execute(f"BEGIN; {fit}; EXPORT DATABASE '{tmp_path / 'within'}'; COMMIT")
    con.execute(f"EXPORT DATABASE '{tmp_path / 'after'}'")
    for folder, version in ("within", 1), ("after", 2):
        with fpduck.connect() as restored:
            fpduck.import_database(restored, tmp_path / folder)
            assert restored.sql("SELECT DISTINCT model_version FROM fp_predict('m', 'bags')").fetchall() == [
                (version,)
            ]


def test_a_broken_view_or_macro_is_named_and_costs_nothing_else(con, tmp_path):
    con.execute(f"""
        CREATE TABLE t AS SELECT 1 AS x; CREATE VIEW z AS FROM t; CREATE VIEW a AS FROM z;
        CREATE TABLE gone (x INT); CREATE VIEW broken AS FROM gone;
        CREATE MACRO lost() AS TABLE FROM gone; DROP TABLE gone;
        EXPORT DATABASE '{tmp_path}'""")
    with fpduck.connect() as restored:
        with pytest.raises(fpduck.StorageError, match=r"VIEW broken: .*gone does not exist.*MACRO lost"):
            fpduck.import_database(restored, tmp_path)
        assert restored.sql("FROM a").fetchall() == [(1,)]
