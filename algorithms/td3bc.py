"""TD3+BC: Fujimoto and Gu 2021, "A minimalist approach to offline reinforcement learning".

The penalty in the critics' target is ReBRAC's: Tarasov et al. 2023, "Revisiting the minimalist
approach to offline reinforcement learning".
"""

from typing import Any

import paddle
from paddle import Tensor

from oarlock.algorithms.batch import Batch
from oarlock.algorithms.td3 import TD3
from oarlock.optim import frozen
from oarlock.state import Names


class TD3BC(TD3):
    """TD3 that pays for leaving the logged actions, which are the only ones whose values it knows.

    ``actor_penalty`` weighs the squared distance in the actor's loss, where Q is divided by its
    mean size. ``critic_penalty`` weighs it in the target, for a batch whose extras have
    ``next_action`` and ``has_next``. Other options are TD3's.
    """

    setting_fields: Names = ("actor_penalty", "critic_penalty")

    def __init__(
        self,
        model: paddle.nn.Layer,
        *args: float,
        actor_penalty: float = 0.05,
        critic_penalty: float = 0.002,
        **options: Any,
    ) -> None:
        super().__init__(model, *args, **options)  # type: ignore[arg-type]
        self.actor_penalty, self.critic_penalty = actor_penalty, critic_penalty

    def next_value(self, batch: Batch, next_action: Tensor) -> tuple[Tensor, Tensor]:
        q1, q2 = (batch.by_agent(q, "value()") for q in super().next_value(batch, next_action))
        if "next_action" not in batch.extras:
            return q1, q2
        distance = self.distance(next_action, batch.extras["next_action"])
        penalty = self.critic_penalty * batch.extras["has_next"] * distance
        return q1 - penalty, q2 - penalty

    def update_actor(self, batch: Batch) -> Tensor:
        with frozen(self.critic_parameters):
            action = self.model.policy(batch.obs)
            q = batch.by_agent(self.policy_value(batch, action), "Q1()")
            size = q.detach().abs().mean(axis=0, keepdim=True) + 1e-8
            loss = batch.average(
                self.actor_penalty * self.distance(action, batch.action) - q / size
            )
            self.actor_optimizer.minimise(loss)
        return loss

    def distance(self, action: Tensor, logged: Tensor) -> Tensor:
        """[B, N]: the squared distance between each agent's two actions."""
        return self.head_for(action).by_agent((action - logged).square())
