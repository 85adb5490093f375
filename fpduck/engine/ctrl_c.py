"""Tells a statement's work of Ctrl-C.

DuckDB's client takes the KeyboardInterrupt, and then waits for the running task without interrupting it.
A fit would run to its end, and commit. So while one may be running, the signal's handler is wrapped.
"""

import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class _Wrapper:
    handler: Callable[..., Any]
    abandon: Callable[[], None]

    def __call__(self, *arguments: Any) -> None:
        try:
            self.handler(*arguments)
        except BaseException:  # a handler that does not raise stops no statement
            self.abandon()
            stop_listening()
            raise


def listen(abandon: Callable[[], None]) -> None:
    """No function runs when a statement ends, so the wrapper may stay, idle, until the next call."""
    stop_listening()
    if _gets_signals() and callable(handler := signal.getsignal(signal.SIGINT)):
        signal.signal(signal.SIGINT, _Wrapper(handler, abandon))


def stop_listening() -> None:
    if _gets_signals() and isinstance(wrapper := signal.getsignal(signal.SIGINT), _Wrapper):
        signal.signal(signal.SIGINT, wrapper.handler)


def _gets_signals() -> bool:
    return threading.current_thread() is threading.main_thread()
