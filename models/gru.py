"""A gated recurrent unit (Cho et al. 2014) for each agent of a team."""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn.functional import sigmoid

from oarlock.models.base import Model
from oarlock.models.mlp import add_weight, of_members, orthogonal, require_weights


class StackedGRU(Model):
    """The recurrent half of a GRU. The previous layer computes the three gates' input terms."""

    compiles = True

    def __init__(self, width: int, weight_sets: Sequence[int], rng: np.random.Generator) -> None:
        super().__init__()
        self.width, self.weight_sets = width, (*weight_sets,)
        sets = range(max(weight_sets) + 1)
        require_weights(len(sets) * 3 * width**2)
        weights = [np.hstack([orthogonal(rng, width, width, 1) for _ in "rzc"]) for _ in sets]
        add_weight(self, "weight", np.stack(weights))
        add_weight(self, "bias", np.zeros((len(sets), width), np.float32))

    def forward(self, gates: Tensor, memory: Tensor, keep: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each step's output [steps * batch, agents * width], and the last hidden state.

        ``gates`` is [steps * batch, agents * 3 * width], one step's rows after another's, and
        ``memory`` [batch, agents * width] is the first hidden state. ``keep`` [steps * batch,
        agents] is the reset mask: where it is 0, the hidden state is zeroed before that step.
        """
        agents, width = len(self.weight_sets), self.width
        steps = gates.shape[0] // memory.shape[0]
        weight, bias = (of_members(x, self.weight_sets) for x in (self.weight, self.bias))
        sets = weight.shape[0]  # 1 if all agents share weights: they then join the batch axis

        def by_set(x: Tensor, steps: int, size: int) -> Tensor:
            return x.reshape([steps, -1, sets, size]).transpose([0, 2, 1, 3])

        # One matmul per gate: splitting a fused result at each step would copy it.
        (w_r, w_z, w_c), bias = weight.split(3, 2), bias.unsqueeze(1)
        given = [x.unbind() for x in by_set(gates, steps, 3 * width).split(3, 3)]
        kept = [None] * steps if keep is None else by_set(keep, steps, 1).unbind()
        state, outputs = by_set(memory, 1, width).squeeze(0), []
        for x_r, x_z, x_c, share in zip(*given, kept, strict=True):
            state = state if share is None else state * share  # [sets, rows, width]
            candidate = (x_c + sigmoid(state @ w_r + x_r) * (state @ w_c + bias)).tanh()
            state = candidate + sigmoid(state @ w_z + x_z) * (state - candidate)
            outputs.append(state)
        rows = paddle.stack(outputs).transpose([0, 2, 1, 3]).reshape([-1, agents * width])
        return rows, state.transpose([1, 0, 2]).reshape([-1, agents * width])
