"""What the row-level methods share: how votes become a verdict, and which bags a large table is tested on."""

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.codes import scramble

NOT_TRIED = -2


def standings(*merits: Array) -> Array:
    """(b, classes) each bag's classes, best first. Later merits break ties, and then the lower code does."""
    return np.lexsort([-merit for merit in np.broadcast_arrays(*merits)[::-1]], axis=-1)


def runner_up(order: Array, trained: Array) -> Array:
    """(b,) the second class of the standings, or -1 where no other class was trained on."""
    if order.shape[1] < 2:
        return np.full(len(order), -1)
    return np.where(trained[order[:, 1]], order[:, 1], -1)


def ranks(order: Array) -> Array:
    return np.argsort(order, axis=1) + 1


def sample_bags(data: Data, most: int, seed: int) -> Array:
    """A (b,) mask of about `most` bags, or of all. It follows from their keys, and keeps each unit whole."""
    if data.bags <= most:
        return np.ones(data.bags, bool)
    lots = scramble(data.cv_group, seed)
    return lots <= np.partition(lots, most - 1)[most - 1]
