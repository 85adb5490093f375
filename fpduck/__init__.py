"""Classify bags of measurements from SQL, inside DuckDB."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fpduck.core import allocators, kernel_cache

# isort: split
from fpduck.api import *
from fpduck.calls import CALLS
from fpduck.core.errors import Error, InputError, LimitError, MissingExtraError, ModelError, StorageError
from fpduck.engine import connect, register

# Imported on first use, since they bring in large libraries or optional ones.
_ELSEWHERE = {
    "FingerprintClassifier": "estimator",
    "FingerprintRegressor": "estimator",
    "import_database": "engine.backups",
    "publish": "bi.publish",
    "report": "reporting",
    "serve": "bi.server",
}
_MODULES = ("dbt", "plot", "spark")

if TYPE_CHECKING:
    from fpduck.bi.publish import publish as publish
    from fpduck.bi.server import serve as serve
    from fpduck.engine.backups import import_database as import_database
    from fpduck.estimator import FingerprintClassifier as FingerprintClassifier
    from fpduck.estimator import FingerprintRegressor as FingerprintRegressor
    from fpduck.reporting import report as report
else:
    __all__ = ["Error", "InputError", "LimitError", "MissingExtraError", "ModelError", "StorageError"]
    __all__ += ["connect", "register", *(call.python_name for call in CALLS.values())]


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in _MODULES:
            return import_module(f"fpduck.{name}")
        if name in _ELSEWHERE:
            return getattr(import_module(f"fpduck.{_ELSEWHERE[name]}"), name)
        raise AttributeError(f"module 'fpduck' has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        """Importing a subpackage binds its name here, but `fpduck.features` must stay the function."""
        if not (isinstance(value, ModuleType) and name in CALLS):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*self.__all__, *_ELSEWHERE, *_MODULES]


sys.modules[__name__].__class__ = _Package
