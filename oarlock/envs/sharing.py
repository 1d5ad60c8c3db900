"""Detects env copies that are the same object, or that share mutable state."""

import logging
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

import gymnasium
import numpy as np

from oarlock.envs.wrappers import layers
from oarlock.errors import InputError

STEPS_WATCHED = 1024
ENDS_WATCHED = 4
DEPTH = 3
MOST_VALUES = 256  # of each shared object
MOST_BYTES = 2**20  # of an array
_LIBRARIES = {"builtins", "abc", "typing", "gym", "gymnasium", "pettingzoo", "mpe2", "oarlock"}
_NOT_STATE = (type, ModuleType, FunctionType, gymnasium.Space, logging.Logger)

Place = tuple[str, Callable[[], Any]]  # a name, and how to read what it holds


def require_distinct(envs: Sequence[Any], name: str) -> None:
    inner = [getattr(env, "unwrapped", env) for env in envs]
    inner = [layers(env)[-1] if _library(type(env)) == "oarlock" else env for env in inner]
    if len(set(map(id, inner))) < len(envs):
        raise InputError(
            f"Env {name}: the factory must make a new env on each call, and not hand out or wrap "
            "the same one. If there can be only one, set env.copies=1 and env.single_instance=true."
        )


class SharedState:
    """Watches the values that two copies share during their first steps, without modifying them.

    These are class attributes, globals that their methods use, and objects that both hold. Values
    that change in one direction only, such as logs, caches and counters, are not reported.
    """

    def __init__(self, one: Any, other: Any) -> None:
        self._places: list[Place] = []
        for mine, theirs in zip(layers(one), layers(other), strict=False):
            self._places += _in_classes(type(mine))
            if _library(type(mine)) not in _LIBRARIES:
                self._places += _held_by_both(mine, theirs, "self", DEPTH)
        self._seen: dict[str, Any] = {}
        self._moves: dict[str, set[Any]] = {}
        self._steps = self._ends = 0

    @property
    def is_done(self) -> bool:
        return self._steps >= STEPS_WATCHED or not self._places

    def look(self, any_ended: bool) -> str | None:
        """After a step: the name of a shared value that has changed back and forth, if any."""
        self._steps += 1
        self._ends += any_ended
        is_due = self._steps <= 16 or self._steps.bit_count() == 1
        if not (is_due or (any_ended and self._ends <= ENDS_WATCHED)):
            return None
        for name, read in self._places:
            for path, value in islice(_values(read(), name, DEPTH), MOST_VALUES):
                before, self._seen[path] = self._seen.get(path, value), value
                if value != before and value == value:
                    moves = self._moves.setdefault(path, set())
                    moves.add(value if str in (type(value), type(before)) else value > before)
                    if len(moves) > 1:
                        return name
        return None


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _in_classes(kind: type) -> Iterator[Place]:
    for base in kind.__mro__:
        for name, member in vars(base).items() if _library(base) not in _LIBRARIES else ():
            if isinstance(member, FunctionType):
                scope = member.__globals__
                for used in member.__code__.co_names:
                    if used in scope and not isinstance(scope[used], _NOT_STATE):
                        yield f"the global {used}", partial(scope.get, used)
            elif not (name.startswith(("__", "_abc")) or isinstance(member, _NOT_STATE)):
                yield f"{base.__name__}.{name}", partial(vars(base).get, name)


def _held_by_both(one: Any, other: Any, path: str, depth: int) -> Iterator[Place]:
    theirs = getattr(other, "__dict__", {})
    for name, value in islice(getattr(one, "__dict__", {}).items(), MOST_VALUES):
        if isinstance(value, (*_NOT_STATE, int, float, str)) or value is None:
            continue
        if value is theirs.get(name):
            yield f"{path}.{name}", partial(lambda held: held, value)
        elif depth > 1:
            yield from _held_by_both(value, theirs.get(name), f"{path}.{name}", depth - 1)


def _values(held: Any, path: str, depth: int) -> Iterator[tuple[str, float | str]]:
    """The numbers inside ``held``, and a digest of each large array."""
    items: Any = ()
    if isinstance(held, int | float | np.integer | np.floating | np.bool_):
        yield path, held.item() if isinstance(held, np.generic) else held
    elif isinstance(held, np.ndarray) and held.size <= 16:
        items = enumerate(held.ravel().tolist())
    elif isinstance(held, np.ndarray) and held.nbytes <= MOST_BYTES:
        yield path, str(zlib.crc32(held.tobytes()))
    elif isinstance(held, list | tuple) or (isinstance(held, deque) and held.maxlen is None):
        items = enumerate(held)
    elif isinstance(held, dict):
        items = held.items()
    elif not isinstance(held, _NOT_STATE):
        items = getattr(held, "__dict__", {}).items()
    for key, item in list(islice(items, MOST_VALUES)) if depth else ():
        yield from _values(item, f"{path}[{key!r}]", depth - 1)
