"""The table of methods. Each is imported when first used, so none pays for another's libraries."""

from importlib import import_module

from fpduck.core.errors import InputError, nearest
from fpduck.methods.protocol import Method

METHODS = {
    "evidence": "fpduck.methods.evidence:Evidence",
    "paper": "fpduck.methods.paper:Paper",
    "forest": "fpduck.methods.forest:Forest",
    "fpm": "fpduck.methods.fuzzy:Fpm",
    "ifpm": "fpduck.methods.fuzzy:Ifpm",
    "pareto": "fpduck.methods.pareto:Pareto",
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"there is no method '{name}'. {nearest(name, METHODS)}")
    module, attribute = METHODS[name].split(":")
    return getattr(import_module(module), attribute)()
