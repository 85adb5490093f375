"""A sparse additive model, chosen column by column, to tell what a complex model's output follows."""

from typing import NamedTuple

import numpy as np

from fpduck.core.arrays import Array

KNOTS = (0.005, 0.1, 0.5, 0.9, 0.995)  # the quantiles between which a column's effect is a straight line
TAIL_KNOTS = (0.04, 0.96)  # also, once it is chosen: a steep tail would else bend the line before it
MOST_CHOSEN = 25  # more than anyone reads
WORTHWHILE = 0.006  # of the output's variance: a column that explains less is not chosen
ALIKE = 0.7  # the correlation from which two columns of a family tell one story
CURVE_COST = 4.0  # a bend must explain this many times what luck would


class Effect(NamedTuple):
    column: int
    low: float  # the 10th and 90th percentiles; further out for a column that acts only there
    high: float
    change: float  # of the mean output, as the column goes from low to high
    importance: float  # the standard deviation of the mean output, as the column takes all its values


def additive_effects(
    x: Array, output: Array, preference: Array, family: Array, listed: Array, *, logistic: bool
) -> list[Effect]:
    """For (columns, rows) `x`. The gain of a column counts by its `preference`.

    Columns of one `family` are not chosen to offset each other. One that is `listed` stands in for a family
    of which none is chosen.

    With `logistic`, the output is a probability, and the effects add up in its log-odds.
    """
    known = ~np.isnan(x)
    knots = [_knots(row, KNOTS) for row in x]
    bases = [_ramps(row, own) for row, own in zip(x, knots)]
    # A few extreme outputs would be matched by any column's last bend.
    tame = output if logistic else output.clip(*np.quantile(output, [0.02, 0.98]))
    chosen = _forward_selection(bases, tame, preference.astype(float), family)
    stand_ins = [
        at for at in np.flatnonzero(listed).tolist() if family[at] not in family[chosen] and bases[at].size
    ]
    chosen += stand_ins
    for at in chosen:
        knots[at] = _knots(x[at], KNOTS + TAIL_KNOTS)
        bases[at] = _ramps(x[at], knots[at])
    design = np.vstack([np.ones((1, len(output))), *(bases[at] for at in chosen)])
    slope = _regress(design, output, logistic)
    total, start, found = slope @ design, 1, []
    unexplained = np.mean((output - (_sigmoid(total) if logistic else total)) ** 2) / len(output)
    for at in chosen:
        own, start = slope[start : start + len(bases[at])], start + len(bases[at])
        values = np.sort(x[at, known[at]])
        ends = np.quantile(values, [[0.1, 0.9], [0.01, 0.99], [0, 1]])
        grid = np.append(ends, np.quantile(values, np.arange(0.005, 1, 0.01)))
        moved = (total - own @ bases[at])[:: len(total) // 500 + 1] + (own @ _ramps(grid, knots[at]))[:, None]
        mean = (_sigmoid(moved) if logistic else moved).mean(axis=1)
        change, importance = mean[1:6:2] - mean[:6:2], mean[6:].std()
        if at in stand_ins and importance**2 < CURVE_COST * len(own) * unexplained:  # as luck would give
            change, importance = np.zeros(3), 0.0
        # Where the middle of a column does next to nothing, its tails tell the story.
        in_tails = abs(change[0]) < importance and abs(change[1]) > 3 * importance
        span = max(int(np.argmax(ends[:, 0] < ends[:, 1])), int(in_tails))
        found.append(Effect(int(at), ends[span, 0], ends[span, 1], change[span], importance))
    return found


def _knots(values: Array, shares: tuple[float, ...]) -> Array:
    known = values[~np.isnan(values)]
    return np.unique(np.quantile(known, shares, method="nearest")) if len(known) else np.zeros(1)


def _ramps(values: Array, knots: Array) -> Array:
    """(knots - 1, rows) each rises from 0 to 1 between two knots. A missing value is at the middle knot."""
    values = np.where(np.isnan(values), knots[len(knots) // 2], values)
    return np.clip((values - knots[:-1, None]) / np.diff(knots)[:, None], 0, 1)


def _forward_selection(bases: list[Array], output: Array, preference: Array, family: Array) -> list[int]:
    rows = len(output)
    chosen: list[int] = []
    rest, candidates = output - output.mean(), np.zeros((len(bases), len(KNOTS) - 1, rows))
    for at, basis in enumerate(bases):
        candidates[at, : len(basis)] = basis - basis.mean(axis=1, keepdims=True)
    flat, enough = candidates.reshape(-1, rows), WORTHWHILE * (rest @ rest)
    whole = candidates.sum(axis=1)
    whole /= np.linalg.norm(whole, axis=1, keepdims=True) + 1e-12
    while len(chosen) < min(MOST_CHOSEN, rows // 15 + 1) and len(bases):
        # What is left of a column that nearly repeats a chosen one is noise, which the ridge keeps out.
        gram = candidates @ candidates.swapaxes(1, 2) + 1e-4 * rows * np.eye(len(KNOTS) - 1)
        pull = candidates @ rest
        gain = (pull * np.linalg.solve(gram, pull[..., None])[..., 0]).sum(axis=1)
        best = int(np.argmax(gain * preference))
        if not preference[best] or gain[best] <= max(enough, CURVE_COST * len(KNOTS) * (rest @ rest) / rows):
            break
        chosen.append(best)
        preference[(family == family[best]) & (np.abs(whole @ whole[best]) > ALIKE)] = 0
        axes, sizes, _ = np.linalg.svd(candidates[best].T, full_matrices=False)
        axes = axes[:, sizes > 1e-6]
        rest -= axes @ (rest @ axes)
        flat -= (flat @ axes) @ axes.T
    return chosen


def _regress(design: Array, output: Array, logistic: bool) -> Array:
    """By iteratively reweighted least squares, with a ridge that only keeps separated classes finite."""
    ridge, slope = np.diag(np.append(1e-9, np.full(len(design) - 1, 0.02))), np.zeros(len(design))
    for _ in range(25 if logistic else 1):
        fitted = _sigmoid(slope @ design) if logistic else slope @ design
        weight = fitted * (1 - fitted) + 1e-6 if logistic else 1.0
        step = np.linalg.solve(
            (design * weight) @ design.T + ridge, design @ (output - fitted) - ridge @ slope
        )
        slope += step / max(np.abs(step).max() / 4, 1) if logistic else step
    return slope


def _sigmoid(x: Array) -> Array:
    return 0.5 + np.tanh(x / 2) / 2
