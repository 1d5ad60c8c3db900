"""The keys that all algorithms with a replay share, and how one is put together from them."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from oarlock.backend.limits import require_memory
from oarlock.config import Count, Number, ScheduleSpec, Section
from oarlock.config.values import largest_value
from oarlock.errors import InputError
from oarlock.recipes.model_keys import ModelConfig, Widths
from oarlock.recipes.shared_keys import CriticHidden, Gamma

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner
    from oarlock.envs import Team
    from oarlock.replay import ReplayBuffer

# With fewer multiplications in one matrix product, one thread that skips zeros is as fast as two.
WORK_PER_THREAD = 2**24


class ReplaySection(Section):
    capacity: Count = Field(1_000_000, ge=1)
    """rows kept; memory is used as they fill"""
    n_step: Count = Field(1, ge=1, le=1000)
    """steps of reward in a TD target"""
    prioritised: bool = False
    """draws rows by their TD error"""
    alpha: Number = Field(0.6, ge=0, le=1)
    """the power of the TD error in a priority"""
    beta: ScheduleSpec = {"start": 0.4, "end": 1.0}  # noqa: RUF012 (pydantic copies defaults)
    """schedule: the power of the importance weights"""

    @model_validator(mode="after")
    def _beta_is_a_share(self) -> Self:
        if largest_value(self.beta) > 1:
            raise ValueError("beta should be at most 1")
        return self


class OffPolicyConfig(ModelConfig):
    """A subclass gives ``build_model`` and ``build_algorithm``; ``OffPolicyAgent`` drives them."""

    allows_overlap = True
    #: Whether its algorithm takes `replay.n_step` on sequences, which the replay cannot do for it.
    n_step_in_sequences: ClassVar[bool] = False
    #: Whether it learns one value for the team, which goes on while any of its agents does.
    learns_team_value: ClassVar[bool] = False
    may_change: ClassVar[tuple[str, ...]] = ("batch_size", "replay.beta")

    hidden: Widths = Field([128, 128])
    """the widths of the hidden layers"""
    critic_hidden: CriticHidden = None
    gamma: Gamma = 0.99
    tau: Number = Field(0.01, gt=0, le=1)
    """the share by which a target network moves in an update"""
    batch_size: Count = Field(128, ge=1)
    """transitions in an update, or [sequences](algorithms.md#dqn-iql-vdn-and-qmix)"""
    warmup_steps: Count = Field(1000, ge=0)
    """steps of uniformly random actions, with no update"""
    updates_per_step: Number = Field(1.0, gt=0)
    """updates of every agent for each env step: 0.01 is one each 100 steps"""
    normalise_obs: bool = True
    """standardises observations by running statistics, stored with the policy"""
    replay: ReplaySection = ReplaySection()

    def default_threads(self, cores: int) -> int:
        layers = [*pairwise(self.hidden or ()), *pairwise(self.critic_hidden or ())]
        work = min(self.batch_size, 256) * max((a * b for a, b in layers), default=0)
        return max(1, min(cores, 4, work // WORK_PER_THREAD))

    def build_agent(
        self, team: "Team", seed: np.random.SeedSequence, search: Sequence[Path] = ()
    ) -> "Agent":
        model_seed, algorithm_seed, agent_seed = seed.spawn(3)
        model = self._model(team, model_seed, search)
        return self._agent(self.build_algorithm(model, team, algorithm_seed), team, agent_seed)

    def build_learner(
        self, agent: "Agent", team: "Team", seed: np.random.SeedSequence
    ) -> "Learner":
        from oarlock.replay import NStepWindow

        n_step = self.replay.n_step if self.replayed_steps() is None else 1
        return self._learner_class()(
            agent,
            self._build_replay(agent, team, seed),
            batch_size=self.batch_size,
            warmup_steps=self.warmup_steps,
            updates_per_step=self.updates_per_step,
            window=NStepWindow(n_step, self.gamma) if n_step > 1 else None,
            beta=self.schedule(self.replay.beta),
            gamma=None if self.learns_team_value else self.gamma,
        )

    def _learner_class(self) -> Any:
        from oarlock.agents import ReplayLearner

        return ReplayLearner

    def replayed_steps(self) -> int | None:
        """The length of the sequences that ``learn`` gets; None for single transitions."""
        return None

    def _build_replay(
        self, agent: "Agent", team: "Team", seed: np.random.SeedSequence
    ) -> "ReplayBuffer":
        from oarlock import replay
        from oarlock.replay.frames import bytes_per_step
        from oarlock.replay.sequences import PrioritisedSequenceBuffer

        keys, length, stack = self.replay, self.replayed_steps(), self._frame_stack(team)
        if length is not None and keys.n_step > 1 and not self.n_step_in_sequences:
            raise InputError(
                f"{self.algorithm} learns from sequences, so it cannot take replay.n_step."
            )
        # It starts with room for the run's own steps, which can pass total_steps by a round.
        last_round = self.env.copies * (1 + self.cluster.workers * self.cluster.replay_round())
        capacity = min(keys.capacity, self.total_steps + last_round)
        rest = 4 * team.action_size + 5 * len(team) + 4 * (keys.n_step > 1)
        rest += 10 * keys.prioritised + 12 * (length is not None)
        rest += 4 * getattr(agent.initial_state(1), "size", 0) * ("memory" in agent.replayed_notes)
        if team.state_size and agent.reads_state:
            rest += 8 * team.state_size
        stored = bytes_per_step(team, stack) + rest
        drawn = (2 * team.obs_size * team.obs_dtype.itemsize + rest) * (length or 1)
        require_memory(capacity * stored, f"A replay of {capacity:,} rows", "replay.capacity")
        require_memory(4 * self.batch_size * drawn, "A batch of this size", "batch_size")
        options: Any = {"seed": seed, "team": team, "frame_stack": stack}
        buffer: ReplayBuffer
        if length is not None and keys.prioritised:
            buffer = PrioritisedSequenceBuffer(capacity, length, keys.alpha, **options)
        elif length is not None:
            buffer = replay.SequenceReplayBuffer(capacity, length, **options)
        elif keys.prioritised:
            buffer = replay.PrioritisedReplayBuffer(capacity, keys.alpha, **options)
        else:
            buffer = replay.ReplayBuffer(capacity, **options)
        buffer.grow_up_to(keys.capacity)  # a subclass may add rows of its own
        return buffer

    def _frame_stack(self, team: "Team") -> int:
        from oarlock.envs.atari import is_atari, needs_plain_atari

        env = self.env
        is_game = team.frame_shape is not None and is_atari(env.id)
        if is_game and not needs_plain_atari(env.id, env.kwargs, bool(env.wrappers), quiet=True):
            return team.images[0].shape[0]
        return env.frame_stack

    def _agent(self, algorithm: Any, team: "Team", seed: np.random.SeedSequence) -> "Agent":
        from oarlock.agents import OffPolicyAgent

        return OffPolicyAgent(
            algorithm,
            team,
            warmup_steps=self.warmup_steps,
            rates=self._rates(algorithm),
            normaliser=self._normaliser(team, algorithm.model) if self.normalise_obs else None,
            seed=seed,
        )

    def _rates(self, algorithm: Any) -> list[tuple[Any, Any]]:
        """Optimisers, each with the schedule of its learning rate."""
        return []
