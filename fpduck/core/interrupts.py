"""Long work that stops when its statement is interrupted.

DuckDB never tells a Python function of an interrupt: it only stops calling it. So the work runs on a
thread of its own, the statement asks after it again and again, and silence means an interrupt.
"""

import atexit
from collections.abc import Callable
from contextvars import ContextVar
from threading import Condition, Thread
from typing import Generic, TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.2  # how long an interrupt may go unnoticed; each poll costs well under a millisecond
SILENCE_SECONDS = 1.0  # far longer than DuckDB takes between two polls, even on a busy machine

_running: ContextVar["Job | None"] = ContextVar("job", default=None)
_unfinished: dict["Job", Thread] = {}


class Abandoned(BaseException):
    """Like KeyboardInterrupt, it passes through `except Exception`."""


def check_interrupt() -> None:
    """Raises Abandoned if nobody waits for this work any more. Cheap enough for any loop in Python."""
    if (job := _running.get()) is not None:
        job.await_poll(fresh=False)


def before_commit() -> None:
    """The same, but certain of this very moment. From here on the statement waits for the work to end."""
    if (job := _running.get()) is not None:
        job.await_poll(fresh=True)


class Job(Generic[T]):
    """`work` must change nothing until it has called `before_commit`, since it may be run again."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work: Callable[[], T] | None = work
        self._changed = Condition()
        self._polls = 0
        self._is_polled = self._wants_poll = self._is_committing = self._is_done = False
        self._is_abandoned = self._was_unheard = False  # for certain; or as it seemed from the silence
        self._error: BaseException | None = None
        _unfinished[self] = thread = Thread(target=self._run, args=(work,), name="fpduck job", daemon=True)
        thread.start()

    def poll(self) -> bool:
        """Waits a little, and tells whether the work has ended."""
        with self._changed:
            self._polls += 1
            self._is_polled, self._is_committing = True, self._is_committing or self._wants_poll
            self._changed.notify_all()
            try:
                if self._is_committing:
                    return self._changed.wait_for(lambda: self._is_done)
                self._changed.wait_for(lambda: self._is_done or self._wants_poll, POLL_SECONDS)
                if self._is_abandoned and not self._is_done:
                    raise KeyboardInterrupt
                return self._is_done
            except KeyboardInterrupt:
                self._is_abandoned = True
                raise
            finally:
                self._is_polled = False

    def result(self) -> T:
        """Once `poll` has said that the work has ended."""
        if isinstance(self._error, Abandoned) and self._work:
            if self._is_abandoned:
                raise KeyboardInterrupt
            # The silence was no interrupt after all.
            self._result, self._error, self._work = self._work(), None, None
        if self._error is not None:
            raise self._error
        return self._result

    def abandon(self) -> None:
        with self._changed:
            self._is_abandoned = True
            self._changed.notify_all()

    def await_poll(self, fresh: bool) -> None:
        if self._is_polled and not (fresh or self._is_abandoned or self._was_unheard):
            return
        with self._changed:
            if self._is_committing:
                return
            polls, self._wants_poll = self._polls, self._wants_poll or fresh
            self._changed.notify_all()
            is_wanted = self._changed.wait_for(
                lambda: (
                    self._is_abandoned
                    or self._was_unheard
                    or self._polls > polls
                    or (self._is_polled and not fresh)
                ),
                SILENCE_SECONDS,
            )
            self._was_unheard |= not is_wanted
            if self._is_abandoned or self._was_unheard:
                raise Abandoned

    def _run(self, work: Callable[[], T]) -> None:
        _running.set(self)
        try:
            self._result, self._work = work(), None
        except Abandoned:
            self._error = Abandoned()  # without the traceback, which holds all that the work had made
        except BaseException as error:
            self._error = error
        with self._changed:
            self._is_done = True
            self._changed.notify_all()
        del _unfinished[self]


@atexit.register
def _stop_jobs() -> None:
    """Python ends a daemon thread wherever it is, and within DuckDB that aborts the process."""
    for job, thread in list(_unfinished.items()):
        job.abandon()
        if thread.is_alive():
            thread.join()
