"""Patches Paddle during tracing, so traced values act like eager tensors or raise GraphBreak.

Without the patches, a traced ``add_`` does not change its operand, ``item`` returns no number, and
arithmetic on a real tensor runs once and is baked in as a constant.
"""

import gc
import os
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle
from paddle.nn import Layer

from oarlock.backend import private
from oarlock.backend.ir import Block, Value
from oarlock.compiler.graph_break import GraphBreak, calling_line
from oarlock.compiler.numbers import Number
from oarlock.compiler.trace import OnHost, Trace, current

_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow", "floordiv", "mod", "matmul")
_OPERATORS = (*_ARITHMETIC, *(f"r{n}" for n in _ARITHMETIC), "lt", "le", "gt", "ge", "eq", "ne")
_SPECIAL = ("getitem", "setitem", "neg", "abs", "bool", "float", "int", "index", "array")
_OF_A_TENSOR = (
    *(f"__{name}__" for name in (*_OPERATORS, *_SPECIAL)),
    *("numpy", "item", "tolist", "detach", "clone", "astype", "set_value", "contiguous"),
)
_IN_PLACE = {"add_": "__add__", "subtract_": "__sub__", "multiply_": "__mul__"}
_IN_PLACE |= {"divide_": "__truediv__", "scale_": "scale", "clip_": "clip"}
_ONE_AT_A_TIME = threading.RLock()
_ABSENT = object()


@contextmanager
def tracing() -> Iterator[Trace]:
    with _ONE_AT_A_TIME, ExitStack() as stack:
        program = stack.enter_context(private.static_program())
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"paddle\.")
        warnings.filterwarnings("error", "In static graph mode")  # warns of in-place operations
        stack.enter_context(_quiet())
        if gc.isenabled():  # a finaliser run by the GC would be traced as part of the method
            stack.callback(gc.enable)
            gc.disable()
        trace = Trace(Block(program))
        stack.callback(current.reset, current.set(trace))
        for owner, replacements in _replacements(trace):
            for name, replacement in replacements.items():
                before = vars(owner).get(name, _ABSENT)
                stack.callback(
                    *(delattr, owner, name) if before is _ABSENT else (setattr, owner, name, before)
                )
                setattr(owner, name, replacement)
        yield trace


@contextmanager
def _quiet() -> Iterator[None]:
    """Silences standard error, to which Paddle's C++ writes internal log messages."""
    with ExitStack() as stack:
        with suppress(OSError):  # there may be no standard error
            stack.callback(os.close, saved := os.dup(2))
            stack.callback(os.close, nowhere := os.open(os.devnull, os.O_WRONLY))
            stack.callback(os.dup2, saved, 2)
            os.dup2(nowhere, 2)
        yield


def _in_this_thread(owner: Any, name: str, replacement: Callable[..., Any]) -> Callable[..., Any]:
    original = getattr(owner, name)
    return lambda *args, **named: (replacement if current.get() else original)(*args, **named)


def _refusing(reason: str) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> Any:
        raise GraphBreak(reason)

    return refuse


def _replacements(trace: Trace) -> Iterator[tuple[Any, dict[str, Any]]]:
    yield Value, _value_methods(trace)
    unreachable = _refusing("it uses a tensor that is not an argument, an attribute or a global")
    call_layer, to_tensor, assign = Layer.__call__, getattr(*private.TO_TENSOR), paddle.assign

    def forward(layer: Any, *args: Any, **named: Any) -> Any:
        """Skips Paddle's ``__call__``, which walks all operators traced so far to label them."""
        has_hooks = private.has_hooks(layer)
        return call_layer(layer, *args, **named) if has_hooks else layer.forward(*args, **named)

    def tensor_from(data: Any, dtype: Any = None, stop_gradient: bool = True) -> Value:
        data = data.value if type(data) is OnHost else _as_value(trace, data)
        is_traced = isinstance(data, Value)
        return to_tensor(data.detach().clone() if is_traced else data, dtype, stop_gradient)

    def grad(
        outputs: Any, inputs: Any, allow_unused: bool = False, retain_graph: Any = None
    ) -> Any:
        losses, sources = (x if isinstance(x, list | tuple) else [x] for x in (outputs, inputs))
        grads = trace.gradients(paddle.add_n([loss.sum() for loss in losses]), sources)
        if not allow_unused and any(each is None for each in grads):
            raise GraphBreak("paddle.grad is asked about a tensor that has no gradient")
        return grads

    def assign_to(x: Any, output: Value | None = None) -> Value:
        return assign(x) if output is None else output.set_value(x)

    for owner, replacements in (
        (paddle, {"assign": assign_to}),
        (paddle.Tensor, dict.fromkeys(_OF_A_TENSOR, unreachable)),
        (Layer, {"__call__": forward}),
        (private.TO_TENSOR[0], {private.TO_TENSOR[1]: tensor_from}),
        (paddle, {"shape": lambda x: [*x.shape], "grad": grad, "clip": Value.clip}),
        (traceback, {"extract_stack": _label}),
    ):
        yield owner, {name: _in_this_thread(owner, name, x) for name, x in replacements.items()}


def _label(*_: Any, **__: Any) -> list[Any]:
    """A one-frame ``extract_stack``. Recording each operator's full stack dominates trace time."""
    return [SimpleNamespace(filename=calling_line(), lineno=0, name="", line="")]


def _as_value(trace: Trace, x: Any) -> Any:
    return trace.numbers(x) if type(x) is Number else x


def _value_methods(trace: Trace) -> dict[str, Any]:
    clip, flag = paddle.clip, Value.stop_gradient

    def operator(name: str) -> Callable[[Value, Any], Value]:
        original = getattr(Value, name)

        def method(x: Value, other: Any) -> Value:
            if type(other) is OnHost:
                other.refuse()
            if type(other) is not Number:
                return original(x, other.item() if isinstance(other, np.generic) else other)
            if x.dtype != paddle.float32 or name == "__pow__":
                return original(x, other.__class__(other))
            if name == "__truediv__":  # as Paddle does for a constant, so that both round alike
                return x * (1 / other)  # type: ignore[operator]
            return original(x, trace.numbers(other))

        return method

    def set_flag(x: Value, stops: bool) -> None:
        trace.block.note_flag(x, stops)
        flag.fset(x, stops)

    def set_value(x: Value, source: Any, *_: Any) -> Value:
        trace.store(x, source if isinstance(source, Value) else paddle.to_tensor(source))
        return x

    def in_place(name: str) -> Callable[..., Value]:
        return lambda x, *args, **named: set_value(x, getattr(x, name)(*args, **named))

    def backward(loss: Value) -> None:
        held = [pair for pair in trace.tensors.values() if not pair[0].stop_gradient]
        grads = trace.gradients(loss, [value for _, value in held])
        for (tensor, _), grad in zip(held, grads, strict=True):
            if grad is not None:
                trace.call_paddle(lambda array, tensor=tensor: _add_gradient(tensor, array), grad)

    def clear_gradient(x: Value, *options: Any) -> None:
        if (tensor := trace.tensor_of(x)) is not None:
            trace.call_paddle(lambda: tensor.clear_gradient(*options))

    branch = _refusing("it branches on a tensor's value")
    number = _refusing("it reads a tensor's value into Python")
    return {
        **{f"__{name}__": operator(f"__{name}__") for name in _OPERATORS},
        **{name: in_place(pure) for name, pure in _IN_PLACE.items()},
        **dict.fromkeys(("__float__", "__int__", "__index__", "__array__", "tolist"), number),
        "__bool__": branch,
        "__len__": lambda x: x.shape[0],
        "__setitem__": _refusing("it assigns to a part of a tensor"),
        "register_hook": _refusing("it registers a hook on a tensor"),
        "item": lambda x: OnHost(x, ".item()", np.ndarray.item),
        "numpy": lambda x: OnHost(x, ".numpy()", np.asarray),
        "size": property(lambda x: int(np.prod(x.shape))),
        "place": property(lambda x: paddle.CPUPlace()),
        "stop_gradient": property(flag.fget, set_flag),
        "clip": lambda x, min=None, max=None: clip(x, _as_value(trace, min), _as_value(trace, max)),
        "set_value": set_value,
        "copy_": set_value,
        "backward": backward,
        "clear_gradient": clear_gradient,
        "clear_grad": clear_gradient,
    }


def _add_gradient(tensor: paddle.Tensor, array: np.ndarray) -> None:
    grad = tensor.grad
    tensor.grad = paddle.Tensor(array.copy() if grad is None else grad.numpy() + array)
