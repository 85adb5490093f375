import duckdb
import pytest

import fpduck

ROLES = {"bag": "the plant", "label": "label", "factors": ["part"], "features": ["x"]}
ROWS = """
    SELECT * FROM (VALUES (1, 'A', 'nut', 0.5, 2), (1, 'A', 'nut', 0.5, NULL), (1, 'A', NULL, 1.5, 1),
                          (2, 'A', 'nut', 0.5, 4), (3, 'B', 'bolt', 2.5, 0), (3, 'B', 'nut', 2.5, 1))
    AS v("the plant", label, part, x, multiplicity)"""


def test_the_views_follow_their_source_with_no_python_under_another_name(tmp_path):
    with fpduck.connect(tmp_path / "first.duckdb") as con:
        con.execute(f"CREATE TABLE bags AS {ROWS}")
        assert len(fpduck.views(con, "my paper", "bags", **ROLES)) == 4
        con.execute("INSERT INTO bags VALUES (4, 'B', 'nut', 2.5, 1)")
    with duckdb.connect() as stock:
        stock.execute(
            f"CREATE TABLE bags AS SELECT 1; ATTACH '{tmp_path / 'first.duckdb'}' AS other (READ_ONLY)"
        )

        def view(name):
            return stock.sql(f'FROM other."my paper".{name} ORDER BY ALL')

        assert view("bags").columns == ["the plant", "label", "part", "x", "multiplicity"]
        assert view("bags").fetchall()[0] == (1, "A", "nut", 0.5, 3)
        assert view("class_bags").fetchall() == [
            ("A", "nut", 0.5, 7),
            ("A", None, 1.5, 1),
            ("B", "nut", 2.5, 2),
        ]
        assert view("bag_groups").columns == ["the plant", "part_1", "part", "x", "multiplicity"]
        assert view("bag_groups").select("part").fetchall() == [(1,), (2,), (1,), (1,), (1,)]
        assert view("class_groups").select("part, multiplicity").fetchall() == [(1, 7), (2, 1), (1, 2)]


def test_columns_are_inferred_from_a_file_and_a_second_call_replaces_the_views(con, tmp_path):
    fpduck.simulate(con, bags=8).to_parquet(path := str(tmp_path / "rows.parquet"))
    con.execute(f"CALL fp_views('v', '{path}', bag := 'bag', label := 'label')")
    assert con.table("v.class_bags").columns == ["label", "q1", "q2", "x1", "x2", "x3", "multiplicity"]
    fpduck.views(con, "v", path, bag="bag", factors=[], features=["x1"])
    assert con.table("v.class_groups").columns == ["part", "x1", "multiplicity"]
    assert con.sql("SELECT sum(multiplicity) FROM v.bags").fetchall() == [(len(con.read_parquet(path)),)]


@pytest.mark.parametrize(
    "setup, name, source, message",
    [
        ("CREATE TEMP TABLE passing AS FROM t", "v", "passing", "temporary"),
        ("CREATE SCHEMA v; CREATE VIEW v.class_bags AS SELECT 1", "v", "t", "did not make it"),
        ("CREATE VIEW bags AS FROM t", "main", "bags", "view of itself"),
        ("", "fp", "t", "holds the models"),
    ],
)
def test_a_refusal_stores_nothing(con, setup, name, source, message):
    con.execute(f"CREATE TABLE t AS {ROWS}; {setup}")
    with pytest.raises(fpduck.Error, match=message):
        fpduck.views(con, name, source, **ROLES)
    assert con.sql("FROM duckdb_views() WHERE view_name = 'bag_groups'").fetchall() == []


def test_the_rule_as_views_gives_the_methods_verdicts_and_follows_its_tables(tmp_path):
    roles = {"bag": ["bag", "site"], "label": "label", "factors": ["q1", "q2"], "features": ["x1", "x2"]}
    settings = {"n_pcs": 1, "tau": 0.5}
    with fpduck.connect(tmp_path / "first.duckdb") as con:
        con.execute("""
            CREATE TABLE training AS SELECT *, 'north' AS site FROM fp_simulate(bags := 60);
            CREATE TABLE unlabelled AS SELECT * EXCLUDE (label) FROM training LIMIT 0""")
        fpduck.views(con, "rule", "training", **roles, unlabelled="unlabelled", **settings)
        con.execute("INSERT INTO unlabelled SELECT * EXCLUDE (label), 'south' FROM fp_simulate(bags := 20)")
        fpduck.fit(con, "m", "training", **roles, method="paper", options=settings)
        expected = fpduck.predict(con, "m", "unlabelled").select("bag, prediction").fetchall()
        con.execute(f"EXPORT DATABASE '{tmp_path / 'backup'}'")
    with fpduck.connect() as con:
        con.execute(f"IMPORT DATABASE '{tmp_path / 'backup'}'")
        assert len(con.table("rule.verdicts")) == 20
    with fpduck.connect() as con:
        con.execute(f"CREATE TABLE training AS SELECT 1; ATTACH '{tmp_path / 'first.duckdb'}' AS other")
        assert (
            con.sql("SELECT bag.bag, prediction FROM other.rule.verdicts ORDER BY 1").fetchall() == expected
        )


def test_the_source_may_be_a_view_over_the_macros(con):
    con.execute(f"CREATE TABLE t AS {ROWS}; CREATE VIEW united AS FROM fp_union('t', 't')")
    fpduck.views(con, "v", "united", **ROLES)
    assert con.sql("SELECT sum(multiplicity) FROM v.class_groups").fetchall() == [(18,)]
