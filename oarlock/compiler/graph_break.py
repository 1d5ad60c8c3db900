"""Why a method cannot be compiled, and the line of the user's code that is the cause."""

import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import FrameType
from typing import Any

from oarlock.compiler.allowed import is_users

#: Returned by a program that does not match a call. The program has then changed nothing.
NO_FIT = object()
#: While a method runs on a copy: each graph break so far, so that no ``except:`` can hide one.
raised: ContextVar["list[GraphBreak] | None"] = ContextVar("raised", default=None)


class GraphBreak(BaseException):
    """Falls back to eager mode. It is a BaseException so that most handlers let it pass."""

    def __init__(self, reason: str, line: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, calling_line() if line is None else line
        if (so_far := raised.get()) is not None:
            so_far.append(self)


def refusing(reason: str) -> Callable[..., Any]:
    """A function that is a graph break, whatever it is called with."""

    def refuse(*_: Any, **__: Any) -> Any:
        raise GraphBreak(reason)

    return refuse


def calling_line() -> str:
    def callers(frame: FrameType | None) -> Iterable[tuple[FrameType, int]]:
        while frame is not None:
            yield frame, frame.f_lineno
            frame = frame.f_back

    return blamed_line(callers(sys._getframe(1)))


def blamed_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """Location of the innermost user frame, else of the innermost Oarlock algorithm or model.

    ``frames`` are ordered innermost first.
    """
    ours = ""
    for frame, line in frames:
        module = frame.f_globals.get("__name__", "")
        if module in ("oarlock.compiler.tracing", "oarlock.compiler.proof"):
            break  # the method's frames end here
        if is_users(module):
            return f"{frame.f_code.co_filename}, line {line}"
        if not ours and module.startswith(("oarlock.algorithms", "oarlock.models")):
            ours = f"{frame.f_code.co_filename}, line {line}"
    return ours
