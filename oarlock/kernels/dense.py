"""A stack of ReLU networks as one differentiable Paddle operation."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import paddle
from paddle.autograd import PyLayer

from oarlock.backend import device, threads
from oarlock.backend.opaque import Opaque
from oarlock.backend.private import once_differentiable
from oarlock.kernels import dense_cpu, sparse
from oarlock.kernels.native import ALIGNMENT, addresses, aligned

# For each member, the pieces of its input in order: (which source, which of its columns).
Wiring = Sequence[Sequence[tuple[int, slice]]]


class Layout(Opaque):
    """Which columns each member of a stack reads and writes, and which set of weights it uses."""

    def __init__(
        self,
        source_widths: Sequence[int],
        wiring: Wiring,
        hidden: Sequence[int],
        outputs: Sequence[int],
        weight_sets: Sequence[int],
    ) -> None:
        wires: list[list[int]] = []
        inputs = [0] * len(wiring)
        for member, pieces in enumerate(wiring):
            for source, columns in pieces:
                start, stop, _ = columns.indices(source_widths[source])
                if wires and wires[-1][:2] == [member, source] and sum(wires[-1][2:4]) == start:
                    wires[-1][3] += stop - start  # merge adjacent columns into one copy
                elif stop > start:
                    wires.append([member, source, start, stop - start, inputs[member]])
                inputs[member] += stop - start
        out_columns = [0, *accumulate(outputs)]
        self.source_widths = list(source_widths)
        self.out_width = out_columns.pop()
        self.wires = np.array(wires, np.int64).reshape(-1, 5)
        self.members = np.column_stack([weight_sets, inputs, outputs, out_columns]).astype(np.int64)
        self.widths = np.array([max(inputs), *hidden, max(outputs)], np.int64)
        self.scratch = 2 * dense_cpu.BLOCK * int(self.widths[1:].max())
        self.workspace = sparse.workspace_size(max(dense_cpu.BLOCK, int(self.widths.max())))
        sets = max(weight_sets) + 1
        self.shapes = [
            shape
            for fan_in, fan_out in pairwise(self.widths.tolist())
            for shape in ([sets, fan_in, fan_out], [sets, fan_out])
        ]

    def tape_size(self, batch: int, keep: bool) -> int:
        """Floats needed to store every layer's inputs: all rows if ``keep``, else one block."""
        rows = len(self.members) * batch if keep else min(batch, dense_cpu.BLOCK)
        return rows * int(self.widths[:-1].sum())

    def check(self, parameters: Sequence[paddle.Tensor], sources: Sequence[paddle.Tensor]) -> None:
        shapes = [source.shape for source in sources]
        if not shapes[0] or shapes != [[shapes[0][0], width] for width in self.source_widths]:
            expected = ", ".join(f"[batch, {width}]" for width in self.source_widths)
            got = ", ".join(str(list(shape)) for shape in shapes)
            raise ValueError(f"This network takes inputs shaped {expected}, but got {got}.")
        if [parameter.shape for parameter in parameters] != self.shapes:
            raise ValueError(f"This network's parameters must be shaped {self.shapes}.")


def stacked_mlp(
    layout: Layout, parameters: Sequence[paddle.Tensor], sources: Sequence[paddle.Tensor]
) -> paddle.Tensor:
    """Every member's outputs side by side, [batch, outputs], from sources [batch, width]."""
    tensors = (*sources, *parameters)
    if paddle.is_grad_enabled() and not all(tensor.stop_gradient for tensor in tensors):
        return once_differentiable(_Tuned.apply(layout, *tensors))
    return _forward(layout, tensors, keep=False)[0]


def _floats(count: int) -> np.ndarray:
    return np.empty(count + ALIGNMENT, np.float32)


def _forward(
    layout: Layout, tensors: Sequence[paddle.Tensor], keep: bool
) -> tuple[paddle.Tensor, np.ndarray]:
    """Returns the output, and the layer inputs saved for the backward pass (the tape)."""
    count, batch = len(layout.source_widths), tensors[0].shape[0]
    output = device.empty([batch, layout.out_width])
    tape, workspace = _floats(layout.tape_size(batch, keep)), _floats(layout.workspace)
    sources = np.array([addresses(tensors[:count]), layout.source_widths], np.int64)
    tables = (layout.members, layout.wires, layout.widths, addresses(tensors[count:]), sources)
    settings = (keep, threads.count() == 1, aligned(workspace))
    dense_cpu.forward(*tables, batch, output.data_ptr(), aligned(tape), *settings)
    return output, tape


class _Tuned(PyLayer):
    @staticmethod
    def forward(context: Any, layout: Layout, *tensors: paddle.Tensor) -> paddle.Tensor:
        output, context.tape = _forward(layout, tensors, keep=True)
        context.layout = layout
        context.parameters = tensors[len(layout.source_widths) :]
        context.wanted = [None if tensor.stop_gradient else tensor.shape for tensor in tensors]
        return output

    @staticmethod
    def backward(context: Any, output_grad: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        layout, output_grad = context.layout, output_grad.contiguous()
        grads = tuple(shape and device.zeros(shape) for shape in context.wanted)
        where = [0 if grad is None else grad.data_ptr() for grad in grads]
        count = len(layout.source_widths)
        scratch, workspace = _floats(layout.scratch), _floats(layout.workspace)
        dense_cpu.backward(
            *(layout.members, layout.wires, layout.widths, addresses(context.parameters)),
            np.array(where[count:], np.int64),
            np.array([where[:count], layout.source_widths], np.int64),
            *(output_grad.shape[0], output_grad.data_ptr(), aligned(context.tape)),
            *(aligned(scratch), threads.count() == 1, aligned(workspace)),
        )
        return grads
