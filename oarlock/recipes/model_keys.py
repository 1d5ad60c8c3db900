"""What the built-in configs share: the keys that name a user's model, and checks of fit."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from oarlock.backend.limits import require_memory
from oarlock.config import Config, Count
from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.envs import Team

Widths = list[Annotated[Count, Field(ge=1)]]
Convolution = Annotated[Widths, Field(min_length=3, max_length=3)]


def require_networks(networks: Sequence[Sequence[int]], rows: int, rows_key: str) -> None:
    """Each network is its widths, inputs first; ``rows`` go through it in an update."""
    weights = sum(a * b for widths in networks for a, b in pairwise(widths))
    # Each weight has a target, a gradient and two moments.
    require_memory(5 * 4 * weights, "Networks of these widths", "hidden")
    require_memory(4 * rows * sum(map(sum, networks)), f"An update on {rows:,} rows", rows_key)


class ModelConfig(Config):
    when_absent: ClassVar[dict[str, Any]] = {"flatten_images": True}

    model: str | None = None
    """`file.py:Class` of [your own Model](algorithms.md#your-own-model), which takes the place of
    the keys that shape the networks"""
    model_kwargs: dict[str, Any] = Field(default_factory=dict)
    """passed to your own Model"""
    convolutions: list[Convolution] | None = Field(None, min_length=1)
    """[channels, kernel, stride] of each. By default the Nature network's from 64x64 up, and below
    that [[16, 4, 2], [32, 4, 2]]"""
    flatten_images: bool = False
    """dense layers take [images](algorithms.md#images) as vectors, as in runs of 0.1.0. It does not
    apply to `AtariModel`"""

    @model_validator(mode="after")
    def _model_keys_agree(self) -> Self:
        if self.model_kwargs and self.model is None:
            raise ValueError("model_kwargs is for a model of your own, named by the key 'model'")
        return self

    def _require_built_in_model(self, *keys: str) -> None:
        """For a validator: these keys would do nothing to the user's own model."""
        for key in keys:
            if (
                self.model is not None
                and getattr(self, key) != type(self).model_fields[key].default
            ):
                raise ValueError(f"{key} is for the built-in model, and model names another")

    def build_model(self, team: "Team", seed: np.random.SeedSequence) -> Any:
        """The Model, unless the key ``model`` names another."""
        raise NotImplementedError

    def build_algorithm(self, model: Any, team: "Team", seed: np.random.SeedSequence) -> Any:
        raise NotImplementedError

    def _model(self, team: "Team", seed: np.random.SeedSequence, search: Sequence[Path]) -> Any:
        if self.model is not None:
            return self._named_model(team, search)
        if self.convolutions and not team.images:
            raise InputError(
                f"convolutions need uint8 images, or 3-D floats, and {self.env.id} gives none."
            )
        self._require_networks(team)
        return self.build_model(team, seed)

    def _require_networks(self, team: "Team") -> None:
        """Refuses what would not fit in memory, before it is built."""

    def _images(self, team: "Team") -> Any:
        """A network's argument ``convolutions``."""
        return None if self.flatten_images or not team.images else self.convolutions or "auto"

    def _widest_input(self, team: "Team") -> int:
        """Of any agent's dense layers; a convolved image counts for little."""
        sizes = [*team.obs_sizes]
        for image in team.images if self._images(team) else ():
            sizes[image.agent] -= image.columns.stop - image.start - 64
        return max(sizes)

    def _named_model(self, team: "Team", search: Sequence[Path]) -> Any:
        from oarlock.recipes.user_model import construct

        return construct(str(self.model), self.model_kwargs, team, search)

    def _normaliser(self, team: "Team", model: Any) -> Any:
        """It leaves alone the images that the model convolves, and is None if those are all."""
        from oarlock.agents import Normaliser
        from oarlock.models.encoder import Encoder

        raw = np.zeros(team.obs_size, bool)
        if any(isinstance(layer, Encoder) for layer in model.sublayers()):
            for image in team.images:
                raw[team.obs_slices[image.agent]][image.columns] = True
        if raw.all() and not team.state_size:
            return None
        return Normaliser(team.obs_size, raw if raw.any() else None)

    def outside_code(self) -> list[str]:
        return [self.model] if self.model else []

    def require_one_agent(self, team: "Team", instead: str) -> None:
        if len(team) > 1:
            raise InputError(
                f"{self.algorithm} trains one agent, and {self.env.id} has {len(team)} "
                f"({', '.join(team.names)}). Use {instead}."
            )
