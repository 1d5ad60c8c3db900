"""Copies whatever a method reads, at the moment when it reads it.

The method runs on the copies, so the live objects never change and other threads see nothing. Each
read is recorded for the guard, and each write for the program. Whatever cannot be copied is a graph
break, so nothing that the method reads can go unseen.
"""

import functools
import traceback
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import paddle

from oarlock.compiler.allowed import is_constant
from oarlock.compiler.copied_code import CodeCopier
from oarlock.compiler.copied_dict import CopiedDict, described, require_few
from oarlock.compiler.copied_objects import ObjectCopier
from oarlock.compiler.graph_break import GraphBreak, blamed_line, raised, refusing
from oarlock.compiler.slots import ABSENT, Place, Reads, Slot, place_of, value_in

MOST_BYTES = 2**20  # in one NumPy array, which is compared at each call
_DICTS = (dict, OrderedDict, defaultdict, types.MappingProxyType)
_CODE = (type, types.ModuleType, types.FunctionType)


class Copier:
    """A subclass says what stands for tensors, generators, optimisers and schedulers."""

    def __init__(self) -> None:
        self.reads = Reads()
        self.code, self.objects = CodeCopier(self), ObjectCopier(self)
        self._of_slot: dict[Place, Any] = {}
        self._copies: dict[int, Any] = {}  # by the id of the original
        self._originals: dict[int, Any] = {}  # by the id of the copy
        self._writable: list[tuple[Any, Callable[[], Mapping[Any, Any]], Mapping[Any, Any]]] = []

    def stand_in(self, x: Any) -> Any:
        """What replaces a tensor, a NumPy generator, or a Paddle optimiser or scheduler."""
        raise NotImplementedError

    def of_slot(self, slot: Slot, is_changing: bool) -> Any:
        """The copy of a slot's value. ``is_changing`` is what its owner declares."""
        return self.copy(slot.value, slot.key)

    def run(self, function: Any, owner: Any, args: Any, named: Any) -> tuple[Any, list[Slot]]:
        """Calls the method's copy on its owner's. Gives its result, and what it assigned."""
        breaks: list[GraphBreak] = []
        token = raised.set(breaks)
        try:
            returned = self.copy(function)(self.copy(owner), *args, **named)
        except Exception as error:
            if not breaks:
                line = blamed_line([*traceback.walk_tb(error.__traceback__)][::-1])
                cause = str(error).strip().partition("\n")[0]
                reason = f"tracing it raised {type(error).__name__}: {cause:.200}"
                if isinstance(error, ValueError) and "read-only" in cause:
                    reason = "it changes a NumPy array in place"
                raise GraphBreak(reason, line) from error
        finally:
            raised.reset(token)
        if breaks:
            raise breaks[0]
        return returned, self._writes()

    def read(self, holder: Any, key: Any, is_changing: bool = False) -> Any:
        """The copy of ``holder[key]``, or ABSENT."""
        place = place_of(holder, key)
        if place not in self._of_slot:
            slot = self.reads.slots[place] = Slot(holder, key, value_in(holder, key))
            is_absent = slot.value is ABSENT
            self._of_slot[place] = ABSENT if is_absent else self.of_slot(slot, is_changing)
        return self._of_slot[place]

    def copy(self, x: Any, name: Any = None) -> Any:
        """``name`` is what a message calls it."""
        if id(x) not in self._copies:
            if is_constant(x):
                return x
            self.remember(x, self._new_copy(x, name))
        return self._copies[id(x)]

    def remember(self, original: Any, copy: Any) -> Any:
        """Call it before copying the parts of something that may contain itself."""
        self._copies[id(original)], self._originals[id(copy)] = copy, original
        return copy

    def original(self, x: Any) -> Any:
        """The live object of which ``x`` is the copy, or else ``x`` itself."""
        return self._originals.get(id(x), x)

    def follow_writes(self, holder: Any, items: Callable[[], Mapping[Any, Any]]) -> None:
        """From now on, whatever changes in ``items()`` counts as assigned to ``holder``."""
        self._writable.append((holder, items, dict(items())))

    def _writes(self) -> list[Slot]:
        """The live slots that the method assigned to, with their new values as copies."""
        written = []
        for holder, items, before in self._writable:
            now = items()
            if before.keys() - now.keys() or (isinstance(holder, list) and len(now) != len(before)):
                raise GraphBreak("it deletes a name, or changes the length of a list")
            written += [
                Slot(holder, k, x) for k, x in now.items() if x is not before.get(k, ABSENT)
            ]
        return [*map(self.objects.as_assigned, written)]

    def _new_copy(self, x: Any, name: Any) -> Any:
        optimizing = (paddle.optimizer.Optimizer, paddle.optimizer.lr.LRScheduler)
        if isinstance(x, (paddle.Tensor, np.random.Generator, *optimizing)):
            return self.stand_in(x)
        if type(x) in _DICTS:
            return CopiedDict(self, x)
        if type(x) in (list, paddle.Size):
            return self._list(x, name)
        if isinstance(x, tuple) and not getattr(x, "__dict__", None):
            return tuple.__new__(self.copy(type(x)), [self.copy(part, name) for part in x])
        if type(x) is set:
            return self._set(x, name)
        if type(x) is np.ndarray:
            return self._array(x, name)
        if type(x) is functools.partial:
            return functools.partial(self.copy(x.func), *self.copy(x.args), **self.copy(x.keywords))
        if isinstance(x, _CODE) or CodeCopier.takes(x):
            return self.code.copy(x)
        return self.objects.copy(x, name)

    def _list(self, real: list[Any], name: Any) -> list[Any]:
        require_few(real, name)
        copy = self.remember(real, _unchangeable(list, name)())
        self.reads.lengths[id(real)] = real, len(real)
        list.extend(copy, [self.read(real, index) for index in range(len(real))])
        self.follow_writes(real, lambda: dict(enumerate(copy)))
        return copy

    def _set(self, real: set[Any], name: Any) -> set[Any]:
        require_few(real, name)
        if not all(map(is_constant, real)):
            raise GraphBreak(f"it reads {described(name, 'set')}, whose items may change")
        self.reads.contents.append((real, real.copy()))
        return _unchangeable(set, name)(real)

    def _array(self, real: np.ndarray, name: Any) -> np.ndarray:
        if real.nbytes > MOST_BYTES or real.dtype.hasobject:
            what = described(name, "NumPy array")
            raise GraphBreak(f"it reads {what}, which has objects or over {MOST_BYTES:,} bytes")
        copy = real.copy()
        copy.flags.writeable = False
        self.reads.contents.append((real, copy))
        return copy


def _unchangeable(kind: type, name: Any) -> type:
    """A list or a set to which nothing can be added, and from which nothing can be removed."""
    refuse = refusing(f"it adds to {described(name, kind.__name__)}, or removes from it")
    changing = "append extend insert pop remove clear add discard update __delitem__ __iadd__"
    changing += " __imul__ __ior__ __iand__ __isub__ __ixor__ difference_update"
    changing += " intersection_update symmetric_difference_update"
    methods = {method: refuse for method in changing.split() if method in vars(kind)}
    return type(kind.__name__, (kind,), {**methods, "__reduce_ex__": lambda x, _: (kind, ([*x],))})
