"""Which of an object's attributes are saved, as its classes declare."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

TYPES = "$types"  # in an object's state, the key of the type tags
Names = Sequence[str]  # of attributes
PLAIN = (type(None), bool, int, float, str)


class Fields(NamedTuple):
    """The declarations of a class and of its bases, together."""

    saved: tuple[str, ...]
    settings: tuple[str, ...]
    not_saved: frozenset[str]


@cache
def _fields(kind: type) -> Fields:
    declarations = ("saved_fields", "setting_fields", "not_saved")
    listed_in = {  # a subclass's word on a name replaces that of its bases
        name: declaration
        for base in kind.__mro__[::-1]
        for declaration in declarations
        for name in vars(base).get(declaration, ())
    }
    saved, settings, not_saved = (
        tuple(name for name in listed_in if listed_in[name] == each) for each in declarations
    )
    return Fields(saved, settings, frozenset(not_saved))


def fields_of(part: Any) -> Fields:
    return _fields(part.__class__)


def undeclared(part: object) -> list[str]:
    """The attributes that no class lists, such as those of a user's subclass. They are saved."""
    saved, settings, not_saved = fields_of(part)
    return [name for name in vars(part) if name not in {*saved, *settings, *not_saved}]


def is_plain(value: Any) -> bool:
    """Whether it is a number, a flag, text or None, or a tuple of those."""
    items = value if type(value) is tuple and value else [value]
    return all(isinstance(item, (*PLAIN, np.generic)) for item in items)
