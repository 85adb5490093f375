"""Weights for the terms, and an intercept per class, by logistic regressions on held-out evidence.

Each family of terms is first scaled to log-odds on its own. The families are then blended, with weights
shrunk towards a prior that favours those that did well, since few bags cannot tell them apart.
"""

from dataclasses import dataclass, replace

import numpy as np

from fpduck.core.arrays import Array

TERM_PRIOR, TERM_PENALTY = 0.2, 0.5  # for a term's weight, when its root mean square is 1
FAINT = 0.2  # a fainter term is not scaled up further: on a bag unlike those seen, its noise would be too
BLEND_PENALTY = 20.0  # for a family's weight; their sum is nearly free
BLEND_TOTAL = 1.1  # families know different things, so together they can be surer than each
INTERCEPT_PENALTY = 0.5
MAX_INTERCEPTS = 200  # with more classes, each keeps its base rate


@dataclass(frozen=True)
class Calibration:
    weight: Array  # (terms,) at least 0
    intercept: Array  # (classes,)
    loss: float  # the negative log-likelihood, with the penalty

    def logits(self, evidence: Array) -> Array:
        return np.tensordot(self.weight, evidence, 1) + self.intercept


def softmax(logits: Array) -> Array:
    """Over the first axis."""
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)


def scaled(evidence: Array, label: Array, base: Array) -> Calibration:
    """One family's (terms, bags, classes) evidence. `base` holds the classes' log base rates."""
    if not len(label):  # nothing can be held out: the terms are taken at a tenth of their face value
        return Calibration(np.full(len(evidence), 0.1), base, 0.0)
    centred, scale = _standardised(evidence)
    prior, penalty = np.full(len(scale), TERM_PRIOR), TERM_PENALTY * np.eye(len(scale))
    found = _regress(centred * scale[:, None, None], label, prior, penalty, base)
    return Calibration(found.weight * scale, found.intercept, found.loss)


def even(evidence: Array, base: Array) -> Calibration:
    """The same small weight for every term, which takes no label."""
    return Calibration(_standardised(evidence)[1] / (2 * len(evidence)), base, np.nan)


def _standardised(evidence: Array) -> tuple[Array, Array]:
    """The terms about their mean over the classes, and what scales each to a root mean square of 1."""
    centred = evidence - evidence.mean(axis=2, keepdims=True)
    size = np.sqrt(np.square(centred).mean(axis=(1, 2)))
    return centred, np.where(size > 1e-6, 1 / np.maximum(size, FAINT), 0.0)


def blended(families: list[Array], alone: list[Calibration], label: Array, base: Array) -> Calibration:
    """`alone` holds what `scaled` gave for each family. The weights come family by family."""
    count = len(families)
    if count == 1 or not len(label):
        return replace(alone[0], weight=np.concatenate([own.weight for own in alone]))
    evidence = np.stack([np.tensordot(own.weight, terms, 1) for own, terms in zip(alone, families)])
    prior = BLEND_TOTAL * softmax(-np.array([own.loss for own in alone]) / np.sqrt(len(label)))
    found = _regress(evidence, label, prior, BLEND_PENALTY * (np.eye(count) - 1 / count) + 0.1, base)
    weight = np.concatenate([share * own.weight for share, own in zip(found.weight, alone)])
    return Calibration(weight, found.intercept, found.loss)


def _regress(evidence: Array, label: Array, prior: Array, penalty: Array, base: Array) -> Calibration:
    """By Newton's method, projected on weights of at least 0 (Bertsekas, 1982)."""
    terms, bags, classes = evidence.shape
    fitted = classes if classes <= MAX_INTERCEPTS else 0
    evidence = np.ascontiguousarray(evidence.swapaxes(1, 2))  # sums over classes are slow on the last axis
    flat, truth = evidence.reshape(terms, -1), label * bags + np.arange(bags)
    centre, bounded = np.append(prior, base[:fitted]), np.arange(terms + fitted) < terms
    stiffness = INTERCEPT_PENALTY * np.eye(terms + fitted)
    stiffness[:terms, :terms] = penalty

    def judge(x: Array) -> tuple[float, Array]:
        p = softmax((x[:terms] @ flat).reshape(classes, bags) + (x[terms:] if fitted else base)[:, None])
        return (x - centre) @ stiffness @ (x - centre) / 2 - np.log(p.take(truth) + 1e-300).sum(), p

    x = centre
    loss, p = judge(x)
    for _ in range(60):
        error, weighted = p.copy(), evidence * p
        error.ravel()[truth] -= 1
        mean, own = weighted.sum(axis=1), p[:fitted]
        slope = np.append(flat @ error.ravel(), error[:fitted].sum(axis=1)) + stiffness @ (x - centre)
        curve = stiffness.copy()
        curve[:terms, :terms] += weighted.reshape(terms, -1) @ flat.T - mean @ mean.T
        curve[:terms, terms:] = weighted[:, :fitted].sum(axis=2) - mean @ own.T
        curve[terms:, :terms] = curve[:terms, terms:].T
        curve[terms:, terms:] += np.diag(own.sum(axis=1)) - own @ own.T
        step = _step(x, slope, curve, bounded)
        settled = np.abs(step).max(initial=0) < 1e-5  # so that after this step the error is about 1e-10
        for _ in range(40):
            trial = np.where(bounded, np.maximum(x + step, 0), x + step)
            new_loss, p = judge(trial)
            if new_loss <= loss + 1e-9:
                break
            step /= 2
        x, loss = trial, new_loss
        if settled:
            break
    return Calibration(x[:terms], x[terms:] if fitted else base, loss)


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
