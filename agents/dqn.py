"""The agent of DQN and its relatives."""

from typing import Any

import numpy as np

from oarlock.agents.exploration import EpsilonGreedy
from oarlock.agents.frames import Trunks
from oarlock.agents.off_policy import OffPolicyAgent
from oarlock.algorithms import DQN
from oarlock.envs import ActionShape, Team
from oarlock.models import DQNModel
from oarlock.schedules import Schedule


class DQNAgent(OffPolicyAgent):
    """An ``OffPolicyAgent`` that explores by ``EpsilonGreedy``. Actions are one-hot.

    With memory, it acts through ``act`` alone. The other options are ``OffPolicyAgent``'s.
    """

    def __init__(
        self,
        algorithm: DQN,
        team: Team | None = None,
        *,
        epsilon: float | Schedule = 0.05,
        learning_rate: float | Schedule | None = None,
        **options: Any,
    ) -> None:
        rates = [] if learning_rate is None else [(algorithm.optimizer, learning_rate)]
        exploration = EpsilonGreedy(epsilon)
        super().__init__(algorithm, team, exploration=exploration, rates=rates, **options)
        if self.team is not None and self._networks.action_head is None:
            self.frame_shape = self.team.frame_shape

    def usual_action(self, size: int) -> ActionShape:
        return ActionShape.discrete(size)

    def model_batch(self, rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if not self.alg.optimizer.steps:
            self._centre_new_trunks(rows["obs"])
        return super().model_batch(rows)

    def _centre_new_trunks(self, frames: np.ndarray) -> None:
        for model in (self.alg.model, self.alg.target_model):
            trunk = model.trunk if isinstance(model, DQNModel) else None
            if trunk is not None and not trunk.mean_frame.numpy().any():
                Trunks(trunk).centre_on(np.mean(frames, axis=0))
