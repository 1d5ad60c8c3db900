"""Generates a straight-line Python function, as ``dataclasses`` does."""

from collections.abc import Callable, Iterable
from typing import Any


class Source:
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def constant(self, value: Any) -> str:
        """Binds ``value`` to a generated name, so that a user's text never enters the source."""
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self._values[name] = value
        return name

    def function(self, parameters: str, lines: Iterable[str]) -> Callable[..., Any]:
        """Its globals are the constants."""
        text = "\n ".join([f"def generated({parameters}):", *lines])
        exec(compile(text, "<a compiled method>", "exec"), self._values)
        return self._values.pop("generated")
