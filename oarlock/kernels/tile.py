"""The innermost loop of a matrix product, written as LLVM vector code.

A tile is a few rows by one or two vectors of the result, and stays in registers until it is done.
LLVM maps the vectors to whatever the CPU has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oarlock.backend.compiled import cgutils, has_feature

LANES = 16 if has_feature("avx512f") else 8
SQUARE = 8

# What to do with a finished sum x, given the matching entry y of the matrix `other`.
STORE = 0  # x
ADD = 1  # x + y
ADD_RELU = 2  # max(x + y, 0)
GATE = 3  # x where y > 0, else 0: the gradient through a ReLU whose output was y

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)


def spread(builder: Any, scalar: Any) -> Any:
    """A vector with ``scalar`` in every lane."""
    zero, lane = ir.Constant(_VECTOR, None), ir.IntType(32)
    first = builder.insert_element(zero, scalar, lane(0))
    return builder.shuffle_vector(first, zero, ir.Constant(ir.VectorType(lane, LANES), None))


def multiply_add(builder: Any, a: Any, b: Any, total: Any) -> None:
    """``total += a * b``, as one instruction where the CPU has it."""
    product = builder.fmul(a, b, flags=["contract"])
    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)


def activate(builder: Any, kind: int, x: Any, y: Any) -> Any:
    """The ReLU of ``x``, which keeps a NaN, or ``x`` gated by ``y``; for other kinds, ``x``."""
    zero = ir.Constant(_VECTOR, None)
    if kind == ADD_RELU:
        return builder.select(builder.fcmp_ordered("<", x, zero), zero, x)
    if kind == GATE:
        return builder.select(builder.fcmp_ordered(">", y, zero), x, zero)
    return x


def make_tile(rows: int, vectors: int) -> Any:
    """``tile(depth, left, panel, out, finish, other)`` for ``rows`` by ``vectors * LANES`` sums.

    ``left`` is (address, row stride, column stride); ``panel`` is the address of a contiguous
    [depth, 2 * LANES]; ``out`` and ``other`` are (address, row stride). Strides count floats.
    """

    def typed(
        typing_context: Any, depth: Any, left: Any, panel: Any, out: Any, finish: Any, other: Any
    ) -> Any:
        whole, pair = types.int64, types.UniTuple(types.int64, 2)
        return types.void(whole, types.UniTuple(whole, 3), whole, pair, whole, pair), generate

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        depth, left, panel, out, finish, other = arguments
        left, out, other = (cgutils.unpack_tuple(builder, packed) for packed in (left, out, other))
        zero = ir.Constant(_VECTOR, None)
        places = [(row, vector) for row in range(rows) for vector in range(vectors)]
        sums = {place: cgutils.alloca_once_value(builder, zero) for place in places}

        def pointer(address: Any, kind: Any, *terms: tuple[Any, Any]) -> Any:
            """``address`` advanced by the sum of ``count * stride`` floats."""
            for count, stride in terms:
                floats = builder.mul(
                    *(_INDEX(x) if isinstance(x, int) else x for x in (count, stride))
                )
                address = builder.add(address, builder.mul(floats, _INDEX(4)))
            return builder.inttoptr(address, kind.as_pointer())

        def at(matrix: Any, row: int, vector: int) -> Any:
            return pointer(matrix[0], _VECTOR, (row, matrix[1]), (vector, LANES))

        with cgutils.for_range(builder, depth) as loop:
            right = [
                builder.load(at((panel, 2 * LANES), loop.index, vector), align=4)
                for vector in range(vectors)
            ]
            for row in range(rows):
                scalar = builder.load(
                    pointer(left[0], _FLOAT, (row, left[1]), (loop.index, left[2]))
                )
                value = spread(builder, scalar)
                for vector in range(vectors):
                    multiply_add(builder, value, right[vector], sums[row, vector])

        for kind in (STORE, ADD, ADD_RELU, GATE):
            with builder.if_then(builder.icmp_signed("==", finish, _INDEX(kind))):
                for place in places:
                    x = builder.load(sums[place])
                    y = zero if kind == STORE else builder.load(at(other, *place), align=4)
                    if kind in (ADD, ADD_RELU):
                        x = builder.fadd(x, y)
                    builder.store(activate(builder, kind, x, y), at(out, *place), align=4)

    return intrinsic(typed)


@intrinsic
def dot(typing_context: Any, left: Any, right: Any, vectors: Any) -> Any:
    """The dot product of ``vectors * LANES`` floats at each of two addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        starts = [builder.inttoptr(address, _VECTOR.as_pointer()) for address in arguments[:2]]
        sums = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None))
        with cgutils.for_range(builder, arguments[2]) as loop:
            a, b = (builder.load(builder.gep(start, [loop.index]), align=4) for start in starts)
            multiply_add(builder, a, b, sums)
        total, lane, half = builder.load(sums), ir.IntType(32), LANES // 2
        while half:
            order = ir.Constant(ir.VectorType(lane, LANES), [n ^ half for n in range(LANES)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, order))
            half //= 2
        return builder.extract_element(total, lane(0))

    return types.float32(types.int64, types.int64, types.int64), generate


@intrinsic
def copy_vector(typing_context: Any, source: Any, target: Any) -> Any:
    """Copies ``LANES`` floats from one address to another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        read, write = (builder.inttoptr(address, _VECTOR.as_pointer()) for address in arguments)
        builder.store(builder.load(read, align=4), write, align=4)

    return types.void(types.int64, types.int64), generate


@intrinsic
def transpose_square(typing_context: Any, source: Any, target: Any) -> Any:
    """Writes the transpose of ``SQUARE`` by ``SQUARE`` floats. Both are (address, row stride)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        half, lane = ir.VectorType(_FLOAT, SQUARE // 2), ir.IntType(32)

        def at(matrix: Any, row: int, column: int, kind: Any) -> Any:
            address, stride = cgutils.unpack_tuple(builder, matrix)
            floats = builder.add(builder.mul(stride, _INDEX(row)), _INDEX(column))
            address = builder.add(address, builder.mul(floats, _INDEX(4)))
            return builder.inttoptr(address, kind.as_pointer())

        def shuffle(a: Any, b: Any, *order: int) -> Any:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(lane, SQUARE), order))

        # Rows r and r + 4 are loaded side by side, so that no shuffle crosses a vector's halves.
        for first in (0, 4):
            read = [builder.load(at(arguments[0], r, first, half), align=4) for r in range(SQUARE)]
            rows = [shuffle(read[r], read[r + 4], *range(SQUARE)) for r in range(4)]
            for _ in range(2):
                rows = [
                    shuffle(rows[r], rows[r + 2], *order)
                    for r in range(2)
                    for order in ((0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15))
                ]
            for r, row in enumerate(rows):
                builder.store(row, at(arguments[1], first + r, 0, row.type), align=4)

    pair = types.UniTuple(types.int64, 2)
    return types.void(pair, pair), generate
