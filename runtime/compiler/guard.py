"""Tells, in a few microseconds, whether all that a trace took as fixed still stands."""

import gc
from collections.abc import Iterable
from typing import Any

import numpy as np

from oarlock.compiler.attributes import PLAIN, Attributes, Fields, Slot, content_of
from oarlock.kernels import objects


def same(x: Any, y: Any) -> bool:
    if x is y or type(x) is not type(y):
        return x is y
    if isinstance(x, tuple):
        return len(x) == len(y) and all(map(same, x, y))
    return isinstance(x, PLAIN) and bool(x == y)


class Guard:
    def __init__(self, attributes: Attributes, moving: Iterable[Slot]) -> None:
        skipped = {slot.place for slot in moving}
        self._slots = [slot for slot, _ in attributes.slots if slot.place not in skipped]
        self._sizes = [(holder, len(keys)) for holder, keys in attributes.sizes]
        self._contents = [(x, content_of(x)) for x, _ in attributes.contents]
        self._kept_alive = attributes.contents  # so that no id in them is used again
        self._tabulate()

    def holds(self) -> bool:
        if not objects.all_hold(self._table):
            if self.changed() or any(len(holder) != size for holder, size in self._sizes):
                return False
            # Only equal numbers or words took the place of the old ones.
            self._slots = [slot._replace(value=slot.now()) for slot in self._slots]
            self._tabulate()
        for slot in self._others:
            if not same(slot.now(), slot.value):
                return False
        return not self._contents or all(content_of(x) == old for x, old in self._contents)

    def changed(self) -> list[Slot]:
        return [slot for slot in self._slots if not same(slot.now(), slot.value)]

    def _tabulate(self) -> None:
        rows = [(objects.LENGTH, id(holder), 0, size) for holder, size in self._sizes]
        self._others = []  # cells of closures, and objects with slots
        for slot in self._slots:
            holder, key, value = slot
            if type(holder) is Fields and isinstance(holder.owner, type):
                (holder,) = gc.get_referents(vars(holder.owner))  # the dict behind a class's proxy
            if isinstance(holder, list):
                rows.append((objects.OF_LIST, id(holder), key, id(value)))
            elif isinstance(holder, dict):
                rows.append((objects.OF_DICT, id(holder), id(key), id(value)))
            else:
                self._others.append(slot)
        self._table = np.array(rows, np.int64).reshape(-1, 4)
