"""Walks the containers in which a method's arguments and results may come."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from typing import Any

DICTS = (dict, OrderedDict)


def has_fields(x: Any) -> bool:
    """Whether ``x`` is a dataclass's instance that keeps its fields in ``vars(x)``."""
    return is_dataclass(type(x)) and bool(type(x).__dictoffset__)


def rebuilt(kind: type, parts: Any, attributes: dict[str, Any] | None = None) -> Any:
    """A tuple or dataclass of that class, made without running its constructor again."""
    made: Any = tuple.__new__(kind, parts) if issubclass(kind, tuple) else object.__new__(kind)
    if attributes:
        vars(made).update(attributes)
    return made


def mapped(function: Callable[[Any], Any], x: Any, kind: Callable[[Any], type] = type) -> Any:
    """``x`` with ``function`` applied to each leaf. ``kind(container)`` gives its new class."""
    if type(x) in DICTS:
        return type(x)({key: mapped(function, value, kind) for key, value in x.items()})
    if type(x) in (tuple, list):
        return type(x)([mapped(function, part, kind) for part in x])
    if isinstance(x, tuple) or has_fields(x):
        parts = [mapped(function, part, kind) for part in x] if isinstance(x, tuple) else ()
        return rebuilt(kind(x), parts, mapped(function, getattr(x, "__dict__", {}), kind))
    return function(x)


def leaves(x: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf, in the order of ``mapped``, after the path to it."""
    if type(x) in DICTS:
        for key, value in x.items():
            yield from leaves(value, f"{path}[{key!r}]")
    elif type(x) is list or isinstance(x, tuple) or has_fields(x):
        for index, part in enumerate(() if has_fields(x) else x):
            yield from leaves(part, f"{path}[{index}]")
        yield from leaves(getattr(x, "__dict__", {}), path)
    else:
        yield path, x
