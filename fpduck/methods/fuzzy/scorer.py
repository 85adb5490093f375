"""Verdicts and their reasons, from a fitted rule."""

from dataclasses import dataclass

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array, take
from fpduck.core.limits import require_memory
from fpduck.learners.ranking import best_two, class_order, ranks
from fpduck.methods.fuzzy import kernels
from fpduck.methods.fuzzy.bins import CHUNK_VALUES, Bins
from fpduck.methods.protocol import Reasons, Scores


def order_of(votes: Array, possibility: Array, class_rows: Array) -> Array:
    """Equal votes go to the more possible class, and then to the larger one."""
    # Single precision hides the rounding that depends on the rows' order.
    return class_order(votes, possibility.astype(np.float32), class_rows)


def verdicts_of(votes: Array, order: Array) -> Array:
    return np.where(votes.any(axis=1), order[:, 0], -1)


@dataclass(frozen=True)
class FuzzyScorer:
    bins: Bins
    rule: kernels.Rule

    def score(self, data: Data) -> Scores:
        classes = len(self.rule.class_rows)
        votes, possibility = np.zeros((2, data.bags, classes))
        for rows, places in self.bins.chunks(data):
            combined, final = np.empty((2, len(places), classes))
            kernels.class_possibilities(places, self.rule, np.empty((0, 0, 0)), combined, final)
            kernels.vote(final, data.bag[rows.cell].astype(np.int64), rows.weight, votes, possibility)
        order = order_of(votes, possibility, self.rule.class_rows)
        prediction, sizes = verdicts_of(votes, order), data.per_bag(data.cell_sizes())[:, None]
        return Scores(
            prediction,
            np.where(prediction < 0, -1, best_two(order, self.rule.class_rows > 0)[1]),
            rank=ranks(order),
            own={"possibility": possibility / sizes, "votes": votes / kernels.VOTE_UNITS / sizes},
        )

    def explain(self, data: Data, positive: int | None = None) -> Reasons:
        """A line per cell and attribute. Supports add up to the two classes' gap in possibility."""
        scores, words = self.score(data), data.vocabulary
        names, cells = words.factors + words.features, len(data.bag)
        reasons = ["level"] * len(words.factors) + ["value"] * len(words.features)
        reasons += ["joint bin", "prior"] * self.rule.joint
        require_memory(
            150 * cells * len(reasons), f"the reasons of {cells:,} cells", "Explain fewer bags at a time."
        )
        first, second = scores.prediction, scores.runner_up
        if positive is not None:
            first, second = np.where(first < 0, -1, positive), np.where(first == positive, second, first)
        pair = np.column_stack([first, second])[data.bag]
        support = np.zeros((cells, len(reasons)))
        sums, measured = np.zeros((2, cells, len(reasons), 3))
        classes = len(self.rule.class_rows)
        for rows, places in self.bins.chunks(data, 8 * CHUNK_VALUES // classes):
            each = np.full((*places.shape, classes), np.nan)
            combined, final = np.empty((2, len(places), classes))
            kernels.class_possibilities(places, self.rule, each, combined, final)
            factors, losses = self._losses(each, combined, final)
            two = pair[rows.cell][:, None, :]
            lost = np.take_along_axis(losses, two, axis=2)
            gap = np.where((two >= 0).all(axis=2), lost[..., 1] - lost[..., 0], 0.0)
            np.add.at(support, rows.cell, gap * rows.weight[:, None])
            shown = np.where(two >= 0, np.take_along_axis(factors, two, axis=2), np.nan)
            shown = np.dstack([shown, np.fmax.reduce(factors, axis=2)]) * rows.weight[:, None, None]
            np.add.at(sums, rows.cell, np.nan_to_num(shown))
            np.add.at(measured, rows.cell, ~np.isnan(shown) * rows.weight[:, None, None])
        means = np.divide(sums, measured, out=np.full_like(sums, np.nan), where=measured > 0).reshape(-1, 3)
        cell, line = np.divmod(np.arange(support.size), len(reasons))
        return Reasons(
            data.bag[cell],
            cell,
            take(reasons, line),
            take(names, np.where(line < len(names), line, -1)),
            support.ravel() / data.per_bag(data.cell_sizes())[data.bag[cell]],
            dict(zip(("possibility", "runner_up_possibility", "best_possibility"), means.T)),
        )

    def _losses(self, each: Array, combined: Array, final: Array) -> tuple[Array, Array]:
        """(n, lines, classes) each line's possibility, and its part in a class's shortfall from 1."""
        blame = np.nan_to_num(1 - each)
        if self.rule.aggregate == kernels.MIN:
            blame = blame * (each <= combined[:, None])
        total = blame.sum(axis=1, keepdims=True)
        losses = blame / np.where(total > 0, total, 1) * (1 - combined[:, None])
        if not self.rule.joint:
            return each, losses
        prior = np.broadcast_to(self.rule.class_rows / self.rule.class_rows.sum(), final.shape)
        supported = np.where(combined > 0, final > 0, np.nan)  # moot for a class that is already impossible
        by_joint = combined * (final == 0)
        return (
            np.concatenate([each, np.stack([supported, prior], axis=1)], axis=1),
            np.concatenate([losses, np.stack([by_joint, combined - by_joint - final], axis=1)], axis=1),
        )
