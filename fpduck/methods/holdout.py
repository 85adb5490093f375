"""Which bags of a large table a fit is validated on."""

import numpy as np

from fpduck.cells.data import Data
from fpduck.core.arrays import Array
from fpduck.core.codes import scramble

NOT_TRIED = -2  # in `Fit.held_out`


def sample_bags(data: Data, most: int, seed: int) -> Array:
    """A (b,) mask of about `most` bags, or of all. It follows from their keys, and keeps groups whole."""
    if data.bags <= most:
        return np.ones(data.bags, bool)
    random_key = scramble(data.cv_group, seed)
    return random_key <= np.partition(random_key, most - 1)[most - 1]
