"""Converts the values that an env returns from any common type, or raises a clear error."""

import logging
import math
from collections.abc import Iterable, Mapping, Sized
from contextlib import suppress
from numbers import Number
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from oarlock.errors import InputError

LARGEST_REWARD = 3.4e38  # finite in float32

_warned: WeakValueDictionary[str, Any] = WeakValueDictionary()


def warn_once(owner: object, message: str) -> None:
    """Warns once until ``owner`` is closed or freed, so evaluation does not repeat the warning."""
    if message not in _warned:
        _warned[message] = owner
        logging.getLogger("oarlock").warning(message)


def forget_warnings(owner: object) -> None:
    for message, held in list(_warned.items()):
        if held is owner:
            del _warned[message]


def as_numbers(given: Any) -> np.ndarray | None:
    """An array of real numbers; None if ``given`` is anything else."""
    try:
        array = np.asarray(given)
        if array.dtype.kind == "O" and all(isinstance(item, Number) for item in array.flat):
            return array.astype(np.float64)  # Decimals, Fractions and huge integers
    except (TypeError, ValueError, OverflowError):  # ragged, or complex
        return None
    return array if array.dtype.kind in "fiub" else None


def as_number(given: Any) -> float | None:
    """One real number, however it is wrapped; None if ``given`` is anything else."""
    if isinstance(given, (float, np.floating)):
        return float(given)
    array = as_numbers(given.item() if getattr(given, "shape", None) == () else given)
    return float(array.item()) if array is not None and array.size == 1 else None


def as_reward(reward: Any, agent: Any) -> float:
    value = None if isinstance(reward, int) else as_number(reward)
    if value is None:
        with suppress(TypeError, ValueError, OverflowError):
            value = float(reward)
    if value is None:
        raise InputError(
            f"Agent {agent!r}: reward must be one number, not {reward!r:.80}."
            + _TEAMS * isinstance(reward, list | tuple | dict | np.ndarray)
        )
    if not math.fabs(value) < LARGEST_REWARD:
        raise InputError(f"Agent {agent!r}: reward is {value}.")
    return value


def as_flag(given: Any, name: str) -> bool:
    """Converts a done flag to bool. Rejects a non-empty list or dict, which is always truthy."""
    if given is None or isinstance(given, (bool, np.bool_)):
        return bool(given)
    value = as_number(given)
    if value is None:  # such as `self.winner`, or an empty list of collisions
        is_many = isinstance(given, Sized) and not isinstance(given, str) and len(given) > 0
        if not (is_many or str(given).lower() == "false"):
            return bool(given)
    if value is None or math.isnan(value):
        raise InputError(
            f"`{name}` must be true or false, not {given!r:.80}."
            + _TEAMS * isinstance(given, list | tuple | dict | np.ndarray)
        )
    return bool(value)


def as_bytes(values: np.ndarray, name: str, owner: object) -> np.ndarray:
    """Frames as uint8. Refuses those that the cast would destroy."""
    if values.dtype in (np.uint8, np.bool_):
        return values
    low, high = values.min(), values.max()
    if 0 <= low <= high < 256:
        frames = values.astype(np.uint8)
        if (frames == values).all():
            return frames
        if high > 1:
            warn_once(owner, f"The space of {name} is uint8, so its values lose their fractions.")
            return frames
    raise InputError(
        f"{name} holds {values.dtype} from {low:g} to {high:g}, and its space is uint8. Give whole "
        "numbers from 0 to 255, or declare a Box of float32"
    )


def measures_in(info: Any) -> dict[str, float]:
    """The numbers under ``info["measures"]``. Other values there are ignored."""
    given = info.get("measures") if isinstance(info, dict) else None
    if not isinstance(given, dict):
        return {}
    return {name: x for name, value in given.items() if (x := as_number(value)) is not None}


def info_value(info: Any, key: str) -> float | None:
    """The number at ``key``, whose dots lead into nested dicts; None if there is none."""
    if isinstance(info, Mapping) and key in info:
        return as_number(info[key])
    outer, dot, inner = key.partition(".")
    return info_value(info.get(outer), inner) if dot and isinstance(info, Mapping) else None


def success_in(infos: Iterable[Any]) -> dict[str, float]:
    """The fraction of true ``is_success`` flags in the infos of an episode's last step."""
    given = [
        as_number(info.get("is_success")) for info in infos if isinstance(info, Mapping) and info
    ]
    flags = [value > 0 for value in given if value is not None]
    return {"success_rate": sum(flags) / len(flags)} if flags else {}


_TEAMS = " A team is a ParallelEnv, or has a Tuple of spaces for both observations and actions."
