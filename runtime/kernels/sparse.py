"""Matrix products that skip the zeros of their left factor.

At least half of a ReLU layer's outputs, and of their gradients, are zero. In a wide layer, listing
the others first and multiplying only those beats a dense product at the CPU's peak rate.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from oarlock.compiled import compiled
from oarlock.kernels.matmul import BLAS_FROM, Matrix, copy_columns
from oarlock.kernels.native import ALIGNMENT, FLOAT_BYTES, floats
from oarlock.kernels.tile import ADD_RELU, GATE, LANES, STORE, activate, multiply_add, spread

VECTORS = 8  # independent sums, enough to hide the latency of a multiply-add
WIDTH = VECTORS * LANES  # columns of the result that are made at a time
DEPTH = 5504 // WIDTH  # rows of the right factor at a time: a panel that fits the first cache
ROWS = 256
LIST = 2 * DEPTH + 2  # floats for one row's list of (value, byte offset of its row in the panel)
WORKSPACE = (DEPTH + 1) * WIDTH + ROWS * LIST + ALIGNMENT


@intrinsic
def _row(
    typing_context: Any, count: Any, items: Any, panel: Any, addresses: Any, finish: Any
) -> Any:
    """``out = finish(start + sum of value * panel row)``; ``addresses`` are (start, out, gate)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        count, items, panel, addresses, finish = arguments
        start, out, gate = cgutils.unpack_tuple(builder, addresses)
        whole, vector = ir.IntType(64), ir.VectorType(ir.FloatType(), LANES)
        zero = ir.Constant(vector, None)

        def at(address: Any, index: int, kind: Any = vector) -> Any:
            return builder.gep(builder.inttoptr(address, kind.as_pointer()), [whole(index)])

        sums = [
            cgutils.alloca_once_value(builder, builder.load(at(start, index), align=4))
            for index in range(VECTORS)
        ]
        with cgutils.for_range(builder, count) as loop:
            item = builder.add(items, builder.mul(loop.index, whole(2 * FLOAT_BYTES)))
            value = spread(builder, builder.load(at(item, 0, ir.FloatType())))
            row = builder.add(panel, builder.zext(builder.load(at(item, 1, ir.IntType(32))), whole))
            for index, total in enumerate(sums):
                multiply_add(builder, value, builder.load(at(row, index), align=4), total)
        for kind in (STORE, ADD_RELU, GATE):
            with builder.if_then(builder.icmp_signed("==", finish, whole(kind))):
                for index, total in enumerate(sums):
                    y = builder.load(at(gate, index), align=4) if kind == GATE else zero
                    builder.store(
                        activate(builder, kind, builder.load(total), y), at(out, index), align=4
                    )

    whole = types.int64
    return types.void(whole, whole, whole, types.UniTuple(whole, 3), whole), generate


@compiled
def _list_non_zeros(
    left: Matrix, transposed: bool, rows: int, depth: int, lists: np.ndarray, counts: np.ndarray
) -> None:
    """Every value is written, and kept only if it is not zero: a branch would be a coin toss."""
    offsets, two, one = lists.view(np.uint32), np.uint64(2), np.uint64(1)
    for row in range(rows):
        counts[row] = row * LIST
    if transposed:
        for first in range(0, rows, ALIGNMENT):  # a cache line of the source at a time
            for inner in range(depth):
                values = floats(left[0] + FLOAT_BYTES * inner * left[1], rows)
                for row in range(np.uint64(first), np.uint64(min(first + ALIGNMENT, rows))):
                    place, value = counts[row], values[row]
                    lists[place], offsets[place + one] = value, inner * WIDTH * FLOAT_BYTES
                    counts[row] = place + two * np.uint64(value != 0)
    else:
        for row in range(rows):
            values, place = floats(left[0] + FLOAT_BYTES * row * left[1], depth), counts[row]
            for inner in range(depth):
                value = values[inner]
                lists[place], offsets[place + one] = value, inner * WIDTH * FLOAT_BYTES
                place += two * np.uint64(value != 0)
            counts[row] = place
    for row in range(rows):
        counts[row] = (counts[row] - np.uint64(row * LIST)) >> one


@compiled
def _pack(right: Matrix, transposed: bool, inner: int, column: int, depth: int, panel: int) -> None:
    if transposed:
        packed = floats(panel, depth * WIDTH)
        for offset in range(WIDTH):
            values = floats(right[0] + FLOAT_BYTES * ((column + offset) * right[1] + inner), depth)
            for index in range(depth):
                packed[np.uint64(index * WIDTH + offset)] = values[index]
    else:
        corner = (right[0] + FLOAT_BYTES * (inner * right[1] + column), right[1])
        copy_columns(corner, (panel, WIDTH), depth, WIDTH)


@compiled
def suits(shape: tuple[int, int, int]) -> bool:
    """Whether a product is large enough to repay the listing, in whole panels."""
    rows, columns, depth = shape
    return rows >= 64 and min(columns, depth) >= BLAS_FROM and columns % WIDTH == 0


@compiled
def sparse_product(
    transpose: tuple[bool, bool],
    shape: tuple[int, int, int],
    left: Matrix,
    right: Matrix,
    out: Matrix,
    finish: int,
    other: Matrix,
    workspace: int,
) -> None:
    """As ``matmul.product``, for a shape that ``suits``; ``finish`` is not STORE."""
    rows, columns, depth = shape
    panel, zeros = workspace, workspace + FLOAT_BYTES * DEPTH * WIDTH
    items, counts = zeros + FLOAT_BYTES * WIDTH, np.empty(ROWS, np.uint64)
    lists = floats(items, ROWS * LIST)
    floats(zeros, WIDTH).fill(0)
    down, across = (1, left[1]) if transpose[0] else (left[1], 1)
    for top in range(0, rows, ROWS):
        height = min(ROWS, rows - top)
        for inner in range(0, depth, DEPTH):
            deep = min(DEPTH, depth - inner)
            corner = (left[0] + FLOAT_BYTES * (top * down + inner * across), left[1])
            _list_non_zeros(corner, transpose[0], height, deep, lists, counts)
            kind = finish if inner + deep == depth and finish in (ADD_RELU, GATE) else STORE
            for column in range(0, columns, WIDTH):
                _pack(right, transpose[1], inner, column, deep, panel)
                for row in range(height):
                    c = out[0] + FLOAT_BYTES * ((top + row) * out[1] + column)
                    y = other[0] + FLOAT_BYTES * ((top + row) * other[1] + column)
                    start = c if inner else zeros if finish == GATE else y
                    listed = items + FLOAT_BYTES * row * LIST
                    _row(np.int64(counts[row]), listed, panel, (start, c, y), kind)
