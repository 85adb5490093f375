"""A fitted evidence rule: all that is stored, and the scores and anomalies that it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.threads import parallel_map, single_threaded_blas
from fpduck.methods.evidence.calibration import softmax
from fpduck.methods.evidence.cells import Units
from fpduck.methods.evidence.fingerprints import Fingerprints
from fpduck.methods.evidence.ladder import Ladder
from fpduck.methods.evidence.look import CELL_TERMS, Look
from fpduck.methods.evidence.mix import Mix
from fpduck.methods.evidence.novelty import Novelty
from fpduck.methods.evidence.reasons import Explanation, Lines, joined
from fpduck.methods.evidence.regimes import Regimes
from fpduck.methods.evidence.watch import DISTANCES, Watch, signs
from fpduck.methods.evidence.whole import Whole
from fpduck.methods.protocol import Anomalies, Reasons, Scores

T = TypeVar("T")
RUN_BUDGET = 2_000_000  # cells x (features squared + 10 x classes), at a time
MAX_RUN = 8192  # cells


class Run(NamedTuple):
    """Some whole bags."""

    look: Look
    place: Array  # its cells, in the data
    sizeless: Array  # (bags,) bool: its size is no evidence
    trust: Array  # (bags, 1) in the profile


@dataclass(frozen=True)
class Rule:
    ladder: Ladder
    units: Units
    regimes: Regimes
    prints: Fingerprints
    limit: Array  # (d,) a residual beyond it counts as missing
    mix: Mix
    whole: Whole | None
    watch: Watch
    novelty: Novelty
    weight: Array  # CELL_TERMS, and then WHOLE_TERMS
    intercept: Array  # (classes,)
    own_weight: Array  # CELL_TERMS, calibrated alone: they take over as far as the profile is not trusted
    own_intercept: Array
    classes: Array  # the codes of those that had bags
    all_classes: int

    def score(self, data: Data) -> Scores:
        def judge(run: Run) -> tuple[Array, ...]:
            logits = self._logits(run, self._profiles(run))
            probability = np.zeros((len(logits), self.all_classes))
            probability[:, self.classes] = softmax(np.ascontiguousarray(logits.T)).T
            first, second = _best_two(logits)
            runner_up = np.where(first == second, -1, self.classes[second])
            return self.classes[first], runner_up, probability, *self.watch.flags(run.look)

        first, second, probability, unusual, withheld = map(np.concatenate, zip(*self._runs(data, judge)))
        return Scores(first, second, probability, unusual=unusual, withheld=withheld)

    def explain(self, data: Data, positive: int | None = None) -> Reasons:
        def explain(run: Run) -> Lines:
            profiles = self._profiles(run)
            logits, first_bag = self._logits(run, profiles), data.bag[run.place[0]]
            found = Explanation(run.look, self.ladder, self.units, *_best_two(logits), run.place, first_bag)
            found.add_cells(self.mix, self._cell_weights(run))
            if self.whole:
                support = self.whole.support(
                    profiles, self.weight[len(CELL_TERMS) :], found.first, found.second
                )
                found.add_profile(self.whole, profiles, support * run.trust)
            return found.close(logits)

        return joined(self._runs(data, explain), data.vocabulary)

    def anomalies(self, data: Data) -> Anomalies:
        def judge(run: Run) -> tuple[Array, ...]:
            look = run.look
            departures = self.watch.departures(look)
            score = self.watch.score(signs(look, look.sums(DISTANCES), departures))
            worst = np.column_stack([np.zeros(len(look.owner)), departures.worst])  # -1 if nothing departs
            cell = np.lexsort((-worst.max(axis=1), look.owner))[look.starts]
            return score, self.watch.p_value(score), run.place[cell], worst[cell].argmax(axis=1) - 1

        return Anomalies(*map(np.concatenate, zip(*self._runs(data, judge, every_cell=True))))

    def _runs(self, data: Data, work: Callable[[Run], T], *, every_cell: bool = False) -> list[T]:
        """`work` on runs of whole bags that fit the processor's cache."""
        length = np.clip(RUN_BUDGET // (len(self.limit) ** 2 + 10 * len(self.classes)), 1, MAX_RUN)
        starts = np.unique(np.searchsorted(data.bag, data.bag[::length])).tolist()

        def run(span: tuple[int, int]) -> T:
            cells, place = self.units.cells(self.ladder, data, slice(*span)), np.arange(*span)
            cut = np.zeros(cells.bags, bool)
            if not every_cell and not (heard := self.novelty.heard(cells)).all():
                cut[cells.bag[~heard]], place = True, place[heard]
                cells = self.units.cells(self.ladder, data, place)
            look = Look.at(self.prints, self.regimes, self.limit, cells, np.arange(len(place)))
            rows = np.bincount(cells.bag, cells.n)
            with np.errstate(over="ignore", invalid="ignore"):  # wild values may overflow
                return work(
                    Run(look, place, cut | self.novelty.odd_size(rows), self.novelty.trust(rows)[:, None])
                )

        with single_threaded_blas():
            return parallel_map(run, zip(starts, [*starts[1:], len(data.bag)]))

    def _profiles(self, run: Run) -> Array:
        if self.whole is None:
            return np.zeros((len(run.trust), 0))
        return self.whole.profile.of(self.units, run.look, run.sizeless)

    def _cell_weights(self, run: Run) -> Array:
        """(bags, CELL_TERMS)."""
        return run.trust * self.weight[: len(CELL_TERMS)] + (1 - run.trust) * self.own_weight

    def _logits(self, run: Run, profiles: Array) -> Array:
        weight, of_whole = self._cell_weights(run), self.intercept
        terms = run.look.terms(run.look.sums(weight[:, :6].any(axis=0).reshape(3, 2)), self.mix)
        if self.whole:
            of_whole = of_whole + self.whole.evidence(profiles, self.weight[len(CELL_TERMS) :])
        return (
            np.einsum("bt,tbk->bk", weight, terms)
            + run.trust * of_whole
            + (1 - run.trust) * self.own_intercept
        )


def _best_two(logits: Array) -> tuple[Array, Array]:
    """Exact ties go by the classes' names, whatever the rounding."""
    rest = logits - 1e-10 * np.arange(logits.shape[1])
    first = rest.argmax(axis=1)
    rest[np.arange(len(rest)), first] = -np.inf
    return first, rest.argmax(axis=1)
