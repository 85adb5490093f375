"""The multi-stage rule of Spallanzani, Mihaylov, Prato and Fontana, "A fingerprint of a heterogeneous data
set" (2021)."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.errors import InputError
from fpduck.core.options import Option, Options
from fpduck.learners.folds import stratified_group_folds
from fpduck.methods.holdout import NOT_TRIED
from fpduck.methods.paper.groups import Groups
from fpduck.methods.paper.rule import Rule, axes_used
from fpduck.methods.paper.stage import Fingerprints
from fpduck.methods.protocol import Ability, Fit, Model

FOLDS = 5  # as in fp_cross_validate
# Each fold reads the rows again, so validation stops early once it has done both of these.
ENOUGH_ROWS, ENOUGH_BAGS = 500_000, 300


class Paper:
    needs: Literal["cells", "rows", "sequences"] = "rows"
    can: frozenset[Ability] = frozenset({"update", "backs_off"})
    keeps_data = True
    max_factors = 32
    options: Mapping[str, Option] = {
        "n_pcs": Option(2, int, low=1),
        "tau": Option(0.1, float, low=0, high=1),
        "multi_stage": Option(True, bool),
        "drop_order": Option(None, list),
    }
    scores: Mapping[str, str] = {
        "stage": "BIGINT",
        "factors": "VARCHAR",
        "groups": "BIGINT",
        "alpha": "DOUBLE",
        "beta": "DOUBLE",
    }
    reasons: Mapping[str, str] = {}
    details: tuple[str, ...] = ()

    def fit(self, data: Data, options: Options) -> Fit:
        if not data.vocabulary.features:
            raise InputError(
                "the method 'paper' compares features, and there are none. Name a numeric column."
            )
        training = _Training(data, options)
        first = training.rule().fingerprints(data.vocabulary.factor_order)
        notes = []
        if left_out := int(data.cell_sizes().sum() - training.cells.moments.n.sum()):
            notes.append(f"{left_out:,} rows with a missing feature were left out")
        if not len(first.label):
            notes.append(
                "with all factors, no group has more rows than features and an invertible covariance: "
                "look for constant or duplicated features"
            )
        return Fit({"fingerprints": first.stored()}, training.held_out(), tuple(notes))

    def load(self, model: Model) -> Rule:
        def classes() -> Groups:
            training = model.training()
            return Groups.of_bags(training).regrouped(training.label)

        words = model.vocabulary
        sizes = (len(words.factors), len(words.features), axes_used(words, model.options))
        return Rule(
            words, model.options, classes, Fingerprints.restored(model.tables["fingerprints"], *sizes)
        )


class _Training:
    """The bags, pooled once by fold and class, so that each fold's rule starts from few groups."""

    def __init__(self, data: Data, options: Options) -> None:
        self.data, self.options = data, options
        self.cells, self.folds = (
            Groups.of_bags(data),
            stratified_group_folds(data.label, data.cv_group, FOLDS),
        )
        self.pooled = self.cells.regrouped(data.label * FOLDS + self.folds)

    def rule(self, without_fold: int = -1) -> Rule:
        label, fold = np.divmod(np.arange(len(self.data.vocabulary.classes) * FOLDS), FOLDS)
        new_owner = np.where(fold == without_fold, -1, label)
        return Rule(self.data.vocabulary, self.options, lambda: self.pooled.regrouped(new_owner))

    def held_out(self) -> Array:
        predicted, folds = np.full(self.data.bags, NOT_TRIED), np.unique(self.folds)
        for done, fold in enumerate(folds if len(folds) > 1 else [], 1):
            tested = self.folds == fold
            scores = self.rule(fold).score_cells(self.cells.take(tested[self.cells.owner]), self.data.bags)
            predicted[tested] = scores.prediction[tested]
            if (
                done * len(self.cells.source.order) >= ENOUGH_ROWS
                and (predicted != NOT_TRIED).sum() >= ENOUGH_BAGS
            ):
                break
        return predicted
