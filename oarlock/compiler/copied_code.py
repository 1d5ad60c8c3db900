"""Copies of the user's functions, classes and modules, which read only from other copies.

A library's are used as they are.
"""

import builtins
import enum
import functools
import inspect
import types
from abc import ABCMeta
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from types import CellType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from paddle.autograd import PyLayer

from oarlock.compiler.allowed import is_library, is_users, reaches_outside
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.slots import ABSENT, CELL, Attributes
from oarlock.compiler.watching import traced_by, watched

if TYPE_CHECKING:
    from oarlock.compiler.copies import Copier

_WRAPPERS = (types.MethodType, staticmethod, classmethod, property, functools.cached_property)
_NOT_COPIED = (
    *("__dict__", "__weakref__", "__slots__", "__slotnames__", "__init_subclass__", "__del__"),
    *("__abstractmethods__", "_abc_impl"),
)


class CodeCopier:
    def __init__(self, copier: "Copier") -> None:
        self._copier = copier
        self._globals: dict[int, _Globals] = {}
        self._cells: dict[int, CellType] = {}
        #: What the user's code gets in place of a library's function, by that function's id.
        self.substitutes: dict[int, Any] = {id(isinstance): self.is_instance}
        self.substitutes[id(type)] = type_giving(lambda x: x.__class__)

    @property
    def has_users_code(self) -> bool:
        return bool(self._globals)

    @staticmethod
    def takes(x: Any) -> bool:
        """Whether ``x`` wraps a function, or is one that is written in C."""
        is_in_c = type(x).__module__.startswith("numpy") and callable(x)
        return isinstance(x, _WRAPPERS) or inspect.isroutine(x) or is_in_c

    def is_instance(self, x: Any, kinds: Any) -> bool:
        """``isinstance``, to which a class and its copy are the same."""
        if isinstance(kinds, tuple | types.UnionType):
            parts = kinds if isinstance(kinds, tuple) else kinds.__args__
            return any(self.is_instance(x, kind) for kind in parts)
        return isinstance(x, (kinds, self._copier.original(kinds)))

    def copy(self, x: Any) -> Any:
        copy = self._copier.copy
        if id(x) in self.substitutes:
            return self.substitutes[id(x)]
        if isinstance(x, ModuleType):
            return self._module(x)
        if isinstance(x, types.MethodType):
            return types.MethodType(copy(x.__func__), copy(x.__self__))
        if isinstance(x, staticmethod | classmethod):
            return type(x)(copy(x.__func__))
        if isinstance(x, property):
            return property(copy(x.fget), copy(x.fset), copy(x.fdel))
        if isinstance(x, functools.cached_property):
            cached = functools.cached_property(copy(x.func))
            cached.attrname = x.attrname
            return cached
        if isinstance(x, FunctionType):
            return self._function(x)
        if isinstance(x, type):
            return self._class(x)
        if not isinstance(owner := getattr(x, "__self__", None), ModuleType | type | None):
            return getattr(copy(owner), x.__name__)  # such as a generator's `normal`
        home = getattr(x, "__module__", None) or getattr(x, "__objclass__", type(x)).__module__
        return self._of_a_library(x, owner.__module__ if isinstance(owner, type) else home)

    def _of_a_library(self, x: Any, module: str | None) -> Any:
        if reaches_outside(x) or not is_library(module):
            raise _outside(f"{getattr(x, '__name__', type(x).__name__)}()")
        return x

    def _function(self, real: FunctionType) -> Any:
        copier, module = self._copier, real.__globals__.get("__name__")
        cells = real.__closure__ or ()
        if is_users(module):
            namespace: Any = self._globals_of(real.__globals__)
            followed = cells
        else:
            if not (module or "").startswith(("namedtuple_", "decorator")):
                self._of_a_library(real, module)
            # A decorator's wrapper holds the user's function, among much else of its own.
            namespace, wrapped = real.__globals__, vars(real).get("__wrapped__")
            if wrapped is None:
                followed = cells
            elif copier.copy(wrapped) is wrapped:
                followed = ()
            else:
                followed = tuple(x for x in cells if x.cell_contents is wrapped)
            if not followed:
                return real
        ids = {*map(id, followed)}
        new = [cell for cell in followed if id(cell) not in self._cells]
        self._cells |= {id(cell): CellType() for cell in new}
        closure = tuple(self._cells[id(x)] if id(x) in ids else x for x in cells)
        copy = copier.remember(real, FunctionType(real.__code__, namespace, None, None, closure))
        for cell in new:
            self._fill(cell)
        copy.__name__, copy.__qualname__ = real.__name__, real.__qualname__
        copy.__defaults__, copy.__kwdefaults__ = real.__defaults__, real.__kwdefaults__
        if is_users(module):
            copy.__defaults__ = copier.copy(real.__defaults__)
            copy.__kwdefaults__ = dict(copier.copy(real.__kwdefaults__) or {})
            vars(copy).update({name: copier.read(vars(real), name) for name in vars(real)})
            copier.follow_writes(vars(real), lambda: vars(copy))
        return copy

    def _fill(self, real: CellType) -> None:
        live, copy = Attributes(real), Attributes(self._cells[id(real)])
        if (value := self._copier.read(live, CELL)) is not ABSENT:
            copy[CELL] = value
        self._copier.follow_writes(live, lambda: {CELL: copy[CELL]} if CELL in copy else {})

    def _globals_of(self, real: dict[str, Any]) -> "_Globals":
        if id(real) not in self._globals:
            self._globals[id(real)] = _Globals(self._copier, real)
        return self._globals[id(real)]

    def _class(self, real: type) -> type:
        if not is_users(real.__module__):
            return self._of_a_library(real, real.__module__)
        if issubclass(real, enum.Enum | BaseException):
            return real
        if issubclass(real, PyLayer):
            raise GraphBreak(f"it uses {real.__name__}, a PyLayer")
        if is_users(type(real).__module__):
            raise GraphBreak(f"it uses {real.__name__}, which has a metaclass of its own")
        copier, namespace = self._copier, {}
        for name, x in vars(real).items():
            if name in ("__module__", "__doc__") or (name == "__hash__" and x is None):
                namespace[name] = x
            elif name not in _NOT_COPIED and not isinstance(x, types.MemberDescriptorType):
                kind = _Property if inspect.isdatadescriptor(x) else _ClassAttribute
                namespace[name] = kind(functools.partial(copier.read, Attributes(real), name))
        copy = new_class(real, tuple(map(copier.copy, real.__bases__)), namespace)
        copier.reads.lengths[id(real)] = vars(real), len(vars(real))
        copier.follow_writes(Attributes(real), lambda: vars(copy))
        return copy

    def _module(self, real: ModuleType) -> ModuleType:
        copier, copy = self._copier, ModuleType(real.__name__)

        def assign(_: ModuleType, name: str, value: Any) -> None:
            self._globals_of(vars(real))[name] = value  # where the module's functions will read it

        if is_users(real.__name__):
            copy.__class__ = type("module", (ModuleType,), {"__setattr__": assign})

        def get(name: str) -> Any:
            assigned = self._globals.get(id(vars(real)), ())
            if is_users(real.__name__) and (name in vars(real) or name in assigned):
                return self._globals_of(vars(real))[name]
            value = getattr(real, name)
            if isinstance(value, ModuleType) or id(value) in self.substitutes:
                return copier.copy(value)
            if not is_users(real.__name__) and not is_library(real.__name__):
                raise _outside(f"{real.__name__}.{name}")
            if isinstance(value, FunctionType) and not is_users(value.__module__):
                return self._of_a_library(value, value.__module__)
            return copier.copy(value, name)

        vars(copy)["__getattr__"] = get
        copier.follow_writes(vars(real), lambda: vars(copy))
        return copy

    def watched(self) -> AbstractContextManager[None]:
        return watched(_Globals)


def type_giving(class_of: Callable[[Any], Any]) -> type:
    """A stand-in for ``type``, whose ``type(x)`` is ``class_of(x)``: a copy has another class."""

    class Calls(type):
        def __call__(cls, *args: Any, **named: Any) -> Any:
            return class_of(*args) if len(args) == 1 else type(*args, **named)

        def __instancecheck__(cls, x: Any) -> bool:
            return isinstance(x, type)

    return Calls("type", (type,), {})


def _outside(name: str) -> GraphBreak:
    return GraphBreak(f"it uses {name}, which reads or changes something outside the method")


def new_class(like: type, bases: tuple[type, ...], namespace: Mapping[str, Any]) -> type:
    """A class with the name of ``like``. It skips the work of a metaclass such as pydantic's."""
    maker: Any = ABCMeta if isinstance(like, ABCMeta) else type
    names = {"__module__": like.__module__, "__qualname__": f"<copy of {like.__qualname__}>"}
    return maker.__new__(type(like), like.__name__, bases, {**namespace, **names})


class _ClassAttribute:
    """An attribute of a class's copy, which is fetched when the method reads it."""

    def __init__(self, fetch: Callable[[], Any]) -> None:
        self._fetch = fetch

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        value = self._fetch()
        bind = getattr(type(value), "__get__", None)
        return value if bind is None else bind(value, instance, owner)


class _Property(_ClassAttribute):
    def __set__(self, instance: Any, value: Any) -> None:
        self._fetch().__set__(instance, value)


class _Globals(dict[str, Any]):
    """A module's globals for its functions' copies. It stores only what they assign."""

    def __init__(self, copier: "Copier", real: dict[str, Any]) -> None:
        special = {"__import__": self._import, "__build_class__": builtins.__build_class__}
        known = {name: real.get(name) for name in ("__name__", "__package__", "__spec__")}
        super().__init__(known, __builtins__=special)
        self._copier, self._real = copier, real
        copier.follow_writes(real, lambda: self)

    def __missing__(self, name: str) -> Any:
        if name in self._real or name not in vars(builtins):
            value = self._copier.read(self._real, name)
        else:
            value = self._copier.copy(vars(builtins)[name], name)
        if value is ABSENT:
            raise KeyError(name)
        return value

    def _import(self, *arguments: Any) -> Any:
        with traced_by(None):
            module = builtins.__import__(*arguments)
        return self._copier.copy(module)
