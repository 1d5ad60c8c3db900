"""An env's chain of wrappers: those that a config adds, and those that need special care."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from oarlock.envs.old_gym import NewApiWrapper, as_gymnasium, as_space
from oarlock.envs.options import check_options, construct
from oarlock.errors import InputError
from oarlock.imports import import_attribute

Wrap = Callable[[Any], Any]
# Gymnasium's and gym's wrappers that keep running statistics: what they scale.
_NORMALISERS = {"NormalizeObservation": "observation", "NormalizeReward": "reward"}
_TRANSFORMS = {"observation": "TransformObservation", "reward": "TransformReward"}
# Where Gymnasium, gym, PettingZoo, MiniGrid, ale-py and envs that follow them keep a time limit.
_LIMITS = (
    *("max_episode_steps", "_max_episode_steps", "max_steps", "max_cycles"),
    *("episode_limit", "max_num_frames_per_episode"),
    *("_max_steps", "max_episode_length", "horizon", "time_limit"),
)
_LIBRARIES = ("gymnasium.", "gym.")


def read_wrappers(entries: Sequence[Any], search: Sequence[Path]) -> list[Wrap]:
    """For each ``module:name`` or ``{id, kwargs}``, the function that puts it around an env."""
    if isinstance(entries, str | Mapping):
        raise InputError(f"env.wrappers must be a list, such as [{entries}].")
    wraps: list[Wrap] = []
    for entry in entries:
        given = entry if isinstance(entry, Mapping) else {"id": entry}
        name = given.get("id")
        if not isinstance(name, str) or given.keys() - {"id", "kwargs"}:
            raise InputError(
                f"Each of env.wrappers is module:name or {{id: module:name, kwargs: {{...}}}}, not "
                f"{entry!r:.200}."
            )
        wrapper = import_attribute(name, search)
        if not callable(wrapper):
            raise InputError(f"The wrapper {name} must be a class or a function that takes an env.")
        wraps.append(partial(_wrap, name, wrapper, given.get("kwargs") or {}))
    return wraps


def _wrap(name: str, wrapper: Any, options: Mapping[str, Any], env: Any) -> Any:
    around = partial(wrapper, as_gymnasium(env))
    try:
        wrapped = construct(name, around, around, check_options(name, around, options))
    except (AssertionError, TypeError) as error:  # how wrappers refuse an env
        raise InputError(f"The wrapper {name} cannot wrap {env}: {error}") from error
    if not hasattr(wrapped, "step"):
        raise InputError(f"The wrapper {name} must return an env, not {wrapped!r:.80}.")
    return wrapped


def layers(env: Any) -> list[Any]:
    """The env and all that lies inside it, from the outermost wrapper in."""
    found = [env]
    while True:
        held = getattr(found[-1], "__dict__", {})
        inner = held.get("env", held.get("aec_env"))
        if not hasattr(inner, "step") or any(inner is layer for layer in found):
            return found
        found.append(inner)


def declared_limit(env: Any) -> int | None:
    """The longest of the time limits that the env and its wrappers declare, in their usual ways."""
    limits = []
    for layer in layers(env):
        for name in _LIMITS:  # a static lookup, since forwarding wrappers warn on each getattr
            if inspect.getattr_static(layer, name, None) is not None:
                with suppress(Exception):  # a property may need an episode to have begun
                    limits.append(getattr(layer, name))
        if isinstance(spec := inspect.getattr_static(layer, "spec", None), EnvSpec):
            limits += [spec.max_episode_steps, *map(spec.kwargs.get, _LIMITS)]
    numbers = (x for x in limits if isinstance(x, int | float | np.integer))
    return max((int(x) for x in numbers if 0 < x < math.inf), default=None)


def method_of(env: Any, name: str) -> Callable[..., Any] | None:
    """Finds a method on the env or inside its wrappers. Gymnasium's do not forward methods."""
    while True:
        if callable(method := getattr(env, name, None)):
            return method
        if not (isinstance(env, gymnasium.Wrapper) or type(env).__module__.startswith("oarlock")):
            return None
        if (env := getattr(env, "env", None)) is None:
            return None


def action_space(env: Any) -> Any:
    """The action space, with the real bounds under any ClipAction, which declares none."""
    space = env.action_space
    for layer in layers(env):
        if isinstance(layer, gymnasium.wrappers.ClipAction) and layer.action_space == space:
            space = layer.env.action_space
    return as_space(space)


def made_ready(env: Any) -> Any:
    """Adapts the env to the Gymnasium API, and bypasses wrappers that keep running statistics."""
    env = as_gymnasium(env)
    for layer in _bypassed(layers(env)):
        layer.step, layer.reset = layer.env.step, layer.env.reset
    own = [layer for layer in layers(env) if isinstance(layer, gymnasium.Wrapper)]
    lowest = next((layer for layer in own[::-1] if _is_gymnasiums(layer)), None)
    if lowest and not (_is_gymnasiums(lowest.env) or isinstance(lowest.env, NewApiWrapper)):
        lowest.env = NewApiWrapper(lowest.env)
    return env


def wrapper_warnings(env: Any) -> Iterator[str]:
    seen = getattr(env, "observation_space", None)
    if isinstance(seen, spaces.Box) and seen.dtype == np.uint8 and len(seen.shape) == 4:
        yield (
            f"observations shaped {seen.shape} have four axes, so they are read as a vector and "
            "not as an image. To stack colour frames, use env.frame_stack."
        )
    for layer in layers(env):
        name = type(layer).__name__
        if quantity := _normaliser(layer):
            yield (
                f"{name} is bypassed, since evaluation and the saved policy would lack its "
                f"statistics. Oarlock normalises {quantity}s itself."
            )
        elif not _kinds(layer) & _NORMALISERS.keys() and any(
            type(value).__name__.startswith("RunningMean")
            for value in getattr(layer, "__dict__", {}).values()
        ):
            yield (
                f"{name} keeps running statistics, which evaluation and the saved policy lack. "
                "Remove it: Oarlock normalises observations and rewards itself."
            )


def _is_gymnasiums(layer: Any) -> bool:
    return type(layer).__module__.startswith("gymnasium.")


def _kinds(layer: Any) -> set[str]:
    return {kind.__name__ for kind in type(layer).__mro__ if kind.__module__.startswith(_LIBRARIES)}


def _normaliser(layer: Any) -> str | None:
    """What the layer normalises. None if it is frozen: that is just a fixed transform."""
    names = _kinds(layer) & _NORMALISERS.keys()
    is_running = names and getattr(layer, "update_running_mean", True)
    return _NORMALISERS[names.pop()] if is_running else None


def _bypassed(chain: list[Any]) -> Iterator[Any]:
    """The layers to bypass: normalisers, and clipping after them, which would ruin raw values."""
    for depth in reversed(range(len(chain))):
        if (quantity := _normaliser(chain[depth])) is None:
            continue
        yield chain[depth]
        for outer in reversed(chain[:depth]):
            kinds = _kinds(outer)
            is_transform = {type(outer).__name__} & {
                _TRANSFORMS[quantity],
                f"Clip{quantity.title()}",
            }
            is_own = f"{quantity.title()}Wrapper" in kinds and not _is_gymnasiums(outer)
            if (is_transform or is_own) and _normaliser(outer) is None:
                if not _only_clips(getattr(outer, quantity), quantity, outer.env):
                    raise InputError(
                        f"{type(chain[depth]).__name__} keeps running statistics, which evaluation "
                        f"and the saved policy would lack, and {type(outer).__name__} depends on "
                        f"it. Remove both: Oarlock normalises {quantity}s itself."
                    )
                yield outer


def _only_clips(transform: Callable[[Any], Any], quantity: str, env: Any) -> bool:
    space = env.observation_space if quantity == "observation" else spaces.Box(0, 1, ())
    small = [np.full(space.shape, value, np.float32) for value in (-0.7, 0.3)]
    return all(np.array_equal(transform(values.copy()), values) for values in small)
