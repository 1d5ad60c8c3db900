"""Forward and backward passes of a stack of ReLU networks, as instructions of the loop.

After the numbers that are named below, an instruction has tables (``dense.Layout`` builds them):

- ``members`` [members, 4]: weight set, inputs, outputs, first column in the output row.
- ``wires`` [wires, 5]: member, source, first column there, columns, first input that they feed.
- ``widths`` [layers + 1]: each layer's padded width, inputs first.
- ``parameters`` [2 * layers]: addresses of weight [sets, in, out] and bias [sets, out], in turn.
- going backward, as many addresses of their gradients, with 0 for those that are not wanted.
- ``sources`` [2, sources]: addresses, then widths, of the input matrices or of their gradients.

Rows go through in blocks, so that a block's activations stay in cache from layer to layer. The
inputs of each layer are kept on a tape, [members, layers, rows, width], and their gradients on
another. Layers from FIRST_SPARSE on have a ReLU's zeros in their inputs, which they skip.
"""

import numpy as np

from oarlock.backend.addresses import array_at
from oarlock.backend.compiled import inlined
from oarlock.backend.linking import calling
from oarlock.kernels.matmul import copy_columns, product
from oarlock.kernels.native import FLOAT_BYTES, part_of
from oarlock.kernels.sparse import add_rows, sparse_product
from oarlock.kernels.tile import ADD, ADD_RELU, GATE

BLOCK = 256
# OUTPUT is the output's address, or its gradient's. WORKSPACE has SPACE floats for each thread.
BATCH, OUTPUT, TAPE, KEEP, GRADS, WORKSPACE, SPACE, PARTS, TAPED = range(9)
FIRST_SPARSE, MEMBERS, WIRES, WIDTHS, TABLES = range(9, 14)
PRODUCTS = product, sparse_product

_kernel = calling(*PRODUCTS, no_cpython_wrapper=True)


@inlined
def table(a: np.ndarray, at: int, rows: int, columns: int) -> np.ndarray:
    return array_at(np.int64(a.ctypes.data) + 8 * at, (rows, columns), np.int64)


@inlined
def _tables(a: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The members, the wires, the widths, and all that follows."""
    wires_at = TABLES + 4 * a[MEMBERS]
    widths_at = wires_at + 5 * a[WIRES]
    members, wires = table(a, TABLES, a[MEMBERS], 4), table(a, wires_at, a[WIRES], 5)
    return members, wires, a[widths_at : widths_at + a[WIDTHS]], a[widths_at + a[WIDTHS] :]


@_kernel
def forward(a: np.ndarray, task: int, worker: int) -> None:
    """Fills one part of the output's rows. Unless KEEP, each thread reuses a tape of one block."""
    members, wires, widths, parameters = _tables(a)
    layers, out_width = widths.size - 1, members[-1, 2] + members[-1, 3]
    sources, workspace = parameters[2 * layers :], a[WORKSPACE] + FLOAT_BYTES * worker * a[SPACE]
    top, count = part_of(a[BATCH], task, a[PARTS])
    height = a[BATCH] if a[KEEP] else min(a[BATCH], BLOCK)
    for member in range(len(members)):
        weight_set, inputs = members[member, 0], members[member, 1]
        for first in range(top, top + count, BLOCK):
            rows, row = min(BLOCK, top + count - first), first * a[KEEP]
            layer_at = a[TAPE] + FLOAT_BYTES * (member if a[KEEP] else worker) * height * a[TAPED]
            x = (layer_at + FLOAT_BYTES * row * widths[0], widths[0])
            for wire in range(len(wires)):
                if wires[wire, 0] == member:
                    address, stride = (
                        sources[wires[wire, 1]],
                        sources[len(sources) // 2 + wires[wire, 1]],
                    )
                    read = (address + FLOAT_BYTES * (first * stride + wires[wire, 2]), stride)
                    write = (x[0] + FLOAT_BYTES * wires[wire, 4], x[1])
                    copy_columns(read, write, rows, wires[wire, 3])
            for layer in range(layers):
                fan_in, fan_out = widths[layer], widths[layer + 1]
                offset = FLOAT_BYTES * weight_set * fan_out
                weight = (parameters[2 * layer] + offset * fan_in, fan_out)
                bias = (parameters[2 * layer + 1] + offset, 0)
                layer_at += FLOAT_BYTES * height * fan_in
                out = (layer_at + FLOAT_BYTES * row * fan_out, fan_out)
                columns, finish = fan_out, ADD_RELU
                if layer == layers - 1:
                    start = first * out_width + members[member, 3]
                    out = (a[OUTPUT] + FLOAT_BYTES * start, out_width)
                    columns, finish = members[member, 2], ADD
                shape = (rows, columns, fan_in if layer else inputs)
                if layer >= a[FIRST_SPARSE]:
                    sparse_product((False, False), shape, x, weight, out, finish, bias, workspace)
                else:
                    product((False, False), shape, x, weight, out, finish, bias, workspace)
                x = out


@_kernel
def backward(a: np.ndarray, task: int, worker: int) -> None:
    """Accumulates gradients, in one of three ways that do the same arithmetic.

    With one part, it does each block's in turn, and GRADS is a tape of one block. Otherwise a
    first instruction, with KEEP, finds the gradients of the layers' inputs, a part of the rows to a
    task. A second finds those of the weights, a part of one layer of one set to a task.
    """
    members, wires, widths, parameters = _tables(a)
    layers, out_width, batch = widths.size - 1, members[-1, 2] + members[-1, 3], a[BATCH]
    grads, sources = parameters[2 * layers : 4 * layers], parameters[4 * layers :]
    workspace, is_alone = a[WORKSPACE] + FLOAT_BYTES * worker * a[SPACE], a[PARTS] == 1
    of_inputs, of_weights = is_alone or a[KEEP] == 1, is_alone or a[KEEP] == 0
    top, count = part_of(batch, task, a[PARTS]) if of_inputs else (0, batch)
    part, own_layer = (0, 0) if is_alone else (task % a[PARTS], task // a[PARTS] % layers)
    height = min(batch, BLOCK) if is_alone else batch
    for member in range(len(members)):
        weight_set, inputs = members[member, 0], members[member, 1]
        if not (of_inputs or weight_set == task // a[PARTS] // layers):
            continue
        for first in range(top, top + count, BLOCK):
            rows, columns = min(BLOCK, top + count - first), members[member, 2]
            grad = (a[OUTPUT] + FLOAT_BYTES * (first * out_width + members[member, 3]), out_width)
            x_at = a[TAPE] + FLOAT_BYTES * (member + 1) * batch * a[TAPED]
            grad_at = a[GRADS] + FLOAT_BYTES * (1 if is_alone else member + 1) * height * a[TAPED]
            weight = (0, 0)
            for layer in range(layers - 1, -1, -1):
                fan_in, fan_out = widths[layer], widths[layer + 1]
                x_at -= FLOAT_BYTES * batch * fan_in
                grad_at -= FLOAT_BYTES * height * fan_in
                x, offset = (
                    (x_at + FLOAT_BYTES * first * fan_in, fan_in),
                    FLOAT_BYTES * weight_set * fan_out,
                )
                weight = (parameters[2 * layer] + offset * fan_in, fan_out)
                is_own = of_weights and (is_alone or layer == own_layer)
                start, size = part_of(fan_in if layer else inputs, part, a[PARTS])
                if is_own and size and grads[2 * layer]:
                    out = (
                        grads[2 * layer] + offset * fan_in + FLOAT_BYTES * start * fan_out,
                        fan_out,
                    )
                    own, shape = (x[0] + FLOAT_BYTES * start, fan_in), (size, columns, rows)
                    if fan_out == 1 and part == 0:  # as a row, which fills the SIMD lanes
                        shape = (1, fan_in if layer else inputs, rows)
                        sparse_product((True, False), shape, grad, x, out, ADD, out, workspace)
                    elif fan_out > 1 and layer >= a[FIRST_SPARSE]:
                        sparse_product((True, False), shape, own, grad, out, ADD, out, workspace)
                    elif fan_out > 1:
                        product((True, False), shape, own, grad, out, ADD, out, workspace)
                if is_own and part == 0 and grads[2 * layer + 1]:
                    add_rows(grad, rows, columns, grads[2 * layer + 1] + offset, workspace)
                if layer:
                    out = (grad_at + FLOAT_BYTES * (0 if is_alone else first) * fan_in, fan_in)
                    shape = (rows, fan_in, columns)
                    if of_inputs and layer < layers - 1:
                        sparse_product((False, True), shape, grad, weight, out, GATE, x, workspace)
                    elif of_inputs:
                        product((False, True), shape, grad, weight, out, GATE, x, workspace)
                    grad, columns = out, fan_in
            for wire in range(len(wires) if of_inputs else 0):
                address, stride = (
                    sources[wires[wire, 1]],
                    sources[len(sources) // 2 + wires[wire, 1]],
                )
                if wires[wire, 0] == member and address:
                    out = (address + FLOAT_BYTES * (first * stride + wires[wire, 2]), stride)
                    fed = (weight[0] + FLOAT_BYTES * wires[wire, 4] * weight[1], weight[1])
                    shape = (rows, wires[wire, 3], columns)
                    product((False, True), shape, grad, fed, out, ADD, out, workspace)
