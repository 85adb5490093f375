"""The evidence rule, fpduck's default method. docs/evidence.md describes it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import table
from fpduck.core.options import Option, Options
from fpduck.core.threads import single_threaded_blas
from fpduck.methods.evidence.look import CELL_TERMS
from fpduck.methods.evidence.rule import Rule
from fpduck.methods.evidence.soundness import sound
from fpduck.methods.evidence.storage import pack, unpack
from fpduck.methods.evidence.training import train
from fpduck.methods.evidence.whole import WHOLE_TERMS
from fpduck.methods.protocol import Ability, Fit, Model

ONE_UNIT = "the split_by column has one value, so the model was validated bag by bag"


class Evidence:
    needs: Literal["cells", "rows", "sequences"] = "cells"
    can: frozenset[Ability] = frozenset(
        {"probabilities", "update", "explain", "anomalies", "unit_free", "robust", "independent", "total"}
    )
    keeps_data = True
    max_factors = 32
    options: Mapping[str, Option] = MappingProxyType(
        {"class_weight": Option("none", str, ("none", "balanced"))}
    )
    scores: Mapping[str, str] = MappingProxyType({})
    reasons: Mapping[str, str] = MappingProxyType({"value": "DOUBLE", "typical": "DOUBLE"})
    details: tuple[str, ...] = ("weights",)

    def fit(self, data: Data, options: Options) -> Fit:
        with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):  # wild values may overflow
            rule, held_out = train(data, balanced=options["class_weight"] == "balanced")
        weights = table({"term": [*CELL_TERMS, *WHOLE_TERMS], "weight": rule.weight})
        notes = (ONE_UNIT,) if data.bags > 1 and (data.cv_group == data.cv_group[0]).all() else ()
        return Fit(pack(rule) | {"weights": weights}, held_out if data.vocabulary.classes else None, notes)

    def load(self, model: Model) -> Rule:
        return sound(unpack(Rule, model.tables), model.vocabulary)
