"""The evidence rule, fpduck's default method. docs/evidence.md describes it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.options import Option, Options
from fpduck.core.threads import single_threaded_blas
from fpduck.methods.evidence.scorer import EvidenceScorer
from fpduck.methods.evidence.tables import from_tables, to_tables
from fpduck.methods.protocol import Ability, Fit, Model


class Evidence:
    needs: Literal["cells", "rows", "sequences"] = "cells"
    can: frozenset[Ability] = frozenset(
        {
            "probabilities",
            "target",
            "time",
            "update",
            "explain",
            "effects",
            "anomalies",
            "unit_free",
            "robust",
            "independent",
            "total",
        }
    )
    keeps_data = True
    max_factors = 32
    options: Mapping[str, Option] = MappingProxyType(
        {"class_weight": Option("none", str, ("none", "balanced")), "trust_size": Option(False, bool)}
    )
    scores: Mapping[str, str] = MappingProxyType({})
    reasons: Mapping[str, str] = MappingProxyType({"value": "DOUBLE", "typical": "DOUBLE"})
    details: tuple[str, ...] = ("weights", "summaries")

    def fit(self, data: Data, options: Options) -> Fit:
        from fpduck.methods.evidence.training import train  # scoring needs none of it

        with single_threaded_blas(), np.errstate(all="ignore"):  # wild values overflow, and gaps are NaN
            found = train(data, options)
        tables = to_tables(found.rule, data.vocabulary)
        return Fit(tables, found.held_out, found.notes, found.figures, found.rule.uses_time)

    def load(self, model: Model) -> EvidenceScorer:
        return EvidenceScorer(from_tables(model.tables, model.vocabulary), model.vocabulary)
