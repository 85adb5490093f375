"""What is to be predicted: a class or a number. Learners see either as a matrix of responses."""

from dataclasses import dataclass, replace

import numpy as np

from fpduck.core.arrays import Array
from fpduck.core.caching import cached_property


@dataclass(frozen=True)
class Outcome:
    label: Array  # (n,) from 0. For numbers, a band of similar values, which stratifies folds
    classes: int
    value: Array | None = None  # (n,) the numbers, with a mean of about 0 and a variance of about 1

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Array) -> "Outcome":
        return replace(self, label=self.label[rows], value=None if self.value is None else self.value[rows])

    @property
    def width(self) -> int:
        """How many scores a learner gives each row."""
        return self.classes if self.value is None else 1

    @cached_property
    def response(self) -> Array:
        """(n, width) the number, or 1 for the row's class and 0 for the others."""
        if self.value is not None:
            return self.value[:, None]
        return (self.label[:, None] == np.arange(self.classes)).astype(float)

    def baseline(self) -> Array:
        """(width,) the best scores that ignore the row: log base rates, or the mean."""
        if self.value is not None:
            return self.value.sum(keepdims=True) / max(len(self), 1)
        return np.log(np.bincount(self.label, minlength=self.classes) + 0.5)

    def losses(self, scores: Array) -> Array:
        """(n,) the log loss of (n, width) logits, or the squared error."""
        scores = np.broadcast_to(scores, (len(self), self.width))
        if self.value is not None:
            return np.square(self.value - scores[:, 0])
        scores = scores.T - scores.max(axis=1)
        return np.log(np.exp(scores).sum(axis=0)) - scores[self.label, np.arange(len(self))]


def softmax(logits: Array) -> Array:
    """Over the first axis."""
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)
