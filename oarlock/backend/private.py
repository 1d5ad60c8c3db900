"""Wrappers for Paddle's private APIs. Those for its IR, used in tracing, are in ``ir``."""

import functools
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import paddle
from paddle.base import framework
from paddle.tensor import creation

operators = paddle._C_ops  # skips Python-side checks, which cost more than a small operator
# The compiler's rules are written for the operators of Paddle 3.3.
CAN_TRACE = [int(n) for n in paddle.__version__.split(".")[:2]] >= [
    3,
    3,
] and framework.use_pir_api()
if CAN_TRACE:  # these skip such checks too, and Paddle 2.6 lacks them
    has_grad, set_has_grad = paddle.base.core._has_grad, paddle.base.core._set_has_grad
else:
    has_grad, set_has_grad = paddle.is_grad_enabled, paddle.set_grad_enabled
#: (module, name) of the function that ``paddle.to_tensor`` calls during tracing.
TO_TENSOR = (creation, "_to_tensor_static")
#: The module that holds the program under construction.
programs = paddle.pir.core
#: Classes with no public name, whose objects never change.
CONSTANT_CLASSES = (framework.core.VarDesc.VarType, framework.core.Place, framework.core.finfo)
#: The attribute that a tensor gets along with a hook.
HOOKED = "_has_gradient_hook"


def _mend_conversions() -> None:
    """Makes ``float(tensor)`` and the like work on one-element tensors of any rank.

    Paddle 3.3 passes NumPy the whole array, and NumPy 2.4 converts only 0-d arrays.
    """
    for name in ("__float__", "__int__", "__index__"):
        convert = getattr(paddle.Tensor, name)

        def of_one_value(tensor: paddle.Tensor, convert: Any = convert) -> Any:
            return convert(tensor.reshape([]) if tensor.ndim and tensor.size == 1 else tensor)

        setattr(paddle.Tensor, name, of_one_value)


def _note_hooks() -> None:
    """Marks each tensor that gets a hook on its gradient, since Paddle cannot be asked."""
    register = paddle.Tensor.register_hook

    @functools.wraps(register)
    def register_hook(tensor: paddle.Tensor, hook: Any) -> Any:
        handle = register(tensor, hook)
        vars(tensor)[HOOKED] = True
        return handle

    paddle.Tensor.register_hook = register_hook


_mend_conversions()
_note_hooks()


@contextmanager
def thread_mode(is_eager: bool) -> Iterator[None]:
    """Puts this thread alone into eager or static graph mode.

    Paddle's own switch also sets the mode in which new threads start, and they then abort.
    """
    own = vars(framework.global_var)  # a thread-local

    def switch(tracer: Any) -> None:
        own["_dygraph_tracer_"] = tracer
        paddle.base.core._switch_tracer(tracer)

    before = own["_dygraph_tracer_"]
    switch(framework._dygraph_tracer_ if is_eager else None)
    try:
        yield
    finally:
        switch(before)


def same_kind(tensor: paddle.Tensor) -> paddle.Tensor:
    """A copy with the same values, name, flags and gradient. That of a parameter is a parameter."""
    values = tensor.detach().clone()
    if isinstance(tensor, framework.EagerParamBase):
        values = framework.EagerParamBase.from_tensor(values)
    values.name, values.stop_gradient = tensor.name, tensor.stop_gradient
    vars(values).update(vars(tensor))
    if tensor.is_leaf and tensor.grad is not None:
        values.grad_ = tensor.grad.detach().clone()
    return values


def keep_gradient_in(memory: paddle.Tensor, parameter: paddle.Tensor) -> None:
    """Moves the parameter's gradient into ``memory``. If it has none, it gets one of zeros."""
    grad = parameter.grad
    if grad is None or grad.data_ptr() != memory.data_ptr():
        memory.zero_() if grad is None else memory.set_value(grad.numpy())
        # Clearing a gradient frees its tensor's memory, so it gets a tensor of its own.
        view = paddle.empty(memory.shape, "float32")
        memory._share_buffer_to(view)
        view.stop_gradient = False  # as after backward()
        parameter.grad_ = view
    parameter._unset_fake_empty()  # or else the next eager backward() would not add to it


def has_hooks(layer: paddle.nn.Layer) -> bool:
    return bool(layer._forward_pre_hooks or layer._forward_post_hooks)


def buffers_of(layer: paddle.nn.Layer) -> dict[str, Any]:
    """The layer's own dict of buffers, not a copy. Assigning a buffer updates this dict."""
    return layer._buffers


def has_values(tensor: paddle.Tensor) -> bool:
    return tensor._is_initialized()


def once_differentiable(output: paddle.Tensor) -> paddle.Tensor:
    """Makes a second backward pass through a PyLayer raise, where Paddle 3.3 would crash."""
    passes = itertools.count()

    def refuse_a_second(grad: paddle.Tensor) -> None:
        if next(passes):
            raise RuntimeError(
                "The tuned kernels allow one backward pass for each forward pass. Add the losses "
                'up first, or use kernels="stock".'
            )

    output._register_grad_hook(refuse_a_second)
    return output
