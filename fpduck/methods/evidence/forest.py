"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) on the graded profile."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from fpduck.core.arrays import Array
from fpduck.core.codes import scramble
from fpduck.core.threads import parallel_map

PARTS = 5  # of the units; a tree sees all but one
TREE_BUDGET = 60_000  # trees x bags per tree, for trees that try three roots of the columns
TREES = 60, 600
MAX_TRIES = 100
MAX_LEAVES = 6000  # x classes, about: larger nodes stop splitting


@dataclass(frozen=True)
class Forest:
    root: Array  # (trees,)
    split: Array  # (nodes, 3) column, the highest grade that goes left, and the left child; 0 for a leaf
    share: Array  # (nodes, classes) of the node's bags, less the share among all

    @staticmethod
    def fit(
        grades: Array, label: Array, classes: int, unit: Array, chance: Array, *, roots: float, most: int
    ) -> tuple["Forest", Array]:
        """Also the (bags, classes) votes of the trees that did not see the bag's unit.

        A node tries `roots` times the root of the number of columns, each drawn by its `chance`.
        A tree sees about `most` bags at most.
        """
        bags, by_class = len(label), np.argsort(label, kind="stable")
        parts = min(max(PARTS * most // bags, 1), PARTS - 1)
        size = bags * parts / PARTS
        rounds = int(np.clip(TREE_BUDGET / size * 6 / (roots + 3), *TREES)) // PARTS
        units, unit = np.unique(unit, return_inverse=True)
        part = np.argsort(np.argsort(scramble(units + scramble(np.arange(rounds))[:, None]))) % PARTS
        seen = ((part[:, None] + np.arange(PARTS)[:, None]) % PARTS < parts).reshape(-1, len(units))[:, unit]
        seen = np.ascontiguousarray(seen[seen.any(axis=1)])
        pool = np.repeat(np.arange(len(chance)), np.round(8 * chance / chance[chance > 0].min()).astype(int))
        tries = int(min(roots * np.count_nonzero(chance) ** 0.5 + 1, MAX_TRIES))
        smallest = max(2, int(size * classes / MAX_LEAVES))

        def grow(trees: Array) -> tuple[Array, Array, Array]:
            return _grow(grades, label, classes, by_class, seen[trees], trees, pool, tries, smallest)

        grown = parallel_map(grow, np.array_split(np.arange(len(seen)), 8))
        starts = np.cumsum([0, *(len(split) for _, split, _ in grown)])
        for (root, split, _), start in zip(grown, starts):
            root += start
            split[split[:, 2] > 0, 2] += start
        root, split, share = map(np.concatenate, zip(*grown))
        forest = Forest(root, split, share - np.bincount(label, minlength=classes) / bags)
        return forest, _vote(grades, root, split, forest.share, seen)

    def evidence(self, grades: Array) -> Array:
        """(bags, classes)."""
        return _vote(grades, self.root, self.split, self.share, np.zeros((0, 0), bool))

    def support(self, grades: Array, first: Array, second: Array) -> Array:
        """(bags, p) how far the splits on each column move the votes, for `first` over `second`."""
        return _follow(grades, self.root, self.split, self.share, first, second)


@njit(cache=True, nogil=True)
def _next(state: np.uint64) -> np.uint64:
    """One step of SplitMix64."""
    state += np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@njit(cache=True, nogil=True, error_model="numpy")
def _best_split(
    grades: Array, members: Array, ends: Array, pool: Array, tries: int, state: np.uint64, values: Array
) -> tuple[int, int]:
    """By Gini's impurity. `members` come class by class, and `ends` says where each class ends."""
    best, column, cut, size = 0.0, -1, 0, len(members)
    for _ in range(2 * tries):
        state = _next(state)
        j = pool[(state >> np.uint64(32)) * np.uint64(len(pool)) >> np.uint64(32)]
        for q in range(size):
            values[q] = grades[j, members[q]]
        low, high = np.uint8(255), np.uint8(0)
        for q in range(size):
            low, high = min(low, values[q]), max(high, values[q])
        if low == high:
            continue
        trial = np.uint8(low + (np.int64(state & np.uint64(0xFFFF)) * (high - low) >> 16))
        left, left_squares, right_squares, start = 0, 0, 0, np.uint64(0)
        for end in ends:
            count = 0
            for q in range(start, end):
                count += values[q] <= trial
            rest = int(np.int64(end - start)) - count
            left, start = left + count, end
            left_squares += count * count
            right_squares += rest * rest
        purity = left_squares / left + right_squares / (size - left)
        if purity > best:
            best, column, cut = purity, j, int(trial)
        tries -= 1
        if tries == 0:
            break
    return column, cut


@njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    grades: Array,
    label: Array,
    classes: int,
    by_class: Array,
    seen: Array,
    seeds: Array,
    pool: Array,
    tries: int,
    smallest: int,
) -> tuple[Array, Array, Array]:
    """A node's random numbers follow from its path, so a change in one branch leaves the others alone."""
    bags = len(label)
    root, most = np.zeros(len(seen), np.int64), 2 * bags * len(seen)
    split, share = np.empty((most, 3), np.int32), np.empty((most, classes))
    span, state = np.empty((2 * bags, 2), np.int64), np.empty(2 * bags, np.uint64)
    members, right = np.empty(bags, np.uint32), np.empty(bags, np.uint32)
    ends, values, nodes = np.empty(classes, np.uint64), np.empty(bags, np.uint8), 0
    for tree in range(len(seen)):
        size = 0
        for b in by_class:
            if seen[tree, b]:
                members[size] = b
                size += 1
        root[tree] = first = node = nodes
        span[0, 0], span[0, 1], state[0] = 0, size, _next(np.uint64(seeds[tree]))
        nodes += 1
        while node < nodes:
            start, stop = span[node - first, 0], span[node - first, 1]
            present, begun = 0, start
            for k in range(classes):
                share[node, k] = 0.0
            for q in range(start + 1, stop + 1):
                if q == stop or label[members[q]] != label[members[begun]]:
                    share[node, label[members[begun]]] = (q - begun) / (stop - start)
                    ends[present], present, begun = q - start, present + 1, q
            column, cut, seed = -1, 0, state[node - first]
            if present > 1 and stop - start >= smallest:
                column, cut = _best_split(
                    grades, members[start:stop], ends[:present], pool, tries, seed, values
                )
            split[node, 0], split[node, 1], split[node, 2] = max(column, 0), cut, nodes if column >= 0 else 0
            if column >= 0:
                middle, moved = start, 0
                for q in range(start, stop):
                    members[middle] = right[moved] = members[q]
                    goes_left = grades[column, right[moved]] <= cut
                    middle, moved = middle + goes_left, moved + 1 - goes_left
                for q in range(moved):
                    members[middle + q] = right[q]
                child = nodes - first
                span[child, 0], span[child, 1], state[child] = start, middle, _next(seed ^ np.uint64(1))
                span[child + 1, 0], span[child + 1, 1] = middle, stop
                state[child + 1] = _next(seed ^ np.uint64(2))
                nodes += 2
            node += 1
    return root, split[:nodes], share[:nodes]


@njit(cache=True, nogil=True, error_model="numpy")
def _vote(grades: Array, root: Array, split: Array, share: Array, barred: Array) -> Array:
    """All bags take one step at a time, so that the processor overlaps them and never guesses a branch."""
    bags, classes = grades.shape[1], share.shape[1]
    votes, voters = np.zeros((bags, classes)), np.zeros(bags)
    node, moving = np.zeros(bags, np.uint32), np.zeros(bags, np.uint32)
    for tree in range(len(root)):
        count = 0
        for b in range(bags):
            node[b], moving[count] = root[tree], b
            count += len(barred) == 0 or not barred[tree, b]
        count *= split[root[tree], 2] > 0
        while count:
            still = np.uint64(0)
            for q in range(count):
                b = moving[q]
                at = node[b]
                at = np.uint32(split[at, 2] + (grades[np.uint32(split[at, 0]), b] > split[at, 1]))
                node[b], moving[still] = at, b
                still += np.uint64(split[at, 2] > 0)
            count = int(np.int64(still))
        for b in range(bags):
            if len(barred) == 0 or not barred[tree, b]:
                voters[b] += 1
                for k in range(classes):
                    votes[b, k] += share[node[b], k]
    for b in range(bags):
        for k in range(classes):
            votes[b, k] /= max(voters[b], 1.0)
    return votes


@njit(cache=True, nogil=True)
def _follow(grades: Array, root: Array, split: Array, share: Array, first: Array, second: Array) -> Array:
    support = np.zeros((grades.shape[1], len(grades)))
    for start in root:
        for b in range(len(support)):
            at = start
            while split[at, 2]:
                child = split[at, 2] + (grades[split[at, 0], b] > split[at, 1])
                gain = (
                    share[child, first[b]]
                    - share[at, first[b]]
                    - share[child, second[b]]
                    + share[at, second[b]]
                )
                support[b, split[at, 0]] += gain / len(root)
                at = child
    return support
