"""Watch a model in use."""

from __future__ import annotations

from fpduck.api.declare import Connection, Names, Relation, Source, call


@call(
    planner="drift",
    arguments={
        "per": "A column, or list of columns, each value of which is tested apart, such as a month.",
        "time": "The column that dates the rows, if it is not the model's own.",
    },
    rows="value of `per`, and feature",
    columns=[
        "(per): The columns named in `per`.",
        "feature",
        "bags: How many could be compared with training.",
        "shift: Their mean less training's under the same conditions, in the feature's units.",
        "spread_ratio: Their standard deviation over training's.",
        "p_value: Of no change in either.",
        "since: With a time, and a p-value under 0.01: when the change most likely began.",
        "shift_since: The shift from then on.",
        "missing_share: The share of the readings that are missing. `p_value` tests only the others.",
        "training_missing_share: The same, in training.",
        "levels: NULL, or the one level that the figures are of, where a lone feature moved most there.",
    ],
    example="FROM fp_drift('segments', 'this_month');",
)
def drift(
    con: Connection,
    model: str,
    source: Source,
    *,
    per: Names | None = None,
    time: str | None = None,
    version: int | None = None,
) -> Relation:
    """Tests whether each feature has changed since training, comparing like with like."""
