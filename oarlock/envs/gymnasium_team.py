"""Copies of a Gymnasium env that holds a team, as lbforaging and rware do.

Its spaces are Tuples, or Dicts, with a part for each agent.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from oarlock.envs.codec import Codec
from oarlock.envs.observations import MASK_KEY, mask_in
from oarlock.envs.old_gym import as_space, five_values, reset_any
from oarlock.envs.pettingzoo_batch import PettingZooBatch
from oarlock.envs.values import as_number
from oarlock.envs.wrappers import layers, method_of
from oarlock.errors import InputError

_SHARED = object()  # the key of the whole team's info among the agents' own


def agent_spaces(seen: Any, done: Any) -> dict[Any, tuple[spaces.Space, spaces.Space]]:
    """Splits observation (``seen``) and action (``done``) spaces by agent. {} if they differ."""
    if isinstance(seen, spaces.Tuple) and isinstance(done, spaces.Tuple) and len(seen) == len(done):
        return dict(enumerate(zip(seen, done, strict=True)))
    if isinstance(seen, spaces.Dict) and isinstance(done, spaces.Dict) and {*seen} == {*done}:
        return {key: (seen[key], done[key]) for key in done}
    return {}


def _agents_of(env: gymnasium.Env) -> dict[Any, tuple[spaces.Space, spaces.Space]]:
    return agent_spaces(
        *(as_space(getattr(env, f"{x}_space", None)) for x in ("observation", "action"))
    )


def is_team(env: gymnasium.Env, told: bool | None) -> bool:
    """Whether the env is multi-agent. Spaces do not settle it: one agent may have Tuples too.

    ``told`` is the user's answer. If it is None, the env is a team if ``n_agents`` or
    ``num_agents`` matches its spaces, or if a trial step returns a non-scalar reward.
    """
    agents = _agents_of(env)
    if told and not agents:
        _refuse_joined_actions(env)
    if not agents or told is not None:
        return bool(agents and told)
    counts = (
        getattr(each, name, None) for each in layers(env) for name in ("n_agents", "num_agents")
    )
    if len(agents) in map(as_number, counts):
        return True
    choices = deepcopy(as_space(env.action_space))
    choices.seed(0)
    reset_any(env, 0)
    return as_number(five_values(env.step(choices.sample()))[1]) is None


def _refuse_joined_actions(env: gymnasium.Env) -> None:
    """Raises on a Tuple of n observations with one vector of n actions, which is ambiguous."""
    observed, actions = as_space(env.observation_space), as_space(env.action_space)
    is_vector = isinstance(actions, spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box)
    if is_vector and isinstance(observed, spaces.Tuple) and 1 < len(observed) == actions.shape[0]:
        raise InputError(
            f"This env has a Tuple of {len(observed)} observations, and one vector of as many "
            "actions. If it is a team, make its action space a Tuple with a part for each agent. "
            "If it is one agent, set env.team=false."
        )


class GymnasiumTeamBatch(PettingZooBatch):
    """A Gymnasium multi-agent env. A scalar reward or flag applies to every agent."""

    def _read_spaces(self, env: Any) -> Codec:
        agents = _agents_of(env)
        as_tuples = isinstance(as_space(env.action_space), spaces.Tuple)
        codec = Codec(agents, by_name=True, as_tuples=as_tuples)
        # Placeholder actions: a tuple needs an entry even for an agent that is done.
        self._idle = codec.decode(np.zeros(codec.team.action_size, np.float32))
        return codec

    def _new_episode(self, copy: int) -> tuple[Any, Any]:
        obs, info = super()._new_episode(copy)
        return self.codec.by_agent(obs, "The observation"), self._infos(copy, info)

    def _step_team(self, copy: int, actions: dict[Any, Any]) -> tuple[Any, ...]:
        given: Any = actions
        if self.codec.as_tuples:
            given = tuple(actions.get(key, idle) for key, idle in enumerate(self._idle))
        obs, reward, terminated, truncated, info = self._step_copy(copy, given)
        return (
            self.codec.by_agent(obs, "The observation"),
            self._for_each(reward, "The reward"),
            self._for_each(terminated, "`terminated`"),
            self._for_each(truncated, "`truncated`"),
            self._infos(copy, info),
        )

    def _for_each(self, given: Any, what: str) -> Mapping[Any, Any]:
        if given is None or isinstance(given, bool) or as_number(given) is not None:
            return dict.fromkeys(self.codec.keys, given)
        return self.codec.by_agent(given, what)

    def _infos(self, copy: int, info: Any) -> Mapping[Any, Any]:
        masks, method = mask_in(info), method_of(self.envs[copy], "action_masks")
        if masks is None and method is not None:
            masks = self._call(method)
        own = self.codec.infos_by_agent(info if masks is None else {MASK_KEY: masks})
        return {key: own.get(key) for key in self.codec.keys} | {_SHARED: info}

    def _listed(self, copy: int, obs: Mapping[Any, Any]) -> set[Any]:
        """The agents in ``obs``. Here ``env.agents``, if it exists, holds objects, not keys."""
        for key in obs:
            self.codec.index(key)  # raises on an unknown agent
        return set(obs)
