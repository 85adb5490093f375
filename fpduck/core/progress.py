"""Progress of long work, on standard error. Quick work shows nothing."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
QUIET_SECONDS = 2.0


def wanted() -> bool:
    """FPDUCK_PROGRESS=1 or 0 decides; else a terminal or a notebook gets progress, and a log does not."""
    if choice := os.environ.get("FPDUCK_PROGRESS"):
        return choice != "0"
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Silent:
    def update(self, steps: int = 1) -> None:
        pass

    def close(self) -> None:
        pass


def bar(what: str, total: int | None = None, unit: str = "step") -> Any:
    """A counter with `update(steps)` and `close()`."""
    if not wanted():
        return _Silent()
    from tqdm import tqdm

    scaled = total is None
    return tqdm(desc=what, total=total, unit=f" {unit}", unit_scale=scaled, delay=QUIET_SECONDS, leave=False)


@contextmanager
def counting(what: str, total: int | None = None, unit: str = "step") -> Iterator[Any]:
    counter = bar(what, total, unit)
    try:
        yield counter
    finally:
        counter.close()


def track(steps: Iterable[T], what: str, unit: str = "step") -> Iterator[T]:
    steps = list(steps)
    with counting(what, len(steps), unit) as counter:
        for step in steps:
            yield step
            counter.update()
