"""The keys of IPPO and MAPPO, and how each is put together from them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

from numpy.random import SeedSequence
from pydantic import Field, model_validator

from oarlock.config import Count, Number, OnPolicyConfig, ScheduleSpec
from oarlock.config.schema import Unused
from oarlock.config.shared_keys import (
    Barrier,
    ClipRange,
    CriticHidden,
    CriticKind,
    Epochs,
    Gamma,
    Magnet,
    MagnetTau,
    Minibatches,
    ShareActor,
)

if TYPE_CHECKING:
    from oarlock.algorithms import Algorithm
    from oarlock.config import Task
    from oarlock.envs import Team
    from oarlock.models import Model


class IPPOConfig(OnPolicyConfig):
    for_teams = True
    allows_overlap = True  # its ratio is to the policy that acted
    turns: ClassVar[Any] = "apart"
    may_change = ("clip_range", "value_clip", "epochs", "minibatches")

    critic_hidden: CriticHidden = None
    share_actor: ShareActor = False
    rollout_steps: Count = Field(256, ge=1)
    gamma: Gamma = 0.95
    gae_lambda: Number = Field(0.8, ge=0, le=1)
    learning_rate: ScheduleSpec = {"start": 2e-3, "end": 0.0}  # noqa: RUF012 (pydantic copies it)
    clip_range: ClipRange = 0.2
    value_clip: Number | None = Field(None, gt=0)
    """PPO's value clipping: how far from its old value a value is clipped; `null` for none"""
    epochs: Epochs = 8
    minibatches: Minibatches = 4
    magnet: Magnet = 0.0
    magnet_tau: MagnetTau = 0.001
    barrier: Barrier = 0.0

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        if task.game is not None:
            return self.usual_self_play(task)
        keys = self.usual_rollout(task) | task.team_keys(one_value=False)
        return keys | {"epochs": 4 if task.is_batched else 8}

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.models import MAPPOModel

        return MAPPOModel(
            *(team, [64, 64] if self.hidden is None else self.hidden, self.critic_hidden),
            central=self.reads_state,
            convolutions=self.convolutions_for(team),
            seed=seed,
            **self.model_dump(include={"critic", "share_actor", "recurrent"}),
        )

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import IPPO

        clips = (self.clip_range, self.value_clip)
        return IPPO(
            model, self.value_weight, *clips, **self.optimizer_options() | self.self_play_options()
        )

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        yield self.flatten_images, "convolutions", "with flatten_images"
        yield from super().unused_keys(team)


class MAPPOConfig(IPPOConfig):
    reads_state, turns = True, None

    critic: CriticKind = "joint"

    @model_validator(mode="after")
    def _critic_is_built_in(self) -> Self:
        self.require_built_in_model("critic")
        return self

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import MAPPO

        clips = (self.clip_range, self.value_clip)
        return MAPPO(
            model, self.value_weight, *clips, **self.optimizer_options() | self.self_play_options()
        )
