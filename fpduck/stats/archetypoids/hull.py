"""The point of a convex hull that is nearest a target (Wolfe, "Finding the nearest point in a polytope").

A point of the hull is a blend: the first `size` entries of `support` name vertices, and `share` weighs them.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fpduck.core.arrays import Array

BLOCK = 32  # targets solved between two checks of the limit: few, so that a poor candidate stops early


class Blends(NamedTuple):
    support: Array  # (n, room)
    share: Array  # (n, room)
    size: Array  # (n,) with 0, the search starts from the nearest vertex
    residual: Array  # (n, d) the target less its blend

    @staticmethod
    def empty(targets: int, room: int, dimensions: int) -> "Blends":
        support, size = np.zeros((targets, room), np.int64), np.zeros(targets, np.int64)
        return Blends(support, np.zeros((targets, room)), size, np.zeros((targets, dimensions)))

    def weights(self, vertices: int) -> Array:
        """(n, vertices) the shares in full."""
        target, slot = np.nonzero(np.arange(self.share.shape[1]) < self.size[:, None])
        full = np.zeros((len(self.size), vertices))
        full[target, self.support[target, slot]] = self.share[target, slot]
        return full


def blend(vertices: Array, targets: Array) -> Blends:
    """Each target's least-squares fit on the simplex."""
    blends = Blends.empty(len(targets), len(vertices) + 1, targets.shape[1])
    descend(np.array(vertices, order="C"), np.ascontiguousarray(targets), *blends, 100 * len(vertices))
    return blends


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def descend(
    vertices: Array, targets: Array, support: Array, share: Array, size: Array, residual: Array, steps: int
) -> None:
    """Improves the blends in place, letting at most `steps` more vertices into each."""
    room, d = support.shape[1], targets.shape[1]
    edges, factor, affine = np.empty((room, d)), np.empty((room, room)), np.empty(room)
    for i in range(len(targets)):
        used = size[i]
        if used == 0:
            least, used, share[i, 0] = np.inf, 1, 1.0
            for v in range(len(vertices)):
                distance = 0.0
                for a in range(d):
                    distance += (targets[i, a] - vertices[v, a]) ** 2
                if distance < least:
                    least, support[i, 0] = distance, v
        for step in range(steps + 1):
            while used > 1:
                # The nearest point of the support's affine hull, by Gram-Schmidt on its edges.
                origin, flat = support[i, 0], False
                for s in range(1, used):
                    length = left = along = 0.0
                    for a in range(d):
                        edges[s, a] = vertices[support[i, s], a] - vertices[origin, a]
                        length += edges[s, a] ** 2
                    for t in range(1, s):
                        overlap = 0.0
                        for a in range(d):
                            overlap += edges[s, a] * edges[t, a]
                        factor[t, s] = overlap = overlap * factor[t, t]
                        for a in range(d):
                            edges[s, a] -= overlap * edges[t, a]
                    for a in range(d):
                        left += edges[s, a] ** 2
                        along += edges[s, a] * (targets[i, a] - vertices[origin, a])
                    flat |= left <= 1e-22 * length
                    factor[s, s] = 1 / left
                    affine[s] = along * factor[s, s]
                if flat:  # only the newest vertex can be to blame, and it has no share yet
                    used -= 1
                    break
                affine[0] = 1.0
                for s in range(used - 1, 0, -1):
                    for t in range(s + 1, used):
                        affine[s] -= factor[s, t] * affine[t]
                    affine[0] -= affine[s]
                # Walk towards it until a share runs out.
                reach, spent = 1.0, -1
                for s in range(used):
                    if affine[s] < 0 and share[i, s] <= reach * (share[i, s] - affine[s]):
                        reach, spent = share[i, s] / (share[i, s] - affine[s]), s
                for s in range(used):
                    share[i, s] = max(share[i, s] + reach * (affine[s] - share[i, s]), 0.0)
                if spent < 0:
                    break
                used -= 1
                for s in range(spent, used):
                    support[i, s], share[i, s] = support[i, s + 1], share[i, s + 1]
            if used == 1:
                share[i, 0] = 1.0
            level = distance = scale = 0.0
            for a in range(d):
                fitted = 0.0
                for s in range(used):
                    fitted += share[i, s] * vertices[support[i, s], a]
                residual[i, a] = targets[i, a] - fitted
                level += residual[i, a] * fitted
                distance += residual[i, a] ** 2
                scale += fitted**2
            if step == steps or used == min(room, len(vertices), d + 1) or distance <= 1e-26 * scale:
                break
            entering, highest = -1, level + 1e-11 * distance + 1e-14 * scale
            for v in range(len(vertices)):
                height = 0.0
                for a in range(d):
                    height += residual[i, a] * vertices[v, a]
                if height > highest:
                    entering, highest = v, height
            if entering < 0:
                break
            support[i, used], share[i, used] = entering, 0.0
            used += 1
        size[i] = used


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def widen(
    vertices: Array,
    flat: Array,
    off: Array,
    direction: Array,
    weight: Array,
    support: Array,
    share: Array,
    size: Array,
    before: Array,
    after: Array,
    limit: float,
) -> float:
    """Squared distances to a hull that has gained its last vertex, within its span; or infinity past `limit`.

    Targets have the coordinates `flat` in the old hull's span, and `off @ direction` as their last. Their
    old blends leave the residuals `before`; the new residuals go to `after`.
    """
    n, p = flat.shape
    new, room = len(vertices) - 1, support.shape[1]
    pending, bounds, count, total = np.empty(n, np.int64), np.empty(n), 0, 0.0
    for i in range(n):
        height = 0.0
        for a in range(len(direction)):
            height += off[i, a] * direction[a]
        distance, pull = height**2, height * vertices[new, p]
        for a in range(p):
            after[i, a] = before[i, a]
            distance += before[i, a] ** 2
            pull += before[i, a] * (vertices[new, a] - flat[i, a] + before[i, a])
        after[i, p] = height
        if pull > 0 and distance > 1e-24:
            # Along its old residual, the hull has come no nearer than the new vertex has.
            distance = max(distance - pull, 0.0) ** 2 / distance
            pending[count], bounds[count] = i, distance
            count += 1
        total += weight[i] * distance
        if total > limit:
            return np.inf
    targets, residual = np.empty((BLOCK, p + 1)), np.empty((BLOCK, p + 1))
    supports, shares = np.empty((BLOCK, room), np.int64), np.empty((BLOCK, room))
    sizes = np.empty(BLOCK, np.int64)
    for start in range(0, count, BLOCK):
        block = min(BLOCK, count - start)
        for b in range(block):
            i = pending[start + b]
            for a in range(p):
                targets[b, a] = flat[i, a]
            for s in range(size[i]):
                supports[b, s], shares[b, s] = support[i, s], share[i, s]
            targets[b, p], sizes[b] = after[i, p], size[i] + 1
            supports[b, size[i]], shares[b, size[i]] = new, 0.0
        descend(vertices, targets[:block], supports, shares, sizes, residual, 100 * len(vertices))
        for b in range(block):
            i = pending[start + b]
            total -= weight[i] * bounds[start + b]
            for a in range(p + 1):
                after[i, a] = residual[b, a]
                total += weight[i] * residual[b, a] ** 2
        if total > limit:
            return np.inf
    return total
