"""DDPG: Lillicrap et al. 2016, "Continuous control with deep reinforcement learning"."""

import copy
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import Batch, Losses
from oarlock.backend import device
from oarlock.errors import InputError
from oarlock.optim import Adam, TargetUpdate, frozen


class DDPG(Algorithm):
    """DDPG for one agent; for several, each with a critic of its own, independent DDPG.

    The model is ours, or one written for PARL's DDPG: ``policy(obs)`` gives actions in [-1, 1],
    ``value(obs, action)`` gives Q. ``logit_penalty`` weighs the mean square of each actor's outputs
    before tanh or softmax, which keeps them from saturating.
    """

    _declared_state = "target_model actor_optimizer critic_optimizer rng"
    model_methods: tuple[str, ...] = ("policy", "value", "get_actor_params", "get_critic_params")
    central_critics = False
    twin_critics = False

    def __init__(
        self,
        model: paddle.nn.Layer,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: float = 1e-3,
        critic_lr: float = 1e-3,
        *,
        huber: bool = False,
        reward_scale: float = 1.0,
        max_grad_norm: float | None = None,
        logit_penalty: float = 0.0,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        self.check_model(model)
        if logit_penalty and not (hasattr(model, "logits") and hasattr(model, "action_head")):
            raise InputError(f"{type(model).__name__} gives no logits: set logit_penalty to 0.")
        if not (0 <= gamma <= 1 and 0 < tau <= 1):
            raise InputError(f"gamma must lie in [0, 1] and tau in (0, 1], not {gamma} and {tau}.")
        super().__init__(model)
        self.gamma, self.tau = gamma, tau
        self.huber, self.reward_scale, self.logit_penalty = huber, reward_scale, logit_penalty
        self.rng = np.random.default_rng(seed)
        self.head: Any = getattr(model, "action_head", None)

        self.target_model = copy.deepcopy(model)
        self.target_model.eval()
        self._update_target = TargetUpdate(model, self.target_model)
        stacked = getattr(model, "stacked", False)
        self.actor_optimizer, self.critic_optimizer = (
            Adam(parameters, rate, max_grad_norm=max_grad_norm, stacked=stacked)
            for parameters, rate in (
                (model.get_actor_params(), actor_lr),
                (model.get_critic_params(), critic_lr),
            )
        )
        in_actor = {id(parameter) for parameter in self.actor_optimizer.parameters}
        self._critic_only = [p for p in self.critic_optimizer.parameters if id(p) not in in_actor]
        if logit_penalty:
            owner = model.action_head.owner
            self._column_share = device.tensor(1 / np.bincount(owner)[owner])

    def predict(self, obs: Tensor) -> Tensor:
        return self.model.policy(obs)

    def learn(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        next_obs: Tensor,
        terminal: Tensor,
        **optional: Tensor | None,
    ) -> Losses:
        """One update of critics, actors and targets. ``Batch`` lists the shapes and options."""
        batch = Batch(obs, action, reward, next_obs, terminal, **optional)
        with paddle.no_grad():
            next_action = self._action(self.target_model.policy(next_obs), batch.next_mask)
            target = self._td_target(batch, self._next_value(batch, next_action))

        td_error = batch.by_agent(self.model.value(obs, action), "value()") - target
        critic_loss = self._critic_loss(batch, td_error)
        self.critic_optimizer.minimise(critic_loss)
        actor_loss = self._learn_actor(batch)
        self.sync_target()
        return Losses(critic_loss, actor_loss, td_error)

    def sync_target(self, decay: float | None = None) -> None:
        """``target = decay * target + (1 - decay) * model``; by default ``decay = 1 - tau``."""
        self._update_target(self.tau if decay is None else 1 - decay)

    def _action(self, output: Tensor, mask: Tensor | None, relaxed: bool = False) -> Tensor:
        """What a critic takes for a policy's output: discrete choices are sampled, or relaxed."""
        if self.head is not None:
            return (self.head.relax if relaxed else self.head.sample)(output, mask, self.rng)
        return output if mask is None else output * mask

    def _next_value(self, batch: Batch, next_action: Tensor) -> Any:
        return self.target_model.value(batch.next_obs, next_action)

    def _td_target(self, batch: Batch, next_q: Tensor) -> Tensor:
        """y = r + gamma^n (1 - terminal) Q'(s', mu'(s'))"""
        discount = self.gamma if batch.horizon is None else self.gamma**batch.horizon
        reward = batch.reward if self.reward_scale == 1 else self.reward_scale * batch.reward
        return reward + (1 - batch.terminal) * discount * batch.by_agent(next_q, "value()")

    def _critic_loss(self, batch: Batch, td_error: Tensor) -> Tensor:
        return batch.td_loss(td_error, self.huber)

    def _learn_actor(self, batch: Batch) -> Tensor:
        """Ascends Q(s, mu(s))."""
        with frozen(self._critic_only):
            if self.logit_penalty:
                logits = self.model.logits(batch.obs)
                output = self.model.action_head.squash(logits)
            else:
                output = self.model.policy(batch.obs)
            q = self._policy_value(batch, self._action(output, batch.mask, relaxed=True))
            loss = -batch.average(batch.by_agent(q, "value()"))
            if self.logit_penalty:
                squares = logits * (logits if batch.mask is None else logits * batch.mask)
                mean_squares = (squares.sum(axis=0) * self._column_share).sum()
                loss = loss + mean_squares * (self.logit_penalty / batch.rows)
            self.actor_optimizer.minimise(loss)
        return loss

    def _policy_value(self, batch: Batch, action: Tensor) -> Tensor:
        return self.model.value(batch.obs, action)

    @classmethod
    def check_model(cls, model: paddle.nn.Layer) -> None:
        """Raises InputError unless this algorithm can train ``model``."""
        name, model_name = cls.__name__, type(model).__name__
        for method in cls.model_methods:
            if not callable(getattr(model, method, None)):
                raise InputError(f"{name} needs a model with {method}(), which {model_name} lacks.")
        if getattr(model, "has_central_critics", False) and not cls.central_critics:
            raise InputError(f"{model_name} has central critics: use MA{name}, or a DDPGModel.")
        if hasattr(model, "twin_critic") and (model.twin_critic is not None) != cls.twin_critics:
            raise InputError(f"{name} needs a {model_name} built with twin={cls.twin_critics}.")
