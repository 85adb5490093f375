import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_curve

import fpduck


def test_thresholds_equal_scikit_learns_curve(con):
    random = np.random.default_rng(0)
    score, copies = random.random(300).round(2), random.integers(1, 4, 300)
    label = random.random(300) < score**3
    verdicts = pd.DataFrame({"label": label, "positive_probability": score, "multiplicity": copies})
    found = fpduck.thresholds(con, verdicts, True, miss_cost=10, alarm_cost=0.5).df()[::-1]
    precision, recall, threshold = precision_recall_curve(label, score, sample_weight=copies)
    assert list(found.threshold) == [*threshold, np.inf]
    np.testing.assert_allclose(found.precision, [*precision[:-1], np.nan])
    np.testing.assert_allclose(found.recall, recall)
    costs = [(copies * np.where(score >= at, 0.5 * ~label, 10 * label)).sum() for at in found.threshold]
    assert list(found.cost) == costs


@pytest.mark.parametrize(
    "yes, no, positive",
    [("true", "false", "1"), ("1.0", "0.0", "true"), ("'Worn '", "'ok'", "'worn'"), ("'mW'", "'MW'", "'mW'")],
)
def test_a_case_with_no_probability_is_missed_and_one_with_no_label_is_left_out(con, yes, no, positive):
    con.execute(f"""CREATE TABLE v AS FROM (VALUES ({yes}, 0.9), ({no}, 0.9), ({yes}, NULL), (NULL, 0.5))
                    AS v(label, positive_probability)""")
    assert con.sql(f"FROM fp_thresholds('v', {positive})").fetchall() == [
        (np.inf, 0, 0, 2, 0, None, 0, 2),
        (0.9, 2, 1, 1, 1, 0.5, 0.5, 2),
    ]


@pytest.mark.parametrize(
    "columns, arguments, message",
    [
        ("'a' AS label, 0.5 AS probability", {}, "positive := class"),
        ("'b' AS label, 0.5 AS positive_probability", {}, "no \"label\" is 'a'"),
        ("'a' AS label, 0.5 AS positive_probability", {"miss_cost": -1}, "at least 0"),
    ],
)
def test_refusals(con, columns, arguments, message):
    with pytest.raises(fpduck.InputError, match=message):
        fpduck.thresholds(con, con.sql(f"SELECT {columns}"), "a", **arguments)
