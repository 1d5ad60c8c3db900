"""The keys of HAPPO, and how it is put together from them."""

from typing import TYPE_CHECKING, Self

from numpy.random import SeedSequence
from pydantic import model_validator

from oarlock.recipes import IPPOConfig

if TYPE_CHECKING:
    from oarlock.algorithms import Algorithm
    from oarlock.envs import Team
    from oarlock.models import Model


class HAPPOConfig(IPPOConfig):
    reads_state, turns = True, None

    @model_validator(mode="after")
    def _agents_are_apart(self) -> Self:
        if self.share_actor:
            raise ValueError("share_actor is not for happo, whose agents learn in turn: use mappo")
        return self

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.algorithms.happo import HAPPOModel

        hidden = [64, 64] if self.hidden is None else self.hidden
        options = {"recurrent": self.recurrent, "convolutions": self.convolutions_for(team)}
        return HAPPOModel(team, hidden, self.critic_hidden, seed=seed, **options)

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms.happo import HAPPO

        clips = (self.clip_range, self.value_clip)
        options = self.optimizer_options() | self.self_play_options()
        return HAPPO(model, self.value_weight, *clips, seed=seed, **options)
