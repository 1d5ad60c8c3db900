"""Copies of a PettingZoo ParallelEnv, whose agents may come and go."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.envs.adapter import Adapter
from oarlock.envs.codec import Codec
from oarlock.envs.old_gym import as_space
from oarlock.envs.steps import Observation, Step
from oarlock.envs.values import as_flag, as_reward, measures_in, success_in, warn_once
from oarlock.errors import InputError

EVERYONE = "__all__"  # RLlib's key for the end of the episode


class PettingZooBatch(Adapter):
    """``copies`` envs, each from a call of ``factory``. ``possible_agents`` fixes the team."""

    _acting: np.ndarray  # [copies, agents] bool: who must act in the next step

    def _read_spaces(self, env: Any) -> Codec:
        from pettingzoo import ParallelEnv  # slow, and Gymnasium runs never need it

        if not isinstance(env, ParallelEnv):
            raise InputError(
                f"a {type(env).__name__} is neither a gymnasium.Env nor a pettingzoo.ParallelEnv "
                "or AECEnv. It needs reset(), step(), `observation_space` and `action_space`."
            )
        return Codec(spaces_by_agent(env), by_name=True)

    def _reset(self) -> Observation:
        values = np.zeros((self.copies, self.team.obs_size), np.float32)
        self._acting = np.zeros((self.copies, len(self.team)), bool)
        return self._restart(range(self.copies), values, None, None)

    def _step(self, packed: np.ndarray) -> Step:
        codec, acted = self.codec, self._acting
        actions = [codec.decode_agent(index, packed) for index in range(len(self.team))]
        values, mask = np.zeros((self.copies, self.team.obs_size), np.float32), None
        reward = np.zeros(acted.shape, np.float32)
        acting, seen = np.zeros_like(acted), np.zeros_like(acted)
        for copy, was in enumerate(acted.tolist()):
            given = {key: actions[i][copy] for i, key in enumerate(codec.keys) if was[i]}
            obs, rewards, terminals, truncations, infos = self._step_team(copy, given)
            _check_dicts(obs=obs, rewards=rewards, terminations=terminals, truncations=truncations)
            cut = over = False
            if not codec.spaces.keys() >= {*rewards, *terminals, *truncations}:
                self._check_keys(
                    given, rewards=rewards, terminations=terminals, truncations=truncations
                )
                cut = as_flag(truncations.get(EVERYONE), "truncated")
                over = as_flag(terminals.get(EVERYONE), "terminated") and not cut
            listed = self._listed(copy, obs)
            out_of_time, goes_on = self._out_of_time(copy), False
            for index, key in enumerate(codec.keys):
                if was[index] or rewards.get(key) is not None:
                    reward[copy, index] = as_reward(rewards.get(key, 0), key)
                terminal, truncated = terminals.get(key, False), truncations.get(key, False)
                if terminal is not False or truncated is not False:
                    terminal = as_flag(terminal, "terminated")
                    truncated = as_flag(truncated, "truncated")
                if (terminal or (over and not truncated)) and not out_of_time:
                    continue
                stays = key in listed and not (truncated or cut or out_of_time)
                if key in obs and (stays or was[index]):
                    acting[copy, index], seen[copy, index] = stays, True
                    goes_on |= stays
                    info = _info(infos, key)
                    mask = codec.write(index, obs[key], info, values, mask, copy, must_act=stays)
                elif stays:
                    raise InputError(f"Agent {key!r}: observation is missing, yet it is not done.")
            self._add_measures(copy, self._measure(copy, infos))
            if self._info_keys:
                self._add_info(copy, self._reports(infos))
            if not goes_on:
                self._add_measures(copy, success_in(self._reports(infos)))
        codec.check_finite(values)

        # With no observation to bootstrap from, an agent that left counts as terminated.
        terminated = acted & ~seen
        ended = np.count_nonzero(acting, axis=1) == 0
        self._ended = ended.nonzero()[0].tolist()
        final = codec.only(seen, values, mask, self._state(range(self.copies)))
        self._acting = acting
        if not self._ended and (acting == seen).all():
            return Step(final, reward, terminated, ended, final)
        mask = None if mask is None else mask.copy()
        upcoming = self._restart(self._ended, values.copy(), mask, final.state)
        return Step(upcoming, reward, terminated, ended, final)

    def _step_team(self, copy: int, actions: dict[Any, Any]) -> tuple[Any, ...]:
        """What a ParallelEnv's step gives: five dicts by agent."""
        return self._step_copy(copy, actions)

    def _check_keys(self, acted: Collection[Any], **fields: Mapping[Any, Any]) -> None:
        """Warns of keys that name no agent. Raises if an agent that acted is missing as well."""
        for field, given in fields.items():
            strangers = [key for key in given if key not in self.codec.spaces]
            if not strangers or (field != "rewards" and strangers == [EVERYONE]):
                continue
            problem = f"`{field}` has the key {strangers[0]!r}, which is no agent's"
            if missing := [key for key in acted if key not in given]:
                raise InputError(f"{problem}, and lacks {missing[0]!r}. Use the agents' own names.")
            warn_once(self, f"Env {self.name}: {problem}. It is ignored.")

    def _reports(self, infos: Any) -> Iterable[Any]:
        """The infos in which the env may report measures and success."""
        return infos.values() if isinstance(infos, (dict, Mapping)) else ()

    def _measure(self, copy: int, infos: Any) -> Mapping[str, float]:
        """The env's custom measures for this step, summed over the agents."""
        totals: dict[str, float] = {}
        for info in self._reports(infos):
            for name, value in measures_in(info).items():
                totals[name] = totals.get(name, 0) + value
        return totals

    def _take_over(self, alone: list[Any]) -> None:
        super()._take_over(alone)
        self._acting = np.concatenate([adapter._acting for adapter in alone])

    def _restart(
        self,
        copies: Sequence[int],
        values: np.ndarray,
        mask: np.ndarray | None,
        state: np.ndarray | None,
    ) -> Observation:
        """Starts new episodes in ``copies`` and overwrites their rows."""
        for copy in copies:
            values[copy] = 0
            if mask is not None:
                mask[copy] = True
            obs, infos = self._new_episode(copy)
            _check_dicts(obs=obs)
            listed = self._listed(copy, obs)
            if not listed:
                raise InputError("no agent is present after reset().")
            for key in listed:
                if key not in obs:
                    raise InputError(f"Agent {key!r}: observation is missing after reset().")
                index = self.codec.index(key)
                self._acting[copy, index] = True
                mask = self.codec.write(index, obs[key], _info(infos, key), values, mask, copy)
        self.codec.check_finite(values)
        return self.codec.only(self._acting.copy(), values, mask, self._state(copies, state))

    def _listed(self, copy: int, obs: Mapping[Any, Any]) -> set[Any]:
        """The agents that the env says are in play."""
        listed = set(getattr(self.envs[copy], "agents", obs))
        for key in listed:
            self.codec.index(key)  # raises on an unknown agent
        return listed


def spaces_by_agent(env: Any) -> dict[Any, tuple[Any, Any]]:
    """Each possible agent's observation space and action space."""
    from pettingzoo import AECEnv, ParallelEnv

    keys = list(getattr(env, "possible_agents", ()))
    if not keys:
        raise InputError("it must list every agent that can appear in `possible_agents`.")
    keys = [key.item() if isinstance(key, np.generic) else key for key in keys]
    named = all(isinstance(key, str | int) for key in keys)
    if not named or len(set(map(str, keys))) < len(keys):
        raise InputError(f"`possible_agents` must be distinct strings or integers, not {keys}.")
    for name in ("observation_space", "action_space"):
        inherited = getattr(type(env), name, None) in (vars(ParallelEnv)[name], vars(AECEnv)[name])
        missing = inherited and name not in vars(env) and not hasattr(env, f"{name}s")
        if missing or not callable(getattr(env, name)):
            raise InputError(f"it must have a method {name}(agent).")
    return {
        key: (as_space(env.observation_space(key)), as_space(env.action_space(key))) for key in keys
    }


def _info(infos: Any, key: Any) -> Any:
    return infos.get(key) if isinstance(infos, (dict, Mapping)) else None


def _check_dicts(**fields: Any) -> None:
    for field, value in fields.items():
        if not isinstance(value, (dict, Mapping)):
            raise InputError(f"`{field}` must be a dict by agent, not a {type(value).__name__}.")
