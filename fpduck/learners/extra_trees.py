"""Grows extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for classes or numbers."""

import numpy as np
from numba import njit

from fpduck.core.arrays import Array, frozen
from fpduck.core.codes import scramble
from fpduck.core.threads import parallel_map
from fpduck.learners.outcome import Outcome
from fpduck.learners.trees import Trees

PARTS = 5  # of the groups; a tree sees all but one at most, and so can judge the rest
TREE_BUDGET = 40_000  # trees x rows per tree, for trees that try three roots of the columns
TREE_COUNTS = 60, 300  # fewer leave the out-of-bag scores noisy, and more change nothing
MAX_TRIES = 100  # columns per split, which bounds the time on wide tables
MAX_LEAVES = 6000  # x width, about: larger trees stop splitting sooner, which bounds the model's size
NUMERIC_SHARE = 0.01  # of a tree's rows: numbers never get pure, so a smaller node is not split
FINEST = 2**10  # numbers are summed as whole multiples of one over this, so that no order of sums matters


def grow_extra_trees(
    x: Array,
    outcome: Outcome,
    cv_group: Array,
    chance: Array,
    *,
    roots: float,
    most: int = 1500,
    effort: float = 1.0,
    smallest: int = 2,
) -> tuple[Trees, Array]:
    """The trees, and each row's score by those that did not see its group. `x` is (columns, rows) bytes.

    A node tries `roots` times the root of the number of columns, each drawn by its `chance`. A tree sees
    about `most` rows at most, and splits no node of fewer than `smallest`. `effort` scales their number.
    """
    rows, numeric = len(outcome), outcome.value is not None
    parts = min(max(PARTS * most // rows, 1), PARTS - 1)
    size = rows * parts / PARTS
    rounds = int(effort * np.clip(TREE_BUDGET / size * 6 / (roots + 3), *TREE_COUNTS)) // PARTS
    groups, group = np.unique(cv_group, return_inverse=True)
    part = np.argsort(np.argsort(scramble(groups + scramble(np.arange(rounds))[:, None]))) % PARTS
    seen = ((part[:, None] + np.arange(PARTS)[:, None]) % PARTS < parts).reshape(-1, len(groups))[:, group]
    seen = np.ascontiguousarray(seen[seen.any(axis=1)])
    pool = np.repeat(np.arange(len(chance)), np.round(8 * chance / chance[chance > 0].min()).astype(int))
    tries = int(min(roots * np.count_nonzero(chance) ** 0.5 + 1, MAX_TRIES))
    smallest = max(
        smallest, max(5, int(size * NUMERIC_SHARE)) * numeric, int(size * outcome.width / MAX_LEAVES)
    )
    # A number is one class whose rows count as their values.
    label = np.zeros(rows, np.int64) if numeric else outcome.label.astype(np.int64)
    number = np.rint(outcome.response[:, 0] * FINEST).astype(np.int32)[: rows * numeric]
    by_class, x, mean = np.argsort(label, kind="stable"), frozen(x, np.uint8), outcome.response.mean(axis=0)

    def grow(trees: Array) -> Trees:
        most_nodes = 2 * int(seen[trees].sum())
        root, split = np.zeros(len(trees), np.int64), np.empty((most_nodes, 3), np.int32)
        value = np.empty((most_nodes, outcome.width), np.float32)
        nodes = _grow(
            x, label, number, by_class, seen[trees], trees, pool, tries, smallest, root, split, value
        )
        return Trees(root, split[:nodes], value[:nodes] - mean.astype(np.float32))

    grown = Trees.joined(parallel_map(grow, np.array_split(np.arange(len(seen)), min(8, len(seen)))))
    return grown, grown.scores(x, barred=seen)


@njit(nogil=True, inline="always")
def _next(state: np.uint64) -> np.uint64:
    """One step of SplitMix64."""
    state += np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@njit(nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
def _best_split(
    x: Array,
    members: Array,
    ends: Array,
    number: Array,
    pool: Array,
    tries: int,
    state: np.uint64,
    values: Array,
) -> tuple[int, int]:
    """By the squared error, which for classes is Gini's impurity. `ends` says where each class ends."""
    best, column, cut, size, total = -1.0, -1, 0, len(members), 0
    for q in range(len(number)):
        total += number[q]
    for _ in range(2 * tries):
        state = _next(state)
        j = pool[(state >> np.uint64(32)) * np.uint64(len(pool)) >> np.uint64(32)]
        for q in range(size):
            values[q] = x[j, members[q]]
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
        if len(number):
            part = 0
            for q in range(size):
                part += number[q] if values[q] <= trial else 0
            left_squares, right_squares = part * part, (total - part) * (total - part)
        purity = left_squares / left + right_squares / (size - left)
        if purity > best:
            best, column, cut = purity, j, int(trial)
        tries -= 1
        if tries == 0:
            break
    return column, cut


@njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    x: Array,
    label: Array,
    number: Array,
    by_class: Array,
    seen: Array,
    seeds: Array,
    pool: Array,
    tries: int,
    smallest: int,
    root: Array,
    split: Array,
    value: Array,
) -> int:
    """A node's random numbers follow from its path, so a change in one branch leaves the others alone."""
    rows = len(label)
    span, state = np.empty((2 * rows, 2), np.int64), np.empty(2 * rows, np.uint64)
    members, right, own = np.empty(rows, np.uint32), np.empty(rows, np.uint32), np.empty(rows, np.int32)
    ends, values, nodes = np.empty(value.shape[1], np.uint64), np.empty(rows, np.uint8), 0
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
            for k in range(value.shape[1]):
                value[node, k] = 0.0
            for q in range(start + 1, stop + 1):
                if q == stop or label[members[q]] != label[members[begun]]:
                    value[node, label[members[begun]]] = (q - begun) / (stop - start)
                    ends[present], present, begun = q - start, present + 1, q
            mixed, numbers, total = present > 1, (stop - start) * (len(number) > 0), 0
            for q in range(numbers):
                own[q] = number[members[start + q]]
                total, mixed = total + own[q], mixed or own[q] != own[0]
            if numbers:
                value[node, 0] = total / (numbers * FINEST)
            column, cut, seed = -1, 0, state[node - first]
            if mixed and stop - start >= smallest:
                column, cut = _best_split(
                    x, members[start:stop], ends[:present], own[:numbers], pool, tries, seed, values
                )
            split[node, 0], split[node, 1], split[node, 2] = max(column, 0), cut, nodes if column >= 0 else 0
            if column >= 0:
                middle, moved = start, 0
                for q in range(start, stop):
                    members[middle] = right[moved] = members[q]
                    goes_left = x[column, right[moved]] <= cut
                    middle, moved = middle + goes_left, moved + 1 - goes_left
                for q in range(moved):
                    members[middle + q] = right[q]
                child = nodes - first
                span[child, 0], span[child, 1], state[child] = start, middle, _next(seed ^ np.uint64(1))
                span[child + 1, 0], span[child + 1, 1] = middle, stop
                state[child + 1] = _next(seed ^ np.uint64(2))
                nodes += 2
            node += 1
    return nodes
