"""The keys of A2C and PPO, and how each is put together from them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from oarlock.backend.limits import require_memory
from oarlock.config import Count, Number, ScheduleSpec
from oarlock.errors import InputError
from oarlock.recipes.model_keys import ModelConfig, Widths, require_networks

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner
    from oarlock.envs import Team
    from oarlock.kernels.conv import Geometry

LEAST_SEEN = 0.95  # of a frame's side; the Nature network sees 92 of 96
Convolution = Annotated[Widths, Field(min_length=3, max_length=3)]


def _has_negative(spec: Any) -> bool:
    if isinstance(spec, dict | list | tuple):
        return any(map(_has_negative, spec.values() if isinstance(spec, dict) else spec))
    return str(spec).startswith("-")


def _warn_of_blind_edges(geometry: "Geometry") -> None:
    sides = zip(("rows", "columns"), geometry.frame_shape[1:], geometry.seen, strict=True)
    for name, size, seen in sides:
        if seen < LEAST_SEEN * size:
            logging.getLogger("oarlock").warning(
                f"The convolutions' strides leave the last {size - seen} of the frames' {size} "
                f"{name} unseen. Change the frames' size, or the convolutions."
            )


class A2CConfig(ModelConfig):
    algorithm_class: ClassVar[str] = "A2C"
    may_change: ClassVar[tuple[str, ...]] = (
        *("learning_rate", "entropy_bonus", "value_weight", "max_grad_norm", "rollout_steps"),
        *("gamma", "gae_lambda", "normalise_advantages"),
    )

    hidden: Widths | None = None  # None: [64, 64], or [512] after convolutions
    convolutions: list[Convolution] | None = Field(None, min_length=1)
    frame_scale: Number = Field(255.0, gt=0)
    normalise_features: bool = False
    centring_steps: Count = Field(0, ge=0)
    normalise_obs: bool | None = None  # None: unless they are frames
    rollout_steps: Count = Field(16, ge=1)
    gamma: Number = Field(0.99, ge=0, le=1)
    gae_lambda: Number = Field(0.95, ge=0, le=1)
    reward_scale: Number = Field(1.0, gt=0)
    normalise_advantages: bool = False
    learning_rate: ScheduleSpec = {"start": 1e-3, "end": 0.0}  # noqa: RUF012 (pydantic copies it)
    entropy_bonus: ScheduleSpec = 0.01
    value_weight: Number = Field(0.5, ge=0)
    mean_losses: bool = True
    optimizer: Literal["adam", "rmsprop", "muon"] = "adam"
    epsilon: Number = Field(1e-5, gt=0)
    max_grad_norm: Number | None = Field(0.5, gt=0)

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
        self.require_one_agent(team, "iddpg, maddpg or matd3")
        from oarlock import agents, algorithms

        model_seed, agent_seed = seed.spawn(2)
        algorithm = getattr(algorithms, self.algorithm_class)(
            self._build_model(team, model_seed, search),
            self.value_weight,
            **self.model_dump(include={"mean_losses", "optimizer", "epsilon", "max_grad_norm"}),
            **self.model_dump(include={"clip_range"}),
        )
        normalised = self.normalise_obs is not False and team.frame_shape is None
        agent = getattr(agents, f"{self.algorithm_class}Agent")(
            algorithm,
            learning_rate=self.schedule(self.learning_rate),
            entropy_bonus=self.schedule(self.entropy_bonus),
            normaliser=agents.Normaliser(team.obs_size) if normalised else None,
            frame_shape=team.frame_shape,
            seed=agent_seed,
            **self.model_dump(include={"epochs", "minibatches"}),
        )
        if self.centring_steps and not agent.trunks:
            raise InputError("centring_steps is for frames, and a model with Oarlock's ConvNet.")
        return agent

    def build_learner(self, agent: Any, team: "Team", seed: np.random.SeedSequence) -> "Learner":
        from oarlock.agents import RolloutLearner

        rows, key = self._rollout_rows()
        needed = 3 * rows * team.obs_size * team.obs_dtype.itemsize
        require_memory(needed, f"A rollout of {rows:,} steps", key)
        for trunk in agent.trunks:
            _warn_of_blind_edges(trunk.geometry)
        # A user's model might run its trunk on other inputs too; on a cluster, others act.
        if self.model is None and not self.cluster.workers:
            agent._reuse_forward_passes(rows)
        keys = {"gamma", "gae_lambda", "normalise_advantages", "reward_scale", "centring_steps"}
        return RolloutLearner(agent, self.rollout_steps, **self.model_dump(include=keys))

    def _build_model(
        self, team: "Team", seed: np.random.SeedSequence, search: Sequence[Path]
    ) -> Any:
        from oarlock import models
        from oarlock.recipes.user_model import build_policy_value_model

        if team.frame_shape is not None and self.normalise_obs:
            raise InputError("normalise_obs is not for frames: use centring_steps and frame_scale.")
        if self.model is not None:
            return build_policy_value_model(self.model, self.model_kwargs, team, search)
        action = team.actions[0]
        if team.frame_shape is None:
            if self.convolutions:
                raise InputError(
                    f"convolutions need uint8 images, which {self.env.id} does not give."
                )
            if self.normalise_features:
                raise InputError(f"normalise_features is for frames, which {self.env.id} lacks.")
            hidden = [64, 64] if self.hidden is None else self.hidden
            require_networks([[team.obs_size, *hidden, 1]] * 2, *self._rollout_rows())
            return models.A2CModel(team.obs_size, action, hidden, seed=seed)
        if self.hidden == []:
            raise InputError("hidden needs at least one width after convolutions.")
        layers = (self.convolutions, self.hidden or [512])
        self._require_trunk(team.frame_shape, *layers)
        options = self.model_dump(include={"frame_scale", "normalise_features"})
        return models.AtariModel(action, team.frame_shape, *layers, seed=seed, **options)

    def _rollout_rows(self) -> tuple[int, str]:
        steps = min(self.rollout_steps, -(-self.total_steps // self.env.copies))
        return steps * self.env.copies * max(self.cluster.workers, 1), "rollout_steps or env.copies"

    def _require_trunk(self, frame_shape: Sequence[int], convolutions: Any, hidden: Any) -> None:
        from oarlock.models.conv import default_convolutions

        channels, height, width = sorted([1, *frame_shape][-3:])
        filters = 0
        for out, kernel, stride in convolutions or default_convolutions(height):
            filters += channels * kernel**2 * out
            channels, height, width = (
                out,
                *(max(n - kernel, 0) // stride + 1 for n in (height, width)),
            )
        require_memory(5 * 4 * filters, "Convolutions of these sizes", "convolutions")
        dense = [channels * height * width, *hidden, 1]
        require_networks([[int(np.prod(frame_shape))], dense], *self._rollout_rows())


class PPOConfig(A2CConfig):
    algorithm_class = "PPO"
    allows_overlap = True  # its ratio is to the policy that acted
    may_change = ("clip_range", "epochs", "minibatches")

    rollout_steps: Count = Field(256, ge=1)
    normalise_advantages: bool = True
    clip_range: Number = Field(0.2, gt=0)
    epochs: Count = Field(8, ge=1)
    minibatches: Count = Field(4, ge=1)
