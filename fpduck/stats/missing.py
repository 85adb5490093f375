"""How much of each feature is missing, in parts of the new bags and in training."""

from typing import NamedTuple

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.codes import rank

# A level that this share of the training bags have, as a tag in a long table, is missed where a bag lacks it.
EXPECTED = 0.9


class Missing(NamedTuple):
    """One entry per part, and then per expected level of which a slice has no row."""

    share: Array  # (entries, d)
    training_share: Array  # (entries, d)
    lost_slice: Array  # (lost,)
    lost_codes: Array  # (lost, factors named)


def missing(old: Data, new: Data, factors: list[int], part: Array, slices: Array, whole: Array) -> Missing:
    """A part is a slice of the new bags, such as a month, at one level of each of these factors.

    The last three have an entry per new bag. `whole` is the same for the pieces that the levels cut apart.
    """
    codes = np.concatenate([old.codes, new.codes])[:, factors]
    level, example = rank(list(codes.T), len(codes))
    old_level, new_level, levels = level[: len(old.bag)], level[len(old.bag) :], len(example)
    held = _distinct(old_level, old.bag, levels) / old.bags
    is_expected = held >= EXPECTED
    before = _measured_share(old, old_level, levels) * np.where(is_expected, held, 1)[:, None]

    parts, size = int(part.max()) + 1, _distinct(slices, whole, 0)
    level_of, slice_of = np.empty((2, parts), np.int64)
    level_of[part[new.bag]], slice_of[part] = new_level, slices
    present = np.where(is_expected[level_of], _distinct(part, whole, parts) / size[slice_of], 1)
    now = _measured_share(new, part[new.bag], parts) * present[:, None]

    expected = np.flatnonzero(is_expected)
    is_lost = np.ones((len(size), len(expected)), bool)
    has = is_expected[level_of]
    is_lost[slice_of[has], np.searchsorted(expected, level_of[has])] = False
    lost_slice, lost = np.nonzero(is_lost)
    return Missing(
        share=1 - np.vstack([now, np.zeros((len(lost), now.shape[1]))]),
        training_share=1 - before[np.append(level_of, expected[lost])],
        lost_slice=lost_slice,
        lost_codes=codes[example[expected[lost]]],
    )


def _distinct(group: Array, value: Array, groups: int) -> Array:
    return np.bincount(group[rank([group, value], len(group))[1]], minlength=groups)


def _measured_share(data: Data, group: Array, groups: int) -> Array:
    """(groups, d) of the rows of each group of cells; NaN for a group with none."""
    measured = np.column_stack([np.bincount(group, column, groups) for column in data.measured().T])
    with np.errstate(invalid="ignore"):
        return measured / np.bincount(group, data.cell_sizes(), groups)[:, None]
