"""What Oarlock uses of Paddle that Paddle does not promise. ``ir`` has the rest, for tracing."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import paddle
from paddle.base import framework
from paddle.tensor import creation

operators = paddle._C_ops  # without the checks in Python, which cost more than a small operator
has_grad, set_has_grad = paddle.base.core._has_grad, paddle.base.core._set_has_grad  # likewise
# The rules follow the operators of 3.3.
CAN_TRACE = [int(n) for n in paddle.__version__.split(".")[:2]] >= [
    3,
    3,
] and framework.use_pir_api()
#: The module, and the name in it, of what ``paddle.to_tensor`` calls while tracing.
TO_TENSOR = (creation, "_to_tensor_static")


def _mend_conversions() -> None:
    """Paddle 3.3 gives NumPy the whole array for ``float(tensor)``, and NumPy 2.4 refuses one that
    has an axis."""
    for name in ("__float__", "__int__", "__index__"):
        convert = getattr(paddle.Tensor, name)

        def of_one_value(tensor: paddle.Tensor, convert: Any = convert) -> Any:
            return convert(tensor.reshape([]) if tensor.ndim and tensor.size == 1 else tensor)

        setattr(paddle.Tensor, name, of_one_value)


_mend_conversions()


@contextmanager
def static_program() -> Iterator[Any]:
    """``paddle.enable_static`` would also reset the device, and the counters that name weights."""
    with framework._dygraph_guard(None):
        program = paddle.static.Program()
        with paddle.static.program_guard(program):
            yield program


def has_hooks(layer: paddle.nn.Layer) -> bool:
    return bool(layer._forward_pre_hooks or layer._forward_post_hooks)


def buffers_of(layer: paddle.nn.Layer) -> dict[str, Any]:
    """The layer's own table, in which it replaces them."""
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
