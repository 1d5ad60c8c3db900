"""PPO: Schulman et al. 2017, "Proximal policy optimization algorithms"."""

from typing import Any

import paddle
from paddle import Tensor

from oarlock.algorithms.a2c import A2C, like


class PPO(A2C):
    """A2C with the clipped objective, which makes several updates on one rollout safe.

    Losses are means, and gradients are clipped at 0.5, unless A2C's options say otherwise.
    """

    _declared_state = ""

    def __init__(
        self,
        model: paddle.nn.Layer,
        vf_loss_coeff: float = 0.5,
        clip_range: float = 0.2,
        **options: Any,
    ) -> None:
        super().__init__(
            model, vf_loss_coeff, **{"mean_losses": True, "max_grad_norm": 0.5, **options}
        )
        self.clip_range = clip_range

    def learn(  # type: ignore[override]
        self,
        obs: Tensor,
        actions: Tensor,
        advantages: Tensor,
        target_values: Tensor,
        learning_rate: float,
        entropy_coeff: float,
        mask: Tensor | None = None,
        *,
        log_probs: Tensor,
        **team: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One update, as A2C's. ``log_probs`` are the actions' when they were taken."""
        policy, values, _ = self.unroll(obs, mask, team.get("memory"), team.get("keep"))
        advantages = like(advantages, values, "advantages")
        ratio = (policy.log_prob(actions) - like(log_probs, values, "log_probs")).exp()
        clipped = ratio.clip(1 - self.clip_range, 1 + self.clip_range)
        gain = paddle.minimum(ratio * advantages, clipped * advantages)  # equation 7
        rates = (learning_rate, entropy_coeff)
        return self._descend(gain, policy, values, target_values, *rates, **team)
