"""The interpreter loop that runs every compiled method.

A program is a flat int64 array. Each instruction is its kind, its length, and its arguments, which
are addresses, sizes and strides; ``compiler/operations.py`` writes them.
"""

import numpy as np

from oarlock.backend.compiled import compiled, inlined
from oarlock.kernels import arrays, dense_cpu, norm, update_cpu, vector
from oarlock.kernels.matmul import product
from oarlock.kernels.native import FLOAT_BYTES, floats, read
from oarlock.kernels.sparse import sparse_product

MAPS, COPY, PRODUCT, REDUCE, ARGMAX, CUMSUM, GATHER, CHECK = range(8)
ADAM, ADAM_OF_ONE, BLEND, DENSE, DENSE_GRAD = range(8, 13)
MOMENTS, STANDARDISE, NORM_GRAD = range(13, 16)

TILE = 32  # vectors per value that fused element-wise functions process at a time, to stay in L1
MAP_LENGTH = 12


@inlined
def _maps(a: np.ndarray) -> None:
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


@inlined
def _products(a: np.ndarray) -> None:
    """Batched matmul. ``a[9:]`` is (address, row stride, batch stride) for each of 4 matrices.

    They are left, right, out and other, in that order.
    """
    shape, transpose, finish, workspace = (a[1], a[2], a[3]), (a[4] > 0, a[5] > 0), a[6], a[8]
    for item in range(a[0]):
        step = FLOAT_BYTES * item
        left, right = (a[9] + step * a[11], a[10]), (a[12] + step * a[14], a[13])
        out, other = (a[15] + step * a[17], a[16]), (a[18] + step * a[20], a[19])
        if a[7]:
            sparse_product(transpose, shape, left, right, out, finish, other, workspace)
        else:
            product(transpose, shape, left, right, out, finish, other, workspace)


@inlined
def _dense(kind: int, a: np.ndarray) -> None:
    """``a`` holds seven arguments, the lengths of three tables, then ``dense_cpu``'s tables."""
    batch, output, tape, keep, skip_zeros = a[0], a[1], a[2], a[3] > 0, a[4] > 0
    wires_at = 10 + 4 * a[7]
    widths_at = wires_at + 5 * a[8]
    weights_at, tensors = widths_at + a[9], 2 * (a[9] - 1)
    members, wires = a[10:wires_at].reshape(-1, 4), a[wires_at:widths_at].reshape(-1, 5)
    widths, weights = a[widths_at:weights_at], a[weights_at : weights_at + tensors]
    rest = a[weights_at + tensors :]
    if kind == DENSE:
        tables = (members, wires, widths, weights, rest.reshape(2, -1))
        dense_cpu.forward(*tables, batch, output, tape, keep, skip_zeros, a[5])
    else:
        grads = (rest[:tensors], rest[tensors:].reshape(2, -1))
        dense_cpu.backward(
            members, wires, widths, weights, *grads, batch, output, tape, a[6], skip_zeros, a[5]
        )


@compiled
def run(code: np.ndarray) -> int:
    """Runs a program. Returns 0, or the 1-based number of the range check that failed."""
    at = 0
    while at < code.size:
        kind, a = code[at], code[at + 2 : at + code[at + 1]]
        at += code[at + 1]
        if kind == MAPS:
            _maps(a)
        elif kind == COPY:
            arrays.copy(a[0], a[1], a[2] > 0, a[3:].reshape(-1, 3))
        elif kind == PRODUCT:
            _products(a)
        elif kind == REDUCE:
            arrays.reduce(a[0], a[1], a[2], a[3], a[4], a[5])
        elif kind == ARGMAX:
            arrays.argmax(a[0], a[1], a[2], a[3], a[4])
        elif kind == CUMSUM:
            arrays.cumsum(a[0], a[1], a[2], a[3], a[4])
        elif kind == GATHER:
            arrays.gather(a[0], a[1], a[2], a[3] > 0, a[4:])
        elif kind == CHECK:
            if not arrays.all_within(a[0], a[1], a[2], a[3]):
                return a[4]
        elif kind == ADAM:
            lists = a[3:].reshape(3, -1)
            limit = np.float64(read(a[2], 4))
            update_cpu.adam(lists[0], lists[1], lists[2], a[0], a[1], limit, floats(a[2], 4))
        elif kind == ADAM_OF_ONE:
            weights, grads = floats(a[1], a[0]), floats(a[2], a[0])
            means, squares = floats(a[3], a[0]), floats(a[4], a[0])
            update_cpu.adam_of_one(weights, grads, means, squares, np.float32(1), floats(a[5], 4))
        elif kind == BLEND:
            lists = a[1:].reshape(3, -1)
            update_cpu.blend(lists[0], lists[1], lists[2], np.float64(read(a[0], 0)))
        elif kind == MOMENTS:
            norm.moments(a)
        elif kind == STANDARDISE:
            norm.standardise(a)
        elif kind == NORM_GRAD:
            norm.gradients(a)
        else:
            _dense(kind, a)
    return 0
