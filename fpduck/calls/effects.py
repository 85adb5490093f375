"""fp_effects."""

from fpduck.calls.request import Plan, Request, Result
from fpduck.core.arrays import take, to_numpy
from fpduck.methods.protocol import EffectsFinder


def effects(request: Request) -> Plan:
    stored = request.model()
    stored.require("effects", "effects")
    if stored.roles.target is None:
        stored.require_label("effects")
    columns = {
        "class": "VARCHAR" if stored.roles.target else stored.label_type,
        **dict.fromkeys(["feature", "summary", "levels"], "VARCHAR"),
        **dict.fromkeys(["importance", "low", "high", "effect"], "DOUBLE"),
    }

    def run() -> Result:
        assert isinstance(stored.scorer, EffectsFinder)
        found = stored.scorer.effects(stored.training())
        named = take([*stored.vocabulary.classes, ""], to_numpy(found["class"]))
        return {name: found[name] for name in columns} | {"class": named}

    return Plan(columns, run)
