import numpy as np
import pytest
from sklearn import metrics as reference

from fpduck.learners import metrics


def verdicts(classes, bags=300):
    rng = np.random.default_rng(classes)
    label = rng.choice(classes, bags, p=rng.dirichlet(np.full(classes, 5)))
    # Small whole numbers give ties and zeros.
    votes = rng.integers(0, 4, (bags, classes)) + np.eye(classes)[label] * rng.integers(0, 3, (bags, 1))
    votes[:, 0] += votes.sum(axis=1) == 0
    probability = votes / votes.sum(axis=1, keepdims=True)
    return label, probability.argmax(axis=1), probability


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_summary_equals_scikit_learn(classes):
    label, prediction, probability = verdicts(classes)
    scores = probability[:, 1] if classes == 2 else probability
    assert metrics.summary(label, prediction, probability) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(label, prediction),
            "balanced_accuracy": reference.balanced_accuracy_score(label, prediction),
            "macro_f1": reference.f1_score(label, prediction, average="macro"),
            "log_loss": reference.log_loss(label, probability),
            "auc": reference.roc_auc_score(label, scores, multi_class="ovr"),
            "unclassified": 0,
            "majority_accuracy": np.bincount(label).max() / len(label),
        },
        rel=1e-12,
    )


def test_per_class_equals_scikit_learn_with_unclassified_bags():
    label, prediction, _ = verdicts(4)
    prediction[::7] = -1
    table = metrics.per_class(label, prediction, 4)
    expected = reference.precision_recall_fscore_support(label, prediction, labels=range(4))
    for name, values in zip(["precision", "recall", "f1", "bags"], expected):
        assert table[name] == pytest.approx(values)
    for k in range(4):
        assert table["specificity"][k] == pytest.approx(reference.recall_score(label != k, prediction != k))
        assert table["npv"][k] == pytest.approx(reference.precision_score(label != k, prediction != k))


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_a_class_that_is_only_predicted_counts_as_in_scikit_learn():
    label, prediction = np.array([0, 0, 3, 3, 3]), np.array([0, 1, 3, 3, 0])
    found = metrics.summary(label, prediction, None)
    assert found["macro_f1"] == pytest.approx(reference.f1_score(label, prediction, average="macro"))
    assert found["balanced_accuracy"] == pytest.approx(reference.balanced_accuracy_score(label, prediction))
    assert np.isnan([found["log_loss"], found["auc"]]).all()


def test_a_label_that_the_model_lacks_has_probability_zero():
    label, probability = np.array([0, 1, 2]), np.array([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]])
    widened = np.pad(probability, [(0, 0), (0, 1)])
    assert metrics.log_loss(label, probability) == pytest.approx(reference.log_loss(label, widened))
    assert metrics.auc(label, probability) == reference.roc_auc_score(label, widened, multi_class="ovr")


def test_auc_of_one_class_is_undefined():
    assert np.isnan(metrics.auc(np.zeros(3, int), np.full((3, 2), 0.5)))


def test_calibration_error_weighs_each_bin_by_its_bags():
    right, confidence = np.array([True, False, True, True]), np.array([0.65, 0.65, 0.65, 1.0])
    assert metrics.calibration_error(right, confidence) == pytest.approx(0.75 * (2 / 3 - 0.65))
