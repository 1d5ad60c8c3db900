"""Forward and backward passes of a stack of ReLU networks, each in one compiled call.

Tables, all int64 (``dense.Layout`` builds them):

- ``members`` [members, 4]: weight set, inputs, outputs, first column in the output row.
- ``wires`` [wires, 5]: member, source, first column there, columns, first input that they feed.
- ``widths`` [layers + 1]: each layer's padded width, inputs first.
- ``parameters`` [2 * layers]: addresses of weight [sets, in, out] and bias [sets, out], in turn.
- ``sources`` [2, sources]: addresses, then widths, of the input matrices.

Rows go through in blocks, so that a block's activations stay in cache from layer to layer. The
inputs of each layer are kept, block by block, in ``tape``.
"""

import numpy as np

from oarlock.compiled import compiled
from oarlock.kernels.native import FLOAT_BYTES, floats, gemm

BLOCK = 256
ZERO = np.float32(0)


@compiled
def _add_bias(address: int, stride: int, rows: int, bias: np.ndarray, floor: float) -> None:
    for row in range(rows):
        values = floats(address + FLOAT_BYTES * row * stride, bias.size)
        for column in range(bias.size):
            value = values[column] + bias[column]
            values[column] = floor if value < floor else value  # unlike max(), keeps a NaN


@compiled
def _copy_columns(
    source: int, source_stride: int, target: int, target_stride: int, rows: int, columns: int
) -> None:
    for row in range(rows):
        read = floats(source + FLOAT_BYTES * row * source_stride, columns)
        write = floats(target + FLOAT_BYTES * row * target_stride, columns)
        for column in range(columns):
            write[column] = read[column]


@compiled
def _add_rows(address: int, stride: int, rows: int, total: np.ndarray) -> None:
    for row in range(rows):
        values = floats(address + FLOAT_BYTES * row * stride, total.size)
        for column in range(total.size):
            total[column] += values[column]


@compiled
def _relu_backward(gradient: np.ndarray, activation: np.ndarray) -> None:
    for index in range(gradient.size):
        gradient[index] = gradient[index] if activation[index] > ZERO else ZERO


@compiled
def forward(
    members: np.ndarray,
    wires: np.ndarray,
    widths: np.ndarray,
    parameters: np.ndarray,
    sources: np.ndarray,
    batch: int,
    output: int,
    tape: int,
    keep: bool,
) -> None:
    """Fills ``output`` [batch, all members' outputs]. Unless ``keep``, blocks share the tape."""
    layers, out_width = widths.size - 1, members[-1, 2] + members[-1, 3]
    here = tape
    for member in range(len(members)):
        weight_set, inputs = members[member, 0], members[member, 1]
        outputs, out_column = members[member, 2], members[member, 3]
        for first in range(0, batch, BLOCK):
            rows = min(BLOCK, batch - first)
            here = here if keep else tape
            for wire in range(len(wires)):
                if wires[wire, 0] == member:
                    stride = sources[1, wires[wire, 1]]
                    read = sources[0, wires[wire, 1]]
                    read += FLOAT_BYTES * (first * stride + wires[wire, 2])
                    write = here + FLOAT_BYTES * wires[wire, 4]
                    _copy_columns(read, stride, write, widths[0], rows, wires[wire, 3])
            for layer in range(layers):
                fan_in, fan_out = widths[layer], widths[layer + 1]
                weight = parameters[2 * layer] + FLOAT_BYTES * weight_set * fan_in * fan_out
                bias = parameters[2 * layer + 1] + FLOAT_BYTES * weight_set * fan_out
                after = here + FLOAT_BYTES * rows * fan_in
                out, columns, floor = (after, fan_out), fan_out, ZERO
                if layer == layers - 1:
                    out = (output + FLOAT_BYTES * (first * out_width + out_column), out_width)
                    columns, floor = outputs, np.float32(-np.inf)
                shape = (rows, columns, inputs if layer == 0 else fan_in)
                gemm((False, False), shape, (here, fan_in), (weight, fan_out), out, False)
                _add_bias(out[0], out[1], rows, floats(bias, columns), floor)
                here = after


@compiled
def backward(
    members: np.ndarray,
    wires: np.ndarray,
    widths: np.ndarray,
    parameters: np.ndarray,
    parameter_grads: np.ndarray,
    source_grads: np.ndarray,
    batch: int,
    output_grad: int,
    tape: int,
    scratch: int,
) -> None:
    """Adds to the gradients whose address is not zero. ``scratch`` holds two widest blocks."""
    layers, out_width = widths.size - 1, members[-1, 2] + members[-1, 3]
    taped, widest = 0, 0
    for layer in range(layers):
        taped, widest = taped + widths[layer], max(widest, widths[layer])
    for member in range(len(members)):
        weight_set, inputs = members[member, 0], members[member, 1]
        for first in range(0, batch, BLOCK):
            rows = min(BLOCK, batch - first)
            here = tape + FLOAT_BYTES * (member * batch + first + rows) * taped
            grad = (output_grad + FLOAT_BYTES * (first * out_width + members[member, 3]), out_width)
            columns = members[member, 2]
            weight = 0
            for layer in range(layers - 1, -1, -1):
                fan_in, fan_out = widths[layer], widths[layer + 1]
                here -= FLOAT_BYTES * rows * fan_in
                offset = FLOAT_BYTES * weight_set * fan_out
                weight = parameters[2 * layer] + offset * fan_in
                if parameter_grads[2 * layer]:
                    out = (parameter_grads[2 * layer] + offset * fan_in, fan_out)
                    shape = (inputs if layer == 0 else fan_in, columns, rows)
                    gemm((True, False), shape, (here, fan_in), grad, out, True)
                if parameter_grads[2 * layer + 1]:
                    total = floats(parameter_grads[2 * layer + 1] + offset, columns)
                    _add_rows(grad[0], grad[1], rows, total)
                if layer > 0:
                    out = (scratch + FLOAT_BYTES * (layer % 2) * BLOCK * widest, fan_in)
                    gemm(
                        (False, True), (rows, fan_in, columns), grad, (weight, fan_out), out, False
                    )
                    _relu_backward(floats(out[0], rows * fan_in), floats(here, rows * fan_in))
                    grad, columns = out, fan_in
            for wire in range(len(wires)):
                address, stride = source_grads[0, wires[wire, 1]], source_grads[1, wires[wire, 1]]
                if wires[wire, 0] == member and address:
                    out = (address + FLOAT_BYTES * (first * stride + wires[wire, 2]), stride)
                    fed = (weight + FLOAT_BYTES * wires[wire, 4] * widths[1], widths[1])
                    gemm((False, True), (rows, wires[wire, 3], columns), grad, fed, out, True)
