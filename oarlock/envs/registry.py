"""Envs by their id in Gymnasium's registry, or in PettingZoo's or gym's."""

import importlib
import re
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import find_highest_version, load_env_creator

from oarlock.envs.old_gym import FromGym
from oarlock.envs.options import as_kind, check_options, construct, takes_option
from oarlock.errors import InputError
from oarlock.extras import missing

_EXTRAS = ("box2d", "mujoco")
# How the ids of well-known benchmarks begin, and the package that registers them.
_PACKAGES = {"Foraging-": "lbforaging", "rware-": "rware", "MiniGrid-": "minigrid"}


def registered(name: str) -> str | None:
    """The id in Gymnasium's registry; a name without a version means the newest."""
    if name in gymnasium.registry:
        return name
    namespace, _, bare = name.rpartition("/")
    version = find_highest_version(namespace or None, bare)
    return None if version is None else f"{name}-v{version}"


def import_benchmark(name: str) -> None:
    """Imports the benchmark package that registers this id, if it is a known one."""
    for start, package in _PACKAGES.items():
        if name.startswith(start) and registered(name) is None:
            try:
                importlib.import_module(package)
            except ImportError as error:
                raise InputError(f"Env {name} needs: pip install {package} ({error}).") from error


def pettingzoo_ids() -> Collection[str]:
    """The ids of PettingZoo's envs. Older releases have no registry."""
    import pettingzoo  # slow, and Gymnasium runs never need it

    return {*getattr(pettingzoo, "parallel_registry", ()), *getattr(pettingzoo, "aec_registry", ())}


def in_pettingzoo(name: str) -> str | None:
    """The id in PettingZoo's registry, which may be written with ``_`` before its version."""
    known = re.sub(r"_(?=v\d+$)", "-", name)
    return known if known in pettingzoo_ids() else None


def other_factory(name: str) -> Callable[..., Any] | None:
    """What makes an env that is registered with PettingZoo, or with gym."""
    if known := in_pettingzoo(name):
        return partial(_make_pettingzoo, known)
    gym = sys.modules.get("gym")
    registry = getattr(getattr(gym, "envs", None), "registry", {})
    if gym is None or name not in getattr(registry, "env_specs", registry):
        return None
    has_checker = isinstance(registry, dict)  # gym 0.24 adds a checker, which fails on NumPy 2
    return partial(gym.make, name, **({"disable_env_checker": True} if has_checker else {}))


def _make_pettingzoo(env_id: str, /, **options: Any) -> Any:
    import pettingzoo

    kind = "parallel" if env_id in pettingzoo.parallel_registry else "aec"
    try:
        return pettingzoo.make(kind, env_id, **options)
    except Exception as error:
        if isinstance(error.__cause__, ImportError):
            raise InputError(
                f"Env {env_id} cannot be loaded: {error.__cause__}. {error}"
            ) from error
        raise


def registry_factory(env_id: str, options: dict[str, Any], render: bool) -> Callable[[], Any]:
    spec = gymnasium.registry[env_id]
    entry = spec.entry_point
    if "max_episode_steps" in options:
        options["max_episode_steps"] = as_kind(options["max_episode_steps"], "int")
    limit = options.get("max_episode_steps")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise InputError(f"Env {env_id}: max_episode_steps must be at least 1, not {limit!r}.")

    def loading(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            for extra in _EXTRAS:
                if str(entry).startswith(f"gymnasium.envs.{extra}"):
                    raise missing(extra, f"Env {env_id}") from error
            raise InputError(f"Env {env_id} cannot be loaded: {error}") from error

    creator: Any = loading(load_env_creator, entry) if isinstance(entry, str) else entry
    if render and takes_option(creator, "render_mode"):
        options["render_mode"] = "rgb_array"
    options = check_options(
        env_id,
        creator,
        options,
        also=("max_episode_steps", "disable_env_checker", *spec.kwargs),
        defaults_give_types=str(entry).startswith("gymnasium."),
    )
    if (
        limit is not None and "max_episode_steps" in spec.kwargs
    ):  # `make` would not pass it on to the env
        spec = replace(spec, kwargs=spec.kwargs | {"max_episode_steps": limit})
    if isinstance(creator, type) and not issubclass(creator, gymnasium.Env):
        spec = replace(spec, entry_point=lambda **given: FromGym(creator(**given)))
    # The adapter checks every step itself, and never steps before a reset.
    make = partial(gymnasium.make, replace(spec, order_enforce=False), disable_env_checker=True)
    return partial(loading, construct, env_id, make, creator, options)
