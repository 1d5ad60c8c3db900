"""Mixers, which give a team's value from the values of its agents."""

from paddle import Tensor
from paddle.nn import functional

from oarlock.envs import Team
from oarlock.models.base import Model
from oarlock.models.encoder import Encoder, encoded
from oarlock.models.mlp import MLP, Seed, StackedMLP, rng_from
from oarlock.models.network import Images


class Mixer(Model):
    """Base class of mixers conditioned on a global state of ``state_size`` columns.

    The state is the env's own if it has one. Otherwise it is the joint observation, with each image
    encoded as ``features`` columns. It includes the observations and actions of fixed agents.
    """

    compiles = True

    def __init__(
        self, team: Team, features: int = 64, *, convolutions: Images = "auto", seed: Seed = None
    ) -> None:
        super().__init__()
        has_state = team.state_size > team.fixed_size
        self._first_column, self.encoder = team.obs_size if has_state else 0, None
        if convolutions and team.images and not has_state:
            layers = None if convolutions == "auto" else convolutions
            self.encoder = Encoder(team, layers, features, range(len(team)), rng_from(seed))
            team = encoded(team, features)
        self.state_size = team.state_size + (0 if has_state else team.obs_size)

    def global_state(self, obs: Tensor) -> Tensor:
        """[batch, state_size], from the rows that an update gets.

        It is scaled to a mean square below 1. A mixer multiplies several functions of the state, so
        its values, and with them its targets, would otherwise grow as a power of the state.
        """
        state = obs[:, self._first_column :] if self.encoder is None else self.encoder(obs)
        return state / (1 + state.square().mean(axis=1, keepdim=True)).sqrt()


class MonotonicMixer(Mixer):
    """QMIX's mixer: the team value is monotonic in each agent's (Rashid et al. 2018, figure 2).

    It has one hidden layer of ``width`` units. Its weights come from hypernetworks with one hidden
    layer of ``hidden`` units.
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
        rng = rng_from(seed)
        super().__init__(team, hidden, convolutions=convolutions, seed=rng)
        self._sizes, whole_state = (len(team) * width, width, 1), [(0, slice(None))]
        self.hyper = StackedMLP(
            [self.state_size], [whole_state] * 3, [hidden], self._sizes, seed=rng
        )
        self.first_bias = MLP(self.state_size, [], width, seed=rng)

    def forward(self, values: Tensor, obs: Tensor) -> Tensor:
        """[batch, 1], from ``values`` [batch, agents]."""
        state = self.global_state(obs)
        first, second, last_bias = self.hyper(state).split([*self._sizes], axis=1)
        each = zip(values.split(values.shape[1], 1), first.split(values.shape[1], 1), strict=True)
        hidden = sum((value * weights.abs() for value, weights in each), self.first_bias(state))
        return (functional.elu(hidden) * second.abs()).sum(axis=1, keepdim=True) + last_bias
