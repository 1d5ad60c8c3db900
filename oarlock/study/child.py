"""The child process of a sweep: the ``oarlock`` command, plus a stop channel on stdin.

Its arguments are the number of episodes for the final score, the run's folder, and the command's
own arguments. Each byte on stdin acts as a SIGTERM, which Windows cannot send. End of input means
that the sweep has died.
"""

import atexit
import os
import runpy
import signal
import sys
import threading
import time

import psutil

from oarlock.training import signals

PATIENCE_SECONDS = 5  # if the sweep dies, the wait after each of two stop requests


def _listen(pipe: int) -> None:
    while os.read(pipe, 1):
        signal.raise_signal(signal.SIGTERM)
    atexit.register(lambda: signals.end_processes(psutil.Process().children(recursive=True)))
    for _ in range(2):
        signal.raise_signal(signal.SIGTERM)
        time.sleep(PATIENCE_SECONDS)
    signals.exit_at_once()


def main() -> None:
    pipe = os.dup(0)
    # On Windows, a library that looks at standard input blocks while a thread is reading it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    threading.Thread(target=_listen, args=(pipe,), daemon=True).start()
    episodes, folder, sys.argv[1:] = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
    try:
        if sys.argv[1:]:
            runpy.run_module("oarlock", run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise
    if episodes:
        from oarlock.runs.run import Run
        from oarlock.study.scores import score_run

        score_run(Run(folder), episodes)


if __name__ == "__main__":
    main()
