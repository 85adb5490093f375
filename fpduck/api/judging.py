"""Judge a model."""

from __future__ import annotations

from typing import Any

from fpduck.api.declare import Connection, Names, Options, Relation, Source, Span, call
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
    "average_precision: Of `positive`, or else of the rarer of two classes, or the mean of more.",
    "rmse: With a target, in place of the figures for classes: the root mean squared error.",
    "mae: The mean absolute error.",
    "r2: 1 minus the squared error over that of these bags' mean.",
    "coverage: The share of targets that lie between `low` and `high`.",
    "baseline_rmse: That of always predicting these bags' mean.",
]
HELD_OUT = [
    KEY,
    "fold: The fold in which it was held out.",
    *("label", "target", "prediction", "probability", "positive_probability", "low", "high"),
]


@call(planner="evaluate", rows="call", columns=METRICS, example="FROM fp_evaluate('segments', 'this_month');")
def evaluate(
    con: Connection,
    model: str,
    source: Source,
    *,
    version: int | None = None,
    positive: Any = None,
    coverage: float = 0.9,
) -> Relation:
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
        "average_precision: The mean precision of an alarm at each of its bags' probabilities.",
    ],
    example="FROM fp_class_metrics('segments', 'this_month');",
)
def class_metrics(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """Shows how a model does on each class."""


@call(
    planner="validate",
    served=False,
    rows="bag",
    columns=HELD_OUT,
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
    positive: Any = None,
    coverage: float = 0.9,
) -> Relation:
    """Gives each bag's verdict from a model that did not see it. Stores nothing."""


@call(
    planner="validate",
    served=False,
    arguments={"folds": "How many periods the later half of the bags is cut into."},
    rows="bag of the later half",
    columns=[
        *HELD_OUT,
        "moment: The bag's `as_of`, or else the time of its last row.",
        "gap: The gap that was kept, in days or in the units of a numeric `time`.",
    ],
    example="""
        WITH dated AS (SELECT *, DATE '2024-01-01' + bag::INTEGER AS day FROM history)
        FROM fp_backtest('dated', bag := 'bag', label := 'label', time := 'day', gap := INTERVAL 7 DAY);""",
)
def backtest(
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
    folds: int = 4,
    gap: Span | None = None,
    positive: Any = None,
    coverage: float = 0.9,
) -> Relation:
    """Gives each later bag's verdict from a model that saw only earlier ones. Stores nothing."""


@call(
    planner="compare",
    served=False,
    arguments={
        "methods": "Methods of `fp_fit`, or baselines. By default 'evidence' and the usual baselines.",
        "folds": "How many folds: 5, or with `forward` 4.",
        "forward": "Whether to use the periods of `fp_backtest` in place of random folds.",
    },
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
    folds: int | None = None,
    fold: str | None = None,
    seed: int = 0,
    forward: bool = False,
    gap: Span | None = None,
    positive: Any = None,
    coverage: float = 0.9,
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
