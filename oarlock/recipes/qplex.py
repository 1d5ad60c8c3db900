"""The keys of QPLEX, and how it is put together from them."""

from typing import TYPE_CHECKING

from numpy.random import SeedSequence
from pydantic import Field

from oarlock.config import Count
from oarlock.recipes import VDNConfig

if TYPE_CHECKING:
    from oarlock.algorithms import Algorithm
    from oarlock.envs import Team
    from oarlock.models import Model


class QPLEXConfig(VDNConfig):
    uses_horizon = True
    reads_state = True

    mixer_heads: Count = Field(4, ge=1, le=64)
    """the attention heads whose sum weighs an agent's advantage"""
    mixer_hidden: Count = Field(64, ge=1, le=4096)
    """the width of the hypernetworks' hidden layer"""

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.algorithms.qplex import DuplexMixer
        from oarlock.models import DQNModel

        model = DQNModel(team, seed=seed, **self.model_options(team))
        sizes, images = (self.mixer_heads, self.mixer_hidden), self.convolutions_for(team)
        model.add_mixer(DuplexMixer(team, *sizes, convolutions=images, seed=seed.spawn(1)[0]))
        return model

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms.qplex import QPLEX

        return QPLEX(model, **self.algorithm_options())
