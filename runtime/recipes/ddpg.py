"""The keys of DDPG and its relatives, and how each is put together from them."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from oarlock.config import Count, Number, ScheduleSpec, Section
from oarlock.limits import require_memory
from oarlock.recipes.model_keys import ModelConfig, Widths, require_networks

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner
    from oarlock.envs import Team

# With fewer multiplications in one matrix product, one thread that skips zeros is as fast as two.
WORK_PER_THREAD = 2**24


class NoiseSection(Section):
    kind: Literal["gaussian", "ou"] = "gaussian"
    sigma: Number = Field(0.2, ge=0)
    theta: Number = Field(0.15, ge=0)
    dt: Number = Field(1.0, gt=0)
    scale: ScheduleSpec = 1.0
    probability: Number = Field(1.0, ge=0, le=1)

    @model_validator(mode="after")
    def _does_not_overshoot(self) -> Self:
        if self.theta * self.dt > 1:
            raise ValueError("theta * dt should be at most 1")
        return self


class ReplaySection(Section):
    capacity: Count = Field(1_000_000, ge=1)
    n_step: Count = Field(1, ge=1, le=1000)
    prioritised: bool = False
    alpha: Number = Field(0.6, ge=0, le=1)
    beta: ScheduleSpec = {"start": 0.4, "end": 1.0}  # noqa: RUF012 (pydantic copies defaults)

    @model_validator(mode="after")
    def _beta_is_a_share(self) -> Self:
        spec = self.beta
        points = spec if isinstance(spec, list) else [(0, spec)]
        values = [spec["start"], spec["end"]] if isinstance(spec, dict) else [v for _, v in points]
        if max(values) > 1:
            raise ValueError("beta should be at most 1")
        return self


class DDPGConfig(ModelConfig):
    algorithm_class: ClassVar[str] = "DDPG"
    for_a_team: ClassVar[str | None] = "iddpg or maddpg"  # None: this one trains teams
    allows_overlap = True
    may_change: ClassVar[tuple[str, ...]] = (
        *("actor_lr", "critic_lr", "tau", "batch_size", "critic_loss", "max_grad_norm"),
        *("noise.sigma", "noise.theta", "noise.scale", "noise.probability", "replay.beta"),
    )

    hidden: Widths = Field([128, 128])
    critic_hidden: Widths | None = None
    gamma: Number = Field(0.99, ge=0, le=1)
    tau: Number = Field(0.01, gt=0, le=1)
    actor_lr: ScheduleSpec = 1e-3
    critic_lr: ScheduleSpec = 1e-3
    batch_size: Count = Field(128, ge=1)
    warmup_steps: Count = Field(1000, ge=0)
    updates_per_step: Number = Field(1.0, gt=0)
    critic_loss: Literal["squared", "huber"] = "squared"
    reward_scale: Number = Field(1.0, gt=0)
    max_grad_norm: Number | None = Field(None, gt=0)
    logit_penalty: Number | None = Field(None, ge=0)  # None: 0.001, or 0 for the user's own model
    normalise_obs: bool = True
    noise: NoiseSection = NoiseSection()
    replay: ReplaySection = ReplaySection()

    def default_threads(self, cores: int) -> int:
        layers = [*pairwise(self.hidden), *pairwise(self.critic_hidden or ())]
        work = min(self.batch_size, 256) * max((a * b for a, b in layers), default=0)
        return max(1, min(cores, 4, work // WORK_PER_THREAD))

    def build_agent(
        self, team: "Team", seed: np.random.SeedSequence, search: Sequence[Path] = ()
    ) -> "Agent":
        if self.for_a_team:
            self.require_one_agent(team, self.for_a_team)
        from oarlock import agents, algorithms, models
        from oarlock.recipes.user_model import build_actor_critic

        kind = getattr(algorithms, self.algorithm_class)
        model_seed, algorithm_seed, agent_seed = seed.spawn(3)
        if self.model is None:
            seen = team.obs_size + team.action_size if kind.central_critics else max(team.obs_sizes)
            actor = [max(team.obs_sizes), *self.hidden, 1]
            critic = [seen, *(self.critic_hidden or self.hidden), 1]
            networks = [actor, *[critic] * (1 + kind.twin_critics)] * len(team)
            require_networks(networks, self.batch_size, "batch_size")
            options = {"twin": kind.twin_critics, "seed": model_seed, **self._model_options(team)}
            model = models.MADDPGModel(team, self.hidden, self.critic_hidden, **options)
        else:
            model = build_actor_critic(self.model, self.model_kwargs, team, kind, search)
        default_penalty = 1e-3 if self.model is None else 0.0
        actor_lr, critic_lr = self.schedule(self.actor_lr), self.schedule(self.critic_lr)
        algorithm = kind(
            model,
            self.gamma,
            self.tau,
            actor_lr(0),
            critic_lr(0),
            huber=self.critic_loss == "huber",
            reward_scale=self.reward_scale,
            max_grad_norm=self.max_grad_norm,
            logit_penalty=default_penalty if self.logit_penalty is None else self.logit_penalty,
            seed=algorithm_seed,
            **self._algorithm_options(),
        )
        noise = agents.GaussianNoise(self.noise.sigma)
        if self.noise.kind == "ou":
            noise = agents.OUNoise(self.noise.sigma, self.noise.theta, self.noise.dt)
        return (agents.MADDPGAgent if kind.central_critics else agents.DDPGAgent)(
            algorithm,
            noise=noise,
            noise_scale=self.schedule(self.noise.scale),
            noise_probability=self.noise.probability,
            warmup_steps=self.warmup_steps,
            actor_lr=actor_lr,
            critic_lr=critic_lr,
            normaliser=agents.Normaliser(team.obs_size) if self.normalise_obs else None,
            seed=agent_seed,
        )

    def build_learner(
        self, agent: "Agent", team: "Team", seed: np.random.SeedSequence
    ) -> "Learner":
        from oarlock.agents import ReplayLearner
        from oarlock.replay import NStepWindow, PrioritisedReplayBuffer, ReplayBuffer

        # A run can pass total_steps by one round, and a replay cut to it must never wrap.
        last_round = self.env.copies * (1 + self.cluster.workers * self.cluster.replay_round())
        capacity = min(self.replay.capacity, self.total_steps + last_round)
        row = 2 * team.obs_size * team.obs_dtype.itemsize + 4 * team.action_size + 5 * len(team)
        require_memory(capacity * row, f"A replay of {capacity:,} rows", "replay.capacity")
        require_memory(4 * self.batch_size * row, "A batch of this size", "batch_size")
        n_step = self.replay.n_step
        return ReplayLearner(
            agent,
            PrioritisedReplayBuffer(capacity, self.replay.alpha, seed)
            if self.replay.prioritised
            else ReplayBuffer(capacity, seed),
            batch_size=self.batch_size,
            warmup_steps=self.warmup_steps,
            updates_per_step=self.updates_per_step,
            window=NStepWindow(n_step, self.gamma) if n_step > 1 else None,
            beta=self.schedule(self.replay.beta),
        )

    def _model_options(self, team: "Team") -> dict[str, Any]:
        return {"local_critics": team.names}

    def _algorithm_options(self) -> dict[str, Any]:
        return {}


class IDDPGConfig(DDPGConfig):
    for_a_team: ClassVar[str | None] = None

    hidden: Widths = Field([64, 64])
    gamma: Number = Field(0.95, ge=0, le=1)
    updates_per_step: Number = Field(0.5, gt=0)
    share_actor: bool = False

    def _model_options(self, team: "Team") -> dict[str, Any]:
        return {"local_critics": team.names, "share_actor": self.share_actor}


class MADDPGConfig(IDDPGConfig):
    algorithm_class = "MADDPG"

    local_critics: list[str] = Field(default_factory=list)

    def _model_options(self, team: "Team") -> dict[str, Any]:
        return {"local_critics": self.local_critics, "share_actor": self.share_actor}


class TD3Config(DDPGConfig):
    algorithm_class = "TD3"
    for_a_team: ClassVar[str | None] = "matd3"

    may_change = ("policy_noise", "noise_clip", "policy_freq")

    policy_noise: Number = Field(0.2, ge=0)
    noise_clip: Number = Field(0.5, ge=0)
    policy_freq: Count = Field(2, ge=1)

    def _algorithm_options(self) -> dict[str, Any]:
        return self.model_dump(include={"policy_noise", "noise_clip", "policy_freq"})


class MATD3Config(MADDPGConfig, TD3Config):
    algorithm_class = "MATD3"
