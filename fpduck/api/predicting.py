"""Predict and explain."""

from __future__ import annotations

from typing import Any

from fpduck.api.declare import Connection, Names, Relation, Source, call
from fpduck.api.glossary import KEPT, KEY

OWN = "(more): The method's own, which its page describes."


@call(
    planner="predict",
    rows="bag",
    columns=[
        KEY,
        KEPT,
        "prediction",
        "probability",
        "positive_probability",
        "low",
        "high",
        "runner_up: The second likeliest class.",
        "status",
        "rows",
        "known_share: The share of the bag's rows whose conditions occurred in training.",
        "measured_share: The share of its readings that are not missing.",
        "model_version",
    ],
    example="FROM fp_predict('segments', 'this_month', keep := ['label']);",
)
def predict(
    con: Connection,
    model: str,
    source: Source,
    *,
    keep: Names | None = None,
    version: int | None = None,
    positive: Any = None,
    coverage: float = 0.9,
) -> Relation:
    """Gives a verdict on each bag. A view over it follows new rows and refits."""


@call(
    planner="predict",
    rows="bag and class",
    columns=[
        KEY,
        KEPT,
        "class",
        "probability: Of that class.",
        "rank: 1 for the prediction.",
        OWN,
        "status",
        "model_version",
    ],
    example="FROM fp_scores('segments', 'this_month') WHERE bag = 1001;",
)
def scores(
    con: Connection, model: str, source: Source, *, version: int | None = None, keep: Names | None = None
) -> Relation:
    """Gives each bag's probability of every class, also where the verdict is withheld."""


@call(
    planner="explain",
    arguments={
        "per": "'reason', or 'feature' to sum each feature's reasons. The others go in a last row.",
        "top": "How many of a bag's largest supports to show. The others go in a last row.",
        "positive": "A class to explain, over the likeliest other one, in place of the prediction.",
    },
    rows="bag and reason, or feature",
    columns=[
        KEY,
        "levels",
        "reason: What about the feature counts, such as 'high' or 'wide spread'.",
        "feature",
        "support: Log-odds for the prediction over the runner-up, or part of a number. A bag's add up.",
        "value: The bag's reading, in your units.",
        "typical: That of all classes under the same conditions.",
        OWN,
    ],
    example="FROM fp_explain('segments', 'this_month') WHERE bag = 1001;",
)
def explain(
    con: Connection,
    model: str,
    source: Source,
    *,
    version: int | None = None,
    per: str = "reason",
    top: int | None = None,
    positive: Any = None,
) -> Relation:
    """Gives the reasons for each verdict, strongest first."""


@call(
    planner="explain",
    rows="bag",
    columns=[
        KEY,
        KEPT,
        "score: The bag's distance from the training bags. Larger is stranger.",
        "p_value: The share of held-out training bags that scored as high.",
        "levels: The conditions under which it departs most.",
        "feature: The feature that departs most.",
        "model_version",
        "summary: What about that feature departs, such as its mean, spread or slope.",
        "value: The bag's value of that, in your units.",
        "typical: The usual value under the same conditions.",
    ],
    example="FROM fp_anomalies('segments', 'this_month') ORDER BY score DESC LIMIT 3;",
)
def anomalies(
    con: Connection, model: str, source: Source, *, keep: Names | None = None, version: int | None = None
) -> Relation:
    """Tells how far each bag is from the training bags. The model needs no label."""


@call(
    planner="describe",
    rows="class, conditions and feature",
    columns=[
        "class",
        "levels",
        "feature",
        "bags",
        "rows",
        "mean: Of those rows.",
        "sd: Their standard deviation.",
    ],
    example="FROM fp_fingerprints('segments') WHERE feature = 'x1';",
)
def fingerprints(con: Connection, model: str, *, version: int | None = None) -> Relation:
    """Shows what each class looked like in training, under each set of conditions."""


@call(
    planner="effects",
    rows="class and summary that matters, strongest first",
    columns=[
        "class: Whose probability changes. NULL for a number.",
        "feature: The feature; for a level's share of the rows, its factor.",
        "summary: What about it, such as mean, sd, max or slope. It is taken like for like.",
        "levels: The level that the summary is limited to, if one.",
        "importance: The standard deviation, over bags, of the change that this summary makes.",
        "low: Its 10th percentile, in your units; a lower one if it acts only further out.",
        "high: Its 90th percentile, or a higher one.",
        "effect: The mean change in the probability or prediction, as it goes from low to high.",
    ],
    example="FROM fp_effects('segments') LIMIT 5;",
)
def effects(con: Connection, model: str, *, version: int | None = None) -> Relation:
    """Shows what drives a model as a whole."""


@call(
    planner="describe",
    arguments={"name": "The table's name. Each method's page lists them."},
    rows="row of that table",
    columns=[OWN],
    example="FROM fp_details('segments', 'weights');",
)
def details(con: Connection, model: str, name: str, *, version: int | None = None) -> Relation:
    """Shows one of the method's own tables."""
