"""Tracks the Python state a method can read: attributes, globals, closures and their contents.

During tracing, proxies replace the tensors and the numbers that change between calls. Afterwards
the state is restored and the method's writes are reported. A guard uses the same records to detect
later changes.
"""

import dis
import functools
from collections import deque
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import paddle

from oarlock.compiler.graph_break import GraphBreak, is_library

MOST_SLOTS = 20_000
MOST_BYTES = 2**20  # size limit for a NumPy array, which is compared at each call
ABSENT = object()
PLAIN = (type(None), bool, int, float, str, bytes, slice, range, np.generic)
_OF_A_LAYER = (
    *("_parameters", "_buffers", "_sub_layers"),
    *("_forward_pre_hooks", "_forward_post_hooks", "forward", "__call__"),
)
_UNCHANGING = ("oarlock.envs", "oarlock.kernels", "oarlock.compiler")  # hold only fixed data


class Fields:
    """The attributes of a class, a closure's cell or an object with slots, as a mapping."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getitem__(self, name: str) -> Any:
        if isinstance(self.owner, type):
            return vars(self.owner)[name]
        try:
            return getattr(self.owner, name)
        except (AttributeError, ValueError):
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.owner, name, value)


class Slot(NamedTuple):
    holder: Any
    key: Any
    value: Any

    @property
    def place(self) -> tuple[int, Any]:
        return id(self.holder.owner if type(self.holder) is Fields else self.holder), self.key

    def now(self) -> Any:
        try:
            return self.holder[self.key]
        except LookupError:
            return ABSENT


class Attributes:
    """Watches only the attributes that the traced code names, adding more as each function runs."""

    def __init__(self, proxy: Callable[[Slot, bool], Any]) -> None:
        self._proxy = proxy  # its bool argument: the slot's owner lists the slot in `_moving`
        self._names, self._reads_any_name = set(_OF_A_LAYER), False
        self._unnamed: dict[str, list[tuple[Any, bool]]] = {}
        self._seen: dict[int, Any] = {}
        self._watched: set[tuple[int, Any]] = set()
        self.slots: list[tuple[Slot, Any]] = []  # each slot with its proxy or its own value
        self.sizes: list[tuple[Any, Any]] = []  # lists and dicts, with their original keys
        self.contents: list[tuple[Any, Any]] = []  # arrays, sets and deques, with copies

    def enter(self, code: CodeType, namespace: dict[str, Any]) -> None:
        """Called before a function's body runs."""
        names = {code.co_name, *code.co_names, *(x for x in code.co_consts if isinstance(x, str))}
        self._names |= names
        if not is_library(namespace.get("__name__")):
            for instruction in dis.get_instructions(code):
                if instruction.opname.endswith("_GLOBAL"):
                    self._watch(namespace, instruction.argval)
            self._reads_any_name |= bool(names & {"getattr", "attrgetter", "vars", "__dict__"})
        for name in [*self._unnamed] if self._reads_any_name else names & self._unnamed.keys():
            for holder, moves in self._unnamed.pop(name, ()):
                self._watch(holder, name, moves)

    def visit(self, x: Any) -> None:
        if isinstance(x, PLAIN) or id(x) in self._seen:
            return
        self._seen[id(x)] = x
        if isinstance(x, dict | list):
            self.sizes.append((x, [*x] if isinstance(x, dict) else range(len(x))))
            for key in self.sizes[-1][1]:
                self._watch(x, key)
        elif isinstance(x, set | deque) or (isinstance(x, np.ndarray) and x.flags.writeable):
            if getattr(x, "nbytes", 0) > MOST_BYTES:
                raise GraphBreak(
                    f"it reads a NumPy array of over {MOST_BYTES:,} bytes, which may change"
                )
            self.contents.append((x, x.copy()))
        for part in _parts(x):
            self.visit(part)
        if isinstance(x, FunctionType):
            for cell in () if is_library(x.__globals__.get("__name__")) else x.__closure__ or ():
                self._watch(Fields(cell), "cell_contents")
        elif isinstance(x, ModuleType):
            if not is_library(x.__name__):
                self._by_name(vars(x), vars(x))
        elif isinstance(x, type):
            if not is_library(x.__module__):
                self._by_name(Fields(x), vars(x))
        elif not isinstance(x, paddle.Tensor) and not type(x).__module__.startswith(_UNCHANGING):
            if isinstance(getattr(x, "__dict__", None), dict):
                self.sizes.append((vars(x), [*vars(x)]))
                self._by_name(vars(x), vars(x), getattr(type(x), "_moving", ()))
            if names := [n for base in type(x).__mro__ for n in vars(base).get("__slots__", ())]:
                self._by_name(Fields(x), names)

    def _by_name(self, holder: Any, names: Iterable[str], moving: Iterable[str] = ()) -> None:
        for name in [name for name in names if name in self._names or name[:2] != "__"]:
            if name in self._names or self._reads_any_name:
                self._watch(holder, name, name in moving)
            else:
                self._unnamed.setdefault(name, []).append((holder, name in moving))

    def _watch(self, holder: Any, key: Any, moves: bool = False) -> None:
        slot = Slot(holder, key, Slot(holder, key, None).now())
        if slot.value is ABSENT or slot.place in self._watched:
            return
        self._watched.add(slot.place)
        if len(self.slots) >= MOST_SLOTS:
            raise GraphBreak(f"it can read over {MOST_SLOTS:,} Python values, which may change")
        proxy = self._proxy(slot, moves)
        self.slots.append((slot, proxy))
        if proxy is not slot.value:
            holder[key] = proxy
        if proxy is slot.value or isinstance(proxy, tuple):
            self.visit(slot.value)

    def restore(self) -> tuple[list[Slot], str]:
        """Restores the state. Returns the slots assigned, and a description of any other change."""
        written, other = [], ""
        for holder, keys in self.sizes:
            if isinstance(holder, list) and len(holder) != len(keys):
                other = "it changes the length of a list"
                holder[:] = [None] * len(keys)  # the loop over slots below restores the items
            for key in holder.keys() - keys if isinstance(holder, dict) else ():
                written.append(Slot(holder, key, holder.pop(key)))
        for slot, proxy in self.slots:
            now = slot.now()
            if now is ABSENT:
                other = f"it deletes {slot.key!r}"
            elif now is not proxy:
                written.append(slot._replace(value=now))
            if now is not slot.value:
                slot.holder[slot.key] = slot.value
        for x, before in self.contents:
            if content_of(x) != content_of(before):
                other = f"it changes a Python {type(x).__name__} in place"
                _put_back(x, before)
        return written, other


def _parts(x: Any) -> Iterable[Any]:
    """Objects reachable from ``x`` other than through its own attributes."""
    if isinstance(x, tuple | frozenset | set | deque):
        return x
    if isinstance(x, type):
        return x.__bases__
    if isinstance(x, functools.partial):
        return x.func, x.args, x.keywords
    if isinstance(x, FunctionType):
        defaults = () if is_library(x.__module__) else (x.__defaults__, x.__kwdefaults__)
        return getattr(x, "__wrapped__", None), *defaults
    if isinstance(x, MethodType | staticmethod | classmethod):
        return x.__func__, getattr(x, "__self__", None)
    return (x.fget,) if isinstance(x, property) else (type(x),)


def content_of(x: Any) -> Any:
    return x.tobytes() if isinstance(x, np.ndarray) else [*map(id, x)]


def _put_back(x: Any, before: Any) -> None:
    if isinstance(x, np.ndarray):
        x[...] = before
    else:
        x.clear()
        (x.update if isinstance(x, set) else x.extend)(before)
