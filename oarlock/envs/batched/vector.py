"""Gymnasium's vector envs, in each autoreset mode."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.wrappers.vector import NormalizeObservation, NormalizeReward

from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import as_picture, blame, check_action, check_rewards
from oarlock.envs.codec import Codec
from oarlock.envs.gymnasium_batch import AGENT
from oarlock.envs.steps import Observation, Step, filled_in
from oarlock.envs.values import as_number, warn_once
from oarlock.errors import InputError, env_fault

MANY = 64  # a vector of a fixed size counts as a batched world from this many envs


class VectorBatch(EnvBatch):
    """As many vectors from ``make`` as hold ``copies`` envs. Any spare envs play unseen.

    A vector in next-step mode spends a step on each reset, for which that copy's agent is absent.
    """

    def __init__(
        self, first: VectorEnv, make: Callable[[], VectorEnv], copies: int, name: str, fixed: bool
    ) -> None:
        self.name, self.copies, self._size = name, copies, first.num_envs
        self.vectors = [first]
        try:
            while len(self.vectors) * self._size < copies:
                self.vectors.append(make())
            self.vectors = [self._without_normalisers(vector) for vector in self.vectors]
            both = first.single_observation_space, first.single_action_space
            self.codec = Codec({AGENT: both}, by_name=False)
        except BaseException:
            self.close()
            raise
        self.team, self.vector_size = self.codec.team, self._size if fixed else None
        self.is_batched = not isinstance(first.unwrapped, AsyncVectorEnv) and (
            not fixed or self._size >= MANY
        )
        self.episode_limit = first.spec.max_episode_steps if first.spec else None
        self.frames_per_second = first.metadata.get("render_fps") or 30
        self._mode = AutoresetMode(first.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if type(first) is AsyncVectorEnv and self._mode is AutoresetMode.NEXT_STEP:
            self._mode = (
                AutoresetMode.DISABLED
            )  # it can reset some envs alone, which wastes no step
        is_plain = isinstance(both[0], Box) and len(both[0].shape) == 1
        self._plain_shape = (self._size, self.team.obs_size) if is_plain else None
        self._info_keys: Sequence[str] = ()
        self._obs: list[Observation] = []  # each vector's

    def reset(self, seed: int) -> Observation:
        seeds = np.random.default_rng(seed).integers(2**30, size=len(self.vectors)).tolist()
        try:
            self._obs = [
                self._observation(*self._call(vector.reset, seed=own))
                for vector, own in zip(self.vectors, seeds, strict=True)
            ]
        except InputError as error:
            raise blame(self.name, error) from None
        return self._joined_observations(self._obs)

    def step(self, action: np.ndarray) -> Step:
        check_action(action, self)
        try:
            steps = [self._step_vector(index, action) for index in range(len(self.vectors))]
        except InputError as error:
            raise blame(self.name, error) from None
        self._obs = [step.obs for step in steps]
        step = steps[0] if self._size == self.copies else self._joined(steps)
        check_rewards(step.reward, self.team, self.name)
        return step

    def render(self) -> np.ndarray:
        frames = self._call(self.vectors[0].render) if self.vectors[0].render_mode else None
        return as_picture(None if frames is None else frames[0], self.name)

    def measure_info(self, keys: Sequence[str]) -> None:
        self._info_keys = keys

    def state_dict(self) -> dict[str, Any]:
        raise TypeError("a vector env has no saved state.")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise ValueError("a vector env has no saved state.")

    def close(self) -> None:
        for vector in self.vectors:
            vector.close()

    def _step_vector(self, index: int, action: np.ndarray) -> Step:
        vector, before, size = self.vectors[index], self._obs[index], self._size
        rows = action[index * size : (index + 1) * size]
        if len(rows) < size:  # each spare env takes an action that it allows
            spare = np.zeros((size, rows.shape[1])) if before.mask is None else before.mask
            rows = np.vstack([rows, spare[len(rows) :]], dtype=np.float32)
        seen, reward, terminated, truncated, info = self._call(
            vector.step, self.codec.decode_rows(rows)
        )
        reward = self._column(reward, "reward", np.float32)
        terminated = self._column(terminated, "terminated", bool)
        ended = (terminated | self._column(truncated, "truncated", bool))[:, 0]
        if before.alive is not None:
            idle = (~before.alive[:, 0]).nonzero()[0]
            if "autoreset_mode" not in vector.metadata and (
                reward[idle].any() or ended[idle].any()
            ):
                raise InputError(_UNDECLARED_MODE)
            reward[:, 0][idle] = 0  # a wrapper may have shifted it
        measures = self._measures(info, ended)
        if before.alive is not None:  # the info of a reset is no step's
            for name, values in measures.items():
                values[idle] = np.nan if name.startswith("info/") else 0
        if not (over := ended.nonzero()[0]).size:
            obs = self._observation(seen, info)
            return Step(obs, reward, terminated, ended, obs, None, measures)
        if self._mode is AutoresetMode.SAME_STEP:
            obs = self._observation(seen, info)
            final = self._final_in(info, obs, ended)
            for name, x in self._measures(info.get("final_info"), ended).items():
                measures[name] = np.where(ended, x, measures.get(name, 0))
            return Step(obs, reward, terminated, ended, final, None, measures)
        goes_on = ~ended
        final = self._observation(seen, info, goes_on)
        if self._mode is AutoresetMode.DISABLED:
            new = self._observation(*self._call(vector.reset, options={"reset_mask": ended.copy()}))
            obs = _replaced(final, new, ended)
        elif info and ("final_obs" in info or "final_observation" in info):
            raise InputError(_UNDECLARED_MODE)
        else:
            values = final.values.copy()
            values[over] = 0
            mask = None if final.mask is None else final.mask & goes_on[:, None]
            obs = Observation(values, goes_on[:, None], mask)
        return Step(obs, reward, terminated, ended, final, None, measures)

    def _observation(self, seen: Any, info: Any, must_act: Any = True) -> Observation:
        if type(seen) is np.ndarray and seen.shape == self._plain_shape and not info:
            values = seen.astype(np.float32, order="C")  # the common case, with fewer calls
            self.codec.check_finite(values)
            return Observation(values)
        values = self.codec.stacked_rows([seen])
        if len(values) != self._size:
            raise InputError(f"it has {self._size} envs, and gave {len(values)} observations.")
        return Observation(values, None, self.codec.stacked_masks(seen, info, must_act))

    def _final_in(self, info: Any, obs: Observation, ended: np.ndarray) -> Observation:
        if not isinstance(info, Mapping) or "final_obs" not in info:
            raise InputError("in same-step mode, its info must have final_obs when an env ends.")
        last = info["final_obs"]
        if not (isinstance(last, np.ndarray) and last.dtype == object):
            last = Observation(self.codec.stacked_rows([last], only=ended))
            return _replaced(obs, last, ended)
        values = obs.values * ~ended[:, None]
        mask = None if obs.mask is None else obs.mask | ended[:, None]
        masks = info.get("final_info", {}).get("action_mask")
        for row in np.flatnonzero(ended).tolist():
            own = None if masks is None else {"action_mask": masks[row]}
            mask = self.codec.write(0, last[row], own, values, mask, row, must_act=False)
        self.codec.check_finite(values)
        return Observation(values, None, mask)

    def _measures(self, info: Any, ended: np.ndarray) -> dict[str, np.ndarray]:
        if not (info or self._info_keys) or not isinstance(info, Mapping):
            return {}
        measures = {f"info/{key}": self._numbers(info, key, np.nan) for key in self._info_keys}
        if isinstance(own := info.get("measures"), Mapping):
            measures |= {name: self._numbers(own, name, 0) for name in own if name[0] != "_"}
        if "is_success" in info and ended.any():
            measures["success_rate"] = (self._numbers(info, "is_success", 0) > 0) * ended * 1.0
        return measures

    def _numbers(self, info: Any, key: str, absent: float) -> np.ndarray:
        """A vector's info has an array for each key, and under ``_key`` the envs that gave one."""
        outer, dot, inner = key.partition(".")
        if key not in info and dot and isinstance(info.get(outer), Mapping):
            return self._numbers(info[outer], inner, absent)
        given = np.asarray(info.get(key, ()))
        if given.dtype == object:  # as Gymnasium gathers NumPy's bools, with None for no value
            given = np.array([absent if (x := as_number(y)) is None else x for y in given.flat])
        if given.shape != (self._size,) or given.dtype.kind not in "fiub":
            return np.full(self._size, absent, float)
        return np.where(info.get(f"_{key}", True), given.astype(float), absent)

    def _column(self, given: Any, name: str, dtype: Any) -> np.ndarray:
        column = np.array(given, dtype)
        if column.size != self._size:
            raise InputError(f"`{name}` has shape {column.shape}, for {self._size} envs.")
        return column.reshape(self._size, 1)

    def _joined(self, steps: Sequence[Step]) -> Step:
        measures = [step.measures or {} for step in steps]
        return Step(
            self._joined_observations([step.obs for step in steps]),
            self._first_rows([step.reward for step in steps]),
            self._first_rows([step.terminated for step in steps]),
            self._first_rows([step.ended for step in steps]),
            self._joined_observations([step.final for step in steps]),
            measures={
                name: self._first_rows([x.get(name, np.zeros(self._size)) for x in measures])
                for name in set().union(*measures)
            },
        )

    def _joined_observations(self, each: Sequence[Observation]) -> Observation:
        return Observation._make(self._first_rows(parts) for parts in zip(*each, strict=True))

    def _first_rows(self, parts: Sequence[np.ndarray | None]) -> Any:
        return np.concatenate(filled)[: self.copies] if (filled := filled_in(parts)) else None

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except (Exception, SystemExit) as error:
            raise env_fault(error, self.name)  # noqa: B904

    def _without_normalisers(self, vector: VectorEnv) -> VectorEnv:
        """Evaluation and the saved policy would lack their statistics."""
        while isinstance(vector, NormalizeObservation | NormalizeReward):
            name, vector = type(vector).__name__, vector.env
            warn_once(self, f"Env {self.name}: {name} is left out, as Oarlock normalises itself.")
        inner = vector
        while isinstance(inner, VectorWrapper):
            if isinstance(inner, NormalizeObservation | NormalizeReward):
                raise InputError(
                    f"Env {self.name}: take {type(inner).__name__} out. The saved policy would "
                    "lack its statistics, and Oarlock normalises itself."
                )
            inner = inner.env
        return vector


def _replaced(obs: Observation, new: Observation, rows: np.ndarray) -> Observation:
    values, mask = np.where(rows[:, None], new.values, obs.values), None
    if obs.mask is not None or new.mask is not None:
        mask = np.where(rows[:, None], *(True if x is None else x for x in (new.mask, obs.mask)))
    return Observation(values, None, mask)


_UNDECLARED_MODE = (
    "it does not reset its envs in the step after they end, which is Gymnasium's default. Set "
    "metadata['autoreset_mode'] to the AutoresetMode that it has."
)
