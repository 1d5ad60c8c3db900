"""TD3: Fujimoto et al. 2018, "Addressing function approximation error in actor-critic methods".

MATD3: Ackermann et al. 2019, "Reducing overestimation bias in multi-agent domains using double
centralized critics".
"""

from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from oarlock.algorithms.batch import Batch, Metrics
from oarlock.algorithms.ddpg import DDPG
from oarlock.algorithms.maddpg import MADDPG
from oarlock.backend import device
from oarlock.compiler import compile
from oarlock.errors import InputError
from oarlock.models import ActorCritic, adapted
from oarlock.state import Names


class TD3(DDPG):
    """DDPG with twin critics, a smoothed target action and delayed actor updates.

    As in PARL, the model's ``value`` returns both critics' Q and ``Q1`` the first's, and the three
    arguments have PARL's names. Other options are DDPG's.
    """

    setting_fields: Names = ("policy_noise", "noise_clip", "policy_freq")
    model_methods = (*DDPG.model_methods, "Q1")
    twin_critics = True

    def __init__(
        self,
        model: paddle.nn.Layer,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: float = 1e-3,
        critic_lr: float = 1e-3,
        policy_noise: float = 0.2,
        noise_clip: float = 0.5,
        policy_freq: int = 2,
        **options: Any,
    ) -> None:
        if policy_freq < 1 or min(policy_noise, noise_clip) < 0:
            raise InputError(
                "policy_freq must be 1 or more; policy_noise and noise_clip, 0 or more."
            )
        super().__init__(model, gamma, tau, actor_lr, critic_lr, **options)
        self.policy_noise, self.noise_clip, self.policy_freq = policy_noise, noise_clip, policy_freq

    @compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        """Updates the critics; at each ``policy_freq``-th call, the actors and targets too."""
        model: ActorCritic = adapted(self.model)
        actor_is_due = (self.critic_optimizer.steps + 1) % self.policy_freq == 0
        with paddle.no_grad():
            next_action = self.smoothed(self.target_model.policy(batch.next_obs), batch.next_mask)
            next_q1, next_q2 = self.next_value(batch, next_action)
            target = batch.td_target(next_q1.minimum(next_q2), self.gamma, self.reward_scale)

        error1, error2 = (
            batch.by_agent(q, "value()") - target for q in model.value(batch.obs, batch.action)
        )
        critic_loss = batch.td_loss(error1, self.huber) + batch.td_loss(error2, self.huber)
        self.critic_optimizer.minimise(critic_loss)
        actor_loss = None
        if actor_is_due:
            actor_loss = self.update_actor(batch)
            self.sync_target()
        return {"critic_loss": critic_loss, "actor_loss": actor_loss, "td_error": error1}

    def smoothed(self, output: Tensor, mask: Tensor | None) -> Tensor:
        """The target action: continuous values get clipped noise, and choices are sampled."""
        head = self.head_for(output)
        normal = device.tensor(self.rng.standard_normal((*output.shape,), np.float32))
        noise = (self.policy_noise * normal).clip(-self.noise_clip, self.noise_clip)
        noisy = (output + noise).clip(-1, 1)
        if head.any_discrete:
            discrete = device.tensor(head.discrete)
            noisy = output * discrete + noisy * (1 - discrete)
        return head.sample(noisy, mask, self.rng)

    def policy_value(self, batch: Batch, action: Tensor) -> Tensor:
        return self.model.Q1(batch.obs, action)


class MATD3(MADDPG, TD3):
    """TD3's update with MADDPG's critics and actor loss."""
