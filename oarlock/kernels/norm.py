"""Layer and batch normalisation of a float32 matrix that is given by address.

Each value is ``(x - mean) * inverse * scale + bias``. ``scale`` and ``bias`` are of its column.
``mean`` and ``inverse`` are of its row, or with ``by_column``, of its column.
"""

from functools import partial

import numpy as np

from oarlock.backend.compiled import helper
from oarlock.kernels.native import FLOAT_BYTES, ZERO, floats

# Sums may be taken in any order, so that they use the vector unit.
_summing = partial(helper, fastmath={"reassoc", "contract"})


@_summing
def moments(a: np.ndarray, task: int, worker: int) -> None:
    """``a`` is rows, columns and ``by_column``, then the addresses of x, means and variances."""
    rows, columns = a[0], a[1]
    count = columns if a[2] else rows
    means, variances = floats(a[4], count), floats(a[5], count)
    for index in range(count):
        means[index] = variances[index] = ZERO
    share = np.float32(1 / (rows if a[2] else columns))
    for row in range(rows):
        x = floats(a[3] + FLOAT_BYTES * row * columns, columns)
        if a[2]:
            for column in range(columns):
                means[column] += x[column] * share
            continue
        total, squares = ZERO, ZERO
        for column in range(columns):
            total += x[column]
        means[row] = mean = total / np.float32(columns)
        for column in range(columns):
            squares += (x[column] - mean) * (x[column] - mean)
        variances[row] = squares * share
    for row in range(rows if a[2] else 0):
        x = floats(a[3] + FLOAT_BYTES * row * columns, columns)
        for column in range(columns):
            variances[column] += (x[column] - means[column]) * (x[column] - means[column]) * share


@helper
def standardise(a: np.ndarray, task: int, worker: int) -> None:
    """After the three sizes: x, means, inverses, scales, biases and the result."""
    rows, columns = a[0], a[1]
    count = columns if a[2] else rows
    means, inverses = floats(a[4], count), floats(a[5], count)
    scales, biases = floats(a[6], columns), floats(a[7], columns)
    for row in range(rows):
        start = FLOAT_BYTES * row * columns
        x, out = floats(a[3] + start, columns), floats(a[8] + start, columns)
        if a[2]:
            for i in range(columns):
                out[i] = (x[i] - means[i]) * inverses[i] * scales[i] + biases[i]
        else:
            mean, inverse = means[row], inverses[row]
            for i in range(columns):
                out[i] = (x[i] - mean) * inverse * scales[i] + biases[i]


@_summing
def gradients(a: np.ndarray, task: int, worker: int) -> None:
    """After the three sizes: x, means, inverses, scales and the result's gradient.

    Then come the gradients to fill, of x, scales and biases. The last argument is whether the
    statistics were of x itself, so that the gradient passes through them too.
    """
    rows, columns = a[0], a[1]
    count = columns if a[2] else rows
    means, inverses, scales = floats(a[4], count), floats(a[5], count), floats(a[6], columns)
    by_scale, by_bias = floats(a[9], columns), floats(a[10], columns)
    share = np.float32(a[11] / (rows if a[2] else columns))
    for i in range(columns):
        by_scale[i] = by_bias[i] = ZERO
    for row in range(rows):
        start = FLOAT_BYTES * row * columns
        x, g = floats(a[3] + start, columns), floats(a[7] + start, columns)
        if a[2]:
            for i in range(columns):
                by_scale[i] += g[i] * ((x[i] - means[i]) * inverses[i])
                by_bias[i] += g[i]
            continue
        mean, inverse, out = means[row], inverses[row], floats(a[8] + start, columns)
        total, along = ZERO, ZERO
        for i in range(columns):
            unit = (x[i] - mean) * inverse
            total += g[i] * scales[i]
            along += g[i] * scales[i] * unit
            by_scale[i] += g[i] * unit
            by_bias[i] += g[i]
        total, along = total * share, along * share
        for i in range(columns):
            out[i] = (g[i] * scales[i] - total - (x[i] - mean) * inverse * along) * inverse
    for row in range(rows if a[2] else 0):
        start = FLOAT_BYTES * row * columns
        x, g = floats(a[3] + start, columns), floats(a[7] + start, columns)
        out = floats(a[8] + start, columns)
        for i in range(columns):
            through = (by_bias[i] + (x[i] - means[i]) * inverses[i] * by_scale[i]) * share
            out[i] = (g[i] - through) * scales[i] * inverses[i]
