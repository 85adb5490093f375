"""fp_simulate."""

from collections.abc import Mapping
from typing import Any

from fpduck.calls.request import Request
from fpduck.queries.simulate import simulate_query
from fpduck.stats.population import Simulation


def simulate(request: Request) -> str:
    return simulation_sql(request.arguments)


def simulation_sql(arguments: Mapping[str, Any]) -> str:
    given = {name: _plain(value) for name, value in arguments.items() if value is not None}
    return simulate_query(Simulation(**given))


def _plain(value: Any) -> Any:
    """Whole numbers as integers, so that `bags := 1e6` is a count."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
