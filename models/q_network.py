"""A Q-network for each agent."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from oarlock.envs import ActionShape, Team
from oarlock.errors import InputError
from oarlock.models.actions import ActionHead
from oarlock.models.base import TeamModel
from oarlock.models.conv import ConvNet
from oarlock.models.encoder import encoded
from oarlock.models.mixers import MonotonicMixer
from oarlock.models.mlp import Seed, rng_from
from oarlock.models.network import Activation, Images, Network, Norm
from oarlock.models.policy_value import standardised
from oarlock.models.sharing import like_agents


class DQNModel(TeamModel):
    """Maps joint observations to a Q-value for each choice, [batch, action_size].

    With ``dueling``, Q = V + A - mean(A) within each group of choices (Wang et al. 2016). With
    ``share_actor``, like agents share one network. A single agent's frames go through a ``trunk``
    that outputs ``hidden[0]`` features, as in ``AtariModel``. ``activation`` and ``norm`` are as
    for a ``Network``.
    """

    compiles = True

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (128, 128),
        *,
        dueling: bool = False,
        share_actor: bool = False,
        recurrent: int = 0,
        convolutions: Images = "auto",
        activation: Activation = "relu",
        norm: Norm = None,
        frame_scale: float = 255.0,
        normalise_features: bool = False,
        seed: Seed = None,
    ) -> None:
        super().__init__(team)
        if any(action.continuous for action in team.actions):
            raise InputError("A Q-network needs discrete actions.")
        rng = rng_from(seed)
        self.stacked, self.normalise_features = len(team) > 1, normalise_features
        self._options: dict[str, Any] = {"convolutions": convolutions, "recurrent": recurrent}
        self._options |= {"activation": activation, "norm": norm}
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
        self.actor = Network.for_each_agent(
            *(team, hidden, (self.streams or self.action_head).sizes),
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
        """The values over steps, and the hidden state after them: see ``StackedGRU``."""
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

    def add_mixer(self, mixer: paddle.nn.Layer) -> None:
        """Adds the sublayer ``mixer``. Rows in updates then end with the global state, if any."""
        self.mixer, self.learning_only = mixer, (*self.learning_only, "mixer")
        self.stacked, self.reads_state = False, self.team.state_size > 0

    def alone(self, agent: int) -> "DQNModel":
        if self.trunk is not None:
            return self
        team, dueling = self.team.only(agent), self.streams is not None
        model = DQNModel(team, self.actor.hidden, dueling=dueling, seed=0, **self._options)
        self.actor.copy_member(agent, model.actor)
        return model

    def best_scores(self, obs: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return (self(obs), None) if memory is None else self.unroll(obs, memory)


class QMIXModel(DQNModel):
    """A ``DQNModel`` with a ``mixer(values, obs)``. Other options are DQNModel's."""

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
        images = self._options["convolutions"]
        self.add_mixer(
            MonotonicMixer(team, mixer_width, mixer_hidden, convolutions=images, seed=rng)
        )
