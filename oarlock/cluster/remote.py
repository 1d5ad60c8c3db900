"""Samples on a cluster's workers, which to the training loop look like one wide Worker."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.backend.limits import require_memory
from oarlock.cluster.connection import Connection
from oarlock.cluster.job import Frozen, prepare
from oarlock.cluster.joining import join_rollouts
from oarlock.cluster.pool import Pool
from oarlock.cluster.preflight import slots_needed
from oarlock.cluster.rounds import Lockstep, Queue
from oarlock.cluster.worker_handle import WorkerHandle
from oarlock.config import Config
from oarlock.envs import Team
from oarlock.errors import ClusterError, InputError
from oarlock.sampling.experience import Experience

if TYPE_CHECKING:
    from oarlock.agents import Learner

WORKER_BYTES = 2**28  # minimum memory of a process that imports Paddle


class RemoteWorkers:
    """Sends the learner's acting weights to the workers, and joins the rollouts of each round.

    If a worker is lost, its whole rollout is dropped, and the run continues with the others while a
    replacement starts. The learner is told whenever the set of env copies changes.
    """

    def __init__(
        self,
        config: Config,
        learner: "Learner",
        team: Team,
        seed: int,
        search: Sequence[Path] = (),
        frozen: Frozen | None = None,
    ) -> None:
        self._config, self._settings, self._learner = config, config.cluster, learner
        if learner.takes_any_length and self._settings.batch:
            raise InputError(
                f"cluster.batch is for algorithms with no replay buffer: {config.algorithm} stores "
                "each rollout as it comes."
            )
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
        lockstep = config.in_lockstep()
        if not lockstep:
            held = count + (self._settings.queue or 0)
            rollout = learner.rollout_steps * config.env.copies * team.obs_size
            # Each worker may hold weights from a different round, and the learner keeps a copy of
            # each.
            weights = sum(np.asarray(x).nbytes for x in learner.agent.acting_weights().values())
            what, keys = f"A queue of {held:,} rollouts", "cluster.queue or cluster.workers"
            require_memory(held * rollout * team.obs_dtype.itemsize + count * weights, what, keys)
        spec, files = prepare(config, search, frozen)
        spec = spec._replace(action_bounds=team.action_bounds)
        self._connection = Connection(self._settings, files, slots_needed(config))
        self.handles = [
            WorkerHandle(index, self._connection, spec, team, seed) for index in range(count)
        ]
        self._pool = Pool(self._connection, self.handles, self._settings.timeout)
        self._rounds = (Lockstep if lockstep else Queue)(self._pool, config, learner)
        self.meter = self._rounds.meter
        self.check_stop: Callable[[], None] = lambda: None  # raises to abort an unbounded wait
        self._pool.check_stop = lambda: self.check_stop()
        try:
            self._pool.start(needs_all=lockstep)
        except BaseException:
            self._pool.release()
            raise

    @property
    def copies(self) -> int:
        """How many env copies the next rollout should have."""
        return self._rounds.width * self._config.env.copies

    def collect(self, steps: int) -> tuple[list[Experience], list[np.ndarray]]:
        self._connection.check()
        self.meter.begin_round()
        rollouts = self._rounds.take(steps)
        self.meter.end_round(self._rounds.round, rollouts)
        self._rounds.round += 1
        returns = [value for rollout in rollouts for value in rollout.returns]
        return join_rollouts([rollout.steps for rollout in rollouts]), returns

    def metrics(self) -> dict[str, float]:
        """Cluster metrics since the last call."""
        return {"cluster/workers": len(self._pool), **self.meter.line()}

    def state_dict(self) -> dict[str, Any]:
        """Each worker's state; none while rollouts are under way, or a worker is missing."""

        def save(handle: WorkerHandle) -> Any:
            with suppress(ClusterError):  # the next round hits the same error and reports it
                return handle.index, handle.save(self._pool.deadline(handle))

        states: dict[int, Any] = {}
        if self._rounds.is_at_rest():
            with suppress(ClusterError):
                states = dict(filter(None, self._pool.ask_all(save)))
        is_whole = len(states) == len(self.handles)
        return {"workers": [states[index] for index in sorted(states)] if is_whole else []}

    def resume(self, state: dict[str, Any], seed: int) -> str | None:
        """As ``Worker.resume``."""
        saved, reason = state.get("workers"), None
        if saved == []:
            reason = "the workers were sampling ahead, or out of reach, when the run was saved"
        elif saved is None or len(saved) != len(self.handles):
            reason = "the number of workers has changed"
        states: Any = [None] * len(self.handles) if reason else saved
        for handle in self.handles:
            handle.seed = seed  # or a late starter would replay the run's first episodes
        reasons = self._pool.ask_all(
            lambda handle: handle.resume(self._pool.deadline(handle), states[handle.index], seed)
        )
        lost = "a worker was missing" if len(reasons) < len(self.handles) else None
        return reason or next(filter(None, reasons), lost)

    def close(self) -> None:
        self._pool.close()
