"""Matrix products with a fused bias, ReLU or ReLU gradient.

A matrix is (address, row stride), in float32. The tiled kernel is as fast as a BLAS on large
products and faster on small ones, and a row's result does not depend on the other rows.
"""

import numpy as np
from numba import types

from oarlock.backend.compiled import helper
from oarlock.backend.linking import linked
from oarlock.kernels.native import ALIGNMENT, FLOAT_BYTES, ZERO, floats
from oarlock.kernels.tile import (
    ADD_RELU,
    GATE,
    LANES,
    SQUARE,
    STORE,
    copy_vector,
    dot,
    make_tile,
    transpose_square,
)

Matrix = tuple[int, int]

_MATRIX, _FLAGS = types.UniTuple(types.int64, 2), types.UniTuple(types.boolean, 2)
PRODUCT_TYPES = (
    _FLAGS,
    types.UniTuple(types.int64, 3),
    *[_MATRIX] * 3,
    types.int64,
    _MATRIX,
    types.int64,
)
PANEL = 2 * LANES
_wide_6, _wide_5, _wide_4, _wide_1 = (make_tile(rows, 2) for rows in (6, 5, 4, 1))
_narrow_8 = make_tile(8, 1)


def workspace_size(depth: int) -> int:
    """The floats that ``product`` needs: one panel, and the sums of one tile."""
    return (depth + 8) * PANEL + ALIGNMENT


@helper
def copy_columns(source: Matrix, target: Matrix, rows: int, columns: int) -> None:
    for row in range(rows):
        read = source[0] + FLOAT_BYTES * row * source[1]
        write = target[0] + FLOAT_BYTES * row * target[1]
        if columns < LANES:
            for column in range(min(columns, LANES - 1)):  # the bound keeps this loop simple
                floats(write, columns)[column] = floats(read, columns)[column]
        else:
            for column in range(0, columns, LANES):
                offset = FLOAT_BYTES * min(column, columns - LANES)  # the last copy overlaps
                copy_vector(read + offset, write + offset)


@helper
def transpose_into(source: Matrix, target: Matrix, rows: int, columns: int) -> None:
    """``target`` [columns, rows] from ``source`` [rows, columns]."""
    if min(rows, columns) < SQUARE:
        for row in range(rows):
            values = floats(source[0] + FLOAT_BYTES * row * source[1], columns)
            for column in range(columns):
                floats(target[0] + FLOAT_BYTES * column * target[1], rows)[row] = values[column]
        return
    for down in range(0, rows, SQUARE):
        row = min(down, rows - SQUARE)  # the last square overlaps
        for across in range(0, columns, SQUARE):
            column = min(across, columns - SQUARE)
            transpose_square(
                (source[0] + FLOAT_BYTES * (row * source[1] + column), source[1]),
                (target[0] + FLOAT_BYTES * (column * target[1] + row), target[1]),
            )


@helper
def _finished(x: np.float32, y: np.float32, finish: int) -> np.float32:
    if finish == GATE:
        return x if y > ZERO else ZERO
    value = x if finish == STORE else x + y
    return ZERO if finish == ADD_RELU and value < ZERO else value


@helper
def _dots(
    rows: int, depth: int, left: Matrix, column: int, out: Matrix, finish: int, other: Matrix
) -> None:
    """A product with one output column (a critic's head), where a tile would use one SIMD lane."""
    vectors = depth // LANES
    for row in range(rows):
        address = left[0] + FLOAT_BYTES * row * left[1]
        total = dot(address, column, vectors)
        for inner in range(vectors * LANES, depth):
            total += floats(address, depth)[inner] * floats(column, depth)[inner]
        y = floats(other[0] + FLOAT_BYTES * row * other[1], 1)[0]
        floats(out[0] + FLOAT_BYTES * row * out[1], 1)[0] = _finished(total, y, finish)


@helper
def _finish(sums: Matrix, out: Matrix, rows: int, columns: int, finish: int, other: Matrix) -> None:
    for row in range(rows):
        x = floats(sums[0] + FLOAT_BYTES * row * sums[1], columns)
        y = floats(other[0] + FLOAT_BYTES * row * other[1], columns)
        result = floats(out[0] + FLOAT_BYTES * row * out[1], columns)
        for column in range(min(columns, PANEL - 1)):
            result[column] = _finished(x[column], y[column], finish)


@helper
def _pack(right: Matrix, transposed: bool, first: int, count: int, depth: int, panel: int) -> None:
    """Packs ``count`` columns of the right matrix, starting at ``first``, as [depth, PANEL]."""
    packed = floats(panel, depth * PANEL)
    if count < PANEL:  # stale values in the workspace might be slow to multiply
        for index in range(packed.size):
            packed[index] = ZERO
    if transposed:
        corner = (right[0] + FLOAT_BYTES * first * right[1], right[1])
        transpose_into(corner, (panel, PANEL), count, depth)
    else:
        copy_columns((right[0] + FLOAT_BYTES * first, right[1]), (panel, PANEL), depth, count)


@linked(*PRODUCT_TYPES)
def product(
    transpose: tuple[bool, bool],
    shape: tuple[int, int, int],
    left: Matrix,
    right: Matrix,
    out: Matrix,
    finish: int,
    other: Matrix,
    workspace: int,
) -> None:
    """``out = finish(left @ right, other)``, where ``shape`` is (rows, columns, depth).

    For a bias, ``other`` has row stride 0; to accumulate, it is ``out``.
    """
    rows, columns, depth = shape
    if columns == 1 and not transpose[0] and (transpose[1] or right[1] == 1):
        _dots(rows, depth, left, right[0], out, finish, other)
        return

    panel = workspace
    sums = (panel + FLOAT_BYTES * depth * PANEL, PANEL)
    down, across = (1, left[1]) if transpose[0] else (left[1], 1)
    for first in range(0, columns, PANEL):
        count = min(PANEL, columns - first)
        _pack(right, transpose[1], first, count, depth, panel)
        row = 0
        while row < rows:
            a = (left[0] + FLOAT_BYTES * row * down, down, across)
            c = (out[0] + FLOAT_BYTES * (row * out[1] + first), out[1])
            y = (other[0] + FLOAT_BYTES * (row * other[1] + first), other[1])
            # A tile writes whole vectors, so a partial tile is written to `sums` first.
            narrow = count <= LANES and rows - row >= 8
            whole = count == (LANES if narrow else PANEL)
            target, kind = (c, finish) if whole else (sums, STORE)
            if narrow:
                _narrow_8(depth, a, panel, target, kind, y)
                height = 8
            elif rows - row >= 6 and rows - row not in (8, 9, 13):  # avoids 1-row tiles
                _wide_6(depth, a, panel, target, kind, y)
                height = 6
            elif rows - row >= 5 and rows - row != 8:
                _wide_5(depth, a, panel, target, kind, y)
                height = 5
            elif rows - row >= 4:
                _wide_4(depth, a, panel, target, kind, y)
                height = 4
            else:
                _wide_1(depth, a, panel, target, kind, y)
                height = 1
            if not whole:
                _finish(sums, c, height, count, finish, y)
            row += height
