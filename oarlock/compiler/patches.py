"""Puts this thread into Paddle's static mode for a trace. Other threads go on as before."""

import gc
import inspect
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import paddle

from oarlock.backend import private
from oarlock.backend.ir import Block, Value
from oarlock.compiler.graph import EXACT
from oarlock.compiler.graph_break import GraphBreak, calling_line, refusing
from oarlock.compiler.numbers import Number
from oarlock.compiler.on_host import OnHost
from oarlock.compiler.rules import recurrent
from oarlock.compiler.slots import ABSENT
from oarlock.compiler.trace import Trace, current

_ONE_AT_A_TIME = threading.RLock()  # Paddle has one program under construction for all threads
# In static mode an initializer returns the values, and leaves the parameter as it is.
_refuse_initializer = refusing("it calls an initializer, or makes a layer")


@contextmanager
def tracing() -> Iterator[Trace]:
    with _ONE_AT_A_TIME, ExitStack() as stack:
        stack.enter_context(private.thread_mode(is_eager=False))
        trace = Trace(Block(stack.enter_context(_new_program())))
        if gc.isenabled():  # a finaliser run by the GC would be traced as part of the method
            stack.callback(gc.enable)
            gc.disable()
        stack.callback(current.reset, current.set(trace))
        for owner, name, replacement in (
            (paddle, "assign", _assigning(paddle.assign)),
            (paddle, "shape", lambda x: [*x.shape]),
            (private.operators, "rnn", recurrent.unrolled),
            (*private.TO_TENSOR, _converting(trace, getattr(*private.TO_TENSOR))),
            (paddle.nn.initializer.Initializer, "__call__", _refuse_initializer),
            (traceback, "extract_stack", _label),
            (warnings, "warn", _hear_warning),
        ):
            in_this_thread = _while_tracing(replacement, getattr(owner, name))
            stack.enter_context(patched(owner, {name: in_this_thread}))
        stack.enter_context(_without_empty_outs())
        yield trace


@contextmanager
def patched(owner: Any, replacements: Mapping[str, Any]) -> Iterator[None]:
    before = {name: vars(owner).get(name, ABSENT) for name in replacements}
    for name, replacement in replacements.items():
        setattr(owner, name, replacement)
    try:
        yield
    finally:
        for name, old in before.items():
            delattr(owner, name) if old is ABSENT else setattr(owner, name, old)


@contextmanager
def _new_program() -> Iterator[Any]:
    """An eager optimiser's step sets the default program too, which another thread's must not."""
    core, program, ours = private.programs, paddle.static.Program(), threading.get_ident()
    switch = core.switch_main_program
    outer = core.default_main_program(), core.get_current_insertion_point()

    def switch_in_this_thread(*arguments: Any) -> Any:
        return switch(*arguments) if threading.get_ident() == ours else outer

    with patched(core, {"switch_main_program": switch_in_this_thread}), core.program_guard(program):
        yield program


@contextmanager
def _without_empty_outs() -> Iterator[None]:
    """Paddle passes its operators ``out=None``, at which its C++ warns in static mode."""

    class Operators(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            found = super().__getattribute__(name)
            return partial(call, found) if current.get() and inspect.isbuiltin(found) else found

    def call(operator: Any, *args: Any, out: Any = None, **named: Any) -> Any:
        if out is not None:
            raise GraphBreak("it gives an operator a tensor as out=")
        return operator(*args, **named)

    private.operators.__class__ = Operators
    try:
        yield
    finally:
        private.operators.__class__ = ModuleType


def _while_tracing(replacement: Callable[..., Any], original: Callable[..., Any]) -> Any:
    return lambda *args, **named: (replacement if current.get() else original)(*args, **named)


def _assigning(assign: Callable[..., Value]) -> Callable[..., Value]:
    return lambda x, output=None: assign(x) if output is None else output.set_value(x)


def _converting(trace: Trace, to_tensor: Callable[..., Value]) -> Callable[..., Value]:
    """``paddle.to_tensor``, for proxies too."""

    def of_number(number: Number) -> Value:
        if isinstance(number, float) or not isinstance(number, int):
            return trace.numbers(number)
        if abs(trace.tape.values[number.index]) >= EXACT:
            raise GraphBreak(f"it makes a tensor of a whole number of {EXACT:,} or more")
        trace.whole_numbers.append(number.index)
        return trace.numbers(number).astype("int64")

    def has_proxy(x: Any) -> bool:
        if isinstance(x, list | tuple):
            return any(map(has_proxy, x))
        return type(x) in (Number, OnHost, Value)

    def convert(data: Any, dtype: Any = None, stop_gradient: bool = True) -> Value:
        if type(data) is OnHost:
            data = data.refuse() if data.value is None else data.value
        elif type(data) is Number:
            data = of_number(data)
        elif isinstance(data, list | tuple) and has_proxy(data):
            data = paddle.stack([convert(part, dtype) for part in data])
        is_traced = isinstance(data, Value)
        value = to_tensor(data.detach().clone() if is_traced else data, dtype, stop_gradient)
        if isinstance(data, list | tuple) and np.ndim(data) == 1 and "INT" in value.dtype.name:
            trace.shapes[value.hash()] = [*data]
        return value

    return convert


def _label(*_: Any, **__: Any) -> list[Any]:
    """A one-frame ``extract_stack``. Recording each operator's full stack dominates trace time."""
    return [SimpleNamespace(filename=calling_line(), lineno=0, name="", line="")]


def _hear_warning(message: Any, *_: Any, **__: Any) -> None:
    """Paddle's other warnings about static mode would only confuse."""
    if str(message).startswith("In static graph mode"):
        raise GraphBreak("it calls a function that works in place")
