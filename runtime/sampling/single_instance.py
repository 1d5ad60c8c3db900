"""Training and evaluating by turns in one env, for a simulator that allows no second."""

import logging
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.envs import EnvBatch
from oarlock.experience import Experience
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.worker import Worker

if TYPE_CHECKING:
    from oarlock.agents import Learner


class SingleInstanceWorker(Worker):
    """Lends its env to evaluation, and then takes up its episode again as a resumed run would."""

    def __init__(self, envs: EnvBatch, learner: "Learner", seed: int) -> None:
        super().__init__(envs, learner.agent, seed)
        self._learner, self._seed = learner, seed
        self._paused: dict[str, Any] | None = None  # the state while the env is lent
        self._repeats = True

    def lend_envs(self) -> EnvBatch:
        self._paused = deepcopy(self.state_dict())
        return self.envs

    def state_dict(self) -> dict[str, Any]:
        return self._paused or super().state_dict()

    def collect(self, steps: int) -> tuple[list[Experience], list[np.ndarray]]:
        if self._paused:
            self._take_back(self._paused)
            self._paused = None
        return super().collect(steps)

    def _take_back(self, state: dict[str, Any]) -> None:
        seed = int(np.random.SeedSequence([self._seed, self.agent.steps]).generate_state(1)[0])
        with global_seed(seed):  # playing the episode again must not move the run's generators
            reason = self.resume(state if self._repeats else {}, seed)
        if reason is None:
            return
        self.returns = np.zeros_like(self.returns)
        self._learner.regroup()
        if self._repeats:
            self._repeats = False
            logging.getLogger("oarlock").warning(
                "Training starts a new episode after each evaluation: %s.", reason
            )
