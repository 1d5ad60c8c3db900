"""Forward and backward passes of a stack of ReLU networks, each in one compiled call.

Tables, all int64 (``dense.Layout`` builds them):

- ``members`` [members, 4]: weight set, inputs, outputs, first column in the output row.
- ``wires`` [wires, 5]: member, source, first column there, columns, first input that they feed.
- ``widths`` [layers + 1]: each layer's padded width, inputs first.
- ``parameters`` [2 * layers]: addresses of weight [sets, in, out] and bias [sets, out], in turn.
- ``sources`` [2, sources]: addresses, then widths, of the input matrices.

Rows go through in blocks, so that a block's activations stay in cache from layer to layer. The
inputs of each layer are kept, block by block, on a tape. With ``skip_zeros``, hidden layers use the
single-threaded sparse product instead of the tiled kernel or the BLAS.
"""

import numpy as np

from oarlock.backend.compiled import compiled
from oarlock.kernels.matmul import copy_columns, product
from oarlock.kernels.native import FLOAT_BYTES
from oarlock.kernels.sparse import DEPTH, add_rows, sparse_product
from oarlock.kernels.tile import ADD, ADD_RELU, GATE

BLOCK = 256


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
    skip_zeros: bool,
    workspace: int,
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
                    address, stride = sources[0, wires[wire, 1]], sources[1, wires[wire, 1]]
                    read = (address + FLOAT_BYTES * (first * stride + wires[wire, 2]), stride)
                    write = (here + FLOAT_BYTES * wires[wire, 4], widths[0])
                    copy_columns(read, write, rows, wires[wire, 3])
            for layer in range(layers):
                fan_in, fan_out = widths[layer], widths[layer + 1]
                offset = FLOAT_BYTES * weight_set * fan_out
                weight = (parameters[2 * layer] + offset * fan_in, fan_out)
                bias = (parameters[2 * layer + 1] + offset, 0)
                x, here = (here, fan_in), here + FLOAT_BYTES * rows * fan_in
                out, columns, finish = (here, fan_out), fan_out, ADD_RELU
                if layer == layers - 1:
                    out = (output + FLOAT_BYTES * (first * out_width + out_column), out_width)
                    columns, finish = outputs, ADD
                shape = (rows, columns, inputs if layer == 0 else fan_in)
                if skip_zeros and layer > 0:
                    sparse_product((False, False), shape, x, weight, out, finish, bias, workspace)
                else:
                    product((False, False), shape, x, weight, out, finish, bias, workspace)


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
    skip_zeros: bool,
    workspace: int,
) -> None:
    """Accumulates gradients, skipping null addresses. ``scratch`` fits two widest-layer blocks."""
    layers, out_width = widths.size - 1, members[-1, 2] + members[-1, 3]
    ones, taped, widest = np.ones(DEPTH, np.float32), 0, 0
    for layer in range(layers):
        taped, widest = taped + widths[layer], max(widest, widths[layer + 1])
    for member in range(len(members)):
        weight_set, inputs = members[member, 0], members[member, 1]
        for first in range(0, batch, BLOCK):
            rows = min(BLOCK, batch - first)
            here = tape + FLOAT_BYTES * (member * batch + first + rows) * taped
            grad = (output_grad + FLOAT_BYTES * (first * out_width + members[member, 3]), out_width)
            columns = members[member, 2]
            weight = (0, 0)
            for layer in range(layers - 1, -1, -1):
                fan_in, fan_out = widths[layer], widths[layer + 1]
                here -= FLOAT_BYTES * rows * fan_in
                x, offset = (here, fan_in), FLOAT_BYTES * weight_set * fan_out
                weight = (parameters[2 * layer] + offset * fan_in, fan_out)
                if parameter_grads[2 * layer]:
                    out = (parameter_grads[2 * layer] + offset * fan_in, fan_out)
                    shape = (inputs if layer == 0 else fan_in, columns, rows)
                    if fan_out == 1:  # compute the column as a row, which fills the SIMD lanes
                        shape = (1, shape[0], rows)
                        sparse_product((True, False), shape, grad, x, out, ADD, out, workspace)
                    elif skip_zeros and layer > 0:
                        sparse_product((True, False), shape, x, grad, out, ADD, out, workspace)
                    else:
                        product((True, False), shape, x, grad, out, ADD, out, workspace)
                if parameter_grads[2 * layer + 1]:
                    add_rows(grad, rows, columns, parameter_grads[2 * layer + 1] + offset, ones)
                if layer > 0:
                    out = (scratch + FLOAT_BYTES * (layer % 2) * BLOCK * widest, fan_in)
                    shape = (rows, fan_in, columns)
                    if skip_zeros and layer < layers - 1:
                        sparse_product((False, True), shape, grad, weight, out, GATE, x, workspace)
                    else:
                        product((False, True), shape, grad, weight, out, GATE, x, workspace)
                    grad, columns = out, fan_in
            for wire in range(len(wires)):
                address, stride = source_grads[0, wires[wire, 1]], source_grads[1, wires[wire, 1]]
                if wires[wire, 0] == member and address:
                    out = (address + FLOAT_BYTES * (first * stride + wires[wire, 2]), stride)
                    fed = (weight[0] + FLOAT_BYTES * wires[wire, 4] * weight[1], weight[1])
                    shape = (rows, wires[wire, 3], columns)
                    product((False, True), shape, grad, fed, out, ADD, out, workspace)
