"""The library functions of which the user's code gets another version while it is traced."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import paddle

from oarlock.backend.ir import Value
from oarlock.compiler.copied_code import type_giving
from oarlock.compiler.gradients import global_norm
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.numbers import Number
from oarlock.compiler.on_host import OnHost
from oarlock.compiler.proxies import Proxies
from oarlock.compiler.tensor_methods import clipping
from oarlock.compiler.trace import Trace, paused

_OF_NUMBERS = ("exp", "log", "log2", "log10", "sqrt", "cos", "sin", "tanh", "pow", "floor", "ceil")


def substitutes(proxies: Proxies) -> dict[int, Any]:
    """By the id of the function that each replaces."""
    trace = proxies.trace

    def is_instance(x: Any, kinds: Any) -> bool:
        if type(x) is OnHost:
            x.refuse()
        if isinstance(x, Value):
            tensor = trace.tensor_of(x)
            return issubclass(paddle.Tensor if tensor is None else type(tensor), kinds)
        return proxies.code.is_instance(x, kinds)

    def type_of(x: Any) -> Any:
        if type(x) is OnHost:
            x.refuse()
        if isinstance(x, Value):
            tensor = trace.tensor_of(x)
            return paddle.Tensor if tensor is None else type(tensor)
        return proxies.code.substitutes.get(id(x.__class__), x.__class__)

    functions = (getattr(math, name) for name in _OF_NUMBERS)
    shaped = (paddle.uniform, paddle.normal, paddle.rand, paddle.randn, paddle.standard_normal)
    pairs = [
        (isinstance, is_instance),
        (paddle.in_dynamic_mode, lambda: True),
        (type, type_giving(type_of)),
        (float, _Float),
        (int, _Int),
        *((function, _on_the_tape(function)) for function in functions),
        *((function, _with_known_shape(trace, function)) for function in shaped),
        (paddle.linspace, _linspace),
        (paddle.clip, clipping(trace)),
        (paddle.grad, _grad(trace)),
        (paddle.nn.utils.clip_grad_norm_, _clip_grad_norm),
        (paddle.nn.utils.clip_grad_value_, _clip_grad_value),
    ]
    return {id(original): substitute for original, substitute in pairs}


class _Conversion(type):
    """The class of ``float`` and ``int`` in a trace, where they also take proxies."""

    def __call__(cls, *args: Any, **named: Any) -> Any:
        kind, x = cls.__bases__[0], args[0] if len(args) == 1 else None
        if isinstance(x, Value):
            return x.item().then(kind)
        if type(x) is OnHost:
            return x.then(kind)
        if type(x) is Number:
            return x.tape.apply(lambda number, _: kind(number), x)
        return kind(*args, **named)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, cls.__bases__[0])


class _Float(float, metaclass=_Conversion):
    dtype = np.dtype(float)  # NumPy reads this from a class that it is given as a dtype


class _Int(int, metaclass=_Conversion):
    dtype = np.dtype(int)


def _on_the_tape(function: Callable[..., Any]) -> Callable[..., Any]:
    def substitute(*args: Any) -> Any:
        tapes = [x.tape for x in args if type(x) is Number]
        if not tapes:
            return function(*args)
        return tapes[0].apply(function if len(args) > 1 else lambda x, _: function(x), *args)

    return substitute


def _with_known_shape(trace: Trace, function: Callable[..., Any]) -> Callable[..., Any]:
    """Given its shape as a tensor, the function would leave its result's shape unknown."""

    def known(x: Any) -> Any:
        return trace.shapes.get(x.hash(), x) if isinstance(x, Value) else x

    def substitute(*args: Any, **named: Any) -> Any:
        return function(*map(known, args), **{name: known(x) for name, x in named.items()})

    return substitute


def _linspace(start: float, stop: float, num: int, dtype: Any = None) -> Value:
    """A constant. In static mode its length would be unknown."""
    limits = float(start), float(stop), int(num)
    with paused():
        values = paddle.linspace(*limits, dtype).numpy()
    return paddle.to_tensor(values)


def _grad(trace: Trace) -> Callable[..., Any]:
    def grad(
        outputs: Any,
        inputs: Any,
        grad_outputs: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        allow_unused: bool = False,
    ) -> list[Value | None]:
        if create_graph or grad_outputs is not None:
            raise GraphBreak("it calls paddle.grad with create_graph or grad_outputs")
        loss = paddle.add_n([each.sum() for each in _listed(outputs)])
        grads = trace.gradients(loss, _listed(inputs), bool(retain_graph))
        if not allow_unused and any(each is None for each in grads):
            raise GraphBreak("paddle.grad is asked about a tensor that has no gradient")
        return grads

    return grad


def _listed(x: Value | Iterable[Value]) -> list[Value]:
    return [x] if isinstance(x, Value) else [*x]


def _grads_of(parameters: Any) -> list[Value]:
    if not isinstance(parameters, Value | list | tuple):  # Paddle would use it up, and clip nothing
        raise GraphBreak("it clips the gradients of parameters that are not in a list")
    return [x.grad for x in _listed(parameters) if x.grad is not None]


@paddle.no_grad()
def _clip_grad_norm(parameters: Any, max_norm: float, norm_type: float = 2) -> Value:
    if not (grads := _grads_of(parameters)) or norm_type != 2:
        raise GraphBreak("it calls clip_grad_norm_ with no gradients, or for another norm than L2")
    norm = global_norm(grads)
    shrinkage = (max_norm / (norm + 1e-6)).clip(max=1.0)
    for grad in grads:
        grad.multiply_(shrinkage)
    return norm


@paddle.no_grad()
def _clip_grad_value(parameters: Any, clip_value: float) -> None:
    for grad in _grads_of(parameters):
        grad.clip_(-clip_value, clip_value)
