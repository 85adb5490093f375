"""Fit and maintain models."""

from __future__ import annotations

from fpduck.api.declare import Connection, File, Names, Options, Relation, Source, Span, call

FITTED = [
    "model",
    "model_version",
    "method",
    "bags",
    "rows",
    "classes",
    "factors",
    "features",
    "ignored: The source's other columns.",
    "missing_values: How many readings were NULL, NaN or infinite.",
    "cv_accuracy: The share of held-out bags that were classified rightly.",
    "majority_accuracy: What always naming the largest class would get.",
    "notes",
    "target: The column predicted, if it is a number.",
    "time: The column that orders a bag's rows, given or inferred.",
    "split_by: The column whose bags stayed in one fold, given or inferred.",
    "cv_skill: 1 minus the held-out loss over that of the base rates or the mean. 0 is useless, 1 perfect.",
    "forward_skill: The skill on later bags of a fit on earlier ones, if bags have a place in time.",
    "cv_rmse: With a target: the root mean squared error on held-out bags.",
    "baseline_rmse: With a target: that of always predicting the mean.",
]
LISTED = [
    *FITTED,
    "fitted_at: When, in UTC.",
    "format_version: The format in which it is stored.",
    "is_current: Whether calls use this version unless told otherwise.",
    "was_current: Whether it is or ever was.",
]


@call(
    planner="fit",
    writes=True,
    arguments={
        "label": "The column that holds each bag's class. Without one, the model only finds anomalies."
    },
    rows="call",
    columns=FITTED,
    example="CALL fp_fit('segments', 'history', bag := 'bag', label := 'label', factors := ['q1', 'q2']);",
)
def fit(
    con: Connection,
    model: str,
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
    gap: Span | None = None,
    promote: bool = True,
) -> Relation:
    """Learns from the source's bags, and stores the result as a new version of the model."""


@call(
    planner="update",
    writes=True,
    arguments={
        "existing": "What to do with a bag that the model has with other rows: 'replace' or 'add'.",
        "version": "The version to start from. By default the current one, or with `promote := false` "
        "the waiting one.",
    },
    rows="call",
    columns=[
        *FITTED,
        "added: New bags.",
        "replaced: Bags whose rows were replaced.",
        "skipped: Bags that the model already had, with the same rows.",
    ],
    example="CALL fp_update('segments', 'this_month');",
)
def update(
    con: Connection,
    model: str,
    source: Source,
    *,
    existing: str | None = None,
    promote: bool = True,
    version: int | None = None,
) -> Relation:
    """Stores a new version that has also learnt from these labelled rows. The earlier rows are not needed."""


@call(
    planner="promote",
    writes=True,
    arguments={
        "source": "Labelled bags that neither version was fitted on: at least 20.",
        "version": "The version to judge. By default the newest, if it was never current.",
    },
    rows="call",
    columns=[
        "promoted: Whether it is now the current one.",
        "model_version: The version judged.",
        "loss: Its loss on these bags.",
        "current_loss: That of the version that was current.",
        "metric: 'log_loss'; 'rmse' for a target; 'error_rate' if a method has no probabilities.",
        "bags",
    ],
    example="""
        CALL fp_fit('segments', 'history', bag := 'bag', label := 'label', promote := false);
        WITH latest AS (FROM fp_simulate(bags := 40, first_bag := 2001))
        FROM fp_promote('segments', 'latest');""",
)
def promote(con: Connection, model: str, source: Source, *, version: int | None = None) -> Relation:
    """Makes a version the current one if its loss on these bags is no higher, within about 2%."""


@call(planner="versions", rows="model", columns=LISTED, example="FROM fp_models();")
def models(con: Connection) -> Relation:
    """Lists the current version of each model."""


@call(planner="versions", rows="version", columns=LISTED, example="FROM fp_history('segments');")
def history(con: Connection, model: str) -> Relation:
    """Lists every version of a model that is kept."""


@call(
    planner="versions",
    writes=True,
    arguments={"version": "The version to go back to. `fp_history` lists them."},
    rows="call",
    columns=LISTED,
    example="CALL fp_restore('segments', 1);",
)
def restore(con: Connection, model: str, version: int) -> Relation:
    """Makes that version the current one, for every view. It also undoes this connection's `fp_drop`."""


@call(
    planner="transfer",
    writes=True,
    arguments={"path": "The file to write. It replaces an earlier export, but no other file."},
    rows="call",
    columns=["model", "model_version", "path: The file written.", "bytes: Its size."],
    example="CALL fp_export('segments', 'segments.fpduck');",
)
def export(con: Connection, model: str, path: File, *, version: int | None = None) -> Relation:
    """Writes one version of a model to one file."""


@call(
    planner="transfer",
    writes=True,
    arguments={"path": "A file written by `fp_export`."},
    rows="call",
    columns=LISTED,
    example="CALL fp_import('copy', 'segments.fpduck');",
)
def import_(con: Connection, model: str, path: File, *, promote: bool = True) -> Relation:
    """Stores an exported model as a new version under this name."""


@call(
    planner="versions",
    writes=True,
    rows="call",
    columns=["model", "versions: How many were removed."],
    example="CALL fp_drop('copy');",
)
def drop(con: Connection, model: str) -> Relation:
    """Removes every version of a model."""
