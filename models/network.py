"""A network for each agent of a team: encoder, body, GRU and head."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional

from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.kernels.dense import Layout, Wiring
from oarlock.models.conv import Convolutions
from oarlock.models.encoder import Encoder, encoded
from oarlock.models.gru import StackedGRU
from oarlock.models.layer_norm import StackedLayerNorm
from oarlock.models.mlp import Seed, StackedMLP, make_orthogonal, rng_from

#: How to encode images: (channels, kernel, stride) for each layer, "auto" to choose the layers by
#: image size, or None to flatten them.
Images = Convolutions | Literal["auto"] | None
Activation = Literal["relu", "tanh", "elu", "silu"]
Norm = Literal["layer"] | None

_ACTIVATIONS = {name: vars(functional)[name] for name in get_args(Activation)}


def with_features(team: Team, hidden: Sequence[int], convolutions: Images) -> Team:
    """The team as a ``Network``'s dense layers see it, with features in place of each image."""
    return encoded(team, _features(hidden)) if convolutions and team.images else team


def _features(hidden: Sequence[int]) -> int:
    return hidden[0] if hidden else 64


class Network(StackedMLP):
    """Member ``i`` serves agent ``i``. The first input is joint observations.

    With ``convolutions``, each image first becomes as many features as the first hidden layer has,
    and ``wiring`` counts the columns of ``with_features``. With ``recurrent``, a GRU of that width
    comes before the last layer. Each hidden layer is followed by the ``norm``, if there is one, and
    the ``activation``. Plain ReLU layers are the fastest, since they all run in one kernel.
    """

    def __init__(
        self,
        team: Team,
        input_widths: Sequence[int],
        wiring: Wiring,
        hidden: Sequence[int],
        outputs: Sequence[int],
        *,
        convolutions: Images = None,
        recurrent: int = 0,
        activation: Activation = "relu",
        norm: Norm = None,
        weight_sets: Sequence[int] | None = None,
        output_scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        if activation not in _ACTIVATIONS or norm not in (None, "layer"):
            raise InputError(
                f"activation must be one of {', '.join(_ACTIVATIONS)}, and norm must be 'layer' or "
                f"None, not {activation!r} and {norm!r}."
            )
        agents, sets, rng = len(team), weight_sets or range(len(team)), rng_from(seed)
        ends, scale = ([3 * recurrent] * agents, 1.0) if recurrent else (outputs, output_scale)

        def dense(width: int, sizes: Sequence[int], scale: float) -> StackedMLP:
            own = [[(0, slice(i * width, (i + 1) * width))] for i in range(agents)]
            return StackedMLP(
                [agents * width], own, [], sizes, weight_sets=sets, output_scale=scale, seed=rng
            )

        later_layers = []
        if not hidden or (activation == "relu" and norm is None):
            super().__init__(
                input_widths, wiring, hidden, ends, weight_sets=sets, output_scale=scale, seed=rng
            )
        else:
            super().__init__(
                input_widths, wiring, [], [hidden[0]] * agents, weight_sets=sets, seed=rng
            )
            later_layers = [dense(a, [b] * agents, 1.0) for a, b in pairwise(hidden)]
            later_layers.append(dense(hidden[-1], ends, scale))
        self.hidden, self.activation = (*hidden,), activation
        self.later_layers = paddle.nn.LayerList(later_layers)
        self.norms = paddle.nn.LayerList(StackedLayerNorm(x, sets) for x in hidden if norm)
        self.memory_size = recurrent * agents
        self.encoder = self.gru = self.head = None
        if convolutions and team.images:
            layers = None if convolutions == "auto" else convolutions
            self.encoder = Encoder(team, layers, _features(hidden), sets, rng)
        if recurrent:
            self.gru = StackedGRU(recurrent, sets, rng)
            self.head = dense(recurrent, outputs, output_scale)

    @classmethod
    def for_each_agent(
        cls,
        team: Team,
        hidden: Sequence[int],
        outputs: Sequence[int],
        *,
        convolutions: Images = None,
        **options: Any,
    ) -> "Network":
        """Each member reads its own agent's observation. The options are the constructor's."""
        inputs = with_features(team, hidden, convolutions)
        wiring = [[(0, columns)] for columns in inputs.obs_slices]
        return cls(
            team, [inputs.obs_size], wiring, hidden, outputs, convolutions=convolutions, **options
        )

    def make_orthogonal(self, last_gain: float, rng: np.random.Generator) -> None:
        """Gives the dense layers orthogonal weights and zero biases."""
        layers: list[StackedMLP] = [self, *self.later_layers]
        for layer in layers[:-1]:
            make_orthogonal(layer, 2**0.5, rng)
        make_orthogonal(layers[-1], last_gain if self.head is None else 1.0, rng)
        if self.head is not None:
            make_orthogonal(self.head, last_gain, rng)

    def copy_member(self, member: int, target: "Network") -> None:
        """Gives a network of one agent the weights of that member."""
        weights, chosen = self.state_dict(), self.layout.members[member, :1]
        for name, parameter in target.state_dict().items():
            used = tuple(slice(size) for size in parameter.shape)
            parameter.set_value(np.ascontiguousarray(weights[name].numpy()[chosen][used]))

    def forward(self, *inputs: Tensor, layout: Layout | None = None) -> Tensor:
        """Every member's outputs side by side."""
        if self.gru is not None:
            raise InputError("A recurrent network needs its memory: call unroll().")
        return self._body(inputs, layout)

    def unroll(
        self, *inputs: Tensor, memory: Tensor, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs over steps, and the hidden state after them: see ``StackedGRU``."""
        if self.gru is None or self.head is None:
            raise InputError("This network has no memory: build it with recurrent=WIDTH.")
        outputs, memory = self.gru(self._body(inputs, None), memory, keep)
        return self.head(outputs), memory

    def _body(self, inputs: Sequence[Tensor], layout: Layout | None) -> Tensor:
        obs = inputs[0] if self.encoder is None else self.encoder(inputs[0])
        x = super().forward(obs, *inputs[1:], layout=layout)
        for index, layer in enumerate(self.later_layers):
            x = layer(_ACTIVATIONS[self.activation](self.norms[index](x) if self.norms else x))
        return x
