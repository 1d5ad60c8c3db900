"""Why a method cannot be compiled, and the line of the user's code that is the cause."""

import sys
from collections.abc import Iterable
from types import FrameType

_LIBRARIES = {"oarlock", "paddle", "numpy", "parl", "decorator", *sys.stdlib_module_names}
#: Returned by a program that does not match a call. The program has then changed nothing.
NO_FIT = object()


class GraphBreak(BaseException):
    """Falls back to eager mode. A BaseException, so ``except Exception`` cannot swallow it."""

    def __init__(self, reason: str, line: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line or calling_line()


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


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
        if module == "oarlock.compiler.tracing":  # the tracer: the method's frames end here
            break
        if not is_library(module):
            return f"{frame.f_code.co_filename}, line {line}"
        if not ours and module.startswith(("oarlock.algorithms", "oarlock.models")):
            ours = f"{frame.f_code.co_filename}, line {line}"
    return ours
