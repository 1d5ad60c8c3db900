"""The keys of IMPALA, and how it is put together from them."""

from typing import TYPE_CHECKING

from numpy.random import SeedSequence
from pydantic import Field

from oarlock.config import Number
from oarlock.config.shared_keys import (
    ShareActor,
)
from oarlock.recipes.a2c import A2CConfig

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner
    from oarlock.algorithms import Algorithm
    from oarlock.envs import Team
    from oarlock.models import Model


class IMPALAConfig(A2CConfig):
    allows_overlap = takes_teams = corrects_lag = True
    may_change = ("clip_rho", "clip_pg_rho")

    share_actor: ShareActor = False
    clip_rho: Number = Field(1.0, gt=0)
    """where [V-trace](algorithms.md#impala) clips the importance ratio in the values' targets"""
    clip_pg_rho: Number = Field(1.0, gt=0)
    """where V-trace clips the importance ratio in the advantages"""

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import IMPALA

        own = self.model_dump(include={"gamma", "clip_rho", "clip_pg_rho", "normalise_advantages"})
        options = self.optimizer_options() | own
        return IMPALA(model, self.value_weight, trace_lambda=self.gae_lambda, **options)

    def build_learner(self, agent: "Agent", team: "Team", seed: SeedSequence) -> "Learner":
        from oarlock.agents import RolloutLearner, VTraceInputs

        targets, options = VTraceInputs(self.gae_lambda), self.learner_options(agent, team)
        return RolloutLearner(agent, targets=targets, whole_sequences=True, **options)
