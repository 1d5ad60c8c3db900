"""The keys that all algorithms that learn from rollouts share, and how one is put together."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from oarlock.backend.limits import require_memory
from oarlock.config import Count, Number, ScheduleSpec
from oarlock.errors import InputError
from oarlock.recipes.model_keys import ModelConfig, Widths, require_networks
from oarlock.recipes.shared_keys import Gamma, Recurrent, RewardScale, SequenceSteps

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner
    from oarlock.envs import Team


def _has_negative(spec: Any) -> bool:
    if isinstance(spec, dict | list | tuple):
        return any(map(_has_negative, spec.values() if isinstance(spec, dict) else spec))
    return str(spec).startswith("-")


class OnPolicyConfig(ModelConfig):
    """A subclass gives ``build_model`` and ``build_algorithm``, and ``A2CAgent`` drives them.

    One that adds the keys ``epochs`` and ``minibatches`` is driven by ``PPOAgent``.
    """

    stochastic = True
    may_change: ClassVar[tuple[str, ...]] = (
        *("learning_rate", "entropy_bonus", "value_weight", "max_grad_norm", "rollout_steps"),
        *("gamma", "gae_lambda", "normalise_advantages", "sequence_steps"),
    )

    hidden: Widths | None = None
    """the widths of the dense layers; by default [64, 64], or [512] after a lone agent's frames"""
    recurrent: Recurrent = 0
    sequence_steps: SequenceSteps = 16
    normalise_obs: bool | None = None
    """standardises observations by running statistics, stored with the policy; by default, unless
    they are frames"""
    rollout_steps: Count = Field(16, ge=1)
    """steps of each copy between updates"""
    gamma: Gamma = 0.99
    gae_lambda: Number = Field(0.95, ge=0, le=1)
    """the lambda of the advantages; 1 gives plain n-step returns"""
    reward_scale: RewardScale = 1.0
    normalise_advantages: bool = False
    """standardises advantages over each rollout"""
    normalise_values: bool = False
    """critics learn standardised returns"""
    learning_rate: ScheduleSpec = {"start": 1e-3, "end": 0.0}  # noqa: RUF012 (pydantic copies it)
    """schedule: the optimiser's learning rate"""
    entropy_bonus: ScheduleSpec = 0.01
    """schedule: the weight of the entropy, a positive bonus"""
    value_weight: Number = Field(0.5, ge=0)
    """the weight of the value loss, which is half the squared error"""
    mean_losses: bool = True
    """false sums the losses over the batch, as PARL does"""
    optimizer: Literal["adam", "rmsprop", "muon"] = "adam"
    """`adam`; `rmsprop`, with decay 0.99; or [`muon`](algorithms.md#a2c-and-ppo)"""
    epsilon: Number = Field(1e-5, gt=0)
    """the optimiser's epsilon"""
    max_grad_norm: Number | None = Field(0.5, gt=0)
    """clips the whole model's gradient; for a team or with memory, each actor's and each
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

    def default_threads(self, cores: int) -> int:
        from oarlock.envs.atari import is_atari

        return min(cores, self.env.copies, 8) if is_atari(self.env.id) else 1

    def build_agent(
        self, team: "Team", seed: np.random.SeedSequence, search: Sequence[Path] = ()
    ) -> "Agent":
        if team.frame_shape is not None and self.normalise_obs:
            raise InputError("normalise_obs is not for frames: use centring_steps and frame_scale.")
        model_seed, agent_seed, algorithm_seed = seed.spawn(3)
        model = self._model(team, model_seed, search)
        if self.recurrent and not getattr(model, "memory_size", 0):
            raise InputError(f"recurrent is set, and {type(model).__name__} has no memory.")
        passes = self.model_dump(include={"epochs", "minibatches"})
        normalised = self.normalise_obs is not False and team.frame_shape is None
        return self._agent_class()(
            self.build_algorithm(model, team, algorithm_seed),
            learning_rate=self.schedule(self.learning_rate),
            entropy_bonus=self.schedule(self.entropy_bonus),
            normaliser=self._normaliser(team, model) if normalised else None,
            frame_shape=None if hasattr(model, "action_head") else team.frame_shape,
            seed=agent_seed,
            **passes,
        )

    def build_learner(self, agent: Any, team: "Team", seed: np.random.SeedSequence) -> "Learner":
        rows, key = self._rollout_rows()
        row = 3 * team.obs_size * team.obs_dtype.itemsize + 8 * (team.action_size + team.state_size)
        row += 48 * self.recurrent * len(team)
        require_memory(rows * row, f"A rollout of {rows:,} steps", key)
        keys = {"gamma", "gae_lambda", "normalise_advantages", "reward_scale", "centring_steps"}
        keys |= {"normalise_values", "sequence_steps"}
        return self._learner_class()(agent, self.rollout_steps, **self.model_dump(include=keys))

    def _agent_class(self) -> Any:
        from oarlock.agents import A2CAgent, PPOAgent

        return PPOAgent if self.model_dump(include={"epochs", "minibatches"}) else A2CAgent

    def _learner_class(self) -> Any:
        from oarlock.agents import RolloutLearner

        return RolloutLearner

    def _named_model(self, team: "Team", search: Sequence[Path]) -> Any:
        from oarlock.recipes.user_model import check_policy_value

        model = super()._named_model(team, search)
        check_policy_value(str(self.model), model, team)
        return model

    def _require_networks(self, team: "Team") -> None:
        if team.frame_shape is None:
            hidden = [*([64, 64] if self.hidden is None else self.hidden), 4 * self.recurrent]
            hidden = [width for width in hidden if width]
            actor = [self._widest_input(team), *hidden, max(a.size for a in team.actions)]
            require_networks([actor, [*actor[:-1], 1]] * len(team), *self._rollout_rows())

    def _rollout_rows(self) -> tuple[int, str]:
        steps = min(self.rollout_steps, -(-self.total_steps // self.env.copies))
        return steps * self.env.copies * self._rollouts_at_once(), "rollout_steps or env.copies"
