"""Learning from each rollout once, as A2C and PPO do."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oarlock.learners.base import Learner
from oarlock.sampling.experience import Experience

if TYPE_CHECKING:
    from oarlock.agents import A2CAgent


def generalised_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """GAE (Schulman et al., 2016). All arrays are [steps, copies].

    ``next_values`` are of the observations that the steps led to, before any reset. Where a step
    ``terminated`` that value counts for nothing; where it only ``ended``, at a time limit, it does.
    """
    terminated = np.asarray(terminated, bool)
    deltas = rewards + gamma * np.where(terminated, 0, next_values) - values
    carried = gamma * gae_lambda * ~(terminated | np.asarray(ended, bool))
    advantages, later = np.empty(deltas.shape, np.float32), 0.0
    for step in reversed(range(len(deltas))):
        advantages[step] = later = deltas[step] + carried[step] * later
    return advantages


class RolloutLearner(Learner):
    """For the first ``centring_steps`` it learns nothing, and finds the ConvNet's mean frame."""

    agent: "A2CAgent"

    def __init__(
        self,
        agent: "A2CAgent",
        rollout_steps: int,
        *,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        normalise_advantages: bool = False,
        reward_scale: float = 1.0,
        centring_steps: int = 0,
    ) -> None:
        super().__init__(agent, rollout_steps)
        self.gamma, self.gae_lambda = gamma, gae_lambda
        self.normalise_advantages = normalise_advantages
        self.reward_scale = reward_scale
        self.centring_steps = centring_steps
        self.frame_sum, self.frame_count = np.zeros(1), 0

    def update(self, rollout: Sequence[Experience]) -> list[dict[str, float]]:
        obs = np.concatenate([each.obs.values for each in rollout])
        if self.frame_count < self.centring_steps:
            self._centre(obs)
            return []

        notes = {
            name: np.stack([each.notes[name] for each in rollout]) for name in rollout[0].notes
        }
        values = notes.pop("values")
        advantages = self._advantages(rollout, values).ravel()
        target_values = advantages + values.ravel()
        if self.normalise_advantages and len(advantages) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        rows = {name: noted.reshape(len(obs), *noted.shape[2:]) for name, noted in notes.items()}
        if any(each.obs.mask is not None for each in rollout):
            masks = [np.ones_like(e.action) if e.obs.mask is None else e.obs.mask for e in rollout]
            rows["mask"] = np.concatenate(masks)

        losses = self.agent.learn(obs, advantages=advantages, target_values=target_values, **rows)
        self.updates = self.agent.alg.optimizer.steps
        if not math.isfinite(losses.total_loss):
            raise FloatingPointError(
                f"The loss became {losses.total_loss} at update {self.updates}. Try a lower "
                "learning_rate."
            )
        return [losses._asdict()]

    def _advantages(self, rollout: Sequence[Experience], values: np.ndarray) -> np.ndarray:
        # Here the agent axis goes: on-policy algorithms train one agent.
        rewards = self.reward_scale * np.stack([each.step.reward[:, 0] for each in rollout])
        terminated = np.stack([each.step.terminated[:, 0] for each in rollout])
        ended = np.stack([each.step.ended for each in rollout])

        # The next step's value is already known, except at a time limit and at the rollout's end.
        unknown = ended.copy()
        unknown[-1] = True
        unknown &= ~terminated
        next_values = np.roll(values, -1, axis=0)
        if unknown.any():
            finals = [
                each.step.final.values[rows] for each, rows in zip(rollout, unknown, strict=True)
            ]
            next_values[unknown] = self._values(np.concatenate(finals), values.shape[1])
        return generalised_advantages(
            rewards, values, next_values, terminated, ended, self.gamma, self.gae_lambda
        )

    def _values(self, obs: np.ndarray, copies: int) -> np.ndarray:
        """In batches of one size, which are compiled once."""
        rows = np.resize(obs, (-(-len(obs) // copies), copies, obs.shape[1]))
        return np.concatenate([self.agent.value(batch) for batch in rows])[: len(obs)]

    def _centre(self, frames: np.ndarray) -> None:
        self.frame_sum = self.frame_sum + frames.sum(axis=0, dtype=np.float64)
        self.frame_count += len(frames)
        for trunk in self.agent.trunks:
            trunk.centre_on(self.frame_sum / self.frame_count)
        self.agent._forget_forward_passes()
