"""Networks as one classifier: their mean, and the threshold on it."""

from dataclasses import dataclass

import numpy as np

from fpduck.core.arrays import Array
from fpduck.methods.pareto.network import Inputs, Weights, probabilities

NONE = -1


@dataclass(frozen=True)
class Ensemble:
    networks: list[Weights]
    network_of: Array  # (factors + 1,) for each factor's selection, and last for all bags; or NONE

    def mean(self, inputs: Inputs, members: Array) -> tuple[Array, Array]:
        """(b, classes) over the selections that each bag is in, and (b,) how many those are."""
        members = members & (self.network_of[:-1] != NONE)
        models = members.sum(axis=1)
        votes = np.column_stack([members, models == 0])
        total = np.zeros((len(members), self.networks[0]["output"].shape[1]))
        for number, weights in enumerate(self.networks):
            vote = votes[:, self.network_of == number].sum(axis=1)
            if len(at := np.flatnonzero(vote)):
                total[at] += vote[at, None] * probabilities(weights, inputs.take(at))
        return total / np.maximum(models, 1)[:, None], models


def best_point(positive: Array, probability: Array) -> tuple[float, float, float, float]:
    """The threshold that maximises TPR − FPR, those two rates, and the area under the ROC curve."""
    from sklearn.metrics import auc, roc_curve

    fpr, tpr, thresholds = roc_curve(positive, probability, drop_intermediate=False)
    best = int(np.argmax(tpr - fpr))
    # Every threshold down to the next probability gives this point. The middle one leaves a margin.
    threshold = thresholds[best : best + 2].mean() if best else 0.5
    return float(threshold), tpr[best], fpr[best], auc(fpr, tpr)


def margins(probability: Array, bags: Array, threshold: Array) -> Array:
    """(b, classes) how far each class is above its threshold. `bags` counts each class's training bags."""
    return np.where(bags > 0, probability - np.nan_to_num(threshold), -np.inf)


def class_thresholds(bags: Array, threshold: float) -> Array:
    """(classes,) the probability that each of two classes must reach; NaN with more."""
    found = np.full(len(bags), np.nan)
    if (rare := positive_class(bags)) != NONE:
        found[bags > 0] = 1 - threshold
        found[rare] = threshold
    return found


def positive_class(bags: Array) -> int:
    """The rarer of two classes."""
    present = np.flatnonzero(bags)
    return int(present[bags[present].argmin()]) if len(present) == 2 else NONE
