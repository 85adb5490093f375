"""Prediction intervals from held-out errors: normalised, Mondrian conformal prediction (Vovk et al., 2005).

Trees learn how large an error to expect of a row. Errors over that are then ranked within bands of the
prediction, so that coverage holds for low, middling and high predictions alike.
"""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.learners.binning import QuantileBinner
from fpduck.learners.extra_trees import grow_extra_trees
from fpduck.learners.outcome import Outcome
from fpduck.learners.trees import Trees

# The quantiles that part the bands: the most that leave each band enough rows for a steady quantile.
EDGES, BAND_ROWS = [(0.1, 1 / 3, 2 / 3, 0.9), (1 / 3, 2 / 3)], 80
EVEN_SHARE = 0.15  # of the mean error, which every row is expected to have: the trees' guess is noisy
SMOOTHING = 25  # rows in a node, below which it is not split


@dataclass(frozen=True)
class ConformalIntervals:
    binner: QuantileBinner  # of the signs of difficulty
    trees: Trees | None  # the expected error, over its mean, less 1
    mean_error: float
    edge: Array  # between the bands
    band: Array  # (n,) of each held-out row
    ratio: Array  # (n,) its error over the expected one

    @staticmethod
    def fit(
        signs: Array, prediction: Array, error: Array, cv_group: Array, judged: Array
    ) -> "ConformalIntervals":
        """`signs` is (columns, n), and the first is the prediction. Only the `judged` rows are ranked."""
        binner, mean = QuantileBinner.fit(signs), float(np.abs(error).mean()) + 1e-12
        trees, expected = None, np.zeros((len(error), 1))
        if len(binner.column) and len(error) >= 2 * SMOOTHING:
            chance = np.where(binner.column < 2, max(len(binner.column) / 4, 1), 1.0)
            size = Outcome(np.zeros(len(error), np.int64), 1, np.minimum(np.abs(error) / mean, 10) - 1)
            x = binner.of(signs).rank
            trees, expected = grow_extra_trees(
                x, size, cv_group, chance, roots=1.0, effort=0.3, smallest=SMOOTHING
            )
        shares = next((edges for edges in EDGES if judged.sum() * edges[0] >= BAND_ROWS), ())
        edge = np.quantile(prediction[judged], shares)
        ratio = np.abs(error) / _expected(mean, expected)
        return ConformalIntervals(binner, trees, mean, edge, _band(edge, prediction)[judged], ratio[judged])

    def expected_error(self, signs: Array) -> Array:
        if self.trees is None:
            return np.full(signs.shape[1], self.mean_error)
        return _expected(self.mean_error, self.trees.scores(self.binner.of(signs).rank))

    def multiplier(self, prediction: Array, coverage: float) -> Array:
        """What turns each row's expected error into half its interval."""
        found = []
        for band in range(len(self.edge) + 1):
            ratios = np.sort(self.ratio[self.band == band] if (self.band == band).any() else self.ratio)
            place = int(np.ceil(coverage * (len(ratios) + 1) - 1e-9))
            # Past the largest error seen, the tail is taken to be exponential.
            beyond = max(np.log((1 - coverage) * (len(ratios) + 1)) * -ratios.mean(), 0)
            found.append(ratios[min(place, len(ratios)) - 1] + beyond)
        return np.array(found)[_band(self.edge, prediction)]


def _band(edge: Array, prediction: Array) -> Array:
    return np.searchsorted(edge, prediction)


def _expected(mean: float, scores: Array) -> Array:
    return mean * (EVEN_SHARE + (1 - EVEN_SHARE) * np.maximum(1 + scores[:, 0], 0))
