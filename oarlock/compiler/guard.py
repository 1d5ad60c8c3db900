"""Checks, before each call, that all that a trace took to be constant still is."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from oarlock.compiler.allowed import PLAIN
from oarlock.compiler.slots import ABSENT, Reads, Slot
from oarlock.compiler.source import Source


def same(x: Any, y: Any) -> bool:
    if x is y or type(x) is not type(y):
        return x is y
    if isinstance(x, tuple):
        return len(x) == len(y) and all(map(same, x, y))
    return isinstance(x, PLAIN) and bool(x == y) and repr(x) == repr(y)  # as 0.0 == -0.0


def _has_content(x: Any, before: Any) -> bool:
    """Whether a set or an array is still as its copy ``before``."""
    if isinstance(x, set):
        return bool(x == before)
    return (x.shape, x.dtype, x.tobytes()) == (before.shape, before.dtype, before.tobytes())


class Guard:
    """``holds()`` is one generated expression, with a term for each thing that the method read.

    ``numbers_hold()`` has only the terms for numbers and flags.
    """

    def __init__(self, reads: Reads, owner: Any, moving: Iterable[Slot]) -> None:
        skipped = {slot.place for slot in moving}
        self.slots = [slot for place, slot in reads.slots.items() if place not in skipped]
        source = Source()
        name, terms, numbers = source.constant, ["True"], ["True"]
        for x, attributes in reads.objects:
            # The owner's programs must not keep it alive.
            known = f"{name(weakref.ref(x))}()" if x is owner else name(x)
            terms.append(f"{known}.__dict__ is {name(attributes)}")
            terms.append(f"type({known}) is {name(type(x))}")
        terms += [f"len({name(holder)}) == {length}" for holder, length in reads.lengths.values()]
        terms += [f"[*{name(holder)}] == {name(keys)}" for holder, keys in reads.keys.values()]
        for place, (holder, key, is_there) in reads.has_key.items():
            if place not in reads.slots:
                terms.append(f"{name(key)} {'in' if is_there else 'not in'} {name(holder)}")
        for holder, key, value in self.slots:
            item, old = f"{name(holder)}[{name(key)}]", name(value)
            if isinstance(holder, dict) and type(holder) is not dict:  # a defaultdict would grow
                item = f"{name(holder)}.get({name(key)}, {name(ABSENT)})"
            if value is ABSENT:
                terms.append(f"{name(key)} not in {name(holder)}")
            elif isinstance(value, (*PLAIN, tuple)):
                terms.append(f"({item} is {old} or {name(same)}({item}, {old}))")
            else:
                terms.append(f"{item} is {old}")
            numbers += terms[-1:] * isinstance(value, int | float | np.number)
        terms += [f"{name(_has_content)}({name(x)}, {name(old)})" for x, old in reads.contents]

        def all_of(terms: list[str]) -> Callable[[], bool]:
            lines = [f"try: return {' and '.join(terms)}", "except LookupError: return False"]
            return source.function("", lines)

        self.holds, self.numbers_hold = all_of(terms), all_of(numbers)

    def changed(self) -> list[Slot]:
        return [slot for slot in self.slots if not same(slot.now(), slot.value)]
