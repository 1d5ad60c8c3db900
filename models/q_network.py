"""A Q-network for each agent, and QMIX's mixer of their values."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor
from paddle.nn import functional

from oarlock.envs import ActionShape, Team
from oarlock.errors import InputError
from oarlock.models.actions import ActionHead
from oarlock.models.actor_critic import check_team, like_agents
from oarlock.models.base import Model
from oarlock.models.conv import ConvNet
from oarlock.models.encoder import Encoder, encoded
from oarlock.models.mlp import MLP, Seed, StackedMLP, rng_from
from oarlock.models.network import Images, Network, as_seen, copy_member, only, own_columns
from oarlock.models.policy_value import standardised


class DQNModel(Model):
    """Calling it on joint observations gives a value for each choice, [batch, action_size].

    With ``dueling``, a choice's value is its group's, plus its advantage less the group's mean one
    (Wang et al. 2016). With ``share_actor``, like agents have one network. A lone agent's frames go
    through a ``trunk`` that ends in the first of ``hidden``, as in ``AtariModel``.
    """

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (128, 128),
        *,
        dueling: bool = False,
        share_actor: bool = False,
        recurrent: int = 0,
        convolutions: Images = "auto",
        frame_scale: float = 255.0,
        normalise_features: bool = False,
        seed: Seed = None,
    ) -> None:
        super().__init__()
        check_team(team)
        if any(action.continuous for action in team.actions):
            raise InputError("A Q-network needs discrete actions.")
        self.team, self.action_head, rng = team, ActionHead(team.actions), rng_from(seed)
        self.stacked, self.normalise_features = len(team) > 1, normalise_features
        self._hidden = (*hidden,)
        self._options: dict[str, Any] = {"convolutions": convolutions, "recurrent": recurrent}
        self.trunk = self.streams = None
        if dueling:  # each group gets one more output, for its value
            wider = [ActionShape.discrete(*(n + 1 for n in a.choices)) for a in team.actions]
            self.streams = ActionHead(wider)
        if team.frame_shape is not None and convolutions:
            if not hidden:
                raise InputError("hidden needs at least one width after convolutions.")
            layers = None if convolutions == "auto" else convolutions
            self.trunk = ConvNet(
                team.frame_shape, layers, hidden[0], frame_scale=frame_scale, seed=rng
            )
            team, hidden = encoded(team, hidden[0]), hidden[1:]
        seen, outputs = (
            as_seen(team, hidden, convolutions),
            (self.streams or self.action_head).sizes,
        )
        self.actor = Network(
            *(team, [seen.obs_size], own_columns(seen), hidden, outputs),
            weight_sets=like_agents(team) if share_actor else None,
            seed=rng,
            **self._options,
        )
        self.memory_size = self.actor.memory_size

    def forward(self, obs: Tensor) -> Tensor:
        return self._values(self.actor(self._features(obs)))

    def unroll(
        self, obs: Tensor, memory: Tensor, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The values over steps, and the memory after them: see ``StackedGRU``."""
        output, memory = self.actor.unroll(self._features(obs), memory=memory, keep=keep)
        return self._values(output), memory

    def _features(self, obs: Tensor) -> Tensor:
        if obs.shape[1] > self.team.obs_size:  # the env's state follows
            obs = obs[:, : self.team.obs_size]
        if self.trunk is None:
            return obs
        return standardised(self.trunk(obs)) if self.normalise_features else self.trunk(obs)

    def _values(self, output: Tensor) -> Tensor:
        def summed(x: Tensor) -> Tensor:
            value, advantages = x.split([1, x.shape[2] - 1], axis=2)
            return value + advantages - advantages.mean(axis=2, keepdim=True)

        return output if self.streams is None else self.streams.by_span(output, summed)

    def _alone(self, agent: int) -> "DQNModel":
        """A model of that one agent, with a copy of its network."""
        if self.trunk is not None:
            return self
        dueling = self.streams is not None
        model = DQNModel(
            only(self.team, agent), self._hidden, dueling=dueling, seed=0, **self._options
        )
        copy_member(self.actor, agent, model.actor)
        return model


class Mixer(paddle.nn.Layer):
    """The team's value, which never falls as an agent's rises (Rashid et al. 2018, figure 2).

    It has one layer of ``width``. Hypernetworks with a layer of ``hidden`` make its weights from
    the env's state, or else from the joint observation; and from what fixed agents see and do.
    """

    def __init__(
        self,
        team: Team,
        width: int = 32,
        hidden: int = 64,
        *,
        convolutions: Images = "auto",
        seed: Seed = None,
    ) -> None:
        super().__init__()
        has_state = team.state_size > team.fixed_size  # of the env's own
        rng, self._first = rng_from(seed), team.obs_size if has_state else 0
        self._sizes, self.encoder = (len(team) * width, width, 1), None
        if convolutions and team.images and not has_state:
            layers = None if convolutions == "auto" else convolutions
            self.encoder = Encoder(team, layers, hidden, range(len(team)), rng)
            team = encoded(team, hidden)
        size = team.state_size + (0 if has_state else team.obs_size)
        self.hyper = StackedMLP([size], [[(0, slice(None))]] * 3, [hidden], self._sizes, seed=rng)
        self.first_bias = MLP(size, [], width, seed=rng)

    def forward(self, values: Tensor, obs: Tensor) -> Tensor:
        """[batch, 1], from ``values`` [batch, agents] and joint rows that end with any state."""
        state = obs[:, self._first :] if self.encoder is None else self.encoder(obs)
        # Unbounded, the products below would grow as the state's cube, and so would the targets.
        state = state / (1 + state.square().mean(axis=1, keepdim=True)).sqrt()
        first, second, last_bias = self.hyper(state).split([*self._sizes], axis=1)
        each = zip(values.split(values.shape[1], 1), first.split(values.shape[1], 1), strict=True)
        hidden = sum((value * weights.abs() for value, weights in each), self.first_bias(state))
        return (functional.elu(hidden) * second.abs()).sum(axis=1, keepdim=True) + last_bias


class QMIXModel(DQNModel):
    """A ``DQNModel`` with a ``mixer(values, obs)``. Other options are DQNModel's."""

    learning_only = ("mixer",)

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (64, 64),
        *,
        mixer_width: int = 32,
        mixer_hidden: int = 64,
        seed: Seed = None,
        **options: Any,
    ) -> None:
        rng = rng_from(seed)
        super().__init__(team, hidden, seed=rng, **options)
        self.stacked, self.reads_state = False, team.state_size > 0
        images = self._options["convolutions"]
        self.mixer = Mixer(team, mixer_width, mixer_hidden, convolutions=images, seed=rng)
