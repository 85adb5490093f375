"""The compiled loops that grow random trees and walk them (Breiman, "Random forests", 2001)."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from fpduck.core.arrays import Array

LEAF = -1
MISSING = 0  # the code of a missing value, and of a level too rare to split on
CODES = 1024  # per attribute: finer than any split needs, and a set of them is only 16 words
# Shares are whole multiples of 1 / SHARE_UNITS, so that their sums are exact in any order of the rows.
SHARE_UNITS = 2.0**16
BLOCK = 256  # rows that walk a tree together: their values stay in the fastest cache


@intrinsic
def _lowest_bit(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return word(word), generate


@njit(cache=True, nogil=True, inline="always")
def _draw(state: Array, below: int) -> int:
    """A whole number in [0, below), by the top half of Knuth's 64-bit linear congruence."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(((state[0] >> np.uint64(32)) * np.uint64(below)) >> np.uint64(32))  # type: ignore[return-value]


@njit(cache=True, nogil=True, error_model="numpy")
def grow(
    codes: Array, sizes: Array, factors: int, label: Array, pool: Array, draws: int, tries: int, seeds: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """One unpruned tree per seed, each on `draws` rows drawn from `pool`, split by the Gini index.

    `codes` is (attributes, rows), the factors first. Returns the roots; per node its attribute, code,
    whether missing values go left, and left child (the right one is next); per leaf and class its node,
    class and share; each attribute's total gain; and per node the share of its rows that go left.
    """
    attributes, classes = len(codes), label.max() + 1
    roots = np.empty(len(seeds), np.int64)
    nodes = np.empty((2 * draws * len(seeds), 4), np.int32)
    leaves = np.empty((draws * len(seeds), 3), np.int32)
    gains, left_shares = np.zeros(attributes), np.zeros(len(nodes), np.float32)
    state, drawn = np.empty(1, np.uint64), np.zeros(len(label), np.int64)
    row, weight, kind = np.empty(draws, np.int64), np.empty(draws, np.int64), np.empty(draws, np.int64)
    total, left, present = (
        np.zeros(classes, np.int64),
        np.zeros(classes, np.int64),
        np.empty(classes, np.int64),
    )
    # A node's rows are chained by code, and a bit set gives the codes in order, so nothing is sorted.
    head, chain = np.full(CODES, -1, np.int64), np.empty(draws, np.int64)
    occupied, found = np.zeros(CODES // 64, np.int64), np.empty(CODES, np.int64)
    pending = np.empty((draws + 1, 3), np.int64)
    node_count = leaf_count = 0

    for tree in range(len(seeds)):
        state[0] = seeds[tree]
        order = np.arange(attributes)
        distinct = 0
        for _ in range(draws):
            r = pool[_draw(state, len(pool))]
            row[distinct] = r
            distinct += drawn[r] == 0
            drawn[r] += 1
        for i in range(distinct):
            weight[i], kind[i] = drawn[row[i]], label[row[i]]
            drawn[row[i]] = 0
        roots[tree] = node_count
        pending[0, 0], pending[0, 1], pending[0, 2] = node_count, 0, distinct
        node_count, waiting = node_count + 1, 1

        while waiting:
            waiting -= 1
            node, start, stop = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
            kinds = size = squares = 0
            for i in range(start, stop):
                if total[kind[i]] == 0:
                    present[kinds] = kind[i]
                    kinds += 1
                total[kind[i]] += weight[i]
                size += weight[i]
            for k in range(kinds):
                squares += total[present[k]] ** 2

            best, best_attribute, best_code, best_missing = -1.0, LEAF, 0, 0
            tried = 0
            for turn in range(attributes if kinds > 1 else 0):
                pick = turn + _draw(state, attributes - turn)
                a = order[pick]
                order[pick], order[turn] = order[turn], a
                for i in range(start, stop):
                    code = np.int64(codes[a, row[i]])
                    chain[i], head[code] = head[code], i
                    occupied[code >> 6] |= 1 << (code & 63)
                count = 0
                for w in range((sizes[a] + 63) >> 6):
                    word, occupied[w] = occupied[w], 0
                    while word:
                        found[count] = (w << 6) + _lowest_bit(word)  # type: ignore[call-arg]
                        count, word = count + 1, word & (word - 1)

                # A factor sets one level against the rest. A feature's gaps are tried on each side.
                is_factor, gaps = a < factors, np.int64(found[0] == MISSING)
                for skip in range(0 if count < 2 else 1 if is_factor else 1 + gaps):
                    left_size = left_squares = cross = 0
                    for j in range(gaps, count) if is_factor else range(skip, count - 1):
                        i = head[found[j]]
                        while i >= 0:
                            left_squares += weight[i] * (2 * left[kind[i]] + weight[i])
                            cross += weight[i] * total[kind[i]]
                            left[kind[i]] += weight[i]
                            left_size += weight[i]
                            i = chain[i]
                        right_squares = squares - 2 * cross + left_squares
                        purity = left_squares / left_size + right_squares / (size - left_size)
                        if purity > best:
                            best, best_attribute, best_code = purity, a, found[j]
                            best_missing = 1 - skip if gaps else int(2 * left_size > size)
                            if not is_factor and found[j] != MISSING:
                                best_code = (found[j] + found[j + 1] - 1) >> 1
                        if is_factor:
                            left_size = left_squares = cross = 0
                            for k in range(kinds):
                                left[present[k]] = 0
                    for k in range(kinds):
                        left[present[k]] = 0
                for j in range(count):
                    head[found[j]] = -1
                tried += count > 1  # an attribute that is constant here uses up no try
                if tried == tries:
                    break

            nodes[node, 0], nodes[node, 1], nodes[node, 2] = best_attribute, best_code, best_missing
            if best_attribute == LEAF:
                nodes[node, 3] = leaf_count
                for k in range(kinds):
                    leaves[leaf_count, 0], leaves[leaf_count, 1] = node, present[k]
                    leaves[leaf_count, 2] = round(SHARE_UNITS * total[present[k]] / size)
                    leaf_count += 1
            else:
                gains[best_attribute] += best - squares / size
                middle = start
                for i in range(start, stop):
                    code = np.int64(codes[best_attribute, row[i]])
                    if best_attribute < factors:
                        goes_left = code == best_code
                    else:
                        goes_left = best_missing == 1 if code == MISSING else code <= best_code
                    row[i], row[middle] = row[middle], row[i]
                    weight[i], weight[middle] = weight[middle], weight[i]
                    kind[i], kind[middle] = kind[middle], kind[i]
                    middle += goes_left
                left_shares[node] = weight[start:middle].sum() / size
                nodes[node, 3] = node_count
                for child, first, last in ((node_count, start, middle), (node_count + 1, middle, stop)):
                    pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = child, first, last
                    waiting += 1
                node_count += 2
            for k in range(kinds):
                total[present[k]] = 0
    return (
        roots,
        nodes[:node_count].copy(),
        leaves[:leaf_count].copy(),
        gains,
        left_shares[:node_count].copy(),
    )


@njit(cache=True, nogil=True)
def vote(
    roots: Array, nodes: Array, leaves: Array, tests: Array, factors: int, voters: tuple, votes: Array
) -> None:
    """Adds to the (bags, classes) votes the leaf that each row reaches in each tree.

    `tests` is each node's level or threshold; `voters` holds the rows' values, bags and weights.
    """
    x, bag, weight = voters
    # A block of rows goes down one level at a time, with no branch, so that their waits for memory overlap.
    # Unsigned indices spare numba its check for negative ones.
    reached, moving = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    for root in roots:
        for first in range(0, len(x), BLOCK):
            block = x[first : first + BLOCK]
            for r in range(len(block)):
                reached[r], moving[r] = root, r
            count = len(block) if nodes[root, 0] != LEAF else 0
            while count:
                still = 0
                for i in range(count):
                    row = moving[np.uint32(i)]
                    node = reached[row]
                    a = np.uint32(nodes[node, 0])
                    value, test = block[row, a], tests[node]
                    below = np.int32(value < test) + np.int32(value != value) * nodes[node, 2]
                    goes_left = np.int32(value == test) + np.int32(a >= factors) * below
                    child = np.uint32(nodes[node, 3] + 1 - goes_left)
                    reached[row], moving[np.uint32(still)] = child, row
                    still += nodes[child, 0] != LEAF
                count = still
            for r in range(len(block)):
                leaf = nodes[reached[r], 3]
                while leaf < len(leaves) and leaves[leaf, 0] == reached[r]:
                    votes[bag[first + r], leaves[leaf, 1]] += weight[first + r] * leaves[leaf, 2]
                    leaf += 1


@njit(cache=True, nogil=True)
def vote_with_gaps(
    roots: Array,
    nodes: Array,
    leaves: Array,
    tests: Array,
    left_shares: Array,
    factors: int,
    voters: tuple,
    votes: Array,
) -> None:
    """As `vote`, but where a node has a left share, a missing value goes both ways (as in Quinlan's C4.5)."""
    x, bag, weight = voters
    for r in range(len(x)):
        pending = [(root, 1.0) for root in roots]
        while pending:
            node, part = pending.pop()
            a, child = nodes[node, 0], np.int64(nodes[node, 3])
            if a == LEAF:
                while child < len(leaves) and leaves[child, 0] == node:
                    votes[bag[r], leaves[child, 1]] += weight[r] * np.rint(part * leaves[child, 2])
                    child += 1
            elif not np.isnan(x[r, a]):
                goes_left = x[r, a] == tests[node] or (a >= factors and x[r, a] < tests[node])
                pending.append((child + 1 - goes_left, part))
            elif np.isnan(left_shares[node]):
                pending.append((child + 1 - nodes[node, 2], part))
            else:
                pending.append((child, part * left_shares[node]))
                pending.append((child + 1, part * (1 - left_shares[node])))
