"""Runs a method once on proxies, and makes a program of what it did."""

import random
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np
import paddle

from oarlock.compiler import patches
from oarlock.compiler.attributes import Attributes
from oarlock.compiler.codegen import Codegen
from oarlock.compiler.graph_break import GraphBreak, blamed_line, is_library
from oarlock.compiler.guard import Guard
from oarlock.compiler.lowering import lower
from oarlock.compiler.program import Program
from oarlock.compiler.proxies import Proxies, input_view

# Modules and builtins with side effects, which would happen only once, during tracing.
_OUTSIDE = {"time", "datetime", "random", "secrets", "os", "posix", "nt", "io", "_io", "pathlib"}
_OUTSIDE |= {"logging", "socket", "subprocess", "threading", "queue", "_queue", "_random", "pdb"}
_OUTSIDE_CALLS = {"print", "input", "open", "exec", "eval", "breakpoint"}
_READS_ATTRIBUTES = ("paddle.nn.layer.", "paddle.distribution.", "oarlock.", "parl.")


def trace_method(
    function: Callable[..., Any],
    owner: Any,
    arguments: Callable[[Callable[[Any], Any]], tuple[Any, Any]],
    moving: dict[tuple[int, Any], Any],
    memory: np.ndarray,
) -> Program:
    """Traces ``function`` and returns its program.

    ``arguments(convert)`` returns the call's arguments, with each tensor and number converted.

    The program works in ``memory`` if that is large enough.
    """
    with patches.tracing() as trace:
        proxies, inputs = Proxies(trace, moving), []
        attributes = Attributes(proxies)

        def convert(x: Any) -> Any:
            if not isinstance(x, np.ndarray | paddle.Tensor):
                return trace.tape.input(x)
            inputs.append(input_view(trace, x))
            return trace.value(inputs[-1], paddle.float32 if isinstance(x, np.ndarray) else x.dtype)

        args, named = arguments(convert)
        try:
            attributes.visit(owner)
            attributes.visit(function)
            with _watching(attributes):
                returned = function(owner, *args, **named)
        except Exception as error:
            line = blamed_line([*traceback.walk_tb(error.__traceback__)][::-1])
            cause = str(error).strip().partition("\n")[0]
            raise GraphBreak(
                f"tracing it raised {type(error).__name__}: {cause:.200}", line
            ) from error
        finally:
            written, other_change = attributes.restore()
    if other_change:
        raise GraphBreak(other_change)
    if any(tensor.stop_gradient != x.stop_gradient for tensor, x in trace.tensors.values()):
        raise GraphBreak("it freezes or thaws a parameter for good")

    lower(trace.graph, trace.block.operators(), trace.views)
    codegen = Codegen(trace, proxies.number_slots, written, returned)
    if codegen.has_gradient and not trace.learns:
        raise GraphBreak("it gives a tensor that carries gradients: call it under paddle.no_grad()")
    moved = [*proxies.number_slots, *(slot for slot, _ in proxies.tensor_slots)]
    guard = Guard(attributes, moved)
    return Program(trace, guard, codegen, inputs, proxies.tensor_slots, memory)


@contextmanager
def _watching(attributes: Attributes) -> Iterator[None]:
    """Reports called functions to ``attributes``; raises GraphBreak on user side effects."""
    is_users: dict[CodeType, bool] = {}

    def hear(frame: FrameType, event: str, callee: Any) -> None:
        code = frame.f_code
        if event == "call":
            module = frame.f_globals.get("__name__") or ""
            if module.partition(".")[0] in _OUTSIDE and is_users.get(frame.f_back.f_code):  # type: ignore[union-attr]
                raise GraphBreak(f"it calls {module}.{code.co_name}()")
            if code not in is_users:
                is_users[code] = not is_library(module)
                reads = module.startswith(_READS_ATTRIBUTES) and not module.endswith(".layers")
                if is_users[code] or (reads and not module.startswith("oarlock.compiler")):
                    attributes.enter(code, frame.f_globals)
                if is_users[code] and {"default_rng", "RandomState"} & {*code.co_names}:
                    raise GraphBreak("it makes a NumPy generator")
        elif event == "c_call" and is_users.get(code):
            name, home = callee.__name__, callee.__self__
            module = home.__name__ if isinstance(home, ModuleType) else type(home).__module__
            module = home.__module__ if isinstance(home, type) else module
            if module in _OUTSIDE or (module == "builtins" and name in _OUTSIDE_CALLS):
                raise GraphBreak(f"it calls {name}()")
            if callee is isinstance and "Tensor" in code.co_names:
                raise GraphBreak("it asks isinstance() about Tensor: use paddle.is_tensor")

    profiler, numpy_state, python_state = sys.getprofile(), np.random.get_state(), random.getstate()  # noqa: NPY002
    sys.setprofile(hear)
    try:
        yield
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
        if profiler is not None and not callable(profiler):  # cProfile's, which is in C
            profiler.enable()
        now = np.random.get_state()  # noqa: NPY002
        drew = now[2:] != numpy_state[2:] or not np.array_equal(now[1], numpy_state[1])  # type: ignore[index]
        drew |= random.getstate() != python_state
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
    if drew:
        raise GraphBreak(
            "it draws from a global generator: use Paddle's, or one that is an attribute"
        )
