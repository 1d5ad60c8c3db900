"""Level-Based Foraging and the robot warehouse, rewritten to step all copies in one call."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import gymnasium

from oarlock.envs.adapter import Adapter
from oarlock.envs.batch import EnvBatch
from oarlock.envs.options import say_once
from oarlock.errors import InputError

_FORAGING, _WAREHOUSE = "lbforaging.foraging:ForagingEnv", "rware.warehouse:Warehouse"


def has_grid_world(env_id: str) -> bool:
    return gymnasium.registry[env_id].entry_point in (_FORAGING, _WAREHOUSE)


def with_members(env_id: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """rware's options with its enums for their names or numbers, which it would silently ignore."""
    if gymnasium.registry[env_id].entry_point != _WAREHOUSE:
        return dict(options)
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
    env_id: str, copies: int, on_package: Callable[[int], Adapter], is_wrapped: bool
) -> EnvBatch:
    """The batched world if it covers the task, or else ``on_package(copies)``.

    One copy is made on the package in any case. It checks the options and gives the spaces.
    """
    from oarlock.envs.grids.batch import GridBatch  # these import numba, which is slow
    from oarlock.envs.grids.foraging import Foraging
    from oarlock.envs.grids.warehouse import Warehouse

    entry = str(gymnasium.registry[env_id].entry_point)
    uncovered = ["env.wrappers"]
    if not is_wrapped:
        with closing(on_package(1)) as sample:
            env, kind = sample.envs[0], Foraging if entry == _FORAGING else Warehouse
            parameters = inspect.signature(type(env.unwrapped).__init__).parameters
            settings = {key: each.default for key, each in parameters.items()} | env.spec.kwargs
            uncovered = kind.uncovered(settings, env.unwrapped)
            uncovered += ["render_mode"] * (settings["render_mode"] is not None)
            if not uncovered:
                return GridBatch(kind, settings, sample, copies, on_package)
    envs = on_package(copies)
    say_once(
        f"The batched world does not cover {env_id} with this {', '.join(uncovered)}: using "
        f"{entry.partition('.')[0]}, which is far slower."
    )
    return envs
