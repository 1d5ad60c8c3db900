"""Saving by default: an object's state is all of its attributes, bar those that it names."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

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
        """Takes the state of an object that was built in the same way."""
        owner = type(self).__name__
        _check_names(self._saved(), state, owner)
        for name, saved in state.items():
            setattr(self, name, _restore(getattr(self, name), saved, f"{owner}.{name}"))

    def _saved(self) -> list[str]:
        skipped = {name for base in type(self).__mro__ for name in vars(base).get("not_saved", ())}
        return [name for name in vars(self) if name not in skipped]


def _is_paddle(value: Any, class_name: str) -> bool:
    """``isinstance`` without importing Paddle, which replay and envs do not need."""
    return any(
        base.__name__ == class_name and base.__module__.startswith("paddle")
        for base in type(value).__mro__
    )


def _capture(value: Any, path: str) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, (*_SCALARS, np.ndarray)):
        return value
    if isinstance(value, Stateful):
        return value.state_dict()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, list | tuple):
        return [_capture(item, f"{path}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _capture(item, f"{path}.{key}") for key, item in value.items()}
    if _is_paddle(value, "Tensor"):
        return value.numpy()
    if _is_paddle(value, "Layer"):
        return _capture(dict(value.state_dict()), path)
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
        _check_names(list(tensors), saved, path)
        _restore(tensors, saved, path)
    elif _is_paddle(current, "Tensor"):
        if list(saved.shape) != list(current.shape):
            raise ValueError(f"{path} is shaped {current.shape}, but the state has {saved.shape}.")
        current.set_value(saved)
    elif isinstance(current, dict):
        return {key: _restore(current.get(key), saved[key], f"{path}.{key}") for key in saved}
    elif isinstance(current, list | tuple) and len(current) == len(saved):
        items = [_restore(*pair, path) for pair in zip(current, saved, strict=True)]
        return items if isinstance(current, list) else tuple(items)
    else:
        return saved.copy() if isinstance(saved, np.ndarray) else saved
    return current


def _check_names(expected: list[str], state: dict[str, Any], path: str) -> None:
    if differing := set(expected) ^ set(state):
        raise ValueError(f"The state does not fit {path}: they differ in {sorted(differing)}.")
