"""The conventions of gym before 0.26, and gym's own classes, in Gymnasium's terms.

Nothing here imports gym, which need not be installed.
"""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.utils import seeding

from oarlock.envs.values import as_flag
from oarlock.errors import InputError

_TRUNCATED = "TimeLimit.truncated"


def as_space(space: Any) -> Any:
    """Converts a gym space, or a list or dict of spaces, to Gymnasium's. Others are unchanged."""
    if isinstance(space, list | tuple | spaces.Tuple):
        parts = [as_space(part) for part in space]
        return spaces.Tuple(parts) if all(isinstance(p, spaces.Space) for p in parts) else space
    if isinstance(space, dict | spaces.Dict):
        pairs = [(key, as_space(part)) for key, part in space.items()]
        return spaces.Dict(pairs) if all(isinstance(p, spaces.Space) for _, p in pairs) else space
    names = [kind.__name__ for kind in type(space).__mro__ if kind.__module__.startswith("gym.")]
    match names[:1]:
        case ["Box"]:
            return spaces.Box(space.low, space.high, space.shape, space.dtype)
        case ["Discrete"]:
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case ["MultiDiscrete"]:
            return spaces.MultiDiscrete(space.nvec, space.dtype)
        case ["MultiBinary"]:
            return spaces.MultiBinary(space.n)
        case ["Tuple" | "Dict"]:
            return as_space(space.spaces)
    return space


def reset_any(env: Any, seed: int | None, options: Any = None) -> tuple[Any, Any]:
    """The observation and the info, also from a ``reset`` that takes no seed or gives no info."""
    try:
        result = env.reset(seed=seed, **({} if options is None else {"options": options}))
    except TypeError as error:
        if not re.search(r"got an unexpected keyword argument 'seed'", str(error)):
            raise
        if seed is not None:
            _seed(env, seed)
        result = env.reset()
    if result is None:
        raise InputError("reset() must return (observation, info).")
    return (result[0], result[1]) if _has_info(result, env) else (result, {})


def _seed(env: Any, seed: int) -> None:
    inner = getattr(env, "unwrapped", env)
    if isinstance(inner, gymnasium.Env):
        inner.np_random = seeding.np_random(seed)[0]
    for each in (env, inner):
        if callable(getattr(each, "seed", None)):
            each.seed(seed)
            return


def _has_info(result: Any, env: Any) -> bool:
    """Whether ``reset`` returned (obs, info), as opposed to an observation that is a pair."""
    if not (isinstance(result, tuple | list) and len(result) == 2):
        return False
    second = result[1]
    if isinstance(second, dict | Mapping) and second:
        space = getattr(env, "observation_space", None)
        parts = getattr(space, "spaces", space)
        is_pair = isinstance(parts, tuple | list) and len(parts) == 2
        return not (is_pair and second.keys() == set(getattr(parts[1], "spaces", ())))  # type: ignore[index]
    if isinstance(second, list | tuple):  # an info for each agent
        return all(isinstance(each, Mapping) for each in second)
    return second is None or isinstance(second, Mapping | str)


def five_values(result: Any) -> tuple[Any, ...]:
    """What ``step`` gave, with gym's one ``done`` split into terminated and truncated."""
    if not (isinstance(result, (tuple, list)) and len(result) in (4, 5)):
        raise InputError("step() must return (observation, reward, terminated, truncated, info).")
    if len(result) == 5:
        return tuple(result)
    obs, reward, done, info = result
    if not (info is None or isinstance(info, Mapping | list | tuple)):
        raise InputError("step() gave four values, and the last is not an info dict.")
    if isinstance(done, Mapping):  # by agent
        own = info if isinstance(info, Mapping) else {}
        cut = {key: _was_cut(own) or _was_cut(own.get(key)) for key in done}
        return obs, reward, {key: flag for key, flag in done.items() if not cut[key]}, cut, info
    return (obs, reward, False, True, info) if _was_cut(info) else (obs, reward, done, False, info)


def _was_cut(info: Any) -> bool:
    return isinstance(info, Mapping) and as_flag(info.get(_TRUNCATED), _TRUNCATED)


def render_rgb(env: Any) -> Any:
    """Renders to an RGB array. An old-style ``render(mode)`` would open a window by default."""
    for each in (env, getattr(env, "unwrapped", env)):
        if "mode" in inspect.signature(each.render).parameters:
            return each.render(mode="rgb_array")
    return env.render()


class _NewApi:
    env: Any

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return reset_any(self.env, seed, options)

    def step(self, action: Any) -> Any:
        return five_values(self.env.step(action))


class NewApiWrapper(_NewApi, gymnasium.Wrapper):
    """Goes beneath Gymnasium's own wrappers, which know only the new API."""


class FromGym(_NewApi, gymnasium.Env):
    """One of gym's envs, or any object with their methods and spaces, as a Gymnasium env."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = as_space(env.observation_space)
        self.action_space = as_space(env.action_space)
        self.metadata = dict(getattr(env, "metadata", None) or {})
        self.render_mode = getattr(env, "render_mode", None)

    def render(self) -> Any:
        return render_rgb(self.env) if hasattr(self.env, "render") else None

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def as_gymnasium(env: Any) -> Any:
    """``env`` as a Gymnasium env if it looks like one; otherwise as it is."""
    needs = ("reset", "step", "observation_space", "action_space")
    if isinstance(env, gymnasium.Env) or hasattr(env, "possible_agents"):
        return env
    return FromGym(env) if all(hasattr(env, name) for name in needs) else env
