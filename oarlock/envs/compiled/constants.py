"""Works out the parts of a function that are known before it runs: globals, options and flags."""

import ast
import builtins
import copy
import inspect
import operator
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from oarlock.envs.compiled.layout import Layout, is_number
from oarlock.envs.compiled.source import CannotCompile, definitions

_VALUES = (int, float, str, list, tuple, np.generic, np.ndarray, type(None))
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class Known(NamedTuple):
    value: Any
    #: The source that reads it from the env, less ``self.``; empty if it is not the env's.
    path: str = ""

    @property
    def is_setting(self) -> bool:
        """Whether it is a number of the env's, which compiled code reads as it runs."""
        is_flag = isinstance(self.value, bool | np.bool_)
        return bool(self.path) and is_number(self.value) and not is_flag


class Constants:
    """``own`` is the name of ``self``, if there is one. ``fixed`` gives some arguments' values."""

    def __init__(
        self,
        function: FunctionType,
        tree: ast.AST,
        layout: Layout,
        own: str,
        fixed: Mapping[str, Any],
    ) -> None:
        self._layout, self._own = layout, own
        nodes = [*ast.walk(tree)]
        self._locals = {x.id for x in nodes if isinstance(x, ast.Name) and type(x.ctx) is ast.Store}
        self._locals |= {x.arg for x in nodes if isinstance(x, ast.arg)}
        self._locals |= {x.name for x in nodes[1:] if isinstance(x, ast.FunctionDef)}
        closure = inspect.getclosurevars(function).nonlocals
        self._outer = {**vars(builtins), **function.__globals__, **closure}
        self._outer |= fixed

    def of_self(self, node: ast.AST) -> str | None:
        """``x``, for ``self.x``."""
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            return node.attr if node.value.id == self._own else None
        return None

    def known(self, node: ast.AST) -> Known | None:
        known = self._known(node)
        if known and known.path and isinstance(known.value, _VALUES):
            self._layout.read.setdefault(known.path, copy.copy(known.value))
        return known

    def _known(self, node: ast.AST) -> Known | None:
        if name := self.of_self(node):
            return self._attribute(name)
        match node:
            case ast.Constant(value):
                return Known(value)
            case ast.Name(name) if name not in self._locals:
                if name not in self._outer:
                    raise CannotCompile(f"The name {name!r} is not defined.")
                return Known(self._outer[name])
            case ast.Tuple(items) | ast.List(items) if all(type(x) is ast.Constant for x in items):
                return Known(ast.literal_eval(node))
            case ast.Attribute(inner, name) if base := self.known(inner):
                if type(base.value) in (np.ndarray, list, tuple, int, float):
                    return None
                try:
                    return Known(getattr(base.value, name), base.path and f"{base.path}.{name}")
                except AttributeError as error:
                    raise CannotCompile(f"{error}.") from None
            case ast.Call(ast.Attribute(inner, "get"), [index, *rest], []) if base := self.known(
                inner
            ):
                key, usual = self.known(index), self.known(rest[0]) if rest else Known(None)
                if isinstance(base.value, Mapping) and key and not key.is_setting:
                    return (
                        self.known(ast.Subscript(inner, index))
                        if key.value in base.value
                        else usual
                    )
            case ast.Subscript(inner, index) if base := self.known(inner):
                key = self.known(index) if isinstance(base.value, Mapping) else None
                if key and not key.is_setting and key.value in base.value:
                    return Known(base.value[key.value], base.path and f"{base.path}[{key.value!r}]")
        return None

    def truth(self, test: ast.expr) -> bool | None:
        """Whether a test holds, if that depends only on flags, words and what is None."""
        match test:
            case ast.UnaryOp(ast.Not(), inner):
                return None if (holds := self.truth(inner)) is None else not holds
            case ast.BoolOp(kind, parts):
                for part in parts:
                    if (holds := self.truth(part)) is not isinstance(kind, ast.And):
                        return holds
                return isinstance(kind, ast.And)
            case ast.Call(ast.Attribute(space, "contains")) if (
                self.of_self(space) == "action_space"
            ):
                return True  # Oarlock gives no other action
            case ast.Compare(left, [kind], [right]) if type(kind) in _COMPARISONS:
                return self._comparison(left, kind, right)
        known = self.known(test)
        is_plain = known and isinstance(known.value, bool | np.bool_ | str | None)
        return bool(known.value) if known and is_plain else None

    def _comparison(self, left: ast.expr, kind: ast.cmpop, right: ast.expr) -> bool | None:
        one, other = self.known(left), self.known(right)
        if isinstance(kind, ast.Is | ast.IsNot):
            name = self.of_self(left)
            if name and not one and other and other.value is None and self._layout.is_state(name):
                if getattr(self._layout.new, name, None) is None:
                    raise CannotCompile(
                        f"self.{name} is None only at first, which compiled code cannot tell. "
                        "Give it a value in __init__, and keep a flag beside it."
                    )
                return isinstance(kind, ast.IsNot)
        elif not (one and other) or any(
            x.is_setting or isinstance(x.value, np.ndarray) for x in (one, other)
        ):
            return None
        return bool(_COMPARISONS[type(kind)](one.value, other.value)) if one and other else None

    def _attribute(self, name: str) -> Known | None:
        env = self._layout.new
        defined = next(definitions(type(env), name), (None, None))[1]
        if name == "np_random" or self._layout.is_state(name):
            return None
        if isinstance(defined, FunctionType | property) and name not in vars(env):
            return None
        try:
            return Known(getattr(env, name), name)
        except AttributeError:
            raise CannotCompile(f"self.{name} is never given a value.") from None
