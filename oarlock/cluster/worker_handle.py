"""The learner's handle on one worker. It outlives the jobs that run the worker."""

import time
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from oarlock.cluster.client import JobLostError, NoSlotError, RemoteObject, UnreachableError
from oarlock.cluster.connection import Connection
from oarlock.cluster.frames import Frames
from oarlock.cluster.job import Failure, JobSpec, Sampler
from oarlock.cluster.patches import change
from oarlock.cluster.shared_memory import SharedMemory
from oarlock.envs import Team
from oarlock.errors import ClusterError, InputError
from oarlock.sampling.experience import Experience

MAX_FAILURES = 3  # jobs in a row that are lost before their first rollout
CLOSE_SECONDS = 2

Weights = dict[str, Any]


def worker_seed(seed: int, index: int, generation: int = 0) -> np.random.SeedSequence:
    """Seeds each replacement job (``generation``) differently, so it does not repeat episodes."""
    return np.random.SeedSequence(seed, spawn_key=(index, generation))


class Order(NamedTuple):
    weights: Weights
    round: int  # the learner round that these weights come from
    run_steps: int
    steps: int


class Rollout(NamedTuple):
    steps: list[Experience]
    returns: list[np.ndarray]  # of the episodes that ended, in order
    round: int  # the round of the weights it was sampled with
    job: tuple[int, int]  # the worker's index, and its generation
    number: int  # its position among that job's rollouts, from 1
    name: str
    seconds: float  # from request to reply
    rested: float  # idle seconds between the previous reply and this request

    def first(self, steps: int) -> "Rollout":
        if steps >= len(self.steps):
            return self
        ended = sum(int(each.step.ended.sum()) for each in self.steps[:steps])
        return self._replace(steps=self.steps[:steps], returns=self.returns[:ended])


class WorkerHandle:
    """Its methods block, and only one thread at a time may call them."""

    def __init__(
        self, index: int, connection: Connection, spec: JobSpec, team: Team, seed: int
    ) -> None:
        self.index, self.generation = index, 0
        self.seed = seed  # the run's seed, used by jobs that start later
        self.seconds = 0.0  # duration of the last rollout
        self._connection, self._spec, self._team = connection, spec, team
        self._remote: RemoteObject | None = None
        self._shared: list[SharedMemory] = []
        self._outbox: Any = None
        self._inbox: Any = None
        self._failures = self._delivered = 0
        self._weights: Weights = {}  # the weights that the job currently has
        self._answered = 0.0  # when the last rollout arrived

    @property
    def job(self) -> tuple[int, int]:
        return self.index, self.generation

    @property
    def is_new(self) -> bool:
        """Whether its job has yet to deliver a rollout."""
        return not self._delivered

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
            except (NoSlotError, UnreachableError):
                if not patient:
                    raise
            self._connection.await_slot()

    def collect(self, seconds: float, order: Order) -> Rollout:
        started = time.perf_counter()
        rested = 0 if self.is_new else started - self._answered
        weights = None
        if order.weights is not self._weights:
            changes = {k: change(x, self._weights.get(k)) for k, x in order.weights.items()}
            weights = self._outbox.put(changes)
            self._weights = order.weights
        answer = self._call(seconds, "collect", weights, order.run_steps, order.steps)
        packed, returns = self._inbox.take(answer)
        steps = self._frames.unpack(packed)
        self._answered = time.perf_counter()
        self.seconds, self._failures = self._answered - started, 0
        self._delivered += 1
        origin = (order.round, self.job, self._delivered, self.name)
        return Rollout(steps, returns, *origin, self.seconds, rested)

    def save(self, seconds: float) -> dict[str, Any]:
        return self._call(seconds, "save")

    def resume(self, seconds: float, state: dict[str, Any] | None, seed: int) -> str | None:
        own = int(worker_seed(seed, self.index).generate_state(1)[0])
        return self._call(seconds, "resume", state, own)

    def give_up(self, cause: JobLostError) -> None:
        """Releases a lost job. Raises after ``MAX_FAILURES`` in a row that gave no rollout."""
        name = self.name
        self.release()
        self._failures += self.is_new
        self.generation, self._delivered = self.generation + 1, 0
        if self._failures >= MAX_FAILURES:
            raise ClusterError(
                f"{name} {cause}, the last of {MAX_FAILURES} in a row that delivered nothing. Try "
                "the env with cluster.workers=0; if it is only slow, raise cluster.timeout."
            )

    def close_envs(self) -> None:
        with suppress(JobLostError, ClusterError, InputError):
            self._call(CLOSE_SECONDS, "close")

    def release(self) -> None:
        if self._remote:
            self._remote.close()
        self._remote = None
        self._close_shared_memory()

    def _close_shared_memory(self) -> None:
        while self._shared:
            self._shared.pop().close()

    def _start_job(self, seconds: float) -> None:
        self._remote = self._connection.new_job(Sampler, seconds)
        self._shared = [SharedMemory.create(), SharedMemory.create()]
        self._outbox, self._inbox = self._shared
        self._frames, self._weights = Frames(self._team, self._spec.keys["env"]["frame_stack"]), {}
        seed = worker_seed(self.seed, self.index, self.generation)
        addresses = [each.address for each in self._shared]
        team, shares_memory, attaches = self._call(seconds, "start", self._spec, seed, addresses)
        if not shares_memory:
            self._close_shared_memory()
        if attaches:
            self._outbox = self._inbox = self._remote.attachments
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
