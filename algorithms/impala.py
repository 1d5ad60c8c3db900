"""IMPALA: Espeholt et al. 2018, "IMPALA: scalable distributed deep-RL with importance weighted
actor-learner architectures"."""

from typing import Any

import paddle
from paddle import Tensor

from oarlock.algorithms.batch import Batch, Losses, Metrics
from oarlock.algorithms.on_policy import OnPolicyAlgorithm, schedules
from oarlock.algorithms.returns import vtrace
from oarlock.compiler import compile
from oarlock.compiler.marks import compiled_like_update
from oarlock.state import Names


class IMPALA(OnPolicyAlgorithm):
    """A2C with V-trace, which corrects for the older policy that played a rollout.

    The model and the other options are A2C's. On rollouts of the present policy, the updates are
    those of A2C with a ``gae_lambda`` of ``trace_lambda``.
    """

    setting_fields: Names = (
        "gamma",
        "trace_lambda",
        "clip_rho",
        "clip_pg_rho",
        "normalise_advantages",
    )
    needs_log_probs = True
    loss_names = (*OnPolicyAlgorithm.loss_names, "kl")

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

    @compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        policy, values, _ = self.policy_and_values(batch.obs, batch.mask, batch.memory, batch.keep)
        log_probs = policy.log_prob(batch.action)
        assert batch.valid is not None
        shape = [*batch.valid.shape, -1]  # [steps, sequences, agents]

        now, ended, finals = (
            x.reshape(shape) for x in (values.detach(), batch.ended, batch.final_values)
        )
        alive = paddle.ones_like(now) if batch.alive is None else batch.alive.reshape(shape)
        log_ratios = (log_probs.detach() - batch.log_probs).reshape(shape) * alive
        ratios, later = log_ratios.exp(), paddle.concat([now, finals[-1:]])[1:]
        targets, advantages = vtrace(
            batch.reward.reshape(shape),
            now,
            ended * finals + (1 - ended) * later,
            batch.terminal.reshape(shape),
            ended,
            ratios,
            self.gamma,
            self.trace_lambda,
            clip_rho=self.clip_rho,
            clip_pg_rho=self.clip_pg_rho,
        )
        if self.normalise_advantages and batch.rows > 1:
            advantages = _standardised(advantages, ratios.clip(max=self.clip_pg_rho), alive)

        errors = self.value_loss(values, targets.reshape(values.shape), batch.values)
        policy_loss = -self.reduce(batch, log_probs * advantages.reshape(values.shape))
        value_loss, entropy = self.reduce(batch, errors), self.reduce(batch, policy.entropy())
        actor_loss = policy_loss - entropy * batch.entropy_bonus + self.bounds_loss(batch, policy)
        total = self.minimise(actor_loss, self.vf_loss_coeff * value_loss, batch.learning_rate)
        return {
            "total_loss": total,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            # An estimate of KL(the policy that acted, this one) that is never negative.
            "kl": (ratios - 1 - log_ratios).sum() / alive.sum().clip(min=1),
        }

    @compiled_like_update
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
        *,
        valid: Tensor | None = None,
        **optional: Tensor,
    ) -> Losses:
        """``update``, on rows that have one step's after another's.

        ``rewards`` are [steps, copies] or [steps, copies, agents], unless ``valid`` is given.
        """
        batch = Batch.of(
            obs,
            actions,
            reward=rewards.reshape([obs.shape[0], -1]),
            terminal=terminated,
            ended=ended,
            final_values=final_values,
            log_probs=log_probs,
            mask=mask,
            valid=paddle.ones(rewards.shape[:2]) if valid is None else valid,
            **schedules(learning_rate, entropy_coeff),
            **optional,
        )
        return Losses(self.update(batch), self.loss_names)


def _standardised(advantages: Tensor, weights: Tensor, alive: Tensor) -> Tensor:
    """For each agent. The mean is subtracted before the importance ``weights``, as a baseline."""

    def total(x: Tensor) -> Tensor:
        return (x * alive).sum(axis=[0, 1])

    centred = advantages - weights * total(advantages) / total(weights).clip(min=1e-8)
    variance = total(centred.square()) / alive.sum(axis=[0, 1]).clip(min=1)
    return centred * alive / (variance.sqrt() + 1e-8)
