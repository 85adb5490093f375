"""The published method, against its authors' own program and against a plain version of one stage."""

import duckdb
import numpy as np
import pytest

import fpduck
from fpduck import api
from fpduck.core.sql import literal, sql_file
from fpduck.methods.paper import Paper, groups
from fpduck.methods.paper.stage import decide
from fpduck.methods.protocol import Model
from tests.shared_data import load_bags, shared

TOYS = ["toy1", "toy2", "toy4", "toy5", "toy7"]
ROLES = {"bag": "bag", "label": "label", "factors": ["q1", "q2"], "features": ["x1", "x2", "x3"]}
DEFAULTS = {name: option.default for name, option in Paper.options.items()}


def authors(con, name):
    query = f"FROM {literal(shared('expected', f'{name}.csv'))} ORDER BY bag, class"
    return con.sql(query)


def assert_same_scores(found, expected, exact):
    found, expected = (relation.order("bag, class") for relation in (found, expected))
    assert found.select(exact).fetchall() == expected.select(exact).fetchall()
    measures = [np.array(relation.select("alpha, beta").fetchall()) for relation in (found, expected)]
    np.testing.assert_allclose(*measures, rtol=0, atol=1e-8)


def simulated(con, name="t", **arguments):
    fpduck.simulate(con, **{"bags": 80, **arguments}).to_table(name)


def fit(con, source="t", **options):
    return fpduck.fit(con, "m", source, **ROLES, method="paper", options=options)


@pytest.mark.parametrize("name", [*TOYS, "stages"])
def test_the_method_gives_the_authors_results(con, name):
    _, roles = load_bags(con, name)
    fpduck.fit(con, "m", con.sql(f"FROM {name} WHERE fold = 1"), **roles, method="paper")
    con.execute(f"CREATE VIEW new AS FROM {name} WHERE fold = 0")
    expected = authors(con, name)
    assert_same_scores(fpduck.scores(con, "m", "new"), expected, "bag, class, stage, factors, groups")
    verdicts = fpduck.predict(con, "m", "new").filter("prediction IS NOT NULL").select("bag, prediction")
    assert set(verdicts.fetchall()) == set(expected.select("bag, predicted").fetchall())


@pytest.mark.parametrize("name", TOYS)
def test_classify_sql_gives_the_authors_results(con, name):
    load_bags(con, name)
    for view, fold in (("training", 1), ("unlabelled", 0)):
        con.execute(
            f"CREATE VIEW {view} AS SELECT *, [q1, q2] AS levels, [x1, x2] AS x "
            f"FROM {name} WHERE fold = {fold}"
        )
    con.execute(sql_file("classify.sql"))
    expected = authors(con, name)
    assert_same_scores(con.table("scores"), expected, "bag, class, groups")
    assert set(con.table("verdicts").fetchall()) == set(expected.select("bag, predicted").fetchall())


def test_classify_sql_agrees_with_the_method_on_repeats_gaps_and_null_levels(con):
    con.execute("""
        CREATE TABLE t AS
        SELECT * REPLACE (nullif(q1, 'a1') AS q1, if(hash(x1) % 9 = 0, NULL, x2) AS x2),
               hash(x3) % 3 AS multiplicity
        FROM fp_simulate(bags := 40);
        CREATE VIEW training AS SELECT *, [q1, q2] AS levels, [x1, x2, x3] AS x FROM t;
        CREATE VIEW unlabelled AS FROM training""")
    con.execute(sql_file("classify.sql"))
    assert (
        "rows with a missing feature were left out"
        in fit(con, multi_stage=False).select("notes").fetchall()[0][0]
    )
    assert_same_scores(con.table("scores"), fpduck.scores(con, "m", "t"), "bag, class, groups")


def test_alpha_and_beta_equal_a_plain_computation_on_many_threads(con, monkeypatch):
    simulated(con, bags=12, levels=[1, 1], classes=2, rows=150)
    in_slices = groups.in_slices
    monkeypatch.setattr(groups, "in_slices", lambda function, length, work: in_slices(function, length, 1e9))
    fit(con, n_pcs=3)

    def rows(where):
        return np.array(con.sql(f"SELECT x1, x2, x3 FROM t WHERE {where}").fetchall())

    def distances(x, group):
        gap = x - group.mean(axis=0)
        return np.sqrt((gap @ np.linalg.inv(np.cov(group.T)) * gap).sum(axis=1))

    found = fpduck.scores(con, "m", "t").select("bag, class, alpha, beta").fetchall()
    assert len(found) == 24
    for bag, label, alpha, beta in found:
        cell, group = rows(f"bag = {bag}"), rows(f"label = '{label}'")
        own, axes = distances(group, group), [np.linalg.eigh(np.cov(x.T))[1] for x in (cell, group)]
        assert alpha == pytest.approx((distances(cell, group).mean() - own.mean()) / own.std(), abs=1e-10)
        assert beta == pytest.approx(np.abs((axes[0] * axes[1]).sum(axis=0)).mean(), abs=1e-10)


@pytest.mark.parametrize(
    "alpha, beta, ranks",
    [
        ([1.0, 2.0, 3.0], [0.1, 0.9, 1.0], [1, 2, 3]),  # clearly lowest
        ([1.0, 1.05, 1.06], [0.1, 0.9, 1.0], [2, 1, 3]),  # beta decides, between the first two only
        ([-1.0, -0.99, 3.0], [0.1, 0.9, 1.0], [1, 2, 3]),  # never when both are negative
        ([1.05, 1.0, np.nan], [0.5, 0.5, np.nan], [1, 2, 0]),  # a tie goes to the first class
        ([np.nan, 9.0, np.nan], [np.nan, 0.1, np.nan], [0, 1, 0]),
        ([np.nan] * 3, [np.nan] * 3, [0, 0, 0]),
    ],
)
def test_the_decision(alpha, beta, ranks):
    assert decide(np.array([alpha]), np.array([beta]), 0.1).tolist() == [ranks]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({}, [(2, "q1")]),
        ({"drop_order": ["Q1"]}, [(3, "")]),
        ({"drop_order": ["q2", "q1"]}, [(2, "q1")]),
        ({"multi_stage": False}, []),
    ],
)
def test_stages_drop_the_factor_that_is_in_the_way(con, options, expected):
    simulated(con)
    fit(con, **options)
    new = con.sql("SELECT * REPLACE ('new' AS q2) FROM t WHERE bag <= 10")
    assert fpduck.scores(con, "m", new).select("stage, factors").distinct().fetchall() == expected
    statuses = {status for (status,) in fpduck.predict(con, "m", new).select("status").fetchall()}
    assert ("unclassified" in statuses) == (not expected)


def test_only_a_later_stage_reads_the_training_rows_and_only_once(con):
    simulated(con)
    con.execute("INSERT INTO t SELECT * REPLACE (999 AS bag) FROM t LIMIT 2")  # too small for any stage
    data, reads = api.read(con, "t", **ROLES, needs="rows"), []
    tables = Paper().fit(data, DEFAULTS).tables
    rule = Paper().load(Model(tables, DEFAULTS, data.vocabulary, lambda: reads.append(1) or data))
    assert (rule.score(data).prediction < 0).sum() == 1
    assert not reads
    data.codes[data.bag == 0, 1] = 9
    for _ in range(2):
        assert rule.score(data).own["stage"][0].as_py() == 2
    assert len(reads) == 1


@pytest.mark.parametrize("x3", ["0.1e0", "x1", "x1 - 3 * x2", "NULL::DOUBLE"])
def test_singular_features_leave_every_bag_unclassified(con, x3):
    con.execute(f"CREATE TABLE t AS SELECT * REPLACE ({x3} AS x3) FROM fp_simulate(bags := 20)")
    assert "constant or duplicated" in fit(con).select("notes").fetchall()[0][0]
    assert fpduck.predict(con, "m", "t").select("prediction, status").distinct().fetchall() == [
        (None, "unclassified")
    ]


def test_alpha_does_not_depend_on_units_or_offsets(con):
    simulated(con)
    con.execute(
        "CREATE VIEW scaled AS SELECT * REPLACE (x1 * 1e-9 AS x1, x2 * 1e12 AS x2, x3 + 1e7 AS x3) FROM t"
    )
    alphas = []
    for source in ("t", "scaled"):
        fit(con, source)
        alphas.append(
            np.array(fpduck.scores(con, "m", source).order("bag, class").select("alpha").fetchall())
        )
    np.testing.assert_allclose(*alphas, atol=1e-6)


def test_a_group_of_equally_far_rows_gives_the_same_alpha_in_any_row_order(con):
    simulated(con, bags=6, levels=[1, 1], classes=2)
    con.execute("INSERT INTO t SELECT * REPLACE (99 AS bag, 'tiny' AS label) FROM t LIMIT 4")
    alphas = []
    for order in ("x1", "x2"):
        fit(con, con.sql(f"FROM t ORDER BY {order}"))
        found = fpduck.scores(con, "m", "t").filter("class = 'tiny' AND bag < 99").order("bag")
        alphas.append(np.array(found.select("alpha").fetchall()))
    assert alphas[0].shape == (6, 1)
    np.testing.assert_allclose(*alphas, rtol=1e-6)


def test_one_feature_no_factors_and_no_bags(con):
    simulated(con, levels=[], features=1, classes=2, volume=[1, 25], volume_by="class")
    fpduck.fit(con, "m", "t", bag="bag", label="label", method="paper")
    assert fpduck.scores(con, "m", "t").select("factors, beta").distinct().fetchall() == [("", 1.0)]
    assert fpduck.predict(con, "m", con.sql("FROM t LIMIT 0")).fetchall() == []


def test_cv_accuracy_is_held_out(con):
    simulated(con, bags=200)
    assert fit(con).select("cv_accuracy").fetchall()[0][0] > 0.85
    shuffled = con.sql("SELECT * REPLACE ('class ' || hash(bag) % 4 AS label) FROM t")
    assert fit(con, shuffled).select("cv_accuracy").fetchall()[0][0] < 0.35


def test_refusals(con):
    simulated(con, bags=10)
    with pytest.raises(fpduck.Error, match="Did you mean 'q1'"):
        fit(con, drop_order=["q11"])
    with pytest.raises(duckdb.Error, match="compares features"):
        con.sql("CALL fp_fit('m', 't', bag := 'bag', label := 'label', features := [], method := 'paper')")
