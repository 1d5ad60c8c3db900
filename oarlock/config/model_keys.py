"""What configs with a Model and an Algorithm share: the keys for a user's model, and checks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from oarlock.config.schema import Config, Unused
from oarlock.config.shared_keys import Widths
from oarlock.config.stored_arrays import with_arrays_loaded
from oarlock.config.values import Number
from oarlock.errors import InputError
from oarlock.schedules import Schedule, linear

if TYPE_CHECKING:
    from oarlock.agents import Normaliser
    from oarlock.algorithms import Algorithm
    from oarlock.envs import EnvBatch, Team
    from oarlock.models import Model
    from oarlock.models.network import Images

Convolution = Annotated[Widths, Field(min_length=3, max_length=3)]
Seed = np.random.SeedSequence


class ModelConfig(Config):
    """A config whose Agent is built from a Model and an Algorithm."""

    #: Whether a team learns one value. If so, rewards that differ are refused before training.
    learns_team_value: ClassVar[bool] = False
    #: Whether a critic or a mixer reads the env's global state, under `env.state`.
    reads_state: ClassVar[bool] = False
    when_absent: ClassVar[dict[str, Any]] = {"flatten_images": True, "obs_epsilon": 1e-8}

    model: str | None = None
    """`file.py:Class` of [your own Model](algorithms.md#your-own-model), which takes the place of
    the keys that shape the networks"""
    model_kwargs: dict[str, Any] = Field(default_factory=dict)
    """passed to your own Model"""
    convolutions: list[Convolution] | None = Field(None, min_length=1)
    """[channels, kernel, stride] of each convolution. By default the Nature network's from 64x64
    up, and below that [[16, 4, 2], [32, 4, 2]]"""
    flatten_images: bool = False
    """dense layers take [images](algorithms.md#images) as vectors. It does not apply to
    `AtariModel`"""
    obs_epsilon: Number = Field(0.0, ge=0)
    """with `normalise_obs`: is added to each variance, so that smaller changes count as noise"""

    @model_validator(mode="after")
    def _model_keys_agree(self) -> Self:
        if self.model_kwargs and self.model is None:
            raise ValueError("model_kwargs is for a model of your own, named by the key 'model'")
        return self

    def build_model(self, team: "Team", seed: Seed) -> "Model":
        """The Model, unless the key ``model`` names another."""
        raise NotImplementedError(f"{type(self).__name__} lacks build_model().")

    def build_algorithm(self, model: "Model", team: "Team", seed: Seed) -> "Algorithm":
        raise NotImplementedError(f"{type(self).__name__} lacks build_algorithm().")

    def new_algorithm(
        self, team: "Team", model_seed: Seed, seed: Seed, search: Sequence[Path]
    ) -> "Algorithm":
        """For ``build_agent``: ``build_algorithm``, on the user's model or the built one."""
        from oarlock.algorithms import Algorithm
        from oarlock.config.user_model import construct
        from oarlock.models.sizes import require_room_for

        if self.model is not None:
            model = construct(self.model, with_arrays_loaded(self.model_kwargs), team, search)
        elif self.convolutions and not team.images:
            raise InputError(
                f"convolutions need uint8 images, or 3-D floats, and {self.env.id} gives none."
            )
        else:
            model = self.build_model(team, model_seed)
        require_room_for(model, *self.rows_in_an_update())
        algorithm = self.build_algorithm(model, team, seed)
        if self.model is not None and isinstance(algorithm, Algorithm):
            algorithm.check_fit(team, self.model)
        return algorithm

    def new_normaliser(self, team: "Team", model: "Model") -> "Normaliser | None":
        """For ``build_agent``. Skips images that the model convolves. None if nothing is left."""
        from oarlock.agents import Normaliser
        from oarlock.models.encoder import Encoder

        raw = np.zeros(team.obs_size, bool)
        if any(isinstance(layer, Encoder) for layer in model.sublayers()):
            for image in team.images:
                raw[team.obs_slices[image.agent]][image.columns] = True
        if raw.all() and not team.state_size:
            return None
        return Normaliser(team.obs_size, raw if raw.any() else None, self.obs_epsilon)

    def convolutions_for(self, team: "Team") -> "Images":
        """For ``build_model``: a network's argument ``convolutions``."""
        return None if self.flatten_images or not team.images else self.convolutions or "auto"

    def usual_epsilon(self) -> Schedule:
        """The probability of a random action falls from 1 to 0.05 over a fifth of the run."""
        return linear(1, 0.05, max(self.total_steps // 5, 1))

    def rows_in_an_update(self) -> tuple[int, str]:
        """The largest batch in rows, for the memory check, and the keys that control it."""
        return 1, "hidden"

    def check_envs(self, envs: "EnvBatch") -> None:
        if self.learns_team_value and not self.env.common_reward and len(envs.team) > 1:
            from oarlock.agents.one_reward import require_one_reward
            from oarlock.sampling.random_rewards import random_rewards

            # Random play shows most rewards that differ. Training refuses any that it missed.
            for reward in random_rewards(envs, self.env.id, self.env.kwargs, self.total_steps):
                require_one_reward(reward, None, envs.team)

    def outside_code(self) -> list[str]:
        return [self.model] if self.model else []

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        yield from super().unused_keys(team)
        shapes = "hidden critic_hidden convolutions flatten_images share_actor local_critics "
        shapes += "dueling frame_scale normalise_features mixer_width mixer_hidden mixer_heads "
        shapes += "norm critic_norm"
        yield self.model, shapes, "with a model of your own: give it model_kwargs"
        cause = f"in {self.algorithm}, which has no central critic or mixer"
        yield not (self.reads_state or self.model), "env.state", cause
        if team is not None:
            yield len(team) == 1, "share_actor env.common_reward", "with one agent"
            yield team.frame_shape is None, "frame_scale normalise_features", "without frames"
            yield not team.images, "flatten_images", "without images"

    def require_one_agent(self, team: "Team", instead: str) -> None:
        if len(team) > 1:
            raise InputError(
                f"{self.algorithm} trains one agent, and {self.env.id} has {len(team)} "
                f"({', '.join(team.names)}). Use {instead}."
            )

    def require_discrete_actions(self, team: "Team") -> None:
        for name, action in zip(team.names, team.actions, strict=True):
            if action.continuous:
                whose, instead = f"{name!r} of {self.env.id}", "matd3, maddpg or mappo"
                if len(team) == 1:
                    whose, instead = self.env.id, "sac, td3 or ppo"
                raise InputError(
                    f"{self.algorithm} needs discrete actions, and {whose} has continuous ones. "
                    f"Use {instead}."
                )

    def require_built_in_model(self, *keys: str) -> None:
        """For validators: raises if one of these keys is set, but a custom model ignores it."""
        for key, value in self.model_dump(include={*keys}).items():
            if self.model is not None and value != type(self).model_fields[key].default:
                raise ValueError(f"{key} is for the built-in model, and model names another")
