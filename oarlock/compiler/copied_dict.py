"""The copy of a dict, or of an object's attributes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from oarlock.compiler.allowed import is_constant
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.slots import ABSENT, CELL

if TYPE_CHECKING:
    from oarlock.compiler.copies import Copier

MOST_ITEMS = 5_000  # in one list, set or dict, each of which is checked at each call


def described(name: Any, kind: str) -> str:
    """For a message: "the list 'history'", or "a list" if no attribute or global names it."""
    return f"the {kind} {name!r}" if isinstance(name, str) and name != CELL else f"a {kind}"


def require_few(items: Any, name: Any = None) -> None:
    if len(items) > MOST_ITEMS:
        what = described(name, type(items).__name__)
        raise GraphBreak(f"it reads {what}, which has over {MOST_ITEMS:,} items that may change")


class CopiedDict(MutableMapping[Any, Any]):
    """A dict's copy, made an item at a time. What is assigned to it stays in ``written``."""

    def __init__(
        self,
        copier: "Copier",
        real: Mapping[Any, Any],
        written: dict[Any, Any] | None = None,
        changing: tuple[str, ...] = (),
    ) -> None:
        self._copier, self._real, self._changing = copier, real, changing
        self.written = {} if written is None else written
        copier.follow_writes(real, lambda: self.written)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def get(self, key: Any, default: Any = None) -> Any:
        if _plain_key(key) in self.written:
            return self.written[key]
        value = self._copier.read(self._real, key, key in self._changing)
        return default if value is ABSENT else value

    def __getitem__(self, key: Any) -> Any:
        if (value := self.get(key, ABSENT)) is not ABSENT:
            return value
        if isinstance(self._real, defaultdict) and self._real.default_factory is not None:
            return self.written.setdefault(key, self._copier.copy(self._real.default_factory)())
        raise KeyError(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.written[_plain_key(key)] = value

    def __delitem__(self, key: Any) -> None:
        raise GraphBreak(f"it deletes {key!r}")

    def __contains__(self, key: Any) -> bool:
        if _plain_key(key) in self.written:
            return True
        self._copier.reads.has_key[id(self._real), key] = self._real, key, key in self._real
        return key in self._real

    def __iter__(self) -> Iterator[Any]:
        require_few(self._real)
        keys = [*map(_plain_key, self._real)]
        self._copier.reads.keys[id(self._real)] = self._real, keys
        return iter({**dict.fromkeys(keys), **self.written})

    def __len__(self) -> int:
        self._copier.reads.lengths[id(self._real)] = self._real, len(self._real)
        return len([*iter(self)]) if self.written else len(self._real)

    def copy(self) -> dict[Any, Any]:
        return dict(self.items())

    def __or__(self, other: Any) -> dict[Any, Any]:
        return {**self, **other}

    def __ror__(self, other: Any) -> dict[Any, Any]:
        return {**other, **self}

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (self.copy(),)


def _plain_key(key: Any) -> Any:
    """A copy of any other key would not be found in the live dict."""
    if not is_constant(key):
        raise GraphBreak(f"it uses a dict with a {type(key).__name__} for a key")
    if type(key) is not key.__class__:  # a proxy for a number
        raise GraphBreak("it looks up a number that changes in a dict")
    return key
