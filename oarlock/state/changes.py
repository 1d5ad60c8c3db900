"""Settings come from the config, unless a user's code has moved them."""

from collections.abc import Iterator
from typing import Any

from oarlock.state import Stateful
from oarlock.state.names import TYPES, added, declared, is_setting, settings
from oarlock.state.values import SEQUENCES, family

Path = tuple[str | int, ...]


def parts(value: Any, state: Any, path: Path = ()) -> Iterator[tuple[Path, Stateful, Any]]:
    """Each Stateful in ``value``, outermost first, with its own dict within ``state``."""
    word, inner = family(value), dict[Any, Any]()
    if word == "object" and isinstance(state, dict):
        yield path, value, state
        attributes = (declared(value) | added(value)).items()
        inner = {name: getattr(value, x) for name, x in attributes if name in state}
    elif word == "dict" and isinstance(state, dict):
        inner = {key: item for key, item in value.items() if key in state}
    elif word in SEQUENCES and isinstance(state, list) and len(state) == len(value):
        inner = dict(enumerate(value))
    for key, item in inner.items():
        yield from parts(item, state[key], (*path, key))


class Settings:
    """The settings of a new object and its parts, to tell later which of them have moved."""

    def __init__(self, root: Stateful) -> None:
        self._root = root
        self._at_first = {
            path: (part, {k: v for k in settings(part) if is_setting(v := getattr(part, k))})
            for path, part, _ in parts(root, root.state_dict())
        }

    def what_changes(self) -> dict[str, Any]:
        """The object's state for a checkpoint: without the settings that the config gives."""
        whole = self._root.state_dict()
        for path, part, state in parts(self._root, whole):
            if not _has_our_methods(part):
                continue
            first, given = self._at_first.get(path, (None, {}))
            for name, value in given.items() if first is part else ():
                now = getattr(part, name, None)
                if type(now) is type(value) and is_setting(now) and now == value:
                    state.pop(name, None)
            if added(part):  # so that plain values, too, come back as they are
                state.setdefault(TYPES, {})
        return whole


def _has_our_methods(part: Stateful) -> bool:
    """What a user's own pair of methods hand each other is left as it is."""
    methods = type(part).state_dict, type(part).load_state_dict
    return all(method.__module__.startswith("oarlock.") for method in methods)
