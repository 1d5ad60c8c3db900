"""Threads that help to run a program, by taking some of the tasks of each large instruction.

The thread that runs the program posts the tasks on a board, and takes them from the front. Helpers
take them from the back. It waits only for a task that a helper has begun, so busy cores cost it
little. A task does the same arithmetic whoever takes it, so results do not depend on the threads.
"""

import atexit
import ctypes
import os
import sys
import threading
from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oarlock.backend import threads
from oarlock.backend.addresses import address_of, call_task
from oarlock.backend.borrowing import borrowing, inner
from oarlock.backend.compiled import cgutils

# The board's words. Those that change often have a cache line each.
TICKETS, DONE, OWNED, KERNEL, ARGUMENTS, COUNT, CLOSED = 0, 16, 32, 48, 49, 50, 64
BACK = 2**32  # the tickets are `front + BACK * back`
PATIENCE = 3000  # how often an idle helper yields its core before it sleeps: about a millisecond
_WORD = ir.IntType(64)

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
llvmlite.binding.add_symbol("oarlock_yield", ctypes.cast(_yield, ctypes.c_void_p).value)


@intrinsic
def _yield_core(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "oarlock_yield"), [])

    return types.void(), generate


def _atomic(operands: int, emit: Any) -> Any:
    """An operation on the word at a place of the board, given the board's address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.gep(builder.inttoptr(arguments[0], _WORD.as_pointer()), [arguments[1]])
        return emit(builder, word, *arguments[2:])

    signature = types.int64(*[types.int64] * (2 + operands))
    typings = (
        lambda typing, board, place: (signature, generate),
        lambda typing, board, place, value: (signature, generate),
        lambda typing, board, place, old, new: (signature, generate),
    )
    return intrinsic(typings[operands])


_read = _atomic(0, lambda builder, word: builder.load_atomic(word, "acquire", 8))
_write = _atomic(1, lambda builder, word, value: builder.atomic_rmw("xchg", word, value, "acq_rel"))
_add = _atomic(1, lambda builder, word, value: builder.atomic_rmw("add", word, value, "acq_rel"))
#: Gives what was there, which is `old` if it has been replaced.
_replace = _atomic(
    2,
    lambda builder, *parts: builder.extract_value(builder.cmpxchg(*parts, "acq_rel", "acquire"), 0),
)


@inner
def _work(board: int, worker: int) -> bool:
    """Does one task, if any is left."""
    while True:
        tickets = _read(board, TICKETS)
        front, back = tickets % BACK, tickets // BACK
        if front >= back:
            return False
        if _replace(board, TICKETS, tickets, tickets - BACK if worker else tickets + 1) == tickets:
            task = back - 1 if worker else front
            call_task(
                _read(board, KERNEL), _read(board, ARGUMENTS), _read(board, COUNT), task, worker
            )
            _add(board, DONE, 1)
            return True


@inner
def share(board: int, kernel: int, arguments: int, count: int, tasks: int) -> None:
    """Does all the tasks: alone, if there is no board, or another program has it."""
    if board == 0 or _replace(board, OWNED, 0, 1):
        for task in range(tasks):
            call_task(kernel, arguments, count, task, 0)
        return
    _write(board, KERNEL, kernel)
    _write(board, ARGUMENTS, arguments)
    _write(board, COUNT, count)
    _write(board, DONE, 0)
    _write(board, TICKETS, BACK * tasks)
    while _work(board, np.int64(0)):
        pass
    while _read(board, DONE) < tasks:
        _yield_core()
    _write(board, OWNED, 0)


@borrowing
def _serve(board: int, worker: int) -> None:
    idle = 0
    while idle < PATIENCE and not _read(board, CLOSED):
        idle = 0 if _work(board, worker) else idle + 1
        if idle:
            _yield_core()


class _Crew:
    def __init__(self, helpers: int) -> None:
        self._board = np.zeros(CLOSED + 1, np.int64)
        self.board, self.size, self.process = self._board.ctypes.data, helpers + 1, os.getpid()
        self.alarms = [threading.Event() for _ in range(helpers)]
        self._threads = [
            threading.Thread(target=self._help, args=(worker,), name="oarlock", daemon=True)
            for worker in range(1, self.size)
        ]
        address_of(_serve, (types.int64, types.int64))  # compiles it here, and not in a helper
        for thread in self._threads:
            thread.start()
        atexit.register(self.close)  # before the machine code is freed

    def _help(self, worker: int) -> None:
        alarm = self.alarms[worker - 1]
        while not self._board[CLOSED]:
            alarm.wait()
            alarm.clear()
            _serve(self.board, worker)

    def close(self) -> None:
        self._board[CLOSED] = 1
        for alarm, thread in zip(self.alarms, self._threads, strict=True):
            alarm.set()
            thread.join()


_crews: dict[int, _Crew] = {}  # by size. A program has workspaces for the size that it was made for


def wake(size: int) -> int:
    """Wakes ``size - 1`` helpers, and gives their board's address; 0 if there are none."""
    if size < 2:
        return 0
    if (crew := _crews.get(size)) is None or crew.process != os.getpid():  # a fork has no threads
        crew = _crews[size] = _Crew(size - 1)
    for alarm in crew.alarms:
        if not alarm.is_set():
            alarm.set()
    return crew.board


def parts(work: int, least: int) -> int:
    """How many ways to share out some work, if a task is worth ``least`` of it."""
    return max(min(threads.count(), work // least), 1)
