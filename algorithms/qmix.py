"""Q-learning for teams.

IQL: Tan 1993, "Multi-agent reinforcement learning: independent vs. cooperative agents".
VDN: Sunehag et al. 2018, "Value-decomposition networks for cooperative multi-agent learning".
QMIX: Rashid et al. 2018, "Monotonic value function factorisation for deep multi-agent
reinforcement learning".
"""

import paddle
from paddle import Tensor

from oarlock.algorithms.dqn import DQN
from oarlock.envs import Team
from oarlock.models.protocols import require_methods


class IQL(DQN):
    """Each agent learns from its own reward, and takes the others for a part of the env."""


class VDN(DQN):
    """The team's value is the sum of its agents'. They must all get the same reward."""

    mixes = True

    def mix(self, model: paddle.nn.Layer, values: Tensor, obs: Tensor) -> Tensor:
        return values.sum(axis=1, keepdim=True)


class QMIX(VDN):
    """The team's value is a monotonic function of its agents', which a ``QMIXModel`` learns."""

    def mix(self, model: paddle.nn.Layer, values: Tensor, obs: Tensor) -> Tensor:
        return model.mixer(values, obs)

    def check_fit(self, team: Team, name: str) -> None:
        super().check_fit(team, name)
        require_methods(self.model, ["mixer"], "qmix")
