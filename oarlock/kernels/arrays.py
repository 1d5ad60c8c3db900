"""Copies, reductions and gathers on float32 arrays that are given by address.

A reduction or a gather sees its array as [outer, length, inner], and works along the middle axis.
"""

import numpy as np

from oarlock.backend.compiled import helper, inlined
from oarlock.kernels import vector
from oarlock.kernels.matmul import copy_columns, transpose_into
from oarlock.kernels.native import FLOAT_BYTES, ZERO, floats, read, write
from oarlock.kernels.tile import SQUARE


@inlined
def copy(target: int, source: int, adds: bool, axes: np.ndarray) -> None:
    """Strided copy. ``axes`` has at least two rows of (length, target stride, source stride)."""
    rows, target_down, source_down = axes[-2, 0], axes[-2, 1], axes[-2, 2]
    columns, target_across, source_across = axes[-1, 0], axes[-1, 1], axes[-1, 2]
    planes = 1
    for axis in range(len(axes) - 2):
        planes *= axes[axis, 0]
    for plane in range(planes):
        to, start, rest = target, source, plane
        for axis in range(len(axes) - 3, -1, -1):
            rest, index = rest // axes[axis, 0], rest % axes[axis, 0]
            to += FLOAT_BYTES * index * axes[axis, 1]
            start += FLOAT_BYTES * index * axes[axis, 2]
        in_rows = target_across == 1 and not adds
        if in_rows and source_across == 1:
            copy_columns((start, source_down), (to, target_down), rows, columns)
        elif in_rows and source_across == 0:
            for row in range(rows):
                value = read(start, row * source_down)
                for column in range(columns):
                    write(to, row * target_down + column, value)
        elif in_rows and source_down == 1 and min(rows, columns) >= SQUARE:
            transpose_into((start, source_across), (to, target_down), columns, rows)
        else:
            for row in range(rows):
                there, here = row * target_down, row * source_down
                for _ in range(columns):
                    write(to, there, read(start, here) + (read(to, there) if adds else ZERO))
                    there, here = there + target_across, here + source_across


@helper
def _fold_floats(code: int, total: np.float32, start: int, count: int) -> np.float32:
    for index in range(count):
        value = read(start, index)
        if code == vector.ADD:
            total += value
        elif code == vector.MULTIPLY:
            total *= value
        elif value != value or (value > total if code == vector.MAXIMUM else value < total):
            total = value
    return total


@inlined
def reduce(code: int, out: int, source: int, outer: int, length: int, inner: int) -> None:
    """``code`` is one of ``vector.FOLDS``. Both arrays must end in a spare vector."""
    for block in range(outer):
        start, to = source + FLOAT_BYTES * block * length * inner, out + FLOAT_BYTES * block * inner
        if inner > 1:
            for offset in range(0, FLOAT_BYTES * inner, vector.BYTES):
                vector.fold(code, length, start + offset, FLOAT_BYTES * inner, to + offset)
            continue
        total, done = read(start, 0), 1
        if length >= 2 * vector.WIDTH:
            vector.fold(code, length // vector.WIDTH, start, vector.BYTES, to)
            total = _fold_floats(code, read(to, 0), to + FLOAT_BYTES, vector.WIDTH - 1)
            done = length - length % vector.WIDTH
        write(to, 0, _fold_floats(code, total, start + FLOAT_BYTES * done, length - done))


@inlined
def argmax(out: int, source: int, outer: int, length: int, inner: int) -> None:
    """Ties go to the first index, and a NaN is passed over, as in Paddle."""
    for block in range(outer):
        for column in range(inner):
            first = block * length * inner + column
            best, top = 0, np.float32(-np.inf)
            for index in range(length):
                value = read(source, first + index * inner)
                best, top = (index, value) if value > top else (best, top)
            write(out, block * inner + column, np.float32(best))


@inlined
def cumsum(out: int, source: int, outer: int, length: int, inner: int) -> None:
    for block in range(outer):
        for column in range(inner):
            total, first = ZERO, block * length * inner + column
            for index in range(first, first + length * inner, inner):
                total += read(source, index)
                write(out, index, total)


@inlined
def gather(picked: int, whole: int, indices: int, scatters: bool, sizes: np.ndarray) -> None:
    """``picked[o, j, i] = whole[o, indices[o, j, i], i]``; or the reverse, added to ``whole``.

    ``sizes`` are outer, length, inner, the count of j, and the three strides of ``indices``.
    """
    outer, length, inner, count = sizes[0], sizes[1], sizes[2], sizes[3]
    run = inner if sizes[6] == 0 else 1  # consecutive elements that share one index
    for block in range(outer):
        for item in range(count):
            for column in range(0, inner, run):
                index = int(read(indices, block * sizes[4] + item * sizes[5] + column * sizes[6]))
                index += length if index < 0 else 0
                there = whole + FLOAT_BYTES * ((block * length + index) * inner + column)
                here = picked + FLOAT_BYTES * ((block * count + item) * inner + column)
                for each in range(run):
                    if scatters:
                        write(there, each, read(there, each) + read(here, each))
                    else:
                        write(here, each, read(there, each))


@inlined
def all_within(source: int, count: int, low: int, high: int) -> bool:
    inside = True
    for value in floats(source, count):
        inside &= (low <= value) & (value < high)
    return inside
