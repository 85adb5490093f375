"""A model's row in the catalogue."""

from typing import Any

from fpduck.core.errors import ModelError

FORMAT_VERSION = 2
# A method's models of an earlier format than this cannot be scored: `calls.upgrade` fits them anew.
REBUILT_BEFORE = {"evidence": 2}
Record = dict[str, Any]

_FITTED = {
    "model": "VARCHAR",
    "model_version": "INTEGER",
    "method": "VARCHAR",
    "bags": "BIGINT",
    "rows": "BIGINT",
    "classes": "INTEGER",
    "factors": "VARCHAR",
    "features": "VARCHAR",
    "ignored": "VARCHAR",
    "missing_values": "BIGINT",
    "cv_accuracy": "DOUBLE",
    "majority_accuracy": "DOUBLE",
    "notes": "VARCHAR",
}
_ADDED_IN_FORMAT_2 = {
    **dict.fromkeys(["target", "time", "split_by"], "VARCHAR"),
    **dict.fromkeys(["cv_skill", "forward_skill", "cv_rmse", "baseline_rmse"], "DOUBLE"),
}
_STORED = {"fitted_at": "TIMESTAMP", "format_version": "INTEGER", "is_current": "BOOLEAN"}

SUMMARY = {**_FITTED, **_ADDED_IN_FORMAT_2}  # what a fit reports
LISTING = {**_FITTED, **_STORED, **_ADDED_IN_FORMAT_2, "was_current": "BOOLEAN"}  # what fp_history shows
CATALOGUE = {**LISTING, "settings": "VARCHAR", "checksum": "VARCHAR"}


def as_columns(records: list[Record], columns: dict[str, str]) -> dict[str, list[Any]]:
    return {name: [record.get(name) for record in records] for name in columns}


def completed(record: Record) -> Record:
    """With the columns that format 1 lacks. In that, each version was current when it was new."""
    return {
        **dict.fromkeys(_ADDED_IN_FORMAT_2),
        **record,
        "was_current": record.get("was_current") is not False,
    }


def named(records: list[Record], model: str) -> list[Record]:
    return [record for record in records if str(record["model"]).casefold() == model.casefold()]


def chosen(versions: list[Record], version: int | None) -> Record:
    """That version of one model, or else the current one."""
    model = versions[0]["model"]
    if version is None:
        if len(current := [record for record in versions if record["is_current"]]) == 1:
            return current[0]
        if all(record["was_current"] is False for record in versions):
            raise ModelError(
                f"no version of the model '{model}' is promoted yet. Use fp_promote or fp_restore."
            )
        raise damaged(model, "it has no one current version")
    for record in versions:
        if record["model_version"] == version:
            return record
    kept = ", ".join(str(record["model_version"]) for record in versions)
    raise ModelError(f"the model '{model}' has no version {version}. It has {kept}.")


def waiting(versions: list[Record]) -> Record | None:
    """The newest version, if it was never current. Earlier ones have been passed over."""
    newest = max(versions, key=lambda record: record["model_version"], default=None)
    return None if newest is None or newest["was_current"] else newest


def damaged(model: str, cause: str) -> ModelError:
    return ModelError(
        f"the model '{model}' is damaged: {cause}. Use fp_restore or fp_import, or fit it again."
    )
