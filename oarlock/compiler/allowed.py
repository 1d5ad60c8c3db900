"""The stated set of things that a compiled method may use without their being copied."""

import collections
import enum
import functools
import sys
import types
import typing
from dataclasses import Field
from typing import Any

import numpy as np
import paddle

from oarlock.backend import private
from oarlock.backend.opaque import Opaque

#: Their functions depend only on their arguments. Any other code is the user's, and is followed.
LIBRARIES = frozenset(
    {"oarlock", "paddle", "numpy", "builtins", "math", "operator", "_operator", "itertools"}
    | {"functools", "_functools", "collections", "dataclasses", "types", "typing", "contextlib"}
    | {"copy", "enum", "abc", "numbers", "argparse", "pydantic"}
)
_HELP_THE_LIBRARIES = frozenset({"decorator", "opt_einsum", "typing_extensions"})
# The parts of those libraries that reach outside: global generators, files and settings.
_OUTSIDE_MODULES = ("numpy.random", paddle.seed.__module__, paddle.save.__module__)
_OUTSIDE_FUNCTIONS = (
    *(print, input, breakpoint, exec, eval, globals, id, hash),
    *(np.load, np.save, np.savez, np.savetxt, np.loadtxt, paddle.set_default_dtype),
)

PLAIN = (type(None), bool, int, float, complex, str, bytes, slice, range, np.generic)
_CONSTANT = (
    *PLAIN,
    *(Opaque, enum.Enum, np.dtype, paddle.dtype, paddle.CPUPlace, np.finfo, np.iinfo),
    *private.CONSTANT_CLASSES,
    *(Field, typing.TypeVar, types.GenericAlias, types.UnionType, types.EllipsisType),
    *(types.NotImplementedType, type(collections.namedtuple("Example", "field").field)),  # type: ignore[attr-defined]
)


def is_constant(x: Any) -> bool:
    """Whether ``x`` cannot change."""
    if type(x) in (tuple, frozenset):
        return all(map(is_constant, x))
    return isinstance(x, _CONSTANT) or type(x) is object or type(x).__module__ == "typing"


def is_library(module: str | None) -> bool:
    name = module or ""
    return name.partition(".")[0] in LIBRARIES and not name.startswith(_OUTSIDE_MODULES)


@functools.cache  # it is asked at each call in a trace
def is_users(module: str | None) -> bool:
    """Whether the module is neither a library, nor something that one uses, nor Python's own."""
    top = (module or "").partition(".")[0]
    known = top in LIBRARIES or top in _HELP_THE_LIBRARIES or top in sys.stdlib_module_names
    return not known and not top.startswith("namedtuple_")


def reaches_outside(function: Any) -> bool:
    return any(function is each for each in _OUTSIDE_FUNCTIONS)
