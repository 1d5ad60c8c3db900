"""Critics with batch normalisation and weights of unit length, for CrossQ."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional

from oarlock.envs import Team
from oarlock.models.actor_critic import SACModel
from oarlock.models.base import Model
from oarlock.models.mlp import Seed, StackedMLP, add_weight, rng_from


class BatchNorm(Model):
    """Batch normalisation whose caller says which statistics to use."""

    compiles = True

    def __init__(self, width: int) -> None:
        super().__init__()
        for name, value in {"gain": 1, "bias": 0, "mean": 0, "variance": 1}.items():
            add_weight(self, name, np.full(width, value, np.float32))
        self.mean.stop_gradient = self.variance.stop_gradient = True

    def forward(self, x: Tensor, of_batch: bool) -> Tensor:
        """With ``of_batch`` it uses the batch's own, which also move the running ones."""
        weights = self.mean, self.variance, self.gain, self.bias
        return functional.batch_norm(x, *weights, training=of_batch, momentum=0.99)


class NormalisedCritics(Model):
    """Two critics' values, [batch, 2]. The input and each hidden layer are batch-normalised."""

    compiles = True

    def __init__(self, inputs: int, hidden: Sequence[int], seed: Seed = None) -> None:
        super().__init__()
        rng, whole = rng_from(seed), [[(0, slice(None))]] * 2
        layers = [StackedMLP([inputs], whole, [], [hidden[0]] * 2, seed=rng)]
        for before, after in pairwise([*hidden, 1]):
            halves = [[(0, slice(before))], [(0, slice(before, None))]]
            layers.append(
                StackedMLP([2 * before], halves, [], [after] * 2, follows_relu=True, seed=rng)
            )
        self.layers = paddle.nn.LayerList(layers)
        self.norms = paddle.nn.LayerList(map(BatchNorm, [inputs, *(2 * x for x in hidden)]))
        # The next normalisation undoes these, so Adam would move them by rounding errors alone.
        for bias in (self.norms[0].bias, *(layer.bias_0 for layer in layers[:-1])):
            bias.stop_gradient = True
        self.norms[0].gain.stop_gradient = True  # the first layer can scale each input itself
        self.normalise_weights()

    def forward(self, obs: Tensor, action: Tensor, of_batch: bool = False) -> Tensor:
        x = self.layers[0](self.norms[0](paddle.concat([obs, action], axis=1), of_batch))
        for index in range(1, len(self.layers)):
            x = self.layers[index](functional.relu(self.norms[index](x, of_batch)))
        return x

    def normalise_weights(self) -> None:
        """Gives each hidden unit's weights length 1. Left to grow, they would slow its learning."""
        with paddle.no_grad():
            for index in range(len(self.layers) - 1):
                weight = self.layers[index].weight_0
                paddle.assign(weight * weight.square().sum(axis=1, keepdim=True).rsqrt(), weight)


class CrossQModel(SACModel):
    """SAC's actor, with ``NormalisedCritics``. It is for one agent with continuous actions."""

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (256, 256),
        critic_hidden: Sequence[int] = (256, 256),
        *,
        seed: Seed = None,
    ) -> None:
        rng = rng_from(seed)
        super().__init__(team, hidden, [], seed=rng)
        self.stacked, self.twin_critic = False, None  # `critic` holds both
        self.critic = NormalisedCritics(team.obs_size + team.action_size, critic_hidden, rng)

    def value(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        q = self.critic(obs, action)
        return q[:, :1], q[:, 1:]
