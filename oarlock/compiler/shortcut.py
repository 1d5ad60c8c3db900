"""Repeats an agent's call to act, within a steady stretch, with no lookup and no check."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from oarlock.compiler.steady import stretch

if TYPE_CHECKING:
    from oarlock.compiler.program import Program


class Shortcut:
    """It is for a method whose arguments are arrays or None, and that reads no changing number."""

    def __init__(self) -> None:
        self._program: Program | None = None
        self._form: list[Any] = []
        self._stretch: object = None

    def __reduce__(self) -> Any:
        """A copy of the agent has other weights, so its shortcut starts empty."""
        return Shortcut, ()

    def __call__(self, method: Callable[..., Any], arrays: Sequence[Any]) -> Any:
        """What the method gives; None if it must be called the usual way."""
        program = self._program
        if program is None or not program.is_steady or _form(method, arrays) != self._form:
            return None
        program.execute([x for x in arrays if x is not None])
        return program.returned(program.results)

    def learn(self, method: Any, arrays: Sequence[Any], programs: Callable[..., Any]) -> None:
        """Hears of a call that was just made the usual way. It looks once in each stretch."""
        if stretch.get() not in (None, self._stretch):
            found = programs(method, *arrays)
            self._stretch, self._form = stretch.get(), _form(method, arrays)
            self._program = found[0] if len(found) == 1 and found[0].is_constant else None


def _form(method: Callable[..., Any], arrays: Sequence[Any]) -> list[Any]:
    return [method, *[x is None or x.shape for x in arrays]]
