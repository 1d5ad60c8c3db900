"""How Oarlock compiles a function: with numba, at first use, so installing needs no compiler."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils, codegen

__all__ = ["cgutils", "compiled", "has_feature", "helper", "inlined"]

# No "reassoc" flag, so sums keep their order. If LLVM could reorder them, a freshly compiled kernel
# would round differently from a cached one, and a first run would not resume exactly.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
_OPTIONS["no_cfunc_wrapper"] = True
_BACKEND = Path(__file__).parent


@cache
def source_digest(folder: Path) -> str:
    """Hash of the sources its functions may include: ``folder``, backend/ and kernels/."""
    folders = (folder, _BACKEND, _BACKEND.with_name("kernels"))
    files = (path for each in folders for path in sorted(each.glob("*.py")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def has_feature(name: str) -> bool:
    """Whether numba's target CPU has this feature. False where LLVM cannot list the features."""
    given = numba.config.CPU_FEATURES
    return f"+{name}" in (codegen.get_host_cpu_features() if given is None else given).split(",")


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compiles ``function``, and caches the machine code on disk if possible."""
    with suppress(RuntimeError, AttributeError):  # no writable folder, or numba has changed
        cached = numba.njit(cache=True, **_OPTIONS | options)(function)
        # numba invalidates its cache only when the function's own file changes, but kernels also
        # include code from other files.
        index = cached._cache._cache_file
        index._source_stamp = (
            index._source_stamp,
            source_digest(Path(inspect.getfile(function)).parent),
        )
        index._load_index = _or_if_damaged(index._load_index, {})
        cached._cache.load_overload = _or_if_damaged(cached._cache.load_overload, None)
        cached._cache.save_overload = _or_if_damaged(cached._cache.save_overload, None)
        return _once_for_all_constants(cached)
    return numba.njit(**_OPTIONS | options)(function)


#: For a function that only compiled code calls. It compiles faster, but Python must never call it.
helper = partial(compiled, no_cpython_wrapper=True)
#: For a helper of one kernel. Without inlining, it and its callees would be compiled an extra time.
inlined = partial(helper, inline="always")


def _or_if_damaged(method: Callable[..., Any], instead: Any) -> Callable[..., Any]:
    """Returns ``instead`` on any cache error (corrupt file, full disk), so numba recompiles."""

    def careful(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except Exception:  # unpickling can raise anything
            return copy(instead)

    return careful


def _once_for_all_constants(kernel: Any) -> Any:
    """Stops numba from recompiling ``kernel`` for each literal that another kernel passes it."""
    template = kernel.get_call_template
    kernel.get_call_template = lambda given, named: template(tuple(map(_general, given)), named)
    return kernel


def _general(kind: Any) -> Any:
    if isinstance(kind, numba.types.BaseAnonymousTuple):
        return numba.types.BaseTuple.from_types([*map(_general, kind)])
    return numba.types.unliteral(kind)
