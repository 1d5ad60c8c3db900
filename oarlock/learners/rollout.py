"""Learning from each rollout once, as A2C, PPO and MAPPO do."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.algorithms.returns import generalised_advantages
from oarlock.errors import InputError
from oarlock.learners.base import Learner
from oarlock.learners.late_rewards import credited
from oarlock.sampling.experience import Experience, over_time

if TYPE_CHECKING:
    from oarlock.agents import A2CAgent

Arrays = dict[str, np.ndarray]  # each [steps, copies, ...]


class RolloutLearner(Learner):
    """Gives the agent's ``learn`` a rollout's rows, with their advantages and the agent's notes.

    The agent notes ``values``: [copies] if it is alone, or [copies, agents]. With
    ``normalise_values`` those are in standard deviations of each agent's returns so far. An agent
    with memory learns from sequences of ``sequence_steps``. For the first ``centring_steps`` the
    learner only finds the mean frame, for the agent's ConvNet.
    """

    agent: "A2CAgent"
    _declared_state = "frame_sum frame_count return_sums"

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
        normalise_values: bool = False,
        sequence_steps: int = 16,
    ) -> None:
        super().__init__(agent, rollout_steps)
        self.gamma, self.gae_lambda = gamma, gae_lambda
        self.normalise_advantages, self.normalise_values = normalise_advantages, normalise_values
        self.reward_scale, self.sequence_steps = reward_scale, sequence_steps
        self.centring_steps = centring_steps
        self.frame_sum, self.frame_count = np.zeros(1), 0
        if normalise_values:
            self.return_sums = np.zeros((3, 1))  # for each agent: count, sum, sum of squares

    def update(self, rollout: Sequence[Experience]) -> list[dict[str, float]]:
        steps = over_time(rollout)
        if self.frame_count < self.centring_steps:
            self._centre(np.concatenate(steps["obs"]))
            return []

        rows = {name: steps[name] for name in (*rollout[0].notes, "obs", "mask") if name in steps}
        noted = rows.pop("values")
        values = noted.reshape(*noted.shape[:2], -1)
        if values.shape != steps["reward"].shape:
            raise InputError(
                f"The agent gives {values.shape[2]} values a copy, and the env has "
                f"{steps['reward'].shape[2]} agents. Each needs its own, as MAPPOModel gives."
            )
        alive = steps.get("alive", np.ones(values.shape, bool))
        if "alive" in steps and steps["reward"][~alive].any():
            steps["reward"] = credited(steps["reward"], alive, steps["ended"], self.gamma)
        signals = self._signals(rollout, steps, values, alive)
        rows |= {name: x.reshape(noted.shape) for name, x in signals.items()}
        if noted.ndim == 3:
            rows |= {"values": values, "alive": alive}
        elif "alive" in steps:  # a lone learner has left, and fixed agents play on
            rows["alive"] = alive[..., 0]
        if "state" in steps and self.agent.reads_state:
            rows["state"] = steps["state"]

        flat = self._sequences(rows, steps["ended"]) if "memory" in rows else self._flat(rows)
        losses = self.agent.learn(flat.pop("obs"), **flat)
        self.updates += self.agent.updates_made
        if not math.isfinite(losses.total_loss):
            raise FloatingPointError(
                f"The loss became {losses.total_loss} at update {self.updates}. Try a lower "
                "learning_rate."
            )
        return [losses._asdict()]

    def _signals(
        self, rollout: Sequence[Experience], steps: Arrays, values: np.ndarray, alive: np.ndarray
    ) -> Arrays:
        """What ``learn`` is told of how the steps went, each [steps, copies, agents]."""
        next_values, ended = self._next_values(rollout, steps, values, alive)
        advantages, targets = self._advantages_and_targets(steps, values, next_values, ended, alive)
        if self.normalise_advantages and len(values) * values.shape[1] > 1:
            mean, deviation = _statistics(_sums(advantages, alive))
            advantages = (advantages - mean) / deviation
        return {"advantages": advantages, "target_values": targets}

    def _next_values(
        self,
        rollout: Sequence[Experience],
        steps: Arrays,
        values: np.ndarray,
        alive: np.ndarray,
        cut_every: int = 0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values of what the steps led to, and the steps past which no return may reach."""
        acts_next = np.roll(alive, -1, axis=0)
        acts_next[-1] = True if rollout[-1].step.obs.alive is None else rollout[-1].step.obs.alive
        stays = acts_next & ~steps["ended"][..., None]
        leaves = alive & ~stays
        ended = steps["ended"][..., None] | leaves
        if cut_every:
            ended[cut_every - 1 :: cut_every] = ended[-1] = True
        # The next step's value is already known, except at a time limit and at the rollout's end.
        unknown = ended.copy()
        unknown[-1] = True
        unknown &= alive & ~steps["terminated"]
        next_values = np.roll(values, -1, axis=0)
        # An agent that plays on is valued by what it acts on next, where those who left are gone.
        plays_on = unknown & stays & (leaves & steps.get("next_alive", True)).any(axis=2)[..., None]
        for chosen, field in ((unknown & ~plays_on, "final"), (plays_on, "obs")):
            if (wanted := chosen.any(axis=2)).any():
                next_values[chosen] = self._values_after(rollout, steps, wanted, field)[
                    chosen[wanted]
                ]
        return next_values, ended

    def _advantages_and_targets(
        self,
        steps: Arrays,
        values: np.ndarray,
        next_values: np.ndarray,
        ended: np.ndarray,
        alive: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        terminated = steps["terminated"]
        mean, deviation = _statistics(self.return_sums) if self.normalise_values else (0, 1)
        values, next_values = values * deviation + mean, next_values * deviation + mean
        rewards = self.reward_scale * steps["reward"]
        advantages = generalised_advantages(
            rewards, values, next_values, terminated | ~alive, ended, self.gamma, self.gae_lambda
        )
        targets = advantages + values
        if self.normalise_values:
            self.return_sums = self.return_sums + _sums(targets, alive)
            mean, deviation = _statistics(self.return_sums)
        return advantages, (targets - mean) / deviation

    def _values_after(
        self, rollout: Sequence[Experience], steps: Arrays, wanted: np.ndarray, field: str
    ) -> np.ndarray:
        """[count, agents]: of that observation of each of the ``wanted`` [steps, copies]."""
        times = np.flatnonzero(wanted.any(axis=1)).tolist()
        finals = [(getattr(rollout[at].step, field), wanted[at]) for at in times]
        given = {"obs": np.concatenate([final.values[rows] for final, rows in finals])}
        if "state" in steps and self.agent.reads_state:
            given["state"] = np.concatenate([final.state[rows] for final, rows in finals])
        if any(final.alive is not None for final, _ in finals):
            everyone = np.ones(steps["reward"].shape[1:], bool)
            given["alive"] = np.concatenate(
                [(everyone if x.alive is None else x.alive)[rows] for x, rows in finals]
            )
        if "next_memory" in steps:
            given["memory"] = steps["next_memory"][wanted]
        # In batches of one size, which are compiled once.
        count, copies = len(given["obs"]), wanted.shape[1]
        order = np.resize(np.arange(count), (-(-count // copies), copies))
        batches = ({name: x[part] for name, x in given.items()} for part in order)
        values = [self.agent.value(batch.pop("obs"), **batch) for batch in batches]
        return np.concatenate(values)[:count].reshape(count, -1)

    def _sequences(self, rows: Arrays, ended: np.ndarray) -> Arrays:
        """One sequence's rows after another's, and the memory with which each began.

        The last of a copy is filled up with steps at which no agent is alive.
        """
        keep = np.roll(rows["alive"] & ~ended[..., None], 1, axis=0)
        keep[0] = True  # the memory that was noted is already cleared
        rows = {**rows, "keep": keep}
        del rows["next_memory"]
        length = min(self.sequence_steps, self.rollout_steps)
        memory = rows.pop("memory")[::length]
        for name, x in rows.items():
            padding = [(0, -len(x) % length)] + [(0, 0)] * (x.ndim - 1)
            x = np.pad(x, padding, "constant" if name == "alive" else "edge")
            rows[name] = (
                x.reshape(-1, length, *x.shape[1:]).swapaxes(1, 2).reshape(-1, *x.shape[2:])
            )
        return rows | {"memory": memory.reshape(-1, memory.shape[2])}

    def _flat(self, rows: Arrays) -> Arrays:
        return {name: x.reshape(-1, *x.shape[2:]) for name, x in rows.items()}

    def _centre(self, frames: np.ndarray) -> None:
        self.frame_sum = self.frame_sum + frames.sum(axis=0, dtype=np.float64)
        self.frame_count += len(frames)
        self.agent._centre_on(self.frame_sum / self.frame_count)


def _sums(x: np.ndarray, alive: np.ndarray) -> np.ndarray:
    present = x.astype(np.float64) * alive
    return np.array([part.sum(axis=(0, 1)) for part in (alive, present, present * present)])


def _statistics(sums: np.ndarray) -> tuple[Any, Any]:
    """Each agent's mean and standard deviation; 0 and 1 before it has any."""
    count = np.maximum(sums[0], 1)
    mean = sums[1] / count
    deviation = np.sqrt(np.maximum(sums[2] / count - mean * mean, 0)) + 1e-8
    return mean.astype(np.float32), np.where(sums[0], deviation, 1).astype(np.float32)
