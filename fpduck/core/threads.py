"""Work on all cores. Results never depend on how many there are."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from fpduck.core.interrupts import check_interrupt

T = TypeVar("T")
R = TypeVar("R")
MAX_THREADS = 8  # more would only queue for the interpreter

_lock, _limit, _users = threading.Lock(), ExitStack(), 0


def parallel_map(
    work: Callable[[T], R], items: Iterable[T], *, worthwhile: bool = True, most: int = 0
) -> list[R]:
    """`most` threads take the place of MAX_THREADS, as for work that is all compiled."""
    items = list(items)
    threads = min(len(items), os.cpu_count() or 1, most or MAX_THREADS)
    context = copy_context()  # it tells each thread whose interrupt to heed

    def step(item: T) -> R:
        check_interrupt()
        return work(item)

    if threads < 2 or not worthwhile:
        return [step(item) for item in items]
    with ThreadPoolExecutor(threads) as workers:
        return list(workers.map(lambda item: context.copy().run(step, item), items))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keeps BLAS to one thread: on small matrices its own only spin. The last user out restores it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # it brings a BLAS of its own, and only those that are loaded are found

    return ThreadpoolController()
