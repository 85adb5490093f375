"""What a summary is: a named function from some statistics of bags to a number per bag and feature."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np

from fpduck.core.arrays import Array

Statistics = TypeVar("Statistics")
# How a summary follows its feature's units: a reading moves with their origin and scale, and a difference
# with their scale alone.
Dimension = Literal["reading", "difference", "ratio", "time"]


@dataclass(frozen=True)
class Summary(Generic[Statistics]):
    name: str
    dimension: Dimension
    function: Callable[[Statistics], Array]

    def of(self, statistics: Statistics) -> Array:
        """(bags, d), NaN where a bag has too few values."""
        with np.errstate(all="ignore"):
            return self.function(statistics)


class Summaries(list[Summary[Statistics]]):
    def add(
        self, dimension: Dimension
    ) -> Callable[[Callable[[Statistics], Array]], Callable[[Statistics], Array]]:
        """Decorates a function, whose name and docstring users then see."""

        def register(function: Callable[[Statistics], Array]) -> Callable[[Statistics], Array]:
            self.append(Summary(function.__name__, dimension, function))
            return function

        return register
