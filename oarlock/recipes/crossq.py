"""The keys of CrossQ, and how it is put together from them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

from numpy.random import SeedSequence
from pydantic import Field, model_validator

from oarlock.config import Count
from oarlock.config.schema import Unused
from oarlock.config.shared_keys import CriticHidden, PolicyFreq
from oarlock.errors import InputError
from oarlock.recipes.sac import SACConfig

if TYPE_CHECKING:
    from oarlock.algorithms import Algorithm
    from oarlock.config import Task
    from oarlock.envs import Team
    from oarlock.models import Model


class CrossQConfig(SACConfig):
    uses_horizon = True
    stochastic, action_kind = False, "continuous"
    may_change: ClassVar[tuple[str, ...]] = ("policy_freq",)

    critic_hidden: CriticHidden = Field([256, 256], min_length=1)
    batch_size: Count = Field(256, ge=1)
    hold_steps: Count = Field(1, ge=1)
    policy_freq: PolicyFreq = 2

    @model_validator(mode="after")
    def _model_is_built_in(self) -> Self:
        if self.model is not None:
            raise ValueError("crossq needs its own critics, so it takes no model")
        return self

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        keys = self.usual_replay(task, copies=1, most_updates=self.total_steps)
        warmup = min(keys["warmup_steps"], 5000)
        return keys | {"env.copies": self.usual_copies(task, 1), "warmup_steps": warmup}

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.models import CrossQModel

        self.require_one_agent(team, "sac")
        if team.actions[0].choices or self.convolutions_for(team):
            raise InputError("crossq needs continuous actions, and no images. Use sac.")
        return CrossQModel(team, self.hidden, self.critic_hidden or self.hidden, seed=seed)

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import CrossQ

        options = self.algorithm_options(-team.action_size / 2, seed)
        return CrossQ(model, policy_freq=self.policy_freq, **options)

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        yield True, "share_actor convolutions", "in crossq"
        yield from super().unused_keys(team)
