"""The keys of A2C and PPO, and how each is put together from them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.random import SeedSequence
from pydantic import Field

from oarlock.config import Count, OnPolicyConfig
from oarlock.config.schema import Unused
from oarlock.config.shared_keys import (
    FRAME_NETWORK,
    Barrier,
    ClipRange,
    Epochs,
    FrameScale,
    Magnet,
    MagnetTau,
    Minibatches,
    NormaliseFeatures,
)
from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.agents import Agent
    from oarlock.algorithms import Algorithm
    from oarlock.config import Task
    from oarlock.envs import Team
    from oarlock.models import Model


class A2CConfig(OnPolicyConfig):
    takes_teams: ClassVar[bool] = False

    frame_scale: FrameScale = 255.0
    normalise_features: NormaliseFeatures = False
    centring_steps: Count = Field(0, ge=0)
    """steps played before any update, whose mean frame is then subtracted from every frame"""

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        if not task.has_large_frames or self.recurrent or self.model:
            return self.usual_rollout(task, 128) | {
                "learning_rate": {"start": 2e-3, "end": 0.0},
                "entropy_bonus": {"start": 0.03, "end": 0.0},
            }
        return self.usual_rollout(task, 512) | {
            **FRAME_NETWORK,
            "centring_steps": min(2048, self.total_steps // 10),
            "optimizer": "muon",
            "learning_rate": {"start": 2e-3, "end": 0.0, "hold": 0.8},
            "entropy_bonus": {"start": 0.0125, "end": 0.005, "hold": 0.8},
        }

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.models import A2CModel, AtariModel, MAPPOModel

        if team.frame_shape is not None and not self.recurrent:
            layers = (self.convolutions, [512] if self.hidden is None else self.hidden)
            options = self.model_dump(include={"frame_scale", "normalise_features"})
            return AtariModel(team.actions[0], team.frame_shape, *layers, seed=seed, **options)
        if self.normalise_features:
            raise InputError("normalise_features is for a lone agent's frames, without memory.")
        hidden = [64, 64] if self.hidden is None else self.hidden
        images = self.convolutions_for(team)
        if len(team) == 1 and not (self.recurrent or images):
            return A2CModel(team.obs_size, team.actions[0], hidden, seed=seed)
        options = self.model_dump(include={"recurrent", "share_actor"})
        return MAPPOModel(team, hidden, central=False, convolutions=images, seed=seed, **options)

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import A2C

        return A2C(model, self.value_weight, **self.optimizer_options())

    def build_agent(self, team: "Team", seed: SeedSequence, search: Sequence[Path] = ()) -> "Agent":
        if not self.takes_teams:
            self.require_one_agent(team, "ippo, mappo, impala, iddpg, maddpg or matd3")
        return super().build_agent(team, seed, search)

    def learner_options(self, agent: "Agent", team: "Team") -> dict[str, Any]:
        from oarlock.agents.frames import Trunks

        options, trunks = super().learner_options(agent, team), Trunks(agent.alg.model)
        if self.centring_steps and not trunks.layers:
            raise InputError("centring_steps is for frames, and a model with Oarlock's ConvNet.")
        # Forward passes are reused only by one update on a whole rollout that was played here.
        if not (self.model or self.cluster.workers or "passes" in options):
            trunks.record(self.rows_in_an_update()[0])
        return options

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        yield from super().unused_keys(team)
        yield self.recurrent, "frame_scale", "with recurrent"


class PPOConfig(A2CConfig):
    allows_overlap = True  # its ratio is to the policy that acted
    turns = "shared"
    may_change = ("clip_range", "epochs", "minibatches")

    rollout_steps: Count = Field(256, ge=1)
    clip_range: ClipRange = 0.2
    epochs: Epochs = 8
    minibatches: Minibatches = 4
    magnet: Magnet = 0.0
    magnet_tau: MagnetTau = 0.001
    barrier: Barrier = 0.0

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        keys: dict[str, Any] = {"optimizer": "adam", "entropy_bonus": {"start": 0.01, "end": 0.0}}
        if task.game is not None:
            return keys | self.usual_self_play(task)
        if task.has_large_frames:
            rate = {"start": 5e-4, "end": 0.0}
            return keys | self.usual_rollout(task, 1024) | {"learning_rate": rate, "epochs": 3}
        keys |= {"epochs": 4} if task.is_batched else {}
        return keys | self.usual_rollout(task) | {"learning_rate": {"start": 1e-3, "end": 0.0}}

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import PPO

        return PPO(
            model,
            self.value_weight,
            self.clip_range,
            **self.optimizer_options() | self.self_play_options(),
        )
