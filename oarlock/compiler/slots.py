"""The places that hold Python values, and a record of those that a method has read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

ABSENT = object()
CELL = "cell_contents"  # the one attribute of a closure's cell
Place = tuple[int, Any]


class Attributes:
    """A class, a closure's cell or another object, as a mapping of its attributes."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getitem__(self, name: str) -> Any:
        if isinstance(self.owner, type):
            return vars(self.owner)[name]
        try:
            return getattr(self.owner, name)
        except (AttributeError, ValueError):  # the second is for an empty cell
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.owner, name, value)

    def __contains__(self, name: str) -> bool:
        return value_in(self, name) is not ABSENT


def value_in(holder: Any, key: Any) -> Any:
    if isinstance(holder, Mapping):
        return holder.get(key, ABSENT)  # indexing would add to a defaultdict
    try:
        return holder[key]
    except LookupError:
        return ABSENT


def place_of(holder: Any, key: Any) -> Place:
    return id(holder.owner if type(holder) is Attributes else holder), key


class Slot(NamedTuple):
    """``holder[key]`` is ``value``. The holder is a dict, a list or ``Attributes``."""

    holder: Any
    key: Any
    value: Any

    @property
    def place(self) -> Place:
        return place_of(self.holder, self.key)

    def now(self) -> Any:
        return value_in(self.holder, self.key)


@dataclass
class Reads:
    """All that a method learned about the live objects. The keys only prevent duplicates."""

    slots: dict[Place, Slot] = field(default_factory=dict)
    has_key: dict[Place, tuple[Any, Any, bool]] = field(default_factory=dict)
    lengths: dict[int, tuple[Any, int]] = field(default_factory=dict)
    keys: dict[int, tuple[Any, list[Any]]] = field(default_factory=dict)
    #: Sets and NumPy arrays, each with a copy.
    contents: list[tuple[Any, Any]] = field(default_factory=list)
    #: Objects, each with the dict of its attributes.
    objects: list[tuple[Any, dict[str, Any]]] = field(default_factory=list)
