"""A source for others to work on: as `Data` for Python code, or as plain rows for the algebra."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from fpduck.calls.request import Plan, Request, Result
from fpduck.core.errors import InputError, nearest
from fpduck.schema.kinds import lookup, names
from fpduck.schema.reading import Reading
from fpduck.schema.roles import assign

tickets = count()
receivers: dict[int, Callable[[Reading], None]] = {}
planners: dict[int, Callable[[Request], Plan]] = {}


def rows(request: Request) -> str:
    for argument in ("unit", "time"):
        for name in names(request.arguments.get(argument), argument):
            if lookup(name, request.columns) is None:
                raise InputError(
                    f"the {request.arguments['role']} have no column '{name}', named in {argument}. "
                    + nearest(name, request.columns)
                )
    return f"FROM {request.source}"


def looking_ahead(request: Request) -> str:
    """fp_windows passes its last step through here, so that a fit on it learns of the horizon."""
    request.horizons.append(request.arguments["horizon"])
    return str(request.arguments["sql"])


def planned(request: Request) -> Plan:
    """For Python code that plans its own scan, as the report does."""
    return planners[request.arguments["ticket"]](request)


def data(request: Request) -> Plan:
    arguments = dict(request.arguments)
    needs, receive = tuple(arguments.pop("needs")), receivers[arguments.pop("ticket")]

    def run(reading: Reading) -> Result:
        receive(reading)
        return {}

    exact = bool(arguments.pop("exact_levels", False))
    scan = replace(assign(arguments, request.columns), needs=needs, exact_levels=exact)
    return Plan({"done": "BOOLEAN"}, run, scan)
