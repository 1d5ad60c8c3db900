"""Ctrl-C and SIGTERM ask the loop to stop at its next whole step."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from oarlock.errors import Interrupted

_NOTICE = b"\nSaving a checkpoint. Press Ctrl-C again to exit at once.\n"


class StopRequest:
    made = False

    def check(self) -> None:
        if self.made:
            raise Interrupted

    def _hear(self, number: int, frame: Any) -> None:
        if number == signal.SIGINT and self.made:
            os._exit(1)  # what is on disk is whole at every instant
        self.made = True
        if number == signal.SIGINT:
            with suppress(OSError):
                os.write(2, _NOTICE)


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Only the main thread can hear signals, and one that the process ignores stays ignored."""
    request, before = StopRequest(), {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                before[number] = signal.signal(number, request._hear)
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
