"""The keys of DDPG and its relatives, and how each is put together from them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from oarlock.config import Count, Number, ScheduleSpec, Section
from oarlock.recipes.model_keys import Widths, require_networks
from oarlock.recipes.off_policy import OffPolicyConfig
from oarlock.recipes.shared_keys import CriticKind, CriticLoss, Gamma, RewardScale, ShareActor

if TYPE_CHECKING:
    from oarlock.agents import Agent
    from oarlock.envs import Team


class NoiseSection(Section):
    kind: Literal["gaussian", "ou"] = "gaussian"
    """`gaussian`, or `ou` for Ornstein-Uhlenbeck; for continuous actions"""
    sigma: Number = Field(0.2, ge=0)
    """the noise's strength, where an action ranges over [-1, 1]"""
    theta: Number = Field(0.15, ge=0)
    """OU noise's pull towards zero"""
    dt: Number = Field(1.0, gt=0)
    """OU noise's time step"""
    scale: ScheduleSpec = 1.0
    """schedule: multiplies that noise, and the Gumbel noise on discrete actions"""
    probability: Number = Field(1.0, ge=0, le=1)
    """the chance that an agent gets any noise in a step"""

    @model_validator(mode="after")
    def _does_not_overshoot(self) -> Self:
        if self.theta * self.dt > 1:
            raise ValueError("theta * dt should be at most 1")
        return self


class ActorCriticConfig(OffPolicyConfig):
    """What DDPG and SAC share."""

    algorithm_class: ClassVar[str]
    may_change: ClassVar[tuple[str, ...]] = (
        *("actor_lr", "critic_lr", "tau", "critic_loss", "max_grad_norm"),
    )

    actor_lr: ScheduleSpec = 1e-3
    """schedule: Adam's learning rate for the actors"""
    critic_lr: ScheduleSpec = 1e-3
    """schedule: Adam's learning rate for the critics"""
    critic_loss: CriticLoss = "squared"
    reward_scale: RewardScale = 1.0
    max_grad_norm: Number | None = Field(None, gt=0)
    """clips the gradient of each agent's actor, and of its critics"""

    def build_algorithm(self, model: Any, team: "Team", seed: np.random.SeedSequence) -> Any:
        return self._algorithm(self._kind(), model, team, seed)

    def _algorithm(self, kind: Any, model: Any, team: "Team", seed: np.random.SeedSequence) -> Any:
        return kind(
            model,
            self.gamma,
            self.tau,
            actor_lr=self.schedule(self.actor_lr)(0),
            critic_lr=self.schedule(self.critic_lr)(0),
            huber=self.critic_loss == "huber",
            reward_scale=self.reward_scale,
            max_grad_norm=self.max_grad_norm,
            seed=seed,
            **self._algorithm_options(team),
        )

    def _kind(self) -> Any:
        from oarlock import algorithms

        return getattr(algorithms, self.algorithm_class)

    def _named_model(self, team: "Team", search: Sequence[Path]) -> Any:
        from oarlock.recipes.user_model import check_actor_critic

        model = super()._named_model(team, search)
        check_actor_critic(str(self.model), model, team, self._kind())
        return model

    def _require_networks(self, team: "Team") -> None:
        kind = self._kind()
        actor = [self._widest_input(team), *self.hidden, max(a.size for a in team.actions)]
        halves = 1 + (getattr(self, "critic", None) == "pooled")
        critic = [self._critic_inputs(team), *(self.critic_hidden or self.hidden) * halves, 1]
        actors = getattr(self, "ensemble", 1) + getattr(self, "infer_policies", 0)
        networks = [*[actor] * actors, *[critic] * (1 + kind.twin_critics)] * len(team)
        require_networks(networks, self.batch_size, "batch_size")

    def _critic_inputs(self, team: "Team") -> int:
        if self._kind().central_critics:
            return self._widest_input(team) * len(team) + team.action_size
        return self._widest_input(team) + max(a.size for a in team.actions)

    def _rates(self, algorithm: Any) -> list[tuple[Any, Any]]:
        return [
            (algorithm.actor_optimizer, self.schedule(self.actor_lr)),
            (algorithm.critic_optimizer, self.schedule(self.critic_lr)),
        ]

    def _algorithm_options(self, team: "Team") -> dict[str, Any]:
        return {}


class DDPGConfig(ActorCriticConfig):
    algorithm_class: ClassVar[str] = "DDPG"
    for_a_team: ClassVar[str] = "iddpg or maddpg"  # what to use in its place
    may_change: ClassVar[tuple[str, ...]] = (
        "noise.sigma",
        "noise.theta",
        "noise.scale",
        "noise.probability",
    )

    logit_penalty: Number | None = Field(None, ge=0)
    """the weight of the actors' mean squared output before tanh or softmax; by default 0.001, or 0
    with `model`"""
    noise: NoiseSection = NoiseSection()

    def build_agent(
        self, team: "Team", seed: np.random.SeedSequence, search: Sequence[Path] = ()
    ) -> "Agent":
        if not self.for_teams:
            self.require_one_agent(team, self.for_a_team)
        return super().build_agent(team, seed, search)

    def build_model(self, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock.models import MADDPGModel

        options = {
            "convolutions": self._images(team),
            "twin": self._kind().twin_critics,
            "seed": seed,
            **self._model_options(team),
        }
        return MADDPGModel(team, self.hidden, self.critic_hidden, **options)

    def _agent(self, algorithm: Any, team: "Team", seed: np.random.SeedSequence) -> "Agent":
        from oarlock import agents

        noise = agents.GaussianNoise(self.noise.sigma)
        if self.noise.kind == "ou":
            noise = agents.OUNoise(self.noise.sigma, self.noise.theta, self.noise.dt)
        return self._agent_class(algorithm)(
            algorithm,
            noise=noise,
            noise_scale=self.schedule(self.noise.scale),
            noise_probability=self.noise.probability,
            warmup_steps=self.warmup_steps,
            actor_lr=self.schedule(self.actor_lr),
            critic_lr=self.schedule(self.critic_lr),
            normaliser=self._normaliser(team, algorithm.model) if self.normalise_obs else None,
            seed=seed,
        )

    def _agent_class(self, algorithm: Any) -> Any:
        from oarlock import agents

        return agents.MADDPGAgent if algorithm.central_critics else agents.DDPGAgent

    def _model_options(self, team: "Team") -> dict[str, Any]:
        return {"local_critics": team.names}

    def _algorithm_options(self, team: "Team") -> dict[str, Any]:
        default = 1e-3 if self.model is None else 0.0
        return {"logit_penalty": default if self.logit_penalty is None else self.logit_penalty}


class IDDPGConfig(DDPGConfig):
    for_teams = True

    hidden: Widths = Field([64, 64])
    gamma: Gamma = 0.95
    updates_per_step: Number = Field(0.5, gt=0)
    share_actor: ShareActor = False

    def _model_options(self, team: "Team") -> dict[str, Any]:
        return {"local_critics": team.names, "share_actor": self.share_actor}


class MADDPGConfig(IDDPGConfig):
    algorithm_class = "MADDPG"

    critic: CriticKind = "joint"
    local_critics: list[str] = Field(default_factory=list)
    """the agents whose critic sees only their own observation and action"""
    ensemble: Count = Field(1, ge=1, le=100)
    """the [sub-policies](algorithms.md#ensembles-and-inferred-policies) of each agent"""
    infer_policies: bool = False
    """a critic's target takes the other agents' actions from approximations of their policies"""

    @model_validator(mode="after")
    def _critic_keys_agree(self) -> Self:
        if self.critic == "pooled" and self.local_critics:
            raise ValueError("a pooled critic sees the whole team: local_critics need critic=joint")
        self._require_built_in_model("critic", "ensemble", "infer_policies")
        return self

    def build_algorithm(self, model: Any, team: "Team", seed: np.random.SeedSequence) -> Any:
        if not self.infer_policies:
            return super().build_algorithm(model, team, seed)
        from oarlock.algorithms import inferring
        from oarlock.models.inferred import InferredPolicies

        inferred = InferredPolicies(team, self.hidden, self._images(team), seed.spawn(1)[0])
        kind = getattr(inferring, f"Inferring{self.algorithm_class}")
        return self._algorithm(partial(kind, inferred=inferred), model, team, seed)

    def _learner_class(self) -> Any:
        from oarlock.learners.inferring import InferringLearner

        return InferringLearner if self.infer_policies else super()._learner_class()

    def _agent_class(self, algorithm: Any) -> Any:
        from oarlock.agents.ensemble import EnsembleAgent

        has_ensemble = getattr(algorithm.model, "ensemble", 1) > 1
        return EnsembleAgent if has_ensemble else super()._agent_class(algorithm)

    def _model_options(self, team: "Team") -> dict[str, Any]:
        return self.model_dump(include={"critic", "local_critics", "share_actor", "ensemble"})

    def _critic_inputs(self, team: "Team") -> int:
        if self.critic == "joint":
            return super()._critic_inputs(team)
        from oarlock.models.pooled import kinds_of

        pools = (max(kinds_of(team)) + 2) * max(self.critic_hidden or self.hidden, default=0)
        return self._widest_input(team) + max(a.size for a in team.actions) + pools


class TD3Config(DDPGConfig):
    algorithm_class = "TD3"
    for_a_team = "matd3"

    may_change = ("policy_noise", "noise_clip", "policy_freq")

    policy_noise: Number = Field(0.2, ge=0)
    """the noise on the target action"""
    noise_clip: Number = Field(0.5, ge=0)
    """the limit of the noise on the target action"""
    policy_freq: Count = Field(2, ge=1)
    """critic updates for each update of the actors and targets"""

    def _algorithm_options(self, team: "Team") -> dict[str, Any]:
        own = self.model_dump(include={"policy_noise", "noise_clip", "policy_freq"})
        return super()._algorithm_options(team) | own


class MATD3Config(MADDPGConfig, TD3Config):
    algorithm_class = "MATD3"
