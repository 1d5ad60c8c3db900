"""SAC: Haarnoja et al. 2018, "Soft actor-critic algorithms and applications".

For discrete actions: Christodoulou 2019, "Soft actor-critic for discrete action settings".
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from oarlock.algorithms.actor_critic import ActorCriticAlgorithm
from oarlock.algorithms.batch import Batch, Metrics
from oarlock.backend import device
from oarlock.compiler import compile
from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.models import ActorCritic, adapted
from oarlock.models.distributions import Distribution
from oarlock.models.fit import check_actor_critic
from oarlock.optim import Adam, frozen
from oarlock.state import Names


class SAC(ActorCriticAlgorithm):
    """A stochastic actor and twin critics; for several agents, each learns alone.

    The model is a ``SACModel``, or one written for PARL's SAC: ``policy(obs)`` gives means and log
    standard deviations, and ``value(obs, action)`` a pair of Q. With ``target_entropy``, one number
    or one for each agent, the temperature starts at ``alpha`` and is tuned at ``alpha_lr``. Else it
    is fixed, as in PARL. Other options are DDPG's, except ``logit_penalty``.
    """

    gives_logits = True
    saved_fields: Names = ("log_alpha", "alpha_optimizer")
    setting_fields: Names = ("target_entropy",)
    twin_critics = True

    def __init__(
        self,
        model: paddle.nn.Layer,
        gamma: float = 0.99,
        tau: float = 0.005,
        alpha: float = 0.2,
        actor_lr: float = 3e-4,
        critic_lr: float = 3e-4,
        *,
        target_entropy: float | Sequence[float] | None = None,
        alpha_lr: float = 3e-4,
        **options: Any,
    ) -> None:
        if not alpha > 0:
            raise InputError(f"alpha must be above 0, not {alpha}.")
        super().__init__(model, gamma, tau, actor_lr, critic_lr, **options)
        head = adapted(model).action_head
        agents = 1 if head is None else len(head.sizes)
        self.log_alpha = paddle.full([agents], math.log(alpha), "float32")
        self.target_entropy, self.alpha_optimizer = None, None
        if target_entropy is not None:
            self.target_entropy = device.tensor(np.broadcast_to(target_entropy, agents))
            self.log_alpha.stop_gradient = False
            self.alpha_optimizer = Adam([self.log_alpha], alpha_lr, stacked=True)

    @compile(any_model=False)
    def predict(self, obs: Tensor) -> Tensor:
        """Continuous actions at their mode, and logits for discrete ones."""
        policy = self.distribution(obs)
        return policy.head.squash(policy.output)

    @compile(any_model=False)
    def sample(self, obs: Tensor, mask: Tensor | None = None) -> Tensor:
        policy = self.distribution(obs, mask)
        return policy.rows(policy.sample(self.rng))

    def distribution(self, obs: Tensor, mask: Tensor | None = None) -> Distribution:
        output, log_std = self.model.policy(obs)
        return Distribution(self.head_for(output), output, log_std, mask, squashed=True)

    @compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        """One update of critics, actors, temperatures and targets."""
        obs, next_obs, alpha = batch.obs, batch.next_obs, self.log_alpha.detach().exp()
        with paddle.no_grad():
            next_action, log_pi = self.distribution(next_obs, batch.next_mask).soft_sample(self.rng)
            next_q = self._least_value(self.target_model, batch, next_obs, next_action)
            soft_value = next_q - alpha * log_pi  # equation 3
            target = batch.td_target(soft_value, self.gamma, self.reward_scale)

        error1, error2 = (
            self._value(batch, q, batch.action) - target
            for q in self.model.value(obs, batch.action)
        )
        critic_loss = batch.td_loss(error1, self.huber) + batch.td_loss(error2, self.huber)
        self.critic_optimizer.minimise(critic_loss)  # equation 5

        with frozen(self.critic_parameters):
            new_action, log_pi = self.distribution(obs, batch.mask).soft_sample(self.rng)
            q = self._least_value(self.model, batch, obs, new_action)
            actor_loss = batch.average(alpha * log_pi - q)  # equation 9
            self.actor_optimizer.minimise(actor_loss)
        if self.alpha_optimizer is not None:  # equation 18, on the logarithm
            excess = -log_pi.detach() - self._wanted_entropy(batch)
            self.alpha_optimizer.minimise(batch.average(self.log_alpha * excess))
        self.sync_target()
        losses = {"critic_loss": critic_loss, "actor_loss": actor_loss, "td_error": error1}
        return losses | {"alpha": alpha.mean(), "entropy": -log_pi.mean()}

    def check_fit(self, team: Team, name: str) -> None:
        check_actor_critic(name, self.model, team, twin=True, stochastic=True)

    def _wanted_entropy(self, batch: Batch) -> Tensor:
        """A mask lowers the target as it lowers the most entropy that there can be."""
        head = self.head_for(batch.action)
        if batch.mask is None or not head.any_discrete:
            return self.target_entropy

        def most(mask: Tensor) -> Tensor:
            logs = head.by_span(
                mask,
                lambda x: x * (n := x.sum(2, keepdim=True).clip(min=1)).log() / n,
                lambda x: 0 * x,
            )
            return head.by_agent(logs)

        share = (most(batch.mask) + 1e-6) / (most(paddle.ones_like(batch.mask)) + 1e-6)
        return paddle.minimum(self.target_entropy, self.target_entropy * share)

    def _least_value(self, model: ActorCritic, batch: Batch, obs: Tensor, action: Tensor) -> Tensor:
        return self._value(batch, paddle.minimum(*model.value(obs, action)), action)

    def _value(self, batch: Batch, q: Tensor, action: Tensor) -> Tensor:
        """[B, N]. With discrete actions the action weighs a critic's value of each choice."""
        head = self.head_for(action)
        if not head.any_discrete:
            return batch.by_agent(q, "value()")
        return head.by_agent(q * head.by_span(action, continuous=paddle.ones_like))
