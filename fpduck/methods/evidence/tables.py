"""A rule as tables, and back. LAYOUT is the stored format: changing it needs a migration."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fpduck.cells.data import Vocabulary
from fpduck.core.arrays import Array, table, to_numpy
from fpduck.core.errors import ModelError
from fpduck.features.adjusting import Adjuster
from fpduck.features.capping import Caps
from fpduck.features.conditions import ConditionEffects
from fpduck.features.curves import MIXED, Convolutions
from fpduck.features.hierarchy import FactorHierarchy
from fpduck.features.profile import Profile
from fpduck.features.scaling import Scaler
from fpduck.features.shapes import Grid, Intervals, Patterns
from fpduck.learners.binning import KNOTS, QuantileBinner
from fpduck.learners.conformal import ConformalIntervals
from fpduck.learners.linear import Linear, NystroemRidge
from fpduck.learners.projection import ProjectedTrees, Projection
from fpduck.learners.stacking import Stack
from fpduck.learners.target import TargetScale
from fpduck.learners.trees import Trees
from fpduck.methods.evidence.absences import Absences
from fpduck.methods.evidence.ensemble import TERMS, BagEnsemble, Encoder
from fpduck.methods.evidence.fingerprints import Fingerprints
from fpduck.methods.evidence.gaps import GapCounts
from fpduck.methods.evidence.mix import Mix
from fpduck.methods.evidence.novelty import Novelty
from fpduck.methods.evidence.outliers import SIGNS, ClassOffsets, OutlierDetector, UsualRange
from fpduck.methods.evidence.regimes import Regimes
from fpduck.methods.evidence.residuals import CELL_TERMS, CellModel
from fpduck.methods.evidence.rule import Rule
from fpduck.methods.evidence.silences import Silences
from fpduck.methods.evidence.stuck import StuckLimits
from fpduck.methods.evidence.units import column_names, column_scale
from fpduck.methods.protocol import Tables

Part = TypeVar("Part")
# Each field's "table.column", and the shape of one row's value: of features (d), their pairs (p), classes
# (k), scores (w), or any length (*). The table `rule` has one row. A "{}" is the name of the part.
LAYOUT: dict[type, dict[str, str]] = {
    Rule: {
        "classes": "rule.classes *",
        "baseline": "rule.baseline w",
        "fallback_error": "rule.fallback_error",
    },
    FactorHierarchy: {
        "factor": "rule.factor_order *",
        "first_code": "rule.first_codes *",
        "level": "rule.level_numbers *",
        "levels": "rule.levels",
        "key": "nodes.key",
    },
    Scaler: {"by": "features.scaled_by", "origin": "scales.origin d", "unit": "scales.unit d"},
    ConditionEffects: {
        "of_level": "levels.effect d",
        "of_node": "nodes.effect d",
        "variance": "features.variance",
    },
    Caps: {
        "below": "features.cap_below",
        "above": "features.cap_above",
        "widest_sd": "features.cap_sd",
        "usual_sd": "features.usual_sd",
    },
    Adjuster: {"trimmed": "features.trimmed", "residual_range": "rule.residual_range 2 d"},
    Regimes: {"of_node": "nodes.regime", "parent": "regimes.parent", "depth": "regimes.depth"},
    Fingerprints: {
        "row_noise": "rule.row_noise 2",
        "between_sd": "regimes.between_sd d",
        "precision": "regimes.precision d d",
        "within": "regimes.within p",
        "offset": "regimes.class_offsets 2 k d",
        "quadratic": "regimes.class_precisions 2 2 k p",
    },
    Mix: {"row": "rule.mix_rows *", "ratio": "mix.log_ratio k"},
    Stack: {"weight": f"rule.{{}}_weights {len(CELL_TERMS)}", "intercept": "rule.{}_intercept w"},
    Novelty: {
        "decisive": "rule.decisive_factors *",
        "routine": "rule.routine_factors *",
        "sizes": "rule.size_range 2",
        "small": "rule.small_size",
    },
    Absences: {
        "level": "rule.expected_levels *",
        "step": "rule.expected_steps *",
        "share": "rule.expected_shares *",
        "fewest_rows": "rule.expected_from_rows *",
        "relevance": "rule.expected_relevance *",
    },
    Silences: {
        "longest_wait": "rule.longest_wait",
        "longest_lag": "rule.longest_lags *",
        "least_share": "features.least_share",
    },
    StuckLimits: {"sd": "stuck.below_sd d"},
    GapCounts: {"in_a_cell": "features.bags_with_gaps", "throughout": "features.bags_without"},
    OutlierDetector: {
        "top": "features.top_departure",
        "far": "features.withheld_beyond 2",
        "narrow": "features.withheld_within",
        "misfit": "rule.misfit_limit",
        "rows": "rule.median_rows",
        "noise": "rule.median_noise",
        "typical_sd": "features.typical_sd",
        "cell_covariance": "features.cell_covariance d",
        "reference": f"held_out.signs {len(SIGNS)}",
    },
    ClassOffsets: {
        "mean": "rule.bag_offsets k d",
        "sd": "features.offset_sd",
        "reach": "features.offset_reach",
        "whiten": "features.offset_whitening d",
    },
    UsualRange: {"median": "rule.{}_median *", "below": "rule.{}_below *", "above": "rule.{}_above *"},
    TargetScale: {
        "origin": "rule.target_origin",
        "unit": "rule.target_unit",
        "low": "rule.target_low",
        "high": "rule.target_high",
        "extremes": "rule.target_extremes 2",
        "band_mean": "rule.band_means k",
    },
    ConformalIntervals: {
        "mean_error": "rule.mean_error",
        "edge": "rule.error_bands *",
        "band": "errors.band",
        "ratio": "errors.ratio",
    },
    BagEnsemble: {"weight": "rule.term_weights *", "importance": "features.importance"},
    Profile: {
        "shared": "rule.shared_levels *",
        "with_means": "rule.levels_with_means",
        "with_trends": "rule.levels_with_trends *",
        "mixed": "rule.mixed",
        "timed": "rule.timed",
    },
    QuantileBinner: {
        "column": "{}.place",
        "knots": f"{{}}.knots {KNOTS}",
        "mean": "{}.mean",
        "sd": "{}.sd",
        "lowest": "{}.lowest",
        "highest": "{}.highest",
        "missing": "{}.missing_rank",
    },
    Grid: {"length": "rule.grid_length", "lookback": "rule.grid_lookback", "row_sd": "features.row_sd"},
    Intervals: {
        "depth": "rule.interval_depth",
        "per_feature": "rule.intervals_per_feature",
        "level_share": "rule.interval_level_shares *",
    },
    Convolutions: {
        "kernel": "kernels.kernel 6",
        "feature": f"kernels.features {MIXED}",
        "threshold": "kernels.thresholds *",
    },
    Patterns: {
        "mean": "rule.pattern_means *",
        "sd": "rule.pattern_sds *",
        "level_share": "rule.pattern_level_shares *",
    },
    Trees: {"root": "rule.{}_roots *", "split": "{}.split 3", "value": "{}.value w"},
    Projection: {"loading": "blends.loading *"},
    Linear: {"slope": "{}.slope w", "constant": "rule.{}_constant w"},
    NystroemRidge: {"scale": "rule.{}_scale *", "landmark": "{}.landmark *", "vote": "{}.vote w"},
}
LEARNERS = {"trees": Trees, "boosting": Trees, "kernel": NystroemRidge, "linear": Linear, "wide": Linear}


def to_tables(rule: Rule, words: Vocabulary) -> dict[str, pa.Table]:
    adjuster, cells, outliers, ensemble = rule.adjuster, rule.cells, rule.outliers, rule.ensemble
    parts = [
        rule,
        rule.hierarchy,
        rule.scaler,
        adjuster,
        adjuster.effects,
        adjuster.caps,
        rule.novelty,
        rule.gaps,
        rule.absences,
        rule.silences,
        rule.stuck,
    ]
    parts += [cells.regimes, cells.prints, cells.mix, outliers, outliers.offsets, rule.target, rule.intervals]
    named: dict[str, Any] = {
        "cell": rule.stack,
        "fallback": rule.fallback,
        "log_sd": outliers.log_sd,
        "trend": outliers.trends,
    }
    if ensemble:
        encoder = ensemble.encoder
        parts += [ensemble, encoder.profile, encoder.grid, encoder.intervals, encoder.patterns]
        parts.append(encoder.patterns and encoder.patterns.convolutions)
        named |= {
            "bins": encoder.binner,
            "interval_bins": encoder.intervals and encoder.intervals.binner,
            **ensemble.learners,
        }
        if isinstance(boosted := ensemble.learners.get("boosting"), ProjectedTrees):
            named |= {"boosting": boosted.trees, "blends": boosted.projection}
    if rule.intervals:
        named |= {"error_bins": rule.intervals.binner, "error_trees": rule.intervals.trees}
    columns: dict[str, dict[str, Any]] = {"features": {"feature": words.features}}
    for name, part in [*(("", part) for part in parts), *named.items()]:
        for field, place in LAYOUT[type(part)].items() if part is not None else ():
            where, column, shape = _parsed(place, name)
            values = np.asarray(getattr(part, field))[None] if where == "rule" else getattr(part, field)
            flat = values.reshape(len(values), int(np.prod(values.shape[1:]))) if shape else values
            columns.setdefault(where, {})[column] = flat
    return {name: table(own) for name, own in columns.items()} | _readable(rule, words)


def _readable(rule: Rule, words: Vocabulary) -> dict[str, pa.Table]:
    """The tables of `fp_details`."""
    weight = dict(zip(CELL_TERMS, rule.stack.weight)) | dict.fromkeys(TERMS, 0.0)
    used, typical = [], np.zeros(0)
    if ensemble := rule.ensemble:
        weight |= dict(zip(ensemble.learners, ensemble.weight))
        origin, unit = column_scale(rule, used := ensemble.encoder.columns)
        typical = ensemble.encoder.typical[ensemble.encoder.binner.column] * unit + origin
    like_for_like = np.array([column.adjusted for column in used], bool)
    return {
        "weights": table({"term": list(weight), "weight": np.array(list(weight.values()))}),
        "summaries": table(
            {**column_names(rule, words, used), "like_for_like": like_for_like, "typical": typical}
        ),
    }


def _parsed(place: str, name: str) -> tuple[str, str, list[str]]:
    path, *shape = place.format(name).split()
    where, column = path.split(".")
    return where, column, shape


def from_tables(tables: Tables, words: Vocabulary) -> Rule:
    try:
        rule = _Reader(tables, len(words.features)).rule()
        if _is_sound(rule, words):
            return rule
    except (LookupError, TypeError, ValueError):
        pass
    raise ModelError("the model's numbers are damaged. Fit it again, or go back with fp_restore.")


class _Reader:
    def __init__(self, tables: Tables, d: int) -> None:
        self.tables, self.numeric = tables, "errors" in tables
        classes = len(tables["rule"]["classes"][0])
        self.sizes = {
            "d": d,
            "p": d * (d + 1) // 2,
            "k": classes,
            "w": 1 if self.numeric else classes,
            "*": -1,
        }

    def part(self, kind: type[Part], name: str = "", **others: Any) -> Part:
        fields = {field: self._array(*_parsed(place, name)) for field, place in LAYOUT[kind].items()}
        return kind(**fields, **others)

    def rule(self) -> Rule:
        part, hierarchy = self.part, self.part(FactorHierarchy)
        adjuster = part(Adjuster, effects=part(ConditionEffects), caps=part(Caps))
        ranges: dict = {"log_sd": part(UsualRange, "log_sd"), "trends": part(UsualRange, "trend")}
        intervals = None
        if self.numeric:
            trees = part(Trees, "error_trees") if "error_trees" in self.tables else None
            intervals = part(ConformalIntervals, binner=part(QuantileBinner, "error_bins"), trees=trees)
        return part(
            Rule,
            hierarchy=hierarchy,
            scaler=part(Scaler),
            adjuster=adjuster,
            cells=CellModel(
                adjuster.effects, adjuster.residual_range, part(Regimes), part(Fingerprints), part(Mix)
            ),
            ensemble=self._ensemble(hierarchy) if "bins" in self.tables else None,
            stack=part(Stack, "cell"),
            fallback=part(Stack, "fallback"),
            outliers=part(OutlierDetector, offsets=part(ClassOffsets), **ranges),
            novelty=part(Novelty),
            gaps=part(GapCounts),
            absences=part(Absences),
            silences=part(Silences),
            stuck=part(StuckLimits),
            target=part(TargetScale) if self.numeric else None,
            intervals=intervals,
        )

    def _ensemble(self, hierarchy: FactorHierarchy) -> BagEnsemble:
        part, tables = self.part, self.tables
        encoder = Encoder(
            part(Profile, features=self.sizes["d"], factors=hierarchy.factor), part(QuantileBinner, "bins")
        )
        if "interval_bins" in tables:
            encoder = replace(
                encoder,
                grid=part(Grid),
                intervals=part(Intervals, binner=part(QuantileBinner, "interval_bins")),
            )
        if "kernels" in tables:
            encoder = replace(
                encoder, grid=part(Grid), patterns=part(Patterns, convolutions=part(Convolutions))
            )
        learners: dict = {
            name: part(LEARNERS[term.learner], name) for name, term in TERMS.items() if name in tables
        }
        if "boosting" in learners:
            learners["boosting"] = ProjectedTrees(part(Projection), learners["boosting"])
        return part(BagEnsemble, encoder=encoder, learners=learners)

    def _array(self, where: str, column: str, shape: list[str]) -> Any:
        values = np.array(
            to_numpy(self.tables[where][column])
        )  # writable, so that no kernel is compiled twice
        rows = self.sizes["d"] if where == "features" else len(values)
        values = values.reshape(
            rows, *(self.sizes.get(size) if size in self.sizes else int(size) for size in shape)
        )
        return values if where != "rule" else values[0] if shape else values.item()


def _is_sound(rule: Rule, words: Vocabulary) -> bool:
    """The compiled loops check no bounds, and a model can come from a file."""
    hierarchy, cells, d = rule.hierarchy, rule.cells, len(words.features)
    sound = [
        _within(hierarchy.level, -1, len(cells.effects.of_level))
        and len(cells.mix.ratio) >= len(cells.effects.of_level),
        _within(cells.regimes.of_node, 0, len(cells.prints.precision)),
        _within(cells.mix.row, -1, len(cells.mix.ratio)),
    ]
    if (ensemble := rule.ensemble) is not None:
        encoder, width = ensemble.encoder, len(rule.stack.intercept)
        sound.append(
            _within(encoder.profile.shared, 0, hierarchy.levels)
            and _within(encoder.binner.column, 0, len(encoder.profile.columns))
        )
        sound += [
            trees.is_valid(len(encoder.chosen(TERMS[name])), width)
            for name, trees in ensemble.learners.items()
            if isinstance(trees, Trees)
        ]
        if isinstance(boosted := ensemble.learners.get("boosting"), ProjectedTrees):
            sound.append(boosted.trees.is_valid(sum(boosted.projection.loading.shape), width))
        if encoder.grid and encoder.patterns:
            sound.append(encoder.patterns.convolutions.is_valid(d, encoder.grid.length))
    if rule.intervals and rule.intervals.trees:
        sound.append(rule.intervals.trees.is_valid(len(rule.intervals.binner.column), 1))
    return all(sound)


def _within(values: Array, low: int, stop: int) -> bool:
    return bool(((values >= low) & (values < stop)).all())
