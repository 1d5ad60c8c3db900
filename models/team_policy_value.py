"""A stochastic policy and a state value for each agent of a team."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.models.actions import joined
from oarlock.models.base import TeamModel
from oarlock.models.mlp import Seed, add_weight, make_orthogonal, rng_from, traceable
from oarlock.models.network import Images, Network, with_features
from oarlock.models.pooled import Critic, PooledCritic, is_pooled
from oarlock.models.sharing import like_agents


def central_critics(
    team: Team, hidden: Sequence[int], *, convolutions: Images = None, **options: Any
) -> Network:
    """A state value for each agent, from joint rows that end with the env's global state, if any.

    A critic sees its own agent first, and then the global state, or else the other agents. The
    options are ``Network``'s.
    """
    inputs = with_features(team, hidden, convolutions)
    end, state = inputs.obs_size, (0, slice(inputs.obs_size, None))
    if team.state_size > team.fixed_size:
        wiring = [[(0, own), state] for own in inputs.obs_slices]
    else:  # the state, if any, holds only fixed agents' observations and actions
        wiring = [[(0, slice(x.start, end)), (0, slice(x.start)), state] for x in inputs.obs_slices]
    widths, outputs = [end + team.state_size], [1] * len(team)
    return Network(team, widths, wiring, hidden, outputs, convolutions=convolutions, **options)


class MAPPOModel(TeamModel):
    """Each actor sees its own agent. Inputs and outputs are joint rows, and values [batch, agents].

    The critics are ``central_critics`` unless ``central`` is false. ``critic="pooled"`` makes them
    a ``PooledCritic``, and ``critic=None`` leaves them out. With ``share_actor``, like agents have
    one actor and one critic. With ``recurrent``, both have a GRU of that width, and the hidden
    state is the actors', followed by the critics'.
    """

    stacked = compiles = True

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (64, 64),
        critic_hidden: Sequence[int] | None = None,
        *,
        central: bool = True,
        critic: Critic | None = "joint",
        share_actor: bool = False,
        recurrent: int = 0,
        convolutions: Images = "auto",
        seed: Seed = None,
    ) -> None:
        super().__init__(team)
        pooled = critic is not None and is_pooled(critic)
        if pooled and not central:
            raise InputError("A pooled critic sees the whole team: it needs central=True.")
        central = central and critic is not None
        self.has_central_critics = central and (len(team) > 1 or team.fixed_size > 0)
        self.reads_state = central and team.state_size > 0
        self.weight_sets = (*(like_agents(team) if share_actor else range(len(team))),)
        rng, critic_hidden = rng_from(seed), hidden if critic_hidden is None else critic_hidden
        self._built_with: dict[str, Any] = {"convolutions": convolutions, "recurrent": recurrent}
        options = {**self._built_with, "weight_sets": self.weight_sets, "seed": rng}

        sizes = self.action_head.sizes
        self.actor = Network.for_each_agent(team, hidden, sizes, **options)
        self.critic: Any = None
        if pooled:
            self.critic = PooledCritic(
                team, critic_hidden, state_size=team.state_size, seed=rng, **self._built_with
            )
            make_orthogonal(self.critic.embedding, 2**0.5, rng)
        elif central:
            self.critic = central_critics(team, critic_hidden, **options)
        elif critic is not None:
            self.critic = Network.for_each_agent(team, critic_hidden, [1] * len(team), **options)
        self.memory_size = self.actor.memory_size * (1 if critic is None else 2)

        self.actor.make_orthogonal(0.01, rng)  # so that the policy starts out nearly uniform
        if critic is not None:
            self.critic.make_orthogonal(1.0, rng)
        if not self.action_head.all_discrete:
            zeros = np.zeros((max(self.weight_sets) + 1, max(sizes)), np.float32)
            add_weight(self, "log_std", zeros)

    def policy(self, obs: Tensor) -> Tensor:
        """Logits and means; with any continuous action, followed by log standard deviations."""
        return self._with_log_stds(self.actor(self._observations(obs)))

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs)

    def policy_and_value(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(obs), self.value(obs)

    def unroll(self, obs: Tensor, memory: Tensor, keep: Tensor | None) -> tuple[Tensor, ...]:
        """``policy_and_value`` over steps, and the hidden state after them: see ``StackedGRU``."""
        actors, critics = memory.split(2, axis=1)
        output, actors = self.unroll_policy(obs, actors, keep)
        values, critics = self.critic.unroll(obs, memory=critics, keep=keep)
        return output, values, paddle.concat([actors, critics], axis=1)

    def unroll_policy(
        self, obs: Tensor, memory: Tensor | None, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Unrolls ``policy``. Returns its output and the actors' next hidden state, or None."""
        if memory is None:
            return self.policy(obs), None
        output, memory = self.actor.unroll(self._observations(obs), memory=memory, keep=keep)
        return self._with_log_stds(output), memory

    def get_actor_params(self) -> list[Tensor]:
        return self.actor.parameters() + self.parameters(include_sublayers=False)

    def get_critic_params(self) -> list[Tensor]:
        return self.critic.parameters()

    def memory_owners(self) -> np.ndarray:
        actors = np.arange(len(self.team)).repeat(self.actor.memory_size // len(self.team))
        return np.resize(actors, self.memory_size)

    def alone(self, agent: int) -> "MAPPOModel":
        team, hidden = self.team.only(agent), self.actor.hidden
        model = MAPPOModel(team, hidden, critic=None, seed=0, **self._built_with)
        self.actor.copy_member(agent, model.actor)
        if not model.action_head.all_discrete:
            own = self.log_std.numpy()[self.weight_sets[agent], : model.action_head.size]
            model.log_std.set_value(own[None].copy())
        return model

    def best_scores(self, obs: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return (self.actor(obs), None) if memory is None else self.actor.unroll(obs, memory=memory)

    def _observations(self, obs: Tensor) -> Tensor:
        return obs[:, : self.team.obs_size] if self.reads_state else obs

    def _with_log_stds(self, output: Tensor) -> Tensor:
        if self.action_head.all_discrete:
            return output
        members = zip(self.weight_sets, self.action_head.sizes, strict=True)
        row = joined([traceable(self.log_std)[index : index + 1, :size] for index, size in members])
        return paddle.concat([output, row + paddle.zeros_like(output)], axis=1)
