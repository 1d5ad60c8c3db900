"""A run's workers, each busy with one task at a time, and replaced when it is lost."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from oarlock.cluster.client import POLL_SECONDS, JobLostError, NoSlotError
from oarlock.cluster.connection import Connection
from oarlock.cluster.worker_handle import CLOSE_SECONDS, WorkerHandle
from oarlock.errors import InputError

MIN_SECONDS, TIMES_RECENT = 15, 10  # rollout timeout: max(15 s, 10 x the slowest recent rollout)
FIRST_SECONDS = 300  # timeout before any rollout has been timed
STARTING_SECONDS = 60  # extra time for a new job, which imports Paddle and makes its envs

_log = logging.getLogger("oarlock")
Task = Callable[[WorkerHandle], Any]


class Pool:
    """Tracks each worker as ``idle``, ``busy`` or starting. Lock ``changed`` to access any state.

    A finished task appends its result to ``answers``; a lost worker's task appends nothing.
    ``on_idle`` is called in a worker's thread whenever there may be work to hand out.
    """

    def __init__(
        self, connection: Connection, handles: list[WorkerHandle], timeout: float | None
    ) -> None:
        self.handles, self.timeout, self._connection = handles, timeout, connection
        self.changed = threading.Condition()
        self.idle: deque[WorkerHandle] = deque()  # longest idle first
        self.busy: set[WorkerHandle] = set()
        self.answers: deque[Any] = deque()
        self.fault: BaseException | None = None  # the first exception in any worker thread
        self.on_idle: Callable[[], None] = lambda: None
        self.check_stop: Callable[[], None] = lambda: None  # raises to abort an unbounded wait
        self.recent: deque[float] = deque(maxlen=20)  # slowest rollout time of each round
        self._timed = 0
        self._threads = ThreadPoolExecutor(len(handles), thread_name_prefix="oarlock-worker")

    def __len__(self) -> int:
        """The workers that have a job."""
        return len(self.idle) + len(self.busy)

    def start(self, needs_all: bool) -> None:
        """Starts a job in each free slot. The other workers start as slots appear."""
        tried: list[WorkerHandle] = []

        def begin(handle: WorkerHandle) -> None:
            try:
                handle.start(self.deadline(handle), patient=False)
                self._rest(handle)
            except NoSlotError:
                if needs_all and not handle.generation:
                    raise InputError(
                        f"The cluster has no free slot for worker {handle.index}: another run took "
                        "it. Lower cluster.workers, or add slots: oarlock cluster join --cpus N"
                    ) from None
                self._spawn(self._fill, handle)
            tried.append(handle)

        for handle in self.handles:
            self._spawn(begin, handle)
        self.wait(lambda: len(tried) == len(self.handles))
        if len(self) < len(self.handles) and not needs_all:
            _log.warning("%s The others will start as slots appear.", self._headcount())

    def assign(self, task: Task, count: int | None = None) -> None:
        """Gives the task to idle workers: to all, or to up to ``count``."""
        with self.changed:
            for _ in range(len(self.idle) if count is None else min(count, len(self.idle))):
                self.busy.add(handle := self.idle.popleft())
                self._spawn(self._perform, handle, task)

    def ask_all(self, task: Task) -> list[Any]:
        """Runs ``task`` on the idle workers. Call it only when no worker is busy.

        Returns the results in any order. A worker that is lost gives none.
        """
        self.assign(task)
        return self.gather()

    def gather(self) -> list[Any]:
        """Waits for the tasks under way, each of which has a deadline, and takes all answers."""
        with self.changed:
            self.wait(lambda: not self.busy)
            answers, self.answers = list(self.answers), deque()
        return answers

    def wait(self, condition: Callable[[], object], may_stop: bool = False) -> None:
        """Waits for ``condition``, re-raising any worker's exception.

        With ``may_stop``, a stop signal or a lost master also raises.
        """
        warned = False
        with self.changed:
            while True:
                if self.fault:
                    raise self.fault
                if condition():
                    return
                if may_stop:
                    self._connection.check()
                    self.check_stop()
                    if not (len(self) or warned):
                        _log.warning("No worker is left. Waiting for one to start.")
                        warned = True
                self.changed.wait(POLL_SECONDS)

    def note_time(self, seconds: float) -> None:
        """Records a rollout's duration. Each ``len(self)`` rollouts count as one round."""
        with self.changed:
            if self._timed <= 0:
                self._timed = len(self)
                self.recent.append(0)
            self._timed -= 1
            self.recent[-1] = max(self.recent[-1], seconds)

    def deadline(self, handle: WorkerHandle) -> float:
        """The timeout, in seconds, for this worker's next task."""
        with self.changed:
            if not (self.timeout or self.recent):
                return FIRST_SECONDS
            slowest = max([handle.seconds, *self.recent])
        seconds = self.timeout or max(MIN_SECONDS, TIMES_RECENT * slowest)
        return seconds + STARTING_SECONDS * handle.is_new

    def close(self) -> None:
        """Gives the workers a few seconds to close their envs, then ends their jobs."""
        try:
            deadline = time.monotonic() + 2 * CLOSE_SECONDS
            asked: set[WorkerHandle] = set()
            with self.changed:
                self.on_idle = lambda: None
                while (self.idle or self.busy) and time.monotonic() < deadline:
                    asked.update(self.idle)
                    self.assign(WorkerHandle.close_envs)
                    self.changed.wait(POLL_SECONDS)
                    self.idle = deque(handle for handle in self.idle if handle not in asked)
        finally:
            self.release()

    def release(self) -> None:
        self._connection.interrupt()
        try:
            with self.changed:
                self.on_idle = lambda: None
            self._threads.shutdown()
            for handle in self.handles:
                handle.release()
        finally:
            self._connection.close()

    def _spawn(self, function: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            try:
                function(*arguments)
            except BaseException as error:
                with self.changed:
                    self.fault = self.fault or error
                    self.busy.discard(arguments[0])
            finally:
                with self.changed:
                    self.changed.notify_all()

        self._threads.submit(run)

    def _perform(self, handle: WorkerHandle, task: Task) -> None:
        try:
            answer = task(handle)
        except JobLostError as error:
            name = handle.name
            handle.give_up(error)
            with self.changed:
                self.busy.remove(handle)
                _log.warning("%s %s, and will be replaced. %s", name, error, self._headcount())
                self.on_idle()
                self.changed.notify_all()
            self._fill(handle)
            return
        with self.changed:
            self.answers.append(answer)
            self._rest(handle)

    def _fill(self, handle: WorkerHandle) -> None:
        handle.start(self.deadline(handle), patient=True)
        with self.changed:
            self._rest(handle)
            news = "has started afresh" if handle.generation else "has joined"
            _log.warning("%s %s. %s", handle.name, news, self._headcount())

    def _rest(self, handle: WorkerHandle) -> None:
        with self.changed:
            self.busy.discard(handle)
            self.idle.append(handle)
            if not self.fault:
                self.on_idle()

    def _headcount(self) -> str:
        return f"{len(self)} of {len(self.handles)} workers are sampling."
