"""Judge a model."""

from __future__ import annotations

from typing import Any

from fpduck.api.declare import Connection, Names, Options, Relation, Source, call
from fpduck.api.glossary import KEY

METRICS = [
    "bags: Labelled bags judged.",
    "seen_bags: Those that the model was fitted on. Unless this is 0, the figures flatter it.",
    "accuracy: The share of bags that are right. A withheld verdict is wrong.",
    "balanced_accuracy: The mean recall of the classes.",
    "macro_f1: The mean F1 of the classes.",
    "log_loss: The mean of -ln(probability of the true class).",
    "auc: The area under the ROC curve; with more classes, the mean of each against the rest.",
    "unclassified: Bags with a NULL prediction.",
    "majority_accuracy: The share of the commonest label: the accuracy to beat.",
]


@call(planner="evaluate", rows="call", columns=METRICS, example="FROM fp_evaluate('segments', 'this_month');")
def evaluate(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """Scores a stored model on labelled bags."""


@call(
    planner="evaluate",
    rows="label and prediction",
    columns=["label", "prediction", "bags", "stage: For the paper's rule: the stage that decided."],
    example="FROM fp_confusion('segments', 'this_month');",
)
def confusion(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """Shows which classes a model mixes up."""


@call(
    planner="evaluate",
    rows="class",
    columns=[
        "class",
        "bags",
        "precision: Of the bags predicted to be of this class, the share that are.",
        "recall: Of the bags of this class, the share predicted to be.",
        "specificity: Of the other bags, the share not predicted to be.",
        "npv: Of the bags not predicted to be of this class, the share that are not.",
        "f1: The harmonic mean of precision and recall.",
    ],
    example="FROM fp_class_metrics('segments', 'this_month');",
)
def class_metrics(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """Shows how a model does on each class."""


@call(
    planner="validate",
    served=False,
    rows="bag",
    columns=[KEY, "fold: The fold in which it was held out.", "label", "prediction", "probability"],
    example="FROM fp_cross_validate('history', bag := 'bag', label := 'label', folds := 2);",
)
def cross_validate(
    con: Connection,
    source: Source,
    *,
    bag: Names,
    label: str | None = None,
    target: str | None = None,
    time: str | None = None,
    factors: Names | None = None,
    features: Names | None = None,
    ignore: Names | None = None,
    split_by: str | None = None,
    method: str = "evidence",
    options: Options = None,
    folds: int = 5,
    fold: str | None = None,
    seed: int = 0,
) -> Relation:
    """Gives each bag's verdict from a model that did not see it. Stores nothing."""


@call(
    planner="validate",
    served=False,
    arguments={"methods": "Methods of `fp_fit`, or competitors. By default 'evidence' and five usual ones."},
    rows="method",
    columns=["method", *METRICS, "seconds: Spent fitting and scoring.", "notes"],
    example="FROM fp_compare('history', bag := 'bag', label := 'label', methods := ['evidence', 'lda']);",
)
def compare(
    con: Connection,
    source: Source,
    *,
    bag: Names,
    label: str | None = None,
    target: str | None = None,
    time: str | None = None,
    factors: Names | None = None,
    features: Names | None = None,
    ignore: Names | None = None,
    split_by: str | None = None,
    methods: Names | None = None,
    options: Options = None,
    folds: int = 5,
    fold: str | None = None,
    seed: int = 0,
) -> Relation:
    """Cross-validates several methods on the same folds."""


@call(
    planner=None,
    arguments={
        "verdicts": "A source with the columns `label` and `positive_probability`.",
        "miss_cost": "The cost of a positive bag that raises no alarm.",
        "alarm_cost": "The cost of a false alarm.",
    },
    rows="distinct probability, and one for no alarms",
    columns=[
        "threshold: Bags at or above this probability raise an alarm.",
        "alarms: How many do.",
        "caught: Those that are positive.",
        "missed: Positive bags that raise none.",
        "false_alarms: Alarms on other bags.",
        "precision: The share of alarms that are right.",
        "recall: The share of positive bags caught.",
        "cost: Of the misses and the false alarms together.",
    ],
    example="""
        WITH verdicts(label, positive_probability) AS (VALUES (true, 0.9), (false, 0.6), (true, 0.3))
        FROM fp_thresholds('verdicts', positive := true, miss_cost := 10);""",
)
def thresholds(
    con: Connection, verdicts: Source, positive: Any, *, miss_cost: float = 1, alarm_cost: float = 1
) -> Relation:
    """Tells what each alarm threshold would have caught, missed and cost."""
