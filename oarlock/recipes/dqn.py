"""The keys of DQN, IQL, VDN and QMIX, and how each is put together from them."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from oarlock.config import Count, Number, OffPolicyConfig, ScheduleSpec
from oarlock.config.values import largest_value
from oarlock.errors import InputError
from oarlock.recipes.model_keys import Widths, require_networks
from oarlock.recipes.shared_keys import (
    CriticLoss,
    FrameScale,
    Gamma,
    NormaliseFeatures,
    Recurrent,
    SequenceSteps,
    ShareActor,
)
from oarlock.schedules import linear

if TYPE_CHECKING:
    from oarlock.agents import Agent
    from oarlock.envs import EnvBatch, Team

PROBE_STEPS, PROBE_COPIES = 200, 2048


class DQNConfig(OffPolicyConfig):
    algorithm_class: ClassVar[str] = "DQN"
    n_step_in_sequences = True
    may_change: ClassVar[tuple[str, ...]] = (
        *("learning_rate", "epsilon", "tau", "target_every", "double", "critic_loss"),
        "max_grad_norm",
    )

    hidden: Widths | None = None  # type: ignore[assignment]
    """the widths of the dense layers. By default [128, 128], or [64, 64] for teams; one layer with
    `recurrent`, and [512] for frames"""
    batch_size: Count = Field(32, ge=1)
    updates_per_step: Number = Field(0.25, gt=0)
    learning_rate: ScheduleSpec = {"start": 1e-3, "end": 0.0}  # noqa: RUF012 (pydantic copies it)
    """schedule: Adam's learning rate"""
    epsilon: ScheduleSpec | None = None
    """schedule: the chance of a random action. By default it falls from 1 to 0.05 over a fifth of
    the run"""
    target_every: Count = Field(1, ge=1)
    """updates between the target's moves by `tau`; with `tau: 1` it is copied"""
    double: bool = True
    """the learning network chooses the target's action"""
    dueling: bool = False
    """learns a state's value apart from each choice's advantage"""
    critic_loss: CriticLoss = "squared"
    max_grad_norm: Number | None = Field(10.0, gt=0)
    """clips each agent's gradient; with a mixer, the whole model's"""
    normalise_rewards: bool = False
    """standardises rewards in the target"""
    td_lambda: Number = Field(0.0, ge=0, le=1)
    """above 0, targets are lambda returns; not with `replay.n_step`"""
    recurrent: Recurrent = 0
    sequence_steps: SequenceSteps = 16
    frame_scale: FrameScale = 255.0
    normalise_features: NormaliseFeatures = False

    @field_validator("epsilon")
    @classmethod
    def _is_a_chance(cls, spec: Any) -> Any:
        if spec is not None and largest_value(spec) > 1:
            raise ValueError("should be at most 1: it is the chance of a random action")
        return spec

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.td_lambda and self.replay.n_step > 1:
            raise ValueError("choose td_lambda or replay.n_step: each sets a return's length")
        return self

    def build_agent(
        self, team: "Team", seed: np.random.SeedSequence, search: Sequence[Path] = ()
    ) -> "Agent":
        for name, action in zip(team.names, team.actions, strict=True):
            if action.continuous:
                instead = "matd3, maddpg or mappo" if len(team) > 1 else "sac, td3 or ppo"
                whose = f"{name!r} of " * (len(team) > 1)
                raise InputError(
                    f"{self.algorithm} needs discrete actions, and {whose}{self.env.id} has "
                    f"continuous ones. Use {instead}."
                )
        if not self.for_teams:
            self.require_one_agent(team, "iql, vdn or qmix")
        return super().build_agent(team, seed, search)

    def build_model(self, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock.models import DQNModel

        return DQNModel(team, self._widths(team), seed=seed, **self._model_options(team))

    def build_algorithm(self, model: Any, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock import algorithms

        keys = {"gamma", "tau", "target_every", "double", "td_lambda", "max_grad_norm"}
        return getattr(algorithms, self.algorithm_class)(
            model,
            lr=self.schedule(self.learning_rate)(0),
            n_step=self.replay.n_step,
            huber=self.critic_loss == "huber",
            **self.model_dump(include=keys),
        )

    def replayed_steps(self) -> int | None:
        return self.sequence_steps if self.recurrent or self.td_lambda else None

    def default_threads(self, cores: int) -> int:
        from oarlock.envs.atari import is_atari

        return min(cores, 4) if is_atari(self.env.id) else super().default_threads(cores)

    def _widths(self, team: "Team") -> list[int]:
        if self.hidden is not None:
            return self.hidden
        if team.frame_shape is not None and self._images(team):
            return [512]
        return [64 if self.for_teams else 128] * (1 if self.recurrent else 2)

    def _model_options(self, team: "Team") -> dict[str, Any]:
        keys = {"dueling", "share_actor", "recurrent", "frame_scale", "normalise_features"}
        return {"convolutions": self._images(team), **self.model_dump(include=keys)}

    def _named_model(self, team: "Team", search: Sequence[Path]) -> Any:
        from oarlock.recipes.user_model import check_q_network

        model = super()._named_model(team, search)
        check_q_network(str(self.model), model, team, bool(self.recurrent))
        return model

    def _require_networks(self, team: "Team") -> None:
        hidden = [*self._widths(team), *[4 * self.recurrent] * bool(self.recurrent)]
        network = [self._widest_input(team), *hidden, max(a.size for a in team.actions)]
        rows = self.batch_size * (self.replayed_steps() or 1)
        require_networks([network] * len(team), rows, "batch_size")

    def _agent(self, algorithm: Any, team: "Team", seed: np.random.SeedSequence) -> "Agent":
        from oarlock.agents import DQNAgent

        usual = linear(1, 0.05, max(self.total_steps // 5, 1))
        are_frames = team.frame_shape is not None and (self.model or self._images(team))
        normalised = self.normalise_obs and not are_frames
        return DQNAgent(
            algorithm,
            team,
            epsilon=usual if self.epsilon is None else self.schedule(self.epsilon),
            warmup_steps=self.warmup_steps,
            learning_rate=self.schedule(self.learning_rate),
            normalise_rewards=self.normalise_rewards,
            normaliser=self._normaliser(team, algorithm.model) if normalised else None,
            seed=seed,
        )


class IQLConfig(DQNConfig):
    algorithm_class = "IQL"
    for_teams = True

    gamma: Gamma = 0.95
    normalise_rewards: bool = True
    share_actor: ShareActor = False


class VDNConfig(IQLConfig):
    algorithm_class = "VDN"
    learns_team_value = True

    def check_envs(self, envs: "EnvBatch") -> None:
        """Random play shows most rewards that differ. The agent refuses any that it missed."""
        from oarlock.envs import make_envs
        from oarlock.envs.grids.batch import GridBatch

        if self.env.common_reward or len(envs.team) == 1:
            return
        if isinstance(getattr(envs, "unwrapped", envs), GridBatch):  # quick, and it seldom pays
            with closing(make_envs(self.env.id, PROBE_COPIES, self.env.kwargs)) as many:
                _play_for_one_reward(many, PROBE_STEPS)
        else:
            _play_for_one_reward(envs, min(PROBE_STEPS, self.total_steps))


def _play_for_one_reward(envs: "EnvBatch", steps: int) -> None:
    from oarlock.agents.dqn import require_one_reward
    from oarlock.models import ActionHead

    head, rng, obs = ActionHead(envs.team.actions), np.random.default_rng(0), envs.reset(0)
    for _ in range(steps):
        step = envs.step(head.choose(rng.random((envs.copies, head.size)), obs.mask))
        require_one_reward(step.reward, obs.alive, envs.team)
        obs = step.obs


class QMIXConfig(VDNConfig):
    algorithm_class = "QMIX"

    mixer_width: Count = Field(32, ge=1, le=4096)
    """the width of the mixing layer"""
    mixer_hidden: Count = Field(64, ge=1, le=4096)
    """the width of the hypernetworks' hidden layer"""

    def build_model(self, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock.models import QMIXModel

        sizes = self.model_dump(include={"mixer_width", "mixer_hidden"})
        return QMIXModel(team, self._widths(team), seed=seed, **sizes, **self._model_options(team))

    def _named_model(self, team: "Team", search: Sequence[Path]) -> Any:
        model = super()._named_model(team, search)
        if not callable(getattr(model, "mixer", None)):
            raise InputError(f"model: {self.model} has no `mixer`. Subclass QMIXModel.")
        return model
