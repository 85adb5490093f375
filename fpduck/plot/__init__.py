"""Pictures of data and models. Each takes a connection, and returns a matplotlib Figure."""

from importlib.util import find_spec

from fpduck.core.errors import missing_extra

if find_spec("matplotlib") is None:
    raise missing_extra("drawing", "plot")

from fpduck.plot.of_data import archetypoids, density, groups, pareto, qq
from fpduck.plot.of_models import bag, calibration, compare, confusion, explanation

__all__ = [
    "archetypoids",
    "bag",
    "calibration",
    "compare",
    "confusion",
    "density",
    "explanation",
    "groups",
    "pareto",
    "qq",
]
