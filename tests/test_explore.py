import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.metrics import mutual_info_score
from statsmodels.multivariate.manova import MANOVA

import fpduck
from fpduck.stats import normality
from tests.plants import column, plants, refused, rows_of

SIZES = ["a", "b", "c", "d"]


@pytest.fixture(scope="module")
def iris():
    flowers = load_iris()
    return pd.DataFrame(flowers.data, columns=SIZES).assign(species=flowers.target_names[flowers.target])


def shifted(rows, features, classes, seed=0):
    random = np.random.default_rng(seed)
    label = np.arange(rows) % classes
    x = random.normal(size=(rows, features)) + 0.3 * random.normal(size=(classes, features))[label]
    return pd.DataFrame(x).add_prefix("x").assign(label=[f"class {k}" for k in label])


def assert_as_statsmodels(found, frame, label, features):
    fitted = MANOVA.from_formula(f"{' + '.join(features)} ~ {label}", frame).mv_test()
    expected = fitted.results[label]["stat"].iloc[[1, 0, 2, 3]].astype(float)
    assert column(found, "test") == ["Pillai", "Wilks", "Hotelling-Lawley", "Roy"]
    for ours, theirs in zip(["statistic", "df1", "df2", "f_value", "p_value"], expected):
        assert column(found, ours) == pytest.approx(list(expected[theirs]), rel=1e-7, abs=0)


def figures(lines):
    return [line[name] for line in lines for name in ("statistic", "p_value")]


@pytest.mark.parametrize("shape", [(200, 3, 4), (60, 5, 2), (90, 2, 7), (7, 3, 3)])
def test_manova_equals_statsmodels(con, shape):
    frame = shifted(*shape)
    assert_as_statsmodels(rows_of(fpduck.manova(con, frame, "label")), frame, "label", frame.columns[:-1])


def test_manova_of_one_feature_is_the_analysis_of_variance(con):
    frame = shifted(90, 1, 3)
    expected = stats.f_oneway(*(part.x0 for _, part in frame.groupby("label")))
    assert column(rows_of(fpduck.manova(con, frame, "label")), "p_value") == pytest.approx(
        [expected.pvalue] * 4
    )


def test_manova_leaves_out_incomplete_rows_and_idle_features(con, iris):
    frame = iris.assign(flat=0.1, twice=2 * iris.a, empty=np.nan, number=np.arange(150))
    frame.loc[::7, "b"], frame.loc[3, "c"], frame.loc[4, "species"] = np.nan, np.inf, None
    complete = frame.drop(index=3).dropna(subset=["b", "species"])
    con.register("flowers", frame)
    found = rows_of(con.sql("WITH f AS (FROM flowers) FROM fp_manova('f', 'SPECIES')"))
    assert_as_statsmodels(found, complete, "species", SIZES)
    assert (found[0]["rows"], found[0]["features"]) == (len(complete), "a, b, c, d")
    assert '"empty", "flat", "twice"' in found[0]["notes"] and "24" in found[0]["notes"]


def test_notes_name_skipped_whole_numbers_and_a_constant_feature(con, iris):
    frame = iris.assign(flat=0.1, number=np.arange(150), multiplicity=1)
    for call in (partial(fpduck.manova, label="species"), fpduck.normality):
        assert rows_of(call(con, frame))[0]["notes"].count('listed in features: "number";') == 1
        notes = rows_of(call(con, frame, features=["flat"]))[0]["notes"]
        assert re.search('constant.*"flat"', notes) and not re.search("too few|whole", notes)


def test_manova_on_degenerate_tables(con):
    few = rows_of(fpduck.manova(con, shifted(5, 9, 2), "label"))
    assert figures(few) == [None] * 8 and "too few" in few[0]["notes"]
    apart = pd.DataFrame({"label": list("aabb"), "x": [1.0, 1.0, 2.0, 2.0]})
    assert column(rows_of(fpduck.manova(con, apart, "label")), "p_value") == [0] * 4
    refused(lambda: fpduck.manova(con, apart[:2], "label"), "two classes")
    refused(lambda: fpduck.manova(con, apart[:0], "label"), "two classes")


def test_normality_equals_the_published_values_for_iris_setosa(con, iris):
    """Korkmaz, Goksuluk and Zararsiz, "MVN: an R package for assessing multivariate normality", 2014;
    Doornik and Hansen, "An omnibus test for univariate and multivariate normality", 2008."""
    found = rows_of(fpduck.normality(con, iris))
    assert column(found, "levels")[::5] == ["species=setosa", "species=versicolor", "species=virginica"]
    assert column(found, "test")[:5] == list(normality.TESTS)
    published = [25.66434, 0.1771859, 1.294992, 0.1953229, 0.9488453, 0.04995356, 31.51803, 2.187653e-6]
    assert figures(found[:4]) == pytest.approx(published, rel=2e-6)
    assert figures(found[4:5]) == pytest.approx([24.4145, 0.0020], abs=5e-5)
    sepals = rows_of(fpduck.normality(con, iris[:50], [], ["a", "b"]))
    assert figures(sepals[:4]) == pytest.approx(
        [0.760, 0.944, 0.093, 0.926, 0.286, 0.915, 2.698, 0.245], abs=5e-4
    )


@pytest.mark.parametrize("rows", [9, 300])
def test_royston_of_one_light_tailed_feature_is_shapiro_wilk(rows):
    x = np.random.default_rng(1).uniform(size=(rows, 1))
    assert normality.royston(x)[1] == pytest.approx(stats.shapiro(x[:, 0]).pvalue, rel=1e-4)


def test_large_groups_are_sampled_by_seed_whatever_the_order_and_units(con):
    frame = shifted(5000, 3, 1)
    found = rows_of(fpduck.normality(con, frame))
    assert column(found, "rows") == [5000] * 5
    assert column(found, "sample_rows") == [5000, 5000, 2000, 2000, 5000]
    assert min(column(found, "p_value")) > 0.01
    other = frame[::-1].assign(x1=frame.x1 * 1e-9, x2=frame.x2 + 1e6)
    assert figures(rows_of(fpduck.normality(con, other))) == pytest.approx(figures(found), rel=1e-5)
    reseeded = rows_of(fpduck.normality(con, frame, seed=1))
    assert reseeded[2]["statistic"] != pytest.approx(found[2]["statistic"])
    assert max(column(rows_of(fpduck.normality(con, frame.assign(x0=np.exp(frame.x0)))), "p_value")) < 1e-6


def test_normality_of_small_and_degenerate_groups(con, iris):
    frame = iris[:53].assign(flat=0.1, total=iris.a + iris.b, empty=np.nan)
    found = rows_of(fpduck.normality(con, frame))
    assert figures(found[:5]) == pytest.approx(figures(rows_of(fpduck.normality(con, iris[:50]))))
    assert '"empty", "flat", "total"' in found[0]["notes"]
    assert figures(found[5:]) == [None] * 10 and "too few" in found[5]["notes"]
    assert "rough" in rows_of(fpduck.normality(con, iris[:12]))[0]["notes"]


def test_association_equals_scipy_and_scikit_learn(con):
    frame = plants().assign(site=lambda rows: rows.segment.map({"A": "north", "B": "north", "C": "south"}))
    found = rows_of(fpduck.association(con, frame, "segment", ignore="plant"))
    assert found[0]["factor"] == "site" and len(found) == 3
    for line in found:
        table = pd.crosstab(frame[line["factor"]], frame.segment)
        shared = mutual_info_score(frame[line["factor"]], frame.segment)
        assert line["levels"] == len(table)
        assert line["cramers_v"] == pytest.approx(stats.contingency.association(table))
        assert line["theils_u"] == pytest.approx(shared / stats.entropy(table.sum()))
        assert line["theils_u_reverse"] == pytest.approx(shared / stats.entropy(table.sum(axis=1)))


def test_association_takes_a_label_of_codes_and_leaves_out_null_labels(con):
    frame = pd.DataFrame({"label": ["1", "2", "1", "2", None], "kind": list("ababc")})
    assert fpduck.association(con, frame, "label").fetchall() == [("kind", 2, 1.0, 1.0, 1.0)]


def test_pareto(con):
    con.sql("""CREATE TABLE faults AS FROM (VALUES ('Jam', 50), (' jam', 10), (NULL, 30), ('NULL', 6),
               ('x', 4)) AS t("the cause", multiplicity)""")
    assert con.sql("FROM fp_pareto('faults', ['the cause'])").fetchall() == [
        ("the cause", "Jam", 60, 0.6, True),
        ("the cause", None, 30, 0.9, True),
        ("the cause", "NULL", 6, 0.96, False),
        ("the cause", "x", 4, 1.0, False),
    ]
    assert con.sql("SELECT count(*) FROM fp_pareto('faults', coverage := 0.95) WHERE kept").fetchall() == [
        (3,)
    ]


CALLS = {
    "manova": lambda con, source: fpduck.manova(con, source, "segment", ["speed", "waste"]),
    "normality": lambda con, source: fpduck.normality(con, source, ["machine"], ["speed", "waste"]),
    "association": lambda con, source: fpduck.association(con, source, "segment", ["machine", "shift"]),
    "pareto": lambda con, source: fpduck.pareto(con, source, ["machine", "shift"]),
}


@pytest.mark.parametrize("call", CALLS)
def test_multiplicities_and_files_equal_the_rows_spelt_out(con, call, tmp_path):
    frame = plants().assign(multiplicity=lambda rows: 2 * (rows.hour % 7))
    frame.to_csv(tmp_path / "counted.csv", index=False)
    spelt = frame.loc[frame.index.repeat(frame.multiplicity)].drop(columns="multiplicity")
    found, expected = (rows_of(CALLS[call](con, source)) for source in (tmp_path / "counted.csv", spelt))
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected):
        assert {**one, "notes": ""} == pytest.approx({**other, "notes": ""})


@pytest.mark.parametrize("call", ["normality", "association", "pareto"])
def test_an_empty_source_gives_no_rows(con, call):
    con.register("plants", plants())
    assert CALLS[call](con, con.sql("FROM plants LIMIT 0")).fetchall() == []


def test_a_stored_view_of_manova_follows_the_data(con):
    con.from_df(shifted(60, 2, 2)).create("t")
    con.sql("CREATE VIEW v AS FROM fp_manova('t', 'label', ['x0', 'x1'])")
    con.sql("INSERT INTO t FROM t")
    assert con.execute("SELECT DISTINCT rows FROM v WHERE df1 > ?", [0]).fetchall() == [(120,)]


def test_refusals(con):
    frame = plants()
    refused(lambda: fpduck.manova(con, frame, "segmnt"), "Did you mean 'segment'")
    refused(lambda: fpduck.manova(con, frame, None), "needs label")
    refused(lambda: fpduck.manova(con, frame, "segment", ["machine"]), '"machine"', "no number")
    refused(lambda: fpduck.normality(con, frame[["machine", "hour"]]), "features")
    refused(lambda: fpduck.association(con, frame[["segment", "speed"]], "segment"), "factors")
    refused(lambda: fpduck.pareto(con, frame, coverage=90), "coverage")
