"""IMPALA: Espeholt et al. 2018, "IMPALA: scalable distributed deep-RL with importance weighted
actor-learner architectures"."""

from typing import Any

import paddle
from paddle import Tensor

from oarlock.algorithms.a2c import A2C, like
from oarlock.algorithms.returns import vtrace


class IMPALA(A2C):
    """A2C with V-trace, which corrects for the older policy that played a rollout.

    The model and the other options are A2C's. On rollouts of the present policy, the updates are
    those of A2C with a ``gae_lambda`` of ``trace_lambda``.
    """

    _declared_state = ""

    def __init__(
        self,
        model: paddle.nn.Layer,
        vf_loss_coeff: float = 0.5,
        *,
        gamma: float = 0.99,
        trace_lambda: float = 1.0,
        clip_rho: float = 1.0,
        clip_pg_rho: float = 1.0,
        normalise_advantages: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(model, vf_loss_coeff, **options)
        self.gamma, self.trace_lambda = gamma, trace_lambda
        self.clip_rho, self.clip_pg_rho = clip_rho, clip_pg_rho
        self.normalise_advantages = normalise_advantages

    def learn(  # type: ignore[override]
        self,
        obs: Tensor,
        actions: Tensor,
        log_probs: Tensor,
        rewards: Tensor,
        terminated: Tensor,
        ended: Tensor,
        final_values: Tensor,
        learning_rate: float,
        entropy_coeff: float,
        mask: Tensor | None = None,
        **team: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """One update. Gives A2C's four results, and the divergence from the policy that acted.

        ``rewards`` are [steps, copies] or [steps, copies, agents]; all else has one step's rows
        after another's. ``log_probs`` are the actions' when they were taken. ``final_values`` are
        of what the steps led to, and are read only at the last step and where one ``ended``.
        """
        policy, values, _ = self.unroll(obs, mask, team.get("memory"), team.get("keep"))
        taken, shape = policy.log_prob(actions), [*rewards.shape[:2], -1]

        def over_time(x: Tensor, name: str) -> Tensor:
            return like(x, values, name).reshape(shape)

        now = values.detach().reshape(shape)
        alive = over_time(team["alive"], "alive") if "alive" in team else paddle.ones_like(now)
        log_ratios = (taken.detach().reshape(shape) - over_time(log_probs, "log_probs")) * alive
        ends, finals = over_time(ended, "ended"), over_time(final_values, "final_values")
        later = paddle.concat([now, finals[-1:]])[1:]
        ratios = log_ratios.exp()
        targets, advantages = vtrace(
            rewards.reshape(shape),
            now,
            ends * finals + (1 - ends) * later,
            over_time(terminated, "terminated"),
            ends,
            ratios,
            self.gamma,
            self.trace_lambda,
            clip_rho=self.clip_rho,
            clip_pg_rho=self.clip_pg_rho,
        )
        if self.normalise_advantages and shape[0] * shape[1] > 1:
            advantages = _standardised(advantages, ratios.clip(max=self.clip_pg_rho), alive)
        gain, rates = taken * advantages.reshape(values.shape), (learning_rate, entropy_coeff)
        losses = self._descend(gain, policy, values, targets.reshape(values.shape), *rates, **team)
        # An estimate of KL(acting policy, this one) that is never negative.
        return *losses, (ratios - 1 - log_ratios).sum() / alive.sum().clip(min=1)


def _standardised(advantages: Tensor, weights: Tensor, alive: Tensor) -> Tensor:
    """For each agent. The mean is taken off beneath the ``weights``, where it is a baseline."""

    def total(x: Tensor) -> Tensor:
        return (x * alive).sum(axis=[0, 1])

    centred = advantages - weights * total(advantages) / total(weights).clip(min=1e-8)
    variance = total(centred.square()) / alive.sum(axis=[0, 1]).clip(min=1)
    return centred * alive / (variance.sqrt() + 1e-8)
