"""The stages: factors are dropped one at a time, for the bags that no class has matched yet."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from fpduck.cells.data import Data, Vocabulary
from fpduck.core.arrays import Array, take
from fpduck.core.codes import rows_in
from fpduck.core.errors import InputError, nearest
from fpduck.core.options import Options
from fpduck.methods.paper.groups import Factors, Groups
from fpduck.methods.paper.stage import Fingerprints, compare, decide
from fpduck.methods.protocol import Scores

CACHED_STAGES = 32  # a full descent through the most factors allowed


class Rule:
    """`classes` gives the training groups. With the `first` stage at hand, only a later one asks for them."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        options: Options,
        classes: Callable[[], Groups],
        first: Fingerprints | None = None,
    ) -> None:
        self.vocabulary, self.tau = vocabulary, options["tau"]
        self.stages = 1 + len(vocabulary.factors) if options["multi_stage"] else 1
        self.drop_order = _drop_order(options["drop_order"], vocabulary)
        n_pcs, pooled = axes_used(vocabulary, options), cache(classes)

        @lru_cache(CACHED_STAGES)
        def fingerprints(factors: Factors) -> Fingerprints:
            if first is not None and factors == vocabulary.factor_order:
                return first
            return Fingerprints.of(pooled().acceptable(factors), n_pcs)

        @lru_cache(8 * CACHED_STAGES)
        def known_levels(factors: Factors) -> Array:
            return pooled().acceptable(factors).codes

        self.fingerprints, self._known_levels = fingerprints, known_levels

    def score(self, data: Data) -> Scores:
        return self.score_cells(Groups.of_bags(data), data.bags)

    def score_cells(self, cells: Groups, bags: int) -> Scores:
        shape = (bags, len(self.vocabulary.classes))
        alpha, beta, groups = np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, np.int64)
        stage, names = np.zeros(bags, np.int64), []
        # A bag with no more rows than features can match at no stage, so it must not set off the later ones.
        large_enough = np.bincount(cells.owner, cells.moments.n, bags) > len(self.vocabulary.features)
        factors = self.vocabulary.factor_order
        for number in range(1, self.stages + 1):
            cells = cells.take((large_enough & (stage == 0))[cells.owner])
            if not len(cells.owner):
                break
            if number > 1:
                factors = self._next_factors(factors, cells)
            names.append(" ".join(self.vocabulary.factors[factor] for factor in factors))
            found = compare(cells.acceptable(factors), self.fingerprints(factors))
            at = (found.bag, found.label)
            alpha[at], beta[at], groups[at], stage[found.bag] = found.alpha, found.beta, found.groups, number
        rank = decide(alpha, beta, self.tau)
        winner, runner_up = (
            np.where((rank == r).any(axis=1), (rank == r).argmax(axis=1), -1) for r in (1, 2)
        )
        own = {
            "stage": take(stage, np.where(stage > 0, np.arange(bags), -1)),
            "factors": take(names, stage - 1),
        }
        return Scores(
            winner, runner_up, rank=rank, own=own | {"groups": groups, "alpha": alpha, "beta": beta}
        )

    def _next_factors(self, factors: Factors, cells: Groups) -> Factors:
        def without(dropped: int) -> Factors:
            return tuple(factor for factor in factors if factor != dropped)

        def bags_matched(kept: Factors) -> int:
            candidates = cells.acceptable(kept)
            known = rows_in(candidates.codes, self._known_levels(kept))
            return len(np.unique(candidates.owner[known]))

        if self.drop_order:
            return without(next(factor for factor in self.drop_order if factor in factors))
        return max(map(without, factors), key=bags_matched) if len(factors) > 1 else ()


def axes_used(vocabulary: Vocabulary, options: Options) -> int:
    return min(options["n_pcs"], len(vocabulary.features))


def _drop_order(names: list[str] | None, vocabulary: Vocabulary) -> Factors:
    """The factors that are named, then the others in their given order. Empty if none is named."""
    if not names:
        return ()
    position = {name.lower(): at for at, name in enumerate(vocabulary.factors)}
    for name in map(str, names):
        if name.lower() not in position:
            raise InputError(
                f"drop_order names '{name}', which is no factor. {nearest(name, vocabulary.factors)}"
            )
    return (*(position[str(name).lower()] for name in names), *vocabulary.factor_order)
