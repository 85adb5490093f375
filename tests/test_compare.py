import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import fpduck
from fpduck.api import read
from fpduck.calls.validate import narrowed
from fpduck.methods import baselines
from fpduck.methods.baselines import BASELINES, inputs, neighbours, on_rows
from fpduck.methods.baselines.summaries import QUANTILES, summaries
from tests.plants import ROLES, column, plants, refused, rows_of

CLASSIFIERS = [name for name, own in BASELINES.items() if "label" in own.roles and not own.needs_time]


def compare(con, source, methods, **arguments):
    return rows_of(fpduck.compare(con, source, methods=methods, **{**ROLES, "folds": 2, **arguments}))


def as_data(con, rows, **roles):
    return narrowed(read(con, rows, needs="rows", **{**ROLES, **roles}), "rows")


def test_the_default_is_the_rule_and_what_users_build_today(con):
    con.register("rows", plants(bags=18, rows=8))
    found = con.sql("""FROM fp_compare('rows', bag := 'plant', label := 'segment',
        factors := ['machine'], features := ['speed', 'waste'], folds := 2)""")
    assert found.columns == [
        *["method", "bags", "seen_bags", "accuracy", "balanced_accuracy", "macro_f1", "log_loss", "auc"],
        *["unclassified", "majority_accuracy", "seconds", "notes", "average_precision"],
    ]
    assert column(rows_of(found), "method") == ["evidence", *baselines.PEERS]


def test_methods_get_the_folds_of_cross_validation_and_their_own_options(con):
    rows = plants(bags=45)
    rows["speed"] += np.random.default_rng(0).normal(0, 8, len(rows))
    found = compare(con, rows, ["paper", "Evidence", "lda"], options={"tau": 0.9}, seed=3)
    for line, options in zip(found, [{"tau": 0.9}, None]):
        alone = fpduck.cross_validate(
            con, rows, method=line["method"], options=options, folds=2, seed=3, **ROLES
        )
        right = alone.aggregate("avg((label IS NOT DISTINCT FROM prediction)::INT)").fetchall()[0][0]
        assert line["accuracy"] == pytest.approx(right) and right < 1


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_baseline_learns_from_features_alone_and_from_factors_alone(con, name):
    rows = plants(bags=40, rows=10, classes="AB")
    rows["speed"] += 6 * (rows["segment"] == "B") - 40 * (rows["machine"] == "lathe")
    rows["shift"] = rows["shift"].where(rows["hour"] < 2, rows["segment"])
    rows["holdout"] = np.where(rows["plant"] < "P010", 1, np.nan)
    for empty in ("factors", "features"):
        assert compare(con, rows, name, fold="holdout", **{empty: []})[0]["accuracy"] >= 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_baseline_takes_degenerate_bags(con, name):
    """One row a bag, a class of one, a class only in the test, gaps, a constant and a glitch."""
    rows = plants(bags=7, rows=1).assign(segment=list("AABBCDA"), constant=0.1, nothing=np.nan)
    rows.loc[0, "speed"], rows.loc[6, "waste"], rows.loc[6, "shift"] = np.nan, 1e70, "new"
    rows["holdout"] = np.where(rows.index > 4, 1, np.nan)
    line = compare(con, rows, name, fold="holdout", features=["speed", "waste", "constant", "nothing"])[0]
    assert (line["bags"], line["unclassified"]) == (2, 0)
    assert np.isfinite(line["log_loss"]) if "svm" not in name else line["log_loss"] is None


def test_the_regressors_learn_a_number_in_any_units(con):
    rows = plants(bags=60, rows=8)
    rows["speed"] += (number := rows["plant"].str[1:].astype(int) % 20) - 40 * (rows["machine"] == "lathe")
    names, roles = list(baselines.usual_baselines("target", timed=True)), {"label": None, "time": "hour"}
    found = compare(con, rows.assign(y=1e9 + number / 1000), names, target="y", **roles)
    assert len(found) == 7 and min(column(found, "r2")) > 0.7
    assert column(found, "baseline_rmse") == pytest.approx([number.std(ddof=0) / 1000] * 7, rel=1e-3)
    refused(
        lambda: compare(con, rows.assign(y=number), "lda", target="y", **roles), "cannot predict a target"
    )


def test_row_order_and_multiplicity_change_nothing(con):
    rows = plants(bags=18, rows=6)
    rows["speed"] += np.random.default_rng(0).normal(0, 8, len(rows))
    counted = rows.assign(multiplicity=1 + rows["hour"] % 3)
    spelt = rows.loc[rows.index.repeat(counted["multiplicity"])].sample(frac=1, random_state=0)
    names = ["logistic", "random_forest", "fuzzy_knn"]
    one, other = (column(compare(con, source, names), "log_loss") for source in (counted, spelt))
    assert one == pytest.approx(other)


def test_sampling_is_said_and_keeps_a_rare_class(con):
    rows = plants(bags=12, rows=5).assign(
        multiplicity=lambda rows: np.where(rows["segment"] == "C", 1, 10**9)
    )
    sample = inputs.training_rows(as_data(con, rows), 1000)
    assert np.bincount(sample.label).tolist() == [500, 500, 20]
    assert "sample of about 30,000 rows" in compare(con, rows, "lda")[0]["notes"]
    assert compare(con, plants(), "lda")[0]["notes"] == ""


def test_summaries_equal_a_group_by(con):
    rows = plants(bags=9, rows=11).assign(multiplicity=lambda rows: 1 + rows["hour"] % 2)
    rows.loc[(rows["hour"] == 3) | (rows["plant"] == "P004"), "waste"] = np.nan
    data = as_data(con, rows)
    found = summaries(data, data)[0]
    spelt = rows.loc[rows.index.repeat(rows["multiplicity"])]
    waste = spelt.groupby("plant")["waste"]
    expected = [waste.mean(), waste.std(ddof=0), *map(waste.quantile, QUANTILES)]
    expected.append(spelt["shift"].eq("day").groupby(spelt["plant"]).mean())
    expected.append(spelt["speed"].where(spelt["machine"] == "press").groupby(spelt["plant"]).mean())
    for statistic in expected:
        assert any(np.allclose(values, statistic, equal_nan=True) for values in found.T)


@pytest.mark.parametrize(
    ("name", "reference", "tolerance"),
    [
        ("lda", LinearDiscriminantAnalysis(solver="lsqr"), 1e-4),
        ("qda", QuadraticDiscriminantAnalysis(), 0.02),
        ("mixtcomp", GaussianNB(), 1e-4),
    ],
)
def test_gaussian_baselines_equal_scikit_learn(con, name, reference, tolerance):
    rows = plants(bags=300, rows=1).query("machine == 'press'")
    data = as_data(con, rows, factors=[])
    expected = reference.fit(data.rows.x, data.label).predict_proba(data.rows.x)
    assert getattr(on_rows, name)(data, data).scores.probability == pytest.approx(expected, abs=tolerance)


def test_a_fuzzy_vote_falls_with_the_squared_distance():
    x, label, new = np.array([[1.0], [2], [-2]]), np.array([0, 1, 1]), np.zeros((1, 1))
    assert list(neighbours._memberships(x, label, new, 2, power=0))[-1][0] == pytest.approx([1 / 3, 2 / 3])
    assert list(neighbours._memberships(x, label, new, 2, power=2))[-1][0] == pytest.approx([2 / 3, 1 / 3])


def test_mi_svm_finds_the_one_row_that_a_majority_misses(con):
    rows = plants(bags=60, rows=10, classes="AB")
    rows["speed"] = np.random.default_rng(0).normal(size=600) + 8 * (
        rows["segment"].eq("B") & rows["hour"].eq(0)
    )
    witness, majority = column(
        compare(con, rows, ["mi_svm", "lda"], factors=[], features=["speed"]), "accuracy"
    )
    assert witness > 0.9 > majority


def test_refusals(con, monkeypatch):
    refused(lambda: compare(con, plants(), ["extratrees"]), "Did you mean 'extra_trees'")
    refused(lambda: compare(con, plants(), []), "empty")
    refused(lambda: compare(con, plants(), ["lda"], options={"tau": 0.2}), "no option 'tau'")
