"""Ctrl-C, SIGTERM and SIGHUP stop the loop after its current step.

A second Ctrl-C or SIGTERM forces the stop.
"""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import psutil

from oarlock.errors import Interrupted

# Each system has three of these: SIGBREAK is Windows' Ctrl-Break.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
STOP_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
# Repeats within this time count as one signal: `timeout` and similar tools signal both the process
# and its group.
ECHO_SECONDS = 0.1
GRACE_SECONDS = 1.0  # after a second SIGTERM, time for a slow loop to stop by itself

_replaced: list[dict[int, Any]] = []  # the handlers that each open `stop_requests` replaced
_forking = threading.local()


class StopRequest:
    """``last_resort`` is called, in another thread, before a second SIGTERM ends the process."""

    def __init__(self) -> None:
        self.made = False
        self.last_resort: Callable[[], None] = lambda: None
        self._heard: set[int] = set()
        self._over = threading.Event()
        # A notebook or a prompt holds the user's other work, so Ctrl-C must not end its process.
        self._interactive = "ipykernel" in sys.modules or hasattr(sys, "ps1")

    def check(self) -> None:
        if self.made:
            raise Interrupted

    def _hear(self, number: int, frame: Any) -> None:
        again, self.made = number in self._heard, True
        self._heard.add(number)
        if number != signal.SIGINT:
            return
        if self._interactive:
            if again:
                raise KeyboardInterrupt
        elif again:
            exit_at_once()
        else:
            say("\nSaving a checkpoint. Press Ctrl-C again to exit at once.")

    def _watch(self, wakeups: socket.socket) -> None:
        """Handles a second signal in a thread, as the main one may be stuck in native code."""
        first: dict[int, float] = {}
        while (received := wakeups.recv(1)) and not self._over.is_set():
            number, now = received[0], time.monotonic()
            if number not in STOP_SIGNALS or number == getattr(signal, "SIGHUP", None):
                continue  # a terminal and its shell each send a SIGHUP
            if now - first.setdefault(number, now) <= ECHO_SECONDS:
                continue
            if number == signal.SIGINT:
                if not self._interactive:
                    exit_at_once()
            elif not self._over.wait(GRACE_SECONDS):
                try:
                    say("Told twice to stop, so not waiting for the end of the step.")
                    self.last_resort()
                finally:
                    exit_at_once()


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Turns signals into a ``StopRequest``. Main thread only; ignored signals stay ignored."""
    request = StopRequest()
    if threading.current_thread() is not threading.main_thread():
        yield request
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    watcher = threading.Thread(target=request._watch, args=(reader,), daemon=True)
    watcher.start()
    wakeup_before = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    heard = [number for number in STOP_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, request._hear) for number in heard}
    _replaced.append(before)
    try:
        yield request
    finally:
        _replaced[-1:] = []
        _install(before)
        signal.set_wakeup_fd(wakeup_before)
        request._over.set()
        with reader, writer:
            writer.send(b"\0")
            watcher.join()


def say(message: str) -> None:
    """Writes to stderr. Safe in a signal handler, and when stderr is closed."""
    with suppress(OSError):
        os.write(2, f"{message}\n".encode(errors="replace"))


def exit_at_once() -> NoReturn:
    """Ends child processes and exits. Files are written atomically, so they need no cleanup."""
    try:
        end_processes(psutil.Process().children(recursive=True))
    finally:
        os._exit(1)


def end_processes(processes: Iterable[psutil.Process]) -> None:
    """Terminates the processes, and kills any left after a second. psutil skips reused pids."""
    left = list(processes)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in left:
            with suppress(psutil.Error):
                end(process)
        left = psutil.wait_procs(left, timeout=1)[1]


def _install(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _hold_signals() -> None:
    """Blocks stop signals during a fork, or a child terminated right away would run our handler."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS if _replaced else ())


def _release_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _leave_child_its_own_signals() -> None:
    """Restores the original handlers in a forked child.

    An env must be able to terminate its child, and the child's signals must not stop the run.
    """
    if _replaced:
        signal.set_wakeup_fd(-1)
    while _replaced:
        _install(_replaced.pop())
    _release_signals()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_signals,
        after_in_parent=_release_signals,
        after_in_child=_leave_child_its_own_signals,
    )
