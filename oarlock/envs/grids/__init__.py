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
    """lbforaging keeps players off the cells where its last episode ended. Here the seed alone
    decides an episode, as in a new env, so that runs resume and evaluations repeat."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        for player in self.get_wrapper_attr("players"):
            player.position = None
        return self.env.reset(seed=seed, options=options)


class _TruncatedAtLimit(gymnasium.Wrapper):
    """Any end is a truncation, unless ``is_over`` says that the task itself has ended."""

    def __init__(self, env: gymnasium.Env, is_over: Callable[[Any], bool]) -> None:
        super().__init__(env)
        self._is_over = is_over

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = five_values(self.env.step(action))
        if np.all(terminated) and not self._is_over(self.unwrapped):
            terminated, truncated = False, True
        return obs, reward, terminated, truncated, info


def truncated_at_limit(env: Any) -> Any:
    """lbforaging and rware report their time limit as a termination. Other envs are left alone."""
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
    """What makes one copy on the package."""
    if gymnasium.registry[env_id].entry_point == _WAREHOUSE:
        return registry_factory(env_id, _with_members(env_id, options), render)
    make = registry_factory(env_id, options, render)
    return lambda: _AsNew(make())


def _with_members(env_id: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """rware's options with its enums for their names or numbers, which it would silently ignore."""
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
    """The batched world if it covers the task, or else ``on_package(copies)``.

    One copy is made on the package in any case. It checks the options and gives the spaces.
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
