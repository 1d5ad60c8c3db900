"""What A2C, PPO and their relatives hold: a policy, a state value, and their optimisers."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import paddle
from paddle import Tensor

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import Batch, Losses, by_agent
from oarlock.compiler import compile
from oarlock.compiler.marks import compiled_like_update
from oarlock.envs import ActionShape, Team
from oarlock.errors import InputError
from oarlock.models import Distribution, PolicyValue, adapted
from oarlock.models.fit import check_policy_value
from oarlock.models.protocols import require_methods
from oarlock.optim import Adam, Muon, RMSProp
from oarlock.state import Names

OPTIMIZERS: dict[str, type[Adam]] = {"adam": Adam, "rmsprop": RMSProp, "muon": Muon}


class OnPolicyAlgorithm(Algorithm):
    """It has no loss of its own: a subclass gives ``update``. Its defaults are PARL's A2C's.

    The model has ``policy`` (logits), ``value`` ([B]) and ``policy_and_value``. One with an
    ``action_shape`` may also have several groups of choices, or continuous actions. In a team's
    model, such as ``MAPPOModel``, each agent has its own loss and its own clipping.
    """

    gives_logits = True
    saved_fields: Names = ("optimizer", "critic_optimizer")
    setting_fields: Names = ("vf_loss_coeff", "mean_losses", "bounds_weight")
    not_saved: Names = ("new_optimizer",)

    #: Whether its updates read ``batch.log_probs``.
    needs_log_probs: ClassVar[bool] = False
    #: The metrics that ``learn`` unpacks as.
    loss_names: ClassVar[tuple[str, ...]] = ("total_loss", "policy_loss", "value_loss", "entropy")

    def __init__(
        self,
        model: paddle.nn.Layer,
        vf_loss_coeff: float = 0.5,
        *,
        mean_losses: bool = False,
        optimizer: str = "adam",
        epsilon: float | None = None,
        max_grad_norm: float | None = 40.0,
        bounds_weight: float = 0.0,
    ) -> None:
        require_methods(model, ("policy", "value", "policy_and_value"), type(self).__name__)
        if optimizer not in OPTIMIZERS:
            raise InputError(f"optimizer must be adam, rmsprop or muon, not {optimizer!r}.")
        super().__init__(model)
        self.vf_loss_coeff, self.mean_losses = vf_loss_coeff, mean_losses
        self.bounds_weight = bounds_weight
        options: dict[str, Any] = {} if epsilon is None else {"epsilon": epsilon}
        #: Takes parameters, and makes an optimiser with this algorithm's options.
        self.new_optimizer: Callable[..., Adam] = partial(
            OPTIMIZERS[optimizer], learning_rate=1e-3, max_grad_norm=max_grad_norm, **options
        )
        self.optimizer, self.critic_optimizer = self.build_optimizers()

    def build_optimizers(self) -> tuple[Adam | None, Adam | None]:
        """Those of the actors and of the critics. If the second is None, the first is for both."""
        model: PolicyValue = adapted(self.model)
        if model.action_head is None or not model.stacked:
            return self.new_optimizer(self.model.parameters()), None
        return (
            self.new_optimizer(model.get_actor_params(), stacked=True),
            self.new_optimizer(model.get_critic_params(), stacked=True),
        )

    def policy_and_values(
        self,
        obs: Tensor,
        mask: Tensor | None = None,
        memory: Tensor | None = None,
        keep: Tensor | None = None,
    ) -> tuple[Distribution, Tensor, Tensor | None]:
        """The policy, the values [B, N], and with memory, the hidden state after these steps."""
        model: PolicyValue = adapted(self.model)
        if memory is None:
            output, values = model.policy_and_value(obs)
        else:
            output, values, memory = model.unroll(obs, memory, keep)
        policy = self._distribution(output, mask)
        return policy, by_agent(values, obs.shape[0], len(policy.head.sizes), "value()"), memory

    def reduce(self, batch: Batch, losses: Tensor) -> Tensor:
        """[B, N] to a scalar: the batch's ``mean`` with ``mean_losses``, or else its ``sum``."""
        return batch.mean(losses) if self.mean_losses else batch.sum(losses)

    def bounds_loss(self, batch: Batch, policy: Distribution) -> Tensor | float:
        """Pulls back a mean that has left [-1, 1], where clipping makes all actions alike."""
        if not self.bounds_weight or policy.head.all_discrete:
            return 0.0
        return self.bounds_weight * self.reduce(batch, policy.overshoot())

    def value_loss(self, values: Tensor, targets: Tensor, old_values: Tensor | None) -> Tensor:
        """For each row and agent."""
        return 0.5 * (values - targets).square()

    def minimise(self, actor_loss: Tensor, critic_loss: Tensor, learning_rate: float) -> Tensor:
        """Takes a step on both losses, and gives their sum."""
        assert self.optimizer is not None
        total = actor_loss + critic_loss
        self.optimizer.learning_rate = learning_rate
        if self.critic_optimizer is None:
            self.optimizer.minimise(total)
        else:
            self.critic_optimizer.learning_rate = learning_rate
            self.optimizer.minimise(actor_loss)
            self.critic_optimizer.minimise(critic_loss)
        return total

    def scores(self, obs: Tensor) -> Tensor:
        """The policy's logits and means."""
        return self._distribution(self.model.policy(obs), None).output

    @compile(any_model=False)
    def predict_step(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        policy, _, memory = self.policy_and_values(obs, None, memory)
        return policy.output, memory

    @compile(any_model=False)
    def state_values(self, obs: Tensor, mask: Tensor | None, memory: Tensor | None) -> Tensor:
        return self.policy_and_values(obs, None, memory)[1]

    def check_fit(self, team: Team, name: str) -> None:
        check_policy_value(name, self.model, team)

    # The rest is what PARL's A2C has, in its shapes.

    @compiled_like_update
    def learn(
        self,
        obs: Tensor,
        actions: Tensor,
        advantages: Tensor,
        target_values: Tensor,
        learning_rate: float,
        entropy_coeff: float,
        mask: Tensor | None = None,
        **optional: Tensor,
    ) -> Losses:
        """``update``, as PARL calls it: ``entropy_coeff`` is negative for a bonus."""
        optional |= {"advantages": advantages, "target_values": target_values, "mask": mask}
        batch = Batch.of(obs, actions, **schedules(learning_rate, entropy_coeff), **optional)
        return Losses(self.update(batch), self.loss_names)

    @compile(any_model=False)
    def predict(self, obs: Tensor, mask: Tensor | None = None) -> Tensor:
        """The most likely action."""
        policy = self._distribution(self.model.policy(obs), mask)
        return self.in_parl_form(policy, policy.mode())

    def value(self, obs: Tensor) -> Tensor:
        values, head = self.model.value(obs), adapted(self.model).action_head
        return by_agent(values, obs.shape[0], 1, "value()").flatten() if head is None else values

    def prob_and_value(self, obs: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The probability of each choice [B, choices], and the value [B]."""
        policy, values, _ = self.policy_and_values(obs, mask)
        if not policy.head.all_discrete:
            raise ValueError("Continuous actions have no table of probabilities.")
        is_team = adapted(self.model).action_head is not None
        return policy.log_probs.exp(), values if is_team else values.flatten()

    def in_parl_form(self, policy: Distribution, actions: Tensor) -> Tensor:
        """A lone agent's model has whole numbers for its choices: [B], or else [B, groups]."""
        if adapted(self.model).action_head is not None or not policy.head.all_discrete:
            return actions
        return (actions.flatten() if actions.shape[1] == 1 else actions).astype("int64")

    def _distribution(self, output: Tensor, mask: Tensor | None) -> Distribution:
        head = adapted(self.model).head_for(ActionShape.discrete(output.shape[1]))
        return Distribution.of_policy(head, output, mask)


def schedules(learning_rate: float, entropy_coeff: float) -> dict[str, float]:
    """As a ``Batch`` names them. ``float()`` of a traced float would freeze its value."""
    rate, coeff = (x if isinstance(x, float) else float(x) for x in (learning_rate, entropy_coeff))
    return {"learning_rate": rate, "entropy_bonus": -coeff}
