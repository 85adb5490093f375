"""fp_models, fp_history, fp_restore and fp_drop."""

from fpduck.calls.request import Plan, Request
from fpduck.core.errors import InputError
from fpduck.store.record import LISTING, as_columns


def models(request: Request) -> Plan:
    return Plan(LISTING, lambda: as_columns([r for r in request.store.records() if r["is_current"]], LISTING))


def history(request: Request) -> Plan:
    versions = request.store.records(request.text("model"))
    return Plan(LISTING, lambda: as_columns(versions, LISTING))


def restore(request: Request) -> Plan:
    model, version = request.text("model"), request.whole("version", low=1)
    if version is None:
        raise InputError("fp_restore needs a version. fp_history lists them.")
    return Plan(LISTING, lambda: as_columns([request.store.restore(model, version)], LISTING))


def drop(request: Request) -> Plan:
    model = request.text("model")

    def run() -> dict[str, list[object]]:
        versions = request.store.drop(model)
        return {"model": [versions[0]["model"]], "versions": [len(versions)]}

    return Plan({"model": "VARCHAR", "versions": "INTEGER"}, run)
