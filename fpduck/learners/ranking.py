"""From each class's merit, such as a probability or a count of votes, to an order of the classes."""

import numpy as np

from fpduck.core.arrays import Array


def class_order(*merits: Array) -> Array:
    """(n, classes) the classes, best first. Later merits break ties, and then the lower code does."""
    return np.lexsort([-merit for merit in np.broadcast_arrays(*merits)[::-1]], axis=-1)


def best_two(order: Array, trained: Array | None = None) -> tuple[Array, Array]:
    """(n,) each. The second is -1 where there is no other class that the mask `trained` allows."""
    if order.shape[1] < 2:
        return order[:, 0], np.full(len(order), -1)
    return order[:, 0], order[:, 1] if trained is None else np.where(trained[order[:, 1]], order[:, 1], -1)


def ranks(order: Array) -> Array:
    """(n, classes) each class's place in the order, from 1."""
    return np.argsort(order, axis=1) + 1
