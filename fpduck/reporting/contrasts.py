"""How the classes differ, one column at a time and like for like. No model is involved."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import chdtrc, ndtri

from fpduck.calls.scoring import group_names
from fpduck.cells.data import Data
from fpduck.cells.moments import Moments
from fpduck.core.arrays import Array
from fpduck.core.codes import rank
from fpduck.reporting.ranks import RankTest, rank_test, within
from fpduck.reporting.subsets import some_bags, with_factors

ASPECTS = ("level", "spread", "link", "gaps")  # a feature's mean, sd, correlation, and share missing
MOST_BAGS, MOST_VALUES = 4000, 300_000
MOST_GROUPS = MOST_LEVELS = 20
MOST_LINKED = 10
FEWEST_PEERS = 6
WIDE = 3  # times the median group's scatter
CHANCE = 0.01  # of one false finding among all that are tried (Bonferroni)


@dataclass(frozen=True)
class Measure:
    """One number about a bag: an aspect of a feature, the 'mix' of a factor's level, or its 'size'."""

    aspect: str
    column: str
    other: str | None = None  # the feature that it is linked to, or the level


@dataclass(frozen=True)
class Scope:
    """Bags that are compared: those in one group, or else all, allowing for the groups that they are in."""

    levels: str | None
    measures: list[Measure]
    values: Array  # (bags, measures)
    label: Array
    test: RankTest


@dataclass(frozen=True)
class Trait:
    measure: Measure
    levels: str | None
    own: float  # the class's average, and the other classes'
    others: float


class Contrasts:
    def __init__(self, whole: Data, seed: int) -> None:
        self.features, self._classes = whole.vocabulary.features, len(whole.vocabulary.classes)
        sample = some_bags(whole, MOST_BAGS, MOST_VALUES // max(len(self.features), 1), seed)
        self.data = data = _comparable(sample)
        assert data.moments is not None
        self.group, example = rank(list(data.codes.T), len(data.bag))
        self.names = group_names(data.vocabulary, data.codes[example]).to_pylist()
        sizes = np.bincount(self.group)
        largest = np.argsort(-sizes, kind="stable")[: MOST_GROUPS * (len(sizes) > 1)]
        self._groups = largest[sizes[largest] >= FEWEST_PEERS]
        self._families = [self._scopes(*_singles(data.moments, self.features))]
        linked = np.argsort(-self.strengths().max(axis=1), kind="stable")[:MOST_LINKED]
        self._families.append(self._scopes(*_links(data.moments, self.features, np.sort(linked))))
        measures, values = _mix(sample)
        self._mix = Scope(None, measures, values, data.label, rank_test(values, data.label, self._classes))

    def _scopes(self, measures: list[Measure], values: Array) -> list[Scope]:
        """All bags, then each of the largest groups."""
        data, label = self.data, self.data.label[self.data.bag]
        fraction, exponent = np.frexp(values)
        values = np.ldexp(fraction.round(12), exponent)  # equal values tie, however their sums were rounded
        places, medians = within(values, self.group)
        known = ~np.isnan(values)
        # A group whose bags scatter widely, as one that mixes conditions does, must not swamp the others.
        sums, counts = np.zeros((2, len(self.names), len(measures)))
        np.add.at(sums, self.group, np.nan_to_num(np.abs(values - medians)))
        np.add.at(counts, self.group, known * 1.0)
        scatter = np.where(known, (sums / counts.clip(1))[self.group], np.nan)
        typical = within(scatter, np.zeros_like(self.group))[1]
        wide = (scatter > WIDE * typical) & (typical > 0)
        precision = known * np.divide(typical, scatter, out=np.ones(values.shape), where=wide) ** 2

        def per_bag(of_cells: Array, weight: Array) -> Array:
            total = data.per_bag(weight)
            return data.per_bag(np.nan_to_num(of_cells) * weight) / np.where(total > 0, total, np.nan)

        usual = np.nansum(medians * precision, axis=0) / np.maximum(precision.sum(axis=0), 1)
        test = rank_test(per_bag(places, known).round(12), data.label, self._classes)
        scopes = [Scope(None, measures, usual + per_bag(values - medians, precision), data.label, test)]
        for group in self._groups:
            at = self.group == group
            test = rank_test(values[at], label[at], self._classes)
            scopes.append(Scope(self.names[group], measures, values[at], label[at], test))
        return scopes

    def strengths(self) -> Array:
        """(features, ASPECTS) the share of the variation in bags' ranks that goes with their class.

        It is the larger of the share over all groups and the share group by group; 0 if chance would do.
        """
        table, at = np.zeros((len(self.features), len(ASPECTS))), {n: i for i, n in enumerate(self.features)}
        for overall, *groups in self._families:
            for tests in filter(None, ([overall.test], [scope.test for scope in groups])):
                h, freedom, rows = np.sum([(t.h, t.freedom, t.rows - 1) for t in tests], axis=0)
                is_clear = _beyond_chance(h, freedom, 2 * self._measures())
                for measure, share in zip(
                    overall.measures, is_clear * (h - freedom) / (rows - freedom).clip(1)
                ):
                    for name in filter(None, (measure.column, measure.other)):
                        place = at[name], ASPECTS.index(measure.aspect)
                        table[place] = max(table[place], share)
        return table

    def mixed_factors(self) -> list[str]:
        """The factors whose levels the classes have in different shares, the most different first."""
        test, measures = self._mix.test, self._mix.measures
        clear = np.flatnonzero(_beyond_chance(test.h, test.freedom, len(measures)))
        order = clear[np.argsort(-test.h[clear].round(6), kind="stable")]
        return list(dict.fromkeys(measures[at].column for at in order if measures[at].aspect == "mix"))

    def _measures(self) -> int:
        return sum(len(family[0].measures) for family in self._families)

    def telling_groups(self, features: list[int], most: int) -> list[int]:
        """Of the largest groups, those in which these features' levels differ most between classes."""
        excess = [(s.test.h - s.test.freedom)[features].sum() for s in self._families[0][1:]]
        return self._groups[np.argsort(-np.round(excess, 6), kind="stable")[:most]].tolist()

    def traits(self, class_: int, most: int) -> list[Trait]:
        """What most sets the class apart from the others, beyond chance. Each column is named once."""
        found: dict[str, Trait] = {}
        for scope, at, z in self._candidates(class_):
            measure, values = scope.measures[at], scope.values[:, at]
            # Features tend to go missing together, and that is one finding.
            is_told = measure.aspect == "gaps" and any(t.measure.aspect == "gaps" for t in found.values())
            if is_told or measure.column in found:
                continue
            own, others = (_tamed(values[(scope.label == class_) == side]) for side in (True, False))
            # The averages are the reader's evidence, so they must show what the ranks found.
            error = np.sqrt(own.var() / len(own) + others.var() / len(others))
            if (own.mean() - others.mean()) * np.sign(z) > error:
                found[measure.column] = Trait(measure, scope.levels, own.mean(), others.mean())
            if len(found) == most:
                break
        return list(found.values())

    def _candidates(self, class_: int) -> Iterator[tuple[Scope, int, float]]:
        scopes = [self._mix, *(scope for family in self._families for scope in family)]
        tried = max(sum(int(np.count_nonzero(scope.test.freedom)) for scope in scopes), 1)
        ranked = []
        for number, scope in enumerate(scopes):
            size = np.abs(scope.test.z[class_])
            # Where the classes are known to differ, which of them do is one question and not many.
            differ = _beyond_chance(scope.test.h, scope.test.freedom, tried)
            threshold = -ndtri(CHANCE / 2 / np.where(differ, 1, tried))
            # What holds everywhere is easier to act on than what holds in one group.
            merit = size.round(9) * (1.0 if scope.levels else 1.25)
            ranked += [(-merit[at], number, int(at)) for at in np.flatnonzero(size > threshold)]
        for _, number, at in sorted(ranked):
            yield scopes[number], at, scopes[number].test.z[class_, at]


def _beyond_chance(h: Array, freedom: Array, tried: int) -> Array:
    return (freedom > 0) & (chdtrc(freedom.clip(1), h) * tried < CHANCE)


def _comparable(data: Data) -> Data:
    """Without the factors of most levels, for as long as they leave most cells with too few peers."""
    kept = sorted(range(data.codes.shape[1]), key=lambda at: len(data.vocabulary.levels[at]))
    while kept:
        cell_example = rank([data.bag, *data.codes.T[kept]], len(data.bag))[1]
        group = rank(list(data.codes[cell_example].T[kept]), len(cell_example))[0]
        if np.mean(np.bincount(group)[group] >= FEWEST_PEERS) >= 0.7:
            break
        kept.pop()
    return with_factors(data, sorted(kept))


def _singles(cells: Moments, features: tuple[str, ...]) -> tuple[list[Measure], Array]:
    spread = np.sqrt(
        cells.squares * (cells.high > cells.low) / np.where(cells.measured > 1, cells.measured - 1, np.nan)
    )
    values = {"level": cells.mean, "spread": spread, "gaps": 1 - cells.measured / cells.n[:, None]}
    return [Measure(aspect, name) for aspect in values for name in features], np.hstack(list(values.values()))


def _links(cells: Moments, features: tuple[str, ...], linked: Array) -> tuple[list[Measure], Array]:
    i, j = np.array(list(combinations(linked, 2)), np.int64).reshape(-1, 2).T
    size = np.sqrt(np.where((cells.high > cells.low) & (cells.measured > 2), cells.squares, np.nan))
    products = cells.scatter[:, i * len(features) - i * (i + 1) // 2 + j]
    measures = [Measure("link", features[a], features[b]) for a, b in zip(i, j)]
    return measures, (products / size[:, i] / size[:, j]).clip(-1, 1).round(9)


def _mix(data: Data) -> tuple[list[Measure], Array]:
    sizes = data.cell_sizes()
    rows = data.per_bag(sizes)
    measures, columns = [Measure("size", "")], [rows]
    for factor, levels, codes in zip(data.vocabulary.factors, data.vocabulary.levels, data.codes.T):
        for level in np.argsort(-np.bincount(codes, sizes), kind="stable")[:MOST_LEVELS]:
            measures.append(Measure("mix", factor, levels[level]))
            columns.append(data.per_bag(sizes * (codes == level)) / rows)
    return measures, np.column_stack(columns)


def _tamed(values: Array) -> Array:
    """With the outermost 2% at each end pulled in, and at least one value, since it may be wild."""
    values = np.sort(values[~np.isnan(values)])
    end = max(len(values) // 50, 1) * (len(values) > 4)
    return values.clip(values[end], values[-1 - end])
