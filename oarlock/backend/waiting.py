"""Says when a run waits for numba, and keeps that wait out of its seconds."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_waited = 0.0  # seconds, in this process


def clock() -> float:
    """``time.perf_counter``, less the time spent compiling, which only a first run has."""
    return time.perf_counter() - _waited


@contextmanager
def compiling_noticed(say: Callable[[str], None]) -> Iterator[None]:
    from numba.core import event

    class Listener(event.Listener):
        depth, began = 0, 0.0  # one function's compiling may start another's

        def on_start(self, _: object) -> None:
            if not self.began:
                say("Compiling for this machine. Later runs start at once.")
            self.began = self.began if self.depth else time.perf_counter()
            self.depth += 1

        def on_end(self, _: object) -> None:
            global _waited
            self.depth -= 1
            _waited += 0 if self.depth else time.perf_counter() - self.began

    with event.install_listener("numba:compile", Listener()):
        yield
