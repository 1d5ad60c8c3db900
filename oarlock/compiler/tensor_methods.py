"""The methods by which a traced value acts as an eager tensor does, or else is a graph break.

Without them a traced ``add_`` would not change its operand, and ``item`` would give no number.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from oarlock.backend.ir import Value
from oarlock.compiler.graph_break import GraphBreak, refusing
from oarlock.compiler.numbers import Number
from oarlock.compiler.on_host import OnHost
from oarlock.compiler.proxies import Proxies
from oarlock.compiler.slots import ABSENT
from oarlock.compiler.trace import Trace

_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow", "floordiv", "mod", "matmul")
_OPERATORS = (*_ARITHMETIC, *(f"r{n}" for n in _ARITHMETIC), "lt", "le", "gt", "ge", "eq", "ne")
_PURE = "scale clip lerp masked_fill put_along_axis scatter index_put index_add abs neg exp log"
_IN_PLACE = {f"{name}_": name for name in f"{_PURE} sqrt square tanh sigmoid floor round".split()}
_IN_PLACE |= {"add_": "__add__", "subtract_": "__sub__", "multiply_": "__mul__", "clamp_": "clip"}
_IN_PLACE |= {"divide_": "__truediv__", "pow_": "__pow__"}
_OF_A_PARAMETER = ("need_clip", "optimize_attr", "regularizer")


def tensor_methods(proxies: Proxies) -> dict[str, Any]:
    trace, number = proxies.trace, refusing("it needs a tensor's value in Python")

    def to_host(name: str) -> Callable[[Value], OnHost]:
        def method(x: Value) -> OnHost:
            if name == "item" and x.size != 1:
                raise GraphBreak("it calls .item() on a tensor with several values")
            array = OnHost.array_of(x, f".{name}()")
            return array if name == "numpy" else getattr(array, name)()

        return method

    return {
        **{f"__{name}__": _operator(trace, f"__{name}__") for name in _OPERATORS},
        **{name: to_host(name) for name in ("item", "numpy", "tolist")},
        **dict.fromkeys(("__float__", "__int__", "__index__", "__array__"), number),
        **dict.fromkeys(("__format__", "__deepcopy__"), number),
        "__bool__": refusing("it branches on a tensor's value"),
        "__len__": lambda x: x.shape[0],
        "__iter__": lambda x: (x[row] for row in range(x.shape[0])),
        "size": property(lambda x: int(np.prod(x.shape))),
        "place": property(lambda x: paddle.CPUPlace()),
        "cpu": lambda x: x,
        "__array_ufunc__": None,  # so that a NumPy number on the left leaves the work to the tensor
        "clip": clipping(trace),
        **_in_place(trace),
        **_of_autograd(proxies),
        **_of_parameters(proxies),
    }


def clipping(trace: Trace) -> Callable[..., Value]:
    def clip(x: Value, min: Any = None, max: Any = None) -> Value:
        return paddle.clip(x, *(trace.numbers(n) if type(n) is Number else n for n in (min, max)))

    return clip


def _operator(trace: Trace, name: str) -> Callable[[Value, Any], Value]:
    original = getattr(Value, name)

    def method(x: Value, other: Any) -> Value:
        if type(other) is OnHost:
            other.refuse()
        if type(other) is not Number:
            return original(x, other.item() if isinstance(other, np.generic) else other)
        if x.dtype != paddle.float32 or name == "__pow__":
            return original(x, other.__class__(other))
        if name in ("__mul__", "__rmul__", "__truediv__"):  # as eagerly, so that both round alike
            return x.scale(trace.numbers(1 / other if name == "__truediv__" else other))  # type: ignore[operator]
        return original(x, trace.numbers(other))

    return method


def _in_place(trace: Trace) -> dict[str, Any]:
    def overwrite(x: Value, new: Value) -> Value:
        root = trace.aliases.root(x)
        if trace.tensor_of(root) is not None:
            if paddle.is_grad_enabled() and trace.parameters_behind(new):
                raise GraphBreak("it changes an attribute in place, while gradients are recorded")
            trace.store(x, new)
        elif any(root.hash() == given.hash() for given, _ in trace.inputs):
            raise GraphBreak("it changes in place a tensor that is given anew at each call")
        elif (x.shape, x.dtype) != (new.shape, new.dtype) or new.stop_gradient > x.stop_gradient:
            raise GraphBreak("a change in place would alter a tensor's shape, type or gradient")
        else:
            trace.aliases.overwrite(x, new.clone())
        return x

    def by(pure: str) -> Callable[..., Value]:
        def method(x: Value, *args: Any, **named: Any) -> Value:
            if pure.startswith("__"):  # an operator takes no keywords
                args, named = (*args, *named.values()), {}
            return overwrite(x, getattr(x, pure)(*args, **named))

        return method

    def set_value(x: Value, source: Any, *_: Any) -> Value:
        with paddle.no_grad():
            return overwrite(x, paddle.to_tensor(source))

    def fill(x: Value, value: float) -> Value:
        return overwrite(x, paddle.zeros_like(x).detach() + value)

    def set_item(x: Value, index: Any, value: Any) -> None:
        if type(value) is Number:
            value = trace.numbers(value).astype(x.dtype)
        elif isinstance(value, int | float) and not x.stop_gradient:
            value = paddle.full([], value, x.dtype)  # Paddle's IR has no gradient for a number
        overwrite(x, paddle.static.setitem(x.clone(), index, value))

    others = (name for name in dir(Value) if name.endswith("_") and not name.startswith("_"))
    return {
        **{name: refusing(f"it calls {name}(), which works in place") for name in others},
        **{name: by(pure) for name, pure in _IN_PLACE.items()},
        **dict.fromkeys(("set_value", "copy_"), set_value),
        "fill_": fill,
        "zero_": lambda x: fill(x, 0),
        "__setitem__": set_item,
        "data": property(lambda x: x.detach(), refusing("it assigns to .data: use set_value()")),
    }


def _of_autograd(proxies: Proxies) -> dict[str, Any]:
    trace, gradients, flag = proxies.trace, proxies.gradients, Value.stop_gradient

    def set_flag(x: Value, stops: bool) -> None:
        trace.block.note_flag(x, stops)
        flag.fset(x, stops)

    def backward(loss: Value, grad_tensor: Any = None, retain_graph: bool = False) -> None:
        gradients.backward(
            loss if grad_tensor is None else loss * grad_tensor.detach(), retain_graph
        )

    def clear(x: Value, set_to_zero: bool = True) -> None:
        gradients.of(x).clear(set_to_zero)

    def set_grad(x: Value, grad: Value) -> None:
        if not isinstance(grad, Value) or (grad.shape, grad.dtype) != (x.shape, x.dtype):
            raise GraphBreak("it sets .grad to something other than a tensor like the parameter")
        gradients.of(x).set(grad.detach().clone())

    grad = property(lambda x: gradients.of(x).tensor(), set_grad)
    return {
        "stop_gradient": property(flag.fget, set_flag),
        "trainable": property(lambda x: not x.stop_gradient, lambda x, on: set_flag(x, not on)),
        "backward": backward,
        **dict.fromkeys(("grad", "grad_"), grad),
        **dict.fromkeys(("clear_gradient", "clear_grad"), clear),
        "register_hook": refusing("it registers a hook on a gradient"),
    }


def _of_parameters(proxies: Proxies) -> dict[str, Any]:
    """The attributes that a traced value has too, but with other values than the tensor's."""

    def attribute(name: str) -> property:
        own = getattr(Value, name)

        def get(x: Value) -> Any:
            if (tensor := proxies.trace.tensor_of(x)) is None:
                return own.fget(x)
            value = tensor.name if name == "name" else proxies.read(vars(tensor), name)
            if value is ABSENT:
                raise AttributeError(name)
            return value

        return property(get, refusing(f"it sets a tensor's {name}"))

    return {name: attribute(name) for name in ("name", *_OF_A_PARAMETER)}
