import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fpduck
from fpduck.calls.notes import HeldOutAccuracy, cautions
from tests.plants import fit, plants, refused, rows_of


def noisy(**arguments):
    """Hard enough that the model makes mistakes."""
    rows = plants(rows=8, **arguments)
    return rows.assign(speed=rows["speed"] + np.random.default_rng(1).normal(0, 6, len(rows)))


@pytest.fixture
def judged(con):
    """Labels, predictions and probabilities of 90 bags, of which the model has seen 20."""
    fit(con, noisy(bags=60))
    con.register("later", later := noisy(bags=90, first=40, seed=2))
    probability = (
        fpduck.scores(con, "m", "later").df().pivot(index="plant", columns="class", values="probability")
    )
    prediction = fpduck.predict(con, "m", "later").df()["prediction"]
    return later.groupby("plant")["segment"].first().to_numpy(), prediction.to_numpy(), probability.to_numpy()


def test_evaluate_equals_scikit_learn(con, judged):
    label, prediction, probability = judged
    assert 0.4 < np.mean(label == prediction) < 1
    assert rows_of(con.sql("FROM fp_evaluate('m', 'later')")) == [
        pytest.approx(
            {
                "bags": 90,
                "seen_bags": 20,
                "accuracy": metrics.accuracy_score(label, prediction),
                "balanced_accuracy": metrics.balanced_accuracy_score(label, prediction),
                "macro_f1": metrics.f1_score(label, prediction, average="macro"),
                "log_loss": metrics.log_loss(label, probability),
                "auc": metrics.roc_auc_score(label, probability, multi_class="ovr"),
                "unclassified": 0,
                "majority_accuracy": 1 / 3,
                "average_precision": metrics.average_precision_score(label, probability),
            }
        )
    ]


def test_confusion_and_class_metrics_equal_scikit_learn(con, judged):
    label, prediction, _ = judged
    matrix = metrics.confusion_matrix(label, prediction)
    confusion = con.sql("FROM fp_confusion('m', 'later')")
    assert confusion.columns == ["label", "prediction", "bags"]
    assert confusion.fetchall() == [("ABC"[i], "ABC"[j], matrix[i, j]) for i, j in zip(*matrix.nonzero())]
    table = con.sql("FROM fp_class_metrics('m', 'later')").df()
    assert list(table) == [
        "class",
        "bags",
        "precision",
        "recall",
        "specificity",
        "npv",
        "f1",
        "average_precision",
    ]
    expected = np.transpose(metrics.precision_recall_fscore_support(label, prediction))
    assert table[["precision", "recall", "f1", "bags"]].to_numpy() == pytest.approx(expected)


def test_a_bag_without_a_verdict_is_wrong_and_counted(con):
    fit(con, plants())
    later = plants(bags=9, first=100, seed=1)
    later.loc[later["plant"] == "P102", ["speed", "waste"]] = np.nan
    found = rows_of(fpduck.evaluate(con, "m", later))[0]
    assert (found["unclassified"], found["accuracy"]) == (1, pytest.approx(8 / 9))
    assert fpduck.confusion(con, "m", later).fetchall()[:2] == [("A", "A", 2), ("A", None, 1)]


def test_the_papers_confusion_is_by_stage(con):
    fit(con, plants(rows=40), "paper")
    later = plants(bags=9, rows=40, first=100, seed=1)
    later.loc[later["plant"] < "P103", "shift"] = "weekend"
    later = later.drop(later.index[later["plant"] == "P108"][1:])
    stages = fpduck.confusion(con, "m", later).aggregate("stage, sum(bags)").order("stage")
    assert stages.fetchall() == [(1, 5), (2, 3), (None, 1)]
    found = rows_of(fpduck.evaluate(con, "m", later))[0]
    assert (found["log_loss"], found["auc"], found["unclassified"]) == (None, None, 1)


@pytest.mark.parametrize("kind", ["str", "category"])
def test_a_class_that_the_model_lacks_is_shown(con, kind):
    fit(con, plants(classes="AB").astype({"segment": kind}))
    later = plants(bags=9, first=100).astype({"segment": kind})
    last = rows_of(fpduck.class_metrics(con, "m", later))[-1]
    assert (last["class"], last["bags"], last["recall"], last["precision"]) == ("C", 3, 0, None)
    assert fpduck.confusion(con, "m", later).fetchall()[-1][0] == "C"
    assert rows_of(fpduck.evaluate(con, "m", later))[0]["accuracy"] == pytest.approx(2 / 3)


def test_labels_keep_their_type_and_unlabelled_bags_are_left_out(con):
    rows = plants(classes=[10, 9])
    fit(con, rows)
    rows["segment"] = rows["segment"].astype("Int64").mask(rows["plant"] < "P006", pd.NA)
    assert fpduck.confusion(con, "m", rows).fetchall() == [(9, 9, 15), (10, 10, 15)]


def test_an_empty_source_has_no_figures(con):
    fit(con, rows := plants())
    con.register("rows", rows)
    con.sql("CREATE VIEW nothing_yet AS FROM rows LIMIT 0")
    assert fpduck.evaluate(con, "m", "nothing_yet").fetchall() == [(0, 0, *[None] * 5, 0, None, None)]
    assert fpduck.confusion(con, "m", "nothing_yet").fetchall() == []
    assert fpduck.class_metrics(con, "m", "nothing_yet").select("bags, f1").fetchall() == [(0, None)] * 3


def test_it_needs_labels(con):
    fit(con, plants())
    refused(lambda: fpduck.evaluate(con, "m", plants().drop(columns="segment")), '"segment"')


def test_labels_that_the_model_knows_none_of_are_refused(con):
    fit(con, plants())
    other = plants(6, classes="xy")
    for call in (fpduck.evaluate, fpduck.class_metrics):
        refused(lambda call=call: call(con, "m", other), "('x', 'y')", "('A', 'B', 'C')", "fp_confusion")
    assert fpduck.confusion(con, "m", other).sum("bags").fetchall() == [(6,)]


def test_a_lead_that_luck_could_give_is_worded_as_such(con):
    data = fpduck.api.read(con, plants(), bag="plant", label="segment", features=["speed"])
    assert cautions(data, HeldOutAccuracy(0.3, 1 / 3, 36, False), frozenset()) == [
        "no better than the majority class (0.300 against 0.333)"
    ]
    assert cautions(data, HeldOutAccuracy(0.4, 1 / 3, 36, False), frozenset()) == [
        "not clearly better than the majority class: on 36 bags, 0.400 against 0.333 may be luck"
    ]
