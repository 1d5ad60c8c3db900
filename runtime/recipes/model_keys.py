"""What the built-in configs share: the keys that name a user's model, and checks of fit."""

import os
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, model_validator

from oarlock.config import Config, Count
from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.envs import Team

Widths = list[Annotated[Count, Field(ge=1)]]


def require_memory(needed: int, what: str, key: str) -> None:
    """Refuses what could never fit in this machine's memory."""
    if hasattr(os, "sysconf"):
        there = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if needed > there:
            raise InputError(
                f"{what} would take {needed / 2**30:,.1f} GiB, and this machine has "
                f"{there / 2**30:,.1f} GiB. Lower {key}."
            )


class ModelConfig(Config):
    model: str | None = None
    model_kwargs: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _model_keys_agree(self) -> Self:
        if self.model_kwargs and self.model is None:
            raise ValueError("model_kwargs is for a model of your own, named by the key 'model'")
        return self

    def outside_code(self) -> list[str]:
        return [self.model] if self.model else []

    def require_one_agent(self, team: "Team", instead: str) -> None:
        if len(team) > 1:
            raise InputError(
                f"{self.algorithm} trains one agent, and {self.env.id} has {len(team)} "
                f"({', '.join(team.names)}). Use {instead}."
            )
