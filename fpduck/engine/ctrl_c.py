"""Makes sure that Ctrl-C is heard, by a statement's work and by its caller.

DuckDB's client takes the KeyboardInterrupt, and then waits for the running task without interrupting it.
A fit would run to its end, and commit. It also rewords the exception, in several ways, or drops it. So
while a call may be running, the signal's handler is wrapped.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class _Wrapper:
    handler: Callable[..., Any]
    tell: Callable[[BaseException], None]
    is_statements: bool  # else it belongs to a `with` block

    def __call__(self, *arguments: Any) -> None:
        try:
            self.handler(*arguments)
        except BaseException as error:  # a handler that does not raise stops no statement
            self.tell(error)
            if _handler() is self:
                signal.signal(signal.SIGINT, self.handler)
            raise


def listen(interrupt: Callable[[], None]) -> None:
    """No function runs when a statement ends, so the wrapper may stay, idle, until the next call."""
    stop_listening()
    _wrap(lambda _: interrupt(), is_statements=True)


def stop_listening() -> None:
    if isinstance(wrapper := _handler(), _Wrapper) and wrapper.is_statements:
        signal.signal(signal.SIGINT, wrapper.handler)


@contextmanager
def passed_on() -> Iterator[None]:
    """After Ctrl-C the block raises what the signal's handler did, whatever DuckDB made of that."""
    raised: list[BaseException] = []
    stop_listening()
    wrapper = _wrap(raised.append, is_statements=False)
    try:
        yield
    finally:
        stop_listening()
        if wrapper and _handler() is wrapper:
            signal.signal(signal.SIGINT, wrapper.handler)
        if raised:
            raise raised[0] from None


def _wrap(tell: Callable[[BaseException], None], is_statements: bool) -> _Wrapper | None:
    if not callable(handler := _handler()):
        return None
    signal.signal(signal.SIGINT, wrapper := _Wrapper(handler, tell, is_statements))
    return wrapper


def _handler() -> Any:
    """None in the threads that get no signals."""
    return signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
