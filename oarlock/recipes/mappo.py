"""The keys of IPPO and MAPPO, and how each is put together from them."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from oarlock.config import Count, Number, OnPolicyConfig
from oarlock.recipes.shared_keys import (
    ClipRange,
    CriticHidden,
    CriticKind,
    Epochs,
    Gamma,
    Minibatches,
    ShareActor,
)

if TYPE_CHECKING:
    from oarlock.envs import Team


class IPPOConfig(OnPolicyConfig):
    central: ClassVar[bool] = False
    for_teams = True
    allows_overlap = True  # its ratio is to the policy that acted
    may_change = ("clip_range", "value_clip", "epochs", "minibatches")

    critic_hidden: CriticHidden = None
    share_actor: ShareActor = False
    rollout_steps: Count = Field(256, ge=1)
    gamma: Gamma = 0.95
    normalise_advantages: bool = True
    normalise_values: bool = True
    clip_range: ClipRange = 0.2
    value_clip: Number | None = Field(0.2, gt=0)
    """how far from its old value a value still pays; `null` for no limit"""
    epochs: Epochs = 8
    minibatches: Minibatches = 4

    def build_model(self, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock.models import MAPPOModel

        return MAPPOModel(
            team,
            [64, 64] if self.hidden is None else self.hidden,
            self.critic_hidden,
            central=self.central,
            share_actor=self.share_actor,
            recurrent=self.recurrent,
            convolutions=None if self.flatten_images else self.convolutions or "auto",
            seed=seed,
            **self.model_dump(include={"critic"}),
        )

    def build_algorithm(self, model: Any, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock.algorithms import IPPO, MAPPO

        options = self.model_dump(include={"mean_losses", "optimizer", "epsilon", "max_grad_norm"})
        kind = MAPPO if self.central else IPPO
        return kind(model, self.value_weight, self.clip_range, self.value_clip, **options)


class MAPPOConfig(IPPOConfig):
    central = True

    critic: CriticKind = "joint"

    @model_validator(mode="after")
    def _critic_is_built_in(self) -> Self:
        self._require_built_in_model("critic")
        return self
