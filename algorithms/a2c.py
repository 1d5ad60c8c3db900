"""A2C: the synchronous form of Mnih et al. 2016, "Asynchronous methods for deep reinforcement
learning"."""

import paddle
from paddle import Tensor

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import by_agent
from oarlock.algorithms.distributions import Categorical, Gaussian
from oarlock.errors import InputError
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
        if not isinstance(policy, Categorical):
            raise ValueError("Continuous actions have no table of probabilities.")
        return policy.log_probs.exp(), values

    def predict(self, obs: Tensor, mask: Tensor | None = None) -> Tensor:
        """The most likely action."""
        return paddle.to_tensor(self._distribution(self.model.policy(obs), mask).mode())

    def value(self, obs: Tensor) -> Tensor:
        return flat(self.model.value(obs), obs, "value()")

    def distribution_and_value(
        self, obs: Tensor, mask: Tensor | None = None
    ) -> tuple[Categorical | Gaussian, Tensor]:
        """Both from one pass through the model."""
        output, values = self.model.policy_and_value(obs)
        return self._distribution(output, mask), flat(
            values, obs, "the value of policy_and_value()"
        )

    def _distribution(self, output: Tensor, mask: Tensor | None) -> Categorical | Gaussian:
        shape = getattr(self.model, "action_shape", None)
        choices = getattr(shape, "choices", [output.shape[1]])
        return Categorical(output, choices, mask) if choices else Gaussian(output)

    def _descend(
        self,
        gain: Tensor,
        policy: Categorical | Gaussian,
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
        total = policy_loss + self.vf_loss_coeff * value_loss + float(entropy_coeff) * entropy
        self.optimizer.learning_rate = float(learning_rate)
        self.optimizer.minimise(total)
        return total, policy_loss, value_loss, entropy

    @classmethod
    def check_model(cls, model: paddle.nn.Layer) -> None:
        """Raises InputError unless this algorithm can train ``model``."""
        for method in ("policy", "value", "policy_and_value"):
            if not callable(getattr(model, method, None)):
                name = type(model).__name__
                raise InputError(f"{cls.__name__} needs a model with {method}(); {name} has none.")


def flat(values: Tensor, like: Tensor, name: str) -> Tensor:
    """[B], from [B] or [B, 1], where B is the length of ``like``."""
    rows = like.shape[0]
    return (
        values if list(values.shape) == [rows] else by_agent(values, rows, 1, name).reshape([rows])
    )
