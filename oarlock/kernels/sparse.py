"""Matrix products that skip the zeros of their left factor.

At least half of a ReLU layer's outputs, and of their gradients, are zero. Marking the others in a
bit mask and multiplying only those beats a dense product at the CPU's peak rate.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oarlock.backend.addresses import array_at
from oarlock.backend.compiled import cgutils, helper
from oarlock.backend.linking import linked
from oarlock.kernels import matmul
from oarlock.kernels.matmul import Matrix, copy_columns, product, transpose_into
from oarlock.kernels.native import ALIGNMENT, FLOAT_BYTES, ZERO, floats, write
from oarlock.kernels.tile import ADD_RELU, GATE, LANES, STORE, activate, multiply_add, spread

VECTORS = 8  # independent sums, enough to hide the latency of a multiply-add
WIDTH = VECTORS * LANES  # result columns computed at a time
NARROWEST = 64  # narrowest panel: with 16 lanes, half of WIDTH still beats the dense tiles
DEPTH = 64  # rows of the right matrix at a time: one 64-bit mask, and a panel that fits in L1
ROWS = 256
PACK_FROM = 8  # with fewer rows, the right matrix is read in place instead of packed

_WHOLE, _VECTOR = ir.IntType(64), ir.VectorType(ir.FloatType(), LANES)


def workspace_size(depth: int) -> int:
    """Floats that ``sparse_product`` needs: a panel, zeros, a transposed block and its masks."""
    own = (DEPTH + 1) * WIDTH + ROWS * (DEPTH + 2) + ALIGNMENT
    return -(-max(own, matmul.workspace_size(depth)) // ALIGNMENT) * ALIGNMENT


def _at(builder: Any, address: Any, index: Any, kind: Any = _VECTOR) -> Any:
    index = _WHOLE(index) if isinstance(index, int) else index
    return builder.gep(builder.inttoptr(address, kind.as_pointer()), [index])


@intrinsic
def _non_zeros(typing_context: Any, values: Any) -> Any:
    """A bit for each of ``DEPTH`` floats, set unless it is zero. A NaN is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = _WHOLE(0)
        for index in range(DEPTH // LANES):
            x = builder.load(_at(builder, arguments[0], index), align=4)
            flags = builder.fcmp_unordered("!=", x, ir.Constant(_VECTOR, None))
            bits = builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _WHOLE)
            mask = builder.or_(mask, builder.shl(bits, _WHOLE(index * LANES)))
        return mask

    return types.int64(types.int64), generate


def _make_row(vectors: int) -> Any:
    """``out = finish(start + sum of value * panel row)``; ``addresses`` are (start, out, gate)."""

    def row(
        typing_context: Any, mask: Any, values: Any, panel: Any, addresses: Any, finish: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            mask, values, panel, addresses, finish = arguments
            corner, stride = cgutils.unpack_tuple(builder, panel)
            start, out, gate = cgutils.unpack_tuple(builder, addresses)
            sums = [
                cgutils.alloca_once_value(
                    builder, builder.load(_at(builder, start, index), align=4)
                )
                for index in range(vectors)
            ]
            left = cgutils.alloca_once_value(builder, mask)
            test, body, done = (builder.append_basic_block() for _ in range(3))
            builder.branch(test)
            with builder.goto_block(test):
                builder.cbranch(
                    builder.icmp_unsigned("!=", builder.load(left), _WHOLE(0)), body, done
                )
            with builder.goto_block(body):
                bits = builder.load(left)
                inner = builder.cttz(bits, cgutils.true_bit)
                builder.store(builder.and_(bits, builder.sub(bits, _WHOLE(1))), left)
                value = spread(builder, builder.load(_at(builder, values, inner, ir.FloatType())))
                line = builder.add(
                    corner, builder.mul(inner, builder.mul(stride, _WHOLE(FLOAT_BYTES)))
                )
                for index, total in enumerate(sums):
                    multiply_add(
                        builder, value, builder.load(_at(builder, line, index), align=4), total
                    )
                builder.branch(test)
            builder.position_at_end(done)
            for kind in (STORE, ADD_RELU, GATE):
                with builder.if_then(builder.icmp_signed("==", finish, _WHOLE(kind))):
                    for index, total in enumerate(sums):
                        y = (
                            builder.load(_at(builder, gate, index), align=4)
                            if kind == GATE
                            else None
                        )
                        x = activate(builder, kind, builder.load(total), y)
                        builder.store(x, _at(builder, out, index), align=4)

        whole = types.int64
        pair, triple = types.UniTuple(whole, 2), types.UniTuple(whole, 3)
        return types.void(whole, whole, pair, triple, whole), generate

    return intrinsic(row)


_row, _half_row = _make_row(VECTORS), _make_row(VECTORS // 2)


@helper
def _mark(left: Matrix, rows: int, depth: int, masks: np.ndarray) -> None:
    for row in range(rows):
        address = left[0] + FLOAT_BYTES * row * left[1]
        if depth == DEPTH:
            masks[row] = _non_zeros(address)
        else:
            masks[row] = 0
            for inner in range(depth):
                masks[row] |= np.int64(floats(address, depth)[inner] != 0) << inner


@helper
def add_rows(matrix: Matrix, rows: int, columns: int, total: int, workspace: int) -> None:
    """Adds the sum of the rows to the floats at ``total``, by multiplying with ``DEPTH`` ones."""
    whole = columns - columns % (WIDTH // 2)
    for index in range(DEPTH):
        write(workspace, index, np.float32(1))
    for column in range(0, whole, WIDTH // 2):
        sums = total + FLOAT_BYTES * column
        for top in range(0, rows, DEPTH):
            mask = -1 if rows - top >= DEPTH else (1 << rows - top) - 1
            panel = (matrix[0] + FLOAT_BYTES * (top * matrix[1] + column), matrix[1])
            _half_row(mask, workspace, panel, (sums, sums, sums), STORE)
    for column in range(whole, columns):
        values, added = floats(matrix[0] + FLOAT_BYTES * column, rows * matrix[1]), ZERO
        for row in range(rows):
            added += values[row * matrix[1]]
        floats(total, columns)[column] += added


@linked(*matmul.PRODUCT_TYPES, calls=(product,))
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
    """A sparse ``matmul.product``. Leftover columns use the dense one."""
    rows, columns, depth = shape
    whole = columns - columns % NARROWEST
    zeros = workspace + FLOAT_BYTES * DEPTH * WIDTH
    turned = (zeros + FLOAT_BYTES * WIDTH, DEPTH)
    masks = array_at(turned[0] + FLOAT_BYTES * ROWS * DEPTH, (ROWS,), np.int64)
    for index in range(WIDTH):
        write(zeros, index, ZERO)
    down, across = (right[1], 1) if transpose[1] else (1, right[1])
    for top in range(0, rows if whole else 0, ROWS):
        height = min(ROWS, rows - top)
        for inner in range(0, depth, DEPTH):
            deep = min(DEPTH, depth - inner)
            x = (left[0] + FLOAT_BYTES * (top * left[1] + inner), left[1])
            if transpose[0]:
                corner = (left[0] + FLOAT_BYTES * (inner * left[1] + top), left[1])
                transpose_into(corner, turned, deep, height)
                x = turned
            _mark(x, height, deep, masks)
            kind = finish if inner + deep == depth and finish in (ADD_RELU, GATE) else STORE
            for column in range(0, whole, WIDTH):
                panel = (right[0] + FLOAT_BYTES * (inner * across + column * down), right[1])
                width = min(WIDTH, whole - column)
                packed = (workspace, width)
                if transpose[1]:
                    transpose_into(panel, packed, width, deep)
                    panel = packed
                elif rows >= PACK_FROM and (right[1] != width or panel[0] % 64):
                    copy_columns(panel, packed, deep, width)
                    panel = packed
                for row in range(height):
                    c = out[0] + FLOAT_BYTES * ((top + row) * out[1] + column)
                    y = other[0] + FLOAT_BYTES * ((top + row) * other[1] + column)
                    start = c if inner else zeros if finish in (STORE, GATE) else y
                    values = x[0] + FLOAT_BYTES * row * x[1]
                    if width == WIDTH:
                        _row(masks[row], values, panel, (start, c, y), kind)
                    else:
                        _half_row(masks[row], values, panel, (start, c, y), kind)
    if whole < columns:
        skip = FLOAT_BYTES * whole
        right, out = (right[0] + skip * down, right[1]), (out[0] + skip, out[1])
        shape, other = (rows, columns - whole, depth), (other[0] + skip, other[1])
        product(transpose, shape, left, right, out, finish, other, workspace)
