"""A model's row in the catalogue."""

from typing import Any

from fpduck.core.errors import ModelError

FORMAT_VERSION = 1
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
ADDED_IN_FORMAT_2 = {
    **dict.fromkeys(["target", "time", "split_by"], "VARCHAR"),
    **dict.fromkeys(["cv_skill", "forward_skill", "cv_rmse", "baseline_rmse"], "DOUBLE"),
}
_STORED = {"fitted_at": "TIMESTAMP", "format_version": "INTEGER", "is_current": "BOOLEAN"}

SUMMARY = {**_FITTED, **ADDED_IN_FORMAT_2}  # what a fit reports
LISTING = {**_FITTED, **_STORED, **ADDED_IN_FORMAT_2}  # what fp_history shows
CATALOGUE = {**LISTING, "settings": "VARCHAR", "checksum": "VARCHAR"}


def as_columns(records: list[Record], columns: dict[str, str]) -> dict[str, list[Any]]:
    return {name: [record.get(name) for record in records] for name in columns}


def damaged(model: str, cause: str) -> ModelError:
    return ModelError(
        f"the model '{model}' is damaged: {cause}. Use fp_restore or fp_import, or fit it again."
    )
