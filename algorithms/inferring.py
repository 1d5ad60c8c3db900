"""MADDPG with inferred policies of the other agents: section 4.2 of Lowe et al. 2017."""

import copy
from typing import Any

import paddle
from paddle import Tensor

from oarlock.algorithms.batch import Batch
from oarlock.algorithms.maddpg import MADDPG
from oarlock.algorithms.td3 import TD3
from oarlock.compiler import compile
from oarlock.models.inferred import InferredPolicies
from oarlock.optim import Adam, TargetUpdate
from oarlock.state import Names

ENTROPY_BONUS = 0.001


class InferringMADDPG(MADDPG):
    """An agent's target takes the others' next actions from approximations of their policies.

    Every observer would fit the same rows by the same loss, so they share one approximation of
    each agent. It learns at the critics' rate.
    """

    saved_fields: Names = ("inferred", "target_inferred", "inferred_optimizer")
    not_saved: Names = ("_follow_inferred",)

    def __init__(
        self, model: paddle.nn.Layer, *given: Any, inferred: InferredPolicies, **options: Any
    ) -> None:
        super().__init__(model, *given, **options)
        self.inferred, self.target_inferred = inferred, copy.deepcopy(inferred)
        self._follow_inferred = TargetUpdate(inferred, self.target_inferred)
        limit = self.critic_optimizer.max_grad_norm
        self.inferred_optimizer = Adam(
            inferred.parameters(),
            self.critic_optimizer.learning_rate,
            max_grad_norm=limit,
            stacked=True,
        )

    @compile(any_model=False)
    def infer(self, obs: Tensor, action: Tensor, mask: Tensor | None = None) -> Tensor:
        """One step down equation 7: -E[log mu^(a | o) + 0.001 H(mu^)], summed over agents."""
        policy = self.inferred(obs, mask)
        taken = self.head_for(action).by_span(action, lambda x: x.argmax(2).astype("float32"))
        loss = -(policy.log_prob(taken) + ENTROPY_BONUS * policy.entropy()).sum() / obs.shape[0]
        self.inferred_optimizer.learning_rate = self.critic_optimizer.learning_rate
        self.inferred_optimizer.minimise(loss)
        self._follow_inferred(self.tau)
        return loss

    def next_value(self, batch: Batch, next_action: Tensor) -> Tensor:
        """Equation 8: Q'_i(x', mu^'_1(o_1), ..., mu'_i(o_i), ..., mu^'_N(o_N))."""
        output = self.target_inferred(batch.next_obs).output
        guessed = self.head_for(output).sample(output, batch.next_mask, self.rng)
        return self.target_model.value_of_own_action(batch.next_obs, guessed, next_action)


class InferringMATD3(InferringMADDPG, TD3):
    """The same, with twin critics and a smoothed target."""

    def next_value(self, batch: Batch, next_action: Tensor) -> Tensor:
        output, target = self.target_inferred(batch.next_obs).output, self.target_model
        given = batch.next_obs, self.smoothed(output, batch.next_mask), next_action
        return [target.own_value(each, *given) for each in (target.critic, target.twin_critic)]
