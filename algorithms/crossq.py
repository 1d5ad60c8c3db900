"""CrossQ: Bhatt et al. 2024, "Batch normalization in deep reinforcement learning".

Its weights of unit length and its target network are from Palenicek et al. 2025, "Scaling
off-policy reinforcement learning with batch and weight normalization".
"""

from typing import Any

import paddle
from paddle import Tensor

from oarlock.algorithms.batch import Batch, Metrics
from oarlock.algorithms.sac import SAC
from oarlock.compiler import compile
from oarlock.models import CrossQModel
from oarlock.optim import frozen
from oarlock.state import Names


class CrossQ(SAC):
    """SAC whose critics are batch-normalised over the present and the next steps together.

    The actor learns at every ``policy_freq``-th update. Other options are SAC's.
    """

    setting_fields: Names = ("policy_freq",)

    def __init__(self, model: CrossQModel, *, policy_freq: int = 2, **options: Any) -> None:
        super().__init__(model, **options)
        self.policy_freq = policy_freq

    @compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        alpha, rows = self.log_alpha.detach().exp(), batch.rows
        actor_is_due = (self.critic_optimizer.steps + 1) % self.policy_freq == 0
        with paddle.no_grad():
            next_action, log_pi = self.distribution(batch.next_obs).soft_sample(self.rng)
            # One batch, so that the replay's actions and the policy's share their statistics.
            obs = paddle.concat([batch.obs, batch.next_obs])
            action = paddle.concat([batch.action, next_action])
            next_q = _least(self.target_model.critic(obs, action, of_batch=True)[rows:])
            target = batch.td_target(next_q - alpha * log_pi, self.gamma, self.reward_scale)

        errors = self.model.critic(obs, action, of_batch=True)[:rows] - target
        critic_loss = batch.td_loss(errors, self.huber)
        self.critic_optimizer.minimise(critic_loss)
        self.model.critic.normalise_weights()
        self.sync_target()
        metrics = {"critic_loss": critic_loss, "td_error": errors[:, :1], "alpha": alpha.mean()}
        if not actor_is_due:
            return metrics

        with frozen(self.critic_parameters):
            new_action, log_pi = self.distribution(batch.obs).soft_sample(self.rng)
            q = _least(self.model.critic(batch.obs, new_action))
            actor_loss = batch.average(alpha * log_pi - q)
            self.actor_optimizer.minimise(actor_loss)
        if self.alpha_optimizer is not None:
            excess = -log_pi.detach() - self.target_entropy
            self.alpha_optimizer.minimise(batch.average(self.log_alpha * excess))
        return metrics | {"actor_loss": actor_loss, "entropy": -log_pi.mean()}


def _least(q: Tensor) -> Tensor:
    return q.min(axis=1, keepdim=True)
