"""A model's row in the catalogue."""

from typing import Any

from fpduck.core.errors import ModelError

FORMAT_VERSION = 1
Record = dict[str, Any]

SUMMARY = {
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
LISTING = {**SUMMARY, "fitted_at": "TIMESTAMP", "format_version": "INTEGER", "is_current": "BOOLEAN"}
CATALOGUE = {**LISTING, "settings": "VARCHAR", "checksum": "VARCHAR"}


def as_columns(records: list[Record], columns: dict[str, str]) -> dict[str, list[Any]]:
    return {name: [record.get(name) for record in records] for name in columns}


def damaged(model: str, cause: str) -> ModelError:
    return ModelError(
        f"the model '{model}' is damaged: {cause}. Use fp_restore or fp_import, or fit it again."
    )
