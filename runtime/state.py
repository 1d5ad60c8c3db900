"""Saving by default: an object's state is all of its attributes, bar those that it names."""

from collections import deque
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from oarlock.backend import optimizers

__all__ = ["Stateful"]

_SCALARS = (type(None), bool, int, float, str)


class Stateful:
    """Gives a class ``state_dict`` and ``load_state_dict``.

    The state is a tree of dicts and lists whose leaves are arrays and JSON values. An attribute of
    an unknown type raises, so that nothing is dropped in silence: list in ``not_saved`` those that
    the constructor rebuilds.
    """

    not_saved: ClassVar[Sequence[str]] = ()

    def state_dict(self) -> dict[str, Any]:
        """The state. NumPy attributes are not copied, so write it out before training on."""
        owner = type(self).__name__
        return {name: _capture(getattr(self, name), f"{owner}.{name}") for name in self._saved()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes the state of an object that was built in the same way.

        The state may have attributes that this object has not set yet, but must lack none.
        """
        owner = type(self).__name__
        _check_names(self._saved(), [name for name in state if name in vars(self)], owner)
        for name, saved in state.items():
            setattr(self, name, _restore(vars(self).get(name), saved, f"{owner}.{name}"))

    def _saved(self) -> list[str]:
        skipped = {name for base in type(self).__mro__ for name in vars(base).get("not_saved", ())}
        return [name for name in vars(self) if name not in skipped]


def with_new_settings(saved: Any, before: Any, after: Any) -> Any:
    """``saved``, but with each plain value that a change of config moved, as it is ``after``.

    ``before`` and ``after`` are the states of new objects, built from the old and the new config.
    """
    if all(isinstance(tree, dict) for tree in (saved, before, after)):
        shared = before.keys() & after.keys()
        return {
            key: with_new_settings(value, before[key], after[key]) if key in shared else value
            for key, value in saved.items()
        }
    plain = all(isinstance(value, bool | int | float | str | None) for value in (before, after))
    return after if plain and before != after else saved


def _is_paddle(value: Any, class_name: str) -> bool:
    """``isinstance`` without importing Paddle, which replay and envs do not need."""
    return any(
        base.__name__ == class_name and base.__module__.startswith("paddle")
        for base in type(value).__mro__
    )


def _capture(value: Any, path: str) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _SCALARS) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    ):
        return value
    if isinstance(value, Stateful):
        return value.state_dict()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, list | tuple | deque):
        return [_capture(item, f"{path}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _capture(item, f"{path}.{key}") for key, item in value.items()}
    if _is_paddle(value, "Tensor"):
        return value.numpy()
    if _is_paddle(value, "Layer"):
        return _capture(dict(value.state_dict()), path)
    if _is_paddle(value, "LRScheduler"):
        return _capture(value.state_dict(), path)
    if _is_paddle(value, "Optimizer"):
        return _capture(optimizers.state_of(value), path)
    raise TypeError(
        f"{path} is a {type(value).__name__}, which cannot be saved. Make it Stateful, or name "
        "the attribute in `not_saved` if the constructor rebuilds it."
    )


def _restore(current: Any, saved: Any, path: str) -> Any:
    if isinstance(current, Stateful):
        current.load_state_dict(saved)
    elif isinstance(current, np.random.Generator):
        current.bit_generator.state = saved
    elif _is_paddle(current, "Layer"):
        tensors = dict(current.state_dict())
        _check_names(list(tensors), list(saved), path)
        _restore(tensors, saved, path)
    elif _is_paddle(current, "Tensor"):
        if list(saved.shape) != list(current.shape):
            raise ValueError(f"{path} is shaped {current.shape}, but the state has {saved.shape}.")
        current.set_value(saved)
    elif _is_paddle(current, "LRScheduler"):
        current.set_state_dict(saved)
    elif _is_paddle(current, "Optimizer"):
        optimizers.load(current, saved, lambda old, new: _restore(old, new, path))
    elif isinstance(saved, dict):
        held = current if isinstance(current, dict) else {}
        return {key: _restore(held.get(key), saved[key], f"{path}.{key}") for key in saved}
    elif isinstance(saved, list):
        return _restore_items(current, saved, path)
    elif isinstance(current, np.generic) and saved is not None:
        return type(current)(saved)
    else:
        return saved.copy() if isinstance(saved, np.ndarray) else saved
    return current


def _restore_items(current: Any, saved: list[Any], path: str) -> Any:
    fits = isinstance(current, list | tuple | deque) and len(current) == len(saved)
    items = [_restore(current[i] if fits else None, item, path) for i, item in enumerate(saved)]
    if isinstance(current, deque):
        return deque(items, current.maxlen)
    return getattr(current, "_make", tuple)(items) if isinstance(current, tuple) else items


def _check_names(expected: list[str], given: list[str], path: str) -> None:
    if differing := set(expected) ^ set(given):
        raise ValueError(f"The state does not fit {path}: they differ in {sorted(differing)}.")
