"""PPO: Schulman et al. 2017, "Proximal policy optimization algorithms"."""

from typing import Any

import paddle

from oarlock.algorithms.batch import Batch, Metrics
from oarlock.algorithms.on_policy import OnPolicyAlgorithm
from oarlock.compiler import compile
from oarlock.state import Names


class PPO(OnPolicyAlgorithm):
    """The clipped objective, which makes several updates on one rollout safe.

    Losses are means, and gradients are clipped at 0.5, unless the options say otherwise.
    """

    setting_fields: Names = ("clip_range",)
    needs_log_probs = True

    def __init__(
        self,
        model: paddle.nn.Layer,
        vf_loss_coeff: float = 0.5,
        clip_range: float = 0.2,
        **options: Any,
    ) -> None:
        options = {"mean_losses": True, "max_grad_norm": 0.5, **options}
        super().__init__(model, vf_loss_coeff, **options)
        self.clip_range = clip_range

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
        total = self.minimise(actor_loss, self.vf_loss_coeff * value_loss, batch.learning_rate)
        return {
            "total_loss": total,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
        }
