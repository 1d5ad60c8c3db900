"""Checks that Python's lists and dicts still hold the same objects, through CPython's C API.

A Python loop takes ten times as long, and a compiled method asks before each call.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oarlock.backend.compiled import cgutils, compiled_with_gil

_WHOLE = ir.IntType(64)


def _c_api(builder: Any, name: str, arguments: Any) -> Any:
    kind = ir.FunctionType(_WHOLE, [_WHOLE] * len(arguments))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def _length(typing_context: Any, holder: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, given: _c_api(b, "PyObject_Length", given)


@intrinsic
def _of_list(typing_context: Any, holder: Any, index: Any) -> Any:
    kind = types.int64(types.int64, types.int64)
    return kind, lambda _, builder, __, given: _c_api(builder, "PyList_GetItem", given)


@intrinsic
def _of_dict(typing_context: Any, holder: Any, key: Any) -> Any:
    kind = types.int64(types.int64, types.int64)
    return kind, lambda _, builder, __, given: _c_api(builder, "PyDict_GetItem", given)


LENGTH, OF_LIST, OF_DICT = range(3)


@compiled_with_gil
def all_hold(checks: np.ndarray) -> bool:
    """Each row is a kind, a holder's id, an index or a key's id, and the length or id expected.

    The caller keeps them all alive, and checks a list's length before its items.
    """
    for row in range(len(checks)):
        kind, holder, key = checks[row, 0], checks[row, 1], checks[row, 2]
        if kind == LENGTH:
            found = _length(holder)
        else:
            found = _of_list(holder, key) if kind == OF_LIST else _of_dict(holder, key)
        if found != checks[row, 3]:
            return False
    return True
