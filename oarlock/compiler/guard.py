"""Checks, in a few microseconds, that the values a trace assumed constant are unchanged."""

import gc
from collections.abc import Iterable
from typing import Any

import numpy as np

from oarlock.compiler.attributes import PLAIN, Attributes, Fields, Slot, content_of
from oarlock.kernels import loop, objects

_NO_WORDS = np.zeros((0, 2), np.int64)


def same(x: Any, y: Any) -> bool:
    if x is y or type(x) is not type(y):
        return x is y
    if isinstance(x, tuple):
        return len(x) == len(y) and all(map(same, x, y))
    return isinstance(x, PLAIN) and bool(x == y)


class Guard:
    """``loop.all_hold`` checks ``table``. Unless ``is_tabulated``, also check ``rest_holds``."""

    def __init__(self, attributes: Attributes, moving: Iterable[Slot]) -> None:
        skipped = {slot.place for slot in moving}
        self._slots = [slot for slot, _ in attributes.slots if slot.place not in skipped]
        self._sizes = [(holder, len(keys)) for holder, keys in attributes.sizes]
        self._contents = [(x, content_of(x)) for x, _ in attributes.contents]
        self._kept_alive = attributes.contents  # keeps the items alive, so their ids stay unique
        self._tabulate()

    def holds(self) -> bool:
        if not loop.all_hold(self.table, _NO_WORDS):
            if self.changed() or any(len(holder) != size for holder, size in self._sizes):
                return False
            # Values were replaced by equal ones: refresh their ids.
            self._slots = [slot._replace(value=slot.now()) for slot in self._slots]
            self._tabulate()
        return self.rest_holds()

    def rest_holds(self) -> bool:
        for slot in self._others:
            if not same(slot.now(), slot.value):
                return False
        return not self._contents or all(content_of(x) == old for x, old in self._contents)

    def changed(self) -> list[Slot]:
        return [slot for slot in self._slots if not same(slot.now(), slot.value)]

    def _tabulate(self) -> None:
        rows = [
            (objects.LIST_SIZE if isinstance(x, list) else objects.DICT_SIZE, id(x), size, 0, 0)
            for x, size in self._sizes
        ]
        self._others = []  # cells of closures, and objects with slots
        self._places: dict[int, dict[Any, tuple[int, Any]]] = {}  # keeps the keys alive, too
        for slot in self._slots:
            holder, key, value = slot
            if type(holder) is Fields and isinstance(holder.owner, type):
                (holder,) = gc.get_referents(vars(holder.owner))  # the dict behind a class's proxy
            if isinstance(holder, list):
                rows.append((objects.OF_LIST, id(holder), id(value), key, 0))
            elif isinstance(holder, dict):
                if id(holder) not in self._places:
                    self._places[id(holder)] = {k: (n, k) for n, k in enumerate(dict.keys(holder))}
                place, key = self._places[id(holder)].get(key, (0, key))
                rows.append((objects.OF_DICT, id(holder), id(value), place, id(key)))
            else:
                self._others.append(slot)
        self.table = np.array(rows, np.int64).reshape(-1, 5)
        self.is_tabulated = not (self._others or self._contents)
