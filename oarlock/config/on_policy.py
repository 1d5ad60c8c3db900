"""The keys of algorithms that learn from rollouts, and how one is put together from them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, field_validator

from oarlock.backend.limits import require_memory
from oarlock.config.model_keys import ModelConfig, Seed
from oarlock.config.schema import Unused
from oarlock.config.shared_keys import Gamma, Recurrent, RewardScale, SequenceSteps, Widths
from oarlock.config.values import Count, Number, ScheduleSpec, power_of_two
from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner, Normaliser
    from oarlock.config.rules import Task
    from oarlock.envs import Team
    from oarlock.models import Model

MOST_VALUES = 2**24  # observed in a rollout whose size is by rule


class RolloutConfig(ModelConfig):
    """For any algorithm that learns from rollouts. A subclass gives all four ``build_`` methods."""

    may_change: ClassVar[tuple[str, ...]] = ("rollout_steps", "gamma", "sequence_steps")
    when_absent: ClassVar[dict[str, Any]] = {"normalise_values": False}

    hidden: Widths | None = None
    """the widths of the dense layers; by default [64, 64], or [512] after a single agent's
    convolutions"""
    recurrent: Recurrent = 0
    sequence_steps: SequenceSteps = 16
    normalise_obs: bool | None = None
    """standardises observations by running statistics, stored with the policy; by default, unless
    they are frames"""
    rollout_steps: Count = Field(16, ge=1)
    """steps of each copy between updates"""
    gamma: Gamma = 0.99
    normalise_values: bool = True
    """critics learn standardised returns, so that [the rewards' units](defaults.md#units) do not
    matter"""
    reward_scale: RewardScale = 1.0

    def new_normaliser(self, team: "Team", model: "Model") -> "Normaliser | None":
        """None if ``normalise_obs`` says so, or by default for a lone agent's frames."""
        if team.frame_shape is not None and self.normalise_obs:
            raise InputError("normalise_obs is not for frames: use centring_steps and frame_scale.")
        if team.frame_shape is not None or self.normalise_obs is False:
            return None
        return super().new_normaliser(team, model)

    def learner_options(self, agent: "Agent", team: "Team") -> dict[str, Any]:
        """For ``build_learner``: a ``RolloutLearner``'s arguments, apart from its targets.

        If the config has the keys ``epochs`` and ``minibatches``, they give its ``passes``.
        """
        from oarlock.agents import ExploringAgent, Passes, PPOAgent

        if self.recurrent and agent.initial_state(1) is None:
            raise InputError(
                f"recurrent is set, and {type(agent.alg.model).__name__} has no memory."
            )
        rows, key = self.rows_in_an_update()
        row = 3 * team.obs_size * team.obs_dtype.itemsize + 8 * (team.action_size + team.state_size)
        row += 48 * self.recurrent * len(team)
        require_memory(rows * row, f"A rollout of {rows:,} steps", key)
        options = self.model_dump(
            include={"rollout_steps", "gamma", "normalise_values", "reward_scale", "sequence_steps"}
        )
        passes = self.model_dump(include={"epochs", "minibatches"})
        # A PPOAgent makes the passes itself.
        if passes and isinstance(agent, ExploringAgent) and not isinstance(agent, PPOAgent):
            options["passes"] = Passes(**{"epochs": 4, "minibatches": 4} | passes, rng=agent.rng)
        return options

    def usual_steps(self, task: "Task") -> int:
        if task.has_large_frames:
            return 2_400_000
        return 5_000_000 if task.is_batched else 1_000_000

    def usual_rollout(self, task: "Task", rows: int | None = None) -> dict[str, Any]:
        """For ``usual_keys``: the copies, and their steps, that give a rollout about ``rows``.

        By default ``rows`` grows with the square root of the run's length, up to 4,096. A short
        run gets fewer, but never fewer than the default of ``rollout_steps``.
        """
        if rows is None:
            wanted = min(4 * math.sqrt(self.total_steps), MOST_VALUES / task.team.obs_size, 4096)
            rows = power_of_two(wanted)
        fewest = type(self).model_fields["rollout_steps"].default
        rows = max(min(rows, power_of_two(self.total_steps / 64)), fewest)
        is_given = "rollout_steps" in self.model_fields_set
        least = self.rollout_steps if is_given else min(max(rows // 16, 1), 16)
        copies = self.usual_copies(task, min(rows // least, 256 if task.is_batched else 16))
        steps = max(rows // (copies * self.rollouts_at_once()), least)
        return {"env.copies": copies, "rollout_steps": steps}

    def rows_in_an_update(self) -> tuple[int, str]:
        steps = min(self.rollout_steps, -(-self.total_steps // self.env.copies))
        return steps * self.env.copies * self.rollouts_at_once(), "rollout_steps or env.copies"

    def default_threads(self, cores: int) -> int:
        from oarlock.envs.atari import is_atari

        return min(cores, self.env.copies, 8) if is_atari(self.env.id) else 1

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        yield from super().unused_keys(team)
        yield self.normalise_values, "reward_scale", "with normalise_values"
        # A user's model may have a memory of its own.
        yield not (self.recurrent or self.model), "sequence_steps", "without recurrent"


class OnPolicyConfig(RolloutConfig):
    """A subclass gives ``build_model`` and ``build_algorithm``, and ``A2CAgent`` drives them.

    With the keys ``epochs`` and ``minibatches``, it makes PPO's passes over each rollout.
    """

    stochastic = True
    when_absent: ClassVar[dict[str, Any]] = {"bounds_weight": 0.0}
    may_change: ClassVar[tuple[str, ...]] = (
        *("learning_rate", "entropy_bonus", "value_weight", "max_grad_norm"),
        *("gae_lambda", "normalise_advantages"),
    )

    gae_lambda: Number = Field(0.95, ge=0, le=1)
    """the lambda of the advantages; 1 gives plain n-step returns"""
    normalise_advantages: bool = True
    """standardises advantages over each rollout"""
    learning_rate: ScheduleSpec = {"start": 1e-3, "end": 0.0}  # noqa: RUF012 (pydantic copies it)
    """schedule: the optimiser's learning rate"""
    entropy_bonus: ScheduleSpec = 0.01
    """schedule: the weight of the entropy, a positive bonus"""
    value_weight: Number = Field(0.5, ge=0)
    """the weight of the value loss, which is half the squared error"""
    bounds_weight: Number = Field(1.0, ge=0)
    """the weight of a penalty on mean actions that lie outside their bounds"""
    mean_losses: bool = True
    """false sums the losses over the batch, as PARL does"""
    optimizer: Literal["adam", "rmsprop", "muon"] = "adam"
    """`adam`; `rmsprop`, with decay 0.99; or [`muon`](algorithms.md#a2c-and-ppo)"""
    epsilon: Number = Field(1e-5, gt=0)
    """the optimiser's epsilon"""
    max_grad_norm: Number | None = Field(0.5, gt=0)
    """clips the whole model's gradient; for a team or a recurrent policy, each actor's and each
    critic's"""

    @field_validator("entropy_bonus", mode="before")
    @classmethod
    def _is_a_bonus(cls, spec: Any) -> Any:
        if _has_negative(spec):
            raise ValueError(
                "should be positive: it is a bonus, and a negative one would reward collapsing the "
                "policy. PARL's entropy_coeff of -0.01 is 0.01 here"
            )
        return spec

    def build_agent(self, team: "Team", seed: Seed, search: Sequence[Path] = ()) -> "Agent":
        from oarlock.agents import A2CAgent
        from oarlock.algorithms import OnPolicyAlgorithm
        from oarlock.models import adapted

        model_seed, agent_seed, algorithm_seed = seed.spawn(3)
        algorithm = self.new_algorithm(team, model_seed, algorithm_seed, search)
        if not isinstance(algorithm, OnPolicyAlgorithm):
            raise InputError(
                f"algorithm: {self.algorithm}: build_algorithm() must return a subclass of A2C, "
                f"PPO or OnPolicyAlgorithm, not a {type(algorithm).__name__}. For any other kind, "
                "subclass RolloutConfig."
            )
        return A2CAgent(
            algorithm,
            learning_rate=self.schedule(self.learning_rate),
            entropy_bonus=self.schedule(self.entropy_bonus),
            normaliser=self.new_normaliser(team, algorithm.model),
            frame_shape=None if adapted(algorithm.model).action_head else team.frame_shape,
            log_probs=bool(self.model_dump(include={"epochs", "minibatches"})),
            seed=agent_seed,
        )

    def build_learner(self, agent: "Agent", team: "Team", seed: Seed) -> "Learner":
        from oarlock.agents import RolloutLearner

        return RolloutLearner(agent, **self.learner_options(agent, team))

    def learner_options(self, agent: "Agent", team: "Team") -> dict[str, Any]:
        """Adds the arguments for GAE targets."""
        keys = {"gae_lambda", "normalise_advantages", "centring_steps"}
        return super().learner_options(agent, team) | self.model_dump(include=keys)

    def usual_self_play(self, task: "Task") -> dict[str, Any]:
        """For PPO's ``usual_keys``, in a game of turns."""
        assert task.game is not None
        keys = self.usual_rollout(task)
        keys |= {"hidden": [128, 128], "epochs": 4, "gae_lambda": 0.8}
        keys |= {"gamma": 1.0 if task.game.is_short else 0.99}
        if not task.game.is_uncertain:
            keys |= {"learning_rate": {"start": 1e-3, "end": 0.0}}
            return keys | {"entropy_bonus": {"start": 0.2, "end": 0.02}}
        # A slower magnet leaves the policy too random. With a faster one, or a lower rate, play
        # circles in the positions that are seldom reached.
        updates = 16 * self.total_steps / (keys["env.copies"] * keys["rollout_steps"])
        keys |= {"magnet": 0.5, "magnet_tau": min(float(f"{15 / updates:.1g}"), 0.1)}
        keys |= {"learning_rate": {"start": 3e-3, "end": 0.0}}
        return keys | {"entropy_bonus": {"start": 0.06, "end": 0.02}}

    def self_play_options(self) -> dict[str, Any]:
        """For ``build_algorithm``: the options of ``PPO``'s magnet and barrier."""
        return self.model_dump(include={"magnet", "magnet_tau", "barrier"})

    def optimizer_options(self) -> dict[str, Any]:
        """For ``build_algorithm``: the keyword arguments of an ``OnPolicyAlgorithm``."""
        return self.model_dump(
            include={"mean_losses", "optimizer", "epsilon", "max_grad_norm", "bounds_weight"}
        )


def _has_negative(spec: Any) -> bool:
    if isinstance(spec, dict | list | tuple):
        return any(map(_has_negative, spec.values() if isinstance(spec, dict) else spec))
    return str(spec).startswith("-")
