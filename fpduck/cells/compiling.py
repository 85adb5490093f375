"""Tells the user why the first run is slow."""

import sys

from numba.core import event

from fpduck.core import progress


class _Announcer(event.Listener):
    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("fpduck."):
            self.said = True
            if progress.wanted():
                print("fpduck: compiling, which only the first run after installing does.", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling() -> None:
    event.register("numba:compile", _Announcer())
