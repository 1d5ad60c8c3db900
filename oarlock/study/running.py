"""Trains runs to completion, several at a time, each in its own process."""

import logging
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from oarlock.errors import InputError, Interrupted
from oarlock.runs.liveness import HELD_OUT_ERROR
from oarlock.runs.run import Run
from oarlock.study.jobs import Job
from oarlock.study.scores import stored_score
from oarlock.study.status import error_in
from oarlock.training.signals import end_processes, stop_requests

SAVING_SECONDS = 5  # time for the runs to save, after a second request to stop
_BEGUN = {"train": "started", "resume": "resumed", "": "scoring"}


class _Child:
    """A run's process, and those that it has been seen to start."""

    def __init__(self, job: Job) -> None:
        self.job, self.process = job, _start(job)
        self._handle = psutil.Process(self.process.pid)
        self._descendants: set[psutil.Process] = set()
        self._next_look = 0.0

    def has_ended(self) -> bool:
        if self.process.poll() is not None:
            return True
        if time.monotonic() >= self._next_look:  # orphans cannot be found after it exits
            self._look()
        return False

    def ask_to_stop(self) -> None:
        assert self.process.stdin is not None
        self._look()
        with suppress(OSError, ValueError):  # it has ended
            self.process.stdin.write(b".")

    def close(self) -> None:
        """Waits for the run, and ends what it left behind."""
        assert self.process.stdin is not None
        self.process.wait()
        self.process.stdin.close()
        end_processes(self._descendants)

    def _look(self) -> None:
        self._next_look = time.monotonic() + 1
        with suppress(psutil.Error):
            known = filter(psutil.Process.is_running, self._descendants)
            self._descendants = {*known, *self._handle.children(recursive=True)}


def finish(jobs: Sequence[Job], at_once: int) -> list[Job]:
    """Runs the jobs and returns those that failed. On a stop request, running jobs are saved."""
    waiting, failed = deque(job for job in jobs if not job.is_done), []
    running: list[_Child] = []
    done, total = len(jobs) - len(waiting), len(jobs)
    for warning in dict.fromkeys(warning for job in waiting for warning in job.warnings):
        logging.getLogger("oarlock").warning("%s", warning)
    if done:
        _say(f"{done} of {total} runs were already finished.")
    with stop_requests() as stop:
        stop.last_resort = lambda: _insist(list(running))
        try:
            while (waiting or running) and not stop.made:
                if waiting and len(running) < at_once:
                    job = waiting.popleft()
                    running.append(_Child(job))
                    _say(f"{job.folder}: {_BEGUN[''.join(job.arguments[:1])]}")
                    continue
                time.sleep(0.1)
                for child in [each for each in running if each.has_ended() and not stop.made]:
                    child.close()
                    running.remove(child)
                    job, status, done = child.job, child.process.returncode, done + 1
                    failed += [job] if status else []
                    _say(f"{job.folder}: {_outcome(job, status)} [{done}/{total}]")
        finally:
            for child in running:
                child.ask_to_stop()
            for child in running:
                child.close()
    if stop.made:
        raise Interrupted("Interrupted. The same command finishes what is missing.")
    return failed


def _insist(running: list[_Child]) -> None:
    for child in running:
        child.ask_to_stop()
    deadline = time.monotonic() + SAVING_SECONDS
    for child in running:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(deadline - time.monotonic())


def _log_of(job: Job) -> Path:
    return job.folder.with_name(f"{job.folder.name}.log")


def _start(job: Job) -> "subprocess.Popen[bytes]":
    try:
        job.folder.parent.mkdir(parents=True, exist_ok=True)
        log = _log_of(job).open("ab")
    except OSError as error:
        raise InputError(f"{job.folder.parent} cannot be written: {error.strerror}.") from None
    with log:  # -P: a user's random.py in the working directory must not shadow Python's
        command = [sys.executable, "-P", "-m", "oarlock.study.child", str(job.episodes)]
        command += [str(job.folder.absolute()), *job.arguments]
        return subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=log, stderr=log)


def _outcome(job: Job, status: int) -> str:
    if not status:
        run = Run(job.folder)
        if not (fresh := job.episodes and stored_score(run, job.episodes)):
            if run.score is None:
                return f"held-out error {run.metrics[-1][HELD_OUT_ERROR]:.3g}"
            return f"scored {run.score:.2f}"
        team = f", team {fresh['team_return']:.2f}" * (len(fresh["per_agent"]) > 1)
        return f"scored {fresh['return']:.2f}{team}"
    cause = error_in(_log_of(job)) or f"exit status {status}"
    return f"FAILED, see {_log_of(job)}. {cause}"


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
