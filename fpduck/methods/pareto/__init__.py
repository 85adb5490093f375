"""One network per factor, each trained on the bags with that factor's commonest levels, and their mean."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Data
from fpduck.core.arrays import Array, table, take, to_numpy
from fpduck.core.errors import InputError
from fpduck.core.limits import require_memory
from fpduck.core.options import Option, Options
from fpduck.learners.folds import stratified_group_folds
from fpduck.learners.ranking import best_two, class_order
from fpduck.methods.fences import Fences
from fpduck.methods.pareto import levels, network
from fpduck.methods.pareto.ensemble import (
    NONE,
    Ensemble,
    best_point,
    class_thresholds,
    margins,
    positive_class,
)
from fpduck.methods.pareto.network import Inputs
from fpduck.methods.pareto.readings import Scaling, fenced, history, last_readings, least_history
from fpduck.methods.protocol import Ability, Fit, Model, Scores, Tables

LEAKY_THEILS_U = 0.9  # a factor that tells this much of the label is likely a leak
LEAST_HISTORY = 0.75  # of the training bags' history, for a verdict


class Pareto:
    needs: Literal["sequences"] = "sequences"
    can: frozenset[Ability] = frozenset({"probabilities", "unit_free", "independent", "total"})
    keeps_data = False
    max_factors = 1_000
    options: ClassVar = {
        "length": Option(8, int, low=1, high=1_000),
        "coverage": Option(0.9, float, low=0.01, high=1),
        "epochs": Option(80, int, low=1),
        "learning_rate": Option(0.003, float, low=1e-6, high=1),
        "folds": Option(3, int, low=0, high=100),
        "factors_as": Option("selection", str, ("selection", "one_hot", "pca", "kept")),
        "seed": Option(0, int, low=0, high=2**31),
    }
    scores: ClassVar = {"threshold": "DOUBLE", "models": "INTEGER"}
    reasons: ClassVar[dict[str, str]] = {}
    details = ("selection", "association", "coherence", "networks", "validation", "fences", "weights")

    def fit(self, data: Data, options: Options) -> Fit:
        from fpduck.methods.pareto.training import train_all  # scoring needs no extra

        assert data.rows is not None
        words = data.vocabulary
        untimed = data.rows.time is None or np.isnan(data.rows.time).all()
        if untimed and data.cell_sizes().sum() > data.bags:
            raise InputError(
                "the method 'pareto' reads a bag's rows in order, and no row has a time. "
                "Name the column that orders them: time := 'column'."
            )
        require_memory(
            32 * data.bags * options["length"] * (len(words.features) + 1),
            f"the last {options['length']} readings of {data.bags:,} bags",
            "Lower the option length, or fit on fewer bags.",
        )
        known = [len(names) for names in words.levels]
        own = levels.bag_levels(data, known)
        kept = levels.kept_levels(own, known, options["coverage"])
        members = levels.memberships(own, kept)
        vectors = levels.encoding(own, kept, options["factors_as"], options["coverage"])
        values, exists = last_readings(data, options["length"])
        fences = Fences.of(values[exists, :-1], np.ones(exists.sum()), data.bags)
        readings = fenced(values, fences), exists
        scaling = Scaling.of(*readings)
        inputs = Inputs(scaling.inputs(*readings), levels.encoded(own, kept, vectors))
        selections = members & (options["factors_as"] == "selection")

        fold = (
            stratified_group_folds(data.label, data.cv_group, options["folds"], options["seed"])
            if options["folds"] > 1
            else np.zeros(data.bags, int)
        )
        tests = [fold == k for k in range(fold.max() + 1)] if fold.any() else []
        plans = [_Plan.of(selections, ~test, test) for test in tests]
        plans.append(_Plan.of(selections, np.ones(data.bags, bool), None))
        jobs = [bags for plan in plans for bags in plan.bags]
        finished = iter(train_all(inputs, data.label.astype(np.int32), len(words.classes), jobs, options))
        trained = [[next(finished) for _ in plan.bags] for plan in plans]
        ensembles = [
            Ensemble([one.weights for one in row], plan.network_of) for row, plan in zip(trained, plans)
        ]

        class_bags = np.bincount(data.label, minlength=len(words.classes))
        means = [
            fitted.mean(inputs.take(test), selections[test])[0] for fitted, test in zip(ensembles, tests)
        ]
        validation, threshold, held_out = _validate(data, class_bags, tests, means)
        used = np.flatnonzero(plans[-1].network_of != NONE)
        numbers = plans[-1].network_of[used]
        tables = {
            "selection": levels.selection_table(data, own, kept),
            "association": levels.association_table(data, own),
            "coherence": levels.coherence_table(data, members),
            "networks": table(
                {
                    "factor": take([*words.factors, None], used),
                    "network": numbers,
                    "bags": np.array([one.bags for one in trained[-1]])[numbers],
                    "epochs": np.array([one.epochs for one in trained[-1]])[numbers],
                }
            ),
            "validation": validation,
            "weights": network.to_table(ensembles[-1].networks),
            "scaling": scaling.to_table(),
            "history": least_history(values, exists),
            **fences.to_tables(words.features),
            "encoding": table({"vector": vectors}),
            "classes": table({"bags": class_bags, "threshold": class_thresholds(class_bags, threshold)}),
        }
        if held_out is not None:
            held_out[_flags(values, exists, fences, _least(tables))[1]] = -1
        return Fit(tables, held_out, _notes(tables), uses_time=True)

    def load(self, model: Model) -> "ParetoScorer":
        return ParetoScorer(model)


class ParetoScorer:
    def __init__(self, model: Model) -> None:
        tables, words = model.tables, model.vocabulary
        self.length = model.options["length"]
        self.known = [len(names) for names in words.levels]
        masks = np.split(to_numpy(tables["selection"]["kept"]), np.cumsum(self.known, dtype=int))[:-1]
        self.kept = [np.append(mask, False) for mask in masks]
        self.vectors = to_numpy(tables["encoding"]["vector"])
        self.fences, self.scaling = Fences.from_tables(tables), Scaling.from_table(tables["scaling"])
        self.least = _least(tables)
        self.class_bags, self.class_thresholds = (
            to_numpy(tables["classes"][name]) for name in ("bags", "threshold")
        )
        numbers = dict(zip(*(tables["networks"][name].to_pylist() for name in ("factor", "network"))))
        network_of = np.array([numbers.get(factor, NONE) for factor in (*words.factors, None)])
        self.ensemble = Ensemble(network.from_table(tables["weights"]), network_of)

    def score(self, data: Data) -> Scores:
        own = levels.bag_levels(data, self.known)
        values, exists = last_readings(data, self.length)
        unusual, withheld = _flags(values, exists, self.fences, self.least)
        readings = self.scaling.inputs(fenced(values, self.fences), exists)
        inputs = Inputs(readings, levels.encoded(own, self.kept, self.vectors))
        probability, models = self.ensemble.mean(inputs, levels.memberships(own, self.kept))
        order = class_order(margins(probability, self.class_bags, self.class_thresholds))
        own_scores = {
            "threshold": np.broadcast_to(self.class_thresholds, probability.shape),
            "models": models,
        }
        first, second = best_two(order, self.class_bags > 0)
        return Scores(first, second, probability, own=own_scores, unusual=unusual, withheld=withheld)


def _least(tables: Tables) -> Array:
    return np.concatenate([to_numpy(tables["history"][name]) for name in ("readings", "ordered")])


def _flags(values: Array, exists: Array, fences: Fences, least: Array) -> tuple[Array, Array]:
    """(b,) unusual, and withheld."""
    bag = np.nonzero(exists)[0]
    unusual, withheld = fences.flags(values[exists, :-1], bag, np.ones(len(bag)), len(exists))
    # The networks have not learnt what a shorter or unordered history means, and would be sure anyway.
    history_share = (history(values, exists) / least).min(axis=1)
    return unusual | (history_share < 1), withheld | (history_share < LEAST_HISTORY)


@dataclass(frozen=True)
class _Plan:
    """The networks that one ensemble needs. Equal selections share one."""

    bags: list[Array]
    network_of: Array

    @staticmethod
    def of(selections: Array, training: Array, test: Array | None) -> "_Plan":
        masks = np.column_stack([selections & training[:, None], training])
        wanted = masks.sum(axis=0) > 0
        if test is not None:
            wanted[-1] = not selections[test][:, wanted[:-1]].any(axis=1).all()
        numbers: dict[bytes, int] = {}
        network_of = np.full(len(wanted), NONE)
        for at in np.flatnonzero(wanted):
            network_of[at] = numbers.setdefault(masks[:, at].tobytes(), len(numbers))
        return _Plan([np.flatnonzero(np.frombuffer(mask, bool)) for mask in numbers], network_of)


def _validate(
    data: Data, class_bags: Array, tests: list[Array], means: list[Array]
) -> tuple[pa.Table, float, Array | None]:
    """Each fold's best ROC point, their mean threshold, and verdicts by the other folds' thresholds."""
    rare = positive_class(class_bags)
    points = {
        k: best_point(positive, mean[:, rare])
        for k, (test, mean) in enumerate(zip(tests, means))
        if (positive := data.label[test] == rare).any() and not positive.all()
    }

    def threshold_without(fold: int) -> float:
        return float(np.mean([point[0] for k, point in points.items() if k != fold] or 0.5))

    held_out = np.zeros(data.bags, np.int64)
    for k, (test, mean) in enumerate(zip(tests, means)):
        held_out[test] = margins(mean, class_bags, class_thresholds(class_bags, threshold_without(k))).argmax(
            axis=1
        )
    columns = dict(zip(("threshold", "tpr", "fpr", "auc"), np.reshape(list(points.values()), (-1, 4)).T))
    validation = table({"fold": np.array(list(points), np.int64), **columns})
    return validation, threshold_without(NONE), held_out if tests else None


def _notes(tables: dict[str, pa.Table]) -> tuple[str, ...]:
    notes = []
    if len(areas := to_numpy(tables["validation"]["auc"])):
        notes.append(
            f"cross-validated AUC {areas.mean():.3f} (the threshold weighs both classes alike, "
            "so accuracy can fall below the majority's)"
        )
    for line in tables["association"].to_pylist():
        if line["theils_u"] >= LEAKY_THEILS_U:
            notes.append(
                f'"{line["factor"]}" nearly gives the label away (Theil\'s U {line["theils_u"]:.2f})'
            )
    if failed := int((~to_numpy(tables["coherence"]["coherent"])).sum()):
        notes.append(
            f"{failed} of {len(tables['coherence'])} coherence tests fail: see the details 'coherence'"
        )
    return tuple(notes)
