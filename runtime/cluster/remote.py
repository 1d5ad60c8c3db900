"""Samples on a cluster's workers, which to the training loop look like one wide Worker."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.backend.limits import require_memory
from oarlock.cluster.client import JobLostError
from oarlock.cluster.connection import Connection
from oarlock.cluster.job import prepare
from oarlock.cluster.joining import join_rollouts
from oarlock.cluster.worker_handle import WorkerHandle
from oarlock.config import Config
from oarlock.envs import Team
from oarlock.errors import ClusterError, InputError
from oarlock.sampling.experience import Experience

if TYPE_CHECKING:
    from oarlock.agents import Learner

MIN_SECONDS, TIMES_RECENT = 15, 10  # a rollout's deadline, from the slowest of the recent ones
FIRST_SECONDS = 300  # while nothing is known of the env
STARTING_SECONDS = 60  # more for a new job, which imports Paddle and makes its envs
WORKER_BYTES = 2**28  # a process with Paddle in it, at the least

_log = logging.getLogger("oarlock")
Round = dict[WorkerHandle, Future[Any]]


class RemoteWorkers:
    """Each round sends the learner's acting weights to every worker, and joins their rollouts.

    The rollout of a worker that is lost is dropped whole, and the run goes on with the others
    while a successor starts. The learner hears of each change in the set of copies.
    """

    def __init__(
        self, config: Config, learner: "Learner", team: Team, seed: int, search: Sequence[Path] = ()
    ) -> None:
        self._config, self._settings, self._learner = config, config.cluster, learner
        if learner.takes_any_length:
            learner.rollout_steps = self._settings.replay_round()
        elif self._settings.rollout_steps:
            raise InputError(
                f"cluster.rollout_steps is for algorithms with a replay buffer: {config.algorithm} "
                "sets the length of its own rollouts."
            )
        count = self._settings.workers
        if self._settings.address is None:
            needed = count * WORKER_BYTES
            require_memory(needed, f"{count} workers", "cluster.workers", in_process=False)
        spec, files = prepare(config, search)
        spec = spec._replace(action_bounds=team.action_bounds)
        self._connection = Connection(self._settings, files)
        self.handles = [
            WorkerHandle(index, self._connection, spec, team, seed) for index in range(count)
        ]
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="oarlock-worker")
        self._recent: deque[float] = deque(maxlen=20)
        self._starting: Round = {}
        self._under_way: Round = {}
        self._has_failed = False
        self.check_stop: Callable[[], None] = lambda: None  # raises to end a wait that has no end
        self._last_jobs: list[tuple[int, int]] | None = None
        try:
            seconds = self._deadline(new=True)
            starts = [self._threads.submit(handle.start, seconds, False) for handle in self.handles]
            for start in as_completed(starts):
                start.result()
        except BaseException:
            self._release()
            raise

    @property
    def copies(self) -> int:
        """How many env copies the next rollout should have."""
        return max(1, len(self.handles) - len(self._starting)) * self._config.env.copies

    def collect(self, steps: int) -> tuple[list[Experience], list[np.ndarray]]:
        agent = self._learner.agent
        results: dict[WorkerHandle, Any] = {}
        while not results:
            self._has_failed = True  # until the round is in
            if not self._under_way:
                self._begin_round(agent.steps, steps)
            results = self._finish_round()
            self._has_failed = False

        jobs = [(handle.index, handle.generation) for handle in results]
        if self._last_jobs not in (None, jobs):
            self._learner.regroup()
        self._last_jobs = jobs
        rollouts, returns, seconds = zip(*results.values(), strict=True)
        self._recent.append(max(seconds))
        rollout = join_rollouts(rollouts)

        if self._settings.overlap:
            run_steps = agent.steps + len(rollout) * len(rollout[0].action)
            left = -((run_steps - self._config.total_steps) // self.copies)
            if left > 0:
                with suppress(ClusterError):  # this rollout is sound; the next call reports it
                    self._begin_round(run_steps, min(self._learner.rollout_steps, left))
        return rollout, [value for finished in returns for value in finished]

    def state_dict(self) -> dict[str, Any]:
        """Each worker's state; none while a round is under way, or a worker is missing."""
        if self._under_way or self._starting or self._has_failed:
            return {"workers": []}
        try:
            states = self._ask_all(lambda handle: handle.save(self._deadline(handle.is_new)))
        except ClusterError:  # the next round meets the same fault, and reports it
            wait(self._under_way.values())
            self._under_way = {}
            return {"workers": []}
        return {"workers": list(states.values()) if len(states) == len(self.handles) else []}

    def resume(self, state: dict[str, Any], seed: int) -> str | None:
        """As ``Worker.resume``."""
        saved, reason = state.get("workers"), None
        if saved == []:
            reason = "the workers were sampling ahead, or out of reach, when the run was saved"
        elif saved is None or len(saved) != len(self.handles):
            reason = "the number of workers has changed"
        states: Any = [None] * len(self.handles) if reason else saved
        seconds = self._deadline(new=True)
        reasons = self._ask_all(lambda handle: handle.resume(seconds, states[handle.index], seed))
        lost = "a worker was lost" if len(reasons) < len(self.handles) else None
        return reason or next(filter(None, reasons.values()), lost)

    def close(self) -> None:
        try:
            idle = set(self.handles) - {*self._starting, *self._under_way}
            wait([self._threads.submit(handle.close_envs) for handle in idle])
        finally:
            self._release()

    def _release(self) -> None:
        self._connection.interrupt()
        try:
            self._threads.shutdown()
            for handle in self.handles:
                handle.release()
        finally:
            self._connection.close()

    def _begin_round(self, run_steps: int, steps: int) -> None:
        self._connection.check()
        if len(self._starting) == len(self.handles):
            _log.warning("No worker is left. Waiting for one to start.")
            while not wait(self._starting.values(), 0.2, FIRST_COMPLETED).done:
                self.check_stop()
        for handle, starting in list(self._starting.items()):
            if starting.done():
                starting.result()
                del self._starting[handle]
                _log.warning("%s has started afresh. %s", handle.name, self._headcount())
        weights = self._learner.agent.acting_weights()
        for handle in self.handles:
            if handle not in self._starting:
                order = (self._deadline(handle.is_new), weights, run_steps, steps)
                self._under_way[handle] = self._threads.submit(handle.collect, *order)

    def _ask_all(self, question: Callable[[WorkerHandle], Any]) -> dict[WorkerHandle, Any]:
        self._under_way = {
            handle: self._threads.submit(question, handle) for handle in self.handles
        }
        return self._finish_round()

    def _finish_round(self) -> dict[WorkerHandle, Any]:
        results = {}
        for handle, future in self._under_way.items():
            try:
                results[handle] = future.result()
            except JobLostError as error:
                name = handle.name
                handle.give_up(error)
                self._starting[handle] = self._threads.submit(
                    handle.start, self._deadline(True), True
                )
                _log.warning("%s %s, and will be replaced. %s", name, error, self._headcount())
        self._under_way = {}
        return results

    def _deadline(self, new: bool) -> float:
        if self._settings.timeout:
            seconds = self._settings.timeout
        elif self._recent:
            seconds = max(MIN_SECONDS, TIMES_RECENT * max(self._recent))
        else:
            return FIRST_SECONDS
        return seconds + STARTING_SECONDS * new

    def _headcount(self) -> str:
        count = len(self.handles)
        return f"{count - len(self._starting)} of {count} workers are sampling."
