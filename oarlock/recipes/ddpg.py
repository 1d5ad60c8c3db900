"""The keys of DDPG and its relatives, and how each is put together from them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from numpy.random import SeedSequence
from pydantic import Field, model_validator

from oarlock.config import Count, Number, OffPolicyConfig, ScheduleSpec, Section
from oarlock.config.schema import Unused
from oarlock.config.shared_keys import (
    FALLING_RATE,
    ActorLr,
    CriticKind,
    CriticLoss,
    CriticLr,
    Gamma,
    MaxGradNorm,
    PolicyFreq,
    RewardScale,
    ShareActor,
    Widths,
)

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner
    from oarlock.algorithms import Algorithm
    from oarlock.config import Task
    from oarlock.envs import Team
    from oarlock.models import Model

PolicyNoise = Annotated[Number, Field(ge=0, description="the noise on the target action")]
NoiseClip = Annotated[
    Number, Field(ge=0, description="the limit of the noise on the target action")
]
_TD3_KEYS = ("policy_noise", "noise_clip", "policy_freq")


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
    """the probability that an agent gets any noise in a step"""

    @model_validator(mode="after")
    def _does_not_overshoot(self) -> Self:
        if self.theta * self.dt > 1:
            raise ValueError("theta * dt should be at most 1")
        return self


class DDPGConfig(OffPolicyConfig):
    uses_horizon = True
    twin_critics: ClassVar[bool] = False
    takes_teams: ClassVar[bool] = False
    may_change: ClassVar[tuple[str, ...]] = (
        *("actor_lr", "critic_lr", "tau", "critic_loss", "max_grad_norm"),
        *("noise.sigma", "noise.theta", "noise.scale", "noise.probability"),
    )

    actor_lr: ActorLr = FALLING_RATE
    critic_lr: CriticLr = FALLING_RATE
    critic_loss: CriticLoss = "squared"
    reward_scale: RewardScale = 1.0
    max_grad_norm: MaxGradNorm = None
    logit_penalty: Number | None = Field(None, ge=0)
    """the weight of the actors' mean squared output before tanh or softmax; by default 0.001, or 0
    with `model`"""
    noise: NoiseSection = NoiseSection()

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        return self.usual_replay(task, copies=4, most_updates=500_000)

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.models import MADDPGModel

        options: dict[str, Any] = {"local_critics": team.names}
        options |= self.model_dump(include={"critic", "local_critics", "share_actor", "ensemble"})
        options |= self.model_dump(include={"critic_norm"})
        return MADDPGModel(
            *(team, self.hidden, self.critic_hidden),
            twin=self.twin_critics,
            convolutions=self.convolutions_for(team),
            seed=seed,
            **options,
        )

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import DDPG

        return DDPG(model, **self.algorithm_options(seed))

    def build_agent(self, team: "Team", seed: SeedSequence, search: Sequence[Path] = ()) -> "Agent":
        from oarlock.agents import DDPGAgent, GaussianNoise, OUNoise
        from oarlock.agents.ensemble import EnsembleAgent
        from oarlock.models import MADDPGModel

        if not (self.for_teams or self.takes_teams):
            self.require_one_agent(team, "matd3" if self.twin_critics else "iddpg or maddpg")
        model_seed, algorithm_seed, agent_seed = seed.spawn(3)
        algorithm = self.new_algorithm(team, model_seed, algorithm_seed, search)
        noise = GaussianNoise(self.noise.sigma)
        if self.noise.kind == "ou":
            noise = OUNoise(self.noise.sigma, self.noise.theta, self.noise.dt)
        has_ensemble = isinstance(algorithm.model, MADDPGModel) and algorithm.model.ensemble > 1
        return (EnsembleAgent if has_ensemble else DDPGAgent)(
            algorithm,
            noise=noise,
            noise_scale=self.schedule(self.noise.scale),
            noise_probability=self.noise.probability,
            actor_lr=self.schedule(self.actor_lr),
            critic_lr=self.schedule(self.critic_lr),
            **self.agent_options(algorithm, team, agent_seed),
        )

    def algorithm_options(self, seed: SeedSequence) -> dict[str, Any]:
        """For ``build_algorithm``: the keyword arguments of ``DDPG``, or of ``TD3``."""
        usual_penalty = 1e-3 if self.model is None else 0.0
        keys = {"gamma", "tau", "max_grad_norm", *_TD3_KEYS}
        return self.model_dump(include=keys) | {
            "actor_lr": self.schedule(self.actor_lr)(0),
            "critic_lr": self.schedule(self.critic_lr)(0),
            "reward_scale": 1.0 if self.normalise_rewards else self.reward_scale,
            "huber": self.critic_loss == "huber",
            "logit_penalty": usual_penalty if self.logit_penalty is None else self.logit_penalty,
            "seed": seed,
        }

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        noise = "noise.kind noise.sigma noise.theta noise.dt"
        yield self.noise.probability == 0, f"{noise} noise.scale", "with noise.probability=0"
        yield self.noise.kind != "ou", "noise.theta noise.dt", "without noise.kind=ou"
        yield self.model_dump().get("policy_noise") == 0, "noise_clip", "with policy_noise=0"
        yield from super().unused_keys(team)
        is_discrete = team is not None and not any(action.continuous for action in team.actions)
        yield is_discrete, f"{noise} policy_noise noise_clip", "with discrete actions"


class TD3Config(DDPGConfig):
    uses_horizon = True
    twin_critics = True
    may_change: ClassVar[tuple[str, ...]] = _TD3_KEYS

    policy_noise: PolicyNoise = 0.2
    noise_clip: NoiseClip = 0.5
    policy_freq: PolicyFreq = 2

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import TD3

        return TD3(model, **self.algorithm_options(seed))


class IDDPGConfig(DDPGConfig):
    for_teams = True

    hidden: Widths = Field([64, 64])
    gamma: Gamma = 0.95
    tau: Number = Field(0.02, gt=0, le=1)
    updates_per_step: Number = Field(0.5, gt=0)
    hold_steps: Count = Field(1, ge=1)
    actor_lr: ActorLr = {"start": 2e-3, "end": 0.0}  # noqa: RUF012 (pydantic copies it)
    critic_lr: CriticLr = {"start": 3e-3, "end": 0.0}  # noqa: RUF012
    share_actor: ShareActor = False

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        keys = self.usual_replay(task, copies=4, most_updates=30_000)
        if not any(action.continuous for action in task.team.actions):
            keys["replay.n_step"] = 1  # Gumbel noise changes too many of the later actions
        if task.is_batched:
            keys["batch_size"] = 256
        return keys | task.team_keys(one_value=False)


class MADDPGConfig(IDDPGConfig):
    uses_horizon = True
    reads_state = True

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
        self.require_built_in_model("critic", "ensemble", "infer_policies")
        return self

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import MADDPG, MATD3
        from oarlock.algorithms.inferring import InferringMADDPG, InferringMATD3
        from oarlock.models.inferred import InferredPolicies

        options = self.algorithm_options(seed)
        if not self.infer_policies:
            return (MATD3 if self.twin_critics else MADDPG)(model, **options)
        images = self.convolutions_for(team)
        options["inferred"] = InferredPolicies(team, self.hidden, images, seed.spawn(1)[0])
        return (InferringMATD3 if self.twin_critics else InferringMADDPG)(model, **options)

    def build_learner(self, agent: "Agent", team: "Team", seed: SeedSequence) -> "Learner":
        from oarlock.agents.learners.inferring import InferringLearner

        if not self.infer_policies:
            return super().build_learner(agent, team, seed)
        return InferringLearner(agent, **self.learner_options(agent, team, seed))


class MATD3Config(MADDPGConfig):
    twin_critics = True
    may_change = _TD3_KEYS

    policy_noise: PolicyNoise = 0.2
    noise_clip: NoiseClip = 0.5
    policy_freq: PolicyFreq = 2
