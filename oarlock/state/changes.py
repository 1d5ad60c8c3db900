"""Settings come from the config, unless a user's code has changed them."""

from collections.abc import Iterator
from typing import Any

from oarlock.state.base import Stateful
from oarlock.state.fields import PLAIN, TYPES, fields_of, is_plain, undeclared
from oarlock.state.values import SEQUENCES, family

Path = tuple[str | int, ...]


def parts(value: Any, state: Any, path: Path = ()) -> Iterator[tuple[Path, Stateful, Any]]:
    """Yields (path, object, its dict in ``state``) for each nested Stateful, outermost first."""
    word, inner = family(value), dict[Any, Any]()
    if word == "object" and isinstance(state, dict):
        yield path, value, state
        fields = fields_of(value)
        names = (*fields.saved, *fields.settings, *undeclared(value))
        inner = {name: getattr(value, name) for name in names if name in state}
    elif word == "dict" and isinstance(state, dict):
        inner = {key: item for key, item in value.items() if key in state}
    elif word in SEQUENCES and isinstance(state, list) and len(state) == len(value):
        inner = dict(enumerate(value))
    for key, item in inner.items():
        yield from parts(item, state[key], (*path, key))


class Settings:
    """Snapshots the settings of a new object and its parts, to detect later changes."""

    def __init__(self, root: Stateful) -> None:
        self._root = root
        self._at_first = {
            path: (part, {name: getattr(part, name) for name in fields_of(part).settings})
            for path, part, _ in parts(root, root.state_dict())
        }

    def what_changes(self) -> dict[str, Any]:
        """The state for a checkpoint, without settings that still have their config values."""
        whole = self._root.state_dict()
        for path, part, state in parts(self._root, whole):
            if not _uses_declarations(part):
                continue
            first, given = self._at_first.get(path, (None, {}))
            for name, value in given.items() if first is part else ():
                now = getattr(part, name)
                if type(now) is type(value) and is_plain(now) and now == value:
                    state.pop(name, None)
            if undeclared(part):  # an empty tag table makes plain values restore as plain
                state.setdefault(TYPES, {})
        return whole


def _uses_declarations(part: Stateful) -> bool:
    """Whether unchanged settings may be dropped from this object's state.

    A class that overrides ``state_dict`` or ``load_state_dict`` may need every key, so it must opt
    in by declaring ``saved_fields``.
    """
    writer = next(
        base for base in type(part).__mro__ if {"state_dict", "load_state_dict"} & vars(base).keys()
    )
    return "saved_fields" in vars(writer)


def with_new_settings(saved: Any, before: Any, after: Any) -> Any:
    """``saved``, with each plain value that the config change affects taken from ``after``.

    ``before`` and ``after`` are the states of new objects, built from the old and the new config.
    """
    if all(isinstance(tree, dict) for tree in (saved, before, after)):
        shared = before.keys() & after.keys()
        return {
            key: with_new_settings(value, before[key], after[key]) if key in shared else value
            for key, value in saved.items()
        }
    plain = all(isinstance(value, PLAIN) for value in (before, after))
    return after if plain and before != after else saved
