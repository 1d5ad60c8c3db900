"""DDPG: Lillicrap et al. 2016, "Continuous control with deep reinforcement learning"."""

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
from oarlock.models.fit import check_actor_critic
from oarlock.models.protocols import require_methods
from oarlock.optim import frozen
from oarlock.state import Names


class DDPG(ActorCriticAlgorithm):
    """DDPG for one agent; for several, each with a critic of its own, independent DDPG.

    The model is ours, or one written for PARL's DDPG: ``policy(obs)`` gives actions in [-1, 1],
    and ``value(obs, action)`` gives Q. ``logit_penalty`` weighs the mean square of each actor's
    outputs before tanh or softmax, which keeps them from saturating. The other options are
    ``huber``, ``reward_scale``, ``max_grad_norm`` and ``seed``.
    """

    setting_fields: Names = ("logit_penalty",)

    def __init__(
        self,
        model: paddle.nn.Layer,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: float = 1e-3,
        critic_lr: float = 1e-3,
        *,
        logit_penalty: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(model, gamma, tau, actor_lr, critic_lr, **options)
        if logit_penalty:
            if adapted(model).action_head is None:
                raise InputError(f"{type(model).__name__} gives no logits: set logit_penalty to 0.")
            require_methods(model, ["logits"], "logit_penalty")
        self.logit_penalty = logit_penalty

    @compile(any_model=False)
    def predict(self, obs: Tensor) -> Tensor:
        return self.model.policy(obs)

    @compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        """One update of critics, actors and targets."""
        model: ActorCritic = adapted(self.model)
        head = self.head_for(batch.action)
        with paddle.no_grad():
            next_output = self.target_model.policy(batch.next_obs)
            next_q = self.next_value(batch, head.sample(next_output, batch.next_mask, self.rng))
            target = batch.td_target(next_q, self.gamma, self.reward_scale)

        td_error = batch.by_agent(model.value(batch.obs, batch.action), "value()") - target
        critic_loss = batch.td_loss(td_error, self.huber)
        self.critic_optimizer.minimise(critic_loss)
        actor_loss = self.update_actor(batch)
        self.sync_target()
        return {"critic_loss": critic_loss, "actor_loss": actor_loss, "td_error": td_error}

    def update_actor(self, batch: Batch) -> Tensor:
        """Ascends Q(s, mu(s)), and gives the loss."""
        model: ActorCritic = adapted(self.model)
        head = self.head_for(batch.action)
        with frozen(self.critic_parameters):
            if self.logit_penalty:
                logits = model.logits(batch.obs)
                output = head.squash(logits)
            else:
                output = model.policy(batch.obs)
            q = self.policy_value(batch, head.relax(output, batch.mask, self.rng))
            loss = -batch.average(batch.by_agent(q, "value()"))
            if self.logit_penalty:
                squares = logits * (logits if batch.mask is None else logits * batch.mask)
                column_share = device.tensor(1 / np.bincount(head.owner)[head.owner])
                mean_squares = (squares.sum(axis=0) * column_share).sum()
                loss = loss + mean_squares * (self.logit_penalty / batch.rows)
            self.actor_optimizer.minimise(loss)
        return loss

    def next_value(self, batch: Batch, next_action: Tensor) -> Tensor:
        """Q'(s', a') of the target critics."""
        return self.target_model.value(batch.next_obs, next_action)

    def policy_value(self, batch: Batch, action: Tensor) -> Tensor:
        """The Q that the actors ascend, at their own ``action``."""
        return self.model.value(batch.obs, action)

    def check_fit(self, team: Team, name: str) -> None:
        check_actor_critic(name, self.model, team, twin=self.twin_critics, stochastic=False)
