"""What compiled kernels use to reach a tensor's memory, with no copy."""

import ctypes
import math
from typing import Any

import numpy as np
import paddle
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oarlock.backend import device
from oarlock.backend.addresses import array_over
from oarlock.backend.compiled import compiled, helper

FLOAT_BYTES = 4
ZERO = np.float32(0)
ALIGNMENT = 16  # the spare floats that let an array's used part start on a cache line
_FLOAT32 = paddle.float32
_CPU_ONLY = not (
    paddle.is_compiled_with_cuda()
    or paddle.is_compiled_with_xpu()
    or paddle.device.get_all_custom_device_type()
)


def is_plain(tensor: paddle.Tensor) -> bool:
    """Whether the tensor is contiguous float32 in CPU memory, as the kernels require."""
    is_float32 = tensor.dtype is _FLOAT32 or tensor.dtype == _FLOAT32  # `==` alone takes 1 us
    return is_float32 and tensor.is_contiguous() and (_CPU_ONLY or tensor.place.is_cpu_place())


def can_take(tensors: Any) -> bool:
    """Whether a kernel may be called on these tensors eagerly, outside a compiled method."""
    return paddle.in_dynamic_mode() and device.uses_kernels() and all(map(is_plain, tensors))


def values_of(tensor: paddle.Tensor) -> np.ndarray:
    """A NumPy view of a tensor that ``is_plain``. The caller must keep the tensor alive."""
    values = (ctypes.c_float * math.prod(tensor.shape)).from_address(tensor.data_ptr())
    return np.ctypeslib.as_array(values).reshape(tensor.shape)


def addresses(tensors: Any) -> np.ndarray:
    """Where each tensor's values start. Read at each call: Paddle may move them in between."""
    return np.array([tensor.data_ptr() for tensor in tensors], np.int64)


def _element(builder: Any, address: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(address, ir.FloatType().as_pointer()), [index])


@intrinsic
def read(typing_context: Any, address: Any, index: Any) -> Any:
    """The float that lies ``index`` floats past ``address``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_element(builder, *arguments))

    return types.float32(types.int64, types.int64), generate


@intrinsic
def write(typing_context: Any, address: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _element(builder, *arguments[:2]))

    return types.void(types.int64, types.int64, types.float32), generate


@intrinsic
def floats(typing_context: Any, address: Any, count: Any) -> Any:
    """A view of ``count`` float32 values. The caller keeps their owner alive."""
    kind = types.float32[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return array_over(context, builder, kind, arguments[0], arguments[1:])

    return kind(types.int64, types.int64), generate


@compiled
def aligned(array: np.ndarray) -> np.int64:
    """The address of the first cache line that starts within the array."""
    return (np.int64(array.ctypes.data) + 63) // 64 * 64


@helper
def part_of(total: int, part: int, parts: int) -> tuple[int, int]:
    """The start and the size of one of nearly equal parts. Each starts at a multiple of 16."""
    size = (total + 16 * parts - 1) // (16 * parts) * 16
    return part * size, max(min(size, total - part * size), 0)
