"""The decorators that say which methods are compiled."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from oarlock.compiler import method
from oarlock.compiler.method import Mark

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def compile(function: Function, /) -> Function: ...
@overload
def compile(*, any_model: bool) -> Callable[[Function], Function]: ...
def compile(function: Any = None, /, *, any_model: bool = True) -> Any:
    """Marks a method of an Algorithm to be compiled: see docs/compiler.md.

    It takes tensors and numbers, or a ``Batch``, and gives tensors, or a tuple or dict of them.
    Whatever cannot be compiled runs as written, after one warning that names the line.

    With ``any_model=False`` it is compiled only when an Agent calls it, and only if each of the
    model's layers sets ``compiles``. That suits an algorithm that may be given anybody's model.
    """
    if function is None:
        return functools.partial(compile, any_model=any_model)
    if not any_model:
        return _marked(function, Mark.IF_MODEL_COMPILES)

    @functools.wraps(function)
    def compiled(self: Any, /, *args: Any, **named: Any) -> Any:
        return method.call_on_tensors(function, self, args, named)

    return _marked(compiled, Mark.ALWAYS)


def eager(function: Function) -> Function:
    """Marks a method that always runs as written, such as a loop around compiled ones."""
    return _marked(function, Mark.NEVER)


def compiled_like_update(function: Function) -> Function:
    """Marks an Algorithm's ``learn``, which only calls its ``update``."""
    return _marked(function, Mark.LIKE_UPDATE)


def _marked(function: Function, mark: Mark) -> Function:
    cast(Any, function).compile_mark = mark
    return function
