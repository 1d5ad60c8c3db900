"""What the built-in configs share: the keys that name a user's model, and checks of fit."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from oarlock.backend.limits import require_memory
from oarlock.config import Config, Count
from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.envs import Team

Widths = list[Annotated[Count, Field(ge=1)]]


def require_networks(networks: Sequence[Sequence[int]], rows: int, rows_key: str) -> None:
    """Each network is its widths, inputs first; ``rows`` go through it in an update."""
    weights = sum(a * b for widths in networks for a, b in pairwise(widths))
    # Each weight has a target, a gradient and two moments.
    require_memory(5 * 4 * weights, "Networks of these widths", "hidden")
    require_memory(4 * rows * sum(map(sum, networks)), f"An update on {rows:,} rows", rows_key)


class ModelConfig(Config):
    model: str | None = None
    model_kwargs: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _model_keys_agree(self) -> Self:
        if self.model_kwargs and self.model is None:
            raise ValueError("model_kwargs is for a model of your own, named by the key 'model'")
        return self

    def build_model(self, team: "Team", seed: np.random.SeedSequence) -> Any:
        """The Model, unless the key ``model`` names another."""
        raise NotImplementedError

    def build_algorithm(self, model: Any, team: "Team", seed: np.random.SeedSequence) -> Any:
        raise NotImplementedError

    def _named_model(self, team: "Team", search: Sequence[Path]) -> Any:
        from oarlock.recipes.user_model import construct

        return construct(str(self.model), self.model_kwargs, team, search)

    def _normaliser(self, team: "Team") -> Any:
        from oarlock.agents import Normaliser

        return Normaliser(team.obs_size)

    def outside_code(self) -> list[str]:
        return [self.model] if self.model else []

    def require_one_agent(self, team: "Team", instead: str) -> None:
        if len(team) > 1:
            raise InputError(
                f"{self.algorithm} trains one agent, and {self.env.id} has {len(team)} "
                f"({', '.join(team.names)}). Use {instead}."
            )
