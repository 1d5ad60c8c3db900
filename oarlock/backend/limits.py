"""Refuses, before anything is allocated, what could never fit in this machine's memory."""

import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import psutil

from oarlock.errors import InputError

RESERVE_BYTES = 2**27  # overhead of any run: compiled kernels, checkpoints, learning curve
_CGROUP_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # version 2, version 1


class _Need(NamedTuple):
    size: int
    what: str
    key: str
    in_process: bool


class _Budget:
    def __init__(self) -> None:
        self.machine, self.process = machine_memory(), process_memory()
        self.needs: dict[str, _Need] = {}  # by name, so a part built twice counts once

    def add(self, need: _Need) -> None:
        self.needs[need.what] = max(need, self.needs.get(need.what, need))
        needs = sorted(self.needs.values(), reverse=True)
        _refuse_beyond(self.machine, "this machine, or its container, has", needs)
        if self.process is not None:
            _refuse_beyond(self.process, "ulimit leaves", [n for n in needs if n.in_process])


_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def memory_budget() -> Iterator[None]:
    """Within the block, ``require_memory`` calls add up, on top of current memory use."""
    token = _budget.set(_Budget())
    try:
        yield
    finally:
        _budget.reset(token)


def require_memory(needed: int, what: str, key: str, in_process: bool = True) -> None:
    """Raises InputError if ``needed`` bytes cannot fit.

    ``key`` names the config key that lowers the need. Only ``in_process`` needs count against
    ``ulimit``.
    """
    (_budget.get() or _Budget()).add(_Need(needed, what, key, in_process))


def machine_memory() -> int:
    """The bytes that this process could add, if it had the machine or its container to itself."""
    total = min([psutil.virtual_memory().total, *cgroup_limits()])
    return total - psutil.Process().memory_info().rss - RESERVE_BYTES


def process_memory() -> int | None:
    """The bytes that ``ulimit -v`` and ``ulimit -d`` still allow. Only Linux enforces them."""
    if not psutil.LINUX:
        return None
    process = psutil.Process()
    used = process.memory_info()
    pairs = ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data))
    limits = [(process.rlimit(kind)[0], taken) for kind, taken in pairs]
    left = [most - taken - RESERVE_BYTES for most, taken in limits if most != psutil.RLIM_INFINITY]
    return min(left, default=None)


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The memory limits, in bytes, of this process's cgroup and its ancestors."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return []
    limits = []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        for controller in _CGROUP_FILES.keys() & set(controllers.split(",")):
            # A container may mount its own cgroup as the root, so try each ancestor path too.
            group = PurePosixPath(name.lstrip("/"))
            for folder in (group, *group.parents):
                path = root / "sys/fs/cgroup" / controllers / folder / _CGROUP_FILES[controller]
                with suppress(OSError, ValueError):  # no such group here, or "max"
                    limits.append(int(path.read_bytes()))
    return limits


def with_bytes_taken(make: Callable[[], Any]) -> tuple[Any, int]:
    """Returns ``make()``, and the bytes of Python objects and NumPy arrays that it retains."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        before = tracemalloc.get_traced_memory()[0]
        return make(), tracemalloc.get_traced_memory()[0] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()


def _refuse_beyond(room: int, whose: str, needs: list[_Need]) -> None:
    """Raises InputError if ``needs``, sorted largest first, exceed ``room`` bytes in total."""
    total = sum(need.size for need in needs)
    if needs and total > room:
        largest = needs[0]
        rest = f", the rest of the run {_gib(total - largest.size)}" * (len(needs) > 1)
        keys = dict.fromkeys(need.key for need in needs if need.size >= largest.size / 4)
        raise InputError(
            f"{largest.what} would take {largest.size:,} bytes ({_gib(largest.size)}){rest}, and "
            f"{whose} {_gib(max(room, 0))} beside Oarlock itself. Lower {' or '.join(keys)}."
        )


def _gib(size: int) -> str:
    return f"{size // 2**30:,}.{size * 100 // 2**30 % 100:02} GiB"  # size may overflow a float
