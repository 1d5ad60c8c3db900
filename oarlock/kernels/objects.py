"""Checks that Python's lists and dicts still hold the same objects, through CPython's C API.

A Python loop takes ten times as long, and the check runs before every compiled call.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oarlock.backend.compiled import cgutils, inlined

_WHOLE = ir.IntType(64)


def _c_api(builder: Any, name: str, arguments: Any, result: Any = _WHOLE) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _calling(name: str) -> Any:
    return lambda context, builder, signature, arguments: _c_api(builder, name, arguments)


@intrinsic
def _list_size(typing_context: Any, holder: Any) -> Any:
    return types.int64(types.int64), _calling("PyList_Size")


@intrinsic
def _dict_size(typing_context: Any, holder: Any) -> Any:
    return types.int64(types.int64), _calling("PyDict_Size")


@intrinsic
def _of_list(typing_context: Any, holder: Any, index: Any) -> Any:
    return types.int64(types.int64, types.int64), _calling("PyList_GetItem")


@intrinsic
def _of_dict(typing_context: Any, holder: Any, key: Any) -> Any:
    return types.int64(types.int64, types.int64), _calling("PyDict_GetItem")


@intrinsic
def _entry(typing_context: Any, holder: Any, place: Any) -> Any:
    """Ids of the dict's first key and value at or after position ``place``; zeros if none."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = [cgutils.alloca_once_value(builder, x) for x in (arguments[1], *[_WHOLE(0)] * 2)]
        _c_api(builder, "PyDict_Next", [arguments[0], *cells], ir.IntType(32))
        return context.make_tuple(builder, signature.return_type, [*map(builder.load, cells[1:])])

    return types.UniTuple(types.int64, 2)(types.int64, types.int64), generate


@intrinsic
def word(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _WHOLE.as_pointer()))

    return types.int64(types.int64), generate


LIST_SIZE, DICT_SIZE, OF_LIST, OF_DICT = range(4)


@inlined
def look_up(kind: int, holder: int, place: int, key: int) -> int:
    """A container's size, or an item's id. For a dict, ``place`` is a hint that avoids hashing."""
    if kind == OF_DICT:
        found, value = _entry(holder, place)
        return value if found == key else _of_dict(holder, key)
    if kind == OF_LIST:
        return _of_list(holder, place)
    return _dict_size(holder) if kind == DICT_SIZE else _list_size(holder)
