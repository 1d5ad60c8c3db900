"""Checks on what goes into an env and what comes out, cheap enough for every step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.envs.attributes import set_attributes
from oarlock.envs.batch import EnvBatch
from oarlock.envs.steps import Observation, Step
from oarlock.envs.team import Team
from oarlock.envs.values import as_bytes
from oarlock.errors import InputError


def blame(env_name: str, error: InputError) -> InputError:
    """The same error with the env's name in front."""
    return InputError(f"Env {env_name}: {str(error)[:1].lower()}{str(error)[1:]}")


def check_copies(copies: int) -> None:
    if isinstance(copies, bool) or not isinstance(copies, int | np.integer) or copies < 1:
        raise InputError(f"The number of env copies must be a whole number from 1, not {copies!r}.")


def check_action(action: np.ndarray, envs: EnvBatch) -> None:
    """Raises on a bad action before the env sees it. It is the caller's bug, so no InputError."""
    if action.shape != (envs.copies, envs.team.action_size):
        expected = (envs.copies, envs.team.action_size)
        raise ValueError(f"The actions have shape {action.shape}, not {expected}.")
    if 1 in np.isnan(action).tobytes():
        raise FloatingPointError("The actions hold NaN: the policy has diverged.")


def check_rewards(reward: np.ndarray, team: Team, env_name: str) -> None:
    """Refuses a NaN or an infinity in ``reward``, [copies, agents]."""
    if 0 in np.isfinite(reward).tobytes():
        copy, agent = np.argwhere(~np.isfinite(reward))[0]
        raise InputError(
            f"Env {env_name}: agent {team.names[agent]!r}: reward is {reward[copy, agent]}."
        )


def as_picture(frame: Any, env_name: str) -> np.ndarray:
    picture = np.asarray(frame)
    if picture.dtype != np.uint8 or picture.shape[2:] not in ((3,), (4,)):
        given = "None" if frame is None else f"{picture.dtype} {list(picture.shape)}"
        raise InputError(
            f"Env {env_name} cannot be watched: with render_mode='rgb_array', render() must give "
            f"uint8 [height, width, 3], not {given}."
        )
    return np.array(picture[..., :3])


class CheckedBatch(EnvBatch):
    """Validates a custom EnvBatch against the interface, and copies the arrays that it returns."""

    def __init__(self, envs: EnvBatch, name: str, state: bool = False) -> None:
        if not isinstance(getattr(envs, "team", None), Team) or not hasattr(envs, "copies"):
            raise InputError(f"Env {name}: an EnvBatch must set `team` (a Team) and `copies`.")
        self.unwrapped, self.name = envs, name
        if state and not envs.team.state_size:
            raise InputError(f"Env {name}: env.state needs a `state_size` in its Team.")
        state_size = envs.team.state_size * state
        self.copies, self.codec = envs.copies, envs.codec.changed(state_size=state_size)
        images, bounds = self.codec.team.images, self.codec.team.action_bounds
        self.team = replace(envs.team, state_size=state_size, images=images, action_bounds=bounds)
        self.frames_per_second, self.episode_limit = envs.frames_per_second, envs.episode_limit
        self.is_batched = envs.is_batched

    def reset(self, seed: int) -> Observation:
        obs = self.unwrapped.reset(seed)
        try:
            return self._observation(obs, "obs")
        except InputError as error:
            raise blame(self.name, error) from None

    def step(self, action: np.ndarray) -> Step:
        check_action(action, self)
        step = self.unwrapped.step(action)
        try:
            step = self._step(step)
        except InputError as error:
            raise blame(self.name, error) from None
        check_rewards(step.reward, self.team, self.name)
        return step

    def render(self) -> np.ndarray:
        return as_picture(self.unwrapped.render(), self.name)

    def set_attributes(self, values: Mapping[str, float]) -> None:
        try:
            set_attributes([self.unwrapped], values)
        except InputError as error:
            raise blame(self.name, error) from None

    def state_dict(self) -> dict[str, Any]:
        return self.unwrapped.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.unwrapped.load_state_dict(state)

    def close(self) -> None:
        self.unwrapped.close()

    def _step(self, step: Step) -> Step:
        if not isinstance(step, Step):
            raise InputError(f"step() must return a Step, not a {type(step).__name__}.")
        agents = len(self.team)
        reward = self._array(step.reward, "reward", np.float32, agents)
        obs = self._observation(step.obs, "obs")
        return Step(
            obs,
            reward,
            self._array(step.terminated, "terminated", bool, agents),
            self._array(step.ended, "ended", bool),
            obs if step.final is step.obs else self._observation(step.final, "final"),
            None if step.score is None else self._array(step.score, "score", np.float32, agents),
            step.measures and {k: self._array(v, k, float) for k, v in step.measures.items()},
        )

    def _observation(self, obs: Observation, field: str) -> Observation:
        if not isinstance(obs, Observation):
            raise InputError(f"`{field}` must be an Observation, not a {type(obs).__name__}.")
        values, alive, mask, _ = obs
        if self.team.frame_shape is not None:
            values = as_bytes(np.asarray(values), f"`{field}.values`", self)
        values = self._array(values, f"{field}.values", self.team.obs_dtype, self.team.obs_size)
        self.codec.check_finite(values)
        if alive is not None:
            alive = self._array(alive, f"{field}.alive", bool, len(self.team))
        if mask is not None:
            mask = self._array(mask, f"{field}.mask", bool, self.team.action_size)
        state = None
        if self.team.state_size:
            state = self._array(obs.state, f"{field}.state", np.float32, self.team.state_size)
            if not np.isfinite(state).all():
                raise InputError(f"`{field}.state` is not finite.")
        return Observation(values, alive, mask, state=state)

    def _array(self, given: Any, field: str, dtype: type | np.dtype, *width: int) -> np.ndarray:
        array: np.ndarray = np.array(given, dtype, order="C")
        if array.shape != (self.copies, *width):
            raise InputError(f"`{field}` has shape {array.shape}, not {(self.copies, *width)}.")
        return array
