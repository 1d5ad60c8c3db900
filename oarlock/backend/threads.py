"""A pool of threads for kernels that release the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import threadpoolctl

Result = TypeVar("Result")

limit = 1  # the threads that kernels may use, which ``resize`` sets
_pool: ThreadPoolExecutor | None = None
_blas: list[Any] = []


def core_count() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def count() -> int:
    return limit


def resize(threads: int, libraries: threadpoolctl.ThreadpoolController) -> None:
    global limit, _pool, _blas
    if _pool is not None:
        _pool.shutdown()
    limit = threads
    _pool = ThreadPoolExecutor(threads - 1, "oarlock") if threads > 1 else None
    _blas = libraries.select(user_api="blas").lib_controllers


def shares(total: int, step: int = 1) -> list[slice]:
    """Splits ``total`` items into at most one slice per thread, at multiples of ``step``."""
    size = step * -(-total // (step * limit))
    return [slice(first, min(first + size, total)) for first in range(0, total, max(size, 1))]


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limits the BLAS to one thread within the block.

    Its threads busy-wait long after a product, on cores that our threads and the envs need.
    """
    limits = [library.get_num_threads() for library in _blas]
    for library in _blas:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, limit in zip(_blas, limits, strict=True):
            library.set_num_threads(limit)


def spread(task: Callable[[slice], Result], parts: Sequence[slice]) -> list[Result]:
    """Runs ``task`` on each part at once, and gives the results in order."""
    if _pool is None or not parts:
        return [task(part) for part in parts]
    with serial_blas():
        others = [_pool.submit(task, part) for part in parts[1:]]
        try:
            return [task(parts[0]), *(other.result() for other in others)]
        finally:
            wait(others)  # tasks hold raw addresses, so none may outlive its arrays


def _after_fork() -> None:
    """Recreates the pool, since a forked child has none of its parent's threads."""
    global _pool
    if _pool is not None:
        _pool = ThreadPoolExecutor(limit - 1, "oarlock")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
