"""Rewrites an env's methods, and the functions that they call, as a module that numba compiles.

``self`` becomes one copy's record. Whatever else the code reads is written into the module, so an
edit to any of it gives another module, and the cache cannot be stale.
"""

import ast
import hashlib
import random
from collections.abc import Mapping, Sequence
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from oarlock.envs.compiled.layout import Layout, is_number
from oarlock.envs.compiled.source import CannotCompile, Place, definitions
from oarlock.envs.compiled.stand_ins import STAND_INS
from oarlock.envs.observations import MASK_KEY

LONGEST_TUPLE = 64  # a longer constant list becomes an array


class Translation:
    """``dicts`` are the keys of each ``Dict`` among the env's spaces, in order."""

    def __init__(self, layout: Layout, dicts: Sequence[tuple[Any, ...]]) -> None:
        self.layout, self.dicts = layout, dicts
        self.functions: list[tuple[str, ast.FunctionDef]] = []  # each with its file
        self.globals: dict[str, Any] = {}
        self.info_keys: list[str] = []  # a nested key has dots
        self.places: list[Place | None] = [None]  # what a record's `place` counts in
        self._names: dict[Any, str] = {}

    def has_method(self, name: str) -> bool:
        return any(definitions(type(self.layout.new), name))

    def method(self, name: str, after: type | None = None) -> str | None:
        """The function for a method, or with ``after`` for ``super()``'s, if there is one."""
        kind = type(self.layout.new)
        later = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
        for owner, method in definitions(kind, name):
            if owner in later:
                return self.function(method.fget if isinstance(method, property) else method, owner)
        return None

    def function(self, function: Any, owner: type | None = None) -> str:
        from oarlock.envs.compiled.rewriting import rewritten

        if not isinstance(function, FunctionType):
            raise CannotCompile(f"{function!r:.60} is not a plain method.")
        if function not in self._names:
            self._names[function] = name = f"{function.__name__.strip('_')}_{len(self._names)}"
            tree = rewritten(self, function, owner)
            tree.name = name
            self.functions.append((function.__code__.co_filename, tree))
        return self._names[function]

    def value(self, value: Any, path: str = "", is_inner: bool = False) -> str:
        """The source for a constant. ``path`` is how the env holds it, if it does."""
        if isinstance(value, Enum) and not is_number(value):
            raise CannotCompile(f"{value} is an Enum. Use its .value, or an IntEnum.")
        if value is None or isinstance(value, str | bool | np.bool_):
            return repr(value if value is None or isinstance(value, str) else bool(value))
        if isinstance(value, list | tuple | set | frozenset | range):
            items = [*value]
            if isinstance(value, set | frozenset) and any(isinstance(x, str) for x in items):
                items.sort()  # their order differs from process to process
            if len(items) <= LONGEST_TUPLE and not any(type(x) is np.ndarray for x in items):
                is_mixed = any(isinstance(x, float) for x in items) and all(map(is_number, items))
                items = (
                    [*map(float, items)] if is_mixed and not is_inner else items
                )  # to be indexed
                return f"({''.join(self.value(x, is_inner=True) + ', ' for x in items)})"
            value = np.array(items)
        if is_number(value) or isinstance(value, np.ndarray):
            return self._numbers(value, path)
        if isinstance(value, Mapping):
            raise CannotCompile(
                "A dict can be read only by a constant key, or by whole numbers from 0 up."
            )
        if _draws_globally(value):
            raise CannotCompile("Draw from self.np_random, which is each copy's own, and is saved.")
        if is_jitted(value):
            value = value.py_func
        if callable(value) and value in STAND_INS:
            return self._global(STAND_INS[value], f"in place of {value.__name__}")
        if isinstance(value, FunctionType) and vars(np).get(value.__name__) is not value:
            return self.function(value)
        if isinstance(value, np.dtype):
            value = value.type
        owner = getattr(value, "__self__", None)
        if not callable(value) or not (owner is None or isinstance(owner, type(np))):
            kind = type(value if owner is None else owner).__name__
            raise CannotCompile(f"It uses a {kind}, and compiled code has only numbers and arrays.")
        return self._global(value, f"{getattr(value, '__module__', '')} {value.__name__}")

    def info_column(self, key: str) -> int:
        if key in (MASK_KEY, "action_masks"):
            raise CannotCompile("Give the mask by a method action_masks(), and not in the info.")
        if key not in self.info_keys:
            self.info_keys.append(key)
        return self.info_keys.index(key)

    def place(self, place: Place) -> int:
        self.places.append(place)
        return len(self.places) - 1

    def _numbers(self, value: Any, path: str) -> str:
        if path:
            slot = self.layout.constant(path, value)
            return f"self.{slot.field}" if slot.form == "number" else slot.view()
        if isinstance(value, np.ndarray) and value.ndim:
            digest = hashlib.sha256(value.tobytes()).hexdigest()
            return self._global(value.copy(), f"{value.dtype} {value.shape} {digest}")
        number = np.asarray(value).item()
        text = f"({number!r})" if np.isfinite(number) else f"({number})".replace("inf", "1e999")
        text = text.replace("nan", "_np.nan")
        return f"_np.{type(value).__name__}{text}" if isinstance(value, np.generic) else text

    def _global(self, value: Any, description: str) -> str:
        """The description is part of the name, and so of the module's source."""
        words = "".join(letter if letter.isalnum() else "_" for letter in description)
        self.globals[name := f"_g_{words}"] = value
        return name


def field_for(key: Any) -> str:
    """A dict's key, as a field of the named tuple that stands for that dict."""
    return f"key_{str(key).encode().hex()}"


def _draws_globally(value: Any) -> bool:
    """Whether it is a generator, or a method of one. ``np.random.rand`` is such a method."""
    generators = (random.Random, np.random.RandomState, np.random.Generator)
    is_bound = isinstance(getattr(value, "__self__", None), generators)
    return is_bound or isinstance(value, generators) or value is np.random.default_rng
