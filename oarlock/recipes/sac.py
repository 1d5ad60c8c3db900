"""The keys of SAC, and how it is put together from them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.random import SeedSequence
from pydantic import Field

from oarlock.config import Number, OffPolicyConfig, ScheduleSpec
from oarlock.config.schema import Unused
from oarlock.config.shared_keys import (
    FALLING_RATE,
    ActorLr,
    CriticLoss,
    CriticLr,
    MaxGradNorm,
    RewardScale,
    ShareActor,
)

if TYPE_CHECKING:
    from oarlock.agents import Agent
    from oarlock.algorithms import Algorithm
    from oarlock.config import Task
    from oarlock.envs import Team
    from oarlock.models import Model


class SACConfig(OffPolicyConfig):
    uses_horizon = True
    stochastic = True
    may_change: ClassVar[tuple[str, ...]] = (
        "actor_lr",
        "critic_lr",
        "alpha_lr",
        "tau",
        "critic_loss",
        "max_grad_norm",
    )

    actor_lr: ActorLr = FALLING_RATE
    critic_lr: CriticLr = FALLING_RATE
    critic_loss: CriticLoss = "squared"
    reward_scale: RewardScale = 1.0
    max_grad_norm: MaxGradNorm = None
    alpha: Number = Field(0.02, gt=0)
    """the initial temperature"""
    alpha_lr: ScheduleSpec = 1e-3
    """schedule: the temperature's learning rate"""
    tune_alpha: bool = True
    """whether the temperature is tuned"""
    target_entropy: Number | None = None
    """each agent's target entropy; by default, [by its actions](algorithms.md#sac)"""
    share_actor: ShareActor = False

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        return self.usual_replay(task, copies=4, most_updates=500_000)

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.models import SACModel

        return SACModel(
            *(team, self.hidden, self.critic_hidden),
            share_actor=self.share_actor,
            convolutions=self.convolutions_for(team),
            seed=seed,
        )

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import SAC

        # The papers' -1 for each continuous value; for choices, half of the most that there can be.
        usual = [0.5 * sum(map(math.log, a.choices)) - a.continuous for a in team.actions]
        return SAC(model, **self.algorithm_options(usual, seed))

    def algorithm_options(self, usual_entropy: Any, seed: SeedSequence) -> dict[str, Any]:
        """For ``build_algorithm``: the keyword arguments of ``SAC``."""
        wanted = usual_entropy if self.target_entropy is None else self.target_entropy
        return self.model_dump(include={"gamma", "tau", "alpha", "max_grad_norm"}) | {
            "actor_lr": self.schedule(self.actor_lr)(0),
            "critic_lr": self.schedule(self.critic_lr)(0),
            "target_entropy": wanted if self.tune_alpha else None,
            "huber": self.critic_loss == "huber",
            "reward_scale": 1.0 if self.normalise_rewards else self.reward_scale,
            "seed": seed,
        }

    def build_agent(self, team: "Team", seed: SeedSequence, search: Sequence[Path] = ()) -> "Agent":
        from oarlock.agents import OffPolicyAgent

        model_seed, algorithm_seed, agent_seed = seed.spawn(3)
        sac = self.new_algorithm(team, model_seed, algorithm_seed, search)
        rates = [
            (sac.actor_optimizer, self.schedule(self.actor_lr)),
            (sac.critic_optimizer, self.schedule(self.critic_lr)),
        ]
        if self.tune_alpha:
            rates.append((sac.alpha_optimizer, self.schedule(self.alpha_lr)))
        return OffPolicyAgent(sac, rates=rates, **self.agent_options(sac, team, agent_seed))

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        yield not self.tune_alpha, "alpha_lr target_entropy", "with tune_alpha=false"
        yield from super().unused_keys(team)
