"""The keys that all algorithms with a replay share, and how one is put together from them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, model_validator

from oarlock.backend.limits import require_memory
from oarlock.config.model_keys import ModelConfig, Seed
from oarlock.config.schema import Unused
from oarlock.config.sections import Section
from oarlock.config.shared_keys import CriticHidden, Gamma, Widths
from oarlock.config.values import Count, Number, ScheduleSpec, largest_value
from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner
    from oarlock.algorithms import Algorithm
    from oarlock.config.rules import Task
    from oarlock.envs import Team
    from oarlock.replay import ReplayBuffer

# Multiplications per matrix product that justify a thread. With fewer, one thread that skips zeros
# is as fast as two.
WORK_PER_THREAD = 2**22


class ReplaySection(Section):
    capacity: Count = Field(1_000_000, ge=1)
    """the size of the replay buffer in transitions; memory is used as it fills"""
    n_step: Count = Field(1, ge=1, le=1000)
    """steps of reward in a TD target"""
    hindsight: Count = Field(0, ge=0, le=100)
    """on a [goal env](data.md#goals), each step is also stored with this many goals that its
    episode went on to achieve; by default, 4 there"""
    prioritised: bool = False
    """prioritised replay: samples transitions by their TD error"""
    alpha: Number = Field(0.6, ge=0, le=1)
    """the exponent of the TD error in a priority"""
    beta: ScheduleSpec = {"start": 0.4, "end": 1.0}  # noqa: RUF012 (pydantic copies defaults)
    """schedule: the exponent of the importance weights"""

    @model_validator(mode="after")
    def _beta_is_a_share(self) -> Self:
        if largest_value(self.beta) > 1:
            raise ValueError("beta should be at most 1")
        return self


class OffPolicyConfig(ModelConfig):
    """A subclass gives ``build_model`` and ``build_algorithm``.

    A ``DQN`` then explores epsilon-greedily, a ``DDPG`` by noise, and any other by its ``sample``.
    """

    allows_overlap = starts_from_data = True
    #: Whether its algorithm takes `replay.n_step` on sequences, which the replay cannot do for it.
    n_step_in_sequences: ClassVar[bool] = False
    #: Whether its loss discounts by the batch's `horizon`, so that returns of several steps are a
    #: safe default. A subclass that builds its own algorithm, agent or learner must say so again.
    uses_horizon: ClassVar[bool] = False
    may_change: ClassVar[tuple[str, ...]] = ("batch_size", "replay.beta")
    when_absent: ClassVar[dict[str, Any]] = {"normalise_rewards": False, "hold_steps": 1}

    hidden: Widths = Field([128, 128])
    """the widths of the hidden layers"""
    critic_hidden: CriticHidden = None
    gamma: Gamma = 0.99
    tau: Number = Field(0.01, gt=0, le=1)
    """the Polyak coefficient: how far a target network moves in an update"""
    batch_size: Count = Field(128, ge=1)
    """transitions in an update, or [sequences](algorithms.md#dqn-iql-vdn-and-qmix)"""
    warmup_steps: Count = Field(1000, ge=0)
    """steps of uniformly random actions, with no update"""
    updates_per_step: Number = Field(1.0, gt=0)
    """updates of every agent for each env step: 0.01 is one each 100 steps"""
    normalise_obs: bool = True
    """standardises observations by running statistics, stored with the policy"""
    normalise_rewards: bool = True
    """centres and scales the rewards that are replayed, so that [their units](defaults.md#units) do
    not matter"""
    hold_steps: Count = Field(100, ge=1)
    """a random action, or the noise on one, is [repeated](defaults.md#exploration) for up to this
    many steps"""
    replay: ReplaySection = ReplaySection()

    @model_validator(mode="after")
    def _sequences_are_whole(self) -> Self:
        if self.replayed_steps() is not None and (self.data.source or self.replay.hindsight):
            key = "data" if self.data.source else "replay.hindsight"
            raise ValueError(
                f"{key} gives single steps, and recurrent or td_lambda needs sequences"
            )
        return self

    def usual_replay(self, task: "Task", copies: int, most_updates: int) -> dict[str, Any]:
        """For ``usual_keys``: the copies, warm-up and returns, and at most so many updates."""
        if self.is_offline:
            return {"warmup_steps": 0}
        rate = type(self).model_fields["updates_per_step"].default
        keys: dict[str, Any] = {
            "env.copies": self.usual_copies(task, 64 if task.is_batched else copies),
            "warmup_steps": min(max(self.total_steps // 10, 1000), 10_000),
            "updates_per_step": min(rate, float(f"{most_updates / self.total_steps:.1g}")),
        }
        if self._uses_horizon() and self.replayed_steps() is None:
            keys["replay.n_step"] = 3
            is_off = "hindsight" in self.replay.model_fields_set and not self.replay.hindsight
            if task.has_goals and not is_off:
                keys |= {"replay.hindsight": 4, "replay.n_step": 1}
        if task.team.seats:
            keys["hold_steps"] = 1
        if task.logged_rows or task.is_cloned:  # random actions would be a step backwards
            keys["warmup_steps"] = 0
        if task.is_cloned and (field := type(self).model_fields.get("actor_lr")):
            # The actor waits until the critics know what its actions are worth.
            wait, steps = max(min(2000, self.total_steps // 5), 1), max(self.total_steps, 3)
            keys["actor_lr"] = [[wait, 0.0], [2 * wait, largest_value(field.default)], [steps, 0.0]]
        return keys

    def _uses_horizon(self) -> bool:
        deciding = {"uses_horizon", "build_algorithm", "build_agent", "build_learner"}
        nearest = next(vars(base) for base in type(self).__mro__ if deciding & vars(base).keys())
        return nearest.get("uses_horizon", False)

    def default_threads(self, cores: int) -> int:
        layers = [*pairwise(self.hidden or ()), *pairwise(self.critic_hidden or ())]
        work = self.batch_size * max((a * b for a, b in layers), default=0)
        return max(1, min(cores, 4, work // WORK_PER_THREAD))

    def build_agent(self, team: "Team", seed: Seed, search: Sequence[Path] = ()) -> "Agent":
        from oarlock.agents import DDPGAgent, DQNAgent, OffPolicyAgent
        from oarlock.algorithms import DDPG, DQN

        model_seed, algorithm_seed, agent_seed = seed.spawn(3)
        algorithm = self.new_algorithm(team, model_seed, algorithm_seed, search)
        options = self.agent_options(algorithm, team, agent_seed)
        if isinstance(algorithm, DQN):
            return DQNAgent(algorithm, epsilon=self.usual_epsilon(), **options)
        if isinstance(algorithm, DDPG):
            return DDPGAgent(algorithm, **options)
        return OffPolicyAgent(algorithm, **options)

    def build_learner(self, agent: "Agent", team: "Team", seed: Seed) -> "Learner":
        from oarlock.agents import OfflineLearner, ReplayLearner

        if self.is_offline:
            gamma = None if agent.mixes else self.gamma
            return OfflineLearner(agent, batch_size=self.batch_size, gamma=gamma, seed=seed)
        return ReplayLearner(agent, **self.learner_options(agent, team, seed))

    def agent_options(self, algorithm: "Algorithm", team: "Team", seed: Seed) -> dict[str, Any]:
        """For ``build_agent``: the arguments that every ``OffPolicyAgent`` takes."""
        from oarlock.agents.frames import Trunks
        from oarlock.algorithms import DQN

        # Single-agent frames skip the normaliser if they go to a Q-network's trunk or a user's
        # Q-network.
        has_trunk = self.model or Trunks(algorithm.model).layers
        is_for_frames = has_trunk and isinstance(algorithm, DQN)
        normaliser = None
        if self.normalise_obs and not (team.frame_shape and is_for_frames):
            normaliser = self.new_normaliser(team, algorithm.model)
        return {
            "team": team,
            "warmup_steps": self.warmup_steps,
            "hold_steps": self.hold_steps,
            "normaliser": normaliser,
            "normalise_rewards": self.normalise_rewards,
            "gamma": self.gamma,
            "seed": seed,
        }

    def learner_options(self, agent: "Agent", team: "Team", seed: Seed) -> dict[str, Any]:
        """For ``build_learner``: a ``ReplayLearner``'s arguments, with its replay."""
        from oarlock.agents import Hindsight
        from oarlock.replay import NStepWindow

        n_step = self.replay.n_step if self.replayed_steps() is None else 1
        goals = self.replay.hindsight
        return ({"hindsight": Hindsight(goals, seed.spawn(1)[0])} if goals else {}) | {
            "replay": self._new_replay(agent, team, seed),
            "batch_size": self.batch_size,
            "warmup_steps": self.warmup_steps,
            "updates_per_step": self.updates_per_step,
            "window": NStepWindow(n_step, self.gamma) if n_step > 1 else None,
            "beta": self.schedule(self.replay.beta),
            "gamma": None if agent.mixes or self.learns_team_value else self.gamma,
        }

    def rows_in_an_update(self) -> tuple[int, str]:
        return self.batch_size * (self.replayed_steps() or 1), "batch_size"

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        names = "warmup_steps updates_per_step hold_steps epsilon noise.sigma replay.capacity"
        names += " replay.n_step replay.prioritised replay.hindsight"
        yield self.is_offline, names, "in a run that learns from data alone"
        yield not self.replay.prioritised, "replay.alpha replay.beta", "without replay.prioritised"
        yield self.normalise_rewards, "reward_scale", "with normalise_rewards"
        yield from super().unused_keys(team)
        yield self.flatten_images, "convolutions", "with flatten_images"

    def replayed_steps(self) -> int | None:
        """The length of the sequences that ``learn`` gets; None for single transitions."""
        return None

    def _new_replay(self, agent: "Agent", team: "Team", seed: Seed) -> "ReplayBuffer":
        from oarlock import replay
        from oarlock.replay.frames import bytes_per_step
        from oarlock.replay.sequences import PrioritisedSequenceBuffer

        keys, length, stack = self.replay, self.replayed_steps(), self._frame_stack(team)
        if length is not None and keys.n_step > 1 and not self.n_step_in_sequences:
            raise InputError(
                f"{self.algorithm} learns from sequences, so it cannot take replay.n_step."
            )
        # Size it for the run's steps, which can exceed total_steps by one round of collection.
        last_round = self.env.copies * (1 + self.cluster.workers * self.cluster.replay_round())
        capacity = min(keys.capacity, (self.total_steps + last_round) * (1 + keys.hindsight))
        rest = 4 * team.action_size + 5 * len(team)  # bytes per step, without observations
        rest += 4 * (keys.n_step > 1) + 10 * keys.prioritised + 12 * (length is not None)
        if "memory" in agent.replayed_notes and (state := agent.initial_state(1)) is not None:
            rest += 4 * state.size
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
