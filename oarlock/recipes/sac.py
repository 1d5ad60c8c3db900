"""The keys of SAC, and how it is put together from them."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from oarlock.config import Number, ScheduleSpec
from oarlock.recipes.ddpg import ActorCriticConfig
from oarlock.recipes.shared_keys import ShareActor

if TYPE_CHECKING:
    from oarlock.envs import Team


class SACConfig(ActorCriticConfig):
    algorithm_class: ClassVar[str] = "SAC"
    stochastic = True
    may_change = ("alpha_lr",)

    alpha: Number = Field(0.2, gt=0)
    """the first temperature"""
    alpha_lr: ScheduleSpec = 1e-3
    """schedule: the temperature's learning rate"""
    tune_alpha: bool = True
    """whether the temperature is tuned"""
    target_entropy: Number | None = None
    """the entropy at which tuning holds each agent; by default, [by its
    actions](algorithms.md#sac)"""
    share_actor: ShareActor = False

    def build_model(self, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock.models import SACModel

        return SACModel(
            team,
            self.hidden,
            self.critic_hidden,
            share_actor=self.share_actor,
            convolutions=self._images(team),
            seed=seed,
        )

    def _algorithm_options(self, team: "Team") -> dict[str, Any]:
        # The papers' -1 for each continuous value; for choices, half of the most that there can be.
        usual = [0.5 * sum(map(math.log, a.choices)) - a.continuous for a in team.actions]
        wanted = usual if self.target_entropy is None else self.target_entropy
        return {"alpha": self.alpha, "target_entropy": wanted if self.tune_alpha else None}

    def _rates(self, algorithm: Any) -> list[tuple[Any, Any]]:
        tuned = [(algorithm.alpha_optimizer, self.schedule(self.alpha_lr))] * self.tune_alpha
        return super()._rates(algorithm) + tuned
