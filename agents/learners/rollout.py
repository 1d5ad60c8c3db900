"""Learning from each rollout once, as A2C, PPO and PQN do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from oarlock.agents.a2c import A2CAgent
from oarlock.agents.base import Agent
from oarlock.agents.batching import Arrays, Passes, as_rows, as_sequences, mean_metrics, minibatch
from oarlock.agents.frames import Trunks
from oarlock.agents.learners.base import Learner, metrics_of
from oarlock.agents.learners.late_rewards import Held, with_late_rewards
from oarlock.agents.learners.next_values import acting_next, next_values_and_ends, values_of_steps
from oarlock.agents.learners.targets import GAE, Rollout, Targets
from oarlock.agents.normalisers import in_deviations, mean_and_deviation, power_sums
from oarlock.agents.one_reward import require_one_reward
from oarlock.agents.planned import Minibatches, is_built_in
from oarlock.agents.rewards import steps_paid
from oarlock.errors import InputError
from oarlock.models import adapted
from oarlock.sampling.experience import Experience, over_time
from oarlock.state import Names


class RolloutLearner(Learner):
    """Gives the agent's ``learn`` a rollout's rows, the agent's notes, and what ``targets`` adds.

    By default that is ``GAE(gae_lambda, normalise_advantages)``. The values are those that the
    agent noted, or else what its ``value`` gives. With ``normalise_values`` they are in standard
    deviations of each agent's returns so far, and ``targets`` sees centred rewards and values.

    A rollout is one batch, unless ``passes`` cuts it up. An agent with memory learns from sequences
    of ``sequence_steps``. With ``whole_sequences`` a batch also has ``valid``, and no return
    reaches past its sequence. For the first ``centring_steps`` the learner only finds the mean
    frame, for the agent's ConvNet.
    """

    saved_fields: Names = ("frame_sum", "frame_count", "return_sums", "centre", "held")
    not_saved: Names = ("_planned",)
    setting_fields: Names = (
        *("targets", "passes", "gamma", "reward_scale", "normalise_values"),
        *("sequence_steps", "whole_sequences", "centring_steps"),
    )

    def __init__(
        self,
        agent: Agent,
        rollout_steps: int,
        *,
        targets: Targets | None = None,
        passes: Passes | None = None,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        normalise_advantages: bool = False,
        reward_scale: float = 1.0,
        normalise_values: bool = False,
        sequence_steps: int = 16,
        whole_sequences: bool = False,
        centring_steps: int = 0,
    ) -> None:
        super().__init__(agent, rollout_steps)
        self.targets = targets or GAE(gae_lambda, normalise_advantages)
        self.passes, self.gamma, self.reward_scale = passes, gamma, reward_scale
        self.sequence_steps, self.whole_sequences = sequence_steps, whole_sequences
        self.normalise_values, self.centring_steps = normalise_values, centring_steps
        self.frame_sum, self.frame_count = np.zeros(1), 0
        self.return_sums: np.ndarray | None = np.zeros((3, 1)) if normalise_values else None
        self.centre: np.ndarray | None = None  # of each agent's rewards, in the first rollout
        # Once the env has paid an absent agent, last actions wait here for such late rewards.
        self.held: Held | None = None
        self._planned = Minibatches(agent) if isinstance(agent, A2CAgent) else None

    def update(self, rollout: Sequence[Experience]) -> list[dict[str, float]]:
        steps = over_time(rollout)
        if self.frame_count < self.centring_steps:
            self._centre(np.concatenate(steps["obs"]))
            return []
        rows, results = self._in_rows(self._with_targets(rollout, steps)), []
        with self.agent.learning_from(rows):
            for metrics in self._learned(rows):
                self.updates += self.agent.updates_made
                results.append(self.to_log(metrics))
        return [mean_metrics(results)]

    def _learned(self, rows: Arrays) -> Iterator[Mapping[str, Any]]:
        """The metrics of each update. The passes are one call, where a plan can make them."""
        passes, count = self.passes, len(rows["obs"])
        batches: Iterable[Arrays] = [dict(rows)]
        if (
            type(passes) is Passes
            and self._planned
            and is_built_in(self.agent)
            and "valid" not in rows
        ):
            choices, left = passes.choices(rows), list[np.ndarray]()
            if count % passes.minibatches == 0:
                sizes = passes.epochs * passes.minibatches, count // passes.minibatches
                done, left = self._planned.learn(rows, choices, *sizes)
                yield from done
            batches = (minibatch(rows, chosen) for chosen in chain(left, choices))
        elif passes:
            batches = passes(rows)
        for batch in batches:
            yield metrics_of(self.agent.learn(batch.pop("obs"), **batch))

    def regroup(self) -> None:
        for step in self.held or ():
            step["waits"] = False

    def _with_targets(self, rollout: Sequence[Experience], steps: Arrays) -> Arrays:
        """The fields for ``learn``, each [steps, copies, ...]."""
        names = [*rollout[0].notes, "obs", "mask", "alive"]
        names += ["state"] if self.agent.reads_state else []
        names += [] if "actions" in steps else ["action"]
        fields = {name: steps[name] for name in names if name in steps and name != "next_memory"}
        noted = fields.pop("values") if "values" in fields else values_of_steps(self.agent, steps)
        everyone = np.ones(steps["reward"].shape, bool)
        if "memory" in fields:
            goes_on = steps.get("alive", everyone) & ~steps["ended"][..., None]
            fields["keep"] = np.roll(goes_on, 1, axis=0)
            fields["keep"][0] = True  # the hidden state that was noted has already been reset

        played = self._outcomes(rollout, steps, noted.reshape(*noted.shape[:2], -1))
        if "alive" in steps and not self.agent.mixes and steps["reward"][~played.alive].any():
            self.held = self.held or []
        if self.held is not None:
            stays = acting_next(rollout, played.alive)[-1]
            # `alive` will say whose step counts in the loss, which is no longer all who were there.
            fields["present"] = played.alive
            stride = self._sequence_length() if "memory" in fields else 1
            fields, played = with_late_rewards(
                self.held, fields, played, steps["ended"], stays, stride
            )
            everyone = np.ones(played.alive.shape, bool)

        by_agent = self._targets(played._replace(fields=fields))
        if noted.ndim == 3 or "alive" in fields:
            alive = fields.get("alive", everyone) if self.agent.mixes else played.alive
            by_agent["alive"] = alive
        if noted.ndim == 2:  # a lone agent's model, which has PARL's shapes
            return fields | {name: x[..., 0] for name, x in by_agent.items()}
        by_agent["values"] = played.values
        return fields | {name: np.broadcast_to(x, everyone.shape) for name, x in by_agent.items()}

    def _outcomes(
        self, rollout: Sequence[Experience], steps: Arrays, values: np.ndarray
    ) -> Rollout:
        """What came of each step, with values as the agent gives them."""
        if self.agent.mixes:
            steps = steps | self._as_one_agent(steps)
        if values.shape != steps["reward"].shape:
            raise InputError(
                f"The agent gives {values.shape[2]} values a copy, and the env has "
                f"{steps['reward'].shape[2]} agents. Each needs its own, as MAPPOModel gives."
            )
        steps = {"alive": np.ones(values.shape, bool), **steps, "values": values}
        cut_every = self.sequence_steps if self.whole_sequences and "memory" in steps else 0
        next_values, ended = next_values_and_ends(self.agent, rollout, steps, cut_every)
        alive, reward = steps["alive"], steps["reward"]
        terminated = steps["terminated"] | ~alive
        return Rollout(reward, values, next_values, terminated, ended, alive, self.gamma)

    def _as_one_agent(self, steps: Arrays) -> Arrays:
        """The team's reward, and its end: it goes on while any agent does."""
        reward = steps["reward"]
        acted = steps.get("alive", np.ones(reward.shape, bool))
        rows = as_rows({"reward": reward, "alive": acted})
        require_one_reward(rows["reward"], rows["alive"], adapted(self.agent.alg.model).team)
        goes_on = (~steps["terminated"] & steps.get("next_alive", True)).any(2, keepdims=True)
        count = acted.sum(2, keepdims=True, dtype=np.float32).clip(1)
        return {
            "reward": (reward * acted).sum(2, keepdims=True) / count,
            "terminated": ~goes_on,
            "alive": np.ones_like(goes_on),
            "next_alive": goes_on,
        }

    def _targets(self, played: Rollout) -> Arrays:
        """``targets``, which works in the env's units, put into those of the agent's values."""
        played = played._replace(reward=self.reward_scale * played.reward)
        if self.return_sums is None:
            return self.targets(played)
        as_paid = played
        played = played._replace(reward=self._centred(played, not self.return_sums.any()))
        mean, deviation = mean_and_deviation(self.return_sums)
        values, next_values = (x * deviation + mean for x in (played.values, played.next_values))
        fields = self.targets(played._replace(values=values, next_values=next_values))
        if "target_values" not in fields:  # no critic learns them, so there is nothing to scale
            return self.targets(as_paid)
        self.return_sums = self.return_sums + power_sums(fields["target_values"], played.alive)
        mean, deviation = mean_and_deviation(self.return_sums)
        fields["target_values"] = in_deviations(fields["target_values"] - mean, deviation)
        if "rewards" in fields:  # with these, standardised values obey the same Bellman equation
            fields["final_values"] = played.next_values
            shift = self.gamma * mean * ~played.terminated - mean
            fields["rewards"] = in_deviations(fields["rewards"] + shift, deviation)
        return fields

    def _centred(self, played: Rollout, is_first: bool) -> np.ndarray:
        """The rewards less a constant, which would otherwise swamp them: see ``rewards.py``."""
        if self.gamma == 1:
            return played.reward
        paid = steps_paid(played.terminated, self.gamma) * played.alive
        if is_first:
            total = (played.reward * played.alive).sum(axis=(0, 1), dtype=np.float64)
            self.centre = total / np.maximum(paid.sum(axis=(0, 1)), 1)
        if self.centre is None:
            return played.reward
        return (played.reward - self.centre * paid).astype(np.float32)

    def _in_rows(self, fields: Arrays) -> Arrays:
        whole: Arrays = {}
        if "memory" in fields:
            length = self._sequence_length()
            memory = fields.pop("memory")[::length]
            whole["memory"] = memory.reshape(-1, memory.shape[2])
            fields = as_sequences(fields, length)
        if self.whole_sequences:
            whole["valid"] = np.ones(fields["obs"].shape[:2], bool)
        return as_rows(fields) | whole

    def _sequence_length(self) -> int:
        return min(self.sequence_steps, self.rollout_steps)

    def _centre(self, frames: np.ndarray) -> None:
        self.frame_sum = self.frame_sum + frames.sum(axis=0, dtype=np.float64)
        self.frame_count += len(frames)
        Trunks(self.agent.alg.model).centre_on(self.frame_sum / self.frame_count)
