"""Copies of a Gymnasium env as a team of one."""

from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

from oarlock.envs.adapter import Adapter
from oarlock.envs.batch import Observation, Step
from oarlock.envs.checks import as_reward
from oarlock.envs.codec import Codec
from oarlock.errors import InputError

AGENT = "agent"


class GymnasiumBatch(Adapter):
    """``copies`` envs, each from a call of ``factory``. The one agent is named "agent"."""

    def _read_spaces(self, env: Any) -> Codec:
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"a {type(env).__name__} is not a gymnasium.Env.")
        for space in ("observation_space", "action_space"):
            if getattr(env, space, None) is None:
                raise InputError(f"it must set `{space}`.")
        return Codec({AGENT: (env.observation_space, env.action_space)}, by_name=False)

    def _reset(self) -> Observation:
        values = np.zeros((self.copies, self.team.obs_size), self.team.obs_dtype)
        return self._restart(range(self.copies), values, None)

    def _step(self, action: np.ndarray) -> Step:
        values, mask = np.zeros((self.copies, self.team.obs_size), self.team.obs_dtype), None
        reward = np.empty((self.copies, 1), np.float32)
        terminated = np.zeros((self.copies, 1), bool)
        ended = np.zeros(self.copies, bool)
        over = []
        for copy, own_action in enumerate(self.codec.decode_agent(0, action)):
            obs, own_reward, terminal, truncated, info = self._step_copy(copy, own_action)
            reward[copy, 0] = as_reward(own_reward, AGENT)
            goes_on = not (terminal or truncated)
            mask = self.codec.write(0, obs, info, values, mask, copy, must_act=goes_on)
            if not goes_on:
                terminated[copy], ended[copy] = terminal, True
                over.append(copy)
        self.codec.check_finite(values)
        if not over:
            final = Observation(values, None, mask)
            return Step(final, reward, terminated, ended, final)

        # A lone agent keeps its last observation even when it terminates.
        alive = ~terminated
        final = Observation(
            values, None if alive.all() else alive, None if mask is None else mask & alive
        )
        return Step(self._restart(over, values.copy(), mask), reward, terminated, ended, final)

    def _restart(
        self, copies: Iterable[int], values: np.ndarray, mask: np.ndarray | None
    ) -> Observation:
        """Starts new episodes in ``copies`` and overwrites their rows."""
        for copy in copies:
            values[copy] = 0
            if mask is not None:
                mask[copy] = True
            obs, info = self._new_episode(copy)
            mask = self.codec.write(0, obs, info, values, mask, copy)
        self.codec.check_finite(values)
        return Observation(values, None, mask)
