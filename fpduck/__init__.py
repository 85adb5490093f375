"""Classify bags of measurements from SQL, inside DuckDB."""

from importlib import import_module
from typing import Any

from fpduck.core import allocators, kernel_cache  # noqa: F401

# isort: split
from fpduck.api import (
    anomalies,
    archetypoids,
    association,
    class_metrics,
    compare,
    confusion,
    cross_validate,
    details,
    drop,
    evaluate,
    explain,
    export,
    fingerprints,
    fit,
    history,
    import_,
    manova,
    models,
    normality,
    pareto,
    predict,
    restore,
    scores,
    simulate,
    update,
    views,
)
from fpduck.core.errors import Error, InputError, LimitError, MissingExtraError, ModelError, StorageError
from fpduck.engine import connect, register

# Imported on first use, since they bring in large libraries or optional ones.
_ELSEWHERE = {
    "FingerprintClassifier": "estimator",
    "composition": "algebra",
    "join": "algebra",
    "partition": "algebra",
    "project": "algebra",
    "publish": "bi.publish",
    "report": "reporting",
    "serve": "bi.server",
    "thresholds": "algebra",
    "union": "algebra",
    "windows": "algebra",
}
_MODULES = ("dbt", "plot", "spark")

__all__ = [
    "Error",
    "InputError",
    "LimitError",
    "MissingExtraError",
    "ModelError",
    "StorageError",
    "anomalies",
    "archetypoids",
    "association",
    "class_metrics",
    "compare",
    "confusion",
    "connect",
    "cross_validate",
    "details",
    "drop",
    "evaluate",
    "explain",
    "export",
    "fingerprints",
    "fit",
    "history",
    "import_",
    "manova",
    "models",
    "normality",
    "pareto",
    "predict",
    "register",
    "restore",
    "scores",
    "simulate",
    "update",
    "views",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"fpduck.{name}")
    if name in _ELSEWHERE:
        return getattr(import_module(f"fpduck.{_ELSEWHERE[name]}"), name)
    raise AttributeError(f"module 'fpduck' has no attribute '{name}'")
