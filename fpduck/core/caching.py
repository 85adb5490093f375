"""A property that is worked out once for each object."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


def cached_property(function: Callable[[Any], T]) -> "functools.cached_property[T]":
    """Python 3.11 locks one for all the objects of a class, so threads on different objects take turns."""
    found = functools.cached_property(function)
    vars(found)["lock"] = nullcontext()
    return found
