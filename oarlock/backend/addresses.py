"""Reaches arrays, generators and other compiled functions from compiled code, by their addresses.

Whoever gives an address keeps its owner alive.
"""

import ctypes
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import callconv
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from oarlock.backend.compiled import cgutils

_WORD = ir.IntType(64)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def array_over(context: Any, builder: Any, kind: Any, address: Any, sides: Sequence[Any]) -> Any:
    """Emits a contiguous array of the type ``kind``, which has no owner."""
    array = context.make_array(kind)(context, builder)
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for side in sides[:0:-1]:
        strides.insert(0, builder.mul(strides[0], side))
    data = builder.inttoptr(address, array.data.type)
    populate_array(array, data, sides, strides, strides[-1], meminfo=None)
    return array._getvalue()


def _viewing(readonly: bool) -> Any:
    def view(typing: Any, address: Any, shape: Any, dtype: Any) -> Any:
        kind = types.Array(dtype.instance_type, len(shape), "C", readonly=readonly)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sides = cgutils.unpack_tuple(builder, arguments[1])
            return array_over(context, builder, kind, arguments[0], sides)

        return kind(types.int64, types.UniTuple(types.int64, len(shape)), dtype), generate

    return intrinsic(view)


#: ``array_at(address, shape, dtype)`` is an array over that memory.
array_at, read_only_array_at = _viewing(False), _viewing(True)


def address_of_generator(generator: np.random.Generator) -> int:
    """That of NumPy's ``bitgen_t``: the state, and then the functions that draw from it."""
    return _capsule_pointer(generator.bit_generator.capsule, b"BitGenerator")


@intrinsic
def generator_at(typing: Any, address: Any) -> Any:
    """The generator itself: what is drawn here is not drawn again in Python."""
    kind = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.inttoptr(arguments[0], _WORD.as_pointer())
        bits = cgutils.create_struct_proxy(types.NumPyRandomBitGeneratorType("bit_generator"))
        bits, generator = (
            bits(context, builder),
            cgutils.create_struct_proxy(kind)(context, builder),
        )
        names = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")
        for index, name in enumerate(names):
            setattr(bits, name, builder.load(builder.gep(words, [_WORD(index)])))
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return kind(types.int64), generate


def address_of(kernel: Any, signature: Sequence[Any]) -> int:
    """Compiles a function for these types, or loads it, and gives its machine code's address."""
    kernel.compile(tuple(signature))
    result = kernel.overloads[tuple(signature)]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def call_words(context: Any, builder: Any, address: Any, words: Sequence[Any]) -> Any:
    """Emits a call of the code that ``address_of`` gave, and passes on what it raises.

    numba gives each array or tuple to a function as a row of 64-bit words. More words than the
    function takes do no harm, since the caller removes them from the stack.
    """
    status, result = _call(context, builder, address, words)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


def _call(context: Any, builder: Any, address: Any, words: Sequence[Any]) -> tuple[Any, Any]:
    kinds, convention = [types.int64] * len(words), context.call_conv
    kind = convention.get_function_type(types.int64, kinds)
    function = builder.inttoptr(address, kind.as_pointer())
    return convention.call_function(builder, function, types.int64, kinds, words)


@intrinsic
def call_entry(typing: Any, address: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        call_words(context, builder, arguments[0], arguments[1:])

    return types.void(*[types.int64] * 7), generate


@intrinsic
def call_task(typing: Any, kernel: Any, array: Any, count: Any, task: Any, worker: Any) -> Any:
    """Calls ``kernel(a, task, worker)``, where ``a`` is the ``count`` int64 at ``array``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, data, count, *rest = arguments
        array = [_WORD(0), _WORD(0), count, _WORD(8), data, count, _WORD(8)]
        return call_words(context, builder, address, [*array, *rest])

    return types.int64(*[types.int64] * 5), generate


def caller_with(count: int, catches: bool = False) -> Any:
    """``call(address, words)``, which passes the ``count`` words that lie at ``words``.

    If it ``catches``, it gives the address of the exception that was raised, or 0 for none.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.inttoptr(arguments[1], _WORD.as_pointer())
        words = [builder.load(builder.gep(first, [_WORD(at)])) for at in range(count)]
        if not catches:
            return call_words(context, builder, arguments[0], words)
        status, _ = _call(context, builder, arguments[0], words)
        return builder.select(status.is_error, builder.ptrtoint(status.excinfoptr, _WORD), _WORD(0))

    return intrinsic(lambda _, address, words: (types.int64(types.int64, types.int64), generate))


@intrinsic
def raise_if_caught(typing: Any, exception: Any) -> Any:
    """Raises what a catching caller gave, on any thread."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, arguments[0])):
            pointer = builder.inttoptr(arguments[0], callconv.excinfo_ptr_t)
            status = SimpleNamespace(code=callconv.RETCODE_USEREXC, excinfoptr=pointer)
            context.call_conv.return_status_propagate(builder, status)

    return types.void(types.int64), generate
