"""An actor and a critic for each agent, with the methods that PARL's DDPG and TD3 expect."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle

from oarlock.envs import Team
from oarlock.errors import InputError, suggest
from oarlock.kernels.dense import Wiring
from oarlock.models.actions import ActionHead
from oarlock.models.base import Model
from oarlock.models.mlp import Seed
from oarlock.models.network import Images, Network, as_seen, copy_member, only, own_columns
from oarlock.models.pooled import Critic, PooledCritic, is_pooled, kinds_of

OBS, ACTION, OWN_ACTION = range(3)  # the critics' inputs


class MADDPGModel(Model):
    """Decentralised actors, and critics that see every agent's observation and action.

    Inputs and outputs are joint rows, agents side by side. The agents named in ``local_critics``
    get a critic that sees only their own observation and action. With ``share_actor``, like agents
    (the same sizes, and the same name bar a trailing number) have one actor. With ``twin``, for
    TD3, each agent has two critics and ``value`` returns a pair. If the team has a state, central
    critics see that in place of the observations. Images are flat rows unless there are
    ``convolutions``: "auto", or (channels, kernel, stride) for each. ``critic="pooled"`` gives
    like agents one ``PooledCritic``.
    """

    stacked = True
    learning_only = ("critic", "twin_critic")  # not sent to a cluster's workers

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (64, 64),
        critic_hidden: Sequence[int] | None = None,
        *,
        critic: Critic = "joint",
        local_critics: Collection[str] = (),
        share_actor: bool = False,
        twin: bool = False,
        convolutions: Images = None,
        seed: Seed = None,
    ) -> None:
        super().__init__()
        check_team(team)
        for name in local_critics:
            if name not in team.names:
                raise InputError(
                    f"local_critics: no agent is {name!r}. {suggest(name, team.names)}"
                )
        if (pooled := is_pooled(critic)) and local_critics:
            raise InputError(
                "A pooled critic sees the whole team: local_critics need critic=joint."
            )
        rng = None if seed is None else np.random.default_rng(seed)
        self.team = team
        self.action_head = ActionHead(team.actions)
        has_others = len(team) > 1 or team.fixed_size > 0
        self._central = [has_others and name not in local_critics for name in team.names]
        self.has_central_critics = any(self._central)
        self.reads_state = self.has_central_critics and team.state_size > 0
        self._convolutions, seen = convolutions, as_seen(team, hidden, convolutions)
        self.actor = Network(
            *(team, [seen.obs_size], own_columns(seen), hidden, self._actor_outputs()),
            convolutions=convolutions,
            weight_sets=like_agents(team) if share_actor else None,
            output_scale=0.1,  # start near the middle of the action range, where tanh is steep
            seed=rng,
        )

        layers = hidden if critic_hidden is None else critic_hidden
        seen, state_size = as_seen(team, layers, convolutions), team.state_size * self.reads_state
        widths = [seen.obs_size + state_size, team.action_size]
        build: Any = partial(PooledCritic, team, layers, takes_actions=True, state_size=state_size)
        if not pooled:
            wiring = self._critic_wiring(seen, ACTION)
            build = partial(Network, team, widths, wiring, layers, self._critic_outputs())
        self.critic = build(convolutions=convolutions, seed=rng)
        self.twin_critic = build(convolutions=convolutions, seed=rng) if twin else None
        self._own_layout = None
        if not pooled:
            wiring = self._critic_wiring(seen, OWN_ACTION)
            self._own_layout = self.critic.rewired([*widths, team.action_size], wiring)

    def _actor_outputs(self) -> list[int]:
        return [action.size for action in self.team.actions]

    def _critic_outputs(self) -> list[int]:
        return [1] * len(self.team)

    def _critic_wiring(self, team: Team, own_source: int) -> Wiring:
        wiring = []
        for agent, central in enumerate(self._central):
            seen = range(len(team)) if central else [agent]
            views = [team.obs_slices[other] for other in seen]
            if central and self.reads_state:  # fixed agents' columns alone do not replace the rest
                views = [*views * (team.state_size == team.fixed_size), slice(team.obs_size, None)]
            wiring.append(
                [(OBS, columns) for columns in views]
                + [(own_source if i == agent else ACTION, team.action_slices[i]) for i in seen]
            )
        return wiring

    def logits(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The actors' outputs before tanh, [batch, action_size]."""
        return self.actor(obs[:, : self.team.obs_size] if self.reads_state else obs)

    def policy(self, obs: paddle.Tensor) -> paddle.Tensor:
        """[batch, action_size]: continuous actions in [-1, 1], and logits for discrete ones."""
        return self.action_head.squash(self.logits(obs))

    def value(
        self, obs: paddle.Tensor, action: paddle.Tensor
    ) -> paddle.Tensor | tuple[paddle.Tensor, paddle.Tensor]:
        """Each agent's Q, [batch, agents]; a pair of them if there are twin critics."""
        q = self.critic(obs, action)
        return q if self.twin_critic is None else (q, self.twin_critic(obs, action))

    def Q1(self, obs: paddle.Tensor, action: paddle.Tensor) -> paddle.Tensor:
        """The first critics alone, by PARL's name for them."""
        return self.critic(obs, action)

    def value_of_own_action(
        self, obs: paddle.Tensor, action: paddle.Tensor, own_action: paddle.Tensor
    ) -> paddle.Tensor:
        """Column i is agent i's first Q, with its part of ``action`` taken from ``own_action``."""
        if self._own_layout is None:
            return self.critic(obs, action, own_action)
        return self.critic(obs, action, own_action, layout=self._own_layout)

    def _alone(self, agent: int) -> "MADDPGModel":
        """A model of that one agent, with a copy of its actor and a critic of no use."""
        alone, hidden = only(self.team, agent), self.actor.layout.widths[1:-1].tolist()
        model = type(self)(alone, hidden, [], convolutions=self._convolutions, seed=0)
        copy_member(self.actor, agent, model.actor)
        return model

    def get_actor_params(self) -> list[paddle.Tensor]:
        return self.actor.parameters()

    def get_critic_params(self) -> list[paddle.Tensor]:
        twin = [] if self.twin_critic is None else self.twin_critic.parameters()
        return self.critic.parameters() + twin


class DDPGModel(MADDPGModel):
    """Every critic sees only its own agent: DDPG for one agent, independent DDPG for several."""

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (256, 256),
        critic_hidden: Sequence[int] | None = None,
        *,
        share_actor: bool = False,
        twin: bool = False,
        convolutions: Images = None,
        seed: Seed = None,
    ) -> None:
        check_team(team)
        super().__init__(
            team,
            hidden,
            critic_hidden,
            local_critics=team.names,
            share_actor=share_actor,
            twin=twin,
            convolutions=convolutions,
            seed=seed,
        )


class SACModel(DDPGModel):
    """A stochastic actor and twin critics for each agent, with the methods of PARL's SAC.

    With discrete actions, a critic takes only the continuous ones, and gives a value for each
    column of the action: of each choice, and a share of the rest.
    """

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (256, 256),
        critic_hidden: Sequence[int] | None = None,
        *,
        share_actor: bool = False,
        convolutions: Images = None,
        seed: Seed = None,
    ) -> None:
        super().__init__(
            team,
            hidden,
            critic_hidden,
            share_actor=share_actor,
            twin=True,
            convolutions=convolutions,
            seed=seed,
        )

    def policy(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Means and logits, and log standard deviations: each [batch, action_size]."""
        pairs = self.actor(obs).reshape([-1, self.team.action_size, 2])
        return pairs[:, :, 0], pairs[:, :, 1].clip(-20, 2)

    def _actor_outputs(self) -> list[int]:
        return [2 * size for size in self.action_head.sizes]

    def _critic_outputs(self) -> list[int]:
        return [size if self.action_head.any_discrete else 1 for size in self.action_head.sizes]

    def _critic_wiring(self, team: Team, own_source: int) -> Wiring:
        return [
            [(OBS, seen), (own_source, slice(own.start, own.start + action.continuous))]
            for seen, own, action in zip(
                team.obs_slices, team.action_slices, team.actions, strict=True
            )
        ]


def check_team(team: Team) -> None:
    if not isinstance(team, Team):
        raise InputError(
            f"A model's first argument is a Team, not {team!r}: make_envs(...).team, or "
            'Team(["agent"], [obs_dim], [ActionShape(act_dim)]) from oarlock.envs.'
        )


def like_agents(team: Team) -> list[int]:
    """``kinds_of``, for a team that is to share its actors."""
    kinds = kinds_of(team)
    if max(kinds) + 1 == len(team) > 1 and not team.fixed_size:
        raise InputError(
            f"share_actor: no two of {', '.join(team.names)} are alike. Like agents have the same "
            "spaces and bounds, and the same name but for a trailing number."
        )
    return kinds
