"""Level-Based Foraging and the robot warehouse, rewritten to step all copies in one call."""

import inspect
import math
import sys
import zlib
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

from oarlock.envs.adapter import Adapter
from oarlock.envs.batch import EnvBatch
from oarlock.envs.old_gym import five_values
from oarlock.envs.options import say_once
from oarlock.envs.registry import registry_factory
from oarlock.errors import InputError

_FORAGING, _WAREHOUSE = "lbforaging.foraging:ForagingEnv", "rware.warehouse:Warehouse"
# The CRC-32 of each env's source in 2.0.0. Forks that change the rules often keep the version.
_SOURCES = {_FORAGING: 0x60B5BACE, _WAREHOUSE: 0x16DA762D}


class _AsNew(gymnasium.Wrapper):
    """Makes an episode depend only on its seed, so that runs resume and evaluations repeat.

    lbforaging otherwise avoids spawning players on the cells where the last episode ended.
    """

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        for player in self.get_wrapper_attr("players"):
            player.position = None
        return self.env.reset(seed=seed, options=options)


class _TruncatedAtLimit(gymnasium.Wrapper):
    """Turns a termination into a truncation, unless ``is_over`` says the task really ended."""

    def __init__(self, env: gymnasium.Env, is_over: Callable[[Any], bool]) -> None:
        super().__init__(env)
        self._is_over = is_over

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = five_values(self.env.step(action))
        if np.all(terminated) and not self._is_over(self.unwrapped):
            terminated, truncated = False, True
        return obs, reward, terminated, truncated, info


def truncated_at_limit(env: Any) -> Any:
    """Wraps lbforaging and rware, which report their time limit as a termination."""
    rules: dict[str, Callable[[Any], bool]] = {
        _FORAGING: lambda env: env.current_step < env._max_episode_steps or not env.field.any(),
        _WAREHOUSE: lambda env: (
            env._cur_steps < (env.max_steps or math.inf)
            or env._cur_inactive_steps >= (env.max_inactivity_steps or math.inf)
        ),
    }
    for entry, is_over in rules.items():
        is_loaded = entry.partition(":")[0] in sys.modules and isinstance(env, gymnasium.Env)
        if is_loaded and isinstance(env.unwrapped, cast(type, load_env_creator(entry))):
            return _TruncatedAtLimit(env, is_over)
    return env


def has_grid_world(env_id: str) -> bool:
    return gymnasium.registry[env_id].entry_point in (_FORAGING, _WAREHOUSE)


def grid_factory(env_id: str, options: dict[str, Any], render: bool) -> Callable[[], Any]:
    """A factory for one env of the original package."""
    if gymnasium.registry[env_id].entry_point == _WAREHOUSE:
        return registry_factory(env_id, _with_members(env_id, options), render)
    make = registry_factory(env_id, options, render)
    return lambda: _AsNew(make())


def _with_members(env_id: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Converts names and numbers in the options to rware's enums. rware silently ignores them."""
    from rware.warehouse import ImageLayer, ObservationType, RewardType

    kinds = {
        "reward_type": RewardType,
        "observation_type": ObservationType,
        "image_observation_layers": ImageLayer,
    }

    def member(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [member(key, item) for item in value]
        name = str(value).rpartition(".")[2].upper().replace("-", "_")
        for each in kinds[key]:
            if name in (each.name, str(each.value)):
                return each
        names = ", ".join(each.name.lower() for each in kinds[key])
        raise InputError(f"Env {env_id}: {key} must be one of {names}, not {value!r}.")

    return {k: member(k.lower(), v) if str(k).lower() in kinds else v for k, v in options.items()}


def make_grid(
    env_id: str,
    copies: int,
    on_package: Callable[[int], Adapter],
    is_wrapped: bool,
    terminal_at_limit: bool,
) -> EnvBatch:
    """The batched world if it supports the task, or else ``on_package(copies)``.

    Either way, one env of the original package is made, to check the options and get the spaces.
    """
    from oarlock.envs.grids.batch import GridBatch  # these import numba, which is slow
    from oarlock.envs.grids.foraging import Foraging
    from oarlock.envs.grids.warehouse import Warehouse

    entry = str(gymnasium.registry[env_id].entry_point)
    package, creator = entry.partition(".")[0], load_env_creator(entry)
    if zlib.crc32(Path(inspect.getfile(creator)).read_text("utf-8").encode()) != _SOURCES[entry]:
        uncovered = [f"{package}, whose code is not that of 2.0.0"]
    elif is_wrapped:
        uncovered = ["env.wrappers"]
    else:
        with closing(on_package(1)) as sample:
            env, kind = sample.envs[0].unwrapped, Foraging if entry == _FORAGING else Warehouse
            parameters = inspect.signature(type(env).__init__).parameters
            settings = {key: each.default for key, each in parameters.items()} | env.spec.kwargs
            uncovered = kind.uncovered(settings, env)
            uncovered += ["render_mode"] * (settings["render_mode"] is not None)
            if not uncovered:
                return GridBatch(kind, settings, sample, copies, on_package, terminal_at_limit)
    envs = on_package(copies)
    say_once(
        f"The batched world does not cover {env_id} with this {', '.join(uncovered)}: using "
        f"{package}, which is far slower."
    )
    return envs
