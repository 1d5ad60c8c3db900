"""A2C: the synchronous form of Mnih et al. 2016, "Asynchronous methods for deep reinforcement
learning"."""

from functools import cache

import paddle
from paddle import Tensor

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import by_agent
from oarlock.algorithms.distributions import SingleAgent
from oarlock.envs import ActionShape
from oarlock.errors import InputError
from oarlock.models.actions import ActionHead
from oarlock.optim import Adam, Muon, RMSProp

OPTIMIZERS = {"adam": Adam, "rmsprop": RMSProp, "muon": Muon}


class A2C(Algorithm):
    """With its defaults, PARL's A2C: summed losses, Adam, and gradients clipped at 40.

    The model has ``policy`` (logits), ``value`` ([B]) and ``policy_and_value``. One with an
    ``action_shape`` may also have several groups of choices, or continuous actions.
    """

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
        self.optimizer = OPTIMIZERS[optimizer](
            model.parameters(), 1e-3, max_grad_norm=max_grad_norm, **options
        )

    def learn(
        self,
        obs: Tensor,
        actions: Tensor,
        advantages: Tensor,
        target_values: Tensor,
        learning_rate: float,
        entropy_coeff: float,
        mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One update. Gives the total, policy and value losses, and the entropy.

        As in PARL, ``entropy_coeff`` multiplies the entropy in the loss, so a bonus is negative.
        """
        policy, values = self.distribution_and_value(obs, mask)
        gain = policy.log_prob(actions) * flat(advantages, obs, "advantages")
        return self._descend(gain, policy, values, target_values, learning_rate, entropy_coeff)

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
        return flat(self.model.value(obs), obs, "value()")

    def distribution_and_value(
        self, obs: Tensor, mask: Tensor | None = None
    ) -> tuple[SingleAgent, Tensor]:
        """Both from one pass through the model."""
        output, values = self.model.policy_and_value(obs)
        return self._distribution(output, mask), flat(
            values, obs, "the value of policy_and_value()"
        )

    def _distribution(self, output: Tensor, mask: Tensor | None) -> SingleAgent:
        shape = getattr(self.model, "action_shape", None) or ActionShape.discrete(output.shape[1])
        output, log_std = output.split(2, axis=1) if shape.continuous else (output, None)
        return SingleAgent(_head(shape), output, log_std, mask)

    def _descend(
        self,
        gain: Tensor,
        policy: SingleAgent,
        values: Tensor,
        target_values: Tensor,
        learning_rate: float,
        entropy_coeff: float,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """loss = -gain + vf_loss_coeff * (V - target)^2 / 2 + entropy_coeff * entropy"""
        reduce = paddle.mean if self.mean_losses else paddle.sum
        error = values - flat(target_values, values, "target_values")
        policy_loss, value_loss = -reduce(gain), 0.5 * reduce(error * error)
        entropy = reduce(policy.entropy())
        total = policy_loss + self.vf_loss_coeff * value_loss + entropy * _number(entropy_coeff)
        self.optimizer.learning_rate = _number(learning_rate)
        self.optimizer.minimise(total)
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


def flat(values: Tensor, like: Tensor, name: str) -> Tensor:
    """[B], from [B] or [B, 1], where B is the length of ``like``."""
    rows = like.shape[0]
    return (
        values if list(values.shape) == [rows] else by_agent(values, rows, 1, name).reshape([rows])
    )
