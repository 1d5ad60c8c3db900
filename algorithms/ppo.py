"""PPO: Schulman et al. 2017, "Proximal policy optimization algorithms"."""

import copy
from typing import Any

import paddle

from oarlock.algorithms.batch import Batch, Metrics
from oarlock.algorithms.on_policy import OnPolicyAlgorithm
from oarlock.compiler import compile
from oarlock.models import Distribution, PolicyValue, adapted
from oarlock.optim import TargetUpdate
from oarlock.state import Names


class PPO(OnPolicyAlgorithm):
    """The clipped objective, which makes several updates on one rollout safe.

    Losses are means, and gradients are clipped at 0.5, unless the options say otherwise.

    ``magnet`` weighs the KL divergence from a copy of the policy that follows it by ``magnet_tau``
    at each update. That is magnetic mirror descent (Sokota et al. 2023), under which self-play
    settles at an equilibrium where it would otherwise circle. ``barrier`` weighs a log barrier
    (Agarwal et al. 2021), which keeps every move in play, so that the answer to it is learned too.
    """

    saved_fields: Names = ("magnet_model",)
    setting_fields: Names = ("clip_range", "magnet", "magnet_tau", "barrier")
    not_saved: Names = ("_move_magnet",)
    needs_log_probs = True

    def __init__(
        self,
        model: paddle.nn.Layer,
        vf_loss_coeff: float = 0.5,
        clip_range: float = 0.2,
        *,
        magnet: float = 0.0,
        magnet_tau: float = 0.001,
        barrier: float = 0.0,
        **options: Any,
    ) -> None:
        options = {"mean_losses": True, "max_grad_norm": 0.5, **options}
        super().__init__(model, vf_loss_coeff, **options)
        self.clip_range, self.magnet, self.magnet_tau = clip_range, magnet, magnet_tau
        self.barrier = barrier
        self.magnet_model = copy.deepcopy(model) if magnet else None
        if self.magnet_model is not None:
            self.magnet_model.eval()
            self._move_magnet = TargetUpdate(model, self.magnet_model)

    @compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        policy, values, _ = self.policy_and_values(batch.obs, batch.mask, batch.memory, batch.keep)

        # Equation 7: the clipped surrogate objective.
        ratio = (policy.log_prob(batch.action) - batch.log_probs).exp()
        clipped = ratio.clip(1 - self.clip_range, 1 + self.clip_range)
        surrogate = paddle.minimum(ratio * batch.advantages, clipped * batch.advantages)

        # Equation 9: with the value's error, and a bonus for entropy.
        policy_loss = -self.reduce(batch, surrogate)
        value_loss = self.reduce(batch, self.value_loss(values, batch.target_values, batch.values))
        entropy = self.reduce(batch, policy.entropy())
        actor_loss = policy_loss - entropy * batch.entropy_bonus + self.bounds_loss(batch, policy)
        if self.barrier:
            actor_loss = actor_loss + self.barrier * self.reduce(batch, policy.log_barrier())
        if self.magnet_model is not None:
            divergence = policy.divergence_from(self._magnet_policy(batch, policy))
            actor_loss = actor_loss + self.magnet * self.reduce(batch, divergence)
        total = self.minimise(actor_loss, self.vf_loss_coeff * value_loss, batch.learning_rate)
        if self.magnet_model is not None:
            self._move_magnet(self.magnet_tau)
        return {
            "total_loss": total,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
        }

    def _magnet_policy(self, batch: Batch, policy: Distribution) -> Distribution:
        magnet: PolicyValue = adapted(self.magnet_model)
        with paddle.no_grad():
            if batch.memory is None:
                output = magnet.policy(batch.obs)
            else:
                output = magnet.unroll(batch.obs, batch.memory, batch.keep)[0]
        return Distribution.of_policy(policy.head, output, batch.mask)
