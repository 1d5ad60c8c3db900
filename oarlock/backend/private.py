"""Wrappers for Paddle's private APIs. Those for its IR, used in tracing, are in ``ir``."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import paddle
from paddle.base import framework
from paddle.tensor import creation

operators = paddle._C_ops  # skips Python-side checks, which cost more than a small operator
has_grad, set_has_grad = paddle.base.core._has_grad, paddle.base.core._set_has_grad  # likewise
# The compiler's rules are written for the operators of Paddle 3.3.
CAN_TRACE = [int(n) for n in paddle.__version__.split(".")[:2]] >= [
    3,
    3,
] and framework.use_pir_api()
#: (module, name) of the function that ``paddle.to_tensor`` calls during tracing.
TO_TENSOR = (creation, "_to_tensor_static")


def _mend_conversions() -> None:
    """Makes ``float(tensor)`` and the like work on one-element tensors of any rank.

    Paddle 3.3 passes NumPy the whole array, and NumPy 2.4 converts only 0-d arrays.
    """
    for name in ("__float__", "__int__", "__index__"):
        convert = getattr(paddle.Tensor, name)

        def of_one_value(tensor: paddle.Tensor, convert: Any = convert) -> Any:
            return convert(tensor.reshape([]) if tensor.ndim and tensor.size == 1 else tensor)

        setattr(paddle.Tensor, name, of_one_value)


_mend_conversions()


@contextmanager
def static_program() -> Iterator[Any]:
    """Enters static graph mode with a new program.

    Avoids ``paddle.enable_static``, which would also reset the device and the counters that name
    weights.
    """
    with framework._dygraph_guard(None):
        program = paddle.static.Program()
        with paddle.static.program_guard(program):
            yield program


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
