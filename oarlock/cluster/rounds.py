"""When workers sample, and which rollouts the learner gets: in lockstep, or with no barrier."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING

from oarlock.cluster.meter import Meter
from oarlock.cluster.pool import Pool
from oarlock.cluster.worker_handle import Order, Rollout, WorkerHandle
from oarlock.config import Config

if TYPE_CHECKING:
    from oarlock.agents import Learner

LAG_MARGIN = 8  # default max_lag, as a multiple of the lag expected of equally fast workers


class Rounds(ABC):
    """A round is one ``take``, and the learning that follows it."""

    def __init__(self, pool: Pool, config: Config, learner: "Learner") -> None:
        self.pool, self.config, self.learner = pool, config, learner
        self.round, self.meter = 0, Meter()

    @property
    @abstractmethod
    def width(self) -> int:
        """How many rollouts the next round should have."""

    @abstractmethod
    def take(self, steps: int) -> list[Rollout]:
        """Returns the next round's rollouts, and tells the learner if the env copies change."""

    def is_at_rest(self) -> bool:
        """Whether no worker has sampled beyond what the learner has received."""
        return False

    def _task(self, run_steps: int, steps: int) -> Callable[[WorkerHandle], Rollout]:
        """A rollout with the learner's present weights."""
        order = Order(self.learner.agent.acting_weights(), self.round, run_steps, steps)

        def sample(handle: WorkerHandle) -> Rollout:
            rollout = handle.collect(self.pool.deadline(handle), order)
            self.pool.note_time(handle.seconds)
            return rollout

        return sample


class Lockstep(Rounds):
    """Synchronous sampling: one rollout per worker per round, in order, so runs reproduce."""

    def __init__(self, pool: Pool, config: Config, learner: "Learner") -> None:
        super().__init__(pool, config, learner)
        self._jobs: set[tuple[int, int]] | None = None  # of the last round

    @property
    def width(self) -> int:
        return max(1, len(self.pool))

    def take(self, steps: int) -> list[Rollout]:
        pool, run_steps, rollouts = self.pool, self.learner.agent.steps, list[Rollout]()
        while not rollouts:
            if not (pool.busy or pool.answers):
                pool.wait(lambda: pool.idle, may_stop=True)
                pool.assign(self._task(run_steps, steps))
            rollouts = sorted(pool.gather(), key=attrgetter("job"))
        jobs = {rollout.job for rollout in rollouts}
        if self._jobs not in (None, jobs):
            self.learner.regroup()
        self._jobs = jobs

        if self.config.cluster.overlap:
            copies = self.config.env.copies
            run_steps += sum(len(rollout.steps) for rollout in rollouts) * copies
            left = -((run_steps - self.config.total_steps) // (self.width * copies))
            if left > 0:
                pool.assign(self._task(run_steps, min(self.learner.rollout_steps, left)))
        return rollouts

    def is_at_rest(self) -> bool:
        pool = self.pool
        with pool.changed:
            jobs = {handle.job for handle in pool.idle}
            is_whole = len(jobs) == len(pool.handles) and self._jobs in (None, jobs)
            return is_whole and not (pool.answers or pool.fault)


class Queue(Rounds):
    """Asynchronous sampling: each round takes the first rollouts to arrive.

    A worker that finishes starts again with the newest weights. Queued plus in-progress rollouts
    number at most the workers plus ``cluster.queue``. At that limit, workers idle until the learner
    takes some.
    """

    def __init__(self, pool: Pool, config: Config, learner: "Learner") -> None:
        super().__init__(pool, config, learner)
        self._batch = 1 if learner.takes_any_length else config.rollouts_at_once()
        self.room = max(config.cluster.queue or 2 * self._batch, self._batch)
        self._next: dict[int, tuple[int, int]] = {}  # worker -> expected (generation, number)
        self._warned: set[int] = set()
        self._sample: Callable[[WorkerHandle], Rollout]

    @property
    def width(self) -> int:
        return self._batch

    def take(self, steps: int) -> list[Rollout]:
        pool = self.pool
        task = self._task(self.learner.agent.steps, self.learner.rollout_steps)
        with pool.changed:
            self._sample, pool.on_idle = task, self._hand_out
            pool.wait(self._has_a_batch, may_stop=True)
            rollouts = [pool.answers.popleft() for _ in range(self._batch)]
            self._hand_out()
        if self._batch == 1:
            (index, generation), number = rollouts[0].job, rollouts[0].number
            self.learner.follow(index, self._next.pop(index, None) == (generation, number))
            if steps >= len(rollouts[0].steps):
                self._next[index] = generation, number + 1
        else:
            self.learner.regroup()
        return [rollout.first(steps) for rollout in rollouts]

    def _hand_out(self) -> None:
        pool = self.pool
        pool.assign(self._sample, len(pool.idle) + self.room - len(pool.answers))

    def _has_a_batch(self) -> bool:
        """Drops stale rollouts, restarts idle workers, and says whether a batch is ready."""
        answers, bound, kept = self.pool.answers, self._max_lag(), 0
        while kept < min(self._batch, len(answers)):
            if (lag := self.round - answers[kept].round) <= bound:
                kept += 1
                continue
            index = answers[kept].job[0]
            del answers[kept]
            self.meter.dropped += 1
            if index not in self._warned:
                self._warned.add(index)
                logging.getLogger("oarlock").warning(
                    "A rollout of worker %d lags by %d rounds, and is dropped: cluster.max_lag is "
                    "%d. The metric cluster/dropped counts any more.",
                    *(index, lag, bound),
                )
        self._hand_out()
        return kept == self._batch

    def _max_lag(self) -> float:
        if (given := self.config.cluster.max_lag) is not None:
            return given
        if self.learner.takes_any_length:  # no limit: a replay buffer holds far older steps
            return float("inf")
        return LAG_MARGIN * -(-(len(self.pool) + self.room) // self._batch)
