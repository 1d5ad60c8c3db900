"""Q-learning for teams.

IQL: Tan 1993, "Multi-agent reinforcement learning: independent vs. cooperative agents".
VDN: Sunehag et al. 2018, "Value-decomposition networks for cooperative multi-agent learning".
QMIX: Rashid et al. 2018, "Monotonic value function factorisation for deep multi-agent
reinforcement learning".
"""

from dataclasses import replace

import paddle
from paddle import Tensor

from oarlock.algorithms import DQN, Batch


class IQL(DQN):
    """Each agent learns from its own reward, and takes the others for a part of the env."""

    _declared_state = ""


class VDN(DQN):
    """The team's value is the sum of its agents'. They must all get the same reward."""

    _declared_state = ""
    mixes = True

    def mix(self, model: paddle.nn.Layer, values: Tensor, obs: Tensor) -> Tensor:
        return values.sum(axis=1, keepdim=True)

    def learned_from(self, batch: Batch) -> Batch:
        """The team's episode goes on while any agent's does."""
        acted = paddle.ones_like(batch.reward) if batch.alive is None else batch.alive
        reward = (batch.reward * acted).sum(1, keepdim=True) / acted.sum(1, keepdim=True).clip(1)
        goes_on = 1 - batch.terminal
        if batch.next_mask is not None and self.head is not None:  # the absent may do nothing
            goes_on = goes_on * self.head.by_agent(batch.next_mask).clip(max=1)
        return replace(batch, reward=reward, terminal=1 - goes_on.max(1, keepdim=True), alive=None)


class QMIX(VDN):
    """The team's value is a monotonic function of its agents', which a ``QMIXModel`` learns."""

    _declared_state = ""

    def mix(self, model: paddle.nn.Layer, values: Tensor, obs: Tensor) -> Tensor:
        return model.mixer(values, obs)
