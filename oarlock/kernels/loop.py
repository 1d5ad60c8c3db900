"""The interpreter loop that runs every compiled method.

A program is a flat int64 array. Each instruction is its kernel's address, its length, its count of
tasks, and its arguments, which are addresses, sizes and strides. A kernel is compiled only once a
program needs it. It takes the arguments, the task's number and the thread's.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from oarlock.backend import crew
from oarlock.backend.addresses import address_of, call_task
from oarlock.backend.borrowing import borrowing
from oarlock.backend.linking import calling
from oarlock.kernels import arrays, dense_cpu, norm, update_cpu, vector
from oarlock.kernels.dense_cpu import PRODUCTS
from oarlock.kernels.matmul import product
from oarlock.kernels.native import FLOAT_BYTES, floats, part_of, read
from oarlock.kernels.sparse import sparse_product

TILE = 32  # vectors per value that fused element-wise functions process at a time, to stay in L1
MAP_LENGTH = 12
PRODUCT_WORK = 2**18  # the multiply-adds that are worth a task
UPDATE_WORK = 2**14  # the weights that are worth one

_kernel = calling(no_cpython_wrapper=True)


class Shared(NamedTuple):
    """In place of an instruction's kernel: it has ``tasks``, which may run at the same time."""

    kernel: Any
    tasks: int


@_kernel
def maps(a: np.ndarray, task: int, worker: int) -> None:
    """Runs fused element-wise functions, one tile at a time.

    ``a`` is the number of vectors, then for each function: its code, the result's (address,
    advance), and (address, advance, step) for each of three operands. The advance is the bytes to
    skip per vector of earlier tiles, so 0 reuses one tile of memory.
    """
    for first in range(0, a[0], TILE):
        count = min(TILE, a[0] - first)
        for at in range(1, a.size, MAP_LENGTH):
            x, y = a[at + 3] + first * a[at + 4], a[at + 6] + first * a[at + 7]
            starts = (x, y, a[at + 9] + first * a[at + 10])
            steps = (a[at + 5], a[at + 8], a[at + 11])
            vector.apply(a[at], count, a[at + 1] + first * a[at + 2], starts, steps)


@calling(*PRODUCTS, no_cpython_wrapper=True)
def products(a: np.ndarray, task: int, worker: int) -> None:
    """Batched matmul. ``a[9:21]`` is (address, row stride, batch stride) for each of 4 matrices.

    They are left, right, out and other. Last come the tasks, which split the rows, and the size
    of a thread's workspace.
    """
    (top, rows), transpose = part_of(a[1], task, a[21]), (a[4] > 0, a[5] > 0)
    shape, workspace = (rows, a[2], a[3]), a[8] + FLOAT_BYTES * worker * a[22]
    for item in range(a[0] if rows else 0):
        step, down = FLOAT_BYTES * item, FLOAT_BYTES * top
        left = (a[9] + step * a[11] + down * (1 if a[4] else a[10]), a[10])
        right, out = (a[12] + step * a[14], a[13]), (a[15] + step * a[17] + down * a[16], a[16])
        other = (a[18] + step * a[20] + down * a[19], a[19])
        if a[7]:
            sparse_product(transpose, shape, left, right, out, a[6], other, workspace)
        else:
            product(transpose, shape, left, right, out, a[6], other, workspace)


@_kernel
def copy(a: np.ndarray, task: int, worker: int) -> None:
    arrays.copy(a[0], a[1], a[2] > 0, dense_cpu.table(a, 3, (len(a) - 3) // 3, 3))


@_kernel
def reduce(a: np.ndarray, task: int, worker: int) -> None:
    arrays.reduce(a[0], a[1], a[2], a[3], a[4], a[5])


@_kernel
def argmax(a: np.ndarray, task: int, worker: int) -> None:
    arrays.argmax(a[0], a[1], a[2], a[3], a[4])


@_kernel
def cumsum(a: np.ndarray, task: int, worker: int) -> None:
    arrays.cumsum(a[0], a[1], a[2], a[3], a[4])


@_kernel
def gather(a: np.ndarray, task: int, worker: int) -> None:
    arrays.gather(a[0], a[1], a[2], a[3] > 0, a[4:])


@_kernel
def check(a: np.ndarray, task: int, worker: int) -> int:
    return 0 if arrays.all_within(a[0], a[1], a[2], a[3]) else a[4]


@_kernel
def adam(a: np.ndarray, task: int, worker: int) -> None:
    count, limit = (len(a) - 4) // 3, np.float64(read(a[2], 4))
    lists = dense_cpu.table(a, 4, 3, count)
    constants, share = floats(a[2], 4), (task, a[3])
    update_cpu.adam(lists[0], lists[1], lists[2], a[0], a[1], limit, constants, share)


@_kernel
def adam_of_one(a: np.ndarray, task: int, worker: int) -> None:
    weights, grads = floats(a[1], a[0]), floats(a[2], a[0])
    means, squares = floats(a[3], a[0]), floats(a[4], a[0])
    update_cpu.adam_of_one(weights, grads, means, squares, np.float32(1), floats(a[5], 4))


@_kernel
def blend(a: np.ndarray, task: int, worker: int) -> None:
    lists = dense_cpu.table(a, 2, 3, (len(a) - 2) // 3)
    update_cpu.blend(lists[0], lists[1], lists[2], np.float64(read(a[0], 0)), (task, a[1]))


moments, standardise, norm_gradients = norm.moments, norm.standardise, norm.gradients


@cache
def _address(kernel: Any) -> int:
    return address_of(kernel, (types.int64[::1], types.int64, types.int64))


def assembled(instructions: Iterable[Sequence[Any]], number: Callable[[Any], int]) -> np.ndarray:
    """The program for instructions [kernel, *arguments]. ``number`` gives each argument's."""
    code: list[int] = []
    for first, *arguments in instructions:
        kernel, tasks = first if isinstance(first, Shared) else (first, 1)
        code += [_address(kernel), len(arguments) + 3, tasks, *map(number, arguments)]
    return np.array(code, np.int64)


def is_shared(instruction: Sequence[Any]) -> bool:
    return isinstance(instruction[0], Shared) and instruction[0].tasks > 1


@borrowing
def run(code: np.ndarray, board: int) -> int:
    """Runs a program. Returns 0, or the 1-based number of the range check that failed."""
    at = 0
    while at < code.size:
        arguments, count = np.int64(code.ctypes.data) + 8 * (at + 3), code[at + 1] - 3
        if code[at + 2] > 1:
            crew.share(board, code[at], arguments, count, code[at + 2])
        else:
            fault = call_task(code[at], arguments, count, 0, 0)
            if fault:
                return fault
        at += code[at + 1]
    return 0
