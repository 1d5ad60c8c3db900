"""What compiled kernels use to reach a tensor's memory and the BLAS, with no copy."""

import ctypes
import math
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import paddle
from llvmlite import ir
from numba import types
from numba.extending import get_cython_function_address, intrinsic

from oarlock.backend import device
from oarlock.backend.compiled import cgutils, compiled

FLOAT_BYTES = 4
ZERO = np.float32(0)
ALIGNMENT = 16  # the spare floats that let an array's used part start on a cache line
_FLOAT32 = paddle.float32
_CPU_ONLY = not (
    paddle.is_compiled_with_cuda()
    or paddle.is_compiled_with_xpu()
    or paddle.device.get_all_custom_device_type()
)

# Linked by name: an address baked into the machine code could not be cached.
llvmlite.binding.add_symbol(
    "oarlock_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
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


@intrinsic
def _float_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(types.int64), generate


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


@compiled
def floats(address: int, count: int) -> np.ndarray:
    """A view of ``count`` float32 values. The caller keeps their owner alive."""
    return numba.carray(_float_pointer(address), count)


@compiled
def aligned(array: np.ndarray) -> np.int64:
    """The address of the first cache line that starts within the array."""
    return (np.int64(array.ctypes.data) + 63) // 64 * 64


@intrinsic
def gemm(
    typing_context: Any,
    transpose: Any,
    shape: Any,
    left: Any,
    right: Any,
    out: Any,
    accumulate: Any,
) -> Any:
    """``out = left @ right``, or ``+=``, on row-major matrices given as (address, row stride).

    ``transpose`` is a flag for each factor; ``shape`` is (rows, columns, depth) after transposing.
    """
    matrix = types.UniTuple(types.int64, 2)
    signature = types.void(
        types.UniTuple(types.boolean, 2),
        types.UniTuple(types.int64, 3),
        matrix,
        matrix,
        matrix,
        types.boolean,
    )

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        flags, (rows, columns, depth), a, b, c = (
            cgutils.unpack_tuple(builder, packed) for packed in arguments[:5]
        )
        byte, real = ir.IntType(8), ir.FloatType()

        def by_reference(value: Any) -> Any:
            return builder.bitcast(cgutils.alloca_once_value(builder, value), byte.as_pointer())

        def integer(value: Any) -> Any:
            return by_reference(builder.trunc(value, ir.IntType(32)))

        def letter(flag: Any) -> Any:
            return by_reference(builder.select(flag, byte(ord("T")), byte(ord("N"))))

        def strided(pair: Any) -> list[Any]:
            return [builder.inttoptr(pair[0], byte.as_pointer()), integer(pair[1])]

        # The BLAS is column-major, so it is asked for the transposed product: C' = B' A'.
        call = [letter(flags[1]), letter(flags[0]), integer(columns), integer(rows), integer(depth)]
        call += [by_reference(real(1)), *strided(b), *strided(a)]
        call += [by_reference(builder.select(arguments[5], real(1), real(0))), *strided(c)]
        kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer()] * len(call))
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "oarlock_sgemm"), call)

    return signature, generate
