"""The keys of BC and TD3+BC, and how each is put together from them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.random import SeedSequence
from pydantic import Field

from oarlock.config import Count, Number, ScheduleSpec
from oarlock.config.model_keys import ModelConfig
from oarlock.config.schema import Unused
from oarlock.config.shared_keys import FALLING_RATE, CriticNorm, ShareActor, Widths
from oarlock.errors import InputError
from oarlock.recipes.ddpg import TD3Config

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner
    from oarlock.algorithms import Algorithm
    from oarlock.config import Task
    from oarlock.envs import Team
    from oarlock.models import Model


class BCConfig(ModelConfig):
    learns_offline, needs_rewards = True, False
    may_change: ClassVar[tuple[str, ...]] = ("batch_size", "learning_rate")

    hidden: Widths = Field([128, 128])
    """the widths of the hidden layers"""
    batch_size: Count = Field(256, ge=1)
    """logged steps in an update"""
    learning_rate: ScheduleSpec = FALLING_RATE
    """schedule: Adam's learning rate"""
    normalise_obs: bool = True
    """standardises observations by running statistics, stored with the policy"""
    share_actor: ShareActor = False

    def usual_steps(self, task: "Task") -> int:
        return task.updates_for(passes=50, batch_size=self.batch_size, least=2000, most=50_000)

    def rows_in_an_update(self) -> tuple[int, str]:
        return self.batch_size, "batch_size"

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.models import ActorModel

        options: Any = {
            "share_actor": self.share_actor,
            "convolutions": self.convolutions_for(team),
        }
        return ActorModel(team, self.hidden, seed=seed, **options)

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import BC

        return BC(model, self.schedule(self.learning_rate)(0), seed=seed)

    def build_agent(self, team: "Team", seed: SeedSequence, search: Sequence[Path] = ()) -> "Agent":
        from oarlock.agents import ExploringAgent, Sampling

        model_seed, algorithm_seed, agent_seed = seed.spawn(3)
        bc = self.new_algorithm(team, model_seed, algorithm_seed, search)
        return ExploringAgent(
            *(bc, Sampling(), team),
            rates=[(bc.optimizer, self.schedule(self.learning_rate))],
            normaliser=self.new_normaliser(team, bc.model) if self.normalise_obs else None,
            seed=agent_seed,
        )

    def build_learner(self, agent: "Agent", team: "Team", seed: SeedSequence) -> "Learner":
        from oarlock.agents import OfflineLearner

        return OfflineLearner(agent, batch_size=self.batch_size, seed=seed)


class TD3BCConfig(TD3Config):
    starts_from_data, learns_offline, action_kind = False, True, "continuous"
    takes_teams = True
    may_change: ClassVar[tuple[str, ...]] = ("actor_penalty", "critic_penalty")

    batch_size: Count = Field(256, ge=1)
    critic_norm: CriticNorm = "layer"
    actor_penalty: Number = Field(0.05, ge=0)
    """the weight of the squared distance from the logged action, in the actor's loss. A higher one
    stays nearer the log"""
    critic_penalty: Number = Field(0.002, ge=0)
    """the weight of that distance in the critics' target"""
    share_actor: ShareActor = False

    def usual_steps(self, task: "Task") -> int:
        return task.updates_for(passes=100, batch_size=self.batch_size, least=20_000, most=200_000)

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import TD3BC

        if any(action.choices for action in team.actions):
            raise InputError(
                "td3bc needs continuous actions, and these are choices. Use dqn or bc."
            )
        penalties = self.model_dump(include={"actor_penalty", "critic_penalty"})
        return TD3BC(model, **self.algorithm_options(seed) | penalties | {"logit_penalty": 0.0})

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        yield True, "logit_penalty", "in td3bc"
        yield from super().unused_keys(team)

    def build_learner(self, agent: "Agent", team: "Team", seed: SeedSequence) -> "Learner":
        from oarlock.agents import OfflineLearner

        options: Any = {"batch_size": self.batch_size, "gamma": self.gamma, "seed": seed}
        return OfflineLearner(agent, next_actions=True, **options)
