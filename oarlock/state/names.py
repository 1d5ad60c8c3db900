"""Which of an object's attributes are a built-in class's, and what the format calls them."""

import dis
import inspect
from functools import cache, cached_property
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

TYPES = "$types"  # the key of the notes on types in an object's state
PLAIN = (type(None), bool, int, float, str)


class Layout(NamedTuple):
    declared: dict[str, str]  # the format's name to the attribute
    built_in: frozenset[str]  # all that classes with a declaration assign
    undeclared: frozenset[str]  # the rest of those
    reassigned: frozenset[str]  # those of the rest that a user's subclass assigns too


def skipped(part: Any) -> set[str]:
    return {name for base in type(part).__mro__ for name in vars(base).get("not_saved", ())}


def declared(part: Any) -> dict[str, str]:
    """The declared attributes that are set, by their names in the state."""
    held = vars(part).keys() - skipped(part)
    return {name: x for name, x in layout(part).declared.items() if x in held}


def added(part: Any) -> dict[str, str]:
    """The same of those that no built-in class assigns. A name that is taken gets a dot."""
    names = layout(part)
    others = skipped(part) | names.built_in | {TYPES}
    return {"." * (x in names.declared) + x: x for x in vars(part) if x not in others}


def settings(part: Any) -> list[str]:
    """What a user's code may move: public numbers, and whatever a subclass assigns too."""
    names, left_out = layout(part), skipped(part)
    return [
        name
        for name, value in vars(part).items()
        if name in names.undeclared and name not in left_out
        if name in names.reassigned or (name[0] != "_" and is_setting(value))
    ]


def is_setting(value: Any) -> bool:
    items = value if type(value) is tuple and value else [value]
    return all(isinstance(item, (*PLAIN, np.generic)) for item in items)


def layout(part: Any) -> Layout:
    return _layout(part.__class__)


@cache
def _layout(kind: type) -> Layout:
    declared: dict[str, str] = {}
    declaring: set[type] = set()
    for base in reversed(kind.__mro__):
        if "_declared_state" in vars(base):
            entries = (entry.split("=") for entry in vars(base)["_declared_state"].split())
            declared |= {entry[0]: entry[-1] for entry in entries}
            # It speaks for its bases that know nothing of state, such as PARL's.
            declaring |= {base, *(x for x in base.__mro__ if not hasattr(x, "not_saved"))}
    built_in = frozenset().union(*map(assigned, declaring))
    if unknown := set(declared.values()) - built_in:
        raise TypeError(f"{kind.__name__} declares {sorted(unknown)}, but assigns no such thing.")
    undeclared = built_in - {*declared, *declared.values()}
    theirs = frozenset().union(*(assigned(x) for x in kind.__mro__ if x not in declaring))
    return Layout(declared, built_in, undeclared, undeclared & theirs)


@cache
def assigned(kind: type) -> frozenset[str]:
    """What the class's own methods assign to ``self``, like Python 3.13's static attributes."""
    names = {name for name, member in vars(kind).items() if isinstance(member, cached_property)}
    for code in methods(kind):
        steps = (x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG")
        for before, step in pairwise(steps):
            # Python 3.13 loads two variables in one step, and `+=` swaps before it stores.
            owner = before.argval[-1:] if type(before.argval) is tuple else (before.argval,)
            is_own = owner == code.co_varnames[:1] or before.opname == "SWAP"
            if step.opname == "STORE_ATTR" and is_own:
                names.add(step.argval)
    return frozenset(names)


@cache
def methods(kind: type) -> list[CodeType]:
    """The code of the class's own methods, as it was at the first call."""
    members = (x.fset if isinstance(x, property) else x for x in vars(kind).values())
    functions = (inspect.unwrap(x) for x in members if inspect.isroutine(x))
    return [x.__code__ for x in functions if inspect.isfunction(x)]
