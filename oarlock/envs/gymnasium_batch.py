"""Copies of a Gymnasium env as a team of one."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from oarlock.envs.adapter import Adapter
from oarlock.envs.codec import Codec
from oarlock.envs.observations import MASK_KEY
from oarlock.envs.old_gym import as_space, five_values
from oarlock.envs.steps import Observation, Step
from oarlock.envs.values import LARGEST_REWARD, as_flag, as_reward, measures_in, success_in
from oarlock.envs.wrappers import action_space, method_of
from oarlock.errors import InputError, env_fault

AGENT = "agent"
_NUMBERS = {float, int, np.float32}


class GymnasiumBatch(Adapter):
    """``copies`` envs, each from a call of ``factory``. The one agent is named "agent"."""

    def _read_spaces(self, env: Any) -> Codec:
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"a {type(env).__name__} is not a gymnasium.Env.")
        for name in ("observation_space", "action_space"):
            if getattr(env, name, None) is None:
                raise InputError(f"it must set `{name}`.")
        seen = as_space(env.observation_space)
        codec = Codec({AGENT: (seen, action_space(env))}, by_name=False)
        self._chooses = bool(codec.team.actions[0].choices)
        self._asks_for_masks = self._chooses and method_of(env, "action_masks") is not None
        self._row_dtype = codec.team.obs_dtype
        self._actions_of = codec._actions[0].each
        # Fast path: an array of this shape and one of these dtypes is copied directly to its row.
        is_plain = isinstance(seen, gymnasium.spaces.Box) and not self._asks_for_masks
        self._plain_shape: Any = seen.shape if is_plain else None
        self._is_flat = not is_plain or len(seen.shape) == 1
        floats = (np.float32, np.float64) if codec.team.frame_shape is None else ()
        self._plain_dtypes = (seen.dtype, *map(np.dtype, floats))
        return codec

    def _reset(self) -> Observation:
        values = np.zeros((self.copies, self.team.obs_size), self._row_dtype)
        return self._restart(range(self.copies), values, None, None)

    def _step(self, packed: np.ndarray) -> Step:
        """The hot loop: checks on common value types are inlined to avoid function calls."""
        codec, copies, shape = self.codec, self.copies, self._plain_shape
        values, mask = np.zeros((copies, self.team.obs_size), self._row_dtype), None
        rows = values if self._is_flat else values.reshape(copies, *shape)
        rewards, terminated = np.empty((copies, 1), np.float32), np.zeros((copies, 1), bool)
        ended, reward_cells = np.zeros(copies, bool), rewards.data
        actions, over = self._actions_of(packed), []
        dtypes, is_limited = self._plain_dtypes, self.time_limit is not None
        ndarray, float64 = np.ndarray, np.float64
        for copy, env in enumerate(self.envs):
            try:
                result = env.step(actions[copy])
            except (Exception, SystemExit) as error:
                raise env_fault(error, self.name)  # noqa: B904
            if type(result) is not tuple or len(result) != 5:
                result = five_values(result)
            obs, reward, terminal, truncated, info = result
            if type(reward) is float64:  # np.float64 is slow to compare
                reward = float(reward)
            elif type(reward) not in _NUMBERS:
                reward = as_reward(reward, AGENT)
            if not abs(reward) < LARGEST_REWARD:
                as_reward(reward, AGENT)  # raises
            reward_cells[copy, 0] = reward
            if terminal is not False or truncated is not False:
                terminal = as_flag(terminal, "terminated")
                truncated = as_flag(truncated, "truncated")
            if is_limited and self._out_of_time(copy):
                terminal, truncated = False, True
            if terminal or truncated:
                terminated[copy], ended[copy] = terminal, True
                over.append(copy)
                self._add_measures(copy, success_in([info]))
            may_mask = False
            if type(info) is not dict or info:
                self._add_measures(copy, measures_in(info))
                if self._info_keys:
                    self._add_info(copy, [info])
                may_mask = self._chooses
            if type(obs) is ndarray and obs.shape == shape and obs.dtype in dtypes:
                rows[copy] = obs
                if not may_mask:
                    continue
            info = info if terminal else self._with_mask(env, info)
            mask = codec.write(0, obs, info, values, mask, copy, not (terminal or truncated))
        if values.itemsize > 1 and 0 in np.isfinite(values).tobytes():
            codec.check_finite(values)
        self._ended = over
        state = self._state(range(copies)) if self.team.state_size else None
        if not over:
            final = Observation(values, None, mask, state)
            return Step(final, rewards, terminated, ended, final)

        # A lone agent keeps its last observation even when it terminates.
        alive = ~terminated
        final_mask = None if mask is None else mask & alive
        final = Observation(values, None if alive.all() else alive, final_mask, state=state)
        return Step(
            self._restart(over, values.copy(), mask, state), rewards, terminated, ended, final
        )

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
            obs, info = self._new_episode(copy)
            info = self._with_mask(self.envs[copy], info)
            mask = self.codec.write(0, obs, info, values, mask, copy)
        self.codec.check_finite(values)
        return Observation(values, None, mask, state=self._state(copies, state))

    def _with_mask(self, env: Any, info: Any) -> Any:
        """The info, with the mask of sb3-contrib's ``action_masks()`` unless it has its own."""
        if self._asks_for_masks and (method := method_of(env, "action_masks")):
            return {MASK_KEY: self._call(method), **(info if isinstance(info, Mapping) else {})}
        return info
