"""A network for each agent of a team: encoder, body, memory and head."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from paddle import Tensor

from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.kernels.dense import Layout, Wiring
from oarlock.models.conv import Convolutions
from oarlock.models.encoder import Encoder, encoded
from oarlock.models.gru import StackedGRU
from oarlock.models.mlp import Seed, StackedMLP, rng_from

#: Of images: (channels, kernel, stride) for each layer, or by their size, or None to flatten them.
Images = Convolutions | Literal["auto"] | None


def as_seen(team: Team, hidden: Sequence[int], convolutions: Images) -> Team:
    """The team in whose columns a ``Network`` with these arguments is wired."""
    return encoded(team, _features(hidden)) if convolutions and team.images else team


def _features(hidden: Sequence[int]) -> int:
    return hidden[0] if hidden else 64


class Network(StackedMLP):
    """Member ``i`` serves agent ``i``. The first input is joint observations.

    With ``convolutions``, each image first becomes as many features as the first hidden layer has,
    and ``wiring`` counts the columns of ``as_seen``. With ``recurrent``, a GRU of that width comes
    before the last layer. With neither, it is a ``StackedMLP``, and its weights have those names.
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
        weight_sets: Sequence[int] | None = None,
        output_scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        sets, rng = weight_sets or range(len(team)), rng_from(seed)
        ends, scale = ([3 * recurrent] * len(team), 1.0) if recurrent else (outputs, output_scale)
        super().__init__(
            input_widths, wiring, hidden, ends, weight_sets=sets, output_scale=scale, seed=rng
        )
        self.memory_size = recurrent * len(team)
        self.encoder = self.gru = self.head = None
        if convolutions and team.images:
            layers = None if convolutions == "auto" else convolutions
            self.encoder = Encoder(team, layers, _features(hidden), sets, rng)
        if recurrent:
            self.gru = StackedGRU(recurrent, sets, rng)
            own = [[(0, slice(i * recurrent, (i + 1) * recurrent))] for i in range(len(team))]
            self.head = StackedMLP(
                [self.memory_size],
                own,
                [],
                outputs,
                weight_sets=sets,
                output_scale=output_scale,
                seed=rng,
            )

    def forward(self, *inputs: Tensor, layout: Layout | None = None) -> Tensor:
        """Every member's outputs side by side."""
        if self.gru is not None:
            raise InputError("A recurrent network needs its memory: call unroll().")
        return self._body(inputs, layout)

    def unroll(
        self, *inputs: Tensor, memory: Tensor, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs over steps, and the memory after them. ``StackedGRU`` gives the shapes."""
        if self.gru is None or self.head is None:
            raise InputError("This network has no memory: build it with recurrent=WIDTH.")
        outputs, memory = self.gru(self._body(inputs, None), memory, keep)
        return self.head(outputs), memory

    def _body(self, inputs: Sequence[Tensor], layout: Layout | None) -> Tensor:
        obs = inputs[0] if self.encoder is None else self.encoder(inputs[0])
        return super().forward(obs, *inputs[1:], layout=layout)


def own_columns(team: Team) -> Wiring:
    """Each member reads its own agent's observation."""
    return [[(0, columns)] for columns in team.obs_slices]


def only(team: Team, agent: int) -> Team:
    own = ((each[agent],) for each in (team.names, team.obs_sizes, team.actions))
    images = (*(image._replace(agent=0) for image in team.images if image.agent == agent),)
    return Team(*own, team.frame_shape, images=images)  # type: ignore[arg-type, call-arg, misc]


def copy_member(source: Network, member: int, target: Network) -> None:
    """Gives a network of one agent the weights of that member."""
    weights, chosen = source.state_dict(), source.layout.members[member, :1]
    for name, parameter in target.state_dict().items():
        used = tuple(slice(size) for size in parameter.shape)
        parameter.set_value(np.ascontiguousarray(weights[name].numpy()[chosen][used]))
