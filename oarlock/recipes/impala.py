"""The keys of IMPALA, and how it is put together from them."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from oarlock.config import Number
from oarlock.errors import InputError
from oarlock.recipes.a2c import A2CConfig
from oarlock.recipes.shared_keys import ShareActor

if TYPE_CHECKING:
    from oarlock.envs import Team


class IMPALAConfig(A2CConfig):
    allows_overlap = takes_teams = True
    _corrects_lag: ClassVar[bool] = True
    may_change = ("clip_rho", "clip_pg_rho")

    share_actor: ShareActor = False
    clip_rho: Number = Field(1.0, gt=0)
    """where [V-trace](algorithms.md#impala) cuts a probability ratio in the values' targets"""
    clip_pg_rho: Number = Field(1.0, gt=0)
    """where V-trace cuts a probability ratio in the advantages"""

    def build_model(self, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock.models import MAPPOModel

        if len(team) == 1:
            return super().build_model(team, seed)
        if self.normalise_features:
            raise InputError("normalise_features is for a lone agent's frames.")
        return MAPPOModel(
            team,
            [64, 64] if self.hidden is None else self.hidden,
            central=False,
            share_actor=self.share_actor,
            recurrent=self.recurrent,
            convolutions=self._images(team),
            seed=seed,
        )

    def build_algorithm(self, model: Any, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock.algorithms import IMPALA

        keys = {"mean_losses", "optimizer", "epsilon", "max_grad_norm", "normalise_advantages"}
        options = self.model_dump(include={*keys, "gamma", "clip_rho", "clip_pg_rho"})
        return IMPALA(model, self.value_weight, trace_lambda=self.gae_lambda, **options)

    def _agent_class(self) -> Any:
        from oarlock.agents import IMPALAAgent

        return IMPALAAgent

    def _learner_class(self) -> Any:
        from oarlock.agents import VTraceLearner

        return VTraceLearner
