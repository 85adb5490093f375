"""Stacking (Wolpert, 1992): weights of at least 0 for terms' held-out scores, and an intercept.

Each family of terms is first calibrated on its own. The families are then blended, with weights shrunk
towards a prior that favours those that did well, since few rows cannot tell them apart.
"""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.learners.outcome import Outcome, softmax

TERM_PRIOR, TERM_PENALTY = 0.2, 0.5  # for a term's weight, when its root mean square is 1
FAINT = 0.2  # a fainter term is not scaled up further: on a row unlike those seen, its noise would be too
BLEND_PENALTY = 50.0  # for a family's weight; their sum is nearly free
BLEND_TOTAL = 1.1  # families know different things, so together they can be surer than each
INTERCEPT_PENALTY = 0.5  # keeps the intercept of a class with no rows finite
MAX_INTERCEPTS = 200  # with more classes, each keeps its base rate
LEAST_ERROR = 1e-8  # a mean squared error, so that an exact fit has a finite likelihood


@dataclass(frozen=True)
class Stack:
    weight: Array  # (terms,) at least 0
    intercept: Array  # (width,)
    loss: float = np.nan  # the negative log-likelihood, with the penalty

    def scores(self, terms: Array) -> Array:
        """(rows, width) from (terms, rows, width)."""
        return np.einsum("t,trk->rk", self.weight, terms) + self.intercept


def null_loss(outcome: Outcome) -> float:
    """The negative log-likelihood with no term, on the scale of `Stack.loss`."""
    total = float(outcome.losses(outcome.baseline()).sum())
    return total if outcome.value is None else _normal_loss(total, len(outcome))


def calibrate(terms: Array, outcome: Outcome, near: Stack | None = None) -> Stack:
    """For one family's (terms, rows, width) scores. `near` is a like solution, to start from."""
    if not len(outcome):  # nothing can be held out: the terms are taken at a tenth of their face value
        return Stack(np.full(len(terms), 0.1), outcome.baseline(), 0.0)
    centred, scale = _standardised(terms)
    prior, penalty = np.full(len(scale), TERM_PRIOR), TERM_PENALTY * np.eye(len(scale))
    start = np.append(near.weight / np.where(scale > 0, scale, 1), near.intercept) if near else None
    found = _regress(centred * scale[:, None, None], outcome, prior, penalty, start)
    return Stack(found.weight * scale, found.intercept, found.loss)


def even(terms: Array, outcome: Outcome) -> Stack:
    """The same small weight for every term, whatever the outcome."""
    return Stack(_standardised(terms)[1] / (2 * len(terms)), outcome.baseline())


def blend(families: list[Array], alone: list[Stack], outcome: Outcome, odds: Array | float = 1.0) -> Stack:
    """`alone` holds what `calibrate` gave for each family, and `odds` their standing before any row is seen.

    The weights come family by family.
    """
    count = len(families)
    if count == 1 or not len(outcome):
        return Stack(np.concatenate([own.weight for own in alone]), alone[0].intercept, alone[0].loss)
    scores = np.stack([own.scores(terms) - own.intercept for own, terms in zip(alone, families)])
    prior = BLEND_TOTAL * softmax(
        np.log(odds) - np.array([own.loss for own in alone]) / np.sqrt(len(outcome))
    )
    found = _regress(scores, outcome, prior, BLEND_PENALTY * (np.eye(count) - 1 / count) + 0.1, None)
    weight = np.concatenate([share * own.weight for share, own in zip(found.weight, alone)])
    return Stack(weight, found.intercept, found.loss)


def _standardised(terms: Array) -> tuple[Array, Array]:
    """The terms about their mean over the classes, and what scales each to a root mean square of 1."""
    centred = terms - (terms @ np.full(terms.shape[2], 1 / terms.shape[2]))[..., None] * (terms.shape[2] > 1)
    size = np.sqrt(np.einsum("trk,trk->t", centred, centred) / centred[0].size)
    return centred, np.where(size > 1e-6, 1 / np.maximum(size, FAINT), 0.0)


def _normal_loss(squares: float, rows: int) -> float:
    return rows / 2 * float(np.log(squares / max(rows, 1) + LEAST_ERROR))


def _regress(terms: Array, outcome: Outcome, prior: Array, penalty: Array, start: Array | None) -> Stack:
    """By Newton's method, projected on weights of at least 0 (Bertsekas, 1982)."""
    (count, rows, width), base = terms.shape, outcome.baseline()
    fitted = width if width <= MAX_INTERCEPTS else 0
    terms = np.ascontiguousarray(terms.swapaxes(1, 2))  # sums over classes are slow on the last axis
    flat, truth = terms.reshape(count, -1), outcome.label * rows + np.arange(rows)
    centre, bounded = np.append(prior, base[:fitted]), np.arange(count + fitted) < count
    stiffness = INTERCEPT_PENALTY * np.eye(count + fitted)
    stiffness[:count, :count] = penalty

    def judge(x: Array) -> tuple[float, Array]:
        scores = (x[:count] @ flat).reshape(width, rows) + (x[count:] if fitted else base)[:, None]
        pull = (x - centre) @ stiffness @ (x - centre) / 2
        if outcome.value is not None:
            return pull + _normal_loss(np.square(scores - outcome.value).sum(), rows), scores
        p = softmax(scores)
        return pull - np.log(p.take(truth) + 1e-300).sum(), p

    def derivatives(p: Array) -> tuple[Array, Array]:
        if outcome.value is not None:
            error, design = p[0] - outcome.value, np.vstack([flat, np.ones(rows)])
            variance = error @ error / rows + LEAST_ERROR
            return design @ error / variance, design @ design.T / variance
        error, weighted, curve = p.copy(), terms * p, np.empty(stiffness.shape)
        error.ravel()[truth] -= 1
        mean, own = weighted.sum(axis=1), p[:fitted]
        curve[:count, :count] = weighted.reshape(count, -1) @ flat.T - mean @ mean.T
        curve[:count, count:] = weighted[:, :fitted].sum(axis=2) - mean @ own.T
        curve[count:, :count] = curve[:count, count:].T
        curve[count:, count:] = np.diag(own.sum(axis=1)) - own @ own.T
        return np.append(flat @ error.ravel(), error[:fitted].sum(axis=1)), curve

    x = centre if start is None else start[: len(centre)]
    loss, p = judge(x)
    for _ in range(60):
        slope, curve = derivatives(p)
        step = _step(x, slope + stiffness @ (x - centre), curve + stiffness, bounded)
        converged = np.abs(step).max(initial=0) < 1e-5  # so that after this step the error is about 1e-10
        for _ in range(40):
            trial = np.where(bounded, np.maximum(x + step, 0), x + step)
            new_loss, p = judge(trial)
            if new_loss <= loss + 1e-9:
                break
            step /= 2
        x, loss = trial, new_loss
        if converged:
            break
    return Stack(x[:count], x[count:] if fitted else base, loss)


def _step(x: Array, slope: Array, curve: Array, bounded: Array) -> Array:
    """Newton's step, with the weights held that are at 0 and would go below."""
    at_bound = bounded & (x <= 0)
    held = at_bound & (slope > 0)
    while True:
        step, free = np.zeros(len(x)), np.flatnonzero(~held)
        step[free] = -np.linalg.solve(curve[free[:, None], free], slope[free])
        if not (at_bound & (step < 0)).any():
            return step
        held |= at_bound & (step < 0)
