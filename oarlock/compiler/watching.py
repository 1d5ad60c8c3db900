"""Watches a method's Python while it is traced, for two things that its copies cannot see."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from oarlock.compiler.allowed import is_users
from oarlock.compiler.graph_break import GraphBreak, blamed_line

_ROUTINE = (AttributeError, KeyError, StopIteration, GeneratorExit)  # errors that the guard covers


@contextmanager
def watched(copied_globals: type) -> Iterator[None]:
    """Refuses a function of the user's that is not a copy, or that catches an error.

    A proxy may be the cause of such an error. A copy's globals are of the class ``copied_globals``.
    """
    caught: list[tuple[str, str]] = []

    def enter(frame: FrameType, *_: Any) -> Any:
        if type(scope := frame.f_globals) is copied_globals:
            frame.f_trace_lines = False
            return hear
        if is_users(scope.get("__name__")) and not _is_importing(frame):
            raise GraphBreak(
                f"it calls {frame.f_code.co_qualname}() in a way that cannot be followed",
                blamed_line([(frame, frame.f_lineno)]),
            )
        return None

    def hear(frame: FrameType, event: str, error: Any) -> Any:
        if event == "exception" and not issubclass(error[0], _ROUTINE):
            caught.append((error[0].__name__, blamed_line([(frame, frame.f_lineno)])))
        return hear

    with traced_by(enter):
        yield
    for name, line in caught[:1]:
        raise GraphBreak(f"it catches a {name}", line)


@contextmanager
def traced_by(function: Any) -> Iterator[None]:
    """Sets the function that Python tells of each call in this thread, for a block."""
    before = sys.gettrace()
    sys.settrace(function)
    try:
        yield
    finally:
        sys.settrace(before)


def _is_importing(frame: FrameType) -> bool:
    callers = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    return any(name.startswith("<frozen importlib") for name in callers)
