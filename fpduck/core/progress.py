"""Progress of long work, on standard error. Quick work shows nothing."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from fpduck.core.interrupts import check_interrupt

T = TypeVar("T")
QUIET_SECONDS = 2.0


def wanted() -> bool:
    """FPDUCK_PROGRESS=1 or 0 decides; else a terminal or a notebook gets progress, and a log does not."""
    if choice := os.environ.get("FPDUCK_PROGRESS"):
        return choice != "0"
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Counter:
    """Each step is also a chance to notice an interrupt."""

    def __init__(self, shown: Any = None) -> None:
        self._shown, self.n = shown, 0  # the steps so far

    def update(self, steps: int = 1) -> None:
        check_interrupt()
        self.n += steps
        if self._shown is not None:
            self._shown.update(steps)

    def close(self) -> None:
        if self._shown is not None:
            self._shown.close()


def bar(what: str, total: int | None = None, unit: str = "step") -> Counter:
    if not wanted():
        return Counter()
    from tqdm import tqdm

    look = {"desc": what, "unit": f" {unit}", "unit_scale": total is None}
    return Counter(tqdm(total=total, delay=QUIET_SECONDS, leave=False, **look))


@contextmanager
def counting(what: str, total: int | None = None, unit: str = "step") -> Iterator[Counter]:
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
