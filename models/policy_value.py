"""A stochastic policy and a state value, with the methods that PARL's A2C expects."""

from collections.abc import Sequence

import numpy as np
import paddle

from oarlock.envs import ActionShape, Team
from oarlock.errors import InputError
from oarlock.models.base import Model
from oarlock.models.conv import ConvNet, Convolutions
from oarlock.models.mlp import MLP, Seed, make_orthogonal, rng_from

FEATURE_SPREAD = 0.25  # the std of normalised features: about that of an untrained trunk


def standardised(features: paddle.Tensor) -> paddle.Tensor:
    return FEATURE_SPREAD * paddle.nn.functional.layer_norm(features, features.shape[1])


class _PolicyValueModel(Model):
    """``policy`` outputs logits and means, then log stds if any action is continuous."""

    compiles = True

    def __init__(self, action: int | ActionShape) -> None:
        super().__init__()
        self.action_shape = (
            action if isinstance(action, ActionShape) else ActionShape.discrete(int(action))
        )
        if self.action_shape.continuous:
            self.log_std = self.create_parameter(
                [self.action_shape.size], dtype="float32", is_bias=True
            )

    def policy(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self._policy(self._features(obs))

    def value(self, obs: paddle.Tensor) -> paddle.Tensor:
        """[batch]"""
        return self.critic(self._features(obs)).reshape([-1])

    def policy_and_value(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        features = self._features(obs)
        return self._policy(features), self.critic(features).reshape([-1])

    def _features(self, obs: paddle.Tensor) -> paddle.Tensor:
        return obs

    def _policy(self, features: paddle.Tensor) -> paddle.Tensor:
        output = self.actor(features)
        if not self.action_shape.continuous:
            return output
        return paddle.concat([output, self.log_std + paddle.zeros_like(output)], axis=1)

    def _add_networks(self, inputs: int, hidden: Sequence[int], rng: np.random.Generator) -> None:
        """Orthogonal weights and zero biases; the policy starts out nearly uniform."""
        self.actor = MLP(inputs, hidden, self.action_shape.size, seed=0)
        self.critic = MLP(inputs, hidden, 1, seed=0)
        make_orthogonal(self.actor, 0.01, rng)
        make_orthogonal(self.critic, 1.0, rng)


class A2CModel(_PolicyValueModel):
    """Two dense networks, for vector observations. ``action`` may be just a count of choices."""

    def __init__(
        self,
        obs_size: int,
        action: int | ActionShape,
        hidden: Sequence[int] = (64, 64),
        *,
        seed: Seed = None,
    ) -> None:
        super().__init__(action)
        self._add_networks(obs_size, hidden, rng_from(seed))


class AtariModel(_PolicyValueModel):
    """A ``ConvNet`` shared by both heads, for any images. The default is the Nature network.

    ``normalise_features`` applies a LayerNorm with no weights to the trunk's output. The effect of
    an optimiser step on the policy then does not grow with the features' scale.
    """

    takes_uint8 = True

    def __init__(
        self,
        action: int | ActionShape,
        frame_shape: Sequence[int] = (4, 84, 84),
        convolutions: Convolutions | None = None,
        hidden: Sequence[int] = (512,),
        *,
        frame_scale: float = 255.0,
        normalise_features: bool = False,
        seed: Seed = None,
    ) -> None:
        if not hidden:
            raise InputError("hidden needs at least one width after convolutions.")
        super().__init__(action)
        rng, self.normalise_features = rng_from(seed), normalise_features
        self.trunk = ConvNet(
            frame_shape, convolutions, hidden[0], frame_scale=frame_scale, seed=rng
        )
        self._add_networks(hidden[0], hidden[1:], rng)

    def _features(self, obs: paddle.Tensor) -> paddle.Tensor:
        return standardised(self.trunk(obs)) if self.normalise_features else self.trunk(obs)


class BoardModel(AtariModel):
    """The same for a game's board, whose values are not scaled. Its planes come first or last."""

    takes_uint8 = False

    def __init__(
        self,
        team: Team,
        convolutions: Convolutions = ((64, 3, 1),),
        hidden: Sequence[int] = (128, 128),
        *,
        seed: Seed = None,
    ) -> None:
        shape = team.obs_shapes[0] if team.obs_shapes else (team.obs_size,)
        if len(team) > 1 or len(shape) not in (2, 3):
            raise InputError(
                "BoardModel is for one network, as ppo has, on an observation with two or three "
                f"axes. Here {len(team)} would learn, on one shaped {list(shape)}."
            )
        super().__init__(team.actions[0], shape, convolutions, hidden, frame_scale=1.0, seed=seed)
