"""The learner's hold on one worker, through all the jobs that run it in turn."""

import time
from contextlib import suppress
from typing import Any

import numpy as np

from oarlock.cluster.client import JobLostError, NoSlotError, RemoteObject, UnreachableError
from oarlock.cluster.connection import Connection
from oarlock.cluster.job import Failure, JobSpec, Sampler
from oarlock.cluster.shared_memory import SharedMemory
from oarlock.envs import Team
from oarlock.errors import ClusterError, InputError
from oarlock.sampling.experience import Experience

MAX_FAILURES = 3  # jobs in a row that are lost before their first rollout
_RETRY_SECONDS = 0.5
_CLOSE_SECONDS = 2


def worker_seed(seed: int, index: int, generation: int = 0) -> np.random.SeedSequence:
    """A successor has a stream of its own, or it would replay the episodes already seen."""
    return np.random.SeedSequence(seed, spawn_key=(index, generation))


class WorkerHandle:
    """Its methods block, and only one thread at a time may call them."""

    def __init__(
        self, index: int, connection: Connection, spec: JobSpec, team: Team, seed: int
    ) -> None:
        self.index, self.generation = index, 0
        self.is_new = True  # its job has yet to deliver a rollout
        self._connection, self._spec, self._team, self._seed = connection, spec, team, seed
        self._remote: RemoteObject | None = None
        self._outbox, self._inbox = SharedMemory(), SharedMemory()
        self._failures = 0

    @property
    def pid(self) -> int | None:
        return self._remote.job.pid if self._remote else None

    @property
    def name(self) -> str:
        return f"Worker {self.index}" + (f" on {self._remote.host}" if self._remote else "")

    def start(self, seconds: float, patient: bool) -> None:
        """Starts a job. If ``patient``, waits for as long as the cluster has no free slot."""
        while True:
            try:
                self._start_job(seconds)
                return
            except JobLostError as error:
                self.give_up(error)
            except NoSlotError:
                if not (patient or self.generation):
                    raise InputError(
                        f"The cluster has no free slot for worker {self.index}: another run took "
                        "it. Lower cluster.workers, or add slots: oarlock cluster join --cpus N"
                    ) from None
            except UnreachableError:
                if not patient:
                    raise
            self._connection.pause(_RETRY_SECONDS)

    def collect(
        self, seconds: float, weights: dict[str, np.ndarray], run_steps: int, steps: int
    ) -> tuple[list[Experience], list[np.ndarray], float]:
        """What ``Worker.collect`` returns, and the seconds that it took."""
        started = time.perf_counter()
        answer = self._call(seconds, "collect", self._outbox.put(weights), run_steps, steps)
        rollout, returns = self._inbox.take(answer)
        self.is_new, self._failures = False, 0
        return rollout, returns, time.perf_counter() - started

    def save(self, seconds: float) -> dict[str, Any]:
        return self._call(seconds, "save")

    def resume(self, seconds: float, state: dict[str, Any] | None, seed: int) -> str | None:
        own = int(worker_seed(seed, self.index).generate_state(1)[0])
        return self._call(seconds, "resume", state, own)

    def give_up(self, cause: JobLostError) -> None:
        """Lets go of a job that was lost. Raises if its successors keep meeting the same end."""
        name = self.name
        self.release()
        self._failures += self.is_new
        self.generation, self.is_new = self.generation + 1, True
        if self._failures >= MAX_FAILURES:
            raise ClusterError(
                f"{name} {cause}, the last of {MAX_FAILURES} in a row that delivered nothing. Try "
                "the env with cluster.workers=0; if it is only slow, raise cluster.timeout."
            )

    def close_envs(self) -> None:
        with suppress(JobLostError, ClusterError, InputError):
            self._call(_CLOSE_SECONDS, "close")

    def release(self) -> None:
        if self._remote:
            self._remote.close()
        self._remote = None
        self._close_shared_memory()

    def _close_shared_memory(self) -> None:
        self._outbox.close()
        self._inbox.close()

    def _start_job(self, seconds: float) -> None:
        self._remote = self._connection.new_job(Sampler, seconds)
        self._outbox, self._inbox = SharedMemory.create(), SharedMemory.create()
        addresses = (self._outbox.address, self._inbox.address)
        seed = worker_seed(self._seed, self.index, self.generation)
        team, shares_memory = self._call(seconds, "start", self._spec, seed, addresses)
        if not shares_memory:
            self._close_shared_memory()
        if team != self._team:
            raise InputError(f"{self.name} made an env of {team}, but here it is {self._team}.")

    def _call(self, seconds: float, method: str, *arguments: object) -> Any:
        assert self._remote is not None
        answer = self._remote.call(seconds, "do", method, *arguments)
        if not isinstance(answer, Failure):
            return answer
        if answer.blames_input:
            raise InputError(f"{self.name}: {answer.text}")
        raise ClusterError(f"{self.name} raised an exception.\n{answer.text}")
