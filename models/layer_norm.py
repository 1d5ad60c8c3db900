"""Layer normalisation (Ba et al. 2016) for each agent of a team."""

from collections.abc import Sequence

import numpy as np
from paddle import Tensor
from paddle.nn import functional

from oarlock.models.base import Model
from oarlock.models.mlp import add_weight, of_members


class StackedLayerNorm(Model):
    """Maps [batch, agents * width] to the same. Agents in one weight set share parameters."""

    compiles = True

    def __init__(self, width: int, weight_sets: Sequence[int]) -> None:
        super().__init__()
        self.width, self.weight_sets = width, (*weight_sets,)
        add_weight(self, "gain", np.ones((max(weight_sets) + 1, width), np.float32))
        add_weight(self, "bias", np.zeros((max(weight_sets) + 1, width), np.float32))

    def forward(self, x: Tensor) -> Tensor:
        gain, bias = (of_members(each, self.weight_sets) for each in (self.gain, self.bias))
        if not any(self.weight_sets):  # one operator, which is much faster
            rows = x.reshape([-1, self.width])
            scaled = functional.layer_norm(rows, self.width, gain.flatten(), bias.flatten())
            return scaled.reshape([-1, len(self.weight_sets) * self.width])
        normalised = functional.layer_norm(x.reshape([-1, self.width]), self.width)
        by_agent = normalised.reshape([-1, len(self.weight_sets), self.width])
        return (by_agent * gain + bias).flatten(1)
