"""What drives the model, from fp_effects, beside what a plain count of the bags shows of the same thing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.features.pooled import POOLED, Pooled, pool
from fpduck.features.table import cell_statistics
from fpduck.features.trends import TRENDS
from fpduck.reporting.validation import Line, Validation
from fpduck.reporting.wording import like
from fpduck.schema.levels import shown_level

WEAK = 0.1  # of the strongest driver's importance and effect: below this, a line is mostly noise
DOMINANT = 0.5  # a factor that explains this share of a feature's variance hides everything else in it
FEWEST_BAGS = 20  # at one level, or a fifth of all the bags if that is more
CUTS = (0.5, 0.25, 0.75, 0.1, 0.9)  # the quantiles of a summary at which the bags may be split in two
CLEAR = 3.0  # standard errors between the two sides, which allows for the choice among the cuts


@dataclass(frozen=True)
class Conditions:
    """Some of the rows, picked by their levels."""

    name: str | None  # as in 'regime=cruise'; None for all rows
    cells: Array  # (c,) mask


@dataclass(frozen=True)
class Split:
    """The mean outcome of the bags whose summary is above a cut, and of those where it is not."""

    where: str | None
    cut: str
    bags: tuple[int, int]
    outcome: tuple[float, float]
    z: float


class Drivers:
    def __init__(self, validation: Validation) -> None:
        self.data, self._effects = validation.data, validation.effects
        self._cells = cell_statistics(self.data)
        self._conditions: dict[tuple[int, str | None], Conditions] = {}

    def of(self, code: int, most: int) -> list[Line]:
        """A line of fp_effects for each of the strongest features of a class, or with -1 of a number.

        A feature's summaries overlap, and may offset each other. Its line is the strongest that a plain
        count bears out. Features with no such line come last, and
        a line that the count contradicts is left out.
        """
        data, lines = self.data, [line for line in self._effects if line["class"] == code]
        outcome = 1.0 * (data.label == code) if data.target is None else data.target
        by_feature: dict[str | None, list[Line]] = {}
        for line in lines:
            if all(abs(line[size]) > WEAK * abs(lines[0][size]) for size in ("importance", "effect")):
                by_feature.setdefault(line["feature"], []).append(line)
        chosen = []
        for own in list(by_feature.values())[: 2 * most]:
            counted = [line | {"split": _split(*self._summary(line), outcome)} for line in own]
            agreeing = [line for line in counted if line["split"] and line["split"].z * line["effect"] > 0]
            chosen += (agreeing or [line for line in counted if not line["split"]])[:1]
        return sorted(chosen, key=lambda line: (not line["split"], -line["importance"]))[:most]

    def conditions(self, feature: int, levels: str | None = None) -> Conditions:
        """These levels, and the commonest of each factor that dominates the feature, so like meets like."""
        if (feature, levels) not in self._conditions:
            given = _level_named(self.data, levels) or Conditions(None, np.ones(len(self.data.bag), bool))
            self._conditions[feature, levels] = _like_for_like(self.data, feature, given)
        return self._conditions[feature, levels]

    def bag_summary(self, feature: int, name: str, cells: Array) -> Array:
        """(b,) one of the summaries that need no order, over these cells alone."""
        one = Pooled(self._cells.rows, *(part[:, [feature]] for part in self._cells[1:]))
        pooled = pool(np.where(cells, self.data.bag, -1), self.data.bags, one)
        return next(summary for summary in POOLED if summary.name == name).of(pooled)[:, 0]

    @cached_property
    def _trends(self) -> dict[str, Array]:
        trends = self.data.series and self.data.series.trends()
        return {summary.name: summary.of(trends) for summary in TRENDS} if trends else {}

    def _summary(self, line: Line) -> tuple[Array, str | None]:
        """(b,) the line's summary of the raw rows, as fp_features has it or else NaN; and of which rows."""
        data, name, features = self.data, line["summary"], self.data.vocabulary.features
        level = _level_named(data, line["levels"])
        if name == "share" and level:
            return data.per_bag(self._cells.rows * level.cells) / data.per_bag(self._cells.rows), None
        if name == "rows":
            return data.per_bag(self._cells.rows), None
        if line["feature"] in features:
            at = features.index(line["feature"])
            if any(name == summary.name for summary in POOLED):
                rows = self.conditions(at, line["levels"])
                return self.bag_summary(at, name, rows.cells), rows.name
            if name in self._trends and not level:
                return self._trends[name][:, at], None
        return np.full(data.bags, np.nan), None


def _level_named(data: Data, name: str | None) -> Conditions | None:
    words = data.vocabulary
    for factor, levels, codes in zip(words.factors, words.levels, data.codes.T):
        if name and name in (names := [f"{factor}={shown_level(level)}" for level in levels]):
            return Conditions(name, codes == names.index(name))
    return None


def _like_for_like(data: Data, feature: int, given: Conditions) -> Conditions:
    assert data.moments is not None
    words, mean, names = data.vocabulary, data.moments.mean[:, feature], [given.name]
    cells = given.cells.copy()
    while (at := np.flatnonzero(cells & ~np.isnan(mean))).size and words.factors:
        x = mean[at].clip(*np.quantile(mean[at], [0.01, 0.99]))  # wild values would dominate
        x, explained = x - x.mean(), []
        for codes in data.codes[at].T:
            explained.append(np.sum(np.bincount(codes, x) ** 2 / np.bincount(codes).clip(1)))
        factor = int(np.argmax(explained))
        level = int(np.bincount(data.codes[at, factor]).argmax())
        inside = data.codes[at, factor] == level
        enough = len(np.unique(data.bag[at[inside]])) >= max(FEWEST_BAGS, data.bags / 5)
        if inside.all() or not enough or explained[factor] <= DOMINANT * (x @ x):
            break
        cells &= data.codes[:, factor] == level
        names.append(f"{words.factors[factor]}={shown_level(words.levels[factor][level])}")
    return Conditions(", ".join(filter(None, names)) or None, cells)


def _split(values: Array, where: str | None, outcome: Array) -> Split | None:
    """The clearest, if any is clear. Bags are counted at the cut as it is shown, so that SQL agrees."""
    known = np.isfinite(values)
    values, outcome, found = values[known], outcome[known], []
    if not len(values) or not np.ptp(outcome):
        return None
    cuts = np.quantile(values, CUTS, method="nearest")
    for cut in cuts:
        shown = like(cut, np.ptp(cuts) / 3 or cut)
        exact = float(shown.replace(",", ""))
        above = values > exact + 1e-12 * abs(exact)  # a mean that equals the cut may have been rounded up
        if 0 < (count := int(above.sum())) < len(values):
            bags, means = (count, len(values) - count), (outcome[above].mean(), outcome[~above].mean())
            z = (means[0] - means[1]) / outcome.std() * np.sqrt(bags[0] * bags[1] / len(values))
            found.append(Split(where, shown, bags, means, round(z, 9)))
    return max((split for split in found if abs(split.z) > CLEAR), key=lambda s: abs(s.z), default=None)
