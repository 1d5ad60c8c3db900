"""A critic that is permutation-invariant over like agents and does not grow with the team.

It is a deep set (Zaheer et al. 2017), as is the permutation-invariant critic of Liu et al. 2019.
"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn.functional import relu

from oarlock.backend import device
from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.kernels.dense import Wiring
from oarlock.models.base import Model
from oarlock.models.mlp import Seed, rng_from
from oarlock.models.network import Images, Network, with_features
from oarlock.models.sharing import kinds_of

Critic = Literal["joint", "pooled"]


def is_pooled(critic: Critic) -> bool:
    if critic not in get_args(Critic):
        raise InputError(f"critic must be joint or pooled, not {critic!r}.")
    return critic == "pooled"


class PooledCritic(Model):
    """Each agent's value [batch, agents], from its own embedding and a pool for each agent kind.

    An MLP of widths ``hidden`` embeds each agent's observation, and its action with
    ``takes_actions``. The embedding is called its code. A second MLP of the same widths outputs the
    value, and also reads the ``state_size`` columns after the observations. Like agents share both
    MLPs.

    A pool is the sum of n codes divided by sqrt(n). With a mean, one agent has so little effect
    that 100 agents fail to learn their contributions to the team reward. A plain sum failed too.
    """

    compiles = True

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int],
        *,
        takes_actions: bool = False,
        state_size: int = 0,
        convolutions: Images = None,
        recurrent: int = 0,
        seed: Seed = None,
    ) -> None:
        super().__init__()
        if not hidden:
            raise InputError("A pooled critic needs a hidden layer: set critic_hidden.")
        rng = rng_from(seed)
        *inner, self._width = hidden
        self._kinds, self._state_size = (*kinds_of(team),), state_size
        shared: dict[str, Any] = {"weight_sets": self._kinds, "seed": rng}

        seen = with_features(team, inner, convolutions)
        widths = [seen.obs_size + state_size, *[team.action_size] * takes_actions]
        pieces = zip(seen.obs_slices, team.action_slices, strict=True)
        own = [[*enumerate(columns[: len(widths)])] for columns in pieces]
        outputs = [self._width] * len(team)
        self.embedding = Network(
            team, widths, own, inner, outputs, convolutions=convolutions, **shared
        )
        self.values = Network(
            team,
            *self._wiring(False),
            hidden,
            [1] * len(team),
            recurrent=recurrent,
            **shared,
        )
        self._own_layout = self.values.rewired(*self._wiring(True))

        one_hot = np.eye(max(self._kinds) + 1, dtype=np.float32)
        self._members = one_hot[[*self._kinds]]  # [agents, kinds]
        self._shares = np.ascontiguousarray((self._members / self._members.sum(axis=0) ** 0.5).T)
        for table in (self._members, self._shares):
            table.flags.writeable = False

    def forward(
        self, obs: Tensor, action: Tensor | None = None, own_action: Tensor | None = None
    ) -> Tensor:
        """With ``own_action``, agent i's value takes agent i's action from it, not ``action``."""
        codes = self._codes(obs, action)
        pools = self._pools(codes)
        if own_action is None:
            return self.values(*self._inputs(obs, codes, pools))
        # Each agent gets its own copy of its kind's pool, with its old code swapped for the new
        # one.
        fresh, share = (
            self._codes(obs, own_action),
            device.tensor(self._shares.sum(axis=0)[:, None]),
        )
        own_pools = device.tensor(self._members) @ pools + (fresh - codes) * share
        inputs = self._inputs(obs, fresh, pools)
        return self.values(*inputs, own_pools.flatten(1), layout=self._own_layout)

    def unroll(self, obs: Tensor, memory: Tensor, keep: Tensor | None) -> tuple[Tensor, Tensor]:
        """As ``Network.unroll``. Each agent's value has a memory of its own."""
        codes = self._codes(obs, None)
        inputs = self._inputs(obs, codes, self._pools(codes))
        return self.values.unroll(*inputs, memory=memory, keep=keep)

    def make_orthogonal(self, last_gain: float, rng: np.random.Generator) -> None:
        """As ``Network.make_orthogonal``, for the layers that give the values."""
        self.values.make_orthogonal(last_gain, rng)

    def _codes(self, obs: Tensor, action: Tensor | None) -> Tensor:
        """[batch, agents, width]"""
        codes = self.embedding(obs) if action is None else self.embedding(obs, action)
        return relu(codes).reshape([-1, len(self._kinds), self._width])

    def _pools(self, codes: Tensor) -> Tensor:
        """[batch, kinds, width]"""
        return device.tensor(self._shares) @ codes

    def _inputs(self, obs: Tensor, codes: Tensor, pools: Tensor) -> list[Tensor]:
        common = pools.flatten(1)
        if self._state_size:
            common = paddle.concat([common, obs[:, -self._state_size :]], axis=1)
        return [codes.flatten(1), common]

    def _wiring(self, own_pools: bool) -> tuple[list[int], Wiring]:
        """The input widths and the wiring of the value network.

        The inputs are the codes, then the pools followed by the state. With ``own_pools``, a third
        input holds each agent's own copy of its kind's pool.
        """
        width, wiring = self._width, []
        for agent, kind in enumerate(self._kinds):
            own = slice(agent * width, (agent + 1) * width)
            before, after = slice(kind * width), slice((kind + 1) * width, None)
            pools = [(1, before), (2, own), (1, after)] if own_pools else [(1, slice(None))]
            wiring.append([(0, own), *pools])
        codes = len(self._kinds) * width
        common = (max(self._kinds) + 1) * width + self._state_size
        return [codes, common, *[codes] * own_pools], wiring
