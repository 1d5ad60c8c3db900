"""The keys of A2C and PPO, and how each is put together from them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from oarlock.backend.limits import require_memory
from oarlock.config import Count
from oarlock.errors import InputError
from oarlock.recipes.model_keys import require_networks
from oarlock.recipes.on_policy import OnPolicyConfig
from oarlock.recipes.shared_keys import (
    ClipRange,
    Epochs,
    FrameScale,
    Minibatches,
    NormaliseFeatures,
)

if TYPE_CHECKING:
    from oarlock.agents import Agent, Learner
    from oarlock.envs import Team


class A2CConfig(OnPolicyConfig):
    algorithm_class: ClassVar[str] = "A2C"
    takes_teams: ClassVar[bool] = False

    frame_scale: FrameScale = 255.0
    normalise_features: NormaliseFeatures = False
    centring_steps: Count = Field(0, ge=0)
    """steps played before any update, whose mean frame is then subtracted from every frame"""

    def build_agent(
        self, team: "Team", seed: np.random.SeedSequence, search: Sequence[Path] = ()
    ) -> "Agent":
        if not self.takes_teams:
            self.require_one_agent(team, "ippo, mappo, impala, iddpg, maddpg or matd3")
        agent: Any = super().build_agent(team, seed, search)
        if self.centring_steps and not agent.trunks:
            raise InputError("centring_steps is for frames, and a model with Oarlock's ConvNet.")
        return agent

    def build_model(self, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock import models

        if team.frame_shape is not None and not self.recurrent:
            if self.hidden == []:
                raise InputError("hidden needs at least one width after convolutions.")
            layers = (self.convolutions, self.hidden or [512])
            self._require_trunk(team.frame_shape, *layers)
            options = self.model_dump(include={"frame_scale", "normalise_features"})
            return models.AtariModel(
                team.actions[0], team.frame_shape, *layers, seed=seed, **options
            )
        if self.normalise_features:
            raise InputError("normalise_features is for frames, and a model without memory.")
        hidden, images = [64, 64] if self.hidden is None else self.hidden, self._images(team)
        if self.recurrent or images:
            options = {"central": False, "recurrent": self.recurrent, "convolutions": images}
            return models.MAPPOModel(team, hidden, seed=seed, **options)
        return models.A2CModel(team.obs_size, team.actions[0], hidden, seed=seed)

    def build_algorithm(self, model: Any, team: "Team", seed: np.random.SeedSequence) -> Any:
        from oarlock import algorithms

        keys = {"mean_losses", "optimizer", "epsilon", "max_grad_norm", "clip_range"}
        kind = getattr(algorithms, self.algorithm_class)
        return kind(model, self.value_weight, **self.model_dump(include=keys))

    def build_learner(self, agent: Any, team: "Team", seed: np.random.SeedSequence) -> "Learner":
        learner = super().build_learner(agent, team, seed)
        # A user's model might run its trunk on other inputs too; on a cluster, others act.
        if self.model is None and not self.cluster.workers:
            agent._reuse_forward_passes(self._rollout_rows()[0])
        return learner

    def _require_trunk(self, frame_shape: Sequence[int], convolutions: Any, hidden: Any) -> None:
        from oarlock.models.conv import default_convolutions

        channels, height, width = sorted([1, *frame_shape][-3:])
        filters = 0
        for out, kernel, stride in convolutions or default_convolutions(height):
            filters += channels * kernel**2 * out
            channels, height, width = (
                out,
                *(max(n - kernel, 0) // stride + 1 for n in (height, width)),
            )
        require_memory(5 * 4 * filters, "Convolutions of these sizes", "convolutions")
        dense = [channels * height * width, *hidden, 1]
        require_networks([[int(np.prod(frame_shape))], dense], *self._rollout_rows())


class PPOConfig(A2CConfig):
    algorithm_class = "PPO"
    allows_overlap = True  # its ratio is to the policy that acted
    may_change = ("clip_range", "epochs", "minibatches")

    rollout_steps: Count = Field(256, ge=1)
    normalise_advantages: bool = True
    clip_range: ClipRange = 0.2
    epochs: Epochs = 8
    minibatches: Minibatches = 4
