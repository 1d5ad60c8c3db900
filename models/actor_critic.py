"""An actor and a critic for each agent, with the methods that PARL's DDPG and TD3 expect."""

from collections.abc import Collection, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import paddle

from oarlock.backend import device
from oarlock.envs import Team
from oarlock.envs.sides import action_columns, sides_of
from oarlock.errors import InputError, suggest
from oarlock.kernels.dense import Wiring
from oarlock.models.base import Model, TeamModel
from oarlock.models.mlp import Seed
from oarlock.models.network import Images, Network, Norm, with_features
from oarlock.models.pooled import Critic, PooledCritic, is_pooled
from oarlock.models.sharing import like_agents

OBS, ACTION, OWN_ACTION = range(3)  # the critics' inputs


class MADDPGModel(TeamModel):
    """Decentralised actors, and critics that see every agent's observation and action.

    Inputs and outputs are joint rows, agents side by side. The agents named in ``local_critics``
    get a critic that sees only their own observation and action. With ``share_actor``, like agents
    (the same sizes, and the same name bar a trailing number) have one actor. With ``twin``, for
    TD3, each agent has two critics and ``value`` returns a pair. If the team has a state, central
    critics see that in place of the observations. Images are flat rows unless there are
    ``convolutions``: "auto", or (channels, kernel, stride) for each. ``critic="pooled"`` gives
    like agents one ``PooledCritic``. Any other takes ``critic_norm`` as a ``Network``'s ``norm``.

    With an ``ensemble`` above 1, each agent has that many actors. Rows may then end in a flag for
    each sub-policy and side, to say which acts; without them, the first does.
    """

    stacked = compiles = True
    learning_only: Sequence[str] = ("critic", "twin_critic")

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (64, 64),
        critic_hidden: Sequence[int] | None = None,
        *,
        critic: Critic = "joint",
        local_critics: Collection[str] = (),
        share_actor: bool = False,
        ensemble: int = 1,
        twin: bool = False,
        critic_norm: Norm = None,
        convolutions: Images = None,
        seed: Seed = None,
    ) -> None:
        super().__init__(team)
        for name in local_critics:
            if name not in team.names:
                raise InputError(
                    f"local_critics: no agent is {name!r}. {suggest(name, team.names)}"
                )
        if ensemble < 1:
            raise InputError(f"ensemble must be at least 1, not {ensemble}.")
        if (pooled := is_pooled(critic)) and local_critics:
            raise InputError(
                "A pooled critic sees the whole team: local_critics need critic=joint."
            )
        rng = None if seed is None else np.random.default_rng(seed)
        has_others = len(team) > 1 or team.fixed_size > 0
        self._central = [has_others and name not in local_critics for name in team.names]
        self.has_central_critics = any(self._central)
        self.reads_state = self.has_central_critics and team.state_size > 0
        self._convolutions = convolutions
        new_actor = partial(
            Network.for_each_agent,
            *(team, hidden, self._actor_outputs()),
            convolutions=convolutions,
            weight_sets=like_agents(team) if share_actor else None,
            output_scale=0.1,  # start near the middle of the action range, where tanh is steep
            seed=rng,
        )
        self.actor, self.ensemble = new_actor(), ensemble
        if ensemble > 1:
            self.sub_policies = paddle.nn.LayerList([new_actor() for _ in range(ensemble - 1)])
            sides = sides_of(team.names).values()
            self.side_columns = np.array([action_columns(team, x) for x in sides], np.float32)
            self.side_columns.flags.writeable = False

        layers = hidden if critic_hidden is None else critic_hidden
        inputs = with_features(team, layers, convolutions)
        state_size = team.state_size if self.reads_state else 0
        widths = [inputs.obs_size + state_size, team.action_size]
        build: Any = partial(PooledCritic, team, layers, takes_actions=True, state_size=state_size)
        if not pooled:
            wiring = self._critic_wiring(inputs, ACTION)
            build = partial(
                Network, team, widths, wiring, layers, self._critic_outputs(), norm=critic_norm
            )
        self.critic = build(convolutions=convolutions, seed=rng)
        self.twin_critic = build(convolutions=convolutions, seed=rng) if twin else None
        self.twin, self._own_layout = twin, None
        if not pooled:
            wiring = self._critic_wiring(inputs, OWN_ACTION)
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
            # If the state has only fixed agents' columns, keep the observations too.
            if central and self.reads_state:
                kept = views if team.state_size == team.fixed_size else []
                views = [*kept, slice(team.obs_size, None)]
            wiring.append(
                [(OBS, columns) for columns in views]
                + [(own_source if i == agent else ACTION, team.action_slices[i]) for i in seen]
            )
        return wiring

    def logits(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The actors' outputs before tanh, [batch, action_size]."""
        size = self.team.obs_size
        first = obs.shape[1] - len(self.side_columns) * self.ensemble if self.ensemble > 1 else -1
        if first not in (size, size + self.team.state_size):  # the rows have no sub-policy flags
            return self.actor(obs[:, :size] if self.reads_state else obs)
        flags = obs[:, first:].split(self.ensemble, axis=1)
        own, columns = obs[:, :size], device.tensor(self.side_columns)
        actors = zip((self.actor, *self.sub_policies), flags, strict=True)
        return reduce(paddle.add, [actor(own) * (flag @ columns) for actor, flag in actors])

    def policy(self, obs: paddle.Tensor) -> paddle.Tensor:
        """[batch, action_size]: continuous actions in [-1, 1], and logits for discrete ones."""
        return self.action_head.squash(self.logits(obs))

    def value(
        self, obs: paddle.Tensor, action: paddle.Tensor
    ) -> paddle.Tensor | tuple[paddle.Tensor, paddle.Tensor]:
        """Each agent's Q, [batch, agents]; a pair of them if there are twin critics."""
        obs = self._without_flags(obs)
        q = self.critic(obs, action)
        return q if self.twin_critic is None else (q, self.twin_critic(obs, action))

    def Q1(self, obs: paddle.Tensor, action: paddle.Tensor) -> paddle.Tensor:
        """The first critics alone, by PARL's name for them."""
        return self.critic(self._without_flags(obs), action)

    def value_of_own_action(
        self, obs: paddle.Tensor, action: paddle.Tensor, own_action: paddle.Tensor
    ) -> paddle.Tensor:
        """Column i is agent i's first Q, with its part of ``action`` taken from ``own_action``."""
        return self.own_value(self.critic, obs, action, own_action)

    def own_value(
        self, critic: Model, obs: paddle.Tensor, *actions: paddle.Tensor
    ) -> paddle.Tensor:
        """``value_of_own_action``, by either of the twin critics."""
        rewired = {} if self._own_layout is None else {"layout": self._own_layout}
        return critic(self._without_flags(obs), *actions, **rewired)

    def _without_flags(self, obs: paddle.Tensor) -> paddle.Tensor:
        """Drops the sub-policy flags, which critics do not see."""
        size = self.team.obs_size + self.team.state_size * self.reads_state
        return obs if self.ensemble == 1 else obs[:, :size]

    def alone(self, agent: int) -> "MADDPGModel":
        model = MADDPGModel(
            self.team.only(agent), self.actor.hidden, [], convolutions=self._convolutions, seed=0
        )
        self.actor.copy_member(agent, model.actor)
        return model

    def best_scores(self, obs: paddle.Tensor, memory: None) -> tuple[paddle.Tensor, None]:
        return self.policy(obs), None

    def get_actor_params(self) -> list[paddle.Tensor]:
        others = self.sub_policies.parameters() if self.ensemble > 1 else []
        return self.actor.parameters() + others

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
        super().__init__(
            team,
            hidden,
            critic_hidden,
            local_critics=team.names if isinstance(team, Team) else (),
            share_actor=share_actor,
            twin=twin,
            convolutions=convolutions,
            seed=seed,
        )


class SACModel(DDPGModel):
    """A stochastic actor and twin critics for each agent, with the methods of PARL's SAC.

    With discrete actions, a critic takes only the continuous actions as input. It outputs one value
    per action column: a Q-value for each choice, and an additive term for each continuous column.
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

    def alone(self, agent: int) -> "SACModel":
        model = SACModel(
            self.team.only(agent), self.actor.hidden, [], convolutions=self._convolutions, seed=0
        )
        self.actor.copy_member(agent, model.actor)
        return model

    def best_scores(self, obs: paddle.Tensor, memory: None) -> tuple[paddle.Tensor, None]:
        return self.action_head.squash(self.policy(obs)[0]), None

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
