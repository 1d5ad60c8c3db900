"""A stochastic policy and a state value for each agent of a team."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.models.actions import ActionHead, joined
from oarlock.models.actor_critic import check_team, like_agents
from oarlock.models.base import Model
from oarlock.models.mlp import Seed, add_weight, make_orthogonal, rng_from, traceable
from oarlock.models.network import Images, Network, as_seen, copy_member, only, own_columns
from oarlock.models.pooled import Critic, PooledCritic, is_pooled


class MAPPOModel(Model):
    """Each actor sees its own agent. Inputs and outputs are joint rows, and values [batch, agents].

    A ``central`` critic sees its own agent first, and then the others, or the env's state if the
    team has one. With ``share_actor``, like agents have one actor and one critic. With
    ``recurrent``, both have a GRU of that width, and the memory is the actors', then the critics'.
    ``critic="pooled"`` makes the central critics a ``PooledCritic``.
    """

    stacked = True

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (64, 64),
        critic_hidden: Sequence[int] | None = None,
        *,
        central: bool = True,
        critic: Critic = "joint",
        share_actor: bool = False,
        recurrent: int = 0,
        convolutions: Images = "auto",
        seed: Seed = None,
    ) -> None:
        super().__init__()
        check_team(team)
        if is_pooled(critic) and not central:
            raise InputError("A pooled critic sees the whole team: it needs central=True.")
        self.team, self.action_head = team, ActionHead(team.actions)
        self.has_central_critics = central and (len(team) > 1 or team.fixed_size > 0)
        self.reads_state = central and team.state_size > 0
        self.weight_sets = (*(like_agents(team) if share_actor else range(len(team))),)
        rng, critic_hidden = rng_from(seed), hidden if critic_hidden is None else critic_hidden
        self._built_with: dict[str, Any] = {"convolutions": convolutions, "recurrent": recurrent}
        options = {**self._built_with, "weight_sets": self.weight_sets, "seed": rng}

        seen, sizes = as_seen(team, hidden, convolutions), self.action_head.sizes
        self.actor = Network(team, [seen.obs_size], own_columns(seen), hidden, sizes, **options)
        seen = as_seen(team, critic_hidden, convolutions)
        width, wiring = seen.obs_size + team.state_size * self.reads_state, own_columns(seen)
        if central and team.state_size > team.fixed_size:
            wiring = [[*own, (0, slice(seen.obs_size, None))] for own in wiring]
        elif central:
            end, fixed = seen.obs_size, (0, slice(seen.obs_size, None))
            wiring = [
                [(0, slice(x.start, end)), (0, slice(x.start)), fixed] for x in seen.obs_slices
            ]
        self.critic: Any
        if is_pooled(critic):
            self.critic = PooledCritic(
                team, critic_hidden, state_size=team.state_size, seed=rng, **self._built_with
            )
            make_orthogonal(self.critic.embedding, 2**0.5, rng)
        else:
            self.critic = Network(team, [width], wiring, critic_hidden, [1] * len(team), **options)
        self.memory_size = 2 * self.actor.memory_size

        values = self.critic.values if is_pooled(critic) else self.critic
        for network, last_gain in ((self.actor, 0.01), (values, 1.0)):
            make_orthogonal(network, 1.0 if recurrent else last_gain, rng)
            if network.head is not None:
                make_orthogonal(network.head, last_gain, rng)
        if not self.action_head.all_discrete:
            add_weight(
                self, "log_std", np.zeros((max(self.weight_sets) + 1, max(sizes)), np.float32)
            )

    def policy(self, obs: Tensor) -> Tensor:
        """Logits and means; with any continuous action, followed by log standard deviations."""
        return self._with_spread(self.actor(self._observations(obs)))

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs)

    def policy_and_value(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(obs), self.value(obs)

    def unroll(self, obs: Tensor, memory: Tensor, keep: Tensor | None) -> tuple[Tensor, ...]:
        """``policy_and_value`` over steps, and the memory after them: see ``StackedGRU``."""
        actors, critics = memory.split(2, axis=1)
        output, actors = self.actor.unroll(self._observations(obs), memory=actors, keep=keep)
        values, critics = self.critic.unroll(obs, memory=critics, keep=keep)
        return self._with_spread(output), values, paddle.concat([actors, critics], axis=1)

    def get_actor_params(self) -> list[Tensor]:
        return self.actor.parameters() + self.parameters(include_sublayers=False)

    def get_critic_params(self) -> list[Tensor]:
        return self.critic.parameters()

    def _alone(self, agent: int) -> "MAPPOModel":
        """A model of that one agent, with a copy of its actor and nothing else of use."""
        hidden = self.actor.layout.widths[1:-1].tolist()
        model = MAPPOModel(only(self.team, agent), hidden, [], seed=0, **self._built_with)
        copy_member(self.actor, agent, model.actor)
        if not model.action_head.all_discrete:
            own = self.log_std.numpy()[self.weight_sets[agent], : model.action_head.size]
            model.log_std.set_value(own[None].copy())
        return model

    def _observations(self, obs: Tensor) -> Tensor:
        return obs[:, : self.team.obs_size] if self.reads_state else obs

    def _with_spread(self, output: Tensor) -> Tensor:
        if self.action_head.all_discrete:
            return output
        members = zip(self.weight_sets, self.action_head.sizes, strict=True)
        row = joined([traceable(self.log_std)[index : index + 1, :size] for index, size in members])
        return paddle.concat([output, row + paddle.zeros_like(output)], axis=1)
