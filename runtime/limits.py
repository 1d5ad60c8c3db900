"""Refuses, before anything is allocated, what could never fit in this machine's memory."""

import os
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from oarlock.errors import InputError

_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def machine_memory() -> int | None:
    """Bytes: the machine's, or its container's if that has fewer."""
    if not hasattr(os, "sysconf"):
        return None
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(sizes)


def with_bytes_taken(make: Callable[[], Any]) -> tuple[Any, int]:
    """What ``make`` gives, and the memory that it holds in Python objects and NumPy arrays."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        before = tracemalloc.get_traced_memory()[0]
        return make(), tracemalloc.get_traced_memory()[0] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()


def require_memory(needed: int, what: str, key: str) -> None:
    there = machine_memory()
    if there is not None and needed > there:
        raise InputError(
            f"{what} would take {needed:,} bytes ({needed // 2**30:,} GiB), and this machine has "
            f"{there / 2**30:,.1f} GiB. Lower {key}."
        )
