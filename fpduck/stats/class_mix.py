"""The classes of unlabelled bags whose features may have shifted, so that drift compares class with class.

A change in the classes' shares and a shift of every bag can be told apart only where classes form clusters.
"""

import numpy as np
from scipy.special import logsumexp

from fpduck.cells.data import Data
from fpduck.core.arrays import Array

MOST_CLASSES = 20  # the work grows with them
# The mean recall from which classes count as clusters. Stages of gradual wear reach 0.9, and would be
# mistaken for a shift.
DISTINCT = 0.98
STEPS = 15  # of expectation-maximisation, which settles in a few where clusters are distinct


def inferred_classes(
    old: Data, new: Data, means: tuple[Array, Array], groups: tuple[Array, Array], part: Array
) -> tuple[Array, Array] | None:
    """Both samples' classes by one rule, or None if they are not distinct.

    `means` and `groups` are per cell, of the training sample and then of the new. `part` is per new bag.
    """
    classes = int(old.label.max()) + 1
    if not 2 <= classes <= MOST_CLASSES:
        return None
    size, label = max(group.max() for group in groups) + 1, old.label[old.bag]
    slot, seen = groups[0] * classes + label, ~np.isnan(means[0])
    count, total = (_sums(slot, values, size * classes) for values in (seen, np.nan_to_num(means[0])))
    overall = np.divide(*(values.reshape(size, classes, -1).sum(axis=1) for values in (total, count)))
    centre = np.where(count > 1, total / count, np.repeat(overall, classes, axis=0))
    # A training cell is judged against the others of its class, or small classes would all look distinct.
    own_gap = (means[0] - centre[slot]) * np.where(count > 1, count / (count - 1), 1)[slot]
    precision = _sums(groups[0], seen, size) / _sums(groups[0], np.nan_to_num(own_gap) ** 2, size)
    precision[~np.isfinite(precision)] = 0

    def gaps(sample: int, k: int) -> Array:
        found = means[sample] - centre[groups[sample] * classes + k]
        return np.nan_to_num(np.where((label == k)[:, None], own_gap, found) if sample == 0 else found)

    def distances(sample: int, data: Data) -> Array:
        weight = precision[groups[sample]]
        squares = [(weight * gaps(sample, k) ** 2).sum(axis=1) for k in range(classes)]
        return data.per_bag(np.column_stack(squares))

    shares = np.bincount(old.label, minlength=classes) / old.bags
    assigned = (np.log(shares) - distances(0, old) / 2).argmax(axis=1)
    if np.nanmean(np.bincount(old.label, assigned == old.label) / np.bincount(old.label)) < DISTINCT:
        return None
    weight = precision[groups[1]] * ~np.isnan(means[1])
    pulls = np.stack([new.per_bag(weight * gaps(1, k)) for k in range(classes)], axis=1)
    nearness = _after_shift(-distances(1, new) / 2, pulls, new.per_bag(weight), shares, part)
    return assigned, (np.log(shares) + nearness).argmax(axis=1)


def _after_shift(nearness: Array, pulls: Array, weight: Array, shares: Array, part: Array) -> Array:
    """(b, classes) log likelihoods, once each part has its likeliest shares and, if it needs one, shift."""
    parts = part.max() + 1
    bags, capacity = np.bincount(part)[:, None], _sums(part, weight, parts)

    def shift_for(membership: Array) -> Array:
        return np.nan_to_num(_sums(part, np.einsum("bk,bkj->bj", membership, pulls), parts) / capacity)[part]

    def fitted(shift: Array, may_move: bool) -> tuple[Array, Array]:
        mix = np.tile(shares, (parts, 1))
        for _ in range(STEPS):
            moved = nearness + np.einsum("bj,bkj->bk", shift, pulls)
            moved -= (weight * shift**2).sum(axis=1, keepdims=True) / 2
            likelihood = logsumexp(joint := moved + np.log(mix[part]), axis=1, keepdims=True)
            membership = np.exp(joint - likelihood)
            mix = (_sums(part, membership, parts) + shares) / (bags + 1)
            shift = shift_for(membership) if may_move else shift
        price = may_move * weight.shape[1] * (1 + np.log(bags) / 2)  # Schwarz's, and 1 for a lone bag
        return moved, (_sums(part, likelihood, parts) - price)[:, 0]

    none, all_of_it = np.zeros(weight.shape), shift_for(np.tile(shares, (len(part), 1)))
    moved, merit = zip(fitted(none, False), fitted(none, True), fitted(all_of_it, True))
    return np.array(moved)[np.argmax(merit, axis=0)[part], np.arange(len(part))]


def _sums(owner: Array, values: Array, owners: int) -> Array:
    return np.column_stack([np.bincount(owner, column, owners) for column in values.T])
