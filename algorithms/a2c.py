"""A2C: the synchronous form of Mnih et al. 2016, "Asynchronous methods for deep reinforcement
learning"."""

from functools import cache, partial
from typing import Any

import paddle
from paddle import Tensor

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import by_agent
from oarlock.algorithms.distributions import SingleAgent
from oarlock.envs import ActionShape
from oarlock.errors import InputError
from oarlock.models.actions import ActionHead
from oarlock.models.distributions import Distribution
from oarlock.optim import Adam, Muon, RMSProp

OPTIMIZERS = {"adam": Adam, "rmsprop": RMSProp, "muon": Muon}


class A2C(Algorithm):
    """With its defaults, PARL's A2C: summed losses, Adam, and gradients clipped at 40.

    The model has ``policy`` (logits), ``value`` ([B]) and ``policy_and_value``. One with an
    ``action_shape`` may also have several groups of choices, or continuous actions. A team's model,
    such as ``MAPPOModel``, has an ``action_head``; its values and advantages are [B, agents],
    and each agent has its own loss and its own clipping.
    """

    _declared_state = "optimizer critic_optimizer"
    critic_optimizer: Adam | None = None  # where the critics are networks of their own

    def __init__(
        self,
        model: paddle.nn.Layer,
        vf_loss_coeff: float = 0.5,
        *,
        mean_losses: bool = False,
        optimizer: str = "adam",
        epsilon: float | None = None,
        max_grad_norm: float | None = 40.0,
    ) -> None:
        self.check_model(model)
        if optimizer not in OPTIMIZERS:
            raise InputError(f"optimizer must be adam, rmsprop or muon, not {optimizer!r}.")
        super().__init__(model)
        self.vf_loss_coeff, self.mean_losses = vf_loss_coeff, mean_losses
        options = {} if epsilon is None else {"epsilon": epsilon}
        kind: Any = partial(OPTIMIZERS[optimizer], learning_rate=1e-3, max_grad_norm=max_grad_norm)
        if hasattr(model, "action_head") and getattr(model, "stacked", False):
            self.optimizer = kind(model.get_actor_params(), stacked=True, **options)
            self.critic_optimizer = kind(model.get_critic_params(), stacked=True, **options)
        else:
            self.optimizer = kind(model.parameters(), **options)

    def learn(
        self,
        obs: Tensor,
        actions: Tensor,
        advantages: Tensor,
        target_values: Tensor,
        learning_rate: float,
        entropy_coeff: float,
        mask: Tensor | None = None,
        **team: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One update. Gives the total, policy and value losses, and the entropy.

        As in PARL, ``entropy_coeff`` multiplies the entropy in the loss, so a bonus is negative.
        For a team's model there may also be ``alive`` and the ``values`` noted when acting, both
        [B, agents], and for one with memory, ``memory`` and ``keep``.
        """
        policy, values, _ = self.unroll(obs, mask, team.get("memory"), team.get("keep"))
        gain = policy.log_prob(actions) * like(advantages, values, "advantages")
        rates = (learning_rate, entropy_coeff)
        return self._descend(gain, policy, values, target_values, *rates, **team)

    def value_loss(self, values: Tensor, targets: Tensor, old_values: Tensor | None) -> Tensor:
        """For each row and agent."""
        return 0.5 * (values - targets).square()

    def prob_and_value(self, obs: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The probability of each choice [B, choices], and the value [B]."""
        policy, values = self.distribution_and_value(obs, mask)
        if not policy.head.all_discrete:
            raise ValueError("Continuous actions have no table of probabilities.")
        return policy.log_probs.exp(), values

    def predict(self, obs: Tensor, mask: Tensor | None = None) -> Tensor:
        """The most likely action."""
        return paddle.to_tensor(self._distribution(self.model.policy(obs), mask).mode())

    def value(self, obs: Tensor) -> Tensor:
        return self._values(self.model.value(obs), obs, "value()")

    def distribution_and_value(
        self, obs: Tensor, mask: Tensor | None = None
    ) -> tuple[Distribution, Tensor]:
        """Both from one pass through the model."""
        output, values = self.model.policy_and_value(obs)
        values = self._values(values, obs, "the value of policy_and_value()")
        return self._distribution(output, mask), values

    def unroll(
        self, obs: Tensor, mask: Tensor | None, memory: Tensor | None, keep: Tensor | None
    ) -> tuple[Distribution, Tensor, Tensor | None]:
        """``distribution_and_value``, and for a model with memory, the memory after these steps."""
        if memory is None:
            return *self.distribution_and_value(obs, mask), None
        output, values, memory = self.model.unroll(obs, memory, keep)
        return self._distribution(output, mask), values, memory

    def _values(self, values: Tensor, obs: Tensor, name: str) -> Tensor:
        if head := getattr(self.model, "action_head", None):
            return by_agent(values, obs.shape[0], len(head.sizes), name)
        return by_agent(values, obs.shape[0], 1, name).reshape([-1])

    def _distribution(self, output: Tensor, mask: Tensor | None) -> Distribution:
        kind, head = Distribution, getattr(self.model, "action_head", None)
        if head is None:
            shape = getattr(self.model, "action_shape", None) or ActionShape.discrete(
                output.shape[1]
            )
            kind, head = SingleAgent, _head(shape)
        output, log_std = (output, None) if head.all_discrete else output.split(2, axis=1)
        return kind(head, output, log_std, mask)

    def _descend(
        self,
        gain: Tensor,
        policy: Distribution,
        values: Tensor,
        target_values: Tensor,
        learning_rate: float,
        entropy_coeff: float,
        /,
        **team: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """loss = -gain + vf_loss_coeff * value_loss + entropy_coeff * entropy"""
        share = 1 / values.shape[0] if self.mean_losses else 1.0
        if (alive := team.get("alive")) is not None:  # each agent's mean is over its own steps
            share = alive / alive.sum(axis=0).clip(min=1) if self.mean_losses else alive
        errors = self.value_loss(
            values, like(target_values, values, "target_values"), team.get("values")
        )
        policy_loss, value_loss, entropy = (
            (x * share).sum() for x in (-gain, errors, policy.entropy())
        )
        actor_loss = policy_loss + entropy * _number(entropy_coeff)
        critic_loss = self.vf_loss_coeff * value_loss
        total = actor_loss + critic_loss
        self.optimizer.learning_rate = _number(learning_rate)
        if self.critic_optimizer is None:
            self.optimizer.minimise(total)
        else:
            self.critic_optimizer.learning_rate = self.optimizer.learning_rate
            self.optimizer.minimise(actor_loss)
            self.critic_optimizer.minimise(critic_loss)
        return total, policy_loss, value_loss, entropy

    @classmethod
    def check_model(cls, model: paddle.nn.Layer) -> None:
        """Raises InputError unless this algorithm can train ``model``."""
        for method in ("policy", "value", "policy_and_value"):
            if not callable(getattr(model, method, None)):
                name = type(model).__name__
                raise InputError(f"{cls.__name__} needs a model with {method}(); {name} has none.")


@cache
def _head(shape: ActionShape) -> ActionHead:
    return ActionHead([shape])


def _number(x: float) -> float:
    """``float(x)`` would make a compiled method take a schedule's value as fixed."""
    return x if isinstance(x, float) else float(x)


def like(x: Tensor, values: Tensor, name: str) -> Tensor:
    """``x`` shaped as the values are: [B, agents], or [B], for which [B, 1] will also do."""
    return by_agent(x, values.shape[0], [*values.shape, 1][1], name).reshape(values.shape)
